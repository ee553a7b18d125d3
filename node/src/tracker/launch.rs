//! All that the tracker holds about one launch on this node.
//!
//! A script is held in the same way, as the parent of the launches that it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use firstfault_record::{
    Job, JobOutcome, MachineEvent, Observer, OomKill, SchedulerEnd, Stacks, Stop, Warning,
};

use super::process::Command;
use super::tree::{End, Tree};
use crate::clock::SECOND;
use crate::identity::{Identity, Step};
use crate::output_file::Home;
use crate::probes::coverage::{Lapse, Losses};
use crate::probes::memory::MemoryProbe;
use crate::probes::output::OutputProbe;
use crate::probes::shm::ShmProbe;
use crate::tag::{Around, Tag};

/// What a launch goes by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Name {
    /// The job's script, with any ranks that no known launcher started.
    #[default]
    Job,
    /// A prefix's command, likewise. If that is a launcher, all below it is this one launch.
    Prefix(Tag),
    /// A launcher that has not yet shown what it calls its run.
    Unnamed,
    /// The launcher's own name for the run.
    Run(String),
    /// The number of an `srun` step.
    Step(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Running,
    /// Its processes have gone. The kernel's log, or a rank that starts late, may still add to it.
    Settling { since_us: i64 },
    /// Its last questions are out: why the scheduler ended it, and what its output says.
    Asking { since_us: i64 },
    /// Its record is whole, but for what its script does next.
    Ended { since_us: i64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Health {
    #[default]
    Sound,
    /// Here or on another node. A launcher that is still running at `stuck_us` is reported as stuck.
    Failed { stuck_us: i64 },
}

/// A prefix's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    Open,
    /// Its command has ended, and it waits for the record.
    Waiting {
        until_us: i64,
    },
    Answered,
    Gone,
}

pub(super) struct Prefix {
    pub number: u64,
    pub pid: u32,
    pub link: Link,
    /// Its latest snapshot.
    pub observer: Option<Observer>,
    /// Its findings, by stream and offset, that have been put down to a launch below it.
    pub assigned: BTreeSet<(u32, u64)>,
    /// Those that it has been seen to have.
    pub seen: BTreeSet<(u32, u64)>,
}

/// How far a failed launch's report has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Report {
    #[default]
    Owed,
    /// The prefix with this number has it, and has not yet said that it is printed.
    With(u64),
    /// The user has it, or never asked for one.
    Given,
}

pub(super) struct FailedCommand {
    pub command: Command,
    pub began_us: i64,
    pub ended_us: i64,
    /// Its `$?`.
    pub code: i32,
}

/// What a script's launches have been like, in the same space however many there were.
#[derive(Default)]
pub(super) struct Launches {
    /// The key of the one that started last.
    pub latest: Option<u64>,
    /// The script's latest failed command that is no launcher.
    pub own_error: Option<FailedCommand>,
    /// The launch that made the script fail.
    pub culprit: Option<u64>,
}

/// The snapshots that have gone out.
#[derive(Default)]
pub(super) struct Published {
    /// The record's id, which is fixed from the first.
    pub id: Option<String>,
    pub count: u64,
    pub next_us: i64,
    /// There is something new to say.
    pub is_stale: bool,
}

#[derive(Default)]
pub(super) struct Launch {
    pub name: Name,
    /// The id that all nodes give it.
    pub shared_id: String,
    /// The id while it is known to this node alone, if its name does not tell it from other launches.
    pub local_id: Option<String>,
    /// The script that started it, if that runs here.
    pub parent: Option<u64>,
    pub phase: Phase,
    pub health: Health,
    pub outcome: Option<JobOutcome>,
    pub report: Report,
    pub published: Published,

    pub uid: u32,
    pub job: Job,
    pub step: Option<Step>,
    /// It runs below a prefix.
    pub is_prefixed: bool,
    /// Its end is the job's end.
    pub is_job_script: bool,
    /// No script that could tolerate its failure is being watched.
    pub is_unattended: bool,
    pub prefix: Option<Prefix>,
    pub launches: Launches,

    pub started_us: i64,
    /// When its command ended.
    pub closed_us: Option<i64>,
    pub members: BTreeSet<u32>,
    pub trees: BTreeMap<u64, Tree>,
    /// Questions that are still out.
    pub questions: u32,
    pub is_unwinding: bool,
    /// When to ask its `srun` again which step it runs, and how long to wait after that.
    pub next_step_question: Option<(i64, i64)>,

    pub home: Home,
    /// The scheduler's log.
    pub log: Option<PathBuf>,
    /// Where the scheduler will write its report on the job.
    pub report_file: Option<PathBuf>,
    pub mpi: Option<String>,
    pub losses_before: Losses,
    pub lapses: BTreeSet<Lapse>,
    pub memory: MemoryProbe,
    pub shm: ShmProbe,
    pub output: OutputProbe,
    pub stops: Vec<Stop>,
    pub scheduler_end: Option<SchedulerEnd>,
    pub oom_kills: Vec<OomKill>,
    pub machine_events: Vec<MachineEvent>,
    pub warnings: Vec<Warning>,
    /// Another node's warning has been passed on.
    pub is_warned: bool,
    pub left_running: Vec<String>,
    pub stacks: Option<Stacks>,
}

impl Launch {
    /// The id of its record.
    pub(super) fn id(&self) -> &str {
        let ranks = self.ranks().count();
        let is_all_here = self.world_size().map_or(ranks == 0, |size| ranks >= size as usize);
        let local = self.local_id.as_ref().filter(|_| is_all_here && self.script().is_some());
        self.published.id.as_ref().or(local).unwrap_or(&self.shared_id)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.health != Health::Sound
    }

    /// Whether processes can still join it.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Settling { .. })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    /// Whether a launcher below it starts a launch of its own.
    pub(super) fn is_script(&self) -> bool {
        matches!(&self.name, Name::Job | Name::Prefix(Tag { around: Around::Script, .. }))
    }

    pub(super) fn is_prefixs(&self) -> bool {
        matches!(self.name, Name::Prefix(_))
    }

    pub(super) fn is_in_job(&self, uid: u32, job: &Job) -> bool {
        // Slurm gives each task of an array an id of its own, and its array variables can be another job's.
        let task =
            |job: &Job| job.array_task.filter(|_| job.scheduler != Some(firstfault_record::Scheduler::Slurm));
        let own = &self.job;
        self.uid == uid
            && job.id.is_some()
            && (&own.id, &own.scheduler, task(own)) == (&job.id, &job.scheduler, task(job))
    }

    /// Takes what a further process knows about the job.
    pub(super) fn learn(&mut self, identity: &Identity) {
        let (seen, membership) = (&identity.membership.job, &identity.membership);
        // A process with no environment knows no more of its job than the id.
        if (self.job.id.is_none() && seen.id.is_some())
            || (self.job.name.is_none() && seen.name.is_some() && self.is_in_job(identity.uid, seen))
        {
            self.job = Job {
                user: self.job.user.take(),
                hosts: std::mem::take(&mut self.job.hosts),
                ..seen.clone()
            };
        }
        if self.job.hosts.is_empty() && !seen.hosts.is_empty() {
            self.job.hosts.clone_from(&seen.hosts);
        }
        if identity.rank.is_some() {
            let limits = &mut self.job.limits;
            (limits.stack_bytes, limits.address_space_bytes) =
                (seen.limits.stack_bytes, seen.limits.address_space_bytes);
            limits.memory_bytes = seen.limits.memory_bytes.or(limits.memory_bytes);
        }
        if self.home.directory.is_none() || (identity.rank.is_some() && identity.directory.is_some()) {
            self.home.directory.clone_from(&identity.directory);
        }
        let report = membership.report_file.as_ref().zip(identity.directory.as_ref());
        self.report_file =
            self.report_file.take().or_else(|| report.map(|(file, directory)| directory.join(file)));
        self.log = self.log.take().or_else(|| membership.log.clone());
    }

    /// Clears the way for a new rank. Where no launcher tells one run from the next, a healthy launch
    /// forgets the ranks of earlier ones. False if it has too many.
    pub(super) fn make_room(&mut self, rank: Option<u32>) -> bool {
        const MOST_TREES: usize = 4096;
        let repeats =
            |tree: &Tree| rank.is_some() && tree.rank.map(|id| id.rank) == rank && !tree.is_running();
        if self.trees.len() > MOST_TREES || self.trees.values().any(repeats) {
            let (kept, failed) = (self.published.id.is_some(), self.has_failed());
            self.trees.retain(|_, tree| {
                tree.is_script || kept || tree.end(i64::MAX).is_none_or(|end| failed && end.failed())
            });
        }
        if self.trees.len() > MOST_TREES {
            self.lapses.insert(Lapse::TooManyRanks);
        }
        self.trees.len() <= MOST_TREES
    }

    /// The tree of its script, its prefix's command or its launcher.
    pub(super) fn script(&self) -> Option<&Tree> {
        self.trees.values().find(|tree| tree.is_script)
    }

    pub(super) fn ranks(&self) -> impl Iterator<Item = &Tree> {
        self.trees.values().filter(|tree| !tree.is_script)
    }

    pub(super) fn world_size(&self) -> Option<u32> {
        self.ranks().filter_map(|tree| tree.rank?.world_size).max()
    }

    /// Its command's `$?`, once that is known.
    pub(super) fn exit_code(&self) -> Option<i32> {
        let told =
            self.prefix.as_ref().and_then(|prefix| prefix.observer.as_ref()).map(|observer| &observer.launch);
        let told = told.and_then(|launch| launch.exit_code.or(launch.signal.map(|signal| 128 + signal)));
        told.or_else(|| self.script()?.root_end().and_then(End::shell_code))
    }

    pub(super) fn command_failed(&self) -> bool {
        self.exit_code().is_some_and(|code| code != 0)
    }

    /// The command whose exit code a failed script has passed on, or that it gave up after at once.
    pub(super) fn fatal_command(&self) -> Option<&Command> {
        let (error, ended_us) = (self.launches.own_error.as_ref()?, self.command_ended_us()?);
        let is_fatal = self.exit_code() == Some(error.code) || ended_us - error.ended_us < SECOND;
        (self.is_script() && self.command_failed() && is_fatal).then_some(&error.command)
    }

    /// When its command ended. A prefix that is killed cannot say, and its command may be killed with it.
    pub(super) fn command_ended_us(&self) -> Option<i64> {
        self.script().and_then(Tree::root_end).map(|end| end.at_us).or(self.closed_us)
    }

    /// When its command, its prefix or its script was first told to stop.
    pub(super) fn stopped_us(&self) -> Option<i64> {
        self.stops.iter().filter(|stop| stop.head).map(|stop| stop.sent.at_us).min()
    }

    /// Keeps the first signal of each kind from each kind of sender, while it is recent.
    pub(super) fn add_stop(&mut self, stop: Stop) {
        self.stops.retain(|old| stop.sent.at_us - old.sent.at_us < 3600 * SECOND);
        let repeats = |old: &Stop| {
            (old.head, old.sent.signal, &old.sent.role) == (stop.head, stop.sent.signal, &stop.sent.role)
        };
        if !self.stops.iter().any(repeats) {
            self.stops.push(stop);
            self.published.is_stale = true;
        }
    }

    /// Milliseconds since the launch's start, which is how series count time.
    pub(super) fn elapsed_ms(&self, now: i64) -> u64 {
        (now - self.started_us).max(0) as u64 / 1000
    }

    /// Its prefix's number, while that is connected.
    pub(super) fn connected_prefix(&self) -> Option<u64> {
        self.prefix.as_ref().filter(|prefix| prefix.link != Link::Gone).map(|prefix| prefix.number)
    }
}
