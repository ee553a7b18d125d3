//! The session's thread: keeps the agent informed, or stands in for it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use firstfault_config::Settings;
use firstfault_diagnosis::{conclude, units};
use firstfault_record::{Cause, Record, Resource, Warning};

use super::link::Link;
use super::{Notice, OutputSink};
use crate::rank_watch;
use firstfault_node::clock;
use firstfault_node::identity::{self, Site};
use firstfault_node::protocol::{Progress, Reply, Request};
use firstfault_node::sources::node;
use firstfault_node::watch::{self, Handle, News, Scope};

/// Launchers tear a job down within this time, if they are going to.
const TEARDOWN: Duration = Duration::from_secs(5);
/// How often a lost agent, and the per-rank prefixes' directory, are looked for.
const ROUNDS: Duration = Duration::from_secs(1);

pub(super) enum Input {
    Output,
    Reply(Reply),
    Hangup,
    News(News),
    /// `done` gets whether the agent has the record.
    Finish {
        progress: Box<Progress>,
        failed: bool,
        done: mpsc::Sender<bool>,
    },
    Reported(mpsc::Sender<()>),
}

pub(super) struct Worker {
    settings: Settings,
    tag: String,
    progress: Progress,
    sink: OutputSink,
    on_notice: Box<dyn Fn(Notice) + Send>,
    link: Option<Link>,
    /// The watcher that stands in for the agent.
    local: Option<Handle>,
    /// When to tell the user that the launcher has outlived a failure.
    stuck_at: Option<Instant>,
    warned: bool,
    /// Whether the launch failed, and who waits for its record.
    finishing: Option<(bool, mpsc::Sender<bool>)>,
}

impl Worker {
    pub(super) fn new(
        settings: Settings,
        tag: String,
        progress: Progress,
        sink: OutputSink,
        on_notice: Box<dyn Fn(Notice) + Send>,
    ) -> Self {
        let (link, local, stuck_at, finishing) = (None, None, None, None);
        Self { settings, tag, progress, sink, on_notice, link, local, stuck_at, warned: false, finishing }
    }

    pub(super) fn run(mut self, inputs: &mpsc::Receiver<Input>) {
        if !self.connect() {
            self.watch_locally();
        }
        let has_rank_prefixes = self.progress.launch.command.iter().any(|word| word == "rank");
        loop {
            let lost = self.link.is_none() && self.local.is_none();
            let round = (lost || has_rank_prefixes).then_some(ROUNDS);
            let stuck = self.stuck_at.map(|at| at.saturating_duration_since(Instant::now()));
            match inputs.recv_timeout(round.into_iter().chain(stuck).min().unwrap_or(Duration::MAX)) {
                Ok(input) => self.take(input),
                Err(RecvTimeoutError::Timeout) if lost => _ = self.connect(),
                Err(RecvTimeoutError::Timeout) if has_rank_prefixes => self.look_for_rank_snapshots(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.stuck_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.peek();
            }
        }
    }

    fn connect(&mut self) -> bool {
        self.link = Link::open(&self.settings.agent.socket, &self.tag, self.sink.worker.clone()).ok();
        self.send_progress();
        self.link.is_some()
    }

    fn watch_locally(&mut self) {
        let (pid, inputs) = (std::process::id(), self.sink.worker.clone());
        let Some(identity) = identity::identify(pid, &Site::new(&self.settings), Some(&self.tag)) else {
            return;
        };
        self.local = watch::start(Scope::Prefix(pid), &self.settings, move |news| {
            drop(inputs.send(Input::News(news)))
        })
        .ok();
        self.local.iter().for_each(|handle| {
            let identity = identity.clone();
            handle.with(move |watcher| _ = watcher.attach(pid, &identity));
        });
    }

    /// A failure to send ends the connection, and that is handled when it arrives as a hang-up.
    fn send(&mut self, request: &Request) {
        self.link.iter_mut().for_each(|link| drop(link.send(request)));
    }

    fn send_progress(&mut self) {
        self.progress.sequence = self.progress.sequence.saturating_add(2);
        self.link.iter_mut().for_each(|link| drop(link.send_progress(&self.progress)));
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Output => {
                let output = self.sink.shared().output.take();
                if let Some(output) = output.filter(|_| self.progress.launch.ended_us.is_none()) {
                    self.progress.output = output;
                    self.send_progress();
                }
            }
            Input::Reply(Reply::Failed) | Input::News(News::Failed(_)) => self.on_failure(),
            Input::Reply(Reply::Warning { host, warning }) => self.warn(&host, &warning),
            Input::News(News::Warning(_, warning)) => self.warn(&node::host(&self.settings.agent), &warning),
            Input::Reply(Reply::SoFar(record)) => self.report_stuck(*record),
            Input::Reply(Reply::Final(record)) => {
                self.sink.shared().observers.extend(record.observers);
                self.answer(true);
            }
            Input::News(News::Snapshot(snapshot)) if snapshot.id == super::record_id(&self.tag) => {
                let is_last = snapshot.attached && snapshot.observer.finished;
                self.sink.shared().observers.push(snapshot.observer);
                if is_last {
                    self.answer(false);
                }
            }
            // An agent that turns this prefix away will do so again.
            Input::Reply(Reply::Refused(_)) if self.finishing.is_none() => self.watch_locally(),
            Input::Hangup => {
                self.link = None;
                if self.local.is_none() {
                    self.answer(false);
                }
            }
            Input::Finish { progress, failed, done } => {
                (self.progress, self.finishing, self.stuck_at) = (*progress, Some((failed, done)), None);
                self.finish(failed);
            }
            Input::Reported(done) => {
                self.send(&Request::Reported);
                let _ = done.send(());
            }
            Input::Reply(_) | Input::News(_) => {}
        }
    }

    fn finish(&mut self, failed: bool) {
        if let Some(handle) = &self.local {
            let id = super::record_id(&self.tag);
            return handle.with(move |watcher| {
                if failed {
                    watcher.fail(&id);
                }
                watcher.close(&id);
            });
        }
        if self.link.is_some() {
            self.send_progress();
        } else if !self.connect() {
            return self.answer(false);
        }
        self.send(&Request::Finish { failed, wait_ms: self.settings.prefix.wait.0.as_millis() as u64 });
    }

    fn answer(&mut self, with_agent: bool) {
        self.finishing.take().into_iter().for_each(|(_, done)| _ = done.send(with_agent));
    }

    fn on_failure(&mut self) {
        let known = std::mem::replace(&mut self.sink.shared().failed, true);
        if !known && self.progress.launch.ended_us.is_none() {
            self.stuck_at = Some(Instant::now() + TEARDOWN);
        }
    }

    fn look_for_rank_snapshots(&mut self) {
        if rank_watch::directory(&self.settings, &self.tag).is_some_and(|directory| directory.exists()) {
            self.on_failure();
        }
    }

    fn peek(&mut self) {
        if self.link.is_some() {
            return self.send(&Request::Peek);
        }
        let own = self.progress.observer(&node::host(&self.settings.agent), clock::wall_us());
        let observers = self.sink.shared().observers.clone();
        self.report_stuck(Record::new(super::record_id(&self.tag), observers.into_iter().chain([own])));
    }

    fn report_stuck(&mut self, mut record: Record) {
        // Should the agent be lost later, this is still there to report from.
        self.sink.shared().observers.extend(record.observers.iter().cloned());
        record.absorb(
            rank_watch::directory(&self.settings, &self.tag)
                .iter()
                .flat_map(|path| rank_watch::collect(path)),
        );
        conclude(&mut record);
        // A job that its scheduler is ending needs no telling, and may be writing a checkpoint.
        let being_ended =
            matches!(record.verdict.cause, Cause::Cancelled | Cause::TimeLimit | Cause::Preempted);
        let unsure = matches!(record.verdict.cause, Cause::None | Cause::Unknown)
            || (record.verdict.cause == Cause::NodeFailure
                && record.verdict.confidence == firstfault_record::Confidence::Possible);
        if self.progress.launch.ended_us.is_some() || being_ended {
            return;
        }
        match unsure {
            true => self.stuck_at = Some(Instant::now() + 6 * TEARDOWN),
            false => (self.on_notice)(Notice::Stuck(Box::new(record))),
        }
    }

    fn warn(&mut self, host: &str, warning: &Warning) {
        if self.settings.agent.warnings && !std::mem::replace(&mut self.warned, true) {
            (self.on_notice)(Notice::Warning(warning_text(host, warning)));
        }
    }
}

fn warning_text(host: &str, warning: &Warning) -> String {
    let what = if warning.resource == Resource::SharedMemory { "/dev/shm" } else { "memory" };
    let seconds = warning.limit_bytes.saturating_sub(warning.used_bytes) / warning.bytes_per_second.max(1);
    format!(
        "warning: {what} on {host} will run out in about {}: {} of {} is in use, growing {}/s{}",
        units::duration(seconds.max(1)),
        units::bytes(warning.used_bytes),
        units::bytes(warning.limit_bytes),
        units::bytes(warning.bytes_per_second),
        warning.rank.map(|rank| format!(", mostly in rank {rank}")).unwrap_or_default(),
    )
}
