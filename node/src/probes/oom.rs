//! Describes an OOM kill: which limit it was for, and what was charged against that.

use std::path::Path;

use firstfault_record::{MemoryLimit, MemoryUse, OomKill};

use super::memory::{MemoryProbe, held, whose_limit};
use crate::sources::kmsg::{Constraint, Kill};

const MOST_KILLS: usize = 256;

/// A kill that the kernel logged. `now` is the cgroup's use just after it, and `victim_bytes` the
/// victim's rank's at the last sample.
pub fn logged(
    memory: &MemoryProbe,
    kill: Kill,
    now: MemoryUse,
    victim_bytes: u64,
    node_bytes: Option<u64>,
) -> OomKill {
    let (limit, seen) = (which_limit(memory, &kill), memory.seen.clone().unwrap_or_default());
    let limit_bytes = match kill.constraint {
        Constraint::Cgroup(_) => kill.limit_bytes.or(seen.limit_bytes),
        _ => node_bytes,
    };
    let mut charged = kill.charged;
    let is_own_limit = matches!(limit, MemoryLimit::Job | MemoryLimit::Step | MemoryLimit::Cgroup);
    if !is_own_limit || charged.anonymous_bytes.is_none() {
        // The victim's memory may be gone by now, but files in tmpfs are still charged.
        let rest = seen.last.anonymous_bytes.unwrap_or(0).saturating_sub(victim_bytes);
        let anonymous_bytes = now.anonymous_bytes.max(Some(rest + kill.victim.anonymous_bytes.unwrap_or(0)));
        let shared_bytes = now.shared_bytes.max(seen.last.shared_bytes).max(kill.victim.shared_bytes);
        charged = MemoryUse { anonymous_bytes, shared_bytes, cache_bytes: now.cache_bytes };
    }
    let others_bytes =
        limit_bytes.filter(|_| limit == MemoryLimit::Node).map(|all| all.saturating_sub(held(&charged)));
    let (command, victim) = (Some(kill.name), kill.victim);
    OomKill { command, named: true, limit, limit_bytes, victim, charged, others_bytes, ..OomKill::default() }
}

/// Without the log, a cgroup's count of kills that rose as a process died of SIGKILL has to do.
/// `counts` are those of the probe's leaves.
pub fn counted(memory: &mut MemoryProbe, counts: &[Option<u64>], now: &MemoryUse) -> Option<OomKill> {
    let ((_, known), _) =
        memory.leaves.iter_mut().zip(counts).find(|((_, known), count)| **count > Some(*known))?;
    *known += 1;
    let seen = memory.seen.clone().unwrap_or_default();
    let charged = MemoryUse { shared_bytes: now.shared_bytes.max(seen.last.shared_bytes), ..seen.last };
    Some(OomKill { limit: seen.limit, limit_bytes: seen.limit_bytes, charged, ..OomKill::default() })
}

/// Adds a kill in place of what a counter had suggested. A group kill logs its first victim twice.
pub fn enter(kills: &mut Vec<OomKill>, kill: OomKill) {
    if kills.iter().any(|known| known.pid == kill.pid && known.named) {
        return;
    }
    kills.retain(|known| known.pid != kill.pid);
    // The log's order is the kernel's, but a kill whose signal was not seen is stamped on arrival.
    let mut next_us = kill.at_us;
    for earlier in kills.iter_mut().rev().filter(|earlier| earlier.named && kill.named) {
        next_us = earlier.at_us.min(next_us - 1);
        earlier.at_us = next_us;
    }
    if kills.len() < MOST_KILLS {
        kills.push(kill);
    }
}

/// The log gives a cgroup's path from the machine's root, and a container sees only the end of it.
fn which_limit(memory: &MemoryProbe, kill: &Kill) -> MemoryLimit {
    let tightest = memory.seen.as_ref().map_or(MemoryLimit::Unknown, |seen| seen.limit.clone());
    match &kill.constraint {
        Constraint::Node => MemoryLimit::Node,
        Constraint::Numa => MemoryLimit::Numa,
        Constraint::Cgroup(None) => tightest,
        Constraint::Cgroup(Some(logged)) => {
            let above = memory.leaves.iter().flat_map(|(leaf, _)| leaf.ancestors());
            let own = above.filter_map(|cgroup| {
                let below_root = cgroup.path.strip_prefix("/").ok()?;
                Path::new(logged).ends_with(below_root).then(|| below_root.components().count())
            });
            match own.max().map(|depth| whose_limit(depth, memory.job_depth)) {
                // Slurm gives a step the job's whole limit, and then it is the job's that is too low.
                Some(MemoryLimit::Step) if tightest == MemoryLimit::Job => tightest,
                limit => limit.unwrap_or(tightest),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_kill_in_the_log_is_the_earliest_however_it_was_stamped() {
        let mut kills = Vec::new();
        for (pid, at_us, named) in
            [(2, 20, false), (1, 90, true), (2, 20, true), (1, 90, true), (3, 30, true)]
        {
            enter(&mut kills, OomKill { pid: Some(pid), at_us, named, ..OomKill::default() });
        }
        let order: Vec<_> = kills.iter().map(|kill| (kill.pid.unwrap(), kill.at_us)).collect();
        assert_eq!(order, [(1, 19), (2, 20), (3, 30)]);
    }
}
