//! The evidence that the first fault does not account for.

use firstfault_record::{Cause, Finding, MachineEvent, Origin, Voice, Weight};

use super::clocks::Group;
use crate::facts::Facts;
use crate::facts::log::{holds, precedes, same_process};
use crate::hypotheses::{self, Basis, Event, Hypothesis, Note, Printed, Tier, is_vague};

/// Another cause that something shows.
pub enum Rival<'a> {
    Line(Cause, &'a Finding),
    /// A watched process that may have failed first.
    Process(Cause, Origin),
    /// The job was stopped, and may have got over what came before.
    Stop(Cause),
    Hardware(&'a MachineEvent),
}

pub fn of<'a>(
    facts: &'a Facts,
    all: &[Hypothesis<'a>],
    group: &Group,
    first: &Hypothesis<'a>,
) -> Vec<Rival<'a>> {
    let tied = group.tied.iter().find(|other| other.cause != group.first.cause);
    let mut rivals =
        Vec::from_iter(tied.map(|other| Rival::Process(other.cause.clone(), other.origin.clone())));
    let stop = all.iter().find(|other| other.is_stop());
    if let Some(printed) = first.printed() {
        rivals.extend(of_message(facts, all, first, printed));
        let watched =
            all.iter().filter(|other| other.is_timed() && other.tier <= Tier::Exit && stop.is_none());
        let watched = watched.min_by_key(|other| other.moment.map(|moment| moment.at_us));
        let watched = watched.filter(|other| other.cause != first.cause);
        rivals.extend(watched.map(|other| Rival::Process(other.cause.clone(), other.origin.clone())));
    } else if let Some(message) =
        hypotheses::messages(all).first().filter(|message| competes(facts, message, first))
    {
        rivals.extend(message.words.map(|words| Rival::Line(message.cause.clone(), words)));
    }
    let was_seen_waiting = first.notes.iter().any(|note| matches!(note, Note::InFinalize(_)));
    let may_have_gone_on = match first.tier {
        Tier::Stalled => !was_seen_waiting && all.iter().all(|other| other.tier != Tier::Hang),
        tier => tier == Tier::Hang && first.basis == Basis::Circumstantial,
    };
    let stop = stop.filter(|_| may_have_gone_on);
    rivals.extend(stop.map(|stop| Rival::Stop(stop.cause.clone())));
    rivals.extend(first.notes.iter().filter_map(|note| match note {
        Note::NearbyHardware(event) => Some(Rival::Hardware(event)),
        _ => None,
    }));
    rivals
}

/// Whether the output's strongest message is a failure of its own, beside one that was watched.
fn competes(facts: &Facts, message: &Hypothesis, first: &Hypothesis) -> bool {
    let Some(printed) = message.printed() else { return false };
    // Another rank's watched end has had its turn on the clocks, and the launcher only repeats it.
    let was_weighed = match message.process {
        Some(process) => first.is_about(&process) || (process.end_is_known() && process.teardown().is_none()),
        None => printed.voice == Voice::Launcher && !facts.is_unwatched(&message.origin),
    };
    // Any death ends in errors and aborts among the survivors.
    let may_follow = is_vague(&message.cause)
        && !matches!(first.event, Event::Stop(_) | Event::Hang(_))
        && message.stack.is_empty();
    message.tier <= Tier::Fault
        && message.cause != first.cause
        && printed.finding.signal.is_none_or(|signal| first.origin.signal != Some(signal))
        && !first.cites(printed.finding)
        && !was_weighed
        && !may_follow
}

/// The output's other failures that a message does not account for.
fn of_message<'a>(
    facts: &'a Facts,
    all: &[Hypothesis<'a>],
    first: &Hypothesis,
    printed: &Printed,
) -> Vec<Rival<'a>> {
    let (finding, tier) =
        (printed.finding, if first.tier == Tier::Stalled { Tier::Fault } else { first.tier });
    let stands = |other: &&Hypothesis| {
        let Some(Printed { finding: shown, voice, .. }) = other.printed() else { return false };
        let earlier = precedes(shown, finding);
        let competes = match other.tier {
            Tier::Struck | Tier::Fault => earlier || (!is_vague(&other.cause) && tier != Tier::Struck),
            Tier::Exit | Tier::Overtaken => {
                earlier && *voice == Voice::Process && other.cause != Cause::Cancelled
            }
            Tier::Stopped => {
                tier > Tier::Fault || (finding.weight == Weight::Error && first.tier != Tier::Stalled)
            }
            Tier::Network => earlier && tier != Tier::Struck,
            _ => false,
        };
        let same_event = shown.cause == finding.cause || same_process(shown, finding) == Some(true);
        competes && other.cause != first.cause && !same_event && !first.cites(shown)
    };
    let failures =
        all.iter().filter(stands).filter_map(|other| Some(Rival::Line(other.cause.clone(), other.words?)));
    // What was printed just before a crash can be its reason, in words that no pattern knows.
    let warnings = facts.log.findings.iter().filter(|clue| {
        tier == Tier::Fault
            && clue.weight == Weight::Clue
            && clue.voice != Voice::Peer
            && clue.cause != first.cause
            && !is_vague(&first.cause)
            && !holds(clue, finding)
            && facts.log.leads_to(clue, finding)
    });
    failures.chain(warnings.map(|clue| Rival::Line(clue.cause.clone(), clue))).collect()
}
