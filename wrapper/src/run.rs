//! `firstfault COMMAND`: runs a launcher unchanged, and reports the first fault if it fails.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};
use std::{env, fs, io, thread};

use clap::{Args, ValueHint};
use firstfault_config::{Settings, SpanOrOff};
use firstfault_diagnosis::report;
use firstfault_node::clock;
use firstfault_node::folder::Folder;
use firstfault_node::identity::launchers;
use firstfault_node::secrets::Secrets;
use firstfault_node::stacks::hang_after;
use firstfault_node::tag::{Around, Tag};
use firstfault_record::{Cause, Launch, Record};
use nix::sys::stat::{FileStat, fstat, stat};

use crate::nesting::Ends;
use crate::output::{self, Scanning, Sources, Streams};
use crate::process::link::Link;
use crate::process::{End, Plan, Request, Supervisor, become_command};
use crate::session::{Ending, Notice, Session};
use crate::{messages, nesting, notices, rank_watch, sender, show};

/// A command that succeeds within this time, and prints nothing, costs no thread and no connection.
const HEAD_START: Duration = Duration::from_millis(10);
/// How far past `prefix.wait` the conclusion may run, on a hung disk say, before it is abandoned.
const OVERTIME: Duration = Duration::from_secs(10);
/// How long the copy in the user's home may take, when the agent has the record too and when not.
const HOME_WAIT: Duration = Duration::from_secs(2);
const ONLY_COPY_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, Default, Args)]
pub struct Arguments {
    /// Write the record to FILE as JSON, after success too
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// End the job if the launcher keeps running after a rank has failed
    #[arg(long)]
    pub end_on_fault: bool,

    /// How long without progress makes a hang, such as 30m, or off [default: agent.hang_after, 10m]
    #[arg(long, value_name = "DURATION")]
    pub hang_after: Option<SpanOrOff>,

    /// End a launch that is deadlocked; never one that might only be slow
    #[arg(long)]
    pub end_on_hang: bool,

    /// The launcher and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl Arguments {
    pub fn has_options(&self) -> bool {
        self.record.is_some() || self.end_on_fault || self.hang_after.is_some() || self.end_on_hang
    }
}

/// The threads that gather evidence while the command runs.
struct Watch {
    session: Session,
    scanning: Option<Scanning>,
    launch: Launch,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> ! {
    let (outer, has_own_work) = (nesting::outer_prefix(), arguments.has_options());
    let Arguments { record, end_on_fault, hang_after, end_on_hang, command } = arguments;
    if outer == Some(Around::Launcher) && !has_own_work {
        become_command(&command);
    }
    messages::keep_panics_short();
    let settings =
        settings_or_defaults(config, |warning| _ = outer.is_none().then(|| messages::say(warning)));
    // Only an agent can tell a prefix around the script that this one has reported its launch.
    let is_nested = outer.is_some_and(|outer| outer == Around::Launcher || !settings.agent.socket.exists());
    if is_nested && !has_own_work {
        become_command(&command);
    }
    if (end_on_hang || hang_after.is_some_and(|span| span.0.is_some())) && !settings.agent.socket.exists() {
        messages::say("hangs are not looked for: no agent runs on this node");
    }
    let ends = Ends { on_fault: end_on_fault, on_hang: end_on_hang };
    let ends = if outer.is_some() { ends.or_outer() } else { ends };
    let tag = Tag::new(around(&command));
    let (mut supervisor, requests, sources) = start(&command, &settings, &tag, ends, hang_after)
        .unwrap_or_else(|error| {
            messages::say(&format!("running the command unwatched: {error}"));
            become_command(&command)
        });

    if record.is_none() && supervisor.succeeds_in_silence(HEAD_START, &sources) {
        drop(sources);
        let end = supervisor.wait(|_| ());
        supervisor.drain();
        supervisor.leave(&end);
    }

    let on_notice = notices::handler(
        requests,
        supervisor.command_pid(),
        Ends { on_fault: ends.on_fault || settings.prefix.end_on_fault, ..ends },
        is_nested,
    );
    let watch =
        panic::catch_unwind(AssertUnwindSafe(|| Watch::start(&command, &settings, &tag, sources, on_notice)));
    let end = supervisor.wait(|arrival| {
        if let (Ok(watch), true) = (&watch, arrival.asks_to_end()) {
            watch.session.told_to_stop(sender::describe(arrival));
        }
    });
    let ended = SystemTime::now();
    watch.iter().for_each(|watch| watch.session.command_ended());
    let mut mid_line = supervisor.drain();
    if let Some(error) = &end.start_error {
        messages::say(&error.message);
    }
    if let Ok(watch) = watch {
        let launch = ended_launch(watch.launch.clone(), &end, ended);
        let wait = settings.prefix.wait.0;
        let want_record = record.is_some();
        let concluded =
            supervisor.shield(wait, Some(wait + OVERTIME), move || watch.finish(launch, want_record));
        // A job can end before its agent has seen it move again.
        let is_sound = |ending: &Ending| {
            ending.outlived.is_empty()
                && ending.record.as_ref().is_none_or(|record| record.verdict.cause == Cause::None)
        };
        if let Some(text) = notices::take_back_hang()
            && end.exit_code() == Some(0)
            && concluded.as_ref().is_some_and(|(ending, _)| is_sound(ending))
        {
            let line =
                if std::mem::take(&mut mid_line) { "\n" } else { "" }.to_owned() + &messages::line(text);
            supervisor.shield(Duration::ZERO, Some(OVERTIME), move || messages::print(&line));
        }
        // Most launches skip all of this.
        if let Some((Ending { outlived, .. }, _)) =
            concluded.as_ref().filter(|(ending, _)| !ending.outlived.is_empty() && !is_nested)
        {
            let (outlived, is_mid_line) = (outlived.clone(), std::mem::take(&mut mid_line));
            supervisor.shield(Duration::ZERO, output::stderr_is_a_file().then_some(OVERTIME), move || {
                outlived
                    .iter()
                    .enumerate()
                    .for_each(|(index, record)| _ = print_report(record, &[], is_mid_line && index == 0));
            });
        }
        if let Some((Ending { record: Some(concluded), with_agent, is_reported, receipt, .. }, unread)) =
            concluded
        {
            let (concluded, folder) = (Arc::new(concluded), settings.prefix.records_in());
            let saving =
                (concluded.verdict.cause != Cause::None).then(|| save_at_home(concluded.clone(), folder));
            // A reader such as `less` may take its time, but a file that hangs may not.
            supervisor.shield(Duration::ZERO, output::stderr_is_a_file().then_some(OVERTIME), move || {
                if !is_nested && !is_reported && print_report(&concluded, &unread, mid_line) {
                    receipt.reported();
                }
                record.iter().for_each(|file| write_record_or_say(&concluded, file));
            });
            if let Some(saving) = saving {
                let limit = if with_agent { HOME_WAIT } else { ONLY_COPY_WAIT };
                supervisor.shield(Duration::ZERO, Some(limit + HOME_WAIT), move || {
                    let saved = saving.recv_timeout(limit);
                    let saved = saved.unwrap_or_else(|_| Err("your home directory does not answer".into()));
                    if let Some(why) = saved.err().filter(|_| !with_agent && !is_nested) {
                        messages::say(&format!("the record was not kept: {why}"));
                    }
                });
            }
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

fn around(command: &[OsString]) -> Around {
    let name = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    if name.is_some_and(launchers::is_command) { Around::Launcher } else { Around::Script }
}

type Started = (Supervisor, Link<Request, ()>, Sources);

fn start(
    command: &[OsString],
    settings: &Settings,
    tag: &Tag,
    ends: Ends,
    hang_after: Option<SpanOrOff>,
) -> io::Result<Started> {
    let (streams, sources) = Streams::open(command)?;
    let mut environment = tag.environment();
    environment.extend(rank_watch::environment(settings, &tag.text));
    environment.extend(ends.marks());
    environment.extend(hang_after.into_iter().flat_map(hang_after::environment));
    let (supervisor, requests) =
        Supervisor::start(Plan { command, environment, streams, dies_with_us: false })?;
    Ok((supervisor, requests, sources))
}

impl Watch {
    fn start(
        command: &[OsString],
        settings: &Settings,
        tag: &Tag,
        sources: Sources,
        on_notice: impl Fn(Notice) + Send + 'static,
    ) -> Self {
        let secrets = Secrets::new(command, env::vars_os());
        let launch = Launch {
            command: secrets.mask_command(command),
            directory: env::current_dir().ok().map(|path| path.to_string_lossy().into_owned()),
            ..Launch::default()
        };
        let session = Session::start(settings, tag, launch.clone(), on_notice);
        let sink = session.sink();
        let scanning = Scanning::start(&settings.patterns, sources, secrets, move |found| sink.update(found));
        Self { session, scanning: scanning.ok(), launch }
    }

    /// Also says which output could not be read.
    fn finish(self, launch: Launch, want_record: bool) -> (Ending, Vec<String>) {
        let failed = launch.exit_code != Some(0) || self.session.has_seen_failure();
        let (output, unread) = self.scanning.map(|scanning| scanning.finish(failed)).unwrap_or_default();
        (self.session.finish(launch, output, want_record), unread)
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

/// Saves the copy that `firstfault show` finds where there is no agent. The report does not wait
/// for it, since a home directory can hang.
fn save_at_home(record: Arc<Record>, folder: Option<PathBuf>) -> mpsc::Receiver<Result<(), String>> {
    let (done, saved) = mpsc::channel();
    let save = move || {
        let path = folder.ok_or("there is no home directory")?;
        Folder::new(path.clone())
            .save(&record)
            .map(drop)
            .map_err(|error| format!("{}: {error}", path.display()))
    };
    let _ = thread::Builder::new().spawn(move || done.send(save()));
    saved
}

/// Says whether there was a failure, and its report has been printed.
fn print_report(record: &Record, unread: &[String], mid_line: bool) -> bool {
    if record.verdict.cause == Cause::None {
        return false;
    }
    let mut text = String::from(if mid_line || output::stderr_file_is_mid_line() { "\n" } else { "" });
    text += &report::text(record, &show::report_options(Some(show::command_for(record))));
    text.extend(unread.iter().map(|trouble| messages::line(trouble)));
    messages::print(&text)
}

fn write_record_or_say(record: &Record, file: &Path) {
    if let Err(error) = write_record(record, file) {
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
