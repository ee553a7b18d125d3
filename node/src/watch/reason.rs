//! Finds the scheduler's own reason for ending a job, which its signals do not give.

use std::time::Duration;

use firstfault_record::{Job, Scheduler, SchedulerEnd, SenderRole, Sent};

use super::launch::Launch;
use super::tree::Tree;
use super::{News, Scope, Snapshot, Watcher};
use crate::as_user;
use crate::identity::{self, OutputFile};

/// The pauses, in milliseconds, between looks for LSF's job report.
const LSF_REPORT_PAUSES: [u64; 10] = [0, 100, 200, 300, 500, 1000, 2000, 5000, 10_000, 30_000];

impl Watcher {
    /// Asks before a failed launch's last snapshot, if the scheduler may have had a hand in it.
    pub(super) fn ask_why(&mut self, key: u64) {
        let now = self.clock.now();
        let Some(launch) = self.launches.get(&key) else { return };
        let by_scheduler = |sent: &Sent| sent.role == SenderRole::Scheduler;
        let certain = launch.stops.iter().any(|stop| stop.head && by_scheduler(&stop.sent));
        let stopped =
            |tree: &Tree| tree.end(now).is_some_and(|end| end.told_to_stop.iter().any(by_scheduler));
        let possible = launch.ranks().any(stopped) || !launch.stops.is_empty() || !self.feed.has_signals();
        if (certain || possible) && !matches!(self.scope, Scope::Rank(_)) {
            let (job, uid, log, outputs) =
                (launch.job.clone(), launch.uid, launch.log.clone(), launch.home.outputs.clone());
            let ask = move || ask_scheduler(&job, uid, log.as_deref(), &outputs, if certain { 5 } else { 1 });
            self.launch_errand(key, ask, |launch, end| launch.scheduler_end = end);
        }
    }

    /// LSF gives its reason only in the report that it writes after the job, so that comes as one
    /// more snapshot. An earlier attempt's report is in the same file, and must not be taken for it.
    pub(super) fn await_lsf_report(&mut self, launch: &Launch, last: &Snapshot) {
        let was_killed = launch.stops.iter().any(|stop| stop.head && stop.sent.role == SenderRole::Scheduler);
        let is_due = launch.failed
            && was_killed
            && launch.job.scheduler == Some(Scheduler::Lsf)
            && self.scope == Scope::Node;
        let Some(path) = launch.report_file.clone().filter(|_| is_due) else { return };
        let (job, uid, mut snapshot) = (launch.job.clone(), launch.uid, last.clone());
        let wait = move || {
            let file = OutputFile { path, offset: 0 };
            let earlier = (job.attempt > 0).then(|| as_user::read_end(uid, &file)).flatten();
            let report = LSF_REPORT_PAUSES.into_iter().find_map(|pause| {
                std::thread::sleep(Duration::from_millis(pause));
                let text = as_user::read_end(uid, &file)?;
                let reports = |text: &str| identity::lsf_reports(&job, text).count();
                (reports(&text) > earlier.as_deref().map_or(0, reports)).then_some(text)
            });
            identity::scheduler_end(&job, identity::lsf_reports(&job, &report?).last()?)
        };
        let lane = self.next_serial();
        self.errand(lane, wait, move |watcher, end| {
            (snapshot.observer.scheduler_end, snapshot.observer.snapshot) =
                (end, snapshot.observer.snapshot + 1);
            if snapshot.observer.scheduler_end.is_some() {
                (watcher.tell)(News::Snapshot(Box::new(snapshot)));
            }
        });
    }
}

/// Looks for the scheduler's reason in its log, or else in the job's output, where it can come late.
fn ask_scheduler(
    job: &Job,
    uid: u32,
    log: Option<&std::path::Path>,
    outputs: &[OutputFile],
    tries: u32,
) -> Option<SchedulerEnd> {
    job.scheduler.as_ref().filter(|scheduler| **scheduler != Scheduler::Lsf)?;
    if let Some(log) = log {
        return identity::scheduler_end(
            job,
            &as_user::read_end_here(&OutputFile { path: log.into(), offset: 0 }).ok()?,
        );
    }
    let mut files = outputs.to_vec();
    files.dedup_by(|later, first| later.path == first.path);
    (0..tries).take_while(|_| !files.is_empty()).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(u64::from(attempt) * 50));
        files.iter().find_map(|file| identity::scheduler_end(job, &as_user::read_end(uid, file)?))
    })
}
