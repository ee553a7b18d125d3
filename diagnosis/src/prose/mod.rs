//! Puts what has been decided into words. Nothing reads them back.

mod alternatives;
mod consequences;
mod crash;
mod evidence;
mod gaps;
mod memory;
mod phrases;
mod ruled_out;
mod summary;

use firstfault_record::{Cause, Confidence, Finding, Observer, ObserverKind, Verdict, Weight};

use crate::advice::Advice;
use crate::facts::log::Run;
use crate::facts::{Facts, crash_site};
use crate::hypotheses::{Event, Hypothesis, Note, Tier};
use crate::precedence::Ranking;
use crate::thresholds::MAX_CITED_LINES;

pub fn verdict(facts: &Facts, ranking: &Ranking, confidence: Confidence, advice: Advice) -> Verdict {
    let Ranking { first, placement, .. } = ranking;
    let alternatives = alternatives::all(facts, ranking);
    let is_open =
        |cause: Cause| first.cause != cause && alternatives.iter().all(|other| other.cause != cause);
    let at_us = time(first);
    let python =
        first.notes.iter().flat_map(|note| if let Note::PythonFrames(frames) = note { *frames } else { &[] });
    let crash = first.crash().filter(|crash| !crash.frames.is_empty());
    Verdict {
        cause: first.cause.clone(),
        detail: first.detail.clone(),
        summary: summary::of(facts, ranking),
        origin: placement.origin.clone(),
        at_us,
        scope: placement.scope.clone(),
        candidates: placement.candidates.clone(),
        tied_ranks: placement.tied_ranks.clone(),
        owner: advice.owner,
        witnessed: is_witnessed(first),
        evidence: evidence::all(facts, ranking),
        stack: first.stack.iter().chain(python).cloned().collect(),
        stack_ranks: match &first.event {
            Event::Hang(hang) => hang.stack_ranks.clone(),
            _ => crash.and_then(|crash| crash_site::ranks_alike(facts.record, crash)),
        },
        consequences: consequences::all(facts, ranking),
        ruled_out: ruled_out::all(facts, &first.cause, at_us, is_open),
        gaps: gaps::all(facts, ranking, &confidence),
        alternatives,
        advice: advice.steps,
        retry: advice.retry,
        confidence,
    }
}

/// No failure. For output alone, with the alarming lines that were seen and found harmless.
pub fn no_failure(facts: &Facts) -> Verdict {
    let is_alarming = |finding: &&Finding| {
        facts.watchers.is_empty() && matches!(finding.weight, Weight::Clue | Weight::Error)
    };
    let mut noted: Vec<&Finding> = Vec::new();
    for finding in facts.log.findings.iter().filter(is_alarming) {
        let is_new = noted.iter().all(|known| known.pattern != finding.pattern && known.line != finding.line);
        if is_new && noted.len() < MAX_CITED_LINES {
            noted.push(finding);
        }
    }
    let silent =
        "a job that is killed with SIGKILL prints nothing: if this one ended early, ask the scheduler why";
    Verdict {
        cause: Cause::None,
        confidence: Confidence::Likely,
        summary: "no failure shows".to_owned(),
        evidence: noted.into_iter().map(evidence::line).collect(),
        gaps: Vec::from_iter(
            (facts.watchers.is_empty() && facts.log.run == Run::Unknown).then(|| silent.to_owned()),
        ),
        ..Verdict::default()
    }
}

fn time(first: &Hypothesis) -> Option<i64> {
    match &first.event {
        Event::Hang(hang) => Some(hang.since_us),
        Event::Stop(stop) => Some(stop.signal?.moment.at_us),
        Event::LostNode { gone, .. } if !gone.is_empty() => {
            gone.iter().filter_map(|peer| peer.last_heard_us).min()
        }
        _ => Some(first.moment?.at_us),
    }
}

fn is_witnessed(first: &Hypothesis) -> bool {
    let is_agent = |observer: &Observer| observer.kind == ObserverKind::Agent;
    match &first.event {
        Event::End { .. } => {
            first.tier != Tier::Fault && first.process.is_some_and(|process| is_agent(process.observer))
        }
        Event::OomKill { observer, .. } => is_agent(observer),
        Event::Stop(stop) => stop.signal.is_some_and(|signal| is_agent(signal.observer)),
        Event::LostNode { gone, .. } => !gone.is_empty(),
        _ => false,
    }
}
