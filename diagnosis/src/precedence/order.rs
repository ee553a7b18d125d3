//! The one order in which watched faults, the scheduler's word and the output's messages meet.

use firstfault_record::Cause;

use super::clocks::{self, Group};
use crate::facts::log::is_command_end;
use crate::facts::{Facts, Moment};
use crate::hypotheses::{self, Basis, Event, Hypothesis, Role, Tier};
use crate::thresholds::ONE_ACTION_US;

pub fn first<'h, 'a>(facts: &'a Facts, all: &'h [Hypothesis<'a>]) -> Option<Group<'h, 'a>> {
    let stop = all.iter().find(|hypothesis| hypothesis.is_stop());
    let message = all.first().filter(|first| first.is_from_output());
    let message = message.filter(|message| message.printed().is_some_and(|printed| printed.proves_failure));
    let mut faults: Vec<&Hypothesis> = all.iter().filter(|hypothesis| hypothesis.is_timed()).collect();
    if ended_well(facts, all, stop) {
        // A launcher that returns 0 has seen to it that every rank finalized.
        faults.retain(|fault| matches!(fault.tier, Tier::Struck | Tier::Fault | Tier::Exit));
        if faults.is_empty() {
            return message.filter(|_| !facts.sees_every_end).map(Group::of_one);
        }
    }
    if let Some(stop) = stop {
        let last_end = facts.ranks.iter().filter_map(|rank| facts.end_of(rank)).max_by_key(|end| end.at_us);
        faults.retain(|fault| came_before(fault, stop.moment, last_end));
    }
    let watched = clocks::earliest(faults, hypotheses::messages(all))
        .filter(|group| stands(facts, group.first, message));

    // A lost worker matters only if the job then got nowhere.
    let got_nowhere = all.iter().any(|other| matches!(other.event, Event::Stop(_) | Event::Hang(_)));
    let others = all.iter().filter(|other| match other.event {
        Event::OomKill { .. } => other.tier == Tier::Stalled && got_nowhere,
        _ => !other.is_timed() && !other.is_from_output() && other.tier != Tier::Following,
    });
    // Of equals, the first in this list wins.
    let message = message.map(|message| (tier_beside_watchers(facts, all, message), Group::of_one(message)));
    let watched = watched.map(|group| (group.first.tier, group));
    let others = others.map(|other| (other.tier, Group::of_one(other)));
    message.into_iter().chain(watched).chain(others).min_by_key(|(tier, _)| *tier).map(|(_, group)| group)
}

/// Whether the launch returned 0, and that can be believed. Open MPI 5 can return 0 after losing a
/// node, or its daemons to a limit.
fn ended_well(facts: &Facts, all: &[Hypothesis], stop: Option<&Hypothesis>) -> bool {
    let lost_something = stop.is_some()
        || !facts.record.missing_hosts.is_empty()
        || all.iter().any(|other| other.tier == Tier::Following);
    facts.succeeded() && !(facts.any_rank_failed() && lost_something)
}

/// Whether a fault came before the job was stopped. The stop's time is known only where signals were traced.
fn came_before(fault: &Hypothesis, stop: Option<Moment>, last_end: Option<Moment>) -> bool {
    let Some(moment) = fault.moment else { return false };
    match (fault.tier, stop) {
        (Tier::Struck, stop) => stop.is_none_or(|stop| !stop.surely_before(&moment, fault.slack_us)),
        (Tier::Vanished, Some(stop)) => moment.surely_before(&stop, ONE_ACTION_US),
        (_, Some(stop)) => moment.surely_before(&stop, 0),
        (_, None) => last_end.is_some_and(|last| moment.surely_before(&last, 2 * ONE_ACTION_US)),
    }
}

/// A bare SIGKILL or exit 0 is a fault only if nothing else can have caused it.
fn stands(facts: &Facts, fault: &Hypothesis, message: Option<&Hypothesis>) -> bool {
    let said = message.map(|message| &message.cause);
    match fault.tier {
        Tier::Killed => {
            facts.sees_every_end
                && !matches!(said, Some(Cause::Cancelled | Cause::TimeLimit | Cause::Preempted))
        }
        Tier::Vanished => facts.sees_every_end && said != Some(&Cause::LaunchFailure),
        _ => true,
    }
}

/// What was watched outranks what was printed about it, since launchers blame victims. A message
/// keeps its own tier only for a process whose end nobody saw.
fn tier_beside_watchers(facts: &Facts, all: &[Hypothesis], message: &Hypothesis) -> Tier {
    let is_weak = message.basis == Basis::Circumstantial
        // A launcher takes a daemon that the scheduler has killed for a lost node.
        || message.cause == Cause::NodeFailure
        || message.printed().is_some_and(|printed| is_command_end(printed.finding));
    let is_accounted_for = all.iter().any(|other| match other.event {
        Event::LostNode { .. } => message.tier > Tier::Fault,
        _ => other.is_stop(),
    });
    let is_news = facts.is_unwatched(&message.origin)
        && message.tier.role() == Role::Primary
        && message.cause != Cause::NodeFailure
        && !is_accounted_for;
    let best = match () {
        _ if is_news => Tier::Fault,
        _ if is_weak => Tier::Teardown,
        _ => Tier::Overtaken,
    };
    message.tier.max(best)
}
