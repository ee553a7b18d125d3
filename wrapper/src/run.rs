//! `firstfault COMMAND`: runs a launcher unchanged, and reports the first fault if it fails.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use crate::session::{self, Ending, Kept, Notice, Session};
use clap::{Args, ValueHint};
use firstfault_config::Settings;
use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::report;
use firstfault_diagnosis::scan::Scanner;
use firstfault_node::{clock, tag};
use firstfault_record::{Cause, Launch, Record};
use nix::sys::stat::{FileStat, fstat, stat};

use crate::output::{Scanning, Streams, TapOutlet};
use crate::process::link::Link;
use crate::process::{End, Plan, Request, Supervisor, become_command};
use crate::{messages, nesting, secrets, sender, show};

/// A command that succeeds within this time, and prints nothing, costs no thread and no connection.
const HEAD_START: Duration = Duration::from_millis(10);
/// How far past `prefix.wait` the conclusion may run, on a hung disk say, before it is abandoned.
const OVERTIME: Duration = Duration::from_secs(10);
const MAX_NOTICE_CHARS: usize = 1000;

#[derive(Debug, Default, Args)]
pub struct Arguments {
    /// Write the record to FILE as JSON, after success too
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// End the job if the launcher keeps running after a rank has failed
    #[arg(long)]
    pub end_on_fault: bool,

    /// The launcher and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// The threads that gather evidence while the command runs.
struct Watch {
    session: Session,
    scanning: Option<Scanning>,
    launch: Launch,
}

pub fn run(Arguments { record, end_on_fault, command }: Arguments, config: Option<&Path>) -> ! {
    let is_nested = nesting::is_inside_a_prefix();
    if is_nested && record.is_none() && !end_on_fault {
        become_command(&command);
    }
    messages::keep_panics_short();
    let settings = settings_or_defaults(config, messages::say);
    let tag = tag::new();
    let (mut supervisor, requests, outlets) = start(&command, &settings, &tag).unwrap_or_else(|error| {
        messages::say(&format!("running the command unwatched: {error}"));
        become_command(&command)
    });

    if record.is_none() && supervisor.succeeds_in_silence(HEAD_START, &outlets) {
        drop(outlets);
        let end = supervisor.wait(|_| ());
        supervisor.drain();
        supervisor.leave(&end);
    }

    let on_notice = notices(requests, end_on_fault || settings.prefix.end_on_fault, is_nested);
    let watch =
        panic::catch_unwind(AssertUnwindSafe(|| Watch::start(&command, &settings, &tag, outlets, on_notice)));
    let end = supervisor.wait(|arrival| {
        if let (Ok(watch), true) = (&watch, arrival.asks_to_end()) {
            watch.session.told_to_stop(sender::describe(arrival));
        }
    });
    let ended = SystemTime::now();
    let mid_line = supervisor.drain();
    if let Some(error) = &end.start_error {
        messages::say(&error.message);
    }
    if let Ok(watch) = watch {
        let launch = ended_launch(watch.launch.clone(), &end, ended);
        let wait = settings.prefix.wait.0;
        let want_record = record.is_some();
        let concluded =
            supervisor.shield(wait, Some(wait + OVERTIME), move || watch.finish(launch, want_record));
        // With no limit, since a reader such as `less` takes its time. Most launches skip this.
        if let Some(ending) = concluded.filter(|ending| ending.record.is_some()) {
            let present = move || present(ending, record.as_deref(), mid_line, is_nested);
            supervisor.shield(Duration::ZERO, None, present);
        }
    }
    supervisor.leave(&end)
}

/// Broken settings must not stop a job.
pub fn settings_or_defaults(config: Option<&Path>, warn: impl Fn(&str)) -> Settings {
    Settings::load(config).unwrap_or_else(|error| {
        warn(&format!("using default settings: {error}"));
        Settings::default()
    })
}

type Started = (Supervisor, Link<Request, ()>, Vec<TapOutlet>);

fn start(command: &[OsString], settings: &Settings, tag: &str) -> io::Result<Started> {
    let (streams, outlets) = Streams::open(command)?;
    let mut environment = tag::environment(tag);
    environment.extend(session::rank_environment(settings, tag));
    environment.push(nesting::mark());
    let (supervisor, requests) =
        Supervisor::start(Plan { command, environment, streams, dies_with_us: false })?;
    Ok((supervisor, requests, outlets))
}

/// What to do with news that cannot wait for the job's end.
fn notices(requests: Link<Request, ()>, end_on_fault: bool, quiet: bool) -> impl Fn(Notice) + Send {
    move |notice| {
        let say =
            |text: &str| _ = quiet || requests.offer(&Request::Say(clip(text, MAX_NOTICE_CHARS).into()));
        match notice {
            Notice::Warning(text) => say(&text),
            Notice::Stuck(record) if end_on_fault => {
                say(&format!("ending the job, which runs on after a failure: {}", record.verdict.summary));
                requests.offer(&Request::EndJob);
            }
            Notice::Stuck(record) => {
                say(&report::headline(&record));
                say(&format!(
                    "the launcher is still running, and may hang until the time limit. \
                     `{}` has the report; --end-on-fault ends such a job",
                    show::command_for(&record)
                ));
            }
        }
    }
}

impl Watch {
    fn start(
        command: &[OsString],
        settings: &Settings,
        tag: &str,
        outlets: Vec<TapOutlet>,
        on_notice: impl Fn(Notice) + Send + 'static,
    ) -> Self {
        let launch = Launch {
            command: secrets::masked(command, env::vars_os()),
            directory: env::current_dir().ok().map(|path| path.to_string_lossy().into_owned()),
            ..Launch::default()
        };
        let session = Session::start(settings, tag, launch.clone(), on_notice);
        let sink = session.sink();
        let scanning =
            Scanning::start(Scanner::new(&settings.patterns), outlets, move |found| sink.update(found));
        Self { session, scanning: scanning.ok(), launch }
    }

    fn finish(self, launch: Launch, want_record: bool) -> Ending {
        self.session.finish(launch, self.scanning.map(Scanning::finish).unwrap_or_default(), want_record)
    }
}

fn ended_launch(launch: Launch, end: &End, at: SystemTime) -> Launch {
    Launch {
        exit_code: end.exit_code(),
        signal: end.signal(),
        ended_us: Some(clock::microseconds(at)),
        start_error: end.start_error.as_ref().map(|error| error.message.clone()),
        ..launch
    }
}

/// Prints the report of a failure, and writes the record if it was asked for.
fn present(ending: Ending, file: Option<&Path>, mid_line: bool, quiet: bool) {
    let Some(record) = &ending.record else { return };
    if record.verdict.cause != Cause::None && !quiet {
        let whereabouts = match &ending.kept {
            Kept::Nowhere(why) => format!("not kept: {why}"),
            Kept::Agent | Kept::File => show::command_for(record),
        };
        let report = report::text(record, &show::report_options(Some(whereabouts)));
        if messages::print(&format!("{}{report}", if mid_line { "\n" } else { "" })) {
            ending.reported();
        }
    }
    if let Some(file) = file
        && let Err(error) = write_record(record, file)
    {
        messages::say(&format!("cannot write the record to {}: {error}", file.display()));
    }
}

fn write_record(record: &Record, file: &Path) -> io::Result<()> {
    let json = serde_json::to_string_pretty(record)? + "\n";
    // Opening `/dev/stdout` afresh would truncate the job's own output.
    let identity = |status: FileStat| (status.st_dev, status.st_ino);
    let is_file = |descriptor: &BorrowedFd| {
        stat(file).is_ok_and(|file| fstat(descriptor).map(identity) == Ok(identity(file)))
    };
    match [io::stdout().as_fd(), io::stderr().as_fd()].into_iter().find(is_file) {
        Some(descriptor) => Ok(messages::write_all(descriptor, json.as_bytes())?),
        None => fs::write(file, json),
    }
}
