//! Joins the watcher's snapshots with the prefix's, and sees each failed launch to its end.
//!
//! If the prefix is killed before it can print, the agent closes its account, gathers the other
//! nodes' evidence and leaves the report itself.

use std::rc::Rc;
use std::time::Duration;

use firstfault_diagnosis::conclude;
use firstfault_record::{Cause, Observer, PeerState, Record};
use tokio::sync::mpsc;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::Agent;
use super::store::cut_short;
use firstfault_node::endpoint::Failure;
use firstfault_node::protocol::Reply;
use firstfault_node::watch::{Home, News, Snapshot};
use firstfault_node::{as_user, clock};

/// How long a report that nobody is waiting for waits for the other nodes.
const ORPHAN_WAIT: Duration = Duration::from_secs(5);
/// How long a node that has ranks may take to post, once they have ended.
const POSTING: Duration = Duration::from_millis(300);
const MOST_MACHINE_EVENTS: usize = 64;

/// A launch that has a prefix here, or has something to report.
#[derive(Default)]
pub(super) struct Case {
    uid: u32,
    /// Names it in the spool. A launch can come back to a node, and must not overwrite its past.
    name: String,
    /// This node's observers.
    local: Record,
    failed: bool,
    stored: bool,
    prefix: Option<mpsc::UnboundedSender<Reply>>,
    had_prefix: bool,
    pub reported: bool,
    warned: bool,
    /// The watcher has more to say.
    watching: bool,
    home: Option<Home>,
}

impl Case {
    fn tell(&self, reply: Reply) {
        if let Some(prefix) = &self.prefix {
            // A prefix that has gone is noticed where its connection is read.
            let _ = prefix.send(reply);
        }
    }

    fn record(&self) -> Record {
        let mut record = self.local.clone();
        conclude(&mut record);
        record
    }
}

impl Agent {
    pub(super) fn with_case<T>(&self, id: &str, uid: u32, work: impl FnOnce(&mut Case) -> T) -> T {
        let new = || {
            let (name, local) = (format!("{id}.{}", clock::wall_us()), Record::new(id, []));
            Case { uid, name, local, ..Case::default() }
        };
        work(self.cases.borrow_mut().entry(id.to_owned()).or_insert_with(new))
    }

    pub(super) fn on_news(self: &Rc<Self>, news: News) {
        let tell = |id: &str, reply| {
            self.cases.borrow().get(id).into_iter().zip([reply]).for_each(|(case, reply)| case.tell(reply))
        };
        match news {
            News::Began => self.changed.notify_one(),
            News::Failed(id) => tell(&id, Reply::Failed),
            News::Warning(id, warning) => {
                tell(&id, Reply::Warning { host: self.site().host.clone(), warning })
            }
            News::Snapshot(snapshot) => self.on_snapshot(*snapshot),
            News::Machine(event) => {
                warn!("the kernel reports: {}", event.text);
                let mut events = self.machine_events.borrow_mut();
                if events.len() < MOST_MACHINE_EVENTS {
                    events.push(event);
                }
                self.changed.notify_one();
            }
        }
    }

    fn on_snapshot(self: &Rc<Self>, Snapshot { id, uid, failed, observer, attached, home }: Snapshot) {
        let worth_keeping = self.with_case(&id, uid, |case| {
            if attached || !case.had_prefix {
                case.watching = !observer.finished;
            }
            case.failed |= failed;
            case.home = home.or(case.home.take());
            let warns = !observer.warnings.is_empty();
            case.local.absorb([observer]);
            case.failed || warns
        });
        if worth_keeping {
            self.keep(&id);
        }
        self.progressed.notify_waiters();
        self.close_if_over(&id);
    }

    /// Makes `prefix` the launch's, unless it has one.
    pub(super) fn seat(&self, id: &str, uid: u32, prefix: mpsc::UnboundedSender<Reply>) -> bool {
        self.changed.notify_one();
        self.with_case(id, uid, |case| {
            let free = case.prefix.is_none();
            if free {
                (case.prefix, case.had_prefix, case.watching) = (Some(prefix), true, true);
                case.failed.then(|| case.tell(Reply::Failed));
            }
            free
        })
    }

    /// The prefix has gone. `attached` if the watcher knew of it, and so will have a last word.
    pub(super) fn unseat(self: &Rc<Self>, id: &str, uid: u32, attached: bool) {
        self.with_case(id, uid, |case| (case.prefix, case.watching) = (None, case.watching && attached));
        self.close_if_over(id);
    }

    pub(super) fn on_progress(self: &Rc<Self>, id: &str, uid: u32, mut observer: Observer) {
        observer.clock = self.clock();
        let ends = observer.finished;
        let failed = self.with_case(id, uid, |case| {
            case.local.absorb([observer]);
            case.failed
        });
        // The last one is kept when the watcher's last snapshot joins it.
        if failed && !ends {
            self.keep(id);
        }
    }

    /// Spools this node's part of a launch.
    fn keep(self: &Rc<Self>, id: &str) -> Option<tokio::task::JoinHandle<()>> {
        let (name, record) = self.cases.borrow_mut().get_mut(id).map(|case| {
            case.stored = true;
            (case.name.clone(), case.record())
        })?;
        let agent = self.clone();
        Some(spawn_local(async move {
            // The turn is taken first, so that snapshots reach the disk in order.
            let _turn = agent.keeping.lock().await;
            let deliver = agent.endpoint().exists().await;
            agent.store.with(move |disk| disk.put(&name, &record, deliver)).await;
            agent.spooled.notify_one();
        }))
    }

    /// The prefix's command has ended: the record, as complete as it gets by `deadline`.
    pub(super) async fn finish(
        self: &Rc<Self>,
        id: &str,
        uid: u32,
        failed: bool,
        deadline: Instant,
    ) -> Record {
        let own = id.to_owned();
        self.with_case(id, uid, |case| case.failed |= failed);
        self.watcher.with(move |watcher| {
            if failed {
                watcher.fail(&own);
            }
            watcher.close(&own);
        });
        while self.with_case(id, uid, |case| case.watching) {
            if timeout_at(deadline, self.progressed.notified()).await.is_err() {
                self.keep(id);
                break;
            }
        }
        let (record, failed) = self.with_case(id, uid, |case| (case.record(), case.failed));
        if !failed {
            return record;
        }
        // Once this turn comes, the record is on the disk.
        let _ = timeout_at(deadline, self.keeping.lock()).await;
        self.gather(record, deadline).await
    }

    /// Adds what the collector has from other nodes, waiting for them until `deadline`.
    pub(super) async fn gather(&self, mut record: Record, deadline: Instant) -> Record {
        let (endpoint, began) = (self.endpoint(), Instant::now());
        loop {
            let wait = deadline.saturating_duration_since(Instant::now());
            match timeout_at(deadline + POSTING, endpoint.fetch(&record.id, wait)).await {
                Ok(Ok(merged)) => {
                    record.merge(merged);
                    // With no rank in sight, nothing says how many nodes are still to report.
                    let blind = record.launch.world_size.is_none() && record.job.scheduler.is_some();
                    if record.complete && !(blind && began.elapsed() < POSTING) {
                        break;
                    }
                }
                // This node's own post is still on its way.
                Ok(Err(Failure::NotFound)) => {}
                _ => break,
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(Duration::from_millis(30)).await;
        }
        conclude(&mut record);
        record
    }

    /// This node's part of each of a user's failed launches that is going on.
    pub(super) fn open_records(&self, uid: u32) -> Vec<Record> {
        self.cases.borrow().values().filter(|case| case.uid == uid && case.failed).map(Case::record).collect()
    }

    pub(super) fn local_record(&self, id: &str, uid: u32) -> Record {
        self.with_case(id, uid, |case| case.record())
    }

    /// Launches whose prefix would print a warning.
    pub(super) fn unwarned(&self) -> Vec<String> {
        let cases = self.cases.borrow();
        cases
            .iter()
            .filter(|(_, case)| case.prefix.is_some() && !case.warned)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Passes another node's warning on to the prefix.
    pub(super) fn relay_warning(self: &Rc<Self>, id: &str) {
        self.cases.borrow_mut().entry(id.to_owned()).and_modify(|case| case.warned = true);
        let (agent, id) = (self.clone(), id.to_owned());
        spawn_local(async move {
            let observers = agent.endpoint().fetch(&id, Duration::ZERO).await.ok()?.observers;
            let (host, warning) =
                observers.into_iter().find_map(|mut observer| observer.host.zip(observer.warnings.pop()))?;
            agent.cases.borrow().get(&id).map(|case| case.tell(Reply::Warning { host, warning }))
        });
    }

    /// Files a launch once both its prefix and its processes are gone.
    pub(super) fn close_if_over(self: &Rc<Self>, id: &str) {
        {
            let mut cases = self.cases.borrow_mut();
            let Some(case) = cases.get_mut(id).filter(|case| case.prefix.is_none() && !case.watching) else {
                return;
            };
            let is_unfinished = |observer: &&Observer| observer.id == "prefix" && !observer.finished;
            let silenced = case.local.observers.iter().find(is_unfinished).cloned().map(cut_short);
            if let Some(mut last) = silenced.filter(|_| case.stored) {
                last.at_us = case.local.observers.iter().filter_map(|observer| observer.at_us).max();
                case.local.absorb([last]);
                drop(cases);
                self.keep(id);
            }
        }
        if let Some(case) = self.cases.borrow_mut().remove(id).filter(|case| case.stored) {
            spawn_local(self.clone().file(case));
        }
    }

    async fn file(self: Rc<Self>, case: Case) {
        let mut record = case.record();
        let home = case.home.filter(|_| case.failed && !case.reported);
        if home.is_some() {
            record = self.gather_for_absent_user(record).await;
        }
        let (uid, kept) = (case.uid, record.clone());
        let turn = self.keeping.lock().await;
        self.store.with(move |disk| disk.close(&case.name, uid, &kept)).await;
        drop(turn);
        if record.verdict.cause == Cause::None {
            return;
        }
        info!("recorded {} of job {}", record.id, record.job.id.as_deref().unwrap_or("none"));
        if home.is_some() {
            // A job that did not ask for the prefix gets a record, and its output is left alone.
            let (id, folder, report_in) = (
                record.id.clone(),
                self.settings().prefix.record_dir.clone(),
                home.filter(|_| case.had_prefix),
            );
            if let Ok(Err(error)) =
                spawn_blocking(move || as_user::leave_record(uid, record, folder, report_in)).await
            {
                warn!("cannot leave the report of {id} with its user: {error}");
            }
        }
    }

    /// Nobody is waiting, so there is time to learn whether a missing node has been lost.
    async fn gather_for_absent_user(&self, mut record: Record) -> Record {
        let limit = Instant::now() + 3 * self.settings().agent.heartbeat_interval.0;
        loop {
            record = self.gather(record, Instant::now() + ORPHAN_WAIT).await;
            let mut peers = record.observers.iter().flat_map(|observer| &observer.peers);
            if !peers.any(|peer| peer.state == PeerState::Alive) || Instant::now() > limit {
                return record;
            }
            sleep(POSTING).await;
        }
    }
}
