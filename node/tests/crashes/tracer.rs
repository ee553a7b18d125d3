//! Watches a program die, as the agent would.

use std::io::Write;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use firstfault_node::sources::signals::{SignalEvent, SignalTrace, TraceEvent};
use firstfault_node::unwind::{CrashInput, Mappings, describe};
use firstfault_record::Crash;
use nix::poll::{PollFd, PollFlags, poll};

use crate::program::Program;

pub struct Tracer {
    trace: SignalTrace,
    /// The rings are system-wide, so one test's compiler would fill another's.
    _turn: MutexGuard<'static, ()>,
}

impl Tracer {
    pub fn open() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let trace = SignalTrace::open().inspect_err(|error| {
            assert!(std::env::var_os("CI").is_none(), "this test must run in CI, but {error}");
            // Written past the test runner, which hides what passing tests print.
            let _ = writeln!(std::io::stderr(), "NOT RUN: {error}");
        });
        Some(Self { trace: trace.ok()?, _turn: turn })
    }

    /// What happens within the next few milliseconds.
    pub fn events(&mut self) -> Vec<TraceEvent> {
        let mut fds: Vec<_> =
            self.trace.fds().into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut fds, 5_u8).unwrap();
        let mut events = Vec::new();
        self.trace.drain(&mut events);
        events
    }

    /// The signals that a program sent or caused, and its mappings.
    pub fn run(&mut self, command: &mut Command) -> (Vec<SignalEvent>, Mappings) {
        self.events();
        self.trace.follow_mappings(true);
        let (mut child, mut events) = (command.spawn().unwrap(), Vec::new());
        while child.try_wait().unwrap().is_none() {
            events.extend(self.events());
        }
        self.trace.follow_mappings(false);
        let (mut signals, mut mappings) = (Vec::new(), Mappings::default());
        for event in events.into_iter().chain(self.events()) {
            match event {
                TraceEvent::Signal(signal) if signal.sender_pid == child.id() => signals.push(signal),
                TraceEvent::Mapping { pid, mapping, .. } if pid == child.id() => mappings.insert(mapping),
                _ => {}
            }
        }
        (signals, mappings)
    }

    /// The program's last captured signal.
    pub fn capture(&mut self, program: &Program, arguments: &str) -> CrashInput {
        self.capture_of(&mut program.command(arguments))
    }

    pub fn capture_of(&mut self, command: &mut Command) -> CrashInput {
        let (signals, mappings) = self.run(command);
        let fault = signals.into_iter().rfind(|signal| signal.capture.is_some()).expect("a captured fault");
        let SignalEvent { signal, code, capture, sender_pid: pid, .. } = fault;
        let at_us = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
        CrashInput { at_us, pid, signal, code, capture, mappings, ..CrashInput::default() }
    }

    pub fn crash(&mut self, program: &Program, arguments: &str) -> Crash {
        site(&self.capture(program, arguments))
    }
}

/// Describes a crash after sending it the way that it goes to the agent's child.
pub fn site(input: &CrashInput) -> Crash {
    let crash = describe(&[serde_json::from_str(&serde_json::to_string(input).unwrap()).unwrap()]).remove(0);
    println!("{crash:?}");
    crash
}
