//! All that the tracker can want done.

use std::path::PathBuf;

use firstfault_record::{Job, MachineEvent, Record, Warning};

use super::event::{Answer, Death, Event};
use crate::output_file::{Home, OutputFile};
use crate::sources::cgroup::Cgroup;
use crate::unwind::CrashInput;

#[derive(Debug)]
pub enum Effect {
    /// Work that can hang. A lane runs only a few tasks at a time, so a hung one holds up only its own.
    Task { lane: u64, task: Task },
    /// A read that cannot hang. Its result is told before any further event.
    Read { launch: u64, read: Read },
    /// For whoever runs the tracker: the agent, or a prefix that has none.
    Announce(News),
    /// The last effect of each tick.
    Wait(Wait),
}

#[derive(Debug)]
pub enum Task {
    Identify { pid: u32, serial: u64 },
    ReadMappings { pid: u32, serial: u64 },
    NameUser { uid: u32 },
    Ask { launch: u64, question: Question },
}

impl Task {
    /// What the tracker is told of a task that could not be done, so that nothing waits for it.
    pub fn refusal(&self) -> Event {
        let (launch, question) = match *self {
            Task::Identify { pid, serial } => return Event::Identified { pid, serial, identity: None },
            Task::ReadMappings { pid, serial } => {
                return Event::Mappings { pid, serial, mappings: None, root: None };
            }
            Task::NameUser { uid } => return Event::UserName { uid, name: None },
            Task::Ask { launch, ref question } => (launch, question),
        };
        let answer = match *question {
            Question::Unwind { ref inputs, .. } => Answer::Unwound(
                inputs.iter().map(|input| input.pid).collect(),
                Err("the agent was too busy".to_owned()),
            ),
            Question::StillInMpi { tree, .. } => Answer::StillInMpi(tree, false),
            Question::Shm { at_us, .. } => Answer::Shm(at_us, None),
            Question::FilesystemsAtFault { at_us, .. } => Answer::FilesystemsAtFault(at_us, Vec::new()),
            Question::ShmContents { .. } => Answer::ShmContents(None),
            Question::SchedulerEnd { .. } | Question::LsfReport { .. } => Answer::SchedulerEnd(None),
            Question::Step { .. } => Answer::Step(None),
            Question::Output { .. } => Answer::Output(None),
        };
        Event::Answer { launch, answer }
    }
}

/// Each is answered once, even if it could not be asked.
#[derive(Debug)]
pub enum Question {
    Unwind {
        uid: u32,
        inputs: Vec<CrashInput>,
    },
    /// Does `neighbour` still hold MPI's segments, long after the rank with key `tree` has returned?
    StillInMpi {
        tree: u64,
        neighbour: u32,
    },
    /// How full is `/dev/shm`, as the first of these processes that still runs sees it?
    Shm {
        at_us: i64,
        through: Vec<u32>,
    },
    /// The same for the filesystems that hold `files`; with no process, as this process sees them.
    FilesystemsAtFault {
        at_us: i64,
        through: Option<Vec<u32>>,
        files: Vec<String>,
    },
    /// What have earlier jobs left in `/dev/shm`, and what does this one leave? `busy` users run other jobs.
    ShmContents {
        uid: u32,
        since_us: i64,
        busy: Vec<u32>,
    },
    /// Why did the scheduler end the job? If it `surely` did, its word is waited for.
    SchedulerEnd {
        job: Box<Job>,
        uid: u32,
        log: Option<PathBuf>,
        outputs: Vec<OutputFile>,
        surely: bool,
    },
    /// The same from the report that LSF writes after the job.
    LsfReport {
        job: Box<Job>,
        uid: u32,
        path: PathBuf,
    },
    /// Which step does this `srun` run?
    Step {
        srun: u32,
    },
    Output {
        uid: u32,
        files: Vec<OutputFile>,
    },
}

#[derive(Debug)]
pub enum Read {
    Usage {
        cgroup: Option<Cgroup>,
    },
    /// Each process, and whether its peak is wanted. `cgroup` is passed through.
    Processes {
        pids: Vec<(u32, bool)>,
        cgroup: Option<firstfault_record::MemoryUse>,
    },
    Shm {
        at_fault: bool,
    },
    OomKills {
        death: Box<Death>,
        leaves: Vec<Cgroup>,
        measured: Option<Cgroup>,
    },
    Positions {
        script: u32,
    },
    /// Each rank's key and process, and whether more than its standard streams is wanted.
    Logs {
        ranks: Vec<(u64, u32, bool)>,
    },
    OpenedFiles {
        launcher: u32,
        parent: u32,
    },
}

#[derive(Debug)]
pub enum News {
    /// The launches that a heartbeat lists have changed.
    LaunchesChanged,
    Machine(MachineEvent),
    /// This node's part of a record is to be stored and delivered.
    Store(Box<Part>),
    /// The part with this name is whole.
    Close(String),
    /// Nobody has given the user this record. It goes to their home, and its report to `report_in`.
    Leave {
        part: Box<Part>,
        report_in: Option<Home>,
    },
    Tell {
        prefix: u64,
        notice: Notice,
    },
}

/// This node's observers of one launch, with no verdict yet.
#[derive(Clone, Debug)]
pub struct Part {
    /// Names it on the disk. A launch can come back to a node, and must not overwrite its past.
    pub name: String,
    pub uid: u32,
    pub failed: bool,
    pub record: Record,
}

/// What a prefix is told.
#[derive(Debug)]
pub enum Notice {
    Refused(&'static str),
    /// A rank below it has failed, on some node.
    Failed,
    Warning {
        host: String,
        warning: Warning,
    },
    SoFar(Box<Part>),
    /// A launch failed some seconds ago and still runs. `launcher` is set if that is not the prefix's command.
    Stuck {
        part: Box<Part>,
        launcher: Option<u32>,
    },
    /// A launch makes no progress, as all its nodes' parts show. `launcher` is as for `Stuck`.
    Hung {
        record: Box<Record>,
        launcher: Option<u32>,
    },
    /// That launch has gone on.
    Moving,
    /// A launch has failed, and the script has gone on.
    WentOn(Box<Part>),
    /// The command's own record, or that of the launch that failed it. A prefix further in may have `reported` it.
    Final {
        part: Box<Part>,
        reported: bool,
    },
}

/// How to wait for the next events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub until_us: i64,
    /// Processes start so fast that their events are better read in batches, and need wake nobody.
    pub batches: bool,
    /// Whether the sources that tax every process on the node are of use.
    pub wants_peaks: bool,
    pub wants_mappings: bool,
}
