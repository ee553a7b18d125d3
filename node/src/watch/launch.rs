//! All that the watcher holds about one launch on this node.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use firstfault_record::{Job, MachineEvent, Observer, OomKill, Rank, SchedulerEnd, Stop, Warning};

use super::feed::Losses;
use super::memory::MemoryWatch;
use super::shm::ShmWatch;
use super::tree::Tree;
use super::{Home, series};
use crate::identity::Identity;

/// The most stops, OOM kills and machine events that one launch keeps, each.
pub(super) const MOST_EVENTS: usize = 256;
/// Points of memory history for a rank that nothing singles out.
const BRIEF_POINTS: usize = 8;

/// Why a source was turned off for a part of a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lapse {
    ForkStorm,
    SignalFlood,
}

#[derive(Default)]
pub(super) struct Launch {
    pub id: String,
    /// The id that the job's record has without the prefix. It ties a job's launches together.
    pub job_id: Option<String>,
    pub uid: u32,
    /// It runs under the prefix.
    pub tagged: bool,
    pub job: Job,
    pub started_us: i64,
    /// It was already running when the agent started.
    pub picked_up: bool,
    pub losses_before: Losses,
    pub lapses: BTreeSet<Lapse>,
    pub members: BTreeSet<u32>,
    pub trees: BTreeMap<u64, Tree>,
    /// The prefix, if it runs here and has said so.
    pub prefix: Option<u32>,
    pub home: Home,
    /// The scheduler's log.
    pub log: Option<PathBuf>,
    /// Where the scheduler will write its report on the job.
    pub report_file: Option<PathBuf>,
    pub mpi: Option<String>,

    pub memory: MemoryWatch,
    pub shm: ShmWatch,
    pub next_sample_us: i64,
    pub stops: Vec<Stop>,
    pub scheduler_end: Option<SchedulerEnd>,
    pub oom_kills: Vec<OomKill>,
    pub machine_events: Vec<MachineEvent>,
    pub warnings: Vec<Warning>,
    pub left_running: Vec<String>,

    pub failed: bool,
    /// A launch of this job under the prefix has failed, and its record speaks for the script.
    pub covered: bool,
    /// There is something new to say.
    pub changed: bool,
    pub snapshots: u64,
    pub next_snapshot_us: i64,
    /// BlockingPool that are still out.
    pub errands: u32,
    pub unwinding: bool,
    /// When the prefix said that its command had ended.
    pub closed_us: Option<i64>,
    /// When the launch first looked over, and when the last questions about it went out.
    pub quiet_us: Option<i64>,
    pub ending_us: Option<i64>,
}

impl Launch {
    pub(super) fn new(
        id: String,
        job_id: Option<String>,
        identity: &Identity,
        started_us: i64,
        losses_before: Losses,
    ) -> Self {
        let (uid, tagged, job) = (identity.uid, identity.tag.is_some(), identity.membership.job.clone());
        let mut launch = Self { id, job_id, uid, tagged, job, started_us, losses_before, ..Self::default() };
        launch.next_sample_us = i64::MAX;
        launch.learn(identity);
        launch
    }

    /// Takes what a further process knows about the job.
    pub(super) fn learn(&mut self, identity: &Identity) {
        let seen = &identity.membership.job;
        if self.job.hosts.is_empty() {
            self.job.hosts.clone_from(&seen.hosts);
        }
        if identity.rank.is_some() {
            self.job.limits.stack_bytes = seen.limits.stack_bytes;
            self.job.limits.address_space_bytes = seen.limits.address_space_bytes;
        }
        if self.home.directory.is_none() || identity.rank.is_some() {
            self.home.directory.clone_from(&identity.directory);
        }
        if identity.membership.on_first_host && !self.tagged {
            self.home.outputs = Vec::from_iter(identity.output.clone());
        }
        let report = identity.membership.report_file.as_ref().zip(identity.directory.as_ref());
        self.report_file =
            self.report_file.take().or_else(|| report.map(|(file, directory)| directory.join(file)));
        self.log = self.log.take().or_else(|| identity.membership.log.clone());
    }

    /// Starts to measure what a new tree's first process can see.
    pub(super) fn begin_watching(&mut self, identity: &Identity, own_mounts: Option<&PathBuf>, now: i64) {
        self.memory.begin(identity, now);
        self.shm.is_ours = identity.mount_namespace.as_ref() == own_mounts;
        self.next_sample_us = self.next_sample_us.min(now);
    }

    /// Clears the way for a new rank: a healthy launch forgets the ranks of its earlier steps.
    /// `None` if it has too many.
    pub(super) fn make_room(&mut self, rank: Option<u32>, most: usize) -> Option<()> {
        let repeats =
            |tree: &Tree| rank.is_some() && tree.rank.map(|id| id.rank) == rank && !tree.is_running();
        if !self.failed && (self.trees.len() >= most || self.trees.values().any(repeats)) {
            self.trees.retain(|_, tree| tree.is_script || tree.end(i64::MAX).is_none_or(|end| end.failed()));
        }
        (self.trees.len() < most).then_some(())
    }

    pub(super) fn script(&self) -> Option<&Tree> {
        self.trees.values().find(|tree| tree.is_script)
    }

    pub(super) fn ranks(&self) -> impl Iterator<Item = &Tree> {
        self.trees.values().filter(|tree| !tree.is_script)
    }

    /// Keeps the first signal of each kind from each kind of sender, while it is recent.
    pub(super) fn add_stop(&mut self, stop: Stop) {
        self.stops.retain(|old| stop.sent.at_us - old.sent.at_us < 3600 * crate::clock::SECOND);
        let repeats = |old: &Stop| {
            (old.head, old.sent.signal, &old.sent.role) == (stop.head, stop.sent.signal, &stop.sent.role)
        };
        if !self.stops.iter().any(repeats) {
            self.stops.push(stop);
            self.changed = true;
        }
    }

    /// Milliseconds since the launch's start, which is how series count time.
    pub(super) fn elapsed_ms(&self, now: i64) -> u64 {
        (now - self.started_us).max(0) as u64 / 1000
    }

    /// The launch's own part of a snapshot.
    pub(super) fn observe(&self, now: i64) -> Observer {
        let mut ranks: Vec<Rank> = self.ranks().map(|tree| tree.to_rank(now)).collect();
        let largest = ranks.iter().filter_map(|rank| rank.peak_rss_bytes).max();
        for rank in &mut ranks {
            let stands_out = rank.peak_rss_bytes == largest || (rank.failed() && rank.told_to_stop.is_none());
            if !stands_out {
                series::thin(&mut rank.rss, BRIEF_POINTS);
            }
        }
        let world_size = self.ranks().filter_map(|tree| tree.rank?.world_size).max();
        Observer {
            snapshot: self.snapshots,
            started_us: Some(self.started_us),
            at_us: Some(self.quiet_us.unwrap_or(now)),
            job: self.job.clone(),
            launch: firstfault_record::Launch { mpi: self.mpi.clone(), world_size, ..Default::default() },
            ranks,
            script: self.script().map(|tree| tree.to_rank(now)),
            stops: self.stops.clone(),
            scheduler_end: self.scheduler_end.clone(),
            memory: self.memory.seen.clone(),
            oom_kills: self.oom_kills.clone(),
            filesystems: self.shm.filesystems.clone(),
            machine_events: self.machine_events.clone(),
            warnings: self.warnings.clone(),
            left_running: self.left_running.clone(),
            ..Observer::default()
        }
    }
}
