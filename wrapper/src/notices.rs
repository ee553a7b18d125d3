//! What the prefix does with news that cannot wait for its command's end.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{hang, report};
use firstfault_node::sources::proc;
use firstfault_record::{Cause, Confidence, Detail, Record};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use crate::nesting::Ends;
use crate::process::link::Link;
use crate::process::{Request, TIME_TO_END};
use crate::session::Notice;
use crate::{messages, show};

const MAX_NOTICE_CHARS: usize = 1000;
/// A report must fit one message to the thread that prints it.
const MAX_REPORT_BYTES: usize = 12 << 10;
/// After this many reports of launches that the script has outlived, each gets only its first line.
const FULL_REPORTS: usize = 5;
/// A job with many long serial phases is told of only so many.
const DOUBTFUL_HANGS: usize = 3;

/// The last word to the user was that a launch makes no progress.
static HAS_SAID_HUNG: AtomicBool = AtomicBool::new(false);

/// `command` is the pid of the prefix's command. A `quiet` prefix leaves the telling to one further out.
pub fn handler(requests: Link<Request, ()>, command: u32, ends: Ends, quiet: bool) -> impl Fn(Notice) + Send {
    let (outlived, doubtful) = (AtomicUsize::new(0), AtomicUsize::new(0));
    move |notice| {
        let print = |lines: String| _ = quiet || requests.offer(&Request::Say(lines));
        let say = |text: &str| print(messages::line(&clip(text, MAX_NOTICE_CHARS)));
        let end = |launcher: Option<u32>, which: &str, record: &Record| match launcher
            .filter(|&pid| pid != command)
        {
            Some(launcher) => {
                say(&format!("ending a launch that {which}: {}", record.verdict.summary));
                end_launcher(launcher);
            }
            None => {
                say(&format!("ending the job, which {which}: {}", record.verdict.summary));
                requests.offer(&Request::EndJob);
            }
        };
        match notice {
            Notice::Warning(text) => say(&text),
            Notice::Hung { record, launcher } if ends.on_hang && hang::cannot_go_on(&record) => {
                end(launcher, "cannot go on", &record)
            }
            // A hang that follows a failure is told as that failure.
            Notice::Hung { record, .. } if record.verdict.cause != Cause::Hang => {}
            Notice::Hung { record, .. } => {
                let is_doubtful = record.verdict.confidence == Confidence::Possible;
                if !is_doubtful || doubtful.fetch_add(1, Ordering::Relaxed) < DOUBTFUL_HANGS {
                    HAS_SAID_HUNG.store(!quiet, Ordering::Relaxed);
                    say(&report::headline(&record));
                    say(&hang_advice(&record));
                }
            }
            Notice::Moving => take_back_hang().into_iter().for_each(say),
            Notice::Stuck { record, launcher } if ends.on_fault => {
                end(launcher, "runs on after a failure", &record)
            }
            Notice::Stuck { record, .. } => {
                say(&report::headline(&record));
                say(&format!(
                    "the launcher is still running, and may hang until the time limit. \
                     `{}` has the report; --end-on-fault ends such a job",
                    show::command_for(&record)
                ));
            }
            Notice::WentOn(record) => {
                HAS_SAID_HUNG.store(false, Ordering::Relaxed);
                let text = report::text(&record, &show::report_options(Some(show::command_for(&record))));
                let in_full =
                    outlived.fetch_add(1, Ordering::Relaxed) < FULL_REPORTS && text.len() < MAX_REPORT_BYTES;
                if in_full { print(text) } else { say(&report::headline(&record)) }
            }
        }
    }
}

/// What to say once the job has gone on, if it was last said to be hung.
pub fn take_back_hang() -> Option<&'static str> {
    HAS_SAID_HUNG.swap(false, Ordering::Relaxed).then_some("the job has moved on, so that was no hang")
}

fn hang_advice(record: &Record) -> String {
    let next = match record.verdict.detail {
        _ if hang::cannot_go_on(record) => "--end-on-hang ends such a job",
        Some(Detail::RankStopped) => "it goes on once the rank is continued",
        _ => "if it is only slow, raise --hang-after",
    };
    format!("it is left running. `{}` has the stacks; {next}", show::command_for(record))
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
