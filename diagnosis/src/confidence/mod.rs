//! How sure a verdict is. Nothing else sets a verdict's confidence.

use firstfault_record::{Cause, Confidence, Voice};

use crate::facts::Facts;
use crate::hypotheses::{self, Basis, Event, Role};
use crate::precedence::Ranking;

/// `confirmed` needs all three: the kernel, the scheduler or the dying process stated it; nothing
/// else competes; and no rank that could have failed earlier is unaccounted for.
pub fn of(facts: &Facts, ranking: &Ranking) -> Confidence {
    let first = &ranking.first;
    if first.basis == Basis::Circumstantial
        || first.cause == Cause::Unknown
        || first.tier.role() == Role::Teardown
    {
        Confidence::Possible
    } else if first.basis == Basis::Stated
        && ranking.rivals.is_empty()
        && accounts_for_every_rank(facts, ranking)
    {
        Confidence::Confirmed
    } else {
        Confidence::Likely
    }
}

fn accounts_for_every_rank(facts: &Facts, ranking: &Ranking) -> bool {
    let first = &ranking.first;
    // The ranks of a lost node cannot report, and those that never started have nothing to.
    let explains_absence = matches!(first.cause, Cause::NodeFailure | Cause::LaunchFailure);
    let has_no_ranks = facts.ranks.is_empty() && first.process.is_some_and(|script| !script.is_launcher());
    // Where nobody else watched the other nodes, the launcher did, and it reports the first death that it sees.
    let launcher_agrees = match (&first.event, first.process) {
        (Event::End { .. } | Event::OomKill { .. }, Some(process)) => {
            let mut messages = hypotheses::messages(ranking.all).iter();
            let report = messages
                .find(|message| message.printed().is_some_and(|printed| printed.voice == Voice::Launcher));
            report.is_some_and(|report| report.is_about(&process))
        }
        _ => facts.log.was_read,
    };
    explains_absence
        || has_no_ranks
        || facts.watchers.is_empty()
        || (facts.prefix_watched_alone() && launcher_agrees)
        || !facts.has_blind_spot(first.moment)
}
