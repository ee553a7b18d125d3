//! Merging snapshots, and deriving a record's other fields from its observers.
//!
//! The result depends only on the set of snapshots, never on their order or repetition.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use crate::hostlist::short_name;
use crate::{Job, Launch, LaunchKind, Observer, ObserverKind, Rank, RankRow, Record};

impl Record {
    /// Takes in another record of the same launch. The verdict is then out of date.
    pub fn merge(&mut self, other: Record) {
        self.absorb(other.observers);
    }

    /// Takes in snapshots, keeping each observer's highest. The verdict is then out of date.
    pub fn absorb(&mut self, snapshots: impl IntoIterator<Item = Observer>) {
        self.observers.extend(snapshots);
        self.observers.sort_by(|a, b| a.id.cmp(&b.id).then_with(|| newer(b, a)));
        self.observers.dedup_by(|later, kept| later.id == kept.id);
        if !self.observers.is_empty() {
            self.derive();
        }
    }

    /// Every rank once, with the observer that knows most about it, in rank order.
    pub fn observed_ranks(&self) -> Vec<(&Observer, &Rank)> {
        let mut all: Vec<(&Observer, &Rank)> = self
            .observers
            .iter()
            .flat_map(|observer| observer.ranks.iter().map(move |rank| (observer, rank)))
            .collect();
        if all.is_empty() && self.observers.iter().all(|observer| observer.launch.world_size.is_none()) {
            all.extend(
                self.observers.iter().filter_map(|observer| Some((observer, observer.script.as_ref()?))),
            );
        }
        all.sort_by_key(|(observer, rank)| {
            (rank.signal.is_none() && rank.exit_code.is_none(), &observer.kind)
        });
        let mut seen: HashSet<(Option<&str>, u32)> = HashSet::new();
        all.retain(|(observer, rank)| {
            let keys =
                || rank.other_pids.iter().chain([&rank.pid]).map(|&pid| (observer.host.as_deref(), pid));
            let known = keys().any(|key| seen.contains(&key));
            seen.extend(keys());
            !known
        });
        all.sort_by_key(|(observer, rank)| (rank.rank.is_none(), rank.rank, &observer.host, rank.pid));
        all
    }

    fn derive(&mut self) {
        let mut by_trust: Vec<&Observer> = self.observers.iter().collect();
        by_trust.sort_by_key(|observer| (&observer.kind, !observer.job.proven));
        let (mut job, mut launch) = (Job::default(), Launch::default());
        for observer in &by_trust {
            fill_job(&mut job, &observer.job);
            fill_launch(&mut launch, &observer.launch);
        }
        // A job inherits the array variables of one that submits it, and only its first host can tell.
        if let Some(first) = by_trust.iter().find(|observer| !observer.job.hosts.is_empty()) {
            (job.array_job, job.array_task) = (first.job.array_job.clone(), first.job.array_task);
        }
        // Each component of a heterogeneous job has its own limit, and the one that was reached counts.
        let reached = by_trust.iter().find(|observer| !observer.oom_kills.is_empty());
        job.limits.memory_bytes =
            reached.and_then(|observer| observer.job.limits.memory_bytes).or(job.limits.memory_bytes);
        if by_trust.iter().any(|observer| !observer.ranks.is_empty()) {
            launch.kind = LaunchKind::Launcher;
        }
        by_trust.retain(|observer| observer.kind != ObserverKind::Collector);
        let finished = by_trust.iter().all(|observer| observer.finished);
        let times = |time: fn(&Observer) -> Option<i64>| {
            by_trust.iter().filter_map(move |observer| Some(observer.common_time(time(observer)?)))
        };
        self.started_us = times(|observer| observer.started_us).min();
        self.ended_us = times(|observer| observer.at_us).max().filter(|_| finished);
        let ranks: Vec<RankRow> = self.observed_ranks().into_iter().map(row).collect();

        let unaccounted = launch.world_size.is_some_and(|size| ranks.len() < size as usize);
        let reported: BTreeSet<&str> = by_trust
            .iter()
            .filter(|observer| observer.node.is_some())
            .filter_map(|observer| observer.host.as_deref().map(short_name))
            .collect();
        let hosts = if launch.hosts.is_empty() { &job.hosts } else { &launch.hosts };
        self.missing_hosts = hosts
            .iter()
            .filter(|host| unaccounted && !reported.contains(short_name(host)))
            .cloned()
            .collect();
        // Ranks that never started leave no rows, so every host having reported is enough.
        self.complete = finished && (!unaccounted || (self.missing_hosts.is_empty() && !hosts.is_empty()));
        (self.job, self.launch, self.ranks) = (job, launch, ranks);
    }
}

/// Orders two snapshots of one observer. Unequal ones with one number should not exist; their text
/// decides, so that even then the order of arrival does not.
fn newer(a: &Observer, b: &Observer) -> Ordering {
    let text = |observer: &Observer| serde_json::to_vec(observer).unwrap_or_default();
    a.snapshot.cmp(&b.snapshot).then_with(|| if a == b { Ordering::Equal } else { text(a).cmp(&text(b)) })
}

fn row((observer, rank): (&Observer, &Rank)) -> RankRow {
    RankRow {
        rank: rank.rank,
        host: observer.host.clone(),
        pid: Some(rank.pid),
        signal: rank.signal,
        exit_code: rank.exit_code,
        peak_rss_bytes: rank.peak_rss_bytes,
        started_us: rank.started_us.map(|at| observer.common_time(at)),
        ended_us: rank.ended_us.map(|at| observer.common_time(at)),
    }
}

/// Copies each named field that is still unknown.
macro_rules! fill {
    ($to:expr, $from:expr; $($field:ident),+) => {
        $(if $to.$field.is_none() {
            $to.$field.clone_from(&$from.$field);
        })+
    };
}

fn fill_job(job: &mut Job, seen: &Job) {
    if job.id.is_none() && seen.id.is_some() {
        job.proven = seen.proven;
    }
    fill!(job, seen; scheduler, cluster, id, array_job, array_task, user, uid, name, account, partition, cores, gpus);
    fill!(job.limits, seen.limits; memory_bytes, address_space_bytes, stack_bytes, wall_seconds, deadline_us);
    job.attempt = job.attempt.max(seen.attempt);
    if job.hosts.is_empty() {
        job.hosts.clone_from(&seen.hosts);
    }
}

fn fill_launch(launch: &mut Launch, seen: &Launch) {
    fill!(launch, seen; step, cores, program, job_outcome, directory, mpi, start_error, ended_us);
    launch.kind = launch.kind.clone().max(seen.kind.clone());
    if launch.hosts.is_empty() {
        launch.hosts.clone_from(&seen.hosts);
    }
    launch.world_size = launch.world_size.max(seen.world_size);
    if launch.command.is_empty() {
        launch.command.clone_from(&seen.command);
    }
    if launch.exit_code.is_none() && launch.signal.is_none() {
        (launch.exit_code, launch.signal) = (seen.exit_code, seen.signal);
    }
}
