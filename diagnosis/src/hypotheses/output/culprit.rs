//! Which process a claim is about: joins what it printed with what the launcher says of it.

use firstfault_record::{Cause, Confidence, Finding, Frame, Origin, Voice, Weight};

use super::claim::Claim;
use crate::facts::log::{Log, holds, precedes, same_host, same_process};
use crate::hypotheses::hypothesis::{Tier, is_vague};
use crate::ranks::RankSet;
use crate::scan::backtrace::is_runtime;
use crate::signals::{SIGABRT, SIGKILL, is_crash};
use crate::thresholds::{MAX_CANDIDATES, ONE_MESSAGE_BYTES};

/// Where a failure happened.
#[derive(Default)]
pub struct Culprit<'a> {
    pub origin: Origin,
    pub stack: Vec<Frame>,
    /// The launcher's report of the same death.
    pub report: Option<&'a Finding>,
    /// The processes that failed alike, if there are several.
    pub candidates: Vec<Origin>,
    /// How many those are, and their ranks as far as they are known.
    pub count: u64,
    pub ranks: RankSet,
    /// There may be more.
    pub at_least: bool,
}

impl<'a> Culprit<'a> {
    pub fn find(log: &'a Log, claims: &[(Tier, Claim<'a>)], tier: Tier, claim: &Claim<'a>) -> Self {
        let finding = claim.finding;
        let in_play = || claims.iter().filter(|(tier, _)| *tier < Tier::Teardown).map(|(_, claim)| claim);
        let mut culprit = Self::default();
        match tier {
            Tier::PeerGone => culprit.origin = named_by_peers(log),
            Tier::Teardown if claim.reason.is_none() => culprit.origin = only_remnant(log),
            Tier::Teardown => culprit.origin = claim.reason.map(origin_of).unwrap_or_default(),
            Tier::Stopped | Tier::Cancelled => {
                let hosts = in_play()
                    .filter(|other| other.cause == claim.cause)
                    .find_map(|other| other.finding.host.clone());
                let struck = !matches!(claim.cause, Cause::TimeLimit | Cause::Cancelled | Cause::Preempted);
                culprit.origin.host = hosts.or_else(|| only_host(log).filter(|_| struck));
            }
            _ => {
                let alike: Vec<&Finding> = in_play()
                    .filter(|other| {
                        (other.cause == claim.cause || other.finding.cause == finding.cause)
                            && other.voice == claim.voice
                    })
                    .filter(|other| claim.cause != Cause::Killed || other.finding.signal == finding.signal)
                    .map(|other| other.finding)
                    .collect();
                culprit.identify(log, claims, claim, &alike);
                culprit.count_ties(claim, &alike);
                culprit.take_stack(claim, &alike);
            }
        }
        culprit
    }

    fn identify(
        &mut self,
        log: &'a Log,
        claims: &[(Tier, Claim<'a>)],
        claim: &Claim<'a>,
        alike: &[&'a Finding],
    ) {
        let finding = claim.finding;
        let mut known = finding.clone();
        if let Some(reason) = claim.reason.filter(|reason| {
            claim.voice == Voice::Peer && reason.weight == Weight::Clue && reason.voice != Voice::Peer
        }) {
            // The host whose own port failed, not one that could not reach it.
            known = Finding { signal: None, ..reason.clone() };
        }
        let tagged = alike
            .iter()
            .copied()
            .chain(claim.reason)
            .filter(|other| other.rank.is_some() || other.host.is_some());
        if known.rank.is_none() && known.ranks.is_none() && known.host.is_none() {
            tagged.take(1).for_each(|other| fill(&mut known, other));
        }
        join(log, &mut known);

        // A launcher names the first death that it saw, which settles a tie between ranks that failed alike.
        let could_report = |(tier, other): &&(Tier, Claim)| {
            let same_end = match (finding.signal, other.finding.signal) {
                (Some(own), Some(reported)) => own == reported,
                (Some(_), None) => {
                    is_vague(&other.finding.cause) && other.finding.confidence > Confidence::Possible
                }
                (None, _) => {
                    is_vague(&other.finding.cause)
                        || other.cause == claim.cause
                        || other.finding.cause == finding.cause
                }
            };
            let reports = other.finding.voice != Voice::Process
                || other.finding.cause == Cause::MpiAbort
                || (finding.signal.is_none() && other.finding.signal.is_some());
            let names = other.finding.rank.is_some() || other.finding.host.is_some();
            (*tier < Tier::Teardown || claim.voice == Voice::Peer)
                && other.finding.weight == Weight::Fatal
                && other.finding.voice != Voice::Peer
                && same_end
                && reports
                && names
                && !is_second_death(finding, other.finding)
                && !std::ptr::eq(other.finding, finding)
                && (finding.voice != Voice::Process || other.finding.pattern != finding.pattern)
        };
        let mut reports: Vec<&Finding> =
            claims.iter().filter(could_report).map(|(_, other)| other.finding).collect();
        reports.sort_by_key(|report| (report.signal != finding.signal, report.stream, report.offset));
        if finding.voice == Voice::Launcher && (known.rank.is_some() || known.ranks.is_some()) {
            reports.clear();
        }
        let first = reports.first().copied();
        let settles = first.filter(|report| {
            let same_signal = finding.signal.is_some()
                && report.signal == finding.signal
                && finding.voice == Voice::Process;
            let also_failed = alike.iter().any(|other| same_process(other, report) == Some(true));
            report.rank.is_some()
                && report.host.is_some()
                && report.confidence > Confidence::Possible
                && (same_signal || also_failed)
        });
        self.report = settles
            .or_else(|| reports.iter().copied().find(|report| same_process(&known, report) == Some(true)));
        self.report = self.report.or(first.filter(|report| same_process(&known, report).is_none()));
        if let Some(report) = self.report {
            if settles.is_some() && same_process(&known, report) != Some(true) {
                let pid = known.pid.filter(|_| {
                    same_host(&known, report) == Some(true) && report.pid.is_none() && alike.len() == 1
                });
                (known.rank, known.host, known.pid) = (None, None, pid);
            }
            let all_ranks = report.confidence == Confidence::Possible
                && report.voice != Voice::Process
                && reports.len() > 1;
            fill(&mut known, &Finding { rank: report.rank.filter(|_| !all_ranks), ..report.clone() });
            join(log, &mut known);
        }
        // Slurm's memory limit names no task, but only one may have been killed.
        let mut killed = log
            .findings
            .iter()
            .filter(|other| other.signal == Some(SIGKILL) && other.voice == Voice::Launcher);
        if let (Some(only), None) = (killed.next(), killed.next())
            && claim.cause == Cause::OutOfMemory
            && same_process(&known, only) != Some(false)
            && known.ranks.is_none()
        {
            fill(&mut known, only);
        }
        fill_from_neighbours(log, finding, &mut known);
        known.host = known.host.take().or_else(|| {
            only_host(log).filter(|_| {
                known.rank.is_none()
                    || log.findings.iter().all(|other| other.host.is_none() || RankSet::of(other).is_empty())
            })
        });
        self.origin = origin_of(&known);
        if claim.cause == Cause::Killed && known.rank.is_none() && known.ranks.is_none() {
            self.origin.rank = named_by_peers(log).rank;
        }
    }

    fn count_ties(&mut self, claim: &Claim, alike: &[&Finding]) {
        let mut distinct: Vec<&Finding> = Vec::new();
        let report = self.report.filter(|report| report.ranks.is_some() && self.origin.rank.is_none());
        for &other in alike.iter().chain(&report) {
            self.ranks.add_all(&RankSet::of(other));
            let named = other.rank.is_some() || other.pid.is_some();
            if named && distinct.iter().all(|known| same_process(known, other) == Some(false)) {
                distinct.push(other);
            }
        }
        // Where its ranks are all listed, further copies of a message are theirs.
        let is_counted = |other: &&&Finding| {
            other.pid.is_some() && (other.ranks.is_none() || RankSet::of(other).is_full())
        };
        let repeats = alike.iter().filter(is_counted).map(|other| other.repeats).max().unwrap_or(0);
        self.count = self.ranks.len().max((distinct.len() as u64).saturating_add(repeats));
        // Ranks that were too scattered to be listed were still counted.
        let unlisted = |other: &&Finding| other.repeats > RankSet::of(other).len() && other.ranks.is_some();
        self.at_least = self.ranks.is_full() || alike.iter().any(|other| other.at_least || unlisted(other));
        if self.count < 2 {
            return;
        }
        self.candidates = distinct.iter().take(MAX_CANDIDATES).map(|other| origin_of(other)).collect();
        if self.ranks.len() > distinct.len() as u64 {
            let host = |rank: u32| {
                alike
                    .iter()
                    .find(|other| {
                        other.ranks.is_some() && other.repeats == 0 && RankSet::of(other).contains(rank)
                    })
                    .and_then(|other| other.host.clone())
            };
            let origin = |rank| {
                distinct.iter().find(|other| other.rank == Some(rank)).map_or_else(
                    || Origin { rank: Some(rank), host: host(rank), ..Origin::default() },
                    |other| origin_of(other),
                )
            };
            self.candidates = self.ranks.iter().take(MAX_CANDIDATES).map(origin).collect();
        }
        // Reports that come in rank order, or for a whole range, single out nobody.
        if claim.finding.voice == Voice::Launcher && claim.finding.confidence == Confidence::Possible {
            (self.origin.rank, self.origin.pid) = (None, None);
            self.origin
                .host
                .take_if(|_| alike.iter().any(|other| same_host(claim.finding, other) == Some(false)));
        }
    }

    fn take_stack(&mut self, claim: &Claim, alike: &[&Finding]) {
        let is_own = |other: &&&Finding| {
            (other.pid.is_some() && other.pid == self.origin.pid)
                || (other.rank.is_some() && other.rank == self.origin.rank)
        };
        let traced = || alike.iter().chain(&claim.reason).filter(|other| !other.stack.is_empty());
        let Some(traced) = traced().find(is_own).or_else(|| traced().next()) else { return };
        self.stack.clone_from(&traced.stack);
        let runtime = self.stack.iter().take_while(|frame| is_runtime(frame)).count();
        if claim.finding.cause == Cause::Abort && runtime < self.stack.len() {
            self.stack.drain(..runtime);
        }
        // Intel Fortran's handler lies in the program itself, with neither a name nor an offset.
        let is_placed = |frame: &&Frame| frame.function.is_some() || frame.offset.is_some();
        let mut own = self.stack.iter().filter(|frame| !is_runtime(frame)).peekable();
        let module = own.peek().map(|frame| &frame.module);
        if let Some(frame) = own.take_while(|frame| Some(&frame.module) == module).find(is_placed) {
            (self.origin.function, self.origin.file, self.origin.line) =
                (frame.function.clone(), frame.file.clone(), frame.line);
        }
    }
}

pub fn origin_of(finding: &Finding) -> Origin {
    let Finding { rank, pid, signal, exit_code, .. } = *finding;
    Origin { rank, host: finding.host.clone(), pid, signal, exit_code, ..Origin::default() }
}

fn fill(known: &mut Finding, from: &Finding) {
    known.rank = known.rank.or(from.rank);
    known.pid = known.pid.or(from.pid);
    known.signal = known.signal.or(from.signal);
    known.exit_code = known.exit_code.or(from.exit_code);
    known.host = known.host.take().or_else(|| from.host.clone());
}

/// Adds the rank, host and pid that any other message gives for the same process.
fn join(log: &Log, known: &mut Finding) {
    for other in &log.findings {
        if same_process(known, other) == Some(true) {
            fill(
                known,
                &Finding { rank: other.rank, host: other.host.clone(), pid: other.pid, ..Finding::default() },
            );
        } else if other.repeats == 0
            && known.host.is_none()
            && known.rank.is_some_and(|rank| RankSet::of(other).contains(rank))
        {
            known.host.clone_from(&other.host);
        }
    }
}

/// Whether `other` is the end of another process than that of `first`, though neither says so. A crash ends in no
/// message, and an MPI call that fails after any failure is most often a survivor's.
fn is_second_death(first: &Finding, other: &Finding) -> bool {
    let has_crashed = first.signal.is_some_and(|signal| is_crash(signal) && signal != SIGABRT);
    let had_failed =
        first.voice == Voice::Process && first.cause != Cause::MpiError && precedes(first, other);
    (has_crashed || (had_failed && other.cause == Cause::MpiError))
        && (other.voice == Voice::Process || other.cause == Cause::MpiAbort)
        && other.weight == Weight::Fatal
        && other.signal.is_none()
        && same_process(first, other).is_none()
}

/// A process's last lines are seldom all signed, so those next to them name it if they agree.
fn fill_from_neighbours(log: &Log, finding: &Finding, known: &mut Finding) {
    if finding.voice == Voice::Kernel || finding.voice == Voice::Scheduler || known.ranks.is_some() {
        return;
    }
    let is_survivors = |other: &Finding| {
        let mut complaints = log.findings.iter().filter(|peer| peer.voice == Voice::Peer);
        complaints.any(|peer| (holds(peer, other) || holds(other, peer)) && !holds(finding, peer))
    };
    let deaths: Vec<&Finding> = log.findings.iter().filter(|other| is_second_death(finding, other)).collect();
    let is_of_second_death =
        |other: &Finding| deaths.iter().any(|&death| std::ptr::eq(death, other) || holds(death, other));
    let neighbours: Vec<&Finding> = log
        .findings
        .iter()
        .filter(|other| other.voice == Voice::Process && other.stream == finding.stream)
        .filter(|other| other.offset.abs_diff(finding.offset) <= ONE_MESSAGE_BYTES)
        .filter(|other| other.weight != Weight::Clue && other.signal.is_none_or(is_crash))
        .filter(|other| !is_survivors(other) && !is_of_second_death(other))
        .collect();
    let are_one = |a: &Finding| neighbours.iter().all(|b| same_process(a, b) != Some(false));
    if are_one(known) && neighbours.iter().all(|other| other.repeats == 0 && are_one(other)) {
        for other in neighbours {
            let Finding { rank, pid, .. } = *other;
            fill(known, &Finding { rank, pid, host: other.host.clone(), ..Finding::default() });
        }
    }
}

/// Whoever prints during a teardown is a victim, unless all that shows is what is left of its own report.
fn only_remnant(log: &Log) -> Origin {
    let shown = || log.findings.iter().filter(|finding| finding.weight == Weight::Teardown);
    let is_remnant = |finding: &Finding| finding.voice == Voice::Process && finding.signal.is_none();
    if !shown().all(is_remnant) {
        return Origin::default();
    }
    let rank = agreed(shown().filter_map(|finding| finding.rank));
    Origin { rank, host: agreed(shown().filter_map(|finding| finding.host.clone())), ..Origin::default() }
}

/// The process that survivors lost, if they agree on it.
fn named_by_peers(log: &Log) -> Origin {
    let rank = agreed(log.findings.iter().filter_map(|finding| finding.peer_rank));
    let host = agreed(log.findings.iter().filter_map(|finding| finding.peer_host.clone()));
    Origin { rank, host, ..Origin::default() }
}

/// The host, if the launcher saw deaths on one only, or the scheduler says that the job had no other.
fn only_host(log: &Log) -> Option<String> {
    let names_host = |finding: &&Finding| match finding.voice {
        Voice::Launcher => finding.weight == Weight::Fatal && finding.cause != Cause::Killed,
        Voice::Scheduler => finding.weight == Weight::Context,
        _ => false,
    };
    agreed(log.findings.iter().filter(names_host).filter_map(|finding| finding.host.clone()))
}

fn agreed<T: PartialEq>(mut names: impl Iterator<Item = T>) -> Option<T> {
    names.next().filter(|first| names.all(|name| name == *first))
}
