//! One connected prefix: passes what it says to the tracker, and completes what it is told with the other nodes' evidence.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use firstfault_diagnosis::conclude;
use firstfault_node::protocol::{LONGEST_WAIT_MS, Reply, Request};
use firstfault_node::tag::Tag;
use firstfault_node::tracker::{Event, FromPrefix, Notice};
use firstfault_node::{clock, identity};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::agent::Agent;
use super::gathering::gather;

/// The blocking pool's lanes for identifying prefixes, one for each user.
const LANES: u64 = 1 << 56;
/// How long a record of a launch that is still running waits for other nodes.
const GLANCE: Duration = Duration::from_millis(200);
/// The same for a launch that its script has outlived.
const LOOK: Duration = Duration::from_secs(1);

pub(super) struct Prefix {
    agent: Rc<Agent>,
    number: u64,
    shared: Rc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// When the prefix stops waiting for its last record.
    deadline: Cell<Option<Instant>>,
    /// It has asked for a record, and not yet been answered.
    is_owed: Cell<bool>,
}

impl Prefix {
    pub(super) async fn attach(
        agent: Rc<Agent>,
        uid: u32,
        pid: u32,
        tag: Tag,
        replies: mpsc::UnboundedSender<Reply>,
    ) -> io::Result<Self> {
        let (site, (done, identified)) = (agent.site(), oneshot::channel());
        agent
            .pool
            .run(LANES + u64::from(uid), move || drop(done.send(identity::identify(pid, &site, Some(&tag)))));
        let identity = identified.await.ok().flatten().filter(|identity| identity.uid == uid);
        let identity =
            identity.ok_or_else(|| io::Error::other("the agent cannot see the calling process"))?.into();
        let (number, shared) =
            (agent.prefixes_seen.replace(agent.prefixes_seen.get() + 1), Rc::<Shared>::default());
        let (sender, notices) = mpsc::unbounded_channel();
        agent.prefixes.borrow_mut().insert(number, sender);
        agent.watcher.send(Event::PrefixAttached { prefix: number, pid, identity });
        spawn_local(answer(agent.clone(), shared.clone(), notices, replies));
        Ok(Self { agent, number, shared })
    }

    /// Waits until its last question for a record has been answered.
    pub(super) async fn until_answered(&self) {
        let limit = Instant::now() + LOOK;
        while self.shared.is_owed.replace(true) && Instant::now() < limit {
            sleep(GLANCE / 10).await;
        }
    }

    pub(super) fn pass_on(&self, request: Request) -> io::Result<()> {
        if let Request::Finish { wait_ms, .. } = request {
            self.shared
                .deadline
                .set(Some(Instant::now() + Duration::from_millis(wait_ms.min(LONGEST_WAIT_MS))));
        }
        let message = request.into_message(&self.agent.site().host, clock::wall_us());
        let message = message.ok_or_else(|| io::Error::other("that is not a prefix's request"))?;
        self.agent.watcher.send(Event::Prefix { prefix: self.number, message });
        Ok(())
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        self.agent.prefixes.borrow_mut().remove(&self.number);
        self.agent.watcher.send(Event::Prefix { prefix: self.number, message: FromPrefix::Gone });
    }
}

/// Turns the tracker's notices into replies, in their order.
async fn answer(
    agent: Rc<Agent>,
    shared: Rc<Shared>,
    mut notices: mpsc::UnboundedReceiver<Notice>,
    replies: mpsc::UnboundedSender<Reply>,
) {
    while let Some(mut notice) = notices.recv().await {
        let (now, is_answer) =
            (Instant::now(), matches!(notice, Notice::SoFar(_) | Notice::Final { .. } | Notice::Refused(_)));
        let last = shared.deadline.get();
        let (part, deadline) = match &mut notice {
            Notice::SoFar(part) | Notice::Stuck { part, .. } => (Some(part), now + GLANCE),
            // A sweep can fail faster than its records are gathered.
            Notice::WentOn(part) => {
                (Some(part), if notices.len() > 4 { now } else { last.unwrap_or(now + LOOK).min(now + LOOK) })
            }
            Notice::Final { part, .. } => (Some(part), last.unwrap_or(now)),
            _ => (None, now),
        };
        match part {
            Some(part) if part.failed => {
                part.record = gather(&agent, std::mem::take(&mut part.record), deadline).await
            }
            Some(part) => conclude(&mut part.record),
            None => {}
        }
        let _ = replies.send(notice.into());
        shared.is_owed.set(shared.is_owed.get() && !is_answer);
    }
}
