//! Whether the whole launch has stalled. One node's ranks may well wait for long while others work.

use firstfault_record::{Observer, PeerState, Rank, Record, SenderRole, Stacks};

use super::merge::latest;

/// A scheduler continues stopped ranks just before it ends them, and clocks differ a little.
const TEARDOWN_SLACK_US: i64 = 1_000_000;
/// SIGHUP, SIGINT, SIGKILL, SIGUSR2, SIGTERM and SIGXCPU, with which jobs are ended.
const ENDING_SIGNALS: [i32; 6] = [1, 2, 9, 12, 15, 24];

/// No node that has answered sees any progress. Times are on the collector's clock.
pub struct Stall<'a> {
    pub nodes: Vec<(&'a Observer, &'a Stacks)>,
    /// When the last node fell quiet.
    pub since_us: i64,
    /// When a node last said so, or else when the launch was told to end: a stall that ends is withdrawn.
    pub seen_us: i64,
    /// The launch was being ended, with the stall still on.
    pub is_over: bool,
    /// Ranks that had ended before it began.
    pub ended: usize,
}

impl<'a> Stall<'a> {
    pub fn of(record: &'a Record) -> Option<Self> {
        let mut nodes = latest(record);
        let stalled = nodes.iter().filter(|(_, stacks)| stacks.stalled);
        let since_us =
            stalled.filter_map(|(node, stacks)| Some(node.common_time(stacks.quiet_since_us?))).max()?;
        let ended_before =
            |node: &Observer, rank: &Rank| rank.ended_us.is_some_and(|at| node.common_time(at) < since_us);
        nodes.retain(|(node, _)| !node.ranks.iter().all(|rank| ended_before(node, rank)));
        // An older report does not show that its ranks were stalled at the same time as the others.
        let seen = || nodes.iter().map(|(node, stacks)| node.common_time(stacks.at_us));
        if nodes.iter().any(|(_, stacks)| !stacks.stalled) || seen().min()? < since_us {
            return None;
        }
        let teardown_us = teardown_us(record, since_us);
        let went_on =
            |at_us: i64| teardown_us.is_none_or(|end| at_us < end.saturating_sub(TEARDOWN_SLACK_US));
        if nodes.iter().any(|(node, stacks)| stacks.moved_us.is_some_and(|at| went_on(node.common_time(at))))
            || record.launch.ended_us.is_some() && teardown_us.is_none()
            || has_other_fault(record, since_us, teardown_us)
        {
            return None;
        }
        let ended =
            record.observed_ranks().into_iter().filter(|(node, rank)| ended_before(node, rank)).count();
        let seen_us = teardown_us.or(seen().max())?;
        Some(Self { since_us, seen_us, is_over: teardown_us.is_some(), ended, nodes })
    }
}

/// When the launch was first told to end, after `since_us`.
fn teardown_us(record: &Record, since_us: i64) -> Option<i64> {
    let on_node = |node: &Observer| {
        let told = node.ranks.iter().filter_map(|rank| Some(rank.told_to_stop.as_ref()?.at_us));
        let killed = node.ranks.iter().filter(|rank| was_ended(rank)).filter_map(|rank| rank.ended_us);
        let times = node.stops.iter().map(|stop| stop.sent.at_us).chain(told).chain(killed);
        times.map(|at| node.common_time(at)).filter(|at| *at >= since_us).min()
    };
    record.observers.iter().filter_map(on_node).min()
}

fn was_ended(rank: &Rank) -> bool {
    rank.signal.is_some_and(|signal| ENDING_SIGNALS.contains(&signal))
        && rank
            .killed_by
            .as_ref()
            .is_none_or(|sent| !matches!(sent.role, SenderRole::OomKiller | SenderRole::Itself))
}

/// A rank that ends by itself was not hung, but slow. And ranks also wait for a node that is lost.
fn has_other_fault(record: &Record, since_us: i64, teardown_us: Option<i64>) -> bool {
    record.observers.iter().any(|node| {
        let mut ends = node.ranks.iter().filter(|rank| !was_ended(rank)).filter_map(|rank| rank.ended_us);
        ends.any(|at| (since_us..teardown_us.unwrap_or(i64::MAX)).contains(&node.common_time(at)))
            || node.peers.iter().any(|peer| matches!(peer.state, PeerState::Silent | PeerState::Rebooted))
    })
}
