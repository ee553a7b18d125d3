//! The signals that one process has been sent: by whom, and which fault was the fatal one.

use firstfault_record::{SenderRole, Sent};
use libc::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGTERM, SIGXCPU};

use crate::clock::SECOND;
use crate::unwind::Capture;

/// `si_code` of a signal that the kernel sends for no fault of an instruction's.
pub const SI_KERNEL: i32 = 128;
/// A process that outlives a request to stop by this long has handled it. LSF allows ten minutes.
const STOP_LASTS_US: i64 = 660 * SECOND;
/// A crash handler is done within this time, unless it ends in the fault's own signal.
const HANDLER_US: i64 = 10 * SECOND;
/// A process that has survived more faults than this uses them on purpose, as a JVM does.
const FEW_FAULTS: u32 = 2;

pub struct Fault {
    pub at_us: i64,
    pub signal: i32,
    pub code: i32,
    pub capture: Option<Capture>,
}

/// What one process has been sent.
#[derive(Default)]
pub struct Received {
    /// The latest of each signal.
    sent: Vec<Sent>,
    stop: Option<Sent>,
    faults: u32,
    fault: Option<Box<Fault>>,
    abort: Option<Box<Fault>>,
}

pub fn is_request_to_stop(signal: i32) -> bool {
    matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGKILL | SIGTERM | SIGXCPU)
}

impl Received {
    pub fn add(&mut self, sent: Sent) {
        let outside = !matches!(sent.role, SenderRole::Itself | SenderRole::Kernel) || sent.signal == SIGXCPU;
        let fresh = self.stop.as_ref().is_none_or(|stop| sent.at_us - stop.at_us > STOP_LASTS_US);
        if is_request_to_stop(sent.signal) && outside && fresh {
            self.stop = Some(sent.clone());
        }
        // A handler that re-raises a signal does not become its sender, and the first SIGKILL kills.
        let echo = sent.role == SenderRole::Itself || sent.signal == SIGKILL;
        match self.sent.iter_mut().find(|known| known.signal == sent.signal) {
            Some(known) if echo && sent.at_us - known.at_us < HANDLER_US => {}
            Some(known) => *known = sent,
            None => self.sent.push(sent),
        }
    }

    pub fn add_fault(&mut self, fault: Fault) {
        // With no stack left for the handler, the kernel follows an overflow with a second SIGSEGV.
        let follows = |earlier: &Fault| fault.at_us - earlier.at_us < SECOND / 10;
        if !(fault.signal == SIGSEGV && fault.code == SI_KERNEL && self.fault.as_deref().is_some_and(follows))
        {
            self.faults = self.faults.saturating_add(1);
            self.fault = Some(Box::new(fault));
        }
    }

    /// The first is the program's; a handler's re-raise has a stack of its own.
    pub fn add_abort(&mut self, abort: Fault) {
        let earlier = self.abort.take().filter(|earlier| abort.at_us - earlier.at_us < HANDLER_US);
        self.abort = earlier.or(Some(abort.into()));
    }

    pub fn faults_on_purpose(&self) -> bool {
        self.faults > FEW_FAULTS
    }

    pub fn sender_of(&self, signal: Option<i32>) -> Option<Sent> {
        self.sent.iter().find(|sent| Some(sent.signal) == signal).cloned()
    }

    /// The request to stop that can have led to an end at `at_us` by `signal`.
    pub fn stop_before(&self, at_us: i64, signal: Option<i32>) -> Option<Sent> {
        // A SIGKILL that did not kill came when the process was ending anyway.
        let had_effect = |stop: &Sent| stop.signal != SIGKILL || signal == Some(SIGKILL);
        self.stop.clone().filter(|stop| at_us - stop.at_us <= STOP_LASTS_US && had_effect(stop))
    }

    /// The fault that the process died of. Runtimes turn one into an abort or an exit code, and a
    /// teardown can cut its handler short.
    pub fn fatal_fault(self, status: Option<i32>, at_us: i64) -> Option<Fault> {
        let status = status.filter(|&status| status != 0)?;
        let signal = status & 0x7f;
        let sent_by_another =
            self.sender_of(Some(signal)).is_some_and(|sent| sent.role == SenderRole::Outside);
        let fatal = |fault: &Fault| {
            (fault.signal == signal && !sent_by_another)
                || (self.faults <= FEW_FAULTS && at_us - fault.at_us < HANDLER_US)
        };
        let abort =
            self.abort.filter(|abort| signal == SIGABRT || (signal != 0 && at_us - abort.at_us < HANDLER_US));
        self.fault.filter(|fault| fatal(fault)).or(abort).map(|fault| *fault)
    }

    /// Relabels the kernel's SIGKILL, once the OOM killer has owned up to it.
    pub fn blame_oom_killer(&mut self) {
        self.sent.iter_mut().for_each(blame_oom_killer);
    }
}

pub fn blame_oom_killer(sent: &mut Sent) {
    if sent.signal == SIGKILL && sent.role == SenderRole::Kernel {
        sent.role = SenderRole::OomKiller;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_faults(count: u32) -> Received {
        let mut received = Received::default();
        (0..count).for_each(|n| {
            received.add_fault(Fault { at_us: i64::from(n), signal: SIGSEGV, code: 1, capture: None })
        });
        received
    }

    #[test]
    fn a_fault_counts_only_if_the_process_dies_of_it() {
        let counts = |faults, status| after_faults(faults).fatal_fault(Some(status), SECOND).is_some();
        assert!(counts(1, SIGSEGV) && counts(500, SIGSEGV) && counts(1, 174 << 8) && counts(1, SIGKILL));
        assert!(!counts(1, 0) && !counts(500, 1 << 8) && !counts(500, SIGTERM));
        assert!(after_faults(1).fatal_fault(Some(1 << 8), 60 * SECOND).is_none());
    }

    #[test]
    fn a_re_raised_signal_keeps_its_first_sender() {
        let mut received = Received::default();
        for role in [SenderRole::Scheduler, SenderRole::Itself] {
            received.add(Sent { signal: SIGTERM, role, ..Sent::default() });
        }
        assert_eq!(received.sender_of(Some(SIGTERM)).unwrap().role, SenderRole::Scheduler);
        assert!(
            received.stop_before(SECOND, None).is_some()
                && received.stop_before(3600 * SECOND, None).is_none()
        );
    }
}
