//! One launch's memory on this node: sampled often while it is young, and sparingly while nothing moves.

use firstfault_record::{JobMemory, MemoryLimit, MemoryUse};

use super::series;
use crate::clock::{MILLISECOND, SECOND};
use crate::identity::Identity;
use crate::sources::cgroup::Cgroup;

const SHORTEST_INTERVAL_US: i64 = 100 * MILLISECOND;
/// While memory stands still, the ranks are read only at every so many samples.
const QUIET_SAMPLES: u32 = 10;
/// For this long after a rank starts, it is expected to load libraries.
const YOUTH_US: i64 = 10 * SECOND;
const MOST_LEAVES: usize = 1024;

#[derive(Default)]
pub struct MemoryProbe {
    pub seen: Option<JobMemory>,
    /// The cgroup whose use is sampled, if the job has one of its own.
    pub measured: Option<Cgroup>,
    /// Each cgroup that a rank is in, and the OOM kills there that are accounted for.
    pub leaves: Vec<(Cgroup, u64)>,
    /// How many components of a cgroup's path lead to the job's.
    pub job_depth: Option<usize>,
    newest_rank_us: i64,
    next_sample_us: Option<i64>,
    quiet_samples: u32,
    /// When the ranks were last read: the cgroup's total, or for want of one the node's free memory.
    gauge_at_sweep: u64,
}

/// What cannot be reclaimed.
pub fn held(usage: &MemoryUse) -> u64 {
    usage.anonymous_bytes.unwrap_or(0) + usage.shared_bytes.unwrap_or(0)
}

/// Whose limit a cgroup at `depth` holds. The root of a container's hierarchy stands for its node.
pub fn whose_limit(depth: usize, job_depth: Option<usize>) -> MemoryLimit {
    match job_depth {
        _ if depth == 0 => MemoryLimit::Node,
        Some(job) if depth == job => MemoryLimit::Job,
        Some(job) if depth > job => MemoryLimit::Step,
        _ => MemoryLimit::Cgroup,
    }
}

impl MemoryProbe {
    /// Starts to measure what the first process of a rank or a script is limited by.
    pub fn begin(&mut self, identity: &Identity, now: i64) {
        (self.newest_rank_us, self.next_sample_us) = (now, Some(now));
        let seen = self.seen.get_or_insert_default();
        let is_new = |leaf: &&Cgroup| self.leaves.iter().all(|(known, _)| known != *leaf);
        let Some(leaf) = identity.cgroup.as_ref().filter(is_new) else { return };
        if self.leaves.len() >= MOST_LEAVES {
            self.leaves.remove(0);
        }
        self.leaves.push((leaf.clone(), identity.oom_kills.unwrap_or(0)));
        self.job_depth = identity.membership.cgroup_depth;
        let depth = |cgroup: &Cgroup| cgroup.path.components().count() - 1;
        let job = leaf.ancestors().find(|cgroup| Some(depth(cgroup)) == self.job_depth);
        let (limited, limit_bytes) = identity.memory_limit.clone().unzip();
        seen.limit_bytes = limit_bytes;
        seen.limit = limited
            .as_ref()
            .map_or(MemoryLimit::Unknown, |cgroup| whose_limit(depth(cgroup), self.job_depth));
        // A limit above the job's cgroup is shared with others, whose use is not this job's.
        let own = limited.filter(|cgroup| depth(cgroup) >= self.job_depth.unwrap_or(1));
        self.measured = own.or(job);
        let named = self.measured.as_ref().unwrap_or(leaf);
        (seen.cgroup, seen.cgroup_version) =
            (Some(named.path.to_string_lossy().into_owned()), Some(named.version));
    }

    pub fn next_sample_us(&self) -> i64 {
        self.next_sample_us.unwrap_or(i64::MAX)
    }

    /// Says whether a sample is due, and if so plans the next.
    pub fn take_turn(&mut self, now: i64, longest_us: i64) -> bool {
        let is_due = self.next_sample_us() <= now;
        if is_due {
            let interval = ((now - self.newest_rank_us) / 10).max(SHORTEST_INTERVAL_US).min(longest_us);
            // On a common grid, all launches share one wake-up.
            let on_grid = (now / longest_us + 1) * longest_us;
            self.next_sample_us = Some(if interval == longest_us { on_grid } else { now + interval });
        }
        is_due
    }

    pub fn is_young(&self, now: i64) -> bool {
        now - self.newest_rank_us < YOUTH_US
    }

    /// Whether every rank should be read, now that the gauge stands here.
    pub fn wants_sweep(&mut self, gauge: u64, now: i64) -> bool {
        let total = self.seen.as_ref().and_then(|seen| seen.usage.last()).unwrap_or(0);
        let is_still = gauge.abs_diff(self.gauge_at_sweep) < total / 200 && !self.is_young(now);
        self.quiet_samples = if is_still { (self.quiet_samples + 1) % QUIET_SAMPLES } else { 0 };
        if self.quiet_samples == 0 {
            self.gauge_at_sweep = gauge;
        }
        self.quiet_samples == 0
    }

    pub fn note(&mut self, at_ms: u64, usage: MemoryUse, node_available_bytes: Option<u64>) {
        let Some(seen) = &mut self.seen else { return };
        series::push(&mut seen.usage, at_ms, held(&usage));
        seen.peak_bytes = seen.peak_bytes.max(Some(held(&usage)));
        seen.node_available_bytes = seen.node_available_bytes.into_iter().chain(node_available_bytes).min();
        seen.last = usage;
    }
}
