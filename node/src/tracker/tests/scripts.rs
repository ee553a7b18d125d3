//! What becomes of a script's launches.

use firstfault_record::{Cause, JobOutcome, LaunchKind, Record};

use super::node::{Node, SEGFAULT, exit, program};
use crate::clock::SECOND;

/// Runs a step for each status, then ends the script with `code`.
fn run(statuses: &[i32], code: i32) -> Node {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    (0..).zip(statuses).for_each(|(number, &status)| node.run_step(script, "7", number, status));
    node.end(script, exit(code));
    node
}

fn told(record: &Record) -> (Option<&str>, Option<&JobOutcome>) {
    (record.launch.step.as_deref(), record.launch.job_outcome.as_ref())
}

#[test]
fn a_crashed_step_is_recorded_though_the_script_goes_on() {
    let [record] = run(&[0, SEGFAULT, 0], 0).final_records();
    assert_eq!(told(&record), (Some("7.1"), Some(&JobOutcome::WentOn)));
}

#[test]
fn a_silent_probe_is_nothing() {
    let [] = run(&[exit(1), 0], 0).final_records();
}

#[test]
fn a_silent_exit_is_recorded_if_it_ends_the_job() {
    let [record] = run(&[exit(1), exit(3)], 3).final_records();
    assert_eq!(told(&record), (Some("7.1"), Some(&JobOutcome::Failed)));
}

#[test]
fn a_tolerated_crash_does_not_hide_the_one_that_ends_the_job() {
    let [first, last] = run(&[SEGFAULT, 0, SEGFAULT], 139).final_records();
    assert_eq!(told(&first), (Some("7.0"), Some(&JobOutcome::WentOn)));
    assert_eq!(told(&last), (Some("7.2"), Some(&JobOutcome::Failed)));
}

#[test]
fn a_scripts_own_error_is_not_put_down_to_an_earlier_probe() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    node.run_step(script, "7", 0, exit(1));
    let copy = node.start(script, program("cp", "7"));
    [copy, script].into_iter().for_each(|pid| node.end(pid, exit(1)));
    let [record] = node.final_records();
    assert_eq!((record.launch.kind, record.verdict.cause), (LaunchKind::Script, Cause::ApplicationError));
}

#[test]
fn a_sweep_leaves_no_more_behind_than_a_few_steps() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    let mut held = Vec::new();
    for number in 0..1000 {
        node.run_step(script, "7", number, exit((number % 2) as i32));
        let state = &node.tracker.0;
        held.push(state.launches.len() + state.kept.len() + state.table.processes.len());
    }
    assert_eq!(held[100..200].iter().max(), held[900..].iter().max());
    node.end(script, 0);
    node.wait(SECOND);
    let [] = node.final_records();
    assert!(node.tracker.is_idle());
}
