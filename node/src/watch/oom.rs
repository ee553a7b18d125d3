//! Ties the kernel's OOM kills and hardware errors to launches and ranks.

use std::path::Path;

use firstfault_record::{MachineEvent, MemoryLimit, MemoryUse, OomKill};

use super::launch::{Launch, MOST_EVENTS};
use super::memory::{held, whose_limit};
use super::signals::blame_oom_killer;
use super::table::Place;
use super::{News, Watcher};
use crate::sources::kmsg::{Constraint, Entry, Kill};

impl Watcher {
    pub(super) fn on_log(&mut self, at_us: i64, entry: Entry) {
        match entry {
            Entry::Kill(kill) => self.on_oom_kill(at_us, kill),
            Entry::Machine { kind, pid, severe, text } => {
                let event = MachineEvent { at_us, kind, pid, severe, text };
                let named =
                    pid.and_then(|pid| self.place_of(self.table.process_of(pid))).map(|place| place.launch);
                for (&key, launch) in &mut self.launches {
                    // A line that names another job's process is not this user's to read.
                    if (named == Some(key) || pid.is_none()) && launch.machine_events.len() < MOST_EVENTS {
                        launch.machine_events.push(event.clone());
                        launch.changed = true;
                    }
                }
                (self.tell)(News::Machine(event));
            }
        }
    }

    /// Where a process is, or was: the log can be slower than the death.
    fn place_of(&self, pid: u32) -> Option<Place> {
        let buried = || {
            self.launches.iter().rev().find_map(|(&launch, own)| {
                let (&tree, _) = own.trees.iter().rev().find(|(_, tree)| tree.has_pid(pid))?;
                Some(Place { launch, tree: Some(tree) })
            })
        };
        self.table.processes.get(&pid).map_or_else(buried, |process| process.place)
    }

    fn on_oom_kill(&mut self, at_us: i64, kill: Kill) {
        let pid = self.table.process_of(kill.pid);
        let Some(place) = self.place_of(pid) else { return };
        let Some(launch) = self.launches.get(&place.launch) else { return };
        let limit = which_limit(launch, &kill);
        let seen = launch.memory.seen.clone().unwrap_or_default();
        let limit_bytes = match kill.constraint {
            Constraint::Cgroup(_) => kill.limit_bytes.or(seen.limit_bytes),
            _ => self.node.memory_bytes,
        };
        // The victim's memory may be gone by now, but files in tmpfs are still charged.
        let now = launch.memory.measured.as_ref().and_then(|cgroup| cgroup.usage()).unwrap_or_default();
        let mut charged = kill.charged.clone();
        let is_own_limit = matches!(limit, MemoryLimit::Job | MemoryLimit::Step | MemoryLimit::Cgroup);
        if !is_own_limit || charged.anonymous_bytes.is_none() {
            let victim = self.tree(place).and_then(|tree| tree.rss.last()).unwrap_or(0);
            let rest = seen.last.anonymous_bytes.unwrap_or(0).saturating_sub(victim);
            let anonymous_bytes =
                now.anonymous_bytes.max(Some(rest + kill.victim.anonymous_bytes.unwrap_or(0)));
            let shared_bytes = now.shared_bytes.max(seen.last.shared_bytes).max(kill.victim.shared_bytes);
            charged = MemoryUse { anonymous_bytes, shared_bytes, cache_bytes: now.cache_bytes };
        }
        let others_bytes =
            limit_bytes.filter(|_| limit == MemoryLimit::Node).map(|all| all.saturating_sub(held(&charged)));
        let (command, victim) = (Some(kill.name), kill.victim);
        let kill = OomKill {
            at_us,
            command,
            named: true,
            limit,
            limit_bytes,
            victim,
            charged,
            others_bytes,
            ..OomKill::default()
        };
        self.add_oom_kill(place, pid, kill);
    }

    /// Without the log, a cgroup's count of kills that rose as a process died of SIGKILL has to do.
    pub(super) fn check_oom_counter(&mut self, place: Place, pid: u32, command: Option<String>, at_us: i64) {
        let Some(launch) = self.launches.get_mut(&place.launch) else { return };
        let has_risen =
            |(leaf, counted): &&mut (crate::sources::cgroup::Cgroup, u64)| leaf.oom_kills() > Some(*counted);
        let Some((_, counted)) = launch.memory.leaves.iter_mut().find(has_risen) else { return };
        *counted += 1;
        if launch.oom_kills.iter().any(|kill| kill.pid == Some(pid)) {
            return;
        }
        let seen = launch.memory.seen.clone().unwrap_or_default();
        let now = launch.memory.measured.as_ref().and_then(|cgroup| cgroup.usage()).unwrap_or_default();
        let charged = MemoryUse { shared_bytes: now.shared_bytes.max(seen.last.shared_bytes), ..seen.last };
        let (limit, limit_bytes) = (seen.limit, seen.limit_bytes);
        self.add_oom_kill(
            place,
            pid,
            OomKill { at_us, command, limit, limit_bytes, charged, ..OomKill::default() },
        );
    }

    fn add_oom_kill(&mut self, place: Place, pid: u32, mut kill: OomKill) {
        let Some(launch) = self.launches.get_mut(&place.launch) else { return };
        let mut sent = None;
        if let Some(process) = self.table.processes.get_mut(&pid) {
            process.received.blame_oom_killer();
            sent = process.received.sender_of(Some(libc::SIGKILL));
        }
        if let Some(tree) = place.tree.and_then(|tree| launch.trees.get_mut(&tree)) {
            kill.rank = tree.rank.map(|id| id.rank);
            tree.note_peak(
                Some(held(&kill.victim) + kill.victim.cache_bytes.unwrap_or(0)).filter(|&bytes| bytes > 0),
            );
            for end in tree.ends_mut().filter(|end| end.pid == pid) {
                end.killed_by.iter_mut().for_each(blame_oom_killer);
                sent = end.killed_by.clone();
            }
        }
        (kill.pid, kill.at_us) = (Some(pid), sent.map_or(kill.at_us, |sent| sent.at_us));
        enter(&mut launch.oom_kills, kill);
        launch.changed = true;
    }
}

/// Adds a kill in place of what a counter had suggested. A group kill logs its first victim twice.
fn enter(kills: &mut Vec<OomKill>, kill: OomKill) {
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
    if kills.len() < MOST_EVENTS {
        kills.push(kill);
    }
}

/// The log gives a cgroup's path from the machine's root, and a container sees only the end of it.
fn which_limit(launch: &Launch, kill: &Kill) -> MemoryLimit {
    let watch = &launch.memory;
    let tightest = watch.seen.as_ref().map_or(MemoryLimit::Unknown, |seen| seen.limit.clone());
    match &kill.constraint {
        Constraint::Node => MemoryLimit::Node,
        Constraint::Numa => MemoryLimit::Numa,
        Constraint::Cgroup(None) => tightest,
        Constraint::Cgroup(Some(logged)) => {
            let above = watch.leaves.iter().flat_map(|(leaf, _)| leaf.ancestors());
            let own = above.filter_map(|cgroup| {
                let below_root = cgroup.path.strip_prefix("/").ok()?;
                Path::new(logged).ends_with(below_root).then(|| below_root.components().count())
            });
            match own.max().map(|depth| whose_limit(depth, watch.job_depth)) {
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
