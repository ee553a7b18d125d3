//! Samples each launch's memory: often while it is young, and sparingly while nothing moves.

use std::collections::BTreeMap;

use firstfault_record::{JobMemory, MemoryLimit, MemoryUse, Resource, Series, Warning};

use super::launch::Launch;
use super::{News, Scope, Watcher, series, trend};
use crate::clock::{MILLISECOND, SECOND};
use crate::identity::Identity;
use crate::sources::cgroup::Cgroup;
use crate::sources::proc::{self, Statm};

const SHORTEST_INTERVAL_US: i64 = 100 * MILLISECOND;
/// While memory stands still, the ranks are read only at every so many samples.
const QUIET_SAMPLES: u32 = 5;
/// For this long after a rank starts, it is expected to load libraries.
const YOUTH_US: i64 = 10 * SECOND;

/// One launch's memory on this node.
#[derive(Default)]
pub(super) struct MemoryWatch {
    pub seen: Option<JobMemory>,
    /// The cgroup whose use is sampled, if the job has one of its own.
    pub measured: Option<Cgroup>,
    /// Each cgroup that a rank is in, and the OOM kills there that are accounted for.
    pub leaves: Vec<(Cgroup, u64)>,
    /// How many components of a cgroup's path lead to the job's.
    pub job_depth: Option<usize>,
    newest_rank_us: i64,
    quiet_samples: u32,
    /// When the ranks were last read: the cgroup's total, or for want of one the node's free memory.
    gauge_at_sweep: u64,
}

/// What cannot be reclaimed.
pub(super) fn held(usage: &MemoryUse) -> u64 {
    usage.anonymous_bytes.unwrap_or(0) + usage.shared_bytes.unwrap_or(0)
}

impl MemoryWatch {
    pub(super) fn begin(&mut self, identity: &Identity, now: i64) {
        self.newest_rank_us = now;
        let seen = self.seen.get_or_insert_default();
        let Some(leaf) =
            identity.cgroup.as_ref().filter(|leaf| self.leaves.iter().all(|(known, _)| known != *leaf))
        else {
            return;
        };
        if self.leaves.len() >= 1024 {
            self.leaves.remove(0);
        }
        self.leaves.push((leaf.clone(), identity.oom_kills.unwrap_or(0)));
        self.job_depth = identity.membership.cgroup_depth;
        let depth = |cgroup: &Cgroup| cgroup.path.components().count() - 1;
        let job = leaf.ancestors().find(|cgroup| Some(depth(cgroup)) == self.job_depth);
        let (limited, limit_bytes) = leaf.tightest().unzip();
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
}

/// Whose limit a cgroup at `depth` holds. The root of a container's hierarchy stands for its node.
pub(super) fn whose_limit(depth: usize, job_depth: Option<usize>) -> MemoryLimit {
    match job_depth {
        _ if depth == 0 => MemoryLimit::Node,
        Some(job) if depth == job => MemoryLimit::Job,
        Some(job) if depth > job => MemoryLimit::Step,
        _ => MemoryLimit::Cgroup,
    }
}

impl Watcher {
    /// Samples a launch if that is due, and returns when it next is.
    pub(super) fn sample(&mut self, key: u64, now: i64) -> i64 {
        let Some(launch) = self.launches.get_mut(&key) else { return i64::MAX };
        if launch.next_sample_us > now {
            return launch.next_sample_us;
        }
        let longest = self.settings.sample_interval.0.as_micros() as i64;
        let age_us = now - launch.memory.newest_rank_us;
        let interval = (age_us / 10).max(SHORTEST_INTERVAL_US).min(longest);
        // On a common grid, all launches share one wake-up.
        launch.next_sample_us =
            if interval == longest { (now / longest + 1) * longest } else { now + interval };
        let next_us = launch.next_sample_us;
        // The picture at the moment of an OOM kill is the one worth keeping.
        if launch.trees.values().any(|tree| tree.is_running()) && launch.oom_kills.is_empty() {
            self.sample_memory(key, now, age_us < YOUTH_US);
            self.sample_shm(key, now);
            self.warn(key, now);
        }
        next_us
    }

    fn sample_memory(&mut self, key: u64, now: i64, young: bool) {
        let Some(launch) = self.launches.get_mut(&key) else { return };
        let (at_ms, watch) = (launch.elapsed_ms(now), &mut launch.memory);
        let mut usage = watch.measured.as_ref().and_then(Cgroup::usage);
        let mut available = usage.is_none().then(|| self.node_memory.read().1);
        let gauge = usage.as_ref().map(held).or(available).unwrap_or(0);
        let total = watch.seen.as_ref().and_then(|seen| seen.usage.last()).unwrap_or(0);
        let still = gauge.abs_diff(watch.gauge_at_sweep) < total / 200;
        watch.quiet_samples = if still && !young { (watch.quiet_samples + 1) % QUIET_SAMPLES } else { 0 };
        if watch.quiet_samples == 0 {
            watch.gauge_at_sweep = gauge;
            let sum = self.sweep(key, at_ms, young);
            usage =
                usage.or((sum > 0).then(|| MemoryUse { anonymous_bytes: Some(sum), ..MemoryUse::default() }));
            available = available.or_else(|| Some(self.node_memory.read().1));
        }
        let seen = self.launches.get_mut(&key).and_then(|launch| launch.memory.seen.as_mut());
        let Some((seen, usage)) = seen.zip(usage) else { return };
        series::push(&mut seen.usage, at_ms, held(&usage));
        seen.peak_bytes = seen.peak_bytes.max(Some(held(&usage)));
        seen.node_available_bytes = seen.node_available_bytes.into_iter().chain(available).min();
        seen.last = usage;
    }

    /// Reads every process of every tree, and returns their sum.
    fn sweep(&mut self, key: u64, at_ms: u64, young: bool) -> u64 {
        let Some(launch) = self.launches.get_mut(&key) else { return 0 };
        let (mut sums, mut remapped) = (BTreeMap::<u64, u64>::new(), Vec::new());
        let needs_maps = !self.feed.following_mappings && (young || self.feed.has_signals());
        for &pid in &launch.members {
            let Some(process) = self.table.processes.get_mut(&pid) else { continue };
            let Some(tree) = process.place.and_then(|place| place.tree) else { continue };
            // A copy that has not called exec shares its parent's pages.
            if !process.execed && launch.trees.get(&tree).is_none_or(|tree| tree.root != pid) {
                continue;
            }
            process.statm = process.statm.take().or_else(|| Statm::open(pid));
            let Some((virtual_bytes, resident_bytes)) = process.statm.as_ref().and_then(Statm::read) else {
                continue;
            };
            *sums.entry(tree).or_default() += resident_bytes;
            if std::mem::replace(&mut process.virtual_bytes, virtual_bytes) != virtual_bytes
                && needs_maps
                && process.name.is_some()
            {
                remapped.push(pid);
            }
        }
        for (key, &bytes) in &sums {
            if let Some(tree) = launch.trees.get_mut(key) {
                series::push(&mut tree.rss, at_ms, bytes);
                // Without taskstats, the peak must be read while the process still has one.
                let status = self.feed.rests_from_peaks().then(|| proc::status(tree.principal())).flatten();
                tree.note_peak(status.and_then(|status| status.peak_rss_bytes).max(Some(bytes)));
            }
        }
        remapped.into_iter().for_each(|pid| self.read_mappings(pid));
        sums.values().sum()
    }

    /// Gives each launch one warning for each resource that it is about to run out of.
    fn warn(&mut self, key: u64, now: i64) {
        let speaks = self.settings.warnings && !matches!(self.scope, Scope::Rank(_));
        let Some(launch) = self.launches.get(&key).filter(|launch| speaks && !launch.failed) else { return };
        if !self.has_a_say(launch) {
            return;
        }
        let memory = launch.memory.seen.as_ref().and_then(|seen| {
            let room = seen.usage.last()? + seen.node_available_bytes?;
            let limit =
                seen.limit_bytes.into_iter().chain(launch.job.limits.memory_bytes).fold(room, u64::min);
            Some((Resource::Memory, &seen.usage, limit))
        });
        let shm =
            launch.shm.filesystems.first().map(|shm| (Resource::SharedMemory, &shm.usage, shm.size_bytes));
        let mut fresh = memory
            .into_iter()
            .chain(shm)
            .filter(|(resource, ..)| launch.warnings.iter().all(|given| given.resource != *resource));
        let Some(warning) =
            fresh.find_map(|(resource, usage, limit)| warning(launch, resource, usage, limit, now))
        else {
            return;
        };
        (self.tell)(News::Warning(launch.id.clone(), warning.clone()));
        self.launches.entry(key).and_modify(|launch| launch.warnings.push(warning));
        self.send(key, now);
    }
}

fn warning(
    launch: &Launch,
    resource: Resource,
    usage: &Series,
    limit_bytes: u64,
    at_us: i64,
) -> Option<Warning> {
    let (since_ms, bytes_per_second) = trend::climb(usage, limit_bytes)?;
    let rise = trend::rise_since(usage, since_ms);
    let grower = launch.ranks().find(|tree| trend::rise_since(&tree.rss, since_ms) * 3 > rise * 2);
    let rank = grower.and_then(|tree| Some(tree.rank?.rank));
    Some(Warning { at_us, resource, used_bytes: usage.last()?, limit_bytes, bytes_per_second, rank })
}
