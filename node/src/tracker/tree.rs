//! A rank as a tree of processes, and whose end counts as the rank's.
//!
//! The program, which is the process with the MPI library loaded, speaks for the rank, whatever
//! script is around it. With no program, a descendant's fatal signal counts if the tree fails soon
//! after; otherwise it was a helper's, and no fault.

use std::path::Path;

use firstfault_diagnosis::signals::is_crash;
use firstfault_record::{Crash, Rank, SenderRole, Sent, Series};

use super::process::Process;
use crate::clock::SECOND;
use crate::identity::launchers::RankId;
use crate::output_file::OutputFile;
use crate::unwind::{self, CrashInput};

/// A tree that fails within this time of a helper's fatal signal has failed of it.
const SOON_US: i64 = 5 * SECOND;
/// How long a script may go on after its program was killed before the rank counts as dead.
const SCRIPT_GRACE_US: i64 = SECOND;
const MOST_OTHER_PIDS: usize = 4;

/// How one process ended.
#[derive(Clone)]
pub(super) struct End {
    pub pid: u32,
    pub name: Option<String>,
    started_us: i64,
    pub at_us: i64,
    status: Option<i32>,
    pub killed_by: Option<Sent>,
    pub told_to_stop: Option<Sent>,
    peak_rss_bytes: Option<u64>,
    pub crash: Option<Crash>,
    /// The captured fault, until it has been sent for unwinding.
    pub capture: Option<CrashInput>,
}

impl End {
    pub(super) fn new(
        pid: u32,
        process: Process,
        now: i64,
        stack_limit_bytes: Option<u64>,
        directory: Option<&Path>,
    ) -> Self {
        let (status, at_us) = process.end.unwrap_or((None, now));
        let signal = status.map(|status| status & 0x7f).filter(|&signal| signal != 0);
        let received = process.received;
        let (killed_by, told_to_stop) = (received.sender_of(signal), received.stop_before(at_us, signal));
        let capture = received.fatal_fault(status, at_us).map(|fault| CrashInput {
            at_us: fault.at_us,
            pid,
            signal: fault.signal,
            code: fault.code,
            capture: fault.capture,
            mappings: process.mappings,
            root: process.root,
            stack_limit_bytes,
            directory: directory.map(|path| path.to_string_lossy().into_owned()),
            command: process.name.clone(),
            core_dumped: status.is_some_and(|status| status & 0x80 != 0),
        });
        let (name, started_us, peak_rss_bytes) = (process.name, process.started_us, process.peak_rss_bytes);
        let crash = capture.as_ref().map(unwind::triage);
        Self { pid, name, started_us, at_us, status, killed_by, told_to_stop, peak_rss_bytes, crash, capture }
    }

    /// A copy for a script that ended with this process. The fault is unwound only once.
    pub(super) fn without_capture(&self) -> Self {
        Self { capture: None, ..self.clone() }
    }

    pub(super) fn signal(&self) -> Option<i32> {
        self.status.map(|status| status & 0x7f).filter(|&signal| signal != 0)
    }

    /// The status as a shell gives it in `$?`.
    pub(super) fn shell_code(&self) -> Option<i32> {
        self.status.map(shell_code)
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.status.filter(|status| status & 0x7f == 0).map(|status| (status >> 8) & 0xff)
    }

    pub(super) fn failed(&self) -> bool {
        self.status.is_some_and(|status| status != 0)
    }

    pub(super) fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// Whether its launcher or its scheduler ended it.
    pub(super) fn was_stopped(&self) -> bool {
        let by_teardown = |sent: &Sent| matches!(sent.role, SenderRole::Launcher | SenderRole::Scheduler);
        self.crash.is_none() && self.told_to_stop.iter().chain(&self.killed_by).any(by_teardown)
    }

    /// Whether the cgroup's counter should be asked about this death.
    pub(super) fn may_be_oom_kill(&self, has_log: bool) -> bool {
        match &self.killed_by {
            Some(sent) => sent.signal == libc::SIGKILL && sent.role == SenderRole::Kernel,
            None => !has_log && self.status.is_none_or(|_| self.signal() == Some(libc::SIGKILL)),
        }
    }

    /// Whether a process that is neither root nor program died in a way that could fail its tree.
    fn is_suspicious(&self) -> bool {
        let by_outsider = self.killed_by.as_ref().is_none_or(|sent| sent.role != SenderRole::Itself);
        self.signal().is_some_and(|signal| is_crash(signal) || (signal != libc::SIGPIPE && by_outsider))
    }
}

pub(super) fn shell_code(wait_status: i32) -> i32 {
    if wait_status & 0x7f == 0 { (wait_status >> 8) & 0xff } else { 128 + (wait_status & 0x7f) }
}

pub(super) struct Tree {
    pub root: u32,
    pub rank: Option<RankId>,
    /// The job's script, the prefix's command or the launcher, not a rank.
    pub is_script: bool,
    pub step: Option<String>,
    pub started_us: i64,
    name: Option<String>,
    /// What the principal runs, if it is an interpreter.
    script: Option<String>,
    /// The files that a rank's output goes to.
    pub outputs: Vec<OutputFile>,
    program: Option<u32>,
    pids: Vec<u32>,
    root_end: Option<End>,
    program_end: Option<End>,
    suspect: Option<End>,
    pub rss: Series,
    peak_rss_bytes: Option<u64>,
    /// Whether it returned 0 without finalizing; `None` until that has been checked.
    pub left_early: Option<bool>,
}

impl Tree {
    pub(super) fn new(
        root: u32,
        rank: Option<RankId>,
        is_script: bool,
        step: Option<String>,
        started_us: i64,
    ) -> Self {
        Self {
            root,
            rank,
            is_script,
            step,
            started_us,
            name: None,
            script: None,
            outputs: Vec::new(),
            program: None,
            pids: vec![root],
            root_end: None,
            program_end: None,
            suspect: None,
            rss: Series::default(),
            peak_rss_bytes: None,
            left_early: None,
        }
    }

    pub(super) fn note_process(&mut self, pid: u32, name: &str, script: Option<&String>) {
        if pid == self.principal() {
            self.name = Some(name.to_owned());
        }
        // An interpreter loads MPI only after it has been identified.
        if pid == self.principal() || (self.program.is_none() && script.is_some()) {
            self.script = script.cloned();
        }
        if !self.pids.contains(&pid) && !self.is_script {
            self.pids.truncate(MOST_OTHER_PIDS);
            self.pids.insert(1, pid);
        }
    }

    /// The application that it runs.
    pub(super) fn application(&self, now: i64) -> Option<String> {
        self.script.clone().or_else(|| self.end(now)?.name.clone()).or_else(|| self.name.clone())
    }

    pub(super) fn root_end(&self) -> Option<&End> {
        self.root_end.as_ref()
    }

    pub(super) fn note_peak(&mut self, bytes: Option<u64>) {
        self.peak_rss_bytes = self.peak_rss_bytes.max(bytes);
    }

    pub(super) fn has_program(&self) -> bool {
        self.program.is_some()
    }

    /// The program if there is one, else the root.
    pub(super) fn principal(&self) -> u32 {
        self.program.unwrap_or(self.root)
    }

    pub(super) fn is_principal(&self, pid: u32) -> bool {
        pid == self.root || self.program == Some(pid)
    }

    pub(super) fn has_pid(&self, pid: u32) -> bool {
        self.pids.contains(&pid) || self.ends().any(|end| end.pid == pid)
    }

    /// Names the program, unless one is running: that one's MPI-linked children are its helpers.
    pub(super) fn set_program(&mut self, pid: u32) {
        if self.program.is_none() || (self.program_end.is_some() && self.program != Some(pid)) {
            (self.program, self.program_end) = (Some(pid), None);
        }
    }

    pub(super) fn on_end(&mut self, end: End) {
        self.note_peak(end.peak_rss_bytes);
        if end.pid == self.root {
            self.root_end = Some(end);
        } else if self.program == Some(end.pid) {
            self.program_end = Some(end);
        } else if end.is_suspicious() && !end.was_stopped() && self.root_end.is_none() {
            self.suspect = Some(end);
        }
    }

    fn ends(&self) -> impl Iterator<Item = &End> {
        [&self.root_end, &self.program_end, &self.suspect].into_iter().flatten()
    }

    pub(super) fn ends_mut(&mut self) -> impl Iterator<Item = &mut End> {
        [&mut self.root_end, &mut self.program_end, &mut self.suspect].into_iter().flatten()
    }

    pub(super) fn is_running(&self) -> bool {
        self.root_end.is_none() || (self.principal() != self.root && self.program_end.is_none())
    }

    /// When [`Self::end`] will change its answer without any event.
    pub(super) fn decides_at(&self) -> Option<i64> {
        let killed =
            self.program_end.as_ref().filter(|end| end.signal().is_some() && self.root_end.is_none());
        killed.map(|end| end.at_us + SCRIPT_GRACE_US)
    }

    /// The end that counts as the tree's, once there is one.
    pub(super) fn end(&self, now: i64) -> Option<&End> {
        let Some(root) = self.root_end.as_ref().filter(|_| !self.is_running()) else {
            return self.program_end.as_ref().filter(|_| self.decides_at().is_some_and(|at_us| at_us <= now));
        };
        if let Some(program) = &self.program_end {
            let script_has_last_word = match program.exit_code() {
                Some(0) => root.failed() && !root.was_stopped(),
                Some(_) => root.succeeded(),
                None => program.status.is_none(),
            };
            return Some(if script_has_last_word { root } else { program });
        }
        let counts = |suspect: &&End| {
            let noticed_us = root.told_to_stop.as_ref().map_or(root.at_us, |sent| sent.at_us);
            let soon = noticed_us - suspect.at_us < SOON_US;
            if self.program.is_some() || root.crash.is_some() {
                false
            } else if root.failed() {
                soon || root.exit_code() == suspect.signal().map(|signal| 128 + signal)
            } else {
                // A script that ends in `echo done` returns 0, though the command that took nearly all of its time crashed.
                let lived_us = suspect.at_us - suspect.started_us;
                let struck = suspect.crash.is_some()
                    || suspect.killed_by.as_ref().is_some_and(|sent| sent.role == SenderRole::OomKiller);
                soon && struck && lived_us > SECOND && lived_us * 10 > (root.at_us - self.started_us) * 9
            }
        };
        Some(self.suspect.as_ref().filter(counts).unwrap_or(root))
    }

    pub(super) fn to_rank(&self, now: i64) -> Rank {
        let end = self.end(now);
        let pid = end.map_or(self.principal(), |end| end.pid);
        let own_stop = end.and_then(|end| end.told_to_stop.as_ref());
        // A script passes a stop on in its own name, so the root's tells who really sent it.
        let root_stop = self.root_end.as_ref().and_then(|root| root.told_to_stop.as_ref());
        let stops = own_stop
            .into_iter()
            .chain(root_stop.filter(|sent| end.is_some_and(|end| sent.at_us <= end.at_us)));
        Rank {
            rank: self.rank.map(|id| id.rank),
            pid,
            other_pids: self.pids.iter().copied().filter(|&other| other != pid).collect(),
            command: end.and_then(|end| end.name.clone()).or_else(|| self.name.clone()),
            step: self.step.clone(),
            started_us: Some(self.started_us),
            ended_us: end.map(|end| end.at_us),
            signal: end.and_then(End::signal),
            exit_code: end.and_then(End::exit_code),
            core_dumped: end.and_then(|end| end.status).is_some_and(|status| status & 0x80 != 0),
            uses_mpi: self.program.is_some(),
            left_early: self.left_early == Some(true),
            killed_by: end.and_then(|end| end.killed_by.clone()),
            told_to_stop: stops.min_by_key(|sent| sent.at_us).cloned(),
            peak_rss_bytes: self.peak_rss_bytes,
            rss: self.rss.clone(),
            crash: end.and_then(|end| end.crash.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: u32 = 1;
    const CHILD: u32 = 2;

    /// The pid and status that decide a tree, given `(pid, status, second)` of each end.
    fn decided(program: Option<u32>, ends: &[(u32, i32, i64)]) -> Option<(u32, i32)> {
        let mut tree = Tree::new(ROOT, None, false, None, 0);
        program.into_iter().for_each(|pid| tree.set_program(pid));
        for &(pid, status, second) in ends {
            let process = Process { end: Some((Some(status), second * SECOND)), ..Process::default() };
            tree.on_end(End::new(pid, process, 0, None, None));
        }
        tree.end(100 * SECOND).map(|end| (end.pid, end.status.unwrap()))
    }

    #[test]
    fn the_programs_crash_counts_whatever_its_script_does() {
        assert_eq!(decided(Some(CHILD), &[(CHILD, 11, 1), (ROOT, 0, 1)]), Some((CHILD, 11)));
        assert_eq!(decided(Some(CHILD), &[(CHILD, 11, 1)]), Some((CHILD, 11)));
        assert_eq!(decided(Some(CHILD), &[(CHILD, 0, 1), (ROOT, 1 << 8, 1)]), Some((ROOT, 1 << 8)));
    }

    #[test]
    fn a_helpers_crash_counts_only_if_the_tree_fails_soon_after() {
        assert_eq!(decided(None, &[(CHILD, 11, 1), (ROOT, 139 << 8, 1)]), Some((CHILD, 11)));
        assert_eq!(decided(None, &[(CHILD, 11, 1), (ROOT, 0, 1)]), Some((ROOT, 0)));
        assert_eq!(decided(None, &[(CHILD, 11, 1), (ROOT, 3 << 8, 60)]), Some((ROOT, 3 << 8)));
        assert_eq!(decided(None, &[(CHILD, 11, 1)]), None);
        assert_eq!(decided(Some(ROOT), &[(CHILD, 11, 1), (ROOT, 3 << 8, 1)]), Some((ROOT, 3 << 8)));
    }
}
