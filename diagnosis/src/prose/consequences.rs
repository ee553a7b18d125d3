//! What followed from the first fault, folded into counts.

use std::collections::BTreeMap;

use firstfault_record::{Cause, Finding, Scope, SenderRole, Speaker, Voice, Weight};

use crate::facts::log::holds;
use crate::facts::{Facts, Watched};
use crate::hypotheses::{Event, Hypothesis, Tier};
use crate::precedence::Ranking;
use crate::ranks::RankSet;
use crate::{report, units};

pub fn all(facts: &Facts, ranking: &Ranking) -> Vec<String> {
    let first = &ranking.first;
    let mut lines = later_faults(ranking);
    lines.extend(teardown(facts, ranking));
    let stop = ranking
        .all
        .iter()
        .find(|other| other.is_stop())
        .filter(|_| !matches!(first.event, Event::Stop(_) | Event::LostNode { .. }));
    lines.extend(stop.map(|stop| match stop.cause {
        Cause::TimeLimit => "the job then hung until its time limit".to_owned(),
        Cause::Cancelled | Cause::Preempted | Cause::Killed => format!("the job was then {}", stop.cause),
        _ => format!("the job was then ended: {}", report::words(&stop.cause)),
    }));
    lines.extend(peers_errors(facts, first));
    // Whoever watched the ranks knows better than the output which of them were victims.
    if first.is_from_output() {
        lines.extend(printed_teardown(ranking));
    }
    lines
}

fn were(count: u64, at_least: bool) -> String {
    let bound = if at_least { "at least " } else { "" };
    format!("{bound}{} {}", units::count(count, "rank"), if count == 1 { "was" } else { "were" })
}

/// Crashes and kills of another kind that came after the first fault.
fn later_faults(ranking: &Ranking) -> Vec<String> {
    let first = &ranking.first;
    let mut counts: BTreeMap<&Cause, u64> = BTreeMap::new();
    let is_later = |other: &&Hypothesis| {
        other.is_timed()
            && other.tier == Tier::Struck
            && other.origin.signal != first.origin.signal
            && other.cause != first.cause
            && !other.surely_before(first, 0)
    };
    ranking.all.iter().filter(is_later).for_each(|other| *counts.entry(&other.cause).or_default() += 1);
    let line =
        |(cause, count)| format!("{} failed too: {}", units::count(count, "rank"), report::words(cause));
    counts.into_iter().map(line).collect()
}

fn teardown(facts: &Facts, ranking: &Ranking) -> Vec<String> {
    let (origin, scope) = (&ranking.placement.origin, &ranking.placement.scope);
    let is_other =
        |process: &&Watched| Some(process.rank.pid) != origin.pid || process.observer.host != origin.host;
    let (mut stopped, mut running, mut gave_up) = (BTreeMap::<&str, u64>::new(), 0, 0);
    for process in facts.ranks.iter().filter(is_other) {
        let rank = process.rank;
        running += u64::from(process.is_running());
        if let Some(sent) = process.teardown().filter(|sent| {
            rank.crash
                .as_ref()
                .is_none_or(|crash| rank.signal != Some(crash.signal) || sent.at_us < crash.at_us)
        }) {
            let by = match sent.role {
                SenderRole::Scheduler => "the scheduler",
                SenderRole::Terminal => "the terminal",
                _ => "the launcher",
            };
            *stopped.entry(by).or_default() += 1;
        } else if rank.exit_code.is_some_and(|code| code != 0)
            && matches!(scope, Scope::OneRank | Scope::Node)
        {
            gave_up += 1;
        }
    }
    let mut lines: Vec<String> =
        stopped.into_iter().map(|(by, count)| format!("{} stopped by {by}", were(count, false))).collect();
    lines.extend(
        (gave_up > 0).then(|| format!("{} exited with an error afterwards", units::count(gave_up, "rank"))),
    );
    let verb = if running == 1 { "is" } else { "are" };
    lines.extend((running > 0).then(|| format!("{} {verb} still running", units::count(running, "rank"))));
    lines
}

fn is_cited(first: &Hypothesis, finding: &Finding) -> bool {
    // A process's message can reach past its true end, but no banner is part of it.
    let is_part = |line: &&Finding| {
        holds(line, finding) && (finding.voice != Voice::Scheduler || line.voice == Voice::Scheduler)
    };
    first.cites(finding) || first.lines.iter().any(is_part)
}

fn messages(count: u64, finding: &Finding) -> u64 {
    count.saturating_add(finding.repeats).saturating_add(1)
}

fn peers_errors(facts: &Facts, first: &Hypothesis) -> Vec<String> {
    let mut counts: BTreeMap<&str, (u64, bool)> = BTreeMap::new();
    let follows =
        |line: &&Finding| line.voice == Voice::Peer && line.cause != first.cause && !is_cited(first, line);
    for finding in facts.log.findings.iter().filter(follows) {
        let has_name = finding.weight == Weight::Clue || finding.cause == Cause::Unknown;
        let name = finding.says.as_deref().filter(|_| has_name).unwrap_or("errors about a lost peer");
        let (count, at_least) = counts.entry(name).or_default();
        (*count, *at_least) = (messages(*count, finding), *at_least || finding.at_least);
    }
    let line = |(name, (count, at_least)): (&str, (u64, bool))| {
        let bound = if at_least { "at least " } else { "" };
        match count {
            1 => format!("{bound}1 {} follows from this", singular(name)),
            _ => format!("{bound}{count} {name} follow from this"),
        }
    };
    counts.into_iter().map(line).collect()
}

/// `connection resets` and `errors about a lost peer`, for one of them.
fn singular(name: &str) -> String {
    name.strip_suffix('s').map_or_else(|| name.replacen("s ", " ", 1), str::to_owned)
}

fn printed_teardown(ranking: &Ranking) -> Vec<String> {
    let first = &ranking.first;
    let all = ranking.all.iter().filter_map(|other| Some((other, other.printed()?.finding)));
    let mut others = all.filter(|(_, finding)| !is_cited(first, finding));
    let mut lines = Vec::new();

    let was_stopped = |(other, finding): &(&Hypothesis, &Finding)| {
        other.cause == Cause::Killed
            && finding.signal.is_some()
            && (first.cause != Cause::Killed || other.tier == Tier::Teardown)
    };
    let stopped: Vec<&Finding> = others.clone().filter(was_stopped).map(|(_, finding)| finding).collect();
    if !stopped.is_empty() {
        lines.push(format!("{} stopped in the teardown", how_many(&stopped)));
        let victim = stopped.iter().find(|victim| victim.voice == Voice::Process);
        lines.extend(victim.map(|victim| {
            format!("the backtrace at line {} is such a victim's, not the crash site", victim.line)
        }));
    }

    let blamed = others.clone().find_map(|(other, finding)| {
        let is_victim = other.cause != first.cause
            && other.tier > Tier::Fault
            && first.lines.iter().all(|line| line.rank != finding.rank);
        finding.rank.filter(|&rank| {
            finding.speaker == Speaker::Mpirun && is_victim && first.origin.rank != Some(rank)
        })
    });
    lines.extend(blamed.map(|rank| format!("mpirun blames rank {rank}, which was not the first to fail")));

    // Limits and failures are carried out as cancels too, so one is news only after a process's own fault.
    let is_stop = |tier| tier == Tier::Stopped || (tier == Tier::Cancelled && first.tier == Tier::Fault);
    let stop = others.find(|(other, _)| is_stop(other.tier) && other.cause != first.cause);
    lines.extend(stop.map(|(stop, _)| match stop.cause {
        Cause::TimeLimit => "the job then lasted until its time limit".to_owned(),
        Cause::Cancelled => "the job was then cancelled".to_owned(),
        _ => format!("the scheduler then ended the job: {}", report::words(&stop.cause)),
    }));
    lines
}

/// A rank and its launcher can both report one stop, so ranks are counted where they are known.
fn how_many(stopped: &[&Finding]) -> String {
    let mut ranks = RankSet::default();
    stopped.iter().for_each(|finding| ranks.add_all(&RankSet::of(finding)));
    let unnamed = stopped.iter().filter(|finding| finding.rank.is_none() && finding.ranks.is_none());
    let count = ranks.len().max(unnamed.fold(0, |count, finding| messages(count, finding)));
    were(count, ranks.is_full() || stopped.iter().any(|finding| finding.at_least))
}
