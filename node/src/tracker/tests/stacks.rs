//! What stacks do to a launch's record.

use firstfault_record::{Activity, Cause, StackGroup, StackRank, Stacks, StacksReason};

use super::node::{Node, SEGFAULT, exit, program, task};
use crate::clock::SECOND;
use crate::identity::launchers::RankId;
use crate::tracker::{Event, News};

/// A step of two tasks that has run for ten minutes.
struct Step {
    node: Node,
    script: u32,
    srun: u32,
    tasks: [u32; 2],
}

impl Step {
    fn new() -> Self {
        let mut node = Node::new("n1");
        let script = node.start_script("7");
        let srun = node.start_srun(script, "7", 0);
        let tasks = [0, 1].map(|rank| {
            let mut task = task("7", 0, rank);
            task.rank = task.rank.map(|id| RankId { world_size: Some(2), ..id });
            node.start(1, task)
        });
        node.wait(600 * SECOND);
        Self { node, script, srun, tasks }
    }

    /// Both tasks have waited in `MPI_Recv` for five minutes.
    fn stall(&self) -> Stacks {
        let ranks = (0..).zip(self.tasks).map(|(rank, pid)| StackRank { rank: Some(rank), pid }).collect();
        let (activity, mpi_call) = (Activity::Waiting, Some("MPI_Recv".to_owned()));
        Stacks {
            reason: StacksReason::Stall,
            at_us: self.node.now,
            quiet_since_us: Some(self.node.now - 300 * SECOND),
            stalled: true,
            groups: vec![StackGroup { ranks, activity, mpi_call, proven: true, ..StackGroup::default() }],
            ..Stacks::default()
        }
    }

    fn withdraw(&mut self, stall: Stacks) {
        let moved_us = Some(self.node.now);
        take(&mut self.node, Stacks { moved_us, ..stall });
    }

    fn cancel(&mut self) {
        for pid in [self.script, self.srun].into_iter().chain(self.tasks) {
            self.node.signal(pid, libc::SIGTERM, Some("slurmstepd"));
        }
    }

    fn end(&mut self, task_status: i32, script_status: i32) {
        self.tasks.into_iter().chain([self.srun]).for_each(|pid| self.node.end(pid, task_status));
        self.node.end(self.script, script_status);
    }

    fn cause(&self) -> Cause {
        self.node.records().remove(0).verdict.cause
    }
}

/// Gives stacks to the one launch that can be asked.
fn take(node: &mut Node, stacks: Stacks) {
    let [launch] = &node.tracker.running()[..] else { panic!("one launch should be running") };
    node.tell(Event::Stacks { launch: launch.key, stacks: stacks.into(), sent_us: node.now });
}

#[test]
fn a_stall_is_a_record_at_once_and_none_after_the_job_has_ended_well() {
    let mut step = Step::new();
    let stall = step.stall();
    take(&mut step.node, stall.clone());
    assert_eq!(step.cause(), Cause::Hang);
    step.node.wait(60 * SECOND);
    step.withdraw(stall);
    assert_eq!(step.cause(), Cause::None);
    step.end(0, 0);
    let [record] = step.node.final_records();
    assert!(record.complete && record.verdict.cause == Cause::None);
}

#[test]
fn a_stall_outlasts_the_movement_of_its_teardown() {
    let mut step = Step::new();
    let stall = step.stall();
    take(&mut step.node, stall.clone());
    step.node.wait(60 * SECOND);
    step.cancel();
    step.withdraw(stall);
    step.node.wait(20 * SECOND);
    let later = Stacks { at_us: step.node.now, ..Stacks::default() };
    take(&mut step.node, later);
    step.end(libc::SIGTERM, libc::SIGTERM);
    let [record] = step.node.final_records();
    assert!(record.complete && record.verdict.cause == Cause::Hang, "{}", record.verdict.summary);
}

#[test]
fn a_cancel_after_a_stall_that_was_over_is_no_hang() {
    let mut step = Step::new();
    let stall = step.stall();
    take(&mut step.node, stall.clone());
    step.withdraw(stall);
    step.node.wait(10 * SECOND);
    step.cancel();
    step.end(libc::SIGTERM, libc::SIGTERM);
    let [record] = step.node.final_records();
    assert!(![Cause::Hang, Cause::None].contains(&record.verdict.cause), "{}", record.verdict.summary);
}

#[test]
fn being_looked_at_does_not_make_a_tolerated_exit_a_failure() {
    let mut step = Step::new();
    take(&mut step.node, Stacks::default());
    step.end(exit(1), 0);
    let [record] = step.node.final_records();
    assert_eq!(record.verdict.cause, Cause::None);
    assert!(step.node.news.iter().any(|news| matches!(news, News::Close(_))));
}

#[test]
fn a_script_that_was_looked_at_is_not_a_second_failure_beside_its_step() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    let make = node.start(script, program("make", "7"));
    node.wait(SECOND);
    assert_eq!(node.tracker.running()[0].ranks.iter().map(|rank| rank.pid).collect::<Vec<_>>(), [make]);
    take(&mut node, Stacks::default());
    node.end(make, 0);
    node.run_step(script, "7", 0, SEGFAULT);
    node.end(script, exit(139));
    assert_eq!(
        node.final_records().map(|record| record.verdict.cause),
        [Cause::None, Cause::SegmentationFault]
    );
}

#[test]
fn stacks_are_moved_to_the_trackers_clock_after_a_step_of_the_wall_clock() {
    let mut step = Step::new();
    let (launch, now) = (step.node.tracker.running()[0].key, step.node.now);
    let stacks = Stacks { at_us: now + 59 * SECOND, ..Stacks::default() }.into();
    step.node.tell(Event::Stacks { launch, stacks, sent_us: now + 60 * SECOND });
    let taken = step.node.records().remove(0).observers.into_iter().find_map(|observer| observer.stacks);
    assert_eq!(taken.unwrap().at_us, now - SECOND);
}
