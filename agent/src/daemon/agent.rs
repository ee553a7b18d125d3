//! What the daemon's tasks share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use firstfault_config::Settings;
use firstfault_node::blocking_pool::BlockingPool;
use firstfault_node::clock::{self, Steady};
use firstfault_node::endpoint::Endpoint;
use firstfault_node::identity::Site;
use firstfault_node::tracker::{Event, Notice, Part, Tracker};
use firstfault_node::watcher::Handle;
use firstfault_record::{Cause, Clock, MachineEvent, Record};
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

use super::monitors::Monitors;
use super::offset::Offset;
use super::store::Store;

pub(super) struct Agent {
    pub settings: RefCell<Rc<Settings>>,
    pub site: RefCell<Arc<Site>>,
    pub endpoint: RefCell<Rc<Endpoint>>,
    pub started_us: i64,
    pub watcher: Handle,
    pub pool: BlockingPool,
    pub store: Store,
    /// The latest part of each record that is still being written, by its name on the disk.
    pub open: RefCell<HashMap<String, Rc<Part>>>,
    /// The way to each connected prefix, by its number.
    pub prefixes: RefCell<HashMap<u64, mpsc::UnboundedSender<Notice>>>,
    pub prefixes_seen: Cell<u64>,
    pub monitors: Monitors,
    pub offset: Cell<Option<Offset>>,
    /// Hardware trouble that the collector has not heard of.
    pub machine_events: RefCell<Vec<MachineEvent>>,
    /// Held while a snapshot goes to the disk.
    pub keeping: Mutex<()>,
    /// The spool has something new.
    pub spooled: Notify,
    /// The next heartbeat would say something new.
    pub changed: Notify,
    /// The collector answers again.
    pub recovered: Notify,
    pub reloaded: Notify,
}

/// One node's ranks may well wait while others work, so only a part with every rank shows a hang.
fn is_whole_hang(record: &Record) -> bool {
    record.verdict.cause == Cause::Hang && record.has_every_rank()
}

impl Agent {
    pub(super) fn new(settings: Settings, endpoint: Endpoint, store: Store, watcher: Handle) -> Self {
        Self {
            site: Arc::new(Site::new(&settings)).into(),
            settings: Rc::new(settings).into(),
            endpoint: Rc::new(endpoint).into(),
            started_us: clock::wall_us(),
            watcher,
            pool: BlockingPool::default(),
            store,
            open: RefCell::default(),
            prefixes: RefCell::default(),
            prefixes_seen: Cell::default(),
            monitors: Monitors::default(),
            offset: Cell::default(),
            machine_events: RefCell::default(),
            keeping: Mutex::default(),
            spooled: Notify::new(),
            changed: Notify::new(),
            recovered: Notify::new(),
            reloaded: Notify::new(),
        }
    }

    /// This node's part of each of a user's failed launches that is going on.
    pub(super) fn open_records(&self, uid: u32) -> Vec<Record> {
        self.open
            .borrow()
            .values()
            .filter(|part| part.uid == uid && (part.failed || is_whole_hang(&part.record)))
            .map(|part| part.record.clone())
            .collect()
    }

    /// A prefix that has gone is noticed where its connection is read.
    pub(super) fn tell(&self, prefix: u64, notice: Notice) {
        if let Some(sender) = self.prefixes.borrow().get(&prefix) {
            let _ = sender.send(notice);
        }
    }

    pub(super) fn settings(&self) -> Rc<Settings> {
        self.settings.borrow().clone()
    }

    pub(super) fn site(&self) -> Arc<Site> {
        self.site.borrow().clone()
    }

    pub(super) fn endpoint(&self) -> Rc<Endpoint> {
        self.endpoint.borrow().clone()
    }

    /// The wall clock against the collector's.
    pub(super) fn clock(&self) -> Option<Clock> {
        let offset = self.offset.get()?;
        Some(Clock { offset_us: Steady::set().base_us - offset.base_us, error_us: offset.error_us })
    }

    /// `None` if the watcher's thread has died.
    pub(super) async fn ask_tracker<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Tracker) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.watcher.look(move |tracker| drop(answer.send(question(tracker))));
        answered.await.ok()
    }

    /// Takes new settings whole, or not at all. The socket and the state directory need a restart.
    pub(super) async fn reload(&self, settings: Settings) -> anyhow::Result<()> {
        self.endpoint.replace(Rc::new(Endpoint::new(&settings.endpoint)?));
        self.site.replace(Arc::new(Site::new(&settings)));
        let limit_bytes = settings.agent.spool_limit.0;
        self.settings.replace(Rc::new(settings.clone()));
        self.watcher.send(Event::Settings(settings.into()));
        self.store.with(move |disk| disk.spool.limit_bytes = limit_bytes).await;
        self.changed.notify_one();
        self.reloaded.notify_waiters();
        self.recovered.notify_waiters();
        Ok(())
    }
}
