//! Memory, OOM kills and shared-memory filesystems.

use crate::macros::{open_enum, record_struct};

open_enum! {
    /// Which limit memory ran into.
    MemoryLimit {
        Step = "step",
        Job = "job",
        /// A cgroup that is not a scheduler's: a container's, a service's or a login session's.
        Cgroup = "cgroup",
        Node = "node",
        Numa = "numa",
        #[default]
        Unknown = "unknown",
    }
}

open_enum! {
    /// What a launch is about to run out of.
    Resource {
        #[default]
        Memory = "memory",
        SharedMemory = "shared_memory",
    }
}

record_struct! {
    /// Bytes over time, oldest first, thinned so that a long job keeps few points.
    pub struct Series {
        /// Pairs of milliseconds since the observer's `started_us`, and bytes.
        pub points: Vec<(u64, u64)>,
    }

    /// Memory by kind.
    pub struct MemoryUse {
        pub anonymous_bytes: Option<u64>,
        /// Shared memory and files in tmpfs.
        pub shared_bytes: Option<u64>,
        /// File cache, which the kernel can reclaim.
        pub cache_bytes: Option<u64>,
    }

    /// The job's memory on one node.
    pub struct JobMemory {
        pub cgroup: Option<String>,
        pub cgroup_version: Option<u8>,
        /// The smallest limit above the ranks, and whose it is.
        pub limit_bytes: Option<u64>,
        pub limit: MemoryLimit,
        /// The most that could not be reclaimed, among the samples.
        pub peak_bytes: Option<u64>,
        /// What could not be reclaimed: the cgroup's anonymous and shared memory, or else the ranks' sum.
        pub usage: Series,
        /// The last sample before the launch ended or the OOM killer struck.
        pub last: MemoryUse,
        /// The least that the node had available, among the samples.
        pub node_available_bytes: Option<u64>,
    }

    /// The OOM killer killed a process of this launch.
    pub struct OomKill {
        pub at_us: i64,
        pub pid: Option<u32>,
        pub rank: Option<u32>,
        pub command: Option<String>,
        /// The kernel named this process. Otherwise only a cgroup's counter rose as it died.
        pub named: bool,
        pub limit: MemoryLimit,
        pub limit_bytes: Option<u64>,
        /// The victim's own memory.
        pub victim: MemoryUse,
        /// All that was charged against the limit.
        pub charged: MemoryUse,
        /// What processes outside this job held, when the node ran out.
        pub others_bytes: Option<u64>,
    }

    /// A filesystem that backs shared memory, as the job sees it.
    pub struct Filesystem {
        pub path: String,
        pub size_bytes: u64,
        /// In use before the launch's ranks started.
        pub before_bytes: Option<u64>,
        pub peak_bytes: u64,
        /// In use when a rank faulted.
        pub at_fault_bytes: Option<u64>,
        /// Files from before the launch that no running job's owner has.
        pub leftover_bytes: Option<u64>,
        pub usage: Series,
        /// The user's files that appeared during the launch and were there at its end.
        pub left_behind: Vec<String>,
    }

    /// A steady trend will reach a limit soon.
    pub struct Warning {
        pub at_us: i64,
        pub resource: Resource,
        pub used_bytes: u64,
        pub limit_bytes: u64,
        pub bytes_per_second: u64,
        /// The rank that accounts for most of the growth, if one does.
        pub rank: Option<u32>,
    }
}

impl Series {
    /// The newest value.
    pub fn last(&self) -> Option<u64> {
        self.points.last().map(|&(_, bytes)| bytes)
    }
}
