//! The decision for scripts that resubmit.

use firstfault_record::{EndReason, MemoryLimit, PeerState, Retry, RetryAction};

use super::memory::{grows, oom_story};
use super::*;

fn action(story: &Story) -> RetryAction {
    story.verdict().retry.action
}

#[test]
fn an_oom_kill_asks_for_twice_the_memory_if_the_node_has_it() {
    let mut story = oom_story(0);
    let wanted = |mebibytes: u64| Retry {
        action: RetryAction::MoreMemory,
        memory_bytes: Some(mebibytes * MIB),
        ..Retry::default()
    };
    assert_eq!(story.verdict().retry, wanted(1800));
    story.nodes[1].node = Some(Node { memory_bytes: Some(1500 * MIB), ..Node::default() });
    assert_eq!(story.verdict().retry, wanted(1350));
    story.nodes[1].node = Some(Node { memory_bytes: Some(950 * MIB), ..Node::default() });
    assert_eq!(action(&story), RetryAction::No);
}

#[test]
fn a_leak_in_one_rank_or_in_all_never_gets_more_memory() {
    let mut one = oom_story(0);
    grows(one.rank(3), &[100, 200, 400, 600, 800]);
    let mut all = oom_story(0);
    let slowly: Vec<u64> = (10..=45).map(|step| step * 10).collect();
    (0..6).for_each(|rank| grows(all.rank(rank), &slowly));
    assert_eq!([action(&one), action(&all)], [RetryAction::No, RetryAction::No]);
}

#[test]
fn what_the_node_did_is_retried_elsewhere() {
    let mut crowded = oom_story(0);
    let kill = &mut crowded.nodes[1].oom_kills[0];
    (kill.limit, kill.others_bytes) = (MemoryLimit::Node, Some(5000 * MIB));
    let mut lost = Story::new();
    lost.loses_touch_with_n3(PeerState::Rebooted);
    for (story, host) in [(crowded, "n2"), (lost, "n3")] {
        let retry = story.verdict().retry;
        assert_eq!((retry.action, retry.exclude_hosts), (RetryAction::Elsewhere, vec![host.to_owned()]));
    }
}

#[test]
fn a_stop_is_retried_by_its_reason() {
    for (reason, expected, wall_seconds) in [
        (EndReason::TimeLimit, RetryAction::MoreTime, Some(7200)),
        (EndReason::Preempted, RetryAction::Same, None),
        (EndReason::Cancelled, RetryAction::No, None),
    ] {
        let mut story = Story::new();
        story.nodes[0].job.limits.wall_seconds = Some(3600);
        story.is_signalled(T, 15, Some(reason));
        let retry = story.verdict().retry;
        assert_eq!((retry.action, retry.wall_seconds), (expected, wall_seconds));
    }
}

#[test]
fn a_crash_or_a_mere_possibility_is_not_retried() {
    let mut crashed = Story::new();
    crashed.crashes(1, T, 11);
    let mut unsure = Story::new();
    unsure.nodes.iter_mut().for_each(|node| node.job.scheduler = Some(Scheduler::Sge));
    unsure.loses_touch_with_n3(PeerState::Silent);
    unsure.is_signalled(T, 9, Some(EndReason::TimeLimit));
    assert_eq!([action(&crashed), action(&unsure)], [RetryAction::No, RetryAction::No]);
}
