//! The usual suspects that were watched throughout, and did not happen.

use firstfault_record::{Cause, Observer, SourceKind};

use crate::facts::Facts;
use crate::thresholds::{CLOSE_PERCENT, FAR_FROM_DEADLINE_US, SECOND};
use crate::units;

/// `is_open` tells whether a cause is neither the verdict's nor an alternative.
pub fn all(facts: &Facts, cause: &Cause, at_us: Option<i64>, is_open: impl Fn(Cause) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    if facts.sees_every_end {
        let logged =
            |observer: &&Observer| observer.covered(&SourceKind::KernelLog) && observer.oom_kills.is_empty();
        if is_open(Cause::OutOfMemory) && facts.watchers.iter().all(logged) {
            let share = |observer: &Observer| {
                observer.memory.as_ref().and_then(|memory| memory.peak_bytes.zip(memory.limit_bytes))
            };
            let peak = fullest(facts, &SourceKind::Cgroup, share)
                .map(|percent| format!(" (memory at most {percent}% of the limit)"));
            lines.push(format!("an OOM kill{}", peak.unwrap_or_default()));
        }
        let share =
            |observer: &Observer| observer.filesystems.first().map(|shm| (shm.peak_bytes, shm.size_bytes));
        let shm = fullest(facts, &SourceKind::SharedMemory, share).filter(|&percent| percent < CLOSE_PERCENT);
        let shm = shm.filter(|_| is_open(Cause::SharedMemoryExhausted) && *cause != Cause::BusError);
        lines.extend(shm.map(|percent| format!("/dev/shm (at most {percent}% full)")));
    }
    let left_us = facts
        .record
        .job
        .limits
        .deadline_us
        .zip(at_us)
        .map(|(deadline_us, at_us)| deadline_us.saturating_sub(at_us));
    let left_us = left_us.filter(|&left_us| left_us > FAR_FROM_DEADLINE_US && is_open(Cause::TimeLimit));
    lines.extend(
        left_us.map(|left_us| format!("time limit ({} left)", units::duration((left_us / SECOND) as u64))),
    );
    lines
}

/// The fullest share, in percent, among the hosts that ran ranks, if each watched `source` throughout.
fn fullest(
    facts: &Facts,
    source: &SourceKind,
    share: impl Fn(&Observer) -> Option<(u64, u64)>,
) -> Option<u64> {
    let watchers =
        facts.watchers.iter().filter(|observer| !observer.ranks.is_empty() || facts.ranks.is_empty());
    let percent = |observer: &&Observer| {
        let (used, size) = share(observer).filter(|_| observer.covered(source))?;
        Some(used.saturating_mul(100).div_ceil(size.max(1)))
    };
    watchers.map(percent).collect::<Option<Vec<u64>>>()?.into_iter().max()
}
