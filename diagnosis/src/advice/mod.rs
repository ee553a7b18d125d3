//! The next step after a failure, and whose it is to take. Where nothing fits the evidence, nothing is said.

mod by_cause;
mod crash;
mod flags;
mod retry;

use firstfault_record::{Cause, Confidence, Detail, Finding, Owner, Retry, SiteAdvice, Speaker, Weight};

use crate::facts::Facts;
use crate::hypotheses::{Event, Hypothesis, Note, is_vague};
use crate::precedence::Ranking;

pub struct Advice {
    pub owner: Owner,
    pub steps: Vec<String>,
    pub retry: Retry,
}

pub fn of(facts: &Facts, ranking: &Ranking, confidence: &Confidence) -> Advice {
    let first = &ranking.first;
    // The lines that the cause rests on, the one that names it first.
    let gives_it =
        |line: &&Finding| line.cause == first.cause || (line.detail.is_some() && line.detail == first.detail);
    let cited = first.lines.iter().copied().filter(gives_it);
    let lines: Vec<&Finding> =
        first.words.into_iter().filter(gives_it).chain(first.reason).chain(cited).collect();
    let from_site =
        lines.iter().filter(|line| line.speaker == Speaker::Site).find_map(|line| line.advice.clone());

    let mut steps =
        if let Event::Hang(hang) = &first.event { hang.advice.clone() } else { crash::steps(first) };
    if steps.is_empty() {
        let particular = from_site.clone().or_else(|| lines.iter().find_map(|line| line.advice.clone()));
        steps.extend(particular.or_else(|| where_to_look(facts, first)));
    }
    let owner = owner(first, &lines);
    if steps.is_empty() {
        steps = by_cause::steps(facts, ranking, &owner);
    }
    for step in from_site.into_iter().chain(site_advice(facts, first)) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    Advice { retry: retry::decide(facts, ranking, confidence, &owner), owner, steps }
}

/// A failure with no reason can still have a pointer to one, such as the name of the file with its errors.
fn where_to_look(facts: &Facts, first: &Hypothesis) -> Option<String> {
    let has_reason = first.reason.is_some() || first.words.is_some_and(|words| words.says.is_some());
    let pointers = facts
        .log
        .findings
        .iter()
        .filter(|line| line.weight == Weight::Context && line.cause == Cause::Unknown);
    pointers.filter(|_| is_vague(&first.cause) && !has_reason).find_map(|line| line.advice.clone())
}

/// What the site says of the cited patterns, the detail, the cause and any failure, in that order.
fn site_advice(facts: &Facts, first: &Hypothesis) -> Vec<String> {
    let applies = |advice: &&SiteAdvice| {
        let mut lines = first.lines.iter().chain(&first.words);
        advice.cause.as_ref().is_none_or(|cause| *cause == first.cause)
            && (advice.detail.is_none() || advice.detail == first.detail)
            && advice.pattern.as_ref().is_none_or(|name| lines.any(|line| line.pattern == *name))
    };
    let outputs = facts.record.observers.iter().filter_map(|observer| observer.output.as_ref());
    let mut all: Vec<&SiteAdvice> = outputs.flat_map(|output| &output.site_advice).filter(applies).collect();
    all.sort_by_key(|advice| (advice.pattern.is_none(), advice.detail.is_none(), advice.cause.is_none()));
    all.into_iter().map(|advice| advice.text.clone()).collect()
}

fn owner(first: &Hypothesis, lines: &[&Finding]) -> Owner {
    let failed_hardware =
        first.notes.iter().any(|note| matches!(note, Note::Hardware(event) if event.severe));
    let stated = lines.iter().map(|line| &line.owner).find(|owner| **owner != Owner::Unknown);
    match (&first.cause, &first.detail, stated) {
        _ if failed_hardware => Owner::Admin,
        (.., Some(owner)) => owner.clone(),
        (_, Some(Detail::OtherJob | Detail::Leftovers), _) => Owner::Admin,
        (Cause::NodeFailure | Cause::NetworkError | Cause::HardwareError, ..) => Owner::Admin,
        (Cause::Killed | Cause::Unknown | Cause::BusError | Cause::Preempted | Cause::Other(_), ..) => {
            Owner::Unknown
        }
        (Cause::SharedMemoryExhausted | Cause::StorageError, ..) => Owner::Unknown,
        _ => Owner::User,
    }
}
