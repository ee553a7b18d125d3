//! Work on a user's files, done by a short-lived child that runs as that user within limits.
//!
//! Root must not parse users' binaries or follow their paths, and on root-squashed NFS it cannot.
//! The child is this program again: it takes one [`Task`] as JSON and answers likewise.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use firstfault_config::Patterns;
use firstfault_diagnosis::report;
use firstfault_record::{Crash, Output, Record, Scheduler};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::{self, Gid, Uid, User};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::output_file::{self, Home, OutputFile, open_regular};
use crate::stacks::{self, Location, PythonFrames};
use crate::unwind::{self, CrashInput, Root};

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// A limit on data, not on addresses: debug files are mapped, and can be larger.
const DATA_LIMIT_BYTES: u64 = 1 << 30;
const MAX_ANSWER_BYTES: u64 = 8 << 20;
const NOBODY: u32 = 65_534;

/// Set in the daemon. The prefix links this module too, and is its user already.
static CAN_SPAWN: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
enum Task {
    Describe(Vec<CrashInput>),
    Locate(stacks::Request),
    ReadEnd(OutputFile),
    Scan(Vec<OutputFile>, Patterns),
    LeaveRecord { record: Box<Record>, record_dir: Option<PathBuf>, report_in: Option<Home> },
}

pub fn allow_children() {
    CAN_SPAWN.store(true, Ordering::Relaxed);
}

/// Unwinds and symbolises crashes.
pub fn describe(uid: u32, inputs: Vec<CrashInput>) -> io::Result<Vec<Crash>> {
    run(uid, &Task::Describe(inputs))
}

/// Unwinds the stacks of running ranks.
pub fn locate(uid: u32, request: stacks::Request) -> io::Result<Vec<Location>> {
    run(uid, &Task::Locate(request))
}

/// The end of one of the user's files.
pub fn read_end(uid: u32, file: &OutputFile) -> Option<String> {
    match CAN_SPAWN.load(Ordering::Relaxed) {
        true => run(uid, &Task::ReadEnd(file.clone())).ok(),
        false => file.read_end().ok(),
    }
}

/// What the user's files say of a failure, with its secrets masked.
pub fn scan(uid: u32, files: Vec<OutputFile>, patterns: &Patterns) -> Option<Output> {
    match CAN_SPAWN.load(Ordering::Relaxed) {
        true => run(uid, &Task::Scan(files, patterns.clone())).ok(),
        false => Some(output_file::scan(&files, patterns)),
    }
}

/// Puts a record in the user's own folder and, for a prefix that could not, prints its report.
pub fn leave_record(
    uid: u32,
    record: Record,
    record_dir: Option<PathBuf>,
    report_in: Option<Home>,
) -> io::Result<()> {
    run(uid, &Task::LeaveRecord { record: Box::new(record), record_dir, report_in })
}

fn run<T: DeserializeOwned>(uid: u32, task: &Task) -> io::Result<T> {
    if !CAN_SPAWN.load(Ordering::Relaxed) {
        return Err(io::Error::other("only the agent does this"));
    }
    let request = serde_json::to_vec(task)?;
    let mut command = Command::new("/proc/self/exe");
    command.args(["--as-user", &uid.to_string()]).env_clear().current_dir("/");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (pipes, (done, answer)) = (child.stdin.take().zip(child.stdout.take()), mpsc::channel());
    // The child is the user's to stop or starve, so even writing to it needs the time limit.
    let talk = move || -> io::Result<Vec<u8>> {
        let (mut input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(&request)?;
        drop(input);
        let mut answer = Vec::new();
        output.take(MAX_ANSWER_BYTES).read_to_end(&mut answer)?;
        Ok(answer)
    };
    let talking = std::thread::Builder::new().spawn(move || done.send(talk()));
    let answer =
        talking.and_then(|_| answer.recv_timeout(TIME_LIMIT).map_err(|_| io::ErrorKind::TimedOut)?);
    // It has answered or never will; either way it may already be gone.
    let _ = child.kill();
    child.wait()?;
    let answer: Result<T, String> =
        serde_json::from_slice(&answer?).map_err(|_| io::Error::other("the helper gave up"))?;
    answer.map_err(io::Error::other)
}

/// The child's side.
pub fn serve(uid: u32, python: PythonFrames) -> io::Result<()> {
    // The task is the agent's own writing, so root may read it.
    let mut task = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    match &mut task {
        Task::Describe(inputs) => {
            inputs.iter_mut().flat_map(|input| &mut input.root).for_each(Root::take_over)
        }
        Task::Locate(request) => request.roots().for_each(Root::take_over),
        _ => {}
    }
    let answer = become_user(uid).and_then(|home| {
        Ok(match task {
            Task::Locate(request) => serde_json::to_value(stacks::locate(&request, python))?,
            Task::Describe(inputs) => serde_json::to_value(unwind::describe(&inputs))?,
            Task::ReadEnd(file) => file.read_end()?.into(),
            Task::Scan(files, patterns) => serde_json::to_value(output_file::scan(&files, &patterns))?,
            Task::LeaveRecord { record, record_dir, report_in } => {
                let folder = record_dir.or_else(|| Some(home?.join(".local/state/firstfault")));
                let kept = folder.map(|folder| Folder::new(folder).save(&record));
                report_in.map(|home| leave_report(&record, &home)).transpose()?;
                kept.transpose().map(|_| serde_json::Value::Null)?
            }
        })
    });
    Ok(serde_json::to_writer(
        io::BufWriter::new(io::stdout().lock()),
        &answer.map_err(|error| error.to_string()),
    )?)
}

/// Gives up root, and the agent's priority and protection. Returns the user's home directory.
fn become_user(uid: u32) -> io::Result<Option<PathBuf>> {
    // Either can fail without harm: the limits below still hold.
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    let _ = rustix::process::setpriority_process(None, 0);
    setrlimit(Resource::RLIMIT_DATA, DATA_LIMIT_BYTES, DATA_LIMIT_BYTES)
        .or_else(|_| setrlimit(Resource::RLIMIT_CORE, 0, 0))?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let user = User::from_uid(uid.into()).ok().flatten();
    if unistd::getuid() != Uid::from(uid) {
        let gid = user.as_ref().map_or(Gid::from(NOBODY), |user| user.gid);
        match &user {
            Some(user) => unistd::initgroups(&CString::new(user.name.as_str())?, gid)?,
            None => unistd::setgroups(&[])?,
        }
        unistd::setgid(gid)?;
        unistd::setuid(uid.into())?;
    }
    Ok(user.map(|user| user.dir))
}

/// Appends the report to the job's output, or else writes it beside the job.
fn leave_report(record: &Record, home: &Home) -> io::Result<()> {
    let name = record.job.id.as_deref().filter(|id| firstfault_record::is_valid_id(id)).unwrap_or(&record.id);
    let options = report::Options {
        time_zone: jiff::tz::TimeZone::system(),
        record: Some(format!("firstfault show {name}")),
    };
    let text = report::text(record, &options);
    let append = |path: &Path, create: bool| {
        let mut file = open_regular(path, File::options().read(true).append(true).create(create))?;
        let (length, mut last) = (file.metadata()?.size(), [b'\n']);
        file.read_at(&mut last, length.saturating_sub(1))?;
        file.write_all(format!("{}{text}", if last == [b'\n'] { "" } else { "\n" }).as_bytes())
    };
    // LSF copies its spooled output away as the job ends, so a line added there would be lost.
    let is_spool = |path: &Path| {
        record.job.scheduler == Some(Scheduler::Lsf)
            && path.components().any(|part| part.as_os_str() == ".lsbatch")
    };
    if home.outputs.iter().any(|output| !is_spool(&output.path) && append(&output.path, false).is_ok()) {
        return Ok(());
    }
    append(
        &home.directory.as_ref().ok_or(io::ErrorKind::NotFound)?.join(format!("firstfault-{name}.txt")),
        true,
    )
}
