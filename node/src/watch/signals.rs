//! The signals that a launch's processes get: who sent each, and which fault was the fatal one.

use firstfault_diagnosis::signals::is_crash;
use firstfault_record::{SenderRole, Sent, Stop};
use libc::{SIGABRT, SIGBUS, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

use super::Watcher;
use super::launch::Lapse;
use super::table::Place;
use crate::clock::SECOND;
use crate::identity::{self, launchers};
use crate::sources::proc;
use crate::sources::signals::SignalEvent;
use crate::unwind::Capture;

/// `si_code` of a signal that the kernel sends for no fault of an instruction's.
const SI_KERNEL: i32 = 128;
/// A process that outlives a request to stop by this long has handled it. LSF allows ten minutes.
const STOP_LASTS_US: i64 = 660 * SECOND;
/// A crash handler is done within this time, unless it ends in the fault's own signal.
const HANDLER_US: i64 = 10 * SECOND;
/// A process that has survived more faults than this uses them on purpose, as a JVM does.
const FEW_FAULTS: u32 = 2;

pub(super) struct Fault {
    pub at_us: i64,
    pub signal: i32,
    pub code: i32,
    pub capture: Option<Capture>,
}

/// What one process has been sent.
#[derive(Default)]
pub(super) struct Received {
    /// The latest of each signal.
    sent: Vec<Sent>,
    stop: Option<Sent>,
    faults: u32,
    fault: Option<Box<Fault>>,
    abort: Option<Box<Fault>>,
}

fn is_request_to_stop(signal: i32) -> bool {
    matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGKILL | SIGTERM | SIGXCPU)
}

impl Received {
    fn add(&mut self, sent: Sent) {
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

    fn add_fault(&mut self, fault: Fault) {
        // With no stack left for the handler, the kernel follows an overflow with a second SIGSEGV.
        let follows = |earlier: &Fault| fault.at_us - earlier.at_us < SECOND / 10;
        if !(fault.signal == SIGSEGV && fault.code == SI_KERNEL && self.fault.as_deref().is_some_and(follows))
        {
            self.faults = self.faults.saturating_add(1);
            self.fault = Some(Box::new(fault));
        }
    }

    pub(super) fn sender_of(&self, signal: Option<i32>) -> Option<Sent> {
        self.sent.iter().find(|sent| Some(sent.signal) == signal).cloned()
    }

    /// The request to stop that can have led to an end at `at_us` by `signal`.
    pub(super) fn stop_before(&self, at_us: i64, signal: Option<i32>) -> Option<Sent> {
        // A SIGKILL that did not kill came when the process was ending anyway.
        let had_effect = |stop: &Sent| stop.signal != SIGKILL || signal == Some(SIGKILL);
        self.stop.clone().filter(|stop| at_us - stop.at_us <= STOP_LASTS_US && had_effect(stop))
    }

    /// The fault that the process died of. Runtimes turn one into an abort or an exit code, and a
    /// teardown can cut its handler short.
    pub(super) fn fatal_fault(self, status: Option<i32>, at_us: i64) -> Option<Fault> {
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
    pub(super) fn blame_oom_killer(&mut self) {
        self.sent.iter_mut().for_each(blame_oom_killer);
    }
}

pub(super) fn blame_oom_killer(sent: &mut Sent) {
    if sent.signal == SIGKILL && sent.role == SenderRole::Kernel {
        sent.role = SenderRole::OomKiller;
    }
}

impl Watcher {
    pub(super) fn on_signal(&mut self, at_us: i64, event: SignalEvent) {
        let pid = self.table.process_of(event.target_tid);
        let Some(process) = self.table.processes.get(&pid) else { return };
        let place = process.place;
        if !event.delivered || (place.is_none() && !self.table.is_pending(pid)) {
            return;
        }
        let sent = self.describe_sender(at_us, &event, pid, place);
        if let Some(place) = place {
            self.note_stop(pid, place, &sent);
        }
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        let fault = Fault { at_us, signal: event.signal, code: event.code, capture: event.capture };
        let is_fault = event.code > 0 && is_crash(event.signal);
        if is_fault {
            process.received.add_fault(fault);
        } else if event.signal == SIGABRT && event.sender_pid == pid {
            // The first is the program's; a handler's re-raise has a stack of its own.
            let recent = |abort: &Fault| at_us - abort.at_us < HANDLER_US;
            process.received.abort =
                process.received.abort.take().filter(|abort| recent(abort)).or(Some(fault.into()));
        }
        process.received.add(sent);
        if is_fault && process.received.faults <= FEW_FAULTS {
            if let Some(place) = place.filter(|_| event.signal == SIGBUS) {
                self.measure_filesystems(place.launch, pid);
            }
            if !self.feed.following_mappings || self.feed.losses.mappings > 0 {
                self.read_mappings(pid);
            }
        }
    }

    pub(super) fn on_muted(&mut self, tid: u32) {
        let place = self.table.processes.get(&self.table.process_of(tid)).and_then(|process| process.place);
        if let Some(launch) = place.and_then(|place| self.launches.get_mut(&place.launch)) {
            launch.lapses.insert(Lapse::SignalFlood);
        }
    }

    fn describe_sender(&self, at_us: i64, event: &SignalEvent, target: u32, place: Option<Place>) -> Sent {
        let mut sent = Sent { at_us, signal: event.signal, ..Sent::default() };
        if event.code > 0 {
            let from_terminal = event.code == SI_KERNEL && matches!(event.signal, SIGINT | SIGQUIT | SIGHUP);
            sent.role = if from_terminal { SenderRole::Terminal } else { SenderRole::Kernel };
            return sent;
        }
        let (pid, known) = (event.sender_pid, self.table.processes.get(&event.sender_pid));
        // `kill` is gone by now more often than not, and then its last words name it.
        let running = || proc::status(pid).map(|status| (status.name, status.uid));
        let ended = || self.feed.last_words.get(&pid).map(|words| (words.name.clone(), words.uid));
        let (name, uid) = if pid == target { None } else { running().or_else(ended) }.unzip();
        let name = name.or_else(|| known?.name.clone());
        let rank_of = |place: Option<Place>| {
            place.filter(|&place| self.tree(place).is_some_and(|tree| !tree.is_script))
        };
        let own_place = known.and_then(|known| known.place);
        let is_named = |test: fn(&str) -> bool| name.as_deref().is_some_and(test);
        let is_peer = rank_of(own_place)
            .zip(place)
            .is_some_and(|(own, other)| own.launch == other.launch && own != other);
        sent.role = if pid == target {
            SenderRole::Itself
        } else if is_named(identity::is_scheduler_daemon) {
            SenderRole::Scheduler
        } else if is_named(launchers::is_launcher) || is_peer {
            SenderRole::Launcher
        } else if place.is_some() && own_place == place && !is_named(|name| name == "timeout") {
            SenderRole::Itself
        } else {
            SenderRole::Outside
        };
        let owner = place.and_then(|place| self.launches.get(&place.launch));
        let is_owner = owner.is_some_and(|launch| Some(launch.uid) == uid);
        if is_owner || uid.is_none_or(identity::is_system_account) {
            sent.user = match uid {
                Some(0) => Some("root".to_owned()),
                _ if is_owner => owner.and_then(|launch| launch.job.user.clone()),
                other => other.map(|uid| format!("uid {uid}")),
            };
            (sent.pid, sent.command) = (Some(pid), name);
        }
        sent
    }

    /// Keeps a terminating signal to the launcher's side of a launch.
    fn note_stop(&mut self, pid: u32, place: Place, sent: &Sent) {
        let warns = sent.role == SenderRole::Scheduler && matches!(sent.signal, SIGUSR1 | SIGUSR2);
        let tree = self.tree(place);
        let Some(launch) = self.launches.get(&place.launch) else { return };
        let head = launch.prefix == Some(pid) || tree.is_some_and(|tree| tree.is_script && tree.root == pid);
        let name =
            self.table.processes.get(&pid).and_then(|process| process.name.clone()).unwrap_or_default();
        if !(is_request_to_stop(sent.signal) || warns)
            || sent.role == SenderRole::Itself
            || !(head || launchers::is_launcher(&name))
        {
            return;
        }
        // What is done to a job's script is done to all of its launches.
        let (job_id, whole_job) = (launch.job_id.clone(), head && !launch.tagged);
        for (&key, launch) in &mut self.launches {
            if key == place.launch || (whole_job && launch.job_id == job_id) {
                launch.add_stop(Stop { target: name.clone(), head, sent: sent.clone() });
            }
        }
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
