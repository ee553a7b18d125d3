//! Whether the first fault is one rank's, a tie's, every rank's, or no rank's.

use firstfault_record::{Cause, Origin, Scope, hostlist};

use super::clocks::Group;
use crate::facts::Facts;
use crate::hypotheses::{Event, Hypothesis, Printed};
use crate::thresholds::MAX_CANDIDATES;

pub struct Placement {
    pub origin: Origin,
    pub scope: Scope,
    pub who: Who,
    pub candidates: Vec<Origin>,
    /// The ranks of all candidates, as ranges.
    pub tied_ranks: Option<String>,
}

pub enum Who {
    /// The origin, as far as it is known.
    Origin,
    /// The origin, before these ranks, which failed alike.
    FirstOf(String),
    /// Every one of so many ranks.
    All(u64),
    /// So many that the clocks cannot put in order.
    Tie(u64),
    /// The output shows so many that failed alike.
    Several { count: u64, at_least: bool },
}

pub fn of(facts: &Facts, group: &Group, first: &Hypothesis) -> Placement {
    let origin = first.origin.clone();
    let mut placement =
        Placement { origin, scope: Scope::Job, who: Who::Origin, candidates: Vec::new(), tied_ranks: None };
    match &first.event {
        Event::End { .. } | Event::OomKill { .. } => place_watched(facts, group, &mut placement),
        Event::Printed(printed) => place_printed(facts, first, printed, &mut placement),
        Event::LostNode { hosts, .. } => {
            placement.scope = Scope::Node;
            let origin = |host: &&str| Origin { host: Some((*host).to_owned()), ..Origin::default() };
            placement
                .candidates
                .extend(hosts.iter().take(MAX_CANDIDATES).filter(|_| hosts.len() > 1).map(origin));
        }
        Event::Hang(hang) => {
            placement.scope = hang.scope.clone();
            placement.candidates.extend(
                hang.culprits.iter().take(MAX_CANDIDATES).filter(|_| hang.culprits.len() > 1).cloned(),
            );
            placement.tied_ranks = hang.stack_ranks.clone().filter(|_| hang.culprits.len() > MAX_CANDIDATES);
        }
        _ if first.origin.pid.is_some() => placement.scope = Scope::OneRank,
        _ => {}
    }
    placement
}

fn place_printed(facts: &Facts, first: &Hypothesis, printed: &Printed, placement: &mut Placement) {
    let Printed { count, at_least, .. } = *printed;
    let is_all = facts.record.launch.world_size.is_some_and(|size| count >= size.into());
    placement.scope = match first.cause {
        Cause::NodeFailure | Cause::HardwareError => Scope::Node,
        _ if count > 1 && is_all => Scope::AllRanks,
        _ if count > 1 => Scope::SomeRanks,
        _ if first.origin.rank.is_some() || first.origin.pid.is_some() => Scope::OneRank,
        _ => Scope::Job,
    };
    if count > 1 {
        placement.who = Who::Several { count, at_least: at_least && !is_all };
        placement.candidates.clone_from(&printed.candidates);
        placement.tied_ranks = (printed.ranks.len() > 1).then(|| printed.ranks.to_string());
    }
}

fn place_watched(facts: &Facts, group: &Group, placement: &mut Placement) {
    let Group { first, tied, alike } = group;
    let ranges = |faults: &[&Hypothesis]| {
        Some(hostlist::ranges(faults.iter().filter_map(|fault| fault.origin.rank)))
            .filter(|ranges| !ranges.is_empty())
    };
    let size = facts.record.launch.world_size.map_or(facts.ranks.len(), |size| size as usize);
    placement.scope = match first.process {
        None => Scope::Node,
        Some(process) if facts.is_script(&process) => Scope::Job,
        _ if alike.len() < 2 => Scope::OneRank,
        _ if alike.len() >= size => Scope::AllRanks,
        _ => Scope::SomeRanks,
    };
    // When a whole cgroup is killed, the OOM killer's own choice still came first.
    let is_all = placement.scope == Scope::AllRanks;
    if tied.len() == 1 && (!is_all || matches!(first.event, Event::OomKill { .. })) {
        placement.who = ranges(alike).filter(|_| alike.len() > 1).map_or(Who::Origin, Who::FirstOf);
        return;
    }
    let blamed = if is_all { alike } else { tied };
    (placement.origin.rank, placement.origin.pid) = (None, None);
    placement.origin.host.take_if(|_| blamed.iter().any(|fault| fault.origin.host != first.origin.host));
    if is_all {
        placement.who = Who::All(size as u64);
        return;
    }
    (placement.scope, placement.who) = (Scope::SomeRanks, Who::Tie(tied.len() as u64));
    placement.candidates =
        tied.iter().filter_map(|fault| Some(fault.process?.origin())).take(MAX_CANDIDATES).collect();
    placement.tied_ranks = ranges(tied);
}
