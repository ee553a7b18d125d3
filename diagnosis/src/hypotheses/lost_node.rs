//! A node that vanished. Its silence alone could be a dead agent, so other evidence must agree.

use firstfault_record::{Cause, Peer, PeerState, Scheduler, Voice, hostlist};

use super::hypothesis::{Basis, Event, Hypothesis, Tier};
use crate::facts::Facts;
use crate::thresholds::HELD_UP_US;

pub fn find<'a>(
    facts: &'a Facts,
    messages: &[Hypothesis<'a>],
    stop: Option<&Hypothesis<'a>>,
) -> Option<Hypothesis<'a>> {
    let record = facts.record;
    if facts.watchers.is_empty() {
        return None;
    }
    let peers = || record.observers.iter().flat_map(|observer| &observer.peers);
    let gone: Vec<&Peer> =
        peers().filter(|peer| matches!(peer.state, PeerState::Silent | PeerState::Rebooted)).collect();
    let by_scheduler = stop.is_some_and(|stop| stop.cause == Cause::NodeFailure);
    // Launchers also "lose" a daemon that the scheduler has just killed, and may name a healthy node.
    let unaccounted = !gone.is_empty() || !record.missing_hosts.is_empty();
    let message = messages.iter().find(|message| message.cause == Cause::NodeFailure);
    let message = message.filter(|_| unaccounted && (stop.is_none() || by_scheduler));

    let has_ended = record.launch.ended_us.is_some() || facts.any_rank_failed();
    let has_rebooted = gone.iter().any(|peer| peer.state == PeerState::Rebooted);
    let is_alive = |host: &String| peers().any(|peer| peer.host == *host && peer.state == PeerState::Alive);
    let overdue =
        record.launch.ended_us.is_some() && matches!(&record.missing_hosts[..], [host] if is_alive(host));
    let blames_no_rank = |message: &Hypothesis| {
        message.printed().is_some_and(|printed| printed.voice == Voice::Peer || !printed.signed)
            || message.origin.rank.is_none()
    };
    let (tier, basis) = match stop {
        _ if by_scheduler => (Tier::NodeLost, Basis::Stated),
        Some(stop) if held_up_the_job(facts, &gone, stop) => (Tier::NodeSilent, Basis::Circumstantial),
        Some(_) => return None,
        None if !gone.is_empty() => (
            if message.is_some() { Tier::NodeLost } else { Tier::NodeSilent },
            if has_ended || has_rebooted { Basis::Inferred } else { Basis::Circumstantial },
        ),
        None if overdue && message.is_some() => (Tier::NodeOverdue, Basis::Inferred),
        None if overdue && messages.iter().all(blames_no_rank) => (Tier::NodeOverdue, Basis::Circumstantial),
        None => return None,
    };

    let mut hosts: Vec<&str> = gone.iter().map(|peer| peer.host.as_str()).collect();
    if hosts.is_empty() {
        let named = message.and_then(|message| message.origin.host.as_deref());
        let is_named = |host: &&String| named.is_some_and(|named| hostlist::same_host(host, named));
        let only = record.missing_hosts.first().filter(|_| record.missing_hosts.len() == 1);
        hosts.extend(record.missing_hosts.iter().find(is_named).or(only).map(String::as_str));
    }
    let host = if let [host] = hosts[..] { Some(host.to_owned()) } else { None };
    let how = stop.and_then(|stop| match &stop.event {
        Event::Stop(how) => Some((stop.cause.clone(), how.clone())),
        _ => None,
    });
    let mut lost =
        Hypothesis::new(Cause::NodeFailure, tier, basis, Event::LostNode { hosts, gone, stop: how });
    lost.origin.host = host;
    lost.moment = stop.filter(|_| by_scheduler).and_then(|stop| stop.moment);
    lost.lines = message.map(|message| message.lines.clone()).unwrap_or_default();
    Some(lost)
}

/// Slurm says when a node is dead. The others end such a job without a word, or let it hang.
fn held_up_the_job(facts: &Facts, gone: &[&Peer], stop: &Hypothesis) -> bool {
    let fell_silent_first = |peer: &&Peer| {
        peer.last_heard_us.zip(stop.moment).is_some_and(|(heard_us, end)| heard_us < end.at_us - HELD_UP_US)
    };
    let unexplained = stop.cause == Cause::Cancelled && stop.basis != Basis::Stated;
    (unexplained || stop.cause == Cause::TimeLimit)
        && facts.record.job.scheduler != Some(Scheduler::Slurm)
        && gone.iter().any(fell_silent_first)
}
