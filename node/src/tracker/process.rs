//! The process table.

use std::collections::{BTreeSet, HashMap};

use crate::identity::{Identity, Membership};
use crate::output_file::OutputFile;
use crate::probes::signals::Received;
use crate::unwind::{Mapping, Mappings, Root};

/// A process's launch, and the tree within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub launch: u64,
    pub tree: Option<u64>,
}

/// The asking of a process who it is, which follows each exec.
#[derive(Default)]
pub(super) enum Inquiry {
    #[default]
    Idle,
    Due(i64),
    /// `again` after a further exec.
    Asked {
        at_us: i64,
        again: bool,
    },
    /// A child's answer waits for its parent's, which decides whether it starts a tree.
    Answered {
        at_us: i64,
        again: bool,
        identity: Option<Box<Identity>>,
    },
}

/// What a process is to the scheduler.
#[derive(Default)]
pub(super) enum Role {
    #[default]
    Other,
    /// A daemon, or a copy of one. `starts` is what its children will be, if it is a job's.
    /// slurmstepd forks all of its tasks before the first of them runs, so a later child is an epilog.
    Daemon { starts: Option<Box<Membership>>, first_task_us: Option<i64> },
    /// A daemon's child that is to become a job's script or a task, and has not been identified as one.
    Started,
}

/// One of a script's commands that is no launcher.
#[derive(Clone, Default)]
pub(super) struct Command {
    /// The program, or the script that it interprets.
    pub application: Option<String>,
    pub outputs: Vec<OutputFile>,
}

#[derive(Default)]
pub(super) struct Process {
    /// Tells this process from a later one with its pid.
    pub serial: u64,
    pub parent: u32,
    pub name: Option<String>,
    pub place: Option<Place>,
    pub role: Role,
    /// The user that it has become, as a daemon's child does, until it has been identified.
    pub new_uid: Option<u32>,
    pub command: Option<Box<Command>>,
    pub started_us: i64,
    /// When it began to run a program of its own, and not a copy of its parent.
    pub execed_us: Option<i64>,
    pub threads: u32,
    pub leader_gone: bool,
    /// The wait status, and the earliest time that a thread ended with it.
    pub end: Option<(Option<i32>, i64)>,
    pub peak_rss_bytes: Option<u64>,
    pub mappings: Mappings,
    pub latest_mappings: Vec<Mapping>,
    /// Where the mappings' paths begin, in a container.
    pub root: Option<Root>,
    pub uses_mpi: bool,
    pub received: Received,
    pub virtual_bytes: u64,
    pub inquiry: Inquiry,
}

impl Process {
    pub(super) fn is_over(&self) -> bool {
        self.leader_gone && self.threads == 0
    }

    pub(super) fn failed(&self) -> bool {
        self.end.is_some_and(|(status, _)| status.is_some_and(|status| status != 0))
    }
}

#[derive(Default)]
pub(super) struct Table {
    pub processes: HashMap<u32, Process>,
    /// The process of each thread that is not a leader.
    pub threads: HashMap<u32, u32>,
    /// Processes whose inquiry is not idle.
    pub pending: BTreeSet<u32>,
}

impl Table {
    pub(super) fn process_of(&self, tid: u32) -> u32 {
        self.threads.get(&tid).copied().unwrap_or(tid)
    }

    pub(super) fn place_of(&self, pid: u32) -> Option<Place> {
        self.processes.get(&pid)?.place
    }

    pub(super) fn name_of(&self, pid: u32) -> Option<&str> {
        self.processes.get(&pid)?.name.as_deref()
    }

    pub(super) fn add_thread(&mut self, pid: u32, tid: u32) {
        if let Some(process) = self.processes.get_mut(&pid).filter(|_| tid != pid)
            && self.threads.insert(tid, pid) != Some(pid)
        {
            process.threads += 1;
        }
    }

    pub(super) fn forget_threads(&mut self, pid: u32) {
        if self.processes.get_mut(&pid).is_some_and(|process| std::mem::take(&mut process.threads) > 0) {
            self.threads.retain(|_, owner| *owner != pid);
        }
    }

    /// Notes that a process has begun to run as a task, if its parent is a slurmstepd.
    pub(super) fn note_task(&mut self, pid: u32) -> Option<()> {
        let (parent, at_us) =
            self.processes.get(&pid).and_then(|task| Some((task.parent, task.execed_us?)))?;
        let daemon = self.processes.get_mut(&parent).filter(|it| it.name.as_deref() == Some("slurmstepd"))?;
        if let Role::Daemon { first_task_us, .. } = &mut daemon.role {
            *first_task_us = Some(first_task_us.map_or(at_us, |first_us| first_us.min(at_us)));
        }
        Some(())
    }

    /// Has a process asked who it is at `due_us`, or once more if it is being asked.
    pub(super) fn plan_inquiry(&mut self, pid: u32, due_us: i64) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        match &mut process.inquiry {
            Inquiry::Asked { again, .. } | Inquiry::Answered { again, .. } => *again = true,
            other => *other = Inquiry::Due(due_us),
        }
        self.pending.insert(pid);
    }
}
