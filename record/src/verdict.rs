//! The conclusion: what failed first, why, and what to change.

use crate::Frame;
use crate::macros::{open_enum, record_struct};

open_enum! {
    /// Why a launch failed. `docs/causes.md` describes each.
    Cause {
        OutOfMemory = "out_of_memory",
        AllocationFailed = "allocation_failed",
        SharedMemoryExhausted = "shared_memory_exhausted",
        IllegalInstruction = "illegal_instruction",
        SegmentationFault = "segmentation_fault",
        BusError = "bus_error",
        ArithmeticError = "arithmetic_error",
        Abort = "abort",
        MpiError = "mpi_error",
        MpiAbort = "mpi_abort",
        MissingFinalize = "missing_finalize",
        ApplicationError = "application_error",
        Hang = "hang",
        TimeLimit = "time_limit",
        Cancelled = "cancelled",
        Preempted = "preempted",
        Killed = "killed",
        NodeFailure = "node_failure",
        NetworkError = "network_error",
        LaunchFailure = "launch_failure",
        ResourceLimit = "resource_limit",
        StorageError = "storage_error",
        GpuError = "gpu_error",
        HardwareError = "hardware_error",
        #[default]
        Unknown = "unknown",
        None = "none",
    }
}

open_enum! {
    /// How sure a verdict is, least first.
    Confidence {
        #[default]
        Possible = "possible",
        Likely = "likely",
        /// The kernel, the scheduler or the dying process itself stated it.
        Confirmed = "confirmed",
    }
}

open_enum! {
    /// How much of the job the first fault struck.
    Scope {
        OneRank = "one_rank",
        SomeRanks = "some_ranks",
        AllRanks = "all_ranks",
        Node = "node",
        #[default]
        Job = "job",
    }
}

open_enum! {
    /// Who can mend the problem.
    Owner {
        User = "user",
        Admin = "admin",
        #[default]
        Unknown = "unknown",
    }
}

open_enum! {
    /// The kind within a cause.
    Detail {
        /// Out of memory: one rank kept growing while the rest did not.
        #[default]
        LeakingRank = "leaking_rank",
        /// Out of memory: one rank was far larger than the rest.
        LargeRank = "large_rank",
        AllRanksLarge = "all_ranks_large",
        /// Out of memory: this node had more ranks than the others.
        UnevenPlacement = "uneven_placement",
        TmpfsFiles = "tmpfs_files",
        /// Out of memory: processes outside the job had taken the node's memory.
        OtherJob = "other_job",
        /// Shared memory: earlier jobs' files had taken the room.
        Leftovers = "leftovers",
        NullDereference = "null_dereference",
        StackOverflow = "stack_overflow",
        MissingInstruction = "missing_instruction",
        Trap = "trap",
        /// Hang: every rank is in an MPI call, and none has returned.
        Deadlock = "deadlock",
        /// Hang: the ranks are in different collective calls.
        CollectiveMismatch = "collective_mismatch",
        /// Hang: a rank is asleep outside MPI.
        RankBlocked = "rank_blocked",
        RankStopped = "rank_stopped",
        /// Hang: a rank computes outside MPI, in a long serial phase or an endless loop.
        RankBusy = "rank_busy",
        /// The simulation blew up or did not converge.
        Diverged = "diverged",
        BadInput = "bad_input",
        /// A module, library or package is missing.
        Environment = "environment",
        /// Memory ran out under a limit that is not the job's: the heap of a JVM, or a GPU.
        RuntimeLimit = "runtime_limit",
    }
}

open_enum! {
    /// Whether and how to submit a failed job again.
    RetryAction {
        #[default]
        No = "no",
        Same = "same",
        Elsewhere = "elsewhere",
        MoreMemory = "more_memory",
        MoreTime = "more_time",
    }
}

record_struct! {
    /// What the evidence says.
    pub struct Verdict {
        pub cause: Cause,
        pub detail: Option<Detail>,
        pub confidence: Confidence,
        /// One clause, such as `rank 37 on n12 was killed by the kernel: out of memory`.
        pub summary: String,
        pub origin: Origin,
        /// When the first fault happened, on the collector's clock where the offset is known.
        pub at_us: Option<i64>,
        pub scope: Scope,
        /// The tied origins, when no one of them was first. At most 16.
        pub candidates: Vec<Origin>,
        /// The ranks of all the tied origins, as ranges: `0-3,7`.
        pub tied_ranks: Option<String>,
        pub owner: Owner,
        /// An agent or a collector saw the fault, so it does not rest on the job's own claims.
        pub witnessed: bool,
        pub alternatives: Vec<Alternative>,
        pub evidence: Vec<Evidence>,
        /// The first fault's stack, innermost first.
        pub stack: Vec<Frame>,
        /// The ranks that crashed with that stack, as ranges: `0-3,7`.
        pub stack_ranks: Option<String>,
        /// What followed from the first fault, folded into counts.
        pub consequences: Vec<String>,
        pub ruled_out: Vec<String>,
        /// What could not be watched, and what would decide an open question.
        pub gaps: Vec<String>,
        pub advice: Vec<String>,
        pub retry: Retry,
    }

    /// A decision for scripts that resubmit.
    pub struct Retry {
        pub action: RetryAction,
        /// With `more_memory`, what to ask for on each node.
        pub memory_bytes: Option<u64>,
        /// With `more_time`, what to ask for.
        pub wall_seconds: Option<u64>,
        /// With `elsewhere`, the hosts to stay away from.
        pub exclude_hosts: Vec<String>,
    }

    /// Where the first fault happened.
    pub struct Origin {
        pub rank: Option<u32>,
        pub host: Option<String>,
        pub pid: Option<u32>,
        pub signal: Option<i32>,
        pub exit_code: Option<i32>,
        /// The frame of the fault itself, not a signal handler's.
        pub function: Option<String>,
        pub file: Option<String>,
        pub line: Option<u32>,
    }

    /// Another cause that the evidence allows.
    pub struct Alternative {
        pub cause: Cause,
        pub why: String,
    }

    /// One fact that the verdict rests on: a line of output, or something that was observed.
    pub struct Evidence {
        pub text: String,
        pub at_us: Option<i64>,
        pub host: Option<String>,
        /// Where a line of output stands.
        pub file: Option<String>,
        pub line: Option<u64>,
    }
}
