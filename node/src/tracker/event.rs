//! All that the tracker can be told. Times are on the tracker's own clock, in microseconds.

use firstfault_config::Settings;
use firstfault_record::{Crash, MachineEvent, MemoryUse, Observer, Output, SchedulerEnd, Stacks, Warning};

use crate::identity::{Identity, Step};
use crate::output_file::OutputFile;
use crate::probes::coverage::Reception;
use crate::sources::kmsg::Kill;
use crate::sources::shm::{Contents, Fill};
use crate::sources::signals::SignalEvent;
use crate::sources::taskstats::ExitStats;
use crate::unwind::{Mapping, Mappings, Root};

pub enum Event {
    /// All that has happened so far has been told. The tracker does what is due, and says how long to wait.
    Tick,

    Fork {
        at_us: i64,
        parent: u32,
        pid: u32,
    },
    Thread {
        pid: u32,
        tid: u32,
    },
    Exec {
        at_us: i64,
        pid: u32,
    },
    User {
        pid: u32,
        uid: u32,
    },
    /// One thread's end, with its wait status if that is known.
    Exit {
        at_us: i64,
        pid: u32,
        tid: u32,
        status: Option<i32>,
        stats: Option<ExitStats>,
    },
    /// `/proc` shows a process whose start may have been missed.
    Found {
        pid: u32,
        parent: u32,
        threads: Vec<u32>,
    },
    /// A process has gone unseen, or is another node's.
    Gone {
        pid: u32,
    },
    /// `sender` is its name and uid, if they could still be read.
    Signal {
        at_us: i64,
        signal: Box<SignalEvent>,
        sender: Option<(String, u32)>,
    },
    /// Some signals to this thread go unreported for a while.
    Muted {
        tid: u32,
    },
    Mapping {
        pid: u32,
        mapping: Box<Mapping>,
    },
    /// `usage` is that of the victim's launch's cgroup, just after the kill.
    OomKill {
        at_us: i64,
        kill: Box<Kill>,
        usage: Option<MemoryUse>,
    },
    Machine(MachineEvent),
    Reception(Reception),

    /// The answers to tasks and reads. `serial` tells a process from a later one with its pid.
    Identified {
        pid: u32,
        serial: u64,
        identity: Option<Box<Identity>>,
    },
    Mappings {
        pid: u32,
        serial: u64,
        mappings: Option<Mappings>,
        root: Option<Root>,
    },
    UserName {
        uid: u32,
        name: Option<String>,
    },
    Answer {
        launch: u64,
        answer: Answer,
    },
    Reading {
        launch: u64,
        reading: Reading,
    },

    /// A prefix has connected, and is known by this number from now on.
    PrefixAttached {
        prefix: u64,
        pid: u32,
        identity: Box<Identity>,
    },
    Prefix {
        prefix: u64,
        message: FromPrefix,
    },
    /// A per-rank prefix's child, which may be gone before it could be asked who it is.
    ChildStarted {
        pid: u32,
        identity: Box<Identity>,
    },
    /// That child's end, which only its parent could see.
    ChildEnded {
        pid: u32,
        status: i32,
        peak_rss_bytes: u64,
    },

    /// Where a launch's ranks are. `sent_us` is the present on the clock of the stacks' own times.
    Stacks {
        launch: u64,
        stacks: Box<Stacks>,
        sent_us: i64,
    },
    /// A launch's ranks are waiting, and its output may say why.
    OutputWanted {
        launch: u64,
    },

    /// The launch with this id has failed, as another node or a per-rank prefix has seen.
    FailedElsewhere(String),
    /// Another node has warned about it. The host and the warning follow once they have been fetched.
    WarnedElsewhere(String, Option<(String, Warning)>),
    /// The tracker's clock minus the collector's, and the most that this is wrong by.
    CollectorClock {
        offset_us: i64,
        error_us: i64,
    },
    /// The tracker's clock has jumped by this much, to follow the wall clock.
    ClockStepped(i64),
    Settings(Box<Settings>),
    /// The agent is about to stop.
    Stopping,
}

pub enum FromPrefix {
    /// The prefix's own snapshot.
    Progress(Box<Observer>),
    /// It asks for the record as it stands.
    Peek,
    /// Its command has ended, and it waits this long for the record.
    Finish {
        failed: bool,
        wait_us: i64,
    },
    /// It has printed the report.
    Reported,
    Gone,
}

/// The result of a question about a launch. A question that could not be asked has an empty one.
pub enum Answer {
    /// The crashes of these processes, in their order.
    Unwound(Vec<u32>, Result<Vec<Crash>, String>),
    /// Whether the neighbour of the rank with this key still holds MPI's segments.
    StillInMpi(u64, bool),
    Shm(i64, Option<Fill>),
    FilesystemsAtFault(i64, Vec<(String, Fill)>),
    ShmContents(Option<Contents>),
    SchedulerEnd(Option<SchedulerEnd>),
    Step(Option<Step>),
    Output(Option<Output>),
}

/// The result of a read that cannot hang.
pub enum Reading {
    /// The cgroup's use or, for want of one, the node's free memory.
    Usage {
        cgroup: Option<MemoryUse>,
        node_available_bytes: Option<u64>,
    },
    Processes {
        sizes: Vec<ProcessSize>,
        cgroup: Option<MemoryUse>,
        node_available_bytes: u64,
    },
    Shm {
        fill: Fill,
        at_fault: bool,
    },
    /// Each leaf cgroup's count of OOM kills, after `death` of SIGKILL.
    OomKills {
        death: Box<Death>,
        counts: Vec<Option<u64>>,
        usage: MemoryUse,
    },
    /// Where the script's streams stood when its launcher had ended.
    Positions(Vec<OutputFile>),
    OpenedFiles(Vec<OutputFile>),
    /// Each with the key of the rank that writes it.
    Logs(Vec<(u64, OutputFile)>),
}

pub struct ProcessSize {
    pub pid: u32,
    pub virtual_bytes: u64,
    pub resident_bytes: u64,
    pub peak_bytes: Option<u64>,
}

#[derive(Debug)]
pub struct Death {
    pub pid: u32,
    pub tree: Option<u64>,
    pub name: Option<String>,
    pub at_us: i64,
}
