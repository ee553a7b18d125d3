//! How each watched process ended: by a fault of its own, or in a teardown, which is no hypothesis.

use std::collections::HashSet;

use firstfault_record::{Cause, Crash, Rank, SenderRole, Sent, Voice, Weight, Wording};

use super::hypothesis::{Basis, Event, Hypothesis, Note, Tier};
use crate::facts::crash_site::follows_mpi_error;
use crate::facts::{Facts, Watched};
use crate::signals::{self, SIGABRT, SIGKILL, SIGPIPE, SIGXCPU, SIGXFSZ};
use crate::thresholds::{
    ABORT_SLACK_US, CORE_SLACK_US, CRASH_SLACK_US, EXIT_SLACK_US, OUTLIVED_US, SIGNAL_SLACK_US,
};

/// `MPI_ERR_UNKNOWN`, with which Open MPI 5 aborts a rank whose peer's socket has closed.
const PEER_LOST: i32 = 14;

pub fn of_ranks<'a>(facts: &'a Facts, messages: &[Hypothesis<'a>]) -> Vec<Hypothesis<'a>> {
    let judge = Judge::new(facts, messages);
    let kills = facts
        .watchers
        .iter()
        .flat_map(|observer| observer.oom_kills.iter().map(|kill| (&observer.id, kill.pid)));
    let oom_killed: HashSet<(&String, Option<u32>)> = kills.collect();
    let others =
        facts.ranks.iter().filter(|rank| !oom_killed.contains(&(&rank.observer.id, Some(rank.rank.pid))));
    others.filter_map(|&rank| judge.end(rank)).chain(vanished(facts)).collect()
}

/// The script's own fault: its crash, or its error in a job whose ranks all did well.
pub fn of_script<'a>(facts: &'a Facts, messages: &[Hypothesis<'a>]) -> Option<Hypothesis<'a>> {
    let script = facts.script?;
    let fault = Judge::new(facts, messages).end(script)?;
    let ranks_did_well = facts.sees_every_end && !facts.any_rank_failed() && !script.is_launcher();
    let tier = match fault.tier {
        Tier::Struck if script.rank.signal.is_some() || ranks_did_well => Tier::ScriptCrash,
        _ if ranks_did_well => Tier::LastResort,
        _ => return None,
    };
    Some(Hypothesis { tier, ..fault })
}

/// Whether a process worked on long after a signal, and then ended in a way of its own.
pub fn outlived(rank: &Rank, sent: &Sent) -> bool {
    let by_outsider = rank.killed_by.as_ref().is_some_and(|sent| sent.role == SenderRole::Outside);
    let shows_it = rank.signal == Some(sent.signal) || rank.exit_code == sent.signal.checked_add(128);
    !by_outsider && !shows_it && rank.ended_us.is_some_and(|end| end.saturating_sub(sent.at_us) > OUTLIVED_US)
}

/// What each process's end is held against.
struct Judge<'h, 'a> {
    facts: &'a Facts<'a>,
    messages: &'h [Hypothesis<'a>],
    /// The signals that ranks died of.
    deadly: HashSet<i32>,
    /// The signals that crash handlers reported, each with its rank if it gave one.
    reported: HashSet<(i32, Option<u32>)>,
    /// The ranks that printed an error that is not about a signal. `None` for one that gave no rank.
    complained: HashSet<Option<u32>>,
}

impl<'h, 'a> Judge<'h, 'a> {
    fn new(facts: &'a Facts, messages: &'h [Hypothesis<'a>]) -> Self {
        let own_words = || facts.log.findings.iter().filter(|finding| finding.voice == Voice::Process);
        let errors = own_words().filter(|finding| {
            (matches!(finding.weight, Weight::Error | Weight::Fatal) || finding.wording == Wording::Shape)
                && finding.signal.is_none()
                && finding.cause != Cause::MpiAbort
                && facts.log.is_at_end(finding)
        });
        Self {
            facts,
            messages,
            deadly: facts.ranks.iter().filter_map(|process| process.rank.signal).collect(),
            reported: own_words().filter_map(|finding| Some((finding.signal?, finding.rank))).collect(),
            complained: errors.map(|finding| finding.rank).collect(),
        }
    }

    fn message(&self, process: &Watched, voice: Voice) -> Option<&'h Hypothesis<'a>> {
        let mut about = self.messages.iter().filter(|message| message.is_about(process));
        about.find(|message| message.printed().is_some_and(|printed| printed.voice == voice))
    }

    /// Whether a rank merely noticed another's death. Open MPI prints only the first such rank's message.
    fn only_noticed(&self, process: &Watched) -> bool {
        let is_peer =
            |message: &Hypothesis| message.printed().is_some_and(|printed| printed.voice == Voice::Peer);
        let mpi = self.facts.record.launch.mpi.as_deref().unwrap_or_default();
        (self.message(process, Voice::Process).is_none() && self.message(process, Voice::Peer).is_some())
            || (process.rank.exit_code == Some(PEER_LOST)
                && (mpi.starts_with("Open MPI 5") || self.messages.iter().any(is_peer)))
    }

    /// Whether a captured fault is what the process died of, and how that is known. Runtimes turn
    /// faults into aborts and exit codes, but they also provoke some on purpose and work on.
    fn was_fatal(&self, rank: &Rank, crash: &Crash, ended_us: i64) -> Option<Basis> {
        let signal = crash.signal;
        let reported = [rank.rank, None].iter().any(|&rank| self.reported.contains(&(signal, rank)));
        let in_code = rank.exit_code.is_some_and(|code| signals::behind_exit_code(code).1 == Some(signal));
        let complained = self.complained.contains(&rank.rank) || self.complained.contains(&None);
        // A JVM takes faults all the time, and aborts on one that it did not expect.
        let is_jvm = rank.command.as_deref() == Some("java");
        match rank.signal {
            _ if rank.signal == Some(signal) || signal == SIGABRT || reported || in_code => {
                Some(Basis::Stated)
            }
            Some(SIGABRT) if !complained => Some(Basis::Inferred),
            // The teardown for another rank's crash cut this one's handler short.
            Some(_) if self.deadly.contains(&signal) && !is_jvm => Some(Basis::Stated),
            _ if complained || is_jvm || ended_us.saturating_sub(crash.at_us) > CRASH_SLACK_US => None,
            _ => Some(Basis::Inferred),
        }
    }

    /// Whether the output begins with the crash of a rank that nobody watched.
    fn unwatched_rank_crashed(&self) -> bool {
        self.messages.first().is_some_and(|message| {
            message.tier <= Tier::Fault
                && message.origin.signal.is_some_and(|signal| signals::is_crash(signal) && signal != SIGABRT)
                && message.origin.rank.is_some()
                && message.process.is_none_or(|process| !process.end_is_known())
                && !self.facts.sees_every_end
        })
    }

    fn end(&self, process: Watched<'a>) -> Option<Hypothesis<'a>> {
        let (rank, ended_us) = (process.rank, process.rank.ended_us?);
        let (stop, survived_signal) = match &rank.told_to_stop {
            Some(sent) if sent.role == SenderRole::Outside && outlived(rank, sent) => (None, Some(sent)),
            stop => (stop.as_ref(), None),
        };
        let captured =
            rank.crash.as_ref().and_then(|crash| Some((crash, self.was_fatal(rank, crash, ended_us)?)));
        let mut fault = self.crash(process, captured, stop).or_else(|| self.other_end(process, stop))?;
        fault.notes.extend(survived_signal.map(Note::SurvivedSignal));
        fault.notes.extend(rank.crash.as_ref().filter(|_| captured.is_none()).map(Note::SurvivedFault));
        Some(fault)
    }

    fn crash(
        &self,
        process: Watched<'a>,
        captured: Option<(&'a Crash, Basis)>,
        stop: Option<&Sent>,
    ) -> Option<Hypothesis<'a>> {
        let rank = process.rank;
        // A shell gives 128 plus the signal for a command that nobody else saw die.
        let from_shell = rank.exit_code.filter(|code| (129..160).contains(code) && !rank.uses_mpi);
        let slack_us = if rank.core_dumped { CORE_SLACK_US } else { CRASH_SLACK_US };
        let was_sent = rank.killed_by.as_ref().is_some_and(|sent| {
            use SenderRole::{Launcher, Outside, Scheduler, Terminal};
            matches!(sent.role, Launcher | Scheduler | Terminal | Outside)
        });
        let (signal, at_us, slack_us, basis) = match (captured, rank.signal, from_shell) {
            (Some((crash, basis)), ..) => (crash.signal, crash.at_us, 0, basis),
            _ if was_sent => return None,
            (_, Some(signal), _) => (signal, rank.ended_us?, slack_us, Basis::Stated),
            (_, _, code) => (code? - 128, rank.ended_us?, slack_us, Basis::Inferred),
        };
        if !signals::is_crash(signal) || stop.is_some_and(|sent| sent.at_us < at_us.saturating_sub(slack_us))
        {
            return None;
        }
        let gave_up = signal == SIGABRT || captured.is_some_and(|(crash, _)| follows_mpi_error(crash));
        let tier = match gave_up {
            true if self.only_noticed(&process) => Tier::Following,
            // Another's crash can cause an abort, and nothing tells when that crash was.
            true if self.unwatched_rank_crashed() => Tier::Exit,
            _ if basis != Basis::Stated && process.teardown().is_some() => Tier::Vanished,
            _ => Tier::Struck,
        };
        let event = Event::End { crash: captured.map(|(crash, _)| crash), sender: None };
        let mut fault = Hypothesis {
            basis,
            event,
            ..at(self.facts, process, signals::cause(signal), tier, at_us, slack_us)
        };
        fault.origin.signal = captured.map(|(crash, _)| crash.signal).or(rank.signal);
        Some(fault)
    }

    fn other_end(&self, process: Watched<'a>, stop: Option<&'a Sent>) -> Option<Hypothesis<'a>> {
        let (rank, ended_us) = (process.rank, process.rank.ended_us?);
        let fault = |cause, tier, slack_us| Some(at(self.facts, process, cause, tier, ended_us, slack_us));
        let outsider = stop.into_iter().chain(&rank.killed_by).find(|sent| sent.role == SenderRole::Outside);
        if let Some(sent) =
            outsider.filter(|sent| rank.failed() && stop.is_none_or(|stop| stop.at_us >= sent.at_us))
        {
            // A process that handles the signal and exits may have had another reason to.
            let died_of_it = rank.signal.is_some() || rank.exit_code == sent.signal.checked_add(128);
            return Some(Hypothesis {
                basis: if died_of_it { Basis::Stated } else { Basis::Inferred },
                event: Event::End { crash: None, sender: Some(sent) },
                ..at(self.facts, process, Cause::Killed, Tier::Struck, sent.at_us, 0)
            });
        }
        let stopped =
            stop.is_some_and(|sent| sent.role != SenderRole::Kernel) || process.teardown().is_some();
        let gave_up = |message: &&Hypothesis| match stopped || rank.signal.is_some() {
            true => {
                let is_abort = |cause: &Cause| matches!(cause, Cause::MpiAbort | Cause::MpiError);
                is_abort(&message.cause)
                    || message.printed().is_some_and(|printed| printed.finding.cause == Cause::MpiAbort)
                    || message.basis == Basis::Stated
            }
            false => rank.failed(),
        };
        let message = self.message(&process, Voice::Process).filter(|_| rank.exit_code != Some(0));
        if let Some(message) = message.filter(gave_up) {
            let at_us = stop.map_or(ended_us, |sent| sent.at_us);
            return Some(at(self.facts, process, message.cause.clone(), Tier::Fault, at_us, ABORT_SLACK_US));
        }
        match (rank.signal, rank.exit_code) {
            _ if stopped => None,
            (Some(signal @ (SIGXCPU | SIGXFSZ)), _) => {
                fault(signals::cause(signal), Tier::Struck, SIGNAL_SLACK_US)
                    .map(|fault| Hypothesis { basis: Basis::Stated, ..fault })
            }
            (Some(SIGPIPE), _) => fault(Cause::Killed, Tier::Following, 0),
            (Some(_), _) if rank.killed_by.is_some() => fault(Cause::Killed, Tier::Exit, SIGNAL_SLACK_US),
            (Some(SIGKILL), _) => fault(Cause::Killed, Tier::Killed, EXIT_SLACK_US),
            (None, Some(0)) if rank.left_early => {
                fault(Cause::MissingFinalize, Tier::LeftEarly, EXIT_SLACK_US)
            }
            (None, Some(1..)) if self.only_noticed(&process) => {
                fault(Cause::NetworkError, Tier::Following, 0)
            }
            (None, Some(1..)) => fault(Cause::ApplicationError, Tier::Exit, EXIT_SLACK_US),
            // With no tracepoint, any other signal is most likely the teardown's.
            _ => None,
        }
    }
}

fn at<'a>(
    facts: &'a Facts,
    process: Watched<'a>,
    cause: Cause,
    tier: Tier,
    at_us: i64,
    slack_us: i64,
) -> Hypothesis<'a> {
    Hypothesis {
        origin: process.origin(),
        process: Some(process),
        moment: Some(facts.moment(process.observer, at_us)),
        slack_us,
        ..Hypothesis::new(cause, tier, Basis::Inferred, Event::End { crash: None, sender: None })
    }
}

/// MPI ranks leave together. A few that returned 0 while most went on to be stopped skipped
/// `MPI_Finalize`; most of them returning 0 only means that one had work left after it.
fn vanished<'a>(facts: &'a Facts) -> Vec<Hypothesis<'a>> {
    let failed = || facts.ranks.iter().filter(|process| process.rank.failed());
    let starts =
        failed().filter_map(|process| Some(facts.moment(process.observer, process.rank.started_us?)));
    let Some(began) = starts.min_by_key(|moment| moment.at_us) else { return Vec::new() };
    let gone = facts.ranks.iter().filter(|Watched { rank, .. }| {
        rank.exit_code == Some(0) && rank.uses_mpi && rank.told_to_stop.is_none() && !rank.left_early
    });
    let faults = gone.filter_map(|&process| {
        // Ranks of an earlier step have nothing to do with it.
        let ended_us = process
            .rank
            .ended_us
            .filter(|&end| !facts.moment(process.observer, end).surely_before(&began, 0))?;
        Some(at(facts, process, Cause::MissingFinalize, Tier::Vanished, ended_us, EXIT_SLACK_US))
    });
    let faults: Vec<Hypothesis> = faults.collect();
    if faults.len() <= failed().count() { faults } else { Vec::new() }
}
