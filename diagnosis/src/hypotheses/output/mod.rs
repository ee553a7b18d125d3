//! The failures that the output shows.
//!
//! Each finding that shows one is a [`claim`]. [`tiers`] weighs the claims, and [`culprit`] traces
//! the strongest to a process.

pub(super) mod claim;
mod culprit;
mod tiers;

use firstfault_record::{Cause, Confidence, Finding, Voice, Weight, Wording};

use self::claim::Claim;
use self::culprit::Culprit;
use super::hypothesis::{Basis, Event, Hypothesis, Printed, Tier, is_vague};
use crate::facts::Facts;
use crate::facts::log::{holds, is_command_end, same_process};
use crate::thresholds::{MAX_CITED_LINES, MAX_TRACED};

type Claims<'a> = [(Tier, Claim<'a>)];

/// Strongest first, and within a tier in the order of printing.
pub fn all<'a>(facts: &'a Facts) -> Vec<Hypothesis<'a>> {
    let log = &facts.log;
    let (claims, proves_failure) = tiers::claims(log);
    let hypothesis = |(place, (tier, claim)): (usize, &(Tier, Claim<'a>))| {
        let (tier, mut claim) = (*tier, claim.clone());
        let is_traced = place == 0 || (place < MAX_TRACED && tier < Tier::Teardown);
        let (culprit, lines, basis) = if is_traced {
            claim = claim.with_reason_nearby(log);
            let culprit = Culprit::find(log, &claims, tier, &claim);
            let lines = proof(&claims, tier, &claim, culprit.report);
            (culprit, lines, basis(&claims, tier, &claim))
        } else {
            let culprit = Culprit { origin: culprit::origin_of(claim.finding), ..Culprit::default() };
            (culprit, vec![claim.finding], Basis::Circumstantial)
        };
        let names_itself =
            |line: &&Finding| line.voice == Voice::Process && (line.rank.is_some() || line.pid.is_some());
        let signed = claim.voice != Voice::Process || lines.iter().any(names_itself);
        let Culprit { origin, stack, candidates, count, ranks, at_least, .. } = culprit;
        let (finding, voice, words) = (claim.finding, claim.voice.clone(), claim.words());
        let printed = Printed { finding, voice, signed, proves_failure, count, at_least, ranks, candidates };
        Hypothesis {
            detail: words.detail.clone(),
            process: (is_traced && signed).then(|| facts.find(&origin)).flatten(),
            origin,
            lines,
            words: Some(words),
            stack,
            ..Hypothesis::new(claim.cause, tier, basis, Event::Printed(printed))
        }
    };
    claims.iter().enumerate().map(hypothesis).collect()
}

/// The failures that the output states and that were traced to a process, strongest first.
pub fn messages<'h, 'a>(all: &'h [Hypothesis<'a>]) -> &'h [Hypothesis<'a>] {
    let states = |hypothesis: &&Hypothesis| hypothesis.is_from_output() && hypothesis.tier < Tier::Teardown;
    let stated = &all[..all.iter().take(MAX_TRACED).take_while(states).count()];
    match stated {
        [only] if only.printed().is_some_and(|printed| is_command_end(printed.finding)) => &[],
        _ => stated,
    }
}

/// The lines that prove a claim, in their order.
fn proof<'a>(
    claims: &Claims<'a>,
    tier: Tier,
    claim: &Claim<'a>,
    report: Option<&'a Finding>,
) -> Vec<&'a Finding> {
    let agree = claims.iter().filter(|(other_tier, other)| {
        other.cause == claim.cause && (*other_tier < Tier::Teardown || tier == Tier::Teardown)
    });
    let own = [Some(claim.finding), claim.reason, report].into_iter().flatten();
    let mut proof: Vec<&Finding> = Vec::new();
    for finding in own.chain(agree.map(|(_, other)| other.finding)) {
        let adds = |known: &&Finding| {
            known.pattern != finding.pattern
                && !known.text.contains(&finding.text)
                && !finding.text.contains(&known.text)
        };
        let says_more =
            proof.len() < 2 || finding.confidence > Confidence::Possible || report == Some(finding);
        if proof.len() < MAX_CITED_LINES && says_more && proof.iter().all(adds) {
            proof.push(finding);
        }
    }
    proof.sort_by_key(|finding| (finding.stream, finding.offset));
    proof
}

/// The most that one line can establish.
pub fn basis_of(finding: &Finding) -> Basis {
    match finding.confidence {
        Confidence::Confirmed if finding.wording == Wording::Format => Basis::Stated,
        Confidence::Confirmed | Confidence::Likely => Basis::Inferred,
        _ => Basis::Circumstantial,
    }
}

fn basis(claims: &Claims, tier: Tier, claim: &Claim) -> Basis {
    let words = claim.words();
    let agree = claims.iter().filter(|(tier, other)| {
        *tier < Tier::Teardown && other.finding.cause == claim.cause && other.cause == claim.cause
    });
    let best = agree.map(|(_, other)| basis_of(other.finding)).fold(basis_of(words), Ord::min);
    // Healthy runs warn of their limits too.
    let is_warning = words.weight == Weight::Clue && !holds(claim.finding, words);
    // Any process may have printed what only stands near a rank's failed MPI call.
    let is_borrowed = claim.finding.cause == Cause::MpiError
        && claim.cause != Cause::MpiError
        && !holds(claim.finding, words)
        && same_process(claim.finding, words) != Some(true);
    let most = match &claim.cause {
        _ if tier == Tier::PeerGone => Basis::Circumstantial,
        // A launcher takes any daemon that it loses for a lost node.
        Cause::NodeFailure if tier == Tier::Exit => Basis::Circumstantial,
        _ if is_warning && words.cause == Cause::ResourceLimit => Basis::Circumstantial,
        _ if is_borrowed => Basis::Inferred,
        _ if !matches!(tier, Tier::Struck | Tier::Fault | Tier::Stopped | Tier::Cancelled) => Basis::Inferred,
        // These ends have so many reasons that the text seldom names the most specific cause.
        Cause::Abort if words.says.is_some() && basis_of(words) == Basis::Stated => Basis::Stated,
        Cause::BusError | Cause::Killed | Cause::SharedMemoryExhausted => Basis::Inferred,
        Cause::Cancelled if claim.voice != Voice::Scheduler => Basis::Inferred,
        cause if is_vague(cause) => Basis::Inferred,
        _ => Basis::Stated,
    };
    best.max(most)
}
