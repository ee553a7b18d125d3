//! Opens whichever kernel sources can be had, and merges their events into one order.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;

use firstfault_record::{Coverage, Source, SourceKind};

use super::Scope;
use crate::clock;
use crate::sources::connector::{Change, Connector};
use crate::sources::kmsg::{Entry, KernelLog};
use crate::sources::poller::Poller;
use crate::sources::signals::{SignalEvent, SignalTrace, TraceEvent};
use crate::sources::taskstats::{LastWords, Taskstats};
use crate::unwind::Mapping;

/// Last words whose exit event was lost are dropped once this many have gathered.
const MOST_LAST_WORDS: usize = 16_384;

pub(super) enum Event {
    Change(Change),
    Signal(Box<SignalEvent>),
    /// Some signals to this thread go unreported for a while.
    Muted(u32),
    Mapping(u32, Box<Mapping>),
    Log(Box<Entry>),
}

/// Events that the kernel has dropped since the watch began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Losses {
    pub exits: u64,
    pub peaks: u64,
    pub signals: u64,
    pub log: u64,
    pub mappings: u64,
}

/// Each source, or why it is missing.
pub(super) struct Feed {
    connector: Result<Connector, String>,
    pub poller: Option<Poller>,
    /// Open only while it is of use, since it costs every exit on the node.
    taskstats: Result<Option<Taskstats>, String>,
    trace: Result<SignalTrace, String>,
    log: Result<KernelLog, String>,
    pub following_mappings: bool,
    pub last_words: HashMap<u32, LastWords>,
    pub losses: Losses,
    /// Events newer than the last drain's start; their causes may still be on their way.
    held: Vec<(u64, Event)>,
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
            last_words: HashMap::new(),
            losses: Losses::default(),
            held: Vec::new(),
        }
    }

    pub(super) fn has_log(&self) -> bool {
        self.log.is_ok()
    }

    pub(super) fn has_signals(&self) -> bool {
        self.trace.is_ok()
    }

    /// Whether taskstats could be had, but is closed for now.
    pub(super) fn rests_from_peaks(&self) -> bool {
        matches!(self.taskstats, Ok(None))
    }

    /// Turns the sources that cost the whole node something on or off.
    pub(super) fn attend(&mut self, peaks: bool, mappings: bool) {
        if let Ok(taskstats) = &mut self.taskstats
            && taskstats.is_some() != peaks
        {
            *taskstats = peaks.then(Taskstats::open).and_then(Result::ok);
            self.last_words = HashMap::new();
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
    pub(super) fn drain(&mut self) -> Vec<(u64, Event)> {
        let horizon = clock::monotonic_us() as u64 * 1000;
        let mut events = std::mem::take(&mut self.held);
        if let Ok(connector) = &mut self.connector {
            self.losses.exits += connector.drain(|at_ns, change| events.push((at_ns, Event::Change(change))));
        }
        if let Some(poller) = &mut self.poller {
            poller.reap(|change| events.push((horizon, Event::Change(change))));
        }
        if let Ok(Some(taskstats)) = &self.taskstats {
            if self.last_words.len() > MOST_LAST_WORDS {
                self.last_words = HashMap::new();
            }
            self.losses.peaks +=
                u64::from(taskstats.drain(|words| drop(self.last_words.insert(words.tid, words))));
        }
        let mut traced = Vec::new();
        if let Ok(trace) = &mut self.trace {
            trace.drain(&mut traced);
        }
        for event in traced {
            match event {
                TraceEvent::Signal(signal) => events.push((signal.at_ns, Event::Signal(signal.into()))),
                TraceEvent::Mapping { at_ns, pid, mapping } => {
                    events.push((at_ns, Event::Mapping(pid, mapping.into())))
                }
                TraceEvent::Muted { at_ns, tid } => events.push((at_ns, Event::Muted(tid))),
                TraceEvent::Lost { signals: true, count } => self.losses.signals += count,
                TraceEvent::Lost { count, .. } => self.losses.mappings += count,
            }
        }
        if let Ok(log) = &mut self.log {
            // The log's own clock drifts from the others, so its entries are stamped on arrival.
            self.losses.log += log.drain(|entry| events.push((horizon, Event::Log(entry.into()))));
        }
        events.sort_by_key(|(at_ns, _)| *at_ns);
        // In a time namespace the kernel's stamps can be far ahead of ours; those must not wait.
        let early = events.partition_point(|(at_ns, _)| *at_ns <= horizon);
        if events.get(early).is_some_and(|(at_ns, _)| at_ns - horizon < 1_000_000_000) {
            self.held = events.split_off(early);
        }
        events
    }

    /// How well each source has been watched since the losses stood at `before`.
    pub(super) fn sources(&self, before: Losses) -> Vec<Source> {
        let source = |kind, missing: Option<&String>, lost_events: u64| {
            let (coverage, note) = match missing {
                Some(why) => (Coverage::Missing, Some(why.clone())),
                None if lost_events > 0 => {
                    (Coverage::Partial, Some(format!("the kernel dropped {lost_events} events")))
                }
                None => (Coverage::Full, None),
            };
            Source { kind, coverage, lost_events, note }
        };
        let mut exits =
            source(SourceKind::Exits, self.connector.as_ref().err(), self.losses.exits - before.exits);
        if self.poller.is_some() {
            exits.coverage = Coverage::Partial;
            exits.note = exits.note.map(|why| format!("processes were polled ({why})"));
        }
        vec![
            exits,
            source(SourceKind::Peaks, self.taskstats.as_ref().err(), self.losses.peaks - before.peaks),
            source(SourceKind::Signals, self.trace.as_ref().err(), self.losses.signals - before.signals),
            source(SourceKind::KernelLog, self.log.as_ref().err(), self.losses.log - before.log),
        ]
    }
}
