//! One rank's life and end.

use crate::macros::{open_enum, record_struct};
use crate::{Crash, Series};

open_enum! {
    /// What a signal's sender is to the process that got it.
    SenderRole {
        /// The kernel, for a fault or a resource limit.
        Kernel = "kernel",
        OomKiller = "oom_killer",
        /// The rank itself, as in `abort`.
        Itself = "itself",
        /// The launcher, one of its daemons, or the prefix.
        Launcher = "launcher",
        Scheduler = "scheduler",
        /// The terminal: Ctrl-C or a hang-up.
        Terminal = "terminal",
        /// Any other process.
        Outside = "outside",
        #[default]
        Unknown = "unknown",
    }
}

record_struct! {
    /// A rank: a process tree, often a shell script around the program.
    pub struct Rank {
        /// The world rank; null if the process died before that could be read.
        pub rank: Option<u32>,
        /// The process whose end decided the rank's: the program, not a script around it.
        pub pid: u32,
        /// The tree's other long-lived processes, for matching a pid that a launcher prints.
        pub other_pids: Vec<u32>,
        /// That process's name.
        pub command: Option<String>,
        /// The scheduler's step.
        pub step: Option<String>,
        pub started_us: Option<i64>,
        /// Null while it runs. An ended rank with no signal and no exit code was not seen to end.
        pub ended_us: Option<i64>,
        pub signal: Option<i32>,
        pub exit_code: Option<i32>,
        pub core_dumped: bool,
        /// The program had an MPI library loaded.
        pub uses_mpi: bool,
        /// It returned 0, and seconds later other ranks of its node had still not left MPI.
        pub left_early: bool,
        /// The sending of the signal that it died of.
        pub killed_by: Option<Sent>,
        /// The first request to terminate that it got from another process, fatal or not.
        pub told_to_stop: Option<Sent>,
        pub peak_rss_bytes: Option<u64>,
        /// Resident memory over time.
        pub rss: Series,
        pub crash: Option<Crash>,
    }

    /// A signal as it was sent.
    pub struct Sent {
        pub at_us: i64,
        pub signal: i32,
        pub role: SenderRole,
        /// The sender. Null for the kernel, and for another ordinary user's process.
        pub pid: Option<u32>,
        pub command: Option<String>,
        pub user: Option<String>,
    }
}

impl Rank {
    /// Whether it died of a signal or returned anything but 0.
    pub fn failed(&self) -> bool {
        self.signal.is_some() || self.exit_code.is_some_and(|code| code != 0)
    }
}
