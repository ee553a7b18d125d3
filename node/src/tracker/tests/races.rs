//! Events that come late, twice or in an awkward order.

use firstfault_record::{Cause, JobOutcome, MemoryUse, Record, SenderRole};

use super::node::{Node, SEGFAULT, USER, exit, program, task};
use crate::clock::{MILLISECOND, SECOND};
use crate::identity::Identity;
use crate::sources::kmsg::Kill;
use crate::tag::{Around, Tag};
use crate::tracker::{Event, FromPrefix};

fn ends(record: &Record) -> Vec<(Option<u32>, Option<i32>)> {
    record.ranks.iter().map(|row| (row.rank, row.signal)).collect()
}

#[test]
fn a_rank_that_dies_before_its_identity_is_heard_keeps_its_number() {
    let mut node = Node::new("n1");
    node.is_slow = true;
    let rank = node.start_task("7", 0, 3);
    let answers = node.late_answers();
    node.end(rank, SEGFAULT);
    node.wait(200 * MILLISECOND);
    answers.into_iter().for_each(|answer| node.tell(answer));
    let [record] = node.final_records();
    assert_eq!(ends(&record), [(Some(3), Some(libc::SIGSEGV))]);
}

#[test]
fn an_answer_about_a_dead_process_is_not_taken_for_the_next_with_its_pid() {
    let mut node = Node::new("n1");
    node.is_slow = true;
    let pid = node.start_task("7", 0, 3);
    let answers = node.late_answers();
    node.end(pid, 0);
    node.wait(2 * SECOND);
    node.is_slow = true;
    node.start_as(pid, 1, task("8", 0, 5));
    let later = node.late_answers();
    answers.into_iter().chain(later).for_each(|answer| node.tell(answer));
    node.end(pid, SEGFAULT);
    let [record] = node.final_records();
    assert_eq!((record.job.id.as_deref(), record.verdict.origin.rank), (Some("8"), Some(5)));
}

#[test]
fn a_childs_identity_waits_for_its_parents() {
    let mut node = Node::new("n1");
    node.is_slow = true;
    let shell = node.start(1, Identity { name: "bash".into(), ..task("7", 0, 1) });
    let solver = node.start(shell, task("7", 0, 1));
    node.wait(100 * MILLISECOND);
    node.late_answers().into_iter().rev().for_each(|answer| node.tell(answer));
    node.end(solver, SEGFAULT);
    node.end(shell, exit(139));
    let [record] = node.final_records();
    assert_eq!(ends(&record), [(Some(1), Some(libc::SIGSEGV))]);
}

#[test]
fn the_kernels_log_can_come_after_the_death_of_its_victim() {
    let mut node = Node::new("n1");
    let rank = node.start_task("7", 0, 0);
    node.wait(SECOND);
    node.end(rank, libc::SIGKILL);
    node.wait(20 * MILLISECOND);
    let kill = Kill { pid: rank, name: "solver".into(), ..Kill::default() };
    node.tell(Event::OomKill { at_us: node.now, kill: kill.into(), usage: Some(MemoryUse::default()) });
    let [record] = node.final_records();
    assert_eq!((record.verdict.cause, record.verdict.origin.rank), (Cause::OutOfMemory, Some(0)));
}

#[test]
fn a_process_is_over_only_with_its_last_thread_and_has_that_ones_status() {
    let mut node = Node::new("n1");
    let pid = node.start_task("7", 0, 0);
    node.tell(Event::Thread { pid, tid: 900 });
    node.end(pid, 0);
    node.wait(10 * SECOND);
    node.tell(Event::Exit { at_us: node.now, pid, tid: 900, status: Some(SEGFAULT), stats: None });
    let [record] = node.final_records();
    assert_eq!(ends(&record), [(Some(0), Some(libc::SIGSEGV))]);
}

#[test]
fn a_fork_that_is_read_after_proc_has_shown_the_child_does_not_end_it() {
    let mut node = Node::new("n1");
    let (forked_us, pid) = (node.now, node.start_task("7", 0, 2));
    node.tell(Event::Fork { at_us: forked_us, parent: 1, pid });
    node.wait(SECOND);
    node.end(pid, SEGFAULT);
    let [record] = node.final_records();
    assert_eq!(ends(&record), [(Some(2), Some(libc::SIGSEGV))]);
}

#[test]
fn a_fault_that_a_rank_has_outlived_is_not_why_it_ends() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    let srun = node.start_srun(script, "7", 0);
    let rank = node.start_task("7", 0, 0);
    node.signal(rank, libc::SIGSEGV, None);
    node.wait(30 * SECOND);
    [rank, srun, script].into_iter().for_each(|pid| node.end(pid, exit(2)));
    let [record] = node.final_records();
    assert_eq!((record.verdict.cause, record.verdict.origin.exit_code), (Cause::ApplicationError, Some(2)));
}

#[test]
fn tasks_that_start_before_their_srun_has_named_its_step_are_still_its_launch() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    let srun = node.start(script, program("srun", "7"));
    let rank = node.start_task("7", 0, 0);
    node.wait(SECOND);
    node.end(rank, SEGFAULT);
    [srun, script].into_iter().for_each(|pid| node.end(pid, exit(139)));
    let [record] = node.final_records();
    assert_eq!((record.verdict.cause, record.launch.exit_code), (Cause::SegmentationFault, Some(139)));
}

#[test]
fn a_healthy_node_has_its_say_even_if_it_hears_of_the_failure_after_its_ranks_have_gone() {
    let (mut failing, mut healthy) = (Node::new("n1"), Node::new("n2"));
    let (guilty, other) = (failing.start_task("7", 0, 0), healthy.start_task("7", 0, 1));
    failing.end(guilty, SEGFAULT);
    healthy.end(other, 0);
    let ([failure], []) = (failing.final_records(), healthy.final_records());
    healthy.tell(Event::FailedElsewhere(failure.id.clone()));
    let [part] = healthy.final_records();
    assert_eq!((&part.id, ends(&part)), (&failure.id, vec![(Some(1), None)]));
}

#[test]
fn a_failure_is_stored_while_the_other_ranks_still_wait() {
    let mut node = Node::new("n1");
    let (guilty, _) = (node.start_task("7", 0, 0), node.start_task("7", 0, 1));
    node.end(guilty, SEGFAULT);
    node.wait(SECOND);
    assert_eq!(ends(&node.records()[0]), [(Some(0), Some(libc::SIGSEGV)), (Some(1), None)]);
}

#[test]
fn a_question_that_is_never_answered_does_not_hold_the_record_back() {
    let mut node = Node::new("n1");
    let rank = node.start_task("7", 0, 0);
    node.is_slow = true;
    node.end(rank, SEGFAULT);
    let [record] = node.final_records();
    assert!(record.observers.iter().all(|observer| observer.finished));
}

#[test]
fn an_agent_that_stops_stores_the_failure_that_it_has_just_seen() {
    let mut node = Node::new("n1");
    let (guilty, _) = (node.start_task("7", 0, 0), node.start_task("7", 0, 1));
    node.end(guilty, SEGFAULT);
    assert!(node.records().is_empty());
    node.tell(Event::Stopping);
    assert_eq!(node.records()[0].verdict.cause, Cause::SegmentationFault);
}

#[test]
fn ranks_that_the_scheduler_ends_with_their_script_are_not_blamed() {
    let mut node = Node::new("n1");
    let script = node.start_script("7");
    let (srun, rank) = (node.start_srun(script, "7", 0), node.start_task("7", 0, 0));
    node.wait(10 * SECOND);
    for pid in [rank, script, srun] {
        node.signal(pid, libc::SIGTERM, Some("slurmstepd"));
        node.end(pid, libc::SIGTERM);
    }
    let [record] = node.final_records();
    let told = record.observers.iter().flat_map(|observer| &observer.ranks).map(|rank| &rank.told_to_stop);
    assert_eq!(told.flatten().map(|sent| &sent.role).collect::<Vec<_>>(), [&SenderRole::Scheduler]);
    assert_eq!(record.verdict.cause, Cause::Cancelled);
}

#[test]
fn a_prefix_that_connects_before_its_script_is_identified_is_still_that_scripts() {
    let mut node = Node::new("n1");
    node.is_slow = true;
    let script = node.start_script("7");
    let tag = Some(Tag { text: "0123456789abcdef".into(), around: Around::Launcher });
    let pid = node.start(script, program("firstfault", "7"));
    let identity = Identity { tag: tag.clone(), ..program("firstfault", "7") }.into();
    node.tell(Event::PrefixAttached { prefix: 0, pid, identity });
    node.late_answers().into_iter().for_each(|answer| node.tell(answer));
    let rank = node.start(1, Identity { tag, ..task("7", 0, 0) });
    node.end(rank, SEGFAULT);
    node.tell(Event::Prefix { prefix: 0, message: FromPrefix::Gone });
    node.end(pid, exit(139));
    node.wait(10 * SECOND);
    node.end(script, 0);
    let [record] = node.final_records();
    assert_eq!(record.launch.job_outcome, Some(JobOutcome::WentOn));
}

#[test]
fn a_task_that_shows_its_tag_only_later_is_not_outlived_by_its_own_step() {
    let mut node = Node::new("n2");
    let pid = node.start_task("7", 0, 0);
    let tag = Some(Tag { text: "0123456789abcdef".into(), around: Around::Launcher });
    node.exec(pid, Identity { tag, ..task("7", 0, 0) });
    node.end(pid, SEGFAULT);
    let [record] = node.final_records();
    assert_eq!((record.verdict.origin.rank, record.launch.job_outcome), (Some(0), None));
}

#[test]
fn a_script_that_fails_before_it_is_identified_has_a_record_though_it_was_asked_before_its_exec() {
    let mut node = Node::new("n1");
    let mut starts = program("", "7").membership;
    starts.is_job_script = true;
    let daemon = Identity { name: "slurmstepd".into(), ..Identity::default() };
    let stepd = node.start(1, Identity { starts: Some(starts.into()), ..daemon.clone() });
    let (script, prolog) = (900, 901);
    node.tell(Event::Fork { at_us: node.now, parent: stepd, pid: script });
    node.tell(Event::User { pid: script, uid: USER });
    node.identities.insert(script, daemon);
    node.is_slow = true;
    node.tell(Event::Fork { at_us: node.now, parent: script, pid: prolog });
    let answers = node.late_answers();
    node.end(prolog, 0);
    node.tell(Event::Exec { at_us: node.now, pid: script });
    node.end(script, exit(7));
    answers.into_iter().for_each(|answer| node.tell(answer));
    let [record] = node.final_records();
    assert_eq!((record.job.id.as_deref(), record.verdict.origin.exit_code), (Some("7"), Some(7)));
}

#[test]
fn a_task_that_crashes_before_even_its_daemon_is_identified_has_a_record() {
    let mut node = Node::new("n1");
    node.is_slow = true;
    let starts = Some(task("7", 0, 0).membership.into());
    let stepd = node.start(1, Identity { name: "slurmstepd".into(), starts, ..Identity::default() });
    node.tell(Event::Fork { at_us: node.now, parent: stepd, pid: 900 });
    node.tell(Event::User { pid: 900, uid: USER });
    node.tell(Event::Exec { at_us: node.now, pid: 900 });
    node.end(900, SEGFAULT);
    node.late_answers().into_iter().rev().for_each(|answer| node.tell(answer));
    let [record] = node.final_records();
    assert_eq!(
        (record.launch.step.as_deref(), record.verdict.origin.signal),
        (Some("7.0"), Some(libc::SIGSEGV))
    );
}

#[test]
fn a_script_that_has_become_the_prefix_and_ends_after_its_launch_is_no_further_failure() {
    let mut node = Node::new("n1");
    let mut script = program("bash", "7");
    script.membership.is_job_script = true;
    let starts = Some(script.membership.clone().into());
    let stepd = node.start(1, Identity { name: "slurmstepd".into(), starts, ..Identity::default() });
    node.tell(Event::Fork { at_us: node.now, parent: stepd, pid: 900 });
    node.tell(Event::User { pid: 900, uid: USER });
    node.exec(900, script.clone());
    let tag = Some(Tag { text: "0123456789abcdef".into(), around: Around::Launcher });
    let identity = Identity { name: "firstfault".into(), tag: tag.clone(), ..script }.into();
    node.tell(Event::PrefixAttached { prefix: 0, pid: 900, identity });
    let rank = node.start(1, Identity { tag, ..task("7", 0, 0) });
    node.end(rank, SEGFAULT);
    node.tell(Event::Prefix { prefix: 0, message: FromPrefix::Finish { failed: true, wait_us: SECOND } });
    node.wait(5 * SECOND);
    node.end(900, exit(139));
    let [record] = node.final_records();
    assert_eq!(record.verdict.origin.rank, Some(0));
}

#[test]
fn a_script_that_fails_at_once_has_a_record_though_its_shepherd_ends_before_the_answer_comes() {
    let mut node = Node::new("n1");
    let mut starts = program("", "7").membership;
    starts.is_job_script = true;
    let daemon =
        Identity { name: "sge_shepherd-7".into(), starts: Some(starts.into()), ..Identity::default() };
    let shepherd = node.start(1, daemon);
    node.is_slow = true;
    node.tell(Event::Fork { at_us: node.now, parent: shepherd, pid: 900 });
    node.tell(Event::User { pid: 900, uid: USER });
    node.tell(Event::Exec { at_us: node.now, pid: 900 });
    node.end(900, exit(7));
    node.end(shepherd, 0);
    node.late_answers().into_iter().for_each(|answer| node.tell(answer));
    let [record] = node.final_records();
    assert_eq!((record.job.id.as_deref(), record.verdict.origin.exit_code), (Some("7"), Some(7)));
}

#[test]
fn a_script_that_was_first_seen_as_roots_leaves_no_launch_behind() {
    let mut node = Node::new("n1");
    let mut script = program("bash", "7");
    script.membership.is_job_script = true;
    let pid = node.start(1, Identity { name: "setpriv".into(), uid: 0, ..script.clone() });
    node.wait(100 * MILLISECOND);
    node.tell(Event::User { pid, uid: USER });
    node.exec(pid, script);
    assert_eq!(node.tracker.running().len(), 1);
    node.end(pid, exit(3));
    let [record] = node.final_records();
    assert_eq!((record.job.uid, record.verdict.origin.exit_code), (Some(USER), Some(3)));
}
