//! The session's thread: keeps the agent's tracker informed, or one of its own. The tracker decides all else.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use firstfault_config::Settings;
use firstfault_diagnosis::{conclude, units};
use firstfault_node::clock;
use firstfault_node::folder::Folder;
use firstfault_node::identity::{self, Site};
use firstfault_node::protocol::{Progress, Reply, Request};
use firstfault_node::tag::{Around, Tag};
use firstfault_node::tracker::{Event, News, Scope};
use firstfault_node::watcher::{self, Handle};
use firstfault_record::{Cause, Confidence, Record, Resource, Warning};

use super::handoff;
use super::link::Link;
use super::shared::{Conclusion, Input, Notice, OutputSink};
use crate::rank_watch;

/// Launchers tear a job down within this time, if they are going to.
const TEARDOWN: Duration = Duration::from_secs(5);
/// How often a lost agent, and the per-rank prefixes' directory, are looked for.
const ROUNDS: Duration = Duration::from_secs(1);

/// Where the tracker is.
enum Tracker {
    Agent(Link),
    /// It stands in for the agent.
    Local {
        handle: Handle,
        host: String,
    },
    /// The agent has gone, and may come back.
    Lost,
}

pub(super) struct Worker {
    settings: Settings,
    tag: Tag,
    progress: Progress,
    sink: OutputSink,
    on_notice: Box<dyn Fn(Notice) + Send>,
    tracker: Tracker,
    /// When to ask for the record, since a per-rank prefix has seen a failure that no tracker may know of.
    peek_at: Option<Instant>,
    /// The last launch that the user was told is stuck.
    told_of: Option<String>,
    has_warned: bool,
    /// Who waits for the last record.
    finishing: Option<mpsc::Sender<Conclusion>>,
}

impl Worker {
    pub(super) fn new(
        settings: Settings,
        tag: Tag,
        progress: Progress,
        sink: OutputSink,
        on_notice: Box<dyn Fn(Notice) + Send>,
    ) -> Self {
        let (tracker, peek_at, told_of, finishing) = (Tracker::Lost, None, None, None);
        Self {
            settings,
            tag,
            progress,
            sink,
            on_notice,
            tracker,
            peek_at,
            told_of,
            has_warned: false,
            finishing,
        }
    }

    pub(super) fn run(mut self, inputs: &mpsc::Receiver<Input>) {
        if !self.connect() {
            self.track_locally();
        }
        let has_rank_prefixes = self.tag.around == Around::Launcher
            && self.progress.launch.command.iter().any(|word| word == "rank");
        loop {
            let is_lost = matches!(self.tracker, Tracker::Lost);
            match inputs.recv_timeout(if is_lost || has_rank_prefixes { ROUNDS } else { Duration::MAX }) {
                Ok(input) => self.take(input),
                Err(RecvTimeoutError::Timeout) if is_lost => _ = self.connect(),
                Err(RecvTimeoutError::Timeout) => self.look_for_rank_snapshots(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn connect(&mut self) -> bool {
        let link = Link::open(&self.settings.agent.socket, &self.tag, self.sink.worker.clone());
        self.tracker = link.map_or(Tracker::Lost, Tracker::Agent);
        self.send_progress();
        !matches!(self.tracker, Tracker::Lost)
    }

    fn track_locally(&mut self) {
        let (pid, inputs, site) = (std::process::id(), self.sink.worker.clone(), Site::new(&self.settings));
        let Some(identity) = identity::identify(pid, &site, Some(&self.tag)) else { return };
        let announce = move |news| {
            if let News::Tell { notice, .. } = news {
                let _ = inputs.send(Input::Reply(notice.into()));
            }
        };
        if let Ok(handle) = watcher::start(Scope::Prefix(pid), &self.settings, announce) {
            handle.send(Event::PrefixAttached { prefix: 0, pid, identity: identity.into() });
            self.tracker = Tracker::Local { handle, host: site.host };
            self.send_progress();
        }
    }

    /// A failure to send ends the connection, and that is handled when it arrives as a hang-up.
    fn send(&mut self, request: Request) {
        match (&mut self.tracker, request) {
            (Tracker::Agent(link), Request::Progress(progress)) => drop(link.send_progress(&progress)),
            (Tracker::Agent(link), request) => drop(link.send(&request)),
            (Tracker::Local { handle, host }, request) => {
                let message = request.into_message(host, clock::wall_us());
                message.into_iter().for_each(|message| handle.send(Event::Prefix { prefix: 0, message }));
            }
            (Tracker::Lost, _) => {}
        }
    }

    fn send_progress(&mut self) {
        self.progress.sequence = self.progress.sequence.saturating_add(2);
        self.send(Request::Progress(self.progress.clone().into()));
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
            Input::Reply(reply) => self.on_reply(reply),
            Input::Hangup if matches!(self.tracker, Tracker::Agent(_)) => {
                (self.tracker, self.finishing) = (Tracker::Lost, None)
            }
            Input::Hangup => {}
            Input::Finish { progress, failed, done } => {
                self.progress = *progress;
                if matches!(self.tracker, Tracker::Lost) {
                    self.connect();
                } else {
                    self.send_progress();
                }
                self.finishing = Some(done).filter(|_| !matches!(self.tracker, Tracker::Lost));
                self.send(Request::Finish {
                    failed,
                    wait_ms: self.settings.prefix.wait.0.as_millis() as u64,
                });
            }
            Input::Reported(done) => {
                self.send(Request::Reported);
                let _ = done.send(());
            }
        }
    }

    fn on_reply(&mut self, reply: Reply) {
        let (with_agent, is_reported) =
            (matches!(self.tracker, Tracker::Agent(_)), matches!(reply, Reply::FinalAndReported(_)));
        match reply {
            Reply::Failed => self.sink.shared().failed = true,
            Reply::Warning { host, warning } => self.warn(&host, &warning),
            Reply::SoFar(record) => self.report_stuck(*record, None),
            Reply::Stuck { record, launcher } => self.report_stuck(*record, launcher),
            Reply::Hung { record, launcher } => (self.on_notice)(Notice::Hung { record, launcher }),
            Reply::Moving => (self.on_notice)(Notice::Moving),
            Reply::WentOn(record) => self.report_outlived(*record, with_agent),
            Reply::Final(record) | Reply::FinalAndReported(record) => {
                if let Some(done) = self.finishing.take() {
                    let _ = done.send(Conclusion { record: *record, with_agent, is_reported });
                }
            }
            // An agent that turns this prefix away will do so again.
            Reply::Refused(_) if with_agent && self.finishing.is_none() => self.track_locally(),
            Reply::Refused(_) => self.finishing = None,
            _ => {}
        }
    }

    fn look_for_rank_snapshots(&mut self) {
        if rank_watch::directory(&self.settings, &self.tag.text).is_some_and(|directory| directory.exists()) {
            self.sink.shared().failed = true;
            if self.told_of.is_none()
                && *self.peek_at.get_or_insert(Instant::now() + TEARDOWN) <= Instant::now()
            {
                self.peek_at = Some(Instant::now() + 6 * TEARDOWN);
                self.send(Request::Peek);
            }
        }
    }

    fn report_stuck(&mut self, mut record: Record, launcher: Option<u32>) {
        // Should the agent be lost later, this is still there to report from.
        self.sink.shared().so_far = Some(record.clone());
        let directory = rank_watch::directory(&self.settings, &self.tag.text).filter(|_| launcher.is_none());
        record.absorb(directory.iter().flat_map(|path| rank_watch::collect(path)));
        conclude(&mut record);
        let verdict = &record.verdict;
        // A job that its scheduler is ending needs no telling, and may be writing a checkpoint.
        let is_being_ended = matches!(verdict.cause, Cause::Cancelled | Cause::TimeLimit | Cause::Preempted);
        let is_open = matches!(verdict.cause, Cause::None | Cause::Unknown | Cause::Hang)
            || (verdict.cause == Cause::NodeFailure && verdict.confidence == Confidence::Possible);
        if !is_being_ended
            && !is_open
            && self.progress.launch.ended_us.is_none()
            && self.told_of.as_ref() != Some(&record.id)
        {
            self.told_of = Some(record.id.clone());
            (self.on_notice)(Notice::Stuck { record: record.into(), launcher });
        }
    }

    fn report_outlived(&mut self, mut record: Record, with_agent: bool) {
        conclude(&mut record);
        if record.verdict.cause == Cause::None {
            return;
        }
        let record = if with_agent { record } else { handoff::leave(&self.settings.agent, record) };
        match &mut self.sink.shared().outlived {
            Some(waiting) => waiting.push(record.clone()),
            None => (self.on_notice)(Notice::WentOn(record.clone().into())),
        }
        if let Some(folder) = self.settings.prefix.records_in().filter(|_| !with_agent) {
            // The report has been printed, and is all that the user loses with this copy.
            let _ = Folder::new(folder).save(&record);
        }
    }

    fn warn(&mut self, host: &str, warning: &Warning) {
        if self.settings.agent.warnings && !std::mem::replace(&mut self.has_warned, true) {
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
