//! The watcher: one thread that follows the kernel's events and turns each launch into snapshots.
//!
//! It never waits for anything but its own `poll`. Whatever can hang runs as an errand, whose
//! result comes back through the [`Handle`], as do all requests from other threads.

mod feed;
mod finalize;
mod inquiry;
mod joining;
mod kept;
mod launch;
mod lifecycle;
mod mappings;
mod memory;
mod oom;
mod pace;
mod reason;
mod series;
mod shm;
mod signals;
mod snapshot;
mod table;
mod tree;
mod trend;
mod unwinding;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use firstfault_config::Settings;
use firstfault_record::{MachineEvent, Node, Observer, ObserverKind, Scheduler, Source, Warning};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use serde::{Deserialize, Serialize};

use self::feed::{Event, Feed, Losses};
use self::kept::Kept;
use self::launch::Launch;
use self::pace::Pace;
use self::table::Table;
use crate::blocking_pool::BlockingPool;
use crate::clock::{MILLISECOND, SECOND, Steady};
use crate::identity::{OutputFile, Site};
use crate::sources::{node, proc};

/// Which processes to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every launch on the node: the agent.
    Node,
    /// This prefix's descendants, where there is no agent.
    Prefix(u32),
    /// The one rank below this per-rank prefix.
    Rank(u32),
}

/// Where a launch's user will look for its report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Home {
    /// The prefix's standard error, then the job script's, if they are files.
    pub outputs: Vec<OutputFile>,
    pub directory: Option<PathBuf>,
}

/// What the watcher saw of one launch.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: String,
    pub uid: u32,
    /// Here or, as far as the watcher was told, on another node.
    pub failed: bool,
    pub observer: Observer,
    /// The launch's prefix had attached to this observer.
    pub attached: bool,
    /// Set on the launch's first host.
    pub home: Option<Home>,
}

/// What the watcher tells its owner.
#[derive(Clone, Debug)]
pub enum News {
    /// The launch with this id has failed; snapshots follow.
    Failed(String),
    Snapshot(Box<Snapshot>),
    Warning(String, Warning),
    Machine(MachineEvent),
    /// A launch began.
    Began,
}

/// The watcher in figures.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// Running and lately ended launches that are not known to have failed.
    pub launches: Vec<String>,
    /// Those of them that have ended.
    pub ended: Vec<String>,
    pub launches_seen: u64,
    pub scheduler: Option<Scheduler>,
}

type Request = Box<dyn FnOnce(&mut Watcher) + Send>;

/// The way to the watcher's thread.
#[derive(Clone)]
pub struct Handle {
    requests: mpsc::Sender<Request>,
    bell: Arc<OwnedFd>,
}

impl Handle {
    /// Runs `request` on the watcher's thread, after every event that has happened so far.
    pub fn with(&self, request: impl FnOnce(&mut Watcher) + Send + 'static) {
        if self.requests.send(Box::new(request)).is_ok() {
            // Only a full counter fails, and then the bell is ringing already.
            let _ = rustix::io::write(&*self.bell, &1_u64.to_ne_bytes());
        }
    }
}

/// The state of the watcher's thread. Its methods are spread over this module's files by topic.
pub struct Watcher {
    scope: Scope,
    settings: firstfault_config::Agent,
    site: Arc<Site>,
    node: Node,
    node_memory: node::Memory,
    /// This process's UTS and mount namespaces. Other nodes that share the kernel have their own.
    namespaces: (Option<PathBuf>, Option<PathBuf>),
    clock: Steady,
    /// The collector's time minus the monotonic clock, and the most that this is wrong by.
    collector_clock: Option<(i64, i64)>,
    /// When the watch began: older launches were picked up late.
    began_us: i64,
    feed: Feed,
    pace: Pace,
    table: Table,
    launches: BTreeMap<u64, Launch>,
    kept: Kept,
    user_names: HashMap<u32, String>,
    overview: Overview,
    /// Numbers launches, trees and processes, none of which is ever used twice.
    serial: u64,
    next_look_us: i64,
    errands: BlockingPool,
    handle: Handle,
    tell: Box<dyn Fn(News)>,
    stopped: bool,
}

/// Starts a watcher on a thread of its own.
pub fn start(scope: Scope, settings: &Settings, tell: impl Fn(News) + Send + 'static) -> io::Result<Handle> {
    let (requests, inbox) = mpsc::channel();
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let handle = Handle { requests, bell };
    let (settings, own) = (settings.clone(), handle.clone());
    let thread = std::thread::Builder::new().name("watcher".into());
    thread.spawn(move || Watcher::new(scope, &settings, own, Box::new(tell)).run(&inbox))?;
    Ok(handle)
}

/// The sources that a watcher with this process's rights would have.
pub fn probe() -> Vec<Source> {
    Feed::open(Scope::Node).sources(Losses::default())
}

impl Watcher {
    fn new(scope: Scope, settings: &Settings, handle: Handle, tell: Box<dyn Fn(News)>) -> Self {
        let (clock, own, node) = (Steady::set(), std::process::id(), node::describe());
        Self {
            scope,
            settings: settings.agent.clone(),
            site: Arc::new(Site::new(settings)),
            pace: Pace::new(node.cpus),
            node,
            node_memory: node::Memory::default(),
            namespaces: (proc::namespace(own, "uts"), proc::namespace(own, "mnt")),
            clock,
            collector_clock: None,
            began_us: clock.now(),
            feed: Feed::open(scope),
            table: Table::default(),
            launches: BTreeMap::new(),
            kept: Kept::default(),
            user_names: HashMap::new(),
            overview: Overview::default(),
            serial: 0,
            next_look_us: 0,
            errands: BlockingPool::default(),
            handle,
            tell,
            stopped: false,
        }
    }

    fn run(mut self, inbox: &mpsc::Receiver<Request>) {
        self.look();
        while !self.stopped {
            let requests: Vec<Request> = inbox.try_iter().collect();
            let lost = self.feed.losses.exits;
            for (at_ns, event) in self.feed.drain() {
                let at_us = self.clock.at(at_ns);
                match event {
                    Event::Change(change) => self.on_change(at_us, change),
                    Event::Signal(signal) => self.on_signal(at_us, *signal),
                    Event::Muted(tid) => self.on_muted(tid),
                    Event::Mapping(pid, mapping) => self.on_mapping(pid, *mapping),
                    Event::Log(entry) => self.on_log(at_us, *entry),
                }
            }
            if self.feed.losses.exits > lost {
                self.next_look_us = self.next_look_us.min(self.clock.now() + 200 * MILLISECOND);
            }
            requests.into_iter().for_each(|request| request(&mut self));
            let wake_us = self.work();
            self.sleep(wake_us);
        }
    }

    /// Does what is due, and returns when more will be.
    fn work(&mut self) -> i64 {
        let now = self.clock.now();
        if now >= self.next_look_us {
            self.look();
        }
        let mut wake_us = self.inquire(now).min(self.next_look_us);
        for key in self.launches.keys().copied().collect::<Vec<u64>>() {
            wake_us = wake_us.min(self.sample(key, now)).min(self.review(key, now));
        }
        wake_us = wake_us.min(self.attend(now));
        if self.launches.is_empty()
            && self.table.is_settled()
            && (Steady::set().base_us - self.clock.base_us).abs() > SECOND
        {
            // The wall clock was stepped. With nothing in flight, it is safe to follow.
            let step = Steady::set().base_us - self.clock.base_us;
            self.clock.base_us += step;
            self.began_us += step;
            self.next_look_us = self.next_look_us.saturating_add(step);
            self.pace = Pace::new(self.node.cpus);
            return self.clock.now();
        }
        wake_us
    }

    /// Keeps the sources that tax every process to when they are of use. Returns when a storm ends.
    fn attend(&mut self, now: i64) -> i64 {
        let (storm_until_us, was_following) = (self.pace.storm_until(now), self.feed.following_mappings);
        let wanted = !self.launches.is_empty() && storm_until_us.is_none();
        self.feed.attend(wanted, wanted && self.settings.crash_sites);
        if self.feed.following_mappings && !was_following {
            self.catch_up_on_mappings();
        }
        storm_until_us.unwrap_or(i64::MAX)
    }

    fn sleep(&mut self, mut wake_us: i64) {
        let now = self.clock.now();
        let pause = self.pace.pause(now);
        if let Some(pause) = pause.or(self.feed.holds_events().then_some(0)) {
            wake_us = wake_us.min(now + pause);
        }
        let patience = Duration::from_micros(wake_us.saturating_sub(now).clamp(0, 3600 * SECOND) as u64);
        let sources = self.feed.fds(pause.is_none());
        let mut fds = vec![PollFd::new(&*self.handle.bell, PollFlags::IN)];
        fds.extend(sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
        // An interruption only means an early turn of the loop.
        let _ = poll(&mut fds, Timespec::try_from(patience).ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&*self.handle.bell, &mut [0; 8]);
        }
    }

    /// Runs `work` where it may hang, and then `then` here with its result.
    fn errand<T: Send + 'static>(
        &self,
        lane: u64,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Watcher, T) + Send + 'static,
    ) {
        let handle = self.handle.clone();
        self.errands.run(lane, move || {
            let result = work();
            handle.with(move |watcher| then(watcher, result));
        });
    }

    /// An errand that launch `key` waits for, within bounds, before its last snapshot.
    fn launch_errand<T: Send + 'static>(
        &mut self,
        key: u64,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Launch, T) + Send + 'static,
    ) {
        let Some(launch) = self.launches.get_mut(&key) else { return };
        launch.errands += 1;
        self.errand(key, work, move |watcher, result| {
            if let Some(launch) = watcher.launches.get_mut(&key) {
                launch.errands -= 1;
                launch.changed = true;
                then(launch, result);
            }
        });
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn kind(&self) -> ObserverKind {
        match self.scope {
            Scope::Node => ObserverKind::Agent,
            Scope::Prefix(_) => ObserverKind::Local,
            Scope::Rank(_) => ObserverKind::RankPrefix,
        }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.settings = settings.agent.clone();
        self.site = Arc::new(Site::new(settings));
    }

    /// Takes a measurement of the collector's time minus the monotonic clock.
    pub fn set_collector_clock(&mut self, base_us: i64, error_us: i64) {
        self.collector_clock = Some((base_us, error_us));
    }

    pub fn overview(&mut self) -> Overview {
        let running = self.launches.values().filter(|launch| !launch.failed && self.has_a_say(launch));
        let running: Vec<String> = running.map(|launch| launch.id.clone()).collect();
        let ended: Vec<String> = self.kept.ids(self.clock.now()).filter(|id| !running.contains(id)).collect();
        let mut launches = [&running[..], &ended].concat();
        launches.sort();
        launches.dedup();
        Overview { launches, ended, ..self.overview.clone() }
    }

    pub fn sources(&self) -> Vec<Source> {
        self.feed.sources(Losses::default())
    }

    /// Ends the thread.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}
