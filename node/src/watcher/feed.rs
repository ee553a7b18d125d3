//! Opens whichever kernel sources can be had, and merges their events into one order.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;

use crate::clock;
use crate::probes::coverage::{Losses, Reception, Sources};
use crate::sources::connector::{Change, Connector};
use crate::sources::kmsg::{Entry, KernelLog};
use crate::sources::poller::Poller;
use crate::sources::signals::{SignalEvent, SignalTrace, TraceEvent};
use crate::sources::taskstats::{ExitStats, Taskstats};
use crate::tracker::Scope;
use crate::unwind::Mapping;

/// Statistics whose exit event was lost are dropped once this many have gathered.
const MOST_EXIT_STATS: usize = 16_384;

pub(super) enum KernelEvent {
    Change(Change),
    Signal(Box<SignalEvent>),
    /// Some signals to this thread go unreported for a while.
    Muted(u32),
    Mapping(u32, Box<Mapping>),
    Log(Box<Entry>),
}

/// Each source, or why it is missing.
pub(super) struct Feed {
    connector: Result<Connector, String>,
    pub poller: Option<Poller>,
    /// Open only while it is of use, since it costs every exit on the node.
    taskstats: Result<Option<Taskstats>, String>,
    trace: Result<SignalTrace, String>,
    log: Result<KernelLog, String>,
    following_mappings: bool,
    pub exit_stats: HashMap<u32, ExitStats>,
    pub losses: Losses,
    /// Events newer than the last drain's start; their causes may still be on their way.
    held: Vec<(u64, KernelEvent)>,
}

fn open<T>(wanted: bool, what: &str, open: impl FnOnce() -> std::io::Result<T>) -> Result<T, String> {
    match wanted {
        true => open().map_err(|error| format!("{what}: {error}")),
        false => Err("no agent watched this node".to_owned()),
    }
}

impl Feed {
    pub(super) fn open(scope: Scope) -> Self {
        // A node's many per-rank prefixes must not each listen to the whole machine.
        let listen = !matches!(scope, Scope::Rank(_));
        let connector = open(listen, "process connector", Connector::open);
        Self {
            poller: connector.is_err().then(Poller::default),
            connector,
            taskstats: open(listen, "taskstats", Taskstats::open).map(|_| None),
            trace: open(scope == Scope::Node, "signal tracepoint", SignalTrace::open),
            log: open(listen, "/dev/kmsg", KernelLog::open),
            following_mappings: false,
            exit_stats: HashMap::new(),
            losses: Losses::default(),
            held: Vec::new(),
        }
    }

    /// Turns the sources that cost the whole node something on or off.
    pub(super) fn switch(&mut self, peaks: bool, mappings: bool) {
        if let Ok(taskstats) = &mut self.taskstats
            && taskstats.is_some() != peaks
        {
            *taskstats = peaks.then(Taskstats::open).and_then(Result::ok);
            self.exit_stats = HashMap::new();
        }
        if let Ok(trace) = &mut self.trace
            && self.following_mappings != mappings
        {
            trace.follow_mappings(mappings);
            self.following_mappings = mappings;
        }
    }

    /// What to wait for. Taskstats needs no wake-up of its own: an exit event follows each message.
    pub(super) fn fds(&self, with_processes: bool) -> Vec<BorrowedFd<'_>> {
        let mut fds = self.trace.as_ref().map(SignalTrace::fds).unwrap_or_default();
        fds.extend(self.log.as_ref().map(KernelLog::fd));
        fds.extend(self.connector.as_ref().ok().filter(|_| with_processes).map(Connector::fd));
        fds.extend(self.poller.iter().flat_map(Poller::fds));
        fds
    }

    pub(super) fn holds_events(&self) -> bool {
        !self.held.is_empty()
    }

    /// All that happened before this call, oldest first, with monotonic nanoseconds.
    ///
    /// The sources are read one after another, so a later one can hold an event whose cause an
    /// earlier one has not given yet. Such events are newer than the start of the call, and wait.
    pub(super) fn drain(&mut self) -> Vec<(u64, KernelEvent)> {
        let horizon = clock::monotonic_us() as u64 * 1000;
        let mut events = std::mem::take(&mut self.held);
        if let Ok(connector) = &mut self.connector {
            self.losses.exits +=
                connector.drain(|at_ns, change| events.push((at_ns, KernelEvent::Change(change))));
        }
        if let Some(poller) = &mut self.poller {
            poller.reap(|change| events.push((horizon, KernelEvent::Change(change))));
        }
        if let Ok(Some(taskstats)) = &self.taskstats {
            if self.exit_stats.len() > MOST_EXIT_STATS {
                self.exit_stats = HashMap::new();
            }
            self.losses.peaks +=
                u64::from(taskstats.drain(|stats| drop(self.exit_stats.insert(stats.tid, stats))));
        }
        let mut traced = Vec::new();
        if let Ok(trace) = &mut self.trace {
            trace.drain(&mut traced);
        }
        for event in traced {
            match event {
                TraceEvent::Signal(signal) => events.push((signal.at_ns, KernelEvent::Signal(signal.into()))),
                TraceEvent::Mapping { at_ns, pid, mapping } => {
                    events.push((at_ns, KernelEvent::Mapping(pid, mapping.into())))
                }
                TraceEvent::Muted { at_ns, tid } => events.push((at_ns, KernelEvent::Muted(tid))),
                TraceEvent::Lost { signals: true, count } => self.losses.signals += count,
                TraceEvent::Lost { count, .. } => self.losses.mappings += count,
            }
        }
        if let Ok(log) = &mut self.log {
            // The log's own clock drifts from the others, so its entries are stamped on arrival.
            self.losses.log += log.drain(|entry| events.push((horizon, KernelEvent::Log(entry.into()))));
        }
        events.sort_by_key(|(at_ns, _)| *at_ns);
        // In a time namespace the kernel's stamps can be far ahead of ours; those must not wait.
        let early = events.partition_point(|(at_ns, _)| *at_ns <= horizon);
        if events.get(early).is_some_and(|(at_ns, _)| at_ns - horizon < 1_000_000_000) {
            self.held = events.split_off(early);
        }
        events
    }

    pub(super) fn reception(&self) -> Reception {
        let peaks_are_off = matches!(self.taskstats, Ok(None));
        Reception { losses: self.losses, peaks_are_off, follows_mappings: self.following_mappings }
    }

    pub(super) fn sources(&self) -> Sources {
        Sources {
            no_exits: self.connector.as_ref().err().cloned(),
            no_peaks: self.taskstats.as_ref().err().cloned(),
            no_signals: self.trace.as_ref().err().cloned(),
            no_log: self.log.as_ref().err().cloned(),
            reception: self.reception(),
        }
    }
}
