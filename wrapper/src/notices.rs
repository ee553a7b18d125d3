//! What the prefix does with news that cannot wait for its command's end.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::report;
use firstfault_node::sources::proc;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use crate::process::link::Link;
use crate::process::{Request, TIME_TO_END};
use crate::session::Notice;
use crate::{messages, show};

const MAX_NOTICE_CHARS: usize = 1000;
/// A report must fit one message to the thread that prints it.
const MAX_REPORT_BYTES: usize = 12 << 10;
/// After this many reports of launches that the script has outlived, each gets only its first line.
const FULL_REPORTS: usize = 5;

/// `command` is the pid of the prefix's command. A `quiet` prefix leaves the telling to one further out.
pub fn handler(
    requests: Link<Request, ()>,
    command: u32,
    end_on_fault: bool,
    quiet: bool,
) -> impl Fn(Notice) + Send {
    let outlived = AtomicUsize::new(0);
    move |notice| {
        let print = |lines: String| _ = quiet || requests.offer(&Request::Say(lines));
        let say = |text: &str| print(messages::line(&clip(text, MAX_NOTICE_CHARS)));
        match notice {
            Notice::Warning(text) => say(&text),
            Notice::Stuck { record, launcher } if end_on_fault => match launcher
                .filter(|&launcher| launcher != command)
            {
                Some(launcher) => {
                    say(&format!("ending a launch that runs on after a failure: {}", record.verdict.summary));
                    end_launcher(launcher);
                }
                None => {
                    say(&format!(
                        "ending the job, which runs on after a failure: {}",
                        record.verdict.summary
                    ));
                    requests.offer(&Request::EndJob);
                }
            },
            Notice::Stuck { record, .. } => {
                say(&report::headline(&record));
                say(&format!(
                    "the launcher is still running, and may hang until the time limit. \
                     `{}` has the report; --end-on-fault ends such a job",
                    show::command_for(&record)
                ));
            }
            Notice::WentOn(record) => {
                let text = report::text(&record, &show::report_options(Some(show::command_for(&record))));
                let in_full =
                    outlived.fetch_add(1, Ordering::Relaxed) < FULL_REPORTS && text.len() < MAX_REPORT_BYTES;
                if in_full { print(text) } else { say(&report::headline(&record)) }
            }
        }
    }
}

/// Ends one launcher of the script, which goes on to its next line.
fn end_launcher(launcher: u32) {
    // The pid is the agent's word, and means another process in another PID namespace.
    let Some(pid) =
        Pid::from_raw(launcher as i32).filter(|_| proc::family(std::process::id()).contains(&launcher))
    else {
        return;
    };
    // Without a pidfd, as before Linux 5.3, the pid could be another process's by the time of the SIGKILL.
    let handle = pidfd_open(pid, PidfdFlags::empty());
    [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| _ = kill_process(pid, signal));
    let _ = thread::Builder::new().spawn(move || {
        thread::sleep(TIME_TO_END);
        handle.and_then(|handle| pidfd_send_signal(handle, Signal::KILL))
    });
}
