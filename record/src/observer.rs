//! What one observer saw of a launch.

use std::collections::BTreeMap;

use crate::macros::{open_enum, record_struct};
use crate::{
    Filesystem, Job, JobMemory, Launch, MachineEvent, Node, OomKill, Output, Peer, Rank, Sent, Stacks,
    Warning,
};

open_enum! {
    /// Who observed, most trusted first. Only agents and collectors speak for the kernel and the
    /// cluster; the rest run with the user's rights, so all that they say is the user's claim.
    ObserverKind {
        Agent = "agent",
        Collector = "collector",
        /// `firstfault rank`.
        RankPrefix = "rank_prefix",
        /// The agent's library inside the prefix, where there is no agent.
        Local = "local",
        Prefix = "prefix",
        /// Saved output: `firstfault explain`, or the end of a killed job's output file.
        #[default]
        Log = "log",
    }
}

open_enum! {
    /// A source of evidence.
    SourceKind {
        /// Forks and exits, from the kernel's process connector or from being the parent.
        #[default]
        Exits = "exits",
        /// Peak memory at exit, from taskstats.
        Peaks = "peaks",
        /// Who sent each signal and where each fault was, from the signal tracepoint.
        Signals = "signals",
        KernelLog = "kernel_log",
        Cgroup = "cgroup",
        SharedMemory = "shared_memory",
    }
}

open_enum! {
    /// How well a source was watched.
    Coverage {
        /// From the launch's start, with nothing lost. Only this lets a cause be ruled out.
        Full = "full",
        Partial = "partial",
        #[default]
        Missing = "missing",
    }
}

open_enum! {
    /// Why a scheduler ended a job.
    EndReason {
        TimeLimit = "time_limit",
        MemoryLimit = "memory_limit",
        #[default]
        Cancelled = "cancelled",
        Preempted = "preempted",
        NodeFailure = "node_failure",
    }
}

record_struct! {
    /// One snapshot of one observer. A higher `snapshot` replaces a lower one whole.
    pub struct Observer {
        /// Unique within the record.
        pub id: String,
        pub kind: ObserverKind,
        pub snapshot: u64,
        pub host: Option<String>,
        /// This observer's part of the launch is over.
        pub finished: bool,
        pub started_us: Option<i64>,
        /// When the snapshot was taken; in a finished one, when the watch ended.
        pub at_us: Option<i64>,
        pub clock: Option<Clock>,
        pub job: Job,
        pub launch: Launch,
        pub node: Option<Node>,
        pub sources: Vec<Source>,
        pub ranks: Vec<Rank>,
        /// The command under the prefix, or the job's script. It stands for the job if no rank shows.
        pub script: Option<Rank>,
        /// Terminating signals to the launcher, its daemons, the prefix or the job script.
        pub stops: Vec<Stop>,
        /// What the scheduler's own files on this node say about the job's end.
        pub scheduler_end: Option<SchedulerEnd>,
        pub memory: Option<JobMemory>,
        pub oom_kills: Vec<OomKill>,
        /// `/dev/shm`, and any other filesystem that a rank faulted in.
        pub filesystems: Vec<Filesystem>,
        pub machine_events: Vec<MachineEvent>,
        pub warnings: Vec<Warning>,
        /// The launch's processes that outlived it, as `name (pid)`.
        pub left_running: Vec<String>,
        pub output: Option<Output>,
        /// Where the running ranks were when that was last looked at.
        pub stacks: Option<Stacks>,
        /// What a collector knows about hosts that have not reported.
        pub peers: Vec<Peer>,
        /// Fields from a later release, kept as they came.
        #[serde(flatten)]
        pub unknown: BTreeMap<String, serde_json::Value>,
    }

    /// How an observer's clock stands to the collector's.
    pub struct Clock {
        /// The observer's time minus the collector's.
        pub offset_us: i64,
        /// The most that the offset can be wrong by.
        pub error_us: i64,
    }

    /// One source, and how well it was watched.
    pub struct Source {
        pub kind: SourceKind,
        pub coverage: Coverage,
        pub lost_events: u64,
        /// Why the coverage is not full.
        pub note: Option<String>,
    }

    /// A terminating signal to a process of the job that is not a rank.
    pub struct Stop {
        /// The receiver's name.
        pub target: String,
        /// The receiver is the script, the prefix or its command, which no teardown of ranks signals.
        pub head: bool,
        pub sent: Sent,
    }

    /// A scheduler's word on why it ended the job.
    pub struct SchedulerEnd {
        pub reason: EndReason,
        pub text: String,
    }
}

impl Observer {
    /// Whether `kind` was watched throughout.
    pub fn covered(&self, kind: &SourceKind) -> bool {
        self.sources.iter().any(|source| source.kind == *kind && source.coverage == Coverage::Full)
    }

    /// One of this observer's times on the collector's clock, as far as the offset is known.
    pub fn common_time(&self, at_us: i64) -> i64 {
        at_us.saturating_sub(self.clock.as_ref().map_or(0, |clock| clock.offset_us))
    }
}
