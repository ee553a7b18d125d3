//! Follows the whole record of a launch that may be hung, and tells its prefix when it is, and when it no longer is.
//!
//! Only the node that leads the launch does this, and only for a while after some node has stalled.

use std::rc::Rc;
use std::time::Duration;

use firstfault_diagnosis::{conclude, hang};
use firstfault_node::tracker::{Event, Notice, Running, Tracker};
use firstfault_record::{Cause, Confidence, Detail, Record};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::agent::Agent;

/// After news of a stall, the other nodes' stacks come within this time or not at all.
const SETTLING: Duration = Duration::from_secs(25);
/// Meanwhile the pause between two fetches grows from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(3)];
/// How often a hang is checked on after that.
const REMINDER: Duration = Duration::from_secs(60);

/// Dropping it ends the following.
pub(super) struct Follower {
    agent: Rc<Agent>,
    key: u64,
    news: Option<mpsc::Sender<()>>,
}

impl Follower {
    pub(super) fn new(agent: Rc<Agent>, key: u64) -> Self {
        Self { agent, key, news: None }
    }

    /// Some node has taken stacks that may change the verdict.
    pub(super) fn wake(&mut self, launch: &Running) {
        if launch.is_led_here {
            let start = || {
                let (sender, news) = mpsc::channel(1);
                spawn_local(follow(self.agent.clone(), self.key, news));
                sender
            };
            let _ = self.news.get_or_insert_with(start).try_send(());
        }
    }
}

async fn follow(agent: Rc<Agent>, key: u64, mut news: mpsc::Receiver<()>) -> Option<()> {
    // What the prefix was last told, and which prefix: one that reconnects has a new number.
    let mut told: Option<(u64, Option<Detail>, Confidence)> = None;
    let (mut woken, mut cost) = (Instant::now(), Duration::ZERO);
    loop {
        let pause = match woken.elapsed() {
            age if age < SETTLING => (age / 4).clamp(PAUSES[0], PAUSES[1]),
            _ if told.is_some() => REMINDER,
            _ => Duration::MAX,
        };
        if let Ok(news) = timeout(pause, news.recv()).await {
            news?;
            woken = Instant::now();
        }
        // The record of a very large launch is not fetched without a rest.
        tokio::time::sleep(2 * cost).await;
        let began = Instant::now();
        let ask = move |tracker: &Tracker| tracker.running_launch(key).zip(tracker.so_far(key));
        let (launch, own) = agent.ask_tracker(ask).await??;
        let Some(record) = whole(&agent, own).await else { continue };
        cost = began.elapsed().min(PAUSES[1]);
        // A collector says this too, but there may be none.
        if !launch.has_failed
            && !matches!(record.verdict.cause, Cause::None | Cause::Hang)
            && record.has_every_rank()
        {
            agent.watcher.send(Event::FailedElsewhere(record.id.clone()));
        }
        let Some(prefix) = launch.prefix else { continue };
        let found = hang::find(&record)
            .filter(|hang| !hang.is_over)
            .map(|hang| (prefix, hang.detail, hang.confidence));
        let notice = match (&found, std::mem::replace(&mut told, found.clone())) {
            (Some(now), before) if before.as_ref() != Some(now) => {
                Notice::Hung { record: record.into(), launcher: launch.launcher }
            }
            (None, Some(_)) if record.verdict.cause == Cause::None && hang::has_moved(&record) => {
                Notice::Moving
            }
            _ => continue,
        };
        agent.tell(prefix, notice);
    }
}

/// The record with every node's part. `None` if the others' cannot be had.
async fn whole(agent: &Agent, mut record: Record) -> Option<Record> {
    if !record.has_every_rank() {
        record.merge(agent.endpoint().fetch(&record.id, Duration::ZERO).await.ok()?);
    }
    let concluded = move || {
        conclude(&mut record);
        record
    };
    tokio::task::spawn_blocking(concluded).await.ok()
}
