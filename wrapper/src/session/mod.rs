//! The prefix's side of a launch: it reports to the agent, or watches by itself if there is none.
//!
//! All of it runs on a thread of its own, and the prefix waits for that thread only after a failure
//! and only for a bounded time.

mod link;
mod worker;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use firstfault_config::Settings;
use firstfault_diagnosis::conclude;
use firstfault_record::{Cause, Launch, Observer, ObserverKind, Output, Record, Sent, Stop};

use self::worker::{Input, Worker};
use crate::rank_watch;
use firstfault_node::identity::{self, Site};
use firstfault_node::protocol::Progress;
use firstfault_node::{clock, tag};

/// How much longer than `prefix.wait` the agent gets, to send what it gathered in that time.
const GRACE: Duration = Duration::from_millis(700);

/// News that cannot wait for the job's end.
#[derive(Debug)]
pub enum Notice {
    /// A line to print.
    Warning(String),
    /// A rank failed some seconds ago, and the launcher is still running.
    Stuck(Box<Record>),
}

/// How a launch ended.
pub struct Ending {
    /// Set after a failure, or if it was asked for.
    pub record: Option<Record>,
    /// The agent has the record.
    pub with_agent: bool,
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

/// What both threads know.
#[derive(Default)]
struct Shared {
    output: Option<Output>,
    /// A rank is known to have failed.
    failed: bool,
    /// The best evidence so far, in case no better comes in time.
    observers: Vec<Observer>,
    /// The first request to end that the prefix itself got.
    stop: Option<Sent>,
}

/// Takes the scanner's findings. It never blocks, and the latest wins.
#[derive(Clone)]
pub struct OutputSink {
    shared: Arc<Mutex<Shared>>,
    worker: mpsc::Sender<Input>,
}

impl OutputSink {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, output: Output) {
        if self.shared().output.replace(output).is_none() {
            let _ = self.worker.send(Input::Output);
        }
    }
}

/// One run of the prefix.
pub struct Session {
    settings: Settings,
    tag: String,
    started_us: i64,
    sink: OutputSink,
}

/// The variables that `firstfault rank` needs.
pub fn rank_environment(settings: &Settings, tag: &str) -> Vec<(&'static str, String)> {
    rank_watch::environment(settings, tag)
}

fn record_id(tag: &str) -> String {
    tag::record_id(rustix::process::getuid().as_raw(), tag)
}

impl Session {
    /// Call this just after starting the command.
    pub fn start(
        settings: &Settings,
        tag: &str,
        launch: Launch,
        on_notice: impl Fn(Notice) + Send + 'static,
    ) -> Self {
        let (worker, inputs) = mpsc::channel();
        let (sink, started_us) = (OutputSink { shared: Arc::default(), worker }, clock::wall_us());
        let progress = Progress { started_us, launch, ..Progress::default() };
        let worker =
            Worker::new(settings.clone(), tag.to_owned(), progress, sink.clone(), Box::new(on_notice));
        // Without the thread, the report rests on the output alone.
        let _ = std::thread::Builder::new().name("session".into()).spawn(move || worker.run(&inputs));
        Self { settings: settings.clone(), tag: tag.to_owned(), started_us, sink }
    }

    pub fn sink(&self) -> OutputSink {
        self.sink.clone()
    }

    /// Notes a request to end that the prefix got. Without an agent, nothing else sees a cancel.
    pub fn told_to_stop(&self, sent: Sent) {
        self.sink.shared().stop.get_or_insert(sent);
    }

    /// Whether a rank is known to have failed, whatever the launcher returns.
    pub fn has_seen_failure(&self) -> bool {
        self.sink.shared().failed
    }

    /// Concludes the launch. After success it returns at once, unless the record is wanted.
    pub fn finish(self, mut launch: Launch, output: Output, want_record: bool) -> Ending {
        launch.ended_us = launch.ended_us.or(Some(clock::wall_us()));
        let progress =
            Progress { sequence: u64::from(u32::MAX), started_us: self.started_us, launch, output };
        let worker = self.sink.worker.clone();
        let failed =
            progress.launch.exit_code != Some(0) || self.sink.shared().failed || states_failure(&progress);
        if !failed && !want_record {
            return Ending { record: None, with_agent: false, receipt: Receipt { worker } };
        }

        let (done, answer) = mpsc::channel();
        let _ = worker.send(Input::Finish { progress: Box::new(progress.clone()), failed, done });
        let with_agent = answer.recv_timeout(self.settings.prefix.wait.0 + GRACE).unwrap_or(false);
        let record = self.assemble(&progress);
        let is_wanted = want_record || record.verdict.cause != Cause::None;
        Ending { record: is_wanted.then_some(record), with_agent, receipt: Receipt { worker } }
    }

    fn assemble(&self, progress: &Progress) -> Record {
        let mut observers = std::mem::take(&mut self.sink.shared().observers);
        let stop =
            self.sink.shared().stop.take().map(|sent| Stop { target: "firstfault".into(), head: true, sent });
        for local in observers.iter_mut().filter(|observer| observer.kind == ObserverKind::Local) {
            local.stops.extend(stop.clone());
        }
        if let Some(directory) = rank_watch::directory(&self.settings, &self.tag) {
            observers.extend(rank_watch::collect(&directory));
            let _ = std::fs::remove_dir_all(directory);
        }
        if !observers.iter().any(|observer| observer.id == "prefix" && observer.finished) {
            let site = Site::new(&self.settings);
            let mut own = progress.observer(&site.host, clock::wall_us());
            if let Some(identity) = identity::identify(std::process::id(), &site, Some(&self.tag)) {
                own.job = identity.membership.job;
                own.job.user = std::env::var("USER").ok().or_else(|| identity::user_name(identity.uid));
            }
            observers.push(own);
        }
        let mut record = Record::new(record_id(&self.tag), observers);
        conclude(&mut record);
        record
    }
}

/// Whether the output shows a failure though the launcher returned 0, as Hydra does for some crashes.
fn states_failure(progress: &Progress) -> bool {
    !progress.output.findings.is_empty()
        && firstfault_diagnosis::diagnose(&Record::new("", [progress.observer("", 0)])).cause != Cause::None
}
