//! What the tracepoint reports, and what it leaves out.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use firstfault_node::sources::signals::TraceEvent;
use firstfault_node::unwind::Mappings;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::program::{Program, functions};

/// Keeps this thread and its children to one CPU, and so to one set of rings.
fn stay_on_one_cpu() {
    let mut one_cpu = CpuSet::new();
    one_cpu.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &one_cpu).unwrap();
}

#[test]
fn a_kill_names_its_sender_and_its_target() {
    let mut tracer = tracer!();
    // No core file can be written in /proc.
    let mut victim = Command::new("sleep").arg("60").current_dir("/proc").spawn().unwrap();
    let (signals, _) = tracer.run(Command::new("sh").args(["-c", &format!("kill -ABRT {}", victim.id())]));
    victim.wait().unwrap();
    let seen: Vec<_> =
        signals.iter().map(|sent| (sent.signal, sent.code, sent.target_tid, &sent.capture)).collect();
    assert_eq!(seen, [(libc::SIGABRT, libc::SI_USER, victim.id(), &None)]);
}

#[test]
fn harmless_signals_are_left_out_and_ignored_ones_are_marked() {
    let (signals, _) = tracer!().run(&mut Program::c("").command("ignore"));
    let seen: Vec<_> = signals.iter().map(|sent| (sent.signal, sent.delivered)).collect();
    assert_eq!(seen, [(libc::SIGUSR1, false), (libc::SIGTERM, true)]);
}

#[test]
fn a_full_ring_is_reported_without_waiting_for_another_signal() {
    let mut tracer = tracer!();
    stay_on_one_cpu();
    let burst = "trap '' USR1; for i in $(seq 2000); do kill -USR1 $$; done";
    assert!(Command::new("sh").args(["-c", burst]).status().unwrap().success());
    assert!(matches!(tracer.events()[0], TraceEvent::Lost { signals: true, .. }));
}

#[test]
fn a_program_that_faults_and_resumes_does_not_hide_a_crash_on_its_cpu() {
    struct Flood(Child);
    impl Drop for Flood {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }

    let (mut tracer, program) = (tracer!(), Program::c(""));
    stay_on_one_cpu();
    let flood = Flood(program.command("flood").spawn().unwrap());
    let is_muted = |event: &TraceEvent| matches!(event, TraceEvent::Signal(fault) if fault.target_tid == flood.0.id() && fault.capture.is_none());
    let started = Instant::now();
    while !tracer.events().iter().any(is_muted) {
        assert!(started.elapsed() < Duration::from_secs(30), "the flood was never muted");
    }
    assert_eq!(functions(&tracer.crash(&program, "null")), ["store", "update", "main"]);
}

#[test]
fn the_maps_of_a_running_process_hold_its_code() {
    let code = the_maps_of_a_running_process_hold_its_code as fn() as usize;
    let mapping = Mappings::from_proc(std::process::id()).unwrap().find(code as u64).unwrap();
    assert!(mapping.executable && std::env::current_exe().unwrap() == *mapping.path);
}
