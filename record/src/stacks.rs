//! Where a node's running ranks are, and whether they are getting anywhere.

use crate::Frame;
use crate::macros::{open_enum, record_struct};

open_enum! {
    /// Why stacks were taken.
    StacksReason {
        /// This node or another saw no progress for `hang_after`.
        Stall = "stall",
        /// Somebody ran `firstfault show --stacks`.
        #[default]
        Request = "request",
        /// The launch printed an error and ran on.
        Error = "error",
        /// The scheduler's time limit was near.
        TimeLimit = "time_limit",
    }
}

open_enum! {
    /// What a rank was doing.
    Activity {
        /// Stopped by a signal or a debugger, or frozen.
        Stopped = "stopped",
        /// Asleep outside MPI, or reading or writing a file through MPI.
        Blocked = "blocked",
        /// Running outside MPI, or polling with calls that return at once.
        Computing = "computing",
        /// In an MPI call that waits for other ranks.
        Waiting = "waiting",
        /// No stack could be taken.
        #[default]
        Unknown = "unknown",
    }
}

record_struct! {
    /// The stacks of one launch's ranks on one node.
    pub struct Stacks {
        pub reason: StacksReason,
        pub at_us: i64,
        /// The number of the collector's latest question that these answer.
        pub question: i64,
        /// When an MPI call was last seen to return, or data to move.
        pub progress_us: Option<i64>,
        /// No MPI call has been seen to return since then, and no data to move. Null while they do.
        pub quiet_since_us: Option<i64>,
        /// The quiet has lasted for `hang_after`. It is a hang only if that holds on every node.
        pub stalled: bool,
        /// The launch's other nodes have been asked about this stall, and have had time to answer.
        pub others_asked: bool,
        /// When the stall was seen to be over: a call returned, data moved or a rank ended.
        pub moved_us: Option<i64>,
        /// Empty if the node only says that it is not stalled.
        pub groups: Vec<StackGroup>,
        /// What could not be seen.
        pub notes: Vec<String>,
    }

    /// Ranks that are doing the same thing in the same place.
    pub struct StackGroup {
        pub ranks: Vec<StackRank>,
        pub activity: Activity,
        /// As the C binding spells it: `MPI_Allreduce`.
        pub mpi_call: Option<String>,
        /// What a blocked or stopped rank waits for: `reading /scratch/in.fifo`, `by a debugger`.
        pub waits_for: Option<String>,
        /// Innermost first, from the caller of `mpi_call` if there is one.
        pub frames: Vec<Frame>,
        /// They have not left this place during the quiet: a breakpoint on the call's return was
        /// not hit, or they never woke. Otherwise they were only seen here.
        pub proven: bool,
        /// They have other threads of their own, which might yet end the wait.
        pub other_threads: bool,
        /// They have a GPU open, whose work cannot be seen.
        pub uses_gpu: bool,
    }

    /// One rank of a group.
    pub struct StackRank {
        pub rank: Option<u32>,
        pub pid: u32,
    }
}
