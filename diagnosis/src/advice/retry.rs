//! Whether and how a script should submit the job again.

use firstfault_record::{
    Cause, Confidence, Detail, MemoryLimit, Owner, Retry, RetryAction, Scheduler, hostlist,
};

use crate::facts::Facts;
use crate::hypotheses::{Event, Hypothesis};
use crate::precedence::Ranking;
use crate::signals::SIGXCPU;
use crate::thresholds::{CLOSE_PERCENT, RETRY_FACTOR};

const MIB: u64 = 1 << 20;

/// `no` is also the answer where the verdict is too unsure to spend another allocation on.
pub fn decide(facts: &Facts, ranking: &Ranking, confidence: &Confidence, owner: &Owner) -> Retry {
    let first = &ranking.first;
    let limits = &facts.record.job.limits;
    let act = |action| Retry { action, ..Retry::default() };
    let elsewhere = |hosts: Vec<&str>| Retry {
        action: if hosts.is_empty() { RetryAction::Same } else { RetryAction::Elsewhere },
        exclude_hosts: hosts.into_iter().map(|host| hostlist::short_name(host).to_owned()).collect(),
        ..Retry::default()
    };
    match (&first.cause, &first.detail, &first.event) {
        _ if *confidence == Confidence::Possible => act(RetryAction::No),
        (.., Event::LostNode { hosts, .. }) => elsewhere(hosts.clone()),
        // Whoever reports a network error need not be where it is.
        (Cause::Preempted | Cause::NetworkError, ..) if *owner != Owner::User => act(RetryAction::Same),
        _ if *owner == Owner::Admin => elsewhere(Vec::from_iter(ranking.placement.origin.host.as_deref())),
        (Cause::Hang, Some(Detail::RankStopped | Detail::RankBlocked), _) => act(RetryAction::Same),
        (Cause::OutOfMemory, ..) => more_memory(facts, first),
        // Grid Engine's h_vmem is the job's memory request, and limits the address space.
        (Cause::AllocationFailed, None, _)
            if facts.log.scheduler == Some(Scheduler::Sge) && limits.address_space_bytes.is_some() =>
        {
            more_memory(facts, first)
        }
        (Cause::TimeLimit, ..) => Retry {
            wall_seconds: (limits.wall_seconds.map(|seconds| seconds.saturating_mul(RETRY_FACTOR)))
                .filter(|_| first.origin.signal != Some(SIGXCPU)),
            ..act(RetryAction::MoreTime)
        },
        (Cause::IllegalInstruction, ..) => match first.cpu().filter(|cpu| !cpu.able.is_empty()) {
            Some(cpu) => elsewhere(cpu.unable.clone()),
            None => act(RetryAction::No),
        },
        _ => act(RetryAction::No),
    }
}

fn more_memory(facts: &Facts, first: &Hypothesis) -> Retry {
    let (observer, kill) = match first.event {
        Event::OomKill { observer, kill } => (Some(observer), Some(kill)),
        _ => (first.process.map(|process| process.observer), None),
    };
    let asked = observer.and_then(|observer| observer.job.limits.memory_bytes).or(facts
        .record
        .job
        .limits
        .memory_bytes);
    let had = kill.and_then(|kill| kill.limit_bytes).max(asked);
    let node = observer.and_then(|observer| observer.node.as_ref()?.memory_bytes);
    let ranks = first.rank_memory();

    let leaks = first.detail == Some(Detail::LeakingRank) || ranks.is_some_and(|ranks| ranks.may_leak());
    let had_the_node = had.zip(node).is_some_and(|(had, node)| had >= node / 100 * CLOSE_PERCENT)
        || kill.is_some_and(|kill| matches!(kill.limit, MemoryLimit::Node | MemoryLimit::Numa));
    if leaks || had_the_node {
        return Retry::default();
    }
    let needed = ranks.and_then(|ranks| ranks.needed_bytes).map(|bytes| bytes.saturating_add(bytes / 4));
    let wanted = had.map(|had| had.saturating_mul(RETRY_FACTOR)).max(needed);
    let most = node.map_or(u64::MAX, |node| node / 100 * CLOSE_PERCENT);
    Retry {
        action: RetryAction::MoreMemory,
        memory_bytes: wanted.map(|bytes| bytes.min(most) / MIB * MIB),
        ..Retry::default()
    }
}
