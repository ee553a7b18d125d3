//! Gives each running launch a hang monitor: a task that has its ranks looked at in turn, answers
//! questions about them, and passes the stacks to the tracker.
//!
//! All that touches the ranks runs on the blocking pool, so one that hangs holds up only its own launch.

use std::rc::Rc;
use std::time::Duration;

use firstfault_node::as_user;
use firstfault_node::stacks::{Monitor, hang_after};
use firstfault_node::tracker::{Event, Running, Tracker};
use firstfault_record::{Question, Record, Stacks, StacksReason};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::agent::Agent;
use super::hang_notices::Follower;
use super::monitors::Ask;

/// The blocking pool's lanes for monitors, one for each launch.
const LANES: u64 = 2 << 56;
/// A launch that is over within this time costs nothing.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// Many hangs come as a job starts, so the pause between looks grows with its age, from and to these.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(7)];
/// How long the other nodes get to answer about a stall.
const OTHERS_TIME: Duration = Duration::from_secs(15);
/// Stacks are taken this long before the time limit, or a fifth of a shorter limit.
const BEFORE_LIMIT: Duration = Duration::from_secs(15);
/// Stacks taken for an error or the time limit answer every such question for this long.
const STILL_FRESH: Duration = Duration::from_secs(5);
/// The pause between two readings of a quiet launch's output doubles, from and to these. So does
/// that between two looks after an error.
const BACKOFF: [Duration; 2] = [Duration::from_secs(8), Duration::from_secs(600)];

/// Starts a monitor for each new launch.
pub(super) async fn run(agent: Rc<Agent>) {
    loop {
        for launch in agent.ask_tracker(Tracker::running).await.unwrap_or_default() {
            inbox_of(&agent, launch.key);
        }
        agent.monitors.launches_changed.notified().await;
        sleep(FIRST_LOOK / 2).await;
    }
}

/// Passes the collector's questions to their launches' monitors.
pub(super) async fn take_questions(agent: &Rc<Agent>, questions: Vec<Question>) {
    let Some(last) = questions.iter().map(|question| question.number).max() else { return };
    agent.monitors.last_question.set(last);
    for launch in agent.ask_tracker(Tracker::running).await.unwrap_or_default() {
        for Question { number, reason, .. } in questions.iter().filter(|asked| asked.launch == launch.id) {
            let ask = Ask { reason: reason.clone(), number: *number, _answered: None };
            let _ = inbox_of(agent, launch.key).send(ask);
        }
    }
}

/// This node's part of a launch, with stacks that are taken now.
pub(super) async fn stacks_now(agent: &Rc<Agent>, key: u64) -> Option<Record> {
    let (answered, answer) = oneshot::channel();
    let ask = Ask { reason: StacksReason::Request, number: 0, _answered: Some(answered) };
    inbox_of(agent, key).send(ask).ok()?;
    let _ = answer.await;
    agent.ask_tracker(move |tracker| tracker.so_far(key)).await?
}

fn inbox_of(agent: &Rc<Agent>, key: u64) -> mpsc::UnboundedSender<Ask> {
    let start = || {
        let (agent, (sender, inbox)) = (agent.clone(), mpsc::unbounded_channel());
        spawn_local(async move {
            Watch::new(agent.clone(), key).run(inbox).await;
            agent.monitors.inboxes.borrow_mut().remove(&key);
        });
        sender
    };
    agent.monitors.inboxes.borrow_mut().entry(key).or_insert_with(start).clone()
}

/// Lets something happen ever more seldom.
#[derive(Default)]
struct Backoff(Option<(Instant, Duration)>);

impl Backoff {
    fn is_due(&self) -> bool {
        self.0.is_none_or(|(last, pause)| last.elapsed() >= pause)
    }

    fn note(&mut self) {
        self.0 = Some((Instant::now(), self.0.map_or(BACKOFF[0], |(_, pause)| BACKOFF[1].min(2 * pause))));
    }
}

/// One launch's monitor. Its methods give `None` once the launch is over.
struct Watch {
    agent: Rc<Agent>,
    key: u64,
    began: Instant,
    next_look: Instant,
    /// Made when it is first needed, and away while it works.
    monitor: Option<Monitor>,
    /// Known once a rank has loaded MPI. `Some(None)` is off.
    hang_after: Option<Option<Duration>>,
    follower: Follower,
    /// The highest number among the questions that it has answered.
    question: i64,
    /// Why and when stacks were last published, and whether they showed a stall.
    published: Option<(StacksReason, Instant, bool)>,
    /// When the other nodes were asked about the present stall, and whether their time is up.
    asked_others: Option<(Instant, bool)>,
    has_met_limit: bool,
    /// [`Running::troubles`] when it was last judged, and whether stacks would then have told more.
    troubles: (u64, bool),
    readings: Backoff,
    error_looks: Backoff,
}

impl Watch {
    fn new(agent: Rc<Agent>, key: u64) -> Self {
        Self {
            follower: Follower::new(agent.clone(), key),
            agent,
            key,
            began: Instant::now(),
            next_look: Instant::now() + FIRST_LOOK,
            monitor: None,
            hang_after: None,
            question: 0,
            published: None,
            asked_others: None,
            has_met_limit: false,
            troubles: (0, false),
            readings: Backoff::default(),
            error_looks: Backoff::default(),
        }
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Ask>) {
        while self.turn(&mut inbox).await.is_some() {}
        // Closing a breakpoint waits for the CPU that its thread is on.
        if let Some(monitor) = self.monitor {
            self.agent.pool.run(LANES + self.key, move || drop(monitor));
        }
    }

    async fn turn(&mut self, inbox: &mut mpsc::UnboundedReceiver<Ask>) -> Option<()> {
        let (first, key) = (timeout_at(self.next_look, inbox.recv()).await.ok().flatten(), self.key);
        let launch = self.agent.ask_tracker(move |tracker| tracker.running_launch(key)).await??;
        if let (None, Some(pid)) = (self.hang_after, launch.mpi_pid) {
            let site = self.agent.settings().agent.hang_after;
            let start =
                move |monitor: &mut Monitor| hang_after::of(pid, site).inspect(|&span| monitor.watch(span));
            self.hang_after = Some(self.work(&launch, start).await?);
        }
        let asks: Vec<Ask> = first.into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())).collect();
        // A person's comes last, so that its answer stands.
        for reason in
            [StacksReason::Stall, StacksReason::Error, StacksReason::TimeLimit, StacksReason::Request]
        {
            if let Some(number) = asks.iter().filter(|ask| ask.reason == reason).map(|ask| ask.number).max() {
                self.question = self.question.max(number);
                self.answer(&launch, reason).await?;
            }
        }
        drop(asks);
        if Instant::now() >= self.next_look { self.look(&launch).await } else { Some(()) }
    }

    async fn work<T: Send + 'static>(
        &mut self,
        launch: &Running,
        work: impl FnOnce(&mut Monitor) -> T + Send + 'static,
    ) -> Option<T> {
        let (uid, (done, result)) = (launch.uid, oneshot::channel());
        let new = || Monitor::new(move |request| as_user::locate(uid, request));
        let mut monitor = self.monitor.take().unwrap_or_else(new);
        self.agent.pool.run(LANES + self.key, move || drop(done.send((work(&mut monitor), monitor))));
        let (result, monitor) = result.await.ok()?;
        self.monitor = Some(monitor);
        Some(result)
    }

    async fn answer(&mut self, launch: &Running, reason: StacksReason) -> Option<()> {
        if matches!(reason, StacksReason::Stall | StacksReason::Error) {
            self.follower.wake(launch);
        }
        let is_fresh = |(earlier, at, was_stalled): &(StacksReason, Instant, bool)| match reason {
            // Every node of a hung launch asks. The last to stall needs an answer from within its own quiet.
            StacksReason::Stall => {
                (*earlier == reason || *was_stalled)
                    && at.elapsed() < self.hang_after.flatten().map_or(OTHERS_TIME, |span| span / 2)
            }
            StacksReason::Request => false,
            _ => *earlier == reason && at.elapsed() < STILL_FRESH,
        };
        let (is_answered, ranks) = (self.published.as_ref().is_some_and(is_fresh), launch.ranks.clone());
        let take = move |monitor: &mut Monitor| match reason {
            StacksReason::Stall => Some(monitor.involve()).filter(|_| !is_answered),
            _ => (!is_answered).then(|| monitor.stacks(&ranks, reason)),
        };
        if let Some(stacks) = self.work(launch, take).await? {
            self.publish(launch, stacks);
        }
        Some(())
    }

    /// Does all that is due without anybody asking.
    async fn look(&mut self, launch: &Running) -> Option<()> {
        if self.hang_after.flatten().is_some() {
            self.look_for_stall(launch).await?;
        }
        let has_read = launch.is_led_here && !launch.has_failed && self.look_for_error(launch).await?;
        let until_limit = self.look_before_limit(launch).await?;
        let usual =
            if has_read { PAUSES[0] / 4 } else { (self.began.elapsed() / 4).clamp(PAUSES[0], PAUSES[1]) };
        let pauses = self.monitor.as_ref().and_then(Monitor::pause).into_iter().chain(until_limit);
        self.next_look = Instant::now() + pauses.fold(usual, Duration::min);
        Some(())
    }

    async fn look_for_stall(&mut self, launch: &Running) -> Option<()> {
        let ranks = launch.ranks.clone();
        if let Some(stacks) = self.work(launch, move |monitor| monitor.look(&ranks)).await? {
            if stacks.moved_us.is_none() {
                self.asked_others = Some((Instant::now(), false));
                self.ask_others(launch, StacksReason::Stall);
            }
            let is_over = stacks.moved_us.is_some();
            self.publish(launch, stacks);
            self.asked_others.take_if(|_| is_over);
        } else if let Some((at, is_up @ false)) = &mut self.asked_others
            && at.elapsed() >= OTHERS_TIME
        {
            *is_up = true;
            let stacks = self.work(launch, Monitor::involve).await?;
            self.publish(launch, stacks);
        }
        Some(())
    }

    /// Has all nodes look at their ranks if the launch has printed an error and runs on. Where no prefix
    /// reads its output, that is read once its ranks wait. Says whether it is being read now.
    async fn look_for_error(&mut self, launch: &Running) -> Option<bool> {
        let (key, is_waiting) = (self.key, self.monitor.as_ref().is_some_and(Monitor::is_waiting));
        let is_new = launch.troubles != self.troubles.0;
        if (is_new || (is_waiting && self.troubles.1)) && self.error_looks.is_due() {
            let record = self.agent.ask_tracker(move |tracker| tracker.so_far(key)).await??;
            self.troubles = (launch.troubles, firstfault_diagnosis::wants_stacks(&record));
            if self.troubles.1 && self.hang_after != Some(None) && record.launch.world_size != Some(1) {
                self.error_looks.note();
                self.ask_others(launch, StacksReason::Error);
                self.answer(launch, StacksReason::Error).await?;
            }
        }
        let reads = is_waiting && !self.troubles.1 && self.readings.is_due();
        if reads {
            self.readings.note();
            self.agent.watcher.send(Event::OutputWanted { launch: key });
        }
        Some(reads)
    }

    /// Takes stacks once the time limit is near. Before that, says how long it will be.
    async fn look_before_limit(&mut self, launch: &Running) -> Option<Option<Duration>> {
        let is_wanted = !self.has_met_limit && (!launch.ranks.is_empty() || launch.launcher.is_some());
        let Some(left_us) = launch.time_left_us.filter(|_| is_wanted) else { return Some(None) };
        let limit = Duration::from_secs(launch.job.limits.wall_seconds.unwrap_or(u64::MAX));
        let until = Duration::from_micros(left_us.max(0) as u64).saturating_sub(BEFORE_LIMIT.min(limit / 5));
        if !until.is_zero() {
            return Some(Some(until));
        }
        self.has_met_limit = true;
        // A job that is far past its limit has had it raised.
        if left_us > -(BEFORE_LIMIT.as_micros() as i64) {
            if launch.job.limits.deadline_us.is_none() {
                self.ask_others(launch, StacksReason::TimeLimit);
            }
            self.answer(launch, StacksReason::TimeLimit).await?;
        }
        Some(None)
    }

    fn ask_others(&self, launch: &Running, reason: StacksReason) {
        let question = Question { launch: launch.id.clone(), reason, ..Question::default() };
        let mut asking = self.agent.monitors.asking.borrow_mut();
        if !asking.contains(&question) {
            asking.push(question);
        }
        self.agent.changed.notify_one();
    }

    fn publish(&mut self, launch: &Running, stacks: Stacks) {
        let others_asked = stacks.stalled && self.asked_others.is_some_and(|(_, is_up)| is_up);
        let stacks = Stacks { question: self.question, others_asked, ..stacks };
        if stacks.stalled || stacks.reason == StacksReason::Error {
            self.follower.wake(launch);
        }
        self.published = Some((stacks.reason.clone(), Instant::now(), stacks.stalled));
        let sent_us = self.monitor.as_ref().map_or(stacks.at_us, Monitor::now_us);
        self.agent.watcher.send(Event::Stacks { launch: self.key, stacks: stacks.into(), sent_us });
    }
}
