//! The process table: births, execs and deaths.
//!
//! A child belongs to its parent's launch and rank from the moment of the fork. After an exec it is
//! identified anew, since that is when a launcher's child becomes a rank.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::inquiry::Inquiry;
use super::signals::Received;
use super::{Scope, Watcher};
use crate::clock::{MILLISECOND, SECOND};
use crate::identity::launchers;
use crate::sources::connector::Change;
use crate::sources::proc::{self, Statm};
use crate::unwind::{Mapping, Mappings};

/// A rank's helper is identified only if it lives this long.
const PROBATION_US: i64 = 40 * MILLISECOND;

/// A process's launch, and the tree within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub launch: u64,
    pub tree: Option<u64>,
}

#[derive(Default)]
pub(super) struct Process {
    /// Tells this process from a later one with its pid.
    pub serial: u64,
    pub parent: u32,
    pub name: Option<String>,
    pub place: Option<Place>,
    pub started_us: i64,
    /// It runs a program of its own, not a copy of its parent.
    pub execed: bool,
    threads: u32,
    leader_gone: bool,
    /// The wait status, and the earliest time that a thread ended with it.
    pub end: Option<(Option<i32>, i64)>,
    pub peak_rss_bytes: Option<u64>,
    pub mappings: Mappings,
    pub latest_mappings: Vec<Mapping>,
    pub uses_mpi: bool,
    pub received: Received,
    pub statm: Option<Statm>,
    pub virtual_bytes: u64,
    pub inquiry: Inquiry,
}

impl Process {
    pub(super) fn is_over(&self) -> bool {
        self.leader_gone && self.threads == 0
    }
}

#[derive(Default)]
pub(super) struct Table {
    pub processes: HashMap<u32, Process>,
    /// The process of each thread that is not a leader.
    threads: HashMap<u32, u32>,
    /// Processes whose inquiry is not idle.
    pub pending: BTreeSet<u32>,
}

impl Table {
    pub(super) fn process_of(&self, tid: u32) -> u32 {
        self.threads.get(&tid).copied().unwrap_or(tid)
    }

    pub(super) fn is_pending(&self, pid: u32) -> bool {
        self.pending.contains(&pid)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.pending.is_empty()
    }

    fn add_thread(&mut self, pid: u32, tid: u32) {
        if let Some(process) = self.processes.get_mut(&pid).filter(|_| tid != pid)
            && self.threads.insert(tid, pid) != Some(pid)
        {
            process.threads += 1;
        }
    }
}

impl Watcher {
    pub(super) fn on_change(&mut self, at_us: i64, change: Change) {
        match change {
            Change::Fork { parent, pid } => self.on_fork(at_us, parent, pid),
            Change::Thread { pid, tid } => self.table.add_thread(pid, tid),
            Change::Exec { pid } => self.on_exec(at_us, pid),
            // A per-rank prefix knows its own child's end better than the poller.
            Change::Exit { pid, .. } if self.scope == Scope::Rank(pid) => {}
            Change::Exit { pid, tid, status } => self.on_exit(at_us, pid, tid, status),
        }
    }

    fn on_fork(&mut self, at_us: i64, parent: u32, pid: u32) {
        self.pace.count_fork();
        match self.table.processes.get(&pid) {
            // A look at /proc found it before this event was read.
            Some(known) if known.started_us >= at_us => return,
            Some(_) => self.bury(pid),
            None => {}
        }
        let above = self.table.processes.get(&parent);
        if let Scope::Prefix(root) | Scope::Rank(root) = self.scope
            && above.is_none()
            && pid != root
        {
            return;
        }
        let (place, mappings) = above.map(|above| (above.place, above.mappings.clone())).unwrap_or_default();
        let process =
            Process { serial: self.next_serial(), parent, started_us: at_us, mappings, ..Process::default() };
        self.table.processes.insert(pid, process);
        self.place(pid, place);
    }

    /// Enters a process that was running before the watch could see it start.
    pub(super) fn enter(&mut self, pid: u32) {
        if !self.table.processes.contains_key(&pid) {
            let parent = proc::status(pid).map_or(0, |status| status.parent);
            self.on_fork(self.clock.now(), parent, pid);
        }
        if self.feed.poller.is_none() {
            proc::threads(pid).into_iter().for_each(|tid| self.table.add_thread(pid, tid));
        }
    }

    fn is_on_this_node(&self, pid: u32) -> Option<bool> {
        Some(self.scope != Scope::Node || Some(proc::namespace(pid, "uts")?) == self.namespaces.0)
    }

    fn on_exec(&mut self, at_us: i64, pid: u32) {
        let place = self.table.processes.get(&pid).and_then(|process| process.place);
        if place.is_none() && self.scope == Scope::Node {
            if self.is_on_this_node(pid) != Some(true) {
                return self.bury(pid);
            }
            if !self.table.processes.contains_key(&pid) {
                self.enter(pid);
            }
        }
        let Some(parent) = self.table.processes.get(&pid).map(|process| process.parent) else { return };
        let parent_name = self.table.processes.get(&parent).and_then(|parent| parent.name.as_deref());
        let in_rank = place.and_then(|place| self.tree(place)).is_some_and(|tree| tree.rank.is_some());
        let urgent =
            parent_name.is_some_and(launchers::is_launcher) || (!in_rank && self.pace.affords_one(at_us));
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        if self.feed.poller.is_none() {
            process.mappings = std::mem::take(&mut process.latest_mappings).into();
        }
        (process.execed, process.leader_gone, process.end, process.statm) = (true, false, None, None);
        // A thread that calls exec takes over its process's id, and its own never has an exit.
        if std::mem::take(&mut process.threads) > 0 {
            self.table.threads.retain(|_, owner| *owner != pid);
        }
        match &mut process.inquiry {
            Inquiry::Asked { again, .. } | Inquiry::Answered { again, .. } => *again = true,
            other => *other = Inquiry::Due(if urgent { 0 } else { at_us + PROBATION_US }),
        }
        self.table.pending.insert(pid);
    }

    fn on_exit(&mut self, at_us: i64, pid: u32, tid: u32, status: Option<i32>) {
        let words = self.feed.last_words.remove(&tid);
        let was_counted = self.table.threads.remove(&tid).is_some();
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        process.threads = process.threads.saturating_sub(u32::from(was_counted));
        process.leader_gone |= tid == pid;
        if let Some(words) = words {
            process.peak_rss_bytes = process.peak_rss_bytes.max(Some(words.peak_rss_bytes));
            process.name = if tid == pid { Some(words.name) } else { process.name.take() };
        }
        // A thread that returns on its own has status 0, whatever becomes of its process.
        let is_bad = |status: Option<i32>| status.is_some_and(|status| status != 0);
        if !process.end.is_some_and(|(known, _)| is_bad(known)) && (is_bad(status) || tid == pid) {
            process.end = Some((status, at_us));
        }
        if process.is_over() && matches!(process.inquiry, Inquiry::Idle | Inquiry::Due(_)) {
            self.bury(pid);
        }
    }

    /// Takes the end of the per-rank prefix's child, which only its parent could see.
    pub fn child_ended(&mut self, pid: u32, status: i32, peak_rss_bytes: u64) {
        let now = self.clock.now();
        if let Some(process) = self.table.processes.get_mut(&pid) {
            process.end = Some((Some(status), process.end.map_or(now, |(_, at_us)| at_us)));
            process.peak_rss_bytes = Some(peak_rss_bytes);
            self.bury(pid);
        }
    }

    pub(super) fn bury(&mut self, pid: u32) {
        self.table.pending.remove(&pid);
        if let Some(process) = self.table.processes.remove(&pid) {
            self.on_death(pid, process);
        }
    }

    /// Compares the table with `/proc`: at the start, after lost events, and often if there are none.
    pub(super) fn look(&mut self) {
        let now = self.clock.now();
        let (mut pids, age) = match self.scope {
            Scope::Node => (proc::processes(), 0),
            Scope::Prefix(root) | Scope::Rank(root) => (proc::family(root), now - self.began_us),
        };
        let present: HashSet<u32> = pids.iter().copied().collect();
        pids.retain(|&pid| {
            self.table.processes.contains_key(&pid) || self.is_on_this_node(pid) == Some(true)
        });
        if let Some(poller) = &mut self.feed.poller {
            let mut changes = Vec::new();
            poller.look(&pids, |change| changes.push(change));
            changes.into_iter().for_each(|change| self.on_change(now, change));
            let shortest = if self.scope == Scope::Node { 250 } else { 15 } * MILLISECOND;
            self.next_look_us = now + (age / 20).clamp(shortest, 2 * SECOND);
            return;
        }
        self.next_look_us = i64::MAX;
        let table = &mut self.table;
        table.threads.retain(|tid, pid| std::path::Path::new(&format!("/proc/{pid}/task/{tid}")).exists());
        table.processes.values_mut().for_each(|process| process.threads = 0);
        for pid in table.threads.values() {
            table.processes.entry(*pid).and_modify(|process| process.threads += 1);
        }
        let is_gone = |pid: &u32| !present.contains(pid) && proc::status(*pid).is_none();
        for pid in table.processes.keys().copied().filter(is_gone).collect::<Vec<u32>>() {
            self.bury(pid);
        }
        for pid in pids {
            let unknown = self.table.processes.get(&pid).is_none_or(|process| process.name.is_none());
            // Kernel threads and zombies have no memory.
            if unknown && proc::status(pid).is_some_and(|status| status.peak_rss_bytes.is_some()) {
                self.enter(pid);
                let process = self.table.processes.get_mut(&pid);
                if let Some(process) = process.filter(|process| matches!(process.inquiry, Inquiry::Idle)) {
                    (process.execed, process.inquiry) = (true, Inquiry::Due(0));
                    self.table.pending.insert(pid);
                }
            }
        }
    }
}
