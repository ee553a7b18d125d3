//! Which signals the kernel reports, and how a flood of them is shut out.
//!
//! Some healthy programs fault and resume all day: garbage collectors, or a JVM's null checks. A
//! thread that gets one kind of signal very often is filtered out in the kernel for a while, for
//! that kind alone, so it neither fills a ring nor keeps the agent busy.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{RingKind, SignalEvent, TraceEvent};

/// Signals that end a process by default, less the timers, `SIGIO` and the real-time signals, which
/// healthy programs take at high rates.
const FATAL: &str =
    "(sig < 14 || sig == 15 || sig == 16 || sig == 24 || sig == 25 || sig == 30 || sig == 31)";
/// `SIGABRT`, and `SIGILL`, `SIGTRAP`, `SIGBUS`, `SIGFPE` or `SIGSEGV` made by the kernel.
const FAULT: &str = "(sig == 6 || (code > 0 && (sig == 4 || sig == 5 || sig == 7 || sig == 8 || sig == 11)))";
const NOT_FAULT: &str =
    "(sig != 6 && (code <= 0 || (sig != 4 && sig != 5 && sig != 7 && sig != 8 && sig != 11)))";

const WINDOW: Duration = Duration::from_secs(1);
/// This many like signals to one thread within [`WINDOW`] are a flood.
const FLOOD: u32 = 50;
const MUTED_FOR: Duration = Duration::from_secs(10);
/// Keeps a filter below the kernel's limit of one page.
const MOST_MUTED: usize = 48;

/// The filter of one ring, in the kernel's event-filter language.
pub fn expression(kind: RingKind, floods: &Floods) -> Option<String> {
    let mut filter = match kind {
        RingKind::Signals => format!("{FATAL} && {NOT_FAULT}"),
        RingKind::Faults => FAULT.to_owned(),
        RingKind::Mappings => return None,
    };
    for (Stream { tid, signal, code }, _) in &floods.muted {
        filter += &format!(" && (pid != {tid} || sig != {signal} || code != {code})");
    }
    Some(filter)
}

/// One kind of signal to one thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    tid: u32,
    signal: i32,
    code: i32,
}

impl From<&SignalEvent> for Stream {
    fn from(event: &SignalEvent) -> Self {
        Self { tid: event.target_tid, signal: event.signal, code: event.code }
    }
}

/// The floods on one ring.
#[derive(Default)]
pub struct Floods {
    window_start: Option<Instant>,
    counts: HashMap<Stream, u32>,
    muted: Vec<(Stream, Instant)>,
}

impl Floods {
    /// Counts a ring's new events. If its filter must change, gives the threads that it newly mutes.
    pub fn update(&mut self, now: Instant, events: &[TraceEvent]) -> Option<Vec<TraceEvent>> {
        if self.window_start.is_none_or(|start| now - start > WINDOW) {
            self.window_start = Some(now);
            self.counts = HashMap::new();
        }
        let before = self.muted.len();
        self.muted.retain(|(_, since)| now - *since < MUTED_FOR);
        let (has_expired, mut newly_muted) = (self.muted.len() != before, Vec::new());
        for event in events {
            let TraceEvent::Signal(event) = event else { continue };
            let count = self.counts.entry(event.into()).or_default();
            *count += 1;
            if *count == FLOOD && self.muted.len() < MOST_MUTED {
                self.muted.push((event.into(), now));
                newly_muted.push(TraceEvent::Muted { at_ns: event.at_ns, tid: event.target_tid });
            }
        }
        (has_expired || !newly_muted.is_empty()).then_some(newly_muted)
    }

    /// The last fault seen of a muted thread is not its last fault, and must not pass for the place
    /// where it died.
    pub fn drop_captures(&self, events: &mut [TraceEvent]) {
        for event in events {
            if let TraceEvent::Signal(event) = event
                && self.muted.iter().any(|(stream, _)| *stream == Stream::from(&*event))
            {
                event.capture = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(target_tid: u32) -> TraceEvent {
        let (at_ns, sender_pid, capture) = (0, target_tid, None);
        let event =
            SignalEvent { at_ns, signal: 11, code: 2, sender_pid, target_tid, delivered: true, capture };
        TraceEvent::Signal(event)
    }

    #[test]
    fn a_flooding_thread_is_muted_for_a_while() {
        let (mut floods, now) = (Floods::default(), Instant::now());
        assert_eq!(
            floods.update(now, &vec![fault(7); 60]),
            Some(vec![TraceEvent::Muted { at_ns: 0, tid: 7 }])
        );
        assert!(
            expression(RingKind::Faults, &floods).unwrap().ends_with("(pid != 7 || sig != 11 || code != 2)")
        );
        assert_eq!(floods.update(now + MUTED_FOR, &[]), Some(vec![]));
        assert_eq!(expression(RingKind::Faults, &floods).unwrap(), FAULT);
    }

    #[test]
    fn many_ranks_that_crash_once_are_no_flood() {
        assert_eq!(Floods::default().update(Instant::now(), &(0..500).map(fault).collect::<Vec<_>>()), None);
    }

    #[test]
    fn the_longest_filter_fits_a_page() {
        let mut floods = Floods::default();
        let events: Vec<_> = (0..10_000).map(|count| fault(4_000_000 + count % 100)).collect();
        floods.update(Instant::now(), &events);
        assert_eq!(floods.muted.len(), MOST_MUTED);
        assert!(expression(RingKind::Signals, &floods).unwrap().len() < 4096);
    }
}
