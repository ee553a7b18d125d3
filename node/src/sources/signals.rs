//! Who sent each signal, and where each fault was: the kernel's `signal:signal_generate`
//! tracepoint, read through perf rings.
//!
//! Each CPU has a ring for faults, which carry registers and stack, and one for all other signals,
//! so that neither kind can crowd out the other. A third, while mappings are followed, tells which
//! file an address is in: the process is usually gone before its `maps` could be read.
//!
//! The rings take at most 1.2 MiB with up to eight CPUs, and 156 KiB for each CPU beyond.

mod filter;
mod parse;
mod ring;
mod tracefs;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::unwind::{Capture, Mapping};
use filter::Floods;
pub use parse::{Layout, RingKind, parse_records};
use ring::Ring;

/// One thing that the kernel reported. Times are `CLOCK_MONOTONIC`.
#[derive(Clone, Debug, PartialEq)]
pub enum TraceEvent {
    Signal(SignalEvent),
    /// A process mapped code, or a file that it shares.
    Mapping {
        at_ns: u64,
        pid: u32,
        mapping: Mapping,
    },
    /// A thread gets one kind of signal so often that the kind goes unreported for a while.
    Muted {
        at_ns: u64,
        tid: u32,
    },
    /// A ring was full: one of signals, or else one of mappings. The count is rough.
    Lost {
        signals: bool,
        count: u64,
    },
}

/// A signal that can end a process, as it was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct SignalEvent {
    pub at_ns: u64,
    pub signal: i32,
    /// `si_code`: positive when the kernel made the signal.
    pub code: i32,
    /// The process that was running, which for a signal made by the kernel may be a bystander.
    pub sender_pid: u32,
    pub target_tid: u32,
    /// The target was not ignoring it.
    pub delivered: bool,
    /// The target's state, for a fault or an `abort`.
    pub capture: Option<Capture>,
}

/// The tracepoint, open on every CPU.
pub struct SignalTrace {
    layout: Layout,
    cpus: Vec<u32>,
    /// Stands for all rings, so that the caller's poll does not grow with the CPUs.
    epoll: Epoll,
    signals: Vec<(Ring, Floods)>,
    mappings: Vec<Ring>,
    /// What was left in rings that have been closed.
    pending: Vec<TraceEvent>,
}

impl SignalTrace {
    /// Starts watching. The error says what the kernel or the caller lacks.
    pub fn open() -> io::Result<Self> {
        let mut trace = Self {
            layout: tracefs::layout()?,
            cpus: online_cpus()?,
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            signals: Vec::new(),
            mappings: Vec::new(),
            pending: Vec::new(),
        };
        for &cpu in &trace.cpus {
            for kind in [RingKind::Signals, RingKind::Faults] {
                let floods = Floods::default();
                let ring = trace.open_ring(kind, cpu, &floods)?;
                trace.signals.push((ring, floods));
            }
        }
        Ok(trace)
    }

    /// Readable at once on a signal, and when a ring of mappings is a quarter full. Polling uses
    /// the readiness up, so call [`Self::drain`] every time.
    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.epoll.0.as_fd()]
    }

    /// Turns [`TraceEvent::Mapping`] on or off. A failure shows as lost mappings.
    pub fn follow_mappings(&mut self, on: bool) {
        if !on {
            // Closed, not disabled: while such an event exists, every mmap on the node pays for it.
            for mut ring in self.mappings.drain(..) {
                ring.read(&self.layout, &mut self.pending);
            }
        } else if self.mappings.is_empty() {
            let open = |&cpu| self.open_ring(RingKind::Mappings, cpu, &Floods::default());
            match self.cpus.iter().map(open).collect() {
                Ok(rings) => self.mappings = rings,
                Err(_) => self.pending.push(TraceEvent::Lost { signals: false, count: 1 }),
            }
        }
    }

    /// Appends all that has happened since the last call: losses first, the rest in time order.
    pub fn drain(&mut self, out: &mut Vec<TraceEvent>) {
        let first = out.len();
        out.append(&mut self.pending);
        let now = Instant::now();
        for index in 0..self.signals.len() {
            let from = out.len();
            let (ring, floods) = &mut self.signals[index];
            ring.read(&self.layout, out);
            if let Some(newly_muted) = floods.update(now, &out[from..]) {
                out.extend(newly_muted);
                self.refilter(index, out);
            }
            self.signals[index].1.drop_captures(&mut out[from..]);
        }
        // Read last, so that no fault is seen before the mapping that it is in.
        for ring in &mut self.mappings {
            ring.read(&self.layout, out);
        }
        out[first..].sort_by_key(|event| match event {
            TraceEvent::Signal(signal) => signal.at_ns,
            TraceEvent::Mapping { at_ns, .. } | TraceEvent::Muted { at_ns, .. } => *at_ns,
            TraceEvent::Lost { .. } => 0,
        });
    }

    /// The kernel sets an event's filter only once, so a new filter takes a new ring. If that
    /// cannot be opened, the old one serves on.
    fn refilter(&mut self, index: usize, out: &mut Vec<TraceEvent>) {
        let (old, floods) = &self.signals[index];
        if let Ok(new) = self.open_ring(old.kind, old.cpu, floods) {
            std::mem::replace(&mut self.signals[index].0, new).read(&self.layout, out);
        }
    }

    fn open_ring(&self, kind: RingKind, cpu: u32, floods: &Floods) -> io::Result<Ring> {
        let filter = filter::expression(kind, floods);
        let ring = Ring::open(kind, cpu, self.cpus.len(), self.layout.id, filter.as_deref())?;
        self.epoll.add(&ring, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        Ok(ring)
    }
}

fn online_cpus() -> io::Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/online";
    let list = std::fs::read_to_string(PATH)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot read {PATH}: {error}")))?;
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.parse::<u32>(), last.parse()) {
            (Ok(first), Ok(last)) => cpus.extend(first..=last),
            _ => return Err(io::Error::other(format!("{PATH} is not a list of CPUs: {list:?}"))),
        }
    }
    Ok(cpus)
}
