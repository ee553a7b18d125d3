//! When a launch counts as failed, when it is over, and when its snapshots go out.
//!
//! The first snapshot follows the first fault closely, since survivors often hang. A healthy launch
//! sends none, and leaves a summary in case a rank turns out to have failed on another node.

use firstfault_record::{Sent, Stop};

use super::launch::Launch;
use super::table::Place;
use super::tree::Tree;
use super::{Home, News, Scope, Watcher};
use crate::clock::{MILLISECOND, SECOND};
use crate::identity::Identity;
use crate::sources::proc;

/// Lets the kernel's log, and ranks that fail together, catch up with a death.
const SETTLE_US: i64 = 40 * MILLISECOND;
/// How long processes may linger once the prefix's command has ended.
const LINGER_US: i64 = 400 * MILLISECOND;
/// A failed launch with no prefix here is over this long after its last rank.
const AFTERMATH_US: i64 = 5 * SECOND;
/// How long the last snapshot waits for errands.
const ERRANDS_US: i64 = 25 * SECOND;

impl Watcher {
    /// Ties a prefix, identified with its tag, to its launch. False if that cannot be watched.
    pub fn attach(&mut self, pid: u32, identity: &Identity) -> bool {
        let Some(key) = self.launch_for(identity) else { return false };
        let job_id = self.launches[&key].job_id.clone();
        let job = self.launches.values().find(|launch| !launch.tagged && Some(&launch.id) == job_id.as_ref());
        let outputs =
            identity.output.iter().chain(job.iter().flat_map(|job| &job.home.outputs)).cloned().collect();
        let stops = job.map(|job| job.stops.clone()).unwrap_or_default();
        // One that has ended since it was identified would never leave the launch.
        if proc::status(pid).is_some_and(|status| status.peak_rss_bytes.is_some()) {
            self.enter(pid);
            self.place(pid, Some(Place { launch: key, tree: None }));
        }
        if let Some(process) = self.table.processes.get_mut(&pid) {
            process.name = Some(identity.name.clone());
        }
        let Some(launch) = self.launches.get_mut(&key) else { return false };
        (launch.prefix, launch.quiet_us) = (Some(pid), None);
        launch.home = Home { outputs, directory: identity.directory.clone() };
        let since_us = launch.started_us;
        stops
            .into_iter()
            .filter(|stop| stop.head && stop.sent.at_us >= since_us)
            .for_each(|stop| launch.add_stop(stop));
        if launch.failed {
            (self.tell)(News::Failed(launch.id.clone()));
        }
        true
    }

    /// Enters the per-rank prefix's child, which may be gone before it could be asked who it is.
    pub fn adopt(&mut self, pid: u32, identity: Identity) {
        self.enter(pid);
        self.join(pid, identity);
    }

    /// Notes a signal that a prefix got, where no tracepoint could tell.
    pub fn told_to_stop(&mut self, sent: &Sent) {
        for launch in self.launches.values_mut() {
            launch.add_stop(Stop {
                target: "firstfault".to_owned(),
                head: launch.prefix.is_some(),
                sent: sent.clone(),
            });
        }
    }

    /// The prefix's command has ended. A last snapshot follows.
    pub fn close(&mut self, id: &str) {
        let now = self.clock.now();
        for launch in self.launches.values_mut().filter(|launch| launch.id == id) {
            launch.closed_us.get_or_insert(now);
        }
    }

    /// The launch has failed, here or elsewhere: say what this node saw of it.
    pub fn fail(&mut self, id: &str) {
        let (now, mut job_id) = (self.clock.now(), None);
        for launch in self.launches.values_mut().filter(|launch| launch.id == id && !launch.failed) {
            (launch.failed, launch.changed, launch.next_snapshot_us) = (true, true, now + 3 * SETTLE_US);
            job_id = launch.job_id.clone();
            (self.tell)(News::Failed(launch.id.clone()));
        }
        for launch in self.launches.values_mut().filter(|launch| Some(&launch.id) == job_id.as_ref()) {
            launch.covered = true;
        }
        for mut kept in self.kept.take(id) {
            kept.failed = true;
            (self.tell)(News::Snapshot(Box::new(kept)));
        }
    }

    /// Sends what is known of failed launches, since the agent is about to stop.
    pub fn flush(&mut self) {
        let now = self.clock.now();
        for key in self
            .launches
            .iter()
            .filter(|(_, launch)| launch.failed)
            .map(|(&key, _)| key)
            .collect::<Vec<u64>>()
        {
            self.send(key, now);
        }
    }

    /// Whether a job's script has its story told by a launch under the prefix.
    pub(super) fn is_spoken_for(&self, launch: &Launch) -> bool {
        !launch.tagged
            && (launch.covered
                || self.launches.values().any(|other| other.tagged && other.job_id == launch.job_id))
    }

    /// Whether the node would have anything to add if the launch failed elsewhere.
    pub(super) fn has_a_say(&self, launch: &Launch) -> bool {
        let has_script = launch.script().is_some() && !self.is_spoken_for(launch);
        launch.tagged || (self.settings.unprefixed_jobs && (has_script || launch.ranks().next().is_some()))
    }

    fn has_fault(&self, launch: &Launch, now: i64) -> bool {
        if !launch.tagged && !self.settings.unprefixed_jobs {
            return false;
        }
        // Without the prefix, a stopped rank may be a monitor that its job ended on purpose.
        let is_fault = |tree: &Tree| {
            tree.end(now).is_some_and(|end| end.failed() && (launch.tagged || !end.was_stopped()))
        };

        launch.ranks().any(|tree| is_fault(tree) || tree.left_early == Some(true))
            || (launch.script().and_then(|tree| tree.end(now)).is_some_and(|end| end.failed())
                && !self.is_spoken_for(launch))
    }

    /// Moves a launch on, and returns when it next needs a look.
    pub(super) fn review(&mut self, key: u64, now: i64) -> i64 {
        let Some(launch) = self.launches.get(&key) else { return i64::MAX };
        let undecided = launch.trees.values().filter_map(Tree::decides_at).filter(|&at_us| at_us > now).min();
        if !launch.failed && self.has_fault(launch, now) {
            self.fail(&launch.id.clone());
        }
        let mut wake_us = undecided.unwrap_or(i64::MAX).min(self.check_finalize(key, now));
        self.unwind(key, now);
        let over_us = self.over_at(key, now);
        let Some(launch) = self.launches.get_mut(&key) else { return wake_us };
        if over_us > now {
            wake_us = wake_us.min(over_us);
        } else if let Some(ending_us) = launch.ending_us {
            if launch.errands == 0 || now >= ending_us + ERRANDS_US {
                self.finish(key, now);
                return i64::MAX;
            }
            wake_us = wake_us.min(ending_us + ERRANDS_US);
        } else {
            launch.ending_us = Some(now);
            self.ask_last_questions(key);
            return now;
        }
        let launch = &self.launches[&key];
        if launch.failed && launch.changed {
            if launch.next_snapshot_us > now {
                return wake_us.min(launch.next_snapshot_us);
            }
            self.send(key, now);
        }
        wake_us
    }

    /// When the launch will be over if nothing more happens.
    fn over_at(&mut self, key: u64, now: i64) -> i64 {
        let Some(launch) = self.launches.get_mut(&key) else { return i64::MAX };
        let is_prefix = |pid: &u32| {
            let process = self.table.processes.get(pid);
            launch.prefix == Some(*pid)
                || process.is_some_and(|process| process.name.as_deref() == Some("firstfault"))
        };
        let last_rank =
            || launch.ranks().try_fold(None, |last, tree| Some(last.max(Some(tree.end(now)?.at_us))));
        let deserted =
            launch.members.is_empty() || (launch.closed_us.is_some() && launch.members.iter().all(is_prefix));
        let over_us = if deserted {
            // A per-rank prefix holds up its launcher, and has no log to wait for.
            launch.quiet_us.unwrap_or(now) + if matches!(self.scope, Scope::Rank(_)) { 0 } else { SETTLE_US }
        } else if let Some(closed_us) = launch.closed_us {
            closed_us + if matches!(self.scope, Scope::Rank(_)) { 0 } else { LINGER_US }
        } else if launch.failed && launch.prefix.is_none() {
            last_rank().flatten().map_or(i64::MAX, |at_us| at_us + AFTERMATH_US)
        } else {
            i64::MAX
        };
        launch.quiet_us = deserted.then(|| launch.quiet_us.unwrap_or(now));
        if over_us > now {
            launch.ending_us = None;
        }
        over_us
    }

    fn ask_last_questions(&mut self, key: u64) {
        let Some(launch) = self.launches.get_mut(&key).filter(|launch| launch.failed) else { return };
        let name = |pid: &u32| Some(format!("{} ({pid})", self.table.processes.get(pid)?.name.as_ref()?));
        if launch.closed_us.is_some() && !matches!(self.scope, Scope::Rank(_)) {
            let others =
                launch.members.iter().filter_map(name).filter(|name| !name.starts_with("firstfault "));
            launch.left_running = others.take(16).collect();
        }
        self.ask_why(key);
        self.list_shared_memory(key);
    }

    fn finish(&mut self, key: u64, now: i64) {
        let (Some(mut snapshot), Some(launch)) = (self.snapshot(key, now), self.launches.remove(&key)) else {
            return;
        };
        snapshot.observer.finished = true;
        launch.members.iter().for_each(|&pid| self.place(pid, None));
        self.await_lsf_report(&launch, &snapshot);
        if !launch.failed && !launch.trees.is_empty() && self.has_a_say(&launch) {
            self.kept.add(snapshot.clone());
        }
        if launch.failed
            || launch.prefix.is_some()
            || launch.closed_us.is_some()
            || !launch.warnings.is_empty()
        {
            (self.tell)(News::Snapshot(Box::new(snapshot)));
        }
    }
}
