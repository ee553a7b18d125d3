//! The command gets each signal once, however it was sent, and job control works.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

use crate::sandbox::{PROBE, Running, Sandbox, kill, state, until};

struct Probed {
    running: Running,
    prefix: i32,
    command: i32,
    witness: i32,
    sandbox: Sandbox,
}

impl Probed {
    fn start(arguments: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let running = Running::start(sandbox.firstfault(arguments).stderr(std::process::Stdio::null()));
        let command = running.ready();
        Self { prefix: running.pid(), command, witness: running.witness(command), running, sandbox }
    }

    /// What the probe got since the last line read. The prefix passes signals on in order, and the
    /// kernel delivers the last real-time signal last, so any duplicate has come by then.
    fn finish(mut self) -> Vec<String> {
        kill(libc::SIGRTMAX(), &[self.prefix]);
        assert!(self.running.wait().success());
        self.running.rest()
    }

    fn until_all_are(&self, stopped: bool) {
        until("the job to stop or go on", || {
            [self.prefix, self.command].iter().all(|pid| (state(*pid) == Some('T')) == stopped)
        });
    }
}

/// Sends every catchable signal to `targets`, and expects each once. Stops and SIGCONT cancel each
/// other while pending, so they are waited for one by one.
fn assert_each_signal_arrives_once(targets: fn(&Probed) -> Vec<i32>) {
    let job_control = [SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU];
    let others = (1..32).chain([libc::SIGRTMIN(), libc::SIGRTMAX() - 1]);
    let others: Vec<_> = others
        .filter(|signal| ![SIGKILL, SIGSTOP].contains(signal) && !job_control.contains(signal))
        .collect();
    for form in ["run", "rank"] {
        let probed = Probed::start(&[form, &PROBE, "catch-stops"]);
        for signal in job_control {
            kill(signal, &targets(&probed));
            assert_eq!(probed.running.line(), format!("got {signal}"));
        }
        others.iter().for_each(|signal| kill(*signal, &targets(&probed)));
        let mut got: Vec<i32> = probed.finish().iter().map(|line| line[4..].parse().unwrap()).collect();
        got.sort_unstable();
        assert_eq!(got, others, "{form}");
    }
}

#[test]
fn a_signal_to_the_prefix_alone_arrives_once() {
    assert_each_signal_arrives_once(|probed| vec![probed.prefix]);
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    assert_each_signal_arrives_once(|probed| vec![-probed.prefix]);
}

#[test]
fn a_signal_to_each_process_in_turn_arrives_once() {
    assert_each_signal_arrives_once(|probed| vec![probed.prefix, probed.command, probed.witness]);
    assert_each_signal_arrives_once(|probed| vec![probed.witness, probed.command, probed.prefix]);
}

#[test]
fn a_signal_to_the_group_arrives_once_even_if_the_witness_is_not_running() {
    let probed = Probed::start(&[&PROBE]);
    kill(SIGSTOP, &[probed.witness]);
    kill(SIGTERM, &[-probed.prefix]);
    assert_eq!(probed.finish(), ["got 15"]);
}

#[test]
fn signals_are_still_passed_on_after_the_witness_is_killed() {
    let probed = Probed::start(&[&PROBE]);
    kill(SIGKILL, &[probed.witness]);
    until("the witness to die", || state(probed.witness).is_none());
    kill(SIGTERM, &[probed.prefix]);
    assert_eq!(probed.finish(), ["got 15"]);
}

#[test]
fn a_command_that_starts_a_group_of_its_own_still_gets_the_groups_signals() {
    let probed = Probed::start(&["setsid", &PROBE]);
    kill(SIGTERM, &[-probed.prefix]);
    assert_eq!(probed.finish(), ["got 15"]);
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let probed = Probed::start(&[&PROBE]);
    probed.sandbox.stdout_of(&format!("env kill --queue 42 -s USR1 {}", probed.prefix));
    assert_eq!(probed.finish(), ["got 10 with 42"]);
}

#[test]
fn the_prefix_stops_and_continues_with_its_command_whoever_is_signalled() {
    let probed = Probed::start(&[&PROBE]);
    let (group, prefix, command) = (-probed.prefix, probed.prefix, probed.command);
    for (stop, stopped, continued) in [
        (SIGTSTP, group, group),
        (SIGTSTP, prefix, prefix),
        (SIGSTOP, group, group),
        (SIGSTOP, group, prefix),
        (SIGSTOP, command, command),
        (SIGTSTP, group, command),
    ] {
        kill(stop, &[stopped]);
        probed.until_all_are(true);
        kill(SIGCONT, &[continued]);
        probed.until_all_are(false);
        assert_eq!(probed.running.line(), format!("got {SIGCONT}"));
        // The kernel drops a pending SIGCONT at the next stop. Once this has been passed on, the
        // prefix and the witness have both read theirs.
        kill(libc::SIGRTMIN(), &[prefix]);
        assert_eq!(probed.running.line(), format!("got {}", libc::SIGRTMIN()));
    }
    assert_eq!(probed.finish(), [""; 0]);
}

#[test]
fn a_command_that_is_killed_while_stopped_ends_the_prefix() {
    let mut probed = Probed::start(&[&PROBE]);
    kill(SIGSTOP, &[probed.command]);
    probed.until_all_are(true);
    kill(SIGKILL, &[probed.command]);
    assert_eq!(probed.running.wait().signal(), Some(SIGKILL));
}

#[test]
fn killing_the_rank_prefix_kills_its_rank() {
    let mut probed = Probed::start(&["rank", &PROBE]);
    kill(SIGKILL, &[probed.prefix]);
    probed.running.wait();
    until("the rank and the witness to end", || state(probed.command).or(state(probed.witness)).is_none());
}

#[test]
fn the_witness_is_called_firstfault_and_is_gone_when_the_prefix_is() {
    let probed = Probed::start(&[&PROBE]);
    let name = format!("/proc/{}/comm", probed.witness);
    assert_eq!(std::fs::read_to_string(&name).unwrap(), "firstfault\n");
    probed.finish();
    assert!(!std::path::Path::new(&name).exists());
}
