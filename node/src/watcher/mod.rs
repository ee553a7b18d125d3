//! The watcher: one thread that feeds the tracker with the kernel's events, and carries out its effects.
//!
//! It never waits for anything but its own `poll`. Whatever can hang runs on the blocking pool, and
//! its result comes back through the [`Handle`], as does all that other threads have to say.

mod feed;
mod handle;
mod reads;
mod scheduler_reason;
mod tasks;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use firstfault_config::Settings;
use firstfault_record::{MachineEvent, Source};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::feed::{Feed, KernelEvent};
pub use self::handle::Handle;
use self::handle::Message;
use self::reads::Reader;
use self::tasks::Context;
use crate::blocking_pool::BlockingPool;
use crate::clock::{MILLISECOND, SECOND, Steady};
use crate::identity::Site;
use crate::probes::coverage::{Losses, Reception};
use crate::sources::connector::Change;
use crate::sources::kmsg::Entry;
use crate::sources::{node, proc};
use crate::tracker::{Effect, Event, News, Scope, Setup, Tracker, Wait};

/// After lost events, `/proc` is looked at once this much later.
const AFTER_LOSS_US: i64 = 200 * MILLISECOND;

struct Watcher {
    tracker: Tracker,
    scope: Scope,
    context: Arc<Context>,
    /// This process's UTS namespace. Other nodes that share the kernel have their own.
    node: Option<PathBuf>,
    clock: Steady,
    began_us: i64,
    feed: Feed,
    /// What the tracker was last told of the feed.
    reception: Reception,
    reader: Reader,
    next_look_us: i64,
    wait: Wait,
    pool: BlockingPool,
    handle: Handle,
    announce: Box<dyn Fn(News)>,
}

/// Starts a watcher on a thread of its own.
pub fn start(
    scope: Scope,
    settings: &Settings,
    announce: impl Fn(News) + Send + 'static,
) -> io::Result<Handle> {
    let (handle, inbox) = Handle::new()?;
    let (settings, own) = (settings.clone(), handle.clone());
    let thread = std::thread::Builder::new().name("watcher".into());
    thread.spawn(move || Watcher::new(scope, &settings, own, Box::new(announce)).run(&inbox))?;
    Ok(handle)
}

/// The sources that a watcher with this process's rights would have.
pub fn probe() -> Vec<Source> {
    Feed::open(Scope::Node).sources().since(Losses::default())
}

fn context(settings: &Settings) -> Arc<Context> {
    Arc::new(Context { site: Site::new(settings), patterns: settings.patterns.clone() })
}

impl Watcher {
    fn new(scope: Scope, settings: &Settings, handle: Handle, announce: Box<dyn Fn(News)>) -> Self {
        let (clock, pid, context) = (Steady::set(), std::process::id(), context(settings));
        let (began_us, feed, host) = (clock.now(), Feed::open(scope), context.site.host.clone());
        let setup = Setup {
            scope,
            settings: settings.agent.clone(),
            host,
            node: node::describe(),
            pid,
            sources: feed.sources(),
        };
        Self {
            tracker: Tracker::new(setup, began_us),
            scope,
            context,
            node: proc::namespace(pid, "uts"),
            clock,
            began_us,
            reception: feed.reception(),
            feed,
            reader: Reader::default(),
            next_look_us: 0,
            wait: Wait::default(),
            pool: BlockingPool::default(),
            handle,
            announce,
        }
    }

    fn run(mut self, inbox: &mpsc::Receiver<Message>) {
        self.look();
        loop {
            let messages: Vec<Message> = inbox.try_iter().collect();
            let (lost, events) = (self.feed.losses.exits, self.feed.drain());
            if self.feed.losses.exits > lost {
                self.next_look_us = self.next_look_us.min(self.clock.now() + AFTER_LOSS_US);
            }
            self.tell_reception();
            events.into_iter().for_each(|(at_ns, event)| self.on_kernel_event(self.clock.at(at_ns), event));
            messages.into_iter().for_each(|message| self.on_message(message));
            if self.clock.now() >= self.next_look_us {
                self.look();
            }
            self.follow_wall_clock();
            self.tell(Event::Tick);
            self.feed.switch(self.wait.wants_peaks, self.wait.wants_mappings);
            self.tell_reception();
            self.sleep();
        }
    }

    /// Tells the tracker, and does what it wants done.
    fn tell(&mut self, event: Event) {
        for effect in self.tracker.handle(event, self.clock.now()) {
            match effect {
                Effect::Task { lane, task } => {
                    let (refusal, context, handle) =
                        (task.refusal(), self.context.clone(), self.handle.clone());
                    if !self.pool.run(lane, move || handle.send(tasks::run(task, &context))) {
                        self.handle.send(refusal);
                    }
                }
                Effect::Read { launch, read } => self
                    .reader
                    .read(read)
                    .into_iter()
                    .for_each(|reading| self.tell(Event::Reading { launch, reading })),
                Effect::Announce(news) => (self.announce)(news),
                Effect::Wait(wait) => self.wait = wait,
            }
        }
    }

    fn tell_reception(&mut self) {
        if std::mem::replace(&mut self.reception, self.feed.reception()) != self.reception {
            self.tell(Event::Reception(self.reception));
        }
    }

    fn on_message(&mut self, message: Message) {
        match message {
            Message::Event(event) => {
                if let Event::Settings(settings) = &event {
                    self.context = context(settings);
                }
                // A prefix that has ended since it was identified would never leave its launch.
                let prefix = if let Event::PrefixAttached { pid, .. } = event { Some(pid) } else { None };
                self.tell(event);
                prefix
                    .filter(|&pid| !self.find(pid))
                    .into_iter()
                    .for_each(|pid| self.tell(Event::Gone { pid }));
            }
            Message::CollectorClock { base_us, error_us } => {
                self.tell(Event::CollectorClock { offset_us: self.clock.base_us - base_us, error_us })
            }
            Message::Look(look) => look(&self.tracker),
        }
    }

    fn on_kernel_event(&mut self, at_us: i64, event: KernelEvent) {
        let event = match event {
            KernelEvent::Change(change) => return self.on_change(at_us, change),
            KernelEvent::Signal(signal) if self.tracker.may_follow(signal.target_tid) => {
                // `kill` is gone by now more often than not, and then taskstats names it.
                let running = || proc::status(signal.sender_pid).map(|status| (status.name, status.uid));
                let ended = || {
                    self.feed.exit_stats.get(&signal.sender_pid).map(|stats| (stats.name.clone(), stats.uid))
                };
                let sender = (signal.code <= 0).then(|| running().or_else(ended)).flatten();
                Event::Signal { at_us, signal, sender }
            }
            KernelEvent::Signal(_) => return,
            KernelEvent::Muted(tid) => Event::Muted { tid },
            KernelEvent::Mapping(pid, mapping) => Event::Mapping { pid, mapping },
            KernelEvent::Log(entry) => match *entry {
                Entry::Kill(kill) => {
                    let usage = self.tracker.cgroup_of(kill.pid).and_then(|cgroup| cgroup.usage());
                    Event::OomKill { at_us, kill: kill.into(), usage }
                }
                Entry::Machine { kind, pid, severe, text } => {
                    Event::Machine(MachineEvent { at_us, kind, pid, severe, text })
                }
            },
        };
        self.tell(event);
    }

    fn on_change(&mut self, at_us: i64, change: Change) {
        let event = match change {
            Change::Fork { parent, pid } => Event::Fork { at_us, parent, pid },
            Change::Thread { pid, tid } => Event::Thread { pid, tid },
            Change::User { pid, uid } => Event::User { pid, uid },
            Change::Exec { pid } if self.scope != Scope::Node || self.tracker.follows(pid) => {
                Event::Exec { at_us, pid }
            }
            Change::Exec { pid } => match self.is_on_this_node(pid) {
                Some(false) => Event::Gone { pid },
                Some(true) if !self.tracker.knows(pid) => {
                    self.find(pid);
                    return;
                }
                // One that has gone already may be a job that failed at once.
                _ => Event::Exec { at_us, pid },
            },
            Change::Exit { pid, tid, status } => {
                Event::Exit { at_us, pid, tid, status, stats: self.feed.exit_stats.remove(&tid) }
            }
        };
        match event {
            Event::Exec { pid, .. } | Event::Gone { pid } | Event::Exit { tid: pid, .. } => {
                self.reader.forget(pid)
            }
            _ => {}
        }
        self.tell(event);
    }

    fn is_on_this_node(&self, pid: u32) -> Option<bool> {
        Some(self.scope != Scope::Node || Some(proc::namespace(pid, "uts")?) == self.node)
    }

    /// Tells the tracker of a process as `/proc` shows it. False if it has gone, or is a zombie or a kernel thread.
    fn find(&mut self, pid: u32) -> bool {
        let Some(status) = proc::status(pid).filter(|status| status.peak_rss_bytes.is_some()) else {
            return false;
        };
        // The poller sees no thread end.
        let threads = if self.feed.poller.is_none() { proc::threads(pid) } else { Vec::new() };
        self.tell(Event::Found { pid, parent: status.parent, threads });
        true
    }

    /// Compares the tracker's processes with `/proc`: at the start, after lost events, and often if there are none.
    fn look(&mut self) {
        let now = self.clock.now();
        let (mut pids, age_us) = match self.scope {
            Scope::Node => (proc::processes(), 0),
            Scope::Prefix(root) | Scope::Rank(root) => (proc::family(root), now - self.began_us),
        };
        let present: HashSet<u32> = pids.iter().copied().collect();
        pids.retain(|&pid| self.tracker.follows(pid) || self.is_on_this_node(pid) == Some(true));
        if let Some(poller) = &mut self.feed.poller {
            let mut changes = Vec::new();
            poller.look(&pids, |change| changes.push(change));
            changes.into_iter().for_each(|change| self.on_change(now, change));
            let shortest_us = if self.scope == Scope::Node { 250 } else { 15 } * MILLISECOND;
            self.next_look_us = now + (age_us / 20).clamp(shortest_us, 2 * SECOND);
            return;
        }
        self.next_look_us = i64::MAX;
        let is_gone = |pid: &u32| !present.contains(pid) && proc::status(*pid).is_none();
        for pid in self.tracker.pids().filter(is_gone).collect::<Vec<u32>>() {
            self.reader.forget(pid);
            self.tell(Event::Gone { pid });
        }
        pids.into_iter().for_each(|pid| _ = self.find(pid));
    }

    /// Follows a step of the wall clock, which is safe while nothing is in flight.
    fn follow_wall_clock(&mut self) {
        let step_us = if self.tracker.is_idle() { Steady::set().base_us - self.clock.base_us } else { 0 };
        if step_us.abs() > SECOND {
            (self.clock.base_us, self.began_us) = (self.clock.base_us + step_us, self.began_us + step_us);
            self.next_look_us = self.next_look_us.saturating_add(step_us);
            self.tell(Event::ClockStepped(step_us));
        }
    }

    fn sleep(&mut self) {
        let is_behind = self.feed.holds_events() && !self.wait.batches;
        let until_us = if is_behind { 0 } else { self.wait.until_us.min(self.next_look_us) };
        let patience =
            Duration::from_micros(until_us.saturating_sub(self.clock.now()).clamp(0, 3600 * SECOND) as u64);
        let sources = self.feed.fds(!self.wait.batches);
        let mut fds = vec![PollFd::new(&*self.handle.waker, PollFlags::IN)];
        fds.extend(sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
        // An interruption only means an early turn of the loop.
        let _ = poll(&mut fds, Timespec::try_from(patience).ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&*self.handle.waker, &mut [0; 8]);
        }
    }
}
