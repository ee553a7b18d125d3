//! The prefix's side of a launch: it reports to the agent, or runs a tracker itself if there is none.
//!
//! All of it runs on a thread of its own, and the prefix waits for that thread only for a bounded time.

mod handoff;
mod link;
mod shared;
mod worker;

use std::sync::mpsc;
use std::time::Duration;

use firstfault_config::Settings;
use firstfault_diagnosis::conclude;
use firstfault_node::identity::{self, Site};
use firstfault_node::protocol::Progress;
use firstfault_node::tag::{Around, Tag};
use firstfault_node::{clock, record_id};
use firstfault_record::{
    Cause, JobOutcome, Launch, LaunchKind, Observer, ObserverKind, Output, Record, Sent, Stop,
};

use self::shared::{Conclusion, Input};
pub use self::shared::{Notice, OutputSink};
use self::worker::Worker;
use crate::rank_watch;

/// How much longer than `prefix.wait` the agent gets, to send what it gathered in that time.
const GRACE: Duration = Duration::from_millis(700);
/// How long a script that has returned 0 waits to hear that its last launch failed.
const AFTER_SUCCESS: Duration = Duration::from_millis(300);

/// How the command ended.
pub struct Ending {
    /// Set after a failure, or if it was asked for.
    pub record: Option<Record>,
    /// Launches that failed shortly before the script's end, and did not cause it.
    pub outlived: Vec<Record>,
    /// The agent has the record.
    pub with_agent: bool,
    /// A prefix further in has printed the record's report.
    pub is_reported: bool,
    pub receipt: Receipt,
}

pub struct Receipt {
    worker: mpsc::Sender<Input>,
}

impl Receipt {
    /// Tells the agent that the user has the report. Otherwise it leaves one itself.
    pub fn reported(&self) {
        let (done, sent) = mpsc::channel();
        if self.worker.send(Input::Reported(done)).is_ok() {
            let _ = sent.recv_timeout(GRACE);
        }
    }
}

/// One run of the prefix.
pub struct Session {
    settings: Settings,
    tag: Tag,
    started_us: i64,
    sink: OutputSink,
}

impl Session {
    /// Call this just after starting the command.
    pub fn start(
        settings: &Settings,
        tag: &Tag,
        launch: Launch,
        on_notice: impl Fn(Notice) + Send + 'static,
    ) -> Self {
        let (worker, inputs) = mpsc::channel();
        let (sink, started_us) = (OutputSink::new(worker), clock::wall_us());
        let progress = Progress { started_us, launch, ..Progress::default() };
        let worker = Worker::new(settings.clone(), tag.clone(), progress, sink.clone(), Box::new(on_notice));
        // Without the thread, the report rests on the output alone.
        let _ = std::thread::Builder::new().name("session".into()).spawn(move || worker.run(&inputs));
        Self { settings: settings.clone(), tag: tag.clone(), started_us, sink }
    }

    pub fn sink(&self) -> OutputSink {
        self.sink.clone()
    }

    /// Notes a request to end that the prefix got. Without an agent, nothing else sees a cancel.
    pub fn told_to_stop(&self, sent: Sent) {
        self.sink.shared().stop.get_or_insert(sent);
    }

    /// From now on, launches that the script has outlived wait for the [`Ending`].
    pub fn command_ended(&self) {
        self.sink.shared().outlived = Some(Vec::new());
    }

    /// Whether a rank is known to have failed, whatever the launcher returns.
    pub fn has_seen_failure(&self) -> bool {
        self.sink.shared().failed
    }

    /// Concludes the command. After a launcher's success it returns at once, unless the record is wanted.
    pub fn finish(self, mut launch: Launch, output: Output, want_record: bool) -> Ending {
        launch.ended_us = launch.ended_us.or(Some(clock::wall_us()));
        let progress =
            Progress { sequence: u64::from(u32::MAX), started_us: self.started_us, launch, output };
        let failed =
            progress.launch.exit_code != Some(0) || self.has_seen_failure() || states_failure(&progress);
        let conclusion = self.ask(&progress, failed, want_record);
        let (with_agent, is_reported) =
            conclusion.as_ref().map_or((false, false), |it| (it.with_agent, it.is_reported));
        let record =
            (failed || want_record || conclusion.is_some()).then(|| self.assemble(conclusion, &progress));
        let record = record.filter(|record| want_record || record.verdict.cause != Cause::None);
        let is_lost = |record: &Record| !with_agent && !is_reported && record.verdict.cause != Cause::None;
        let record =
            record.map(
                |record| if is_lost(&record) { handoff::leave(&self.settings.agent, record) } else { record },
            );
        let outlived = self.sink.shared().outlived.take().unwrap_or_default();
        Ending { record, outlived, with_agent, is_reported, receipt: Receipt { worker: self.sink.worker } }
    }

    fn ask(&self, progress: &Progress, failed: bool, want_record: bool) -> Option<Conclusion> {
        let (is_needed, (done, answer)) = (failed || want_record, mpsc::channel());
        (is_needed || self.tag.around == Around::Script).then_some(())?;
        let _ = self.sink.worker.send(Input::Finish { progress: Box::new(progress.clone()), failed, done });
        let in_full = || {
            (is_needed || self.has_seen_failure())
                .then(|| answer.recv_timeout(self.settings.prefix.wait.0 + GRACE).ok())
        };
        if is_needed { in_full()? } else { answer.recv_timeout(AFTER_SUCCESS).ok().or_else(|| in_full()?) }
    }

    fn assemble(&self, conclusion: Option<Conclusion>, progress: &Progress) -> Record {
        let (own_id, mut shared) =
            (record_id::of_tag(rustix::process::getuid().as_raw(), &self.tag.text), self.sink.shared());
        let known = conclusion
            .map(|conclusion| conclusion.record)
            .or(shared.so_far.take().filter(|record| record.id == own_id));
        let (id, mut observers) =
            known.map_or((own_id.clone(), Vec::new()), |record| (record.id, record.observers));
        let stop = shared.stop.take().map(|sent| Stop { target: "firstfault".into(), head: true, sent });
        drop(shared);
        for local in observers.iter_mut().filter(|observer| observer.kind == ObserverKind::Local) {
            local.stops.extend(stop.clone());
        }
        if let Some(directory) = rank_watch::directory(&self.settings, &self.tag.text) {
            observers.extend(rank_watch::collect(&directory));
            let _ = std::fs::remove_dir_all(directory);
        }
        if id == own_id && !observers.iter().any(|observer| observer.id == "prefix" && observer.finished) {
            observers.push(self.own_observer(progress));
        }
        let mut record = Record::new(id, observers);
        conclude(&mut record);
        record
    }

    /// All that the prefix knows with no tracker's help.
    fn own_observer(&self, progress: &Progress) -> Observer {
        let site = Site::new(&self.settings);
        let mut own = progress.observer(&site.host, clock::wall_us());
        if self.tag.around == Around::Script {
            own.launch.kind = LaunchKind::Script;
            own.launch.job_outcome = (own.launch.exit_code == Some(0)).then_some(JobOutcome::WentOn);
        }
        if let Some(identity) = identity::identify(std::process::id(), &site, Some(&self.tag)) {
            if identity.membership.is_job_script && own.launch.exit_code != Some(0) {
                own.launch.job_outcome = Some(JobOutcome::Failed);
            }
            own.job = identity.membership.job;
            own.job.user = std::env::var("USER").ok().or_else(|| identity::user_name(identity.uid));
        }
        own
    }
}

/// Whether the output shows a failure though the launcher returned 0, as Hydra does for some crashes.
fn states_failure(progress: &Progress) -> bool {
    !progress.output.findings.is_empty()
        && firstfault_diagnosis::diagnose(&Record::new("", [progress.observer("", 0)])).cause != Cause::None
}
