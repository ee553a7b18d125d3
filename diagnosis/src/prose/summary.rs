//! The verdict in one clause.
//!
//! A clause is a template, as a pattern's `says` is, with `{who}` for the process and `{host}` for its host.

use firstfault_record::{Cause, Finding, Origin, SenderRole, Voice, Weight, hostlist};

use super::phrases::{self, MAX_RANGES_CHARS, signal_from};
use crate::facts::{Facts, Watched};
use crate::hypotheses::{Event, Hypothesis, Note, Stop, Tier, is_vague};
use crate::precedence::{Placement, Ranking, Who};
use crate::signals::{self, SIGPIPE};
use crate::{escape, report, units};

const MAX_REASON_CHARS: usize = 160;
const MAX_CHARS: usize = 300;

pub fn of(facts: &Facts, ranking: &Ranking) -> String {
    let Ranking { first, placement, .. } = ranking;
    let mut clause = match own_words(first) {
        Some(clause)
            if first.reason.is_none_or(|line| Some(line) == first.words || line.reason.is_none()) =>
        {
            clause
        }
        Some(clause) if first.words.is_some_and(|words| words.reason.is_some()) => clause,
        clause => clause.unwrap_or_else(|| by_event(facts, first)) + &quoted_reason(first),
    };
    if !matches!(placement.who, Who::Origin | Who::FirstOf(_)) {
        for (one, several) in [("was", "were"), ("needs", "need"), ("has", "have")] {
            clause = clause.replace(&format!("{{who}} {one} "), &format!("{{who}} {several} "));
        }
    }
    let host = placement.origin.host.as_deref().map_or("a node", hostlist::short_name);
    escape::clip(
        &clause.replace("{host}", host).replace("{who}", &subject(facts, first, placement)),
        MAX_CHARS,
    )
    .into_owned()
}

fn subject(facts: &Facts, first: &Hypothesis, placement: &Placement) -> String {
    let origin = &placement.origin;
    let command = match first.event {
        Event::End { .. } => first.process.and_then(|process| process.rank.command.as_deref()),
        Event::OomKill { kill, .. } => {
            first.process.and_then(|process| process.rank.command.as_deref()).or(kill.command.as_deref())
        }
        _ => None,
    };
    let command = script_name(facts, first).or(command);
    match placement.who {
        Who::Origin | Who::FirstOf(_) => match (command.filter(|name| !name.is_empty()), &origin.host) {
            (Some(command), Some(host)) if origin.rank.is_none() => format!("{command} on {host}"),
            (Some(command), None) if origin.rank.is_none() && origin.pid.is_none() => command.to_owned(),
            _ => report::process(origin),
        },
        Who::All(count) => format!("all {}", units::count(count, "rank")),
        Who::Tie(count) => {
            match placement.tied_ranks.as_ref().filter(|ranges| ranges.len() <= MAX_RANGES_CHARS) {
                Some(ranges) => format!("ranks {ranges}"),
                None => units::count(count, "rank"),
            }
        }
        Who::Several { count, at_least } => {
            let bound = if at_least { "at least " } else { "" };
            if origin.rank.is_some() || origin.pid.is_some() {
                return format!(
                    "{} and {bound}{}",
                    report::process(origin),
                    units::count(count - 1, "other")
                );
            }
            let has_ranks = first.printed().is_some_and(|printed| !printed.ranks.is_empty());
            let place = origin.host.as_deref().map(|host| format!(" on {}", hostlist::short_name(host)));
            let noun = if has_ranks { "rank" } else { "process" };
            format!("{bound}{}{}", units::count(count, noun), place.unwrap_or_default())
        }
    }
}

/// A shell's name tells nothing, so the command of its script that failed stands in, where that is known.
fn script_name<'a>(facts: &Facts<'a>, first: &Hypothesis) -> Option<&'a str> {
    let program = facts.record.launch.program.as_deref().filter(|program| !report::is_shell(program));
    let script =
        facts.script.filter(|script| script.rank.command.as_deref().is_some_and(report::is_shell))?;
    match first.event {
        Event::End { .. } if first.is_about(&script) => program.or(Some("the job's script")),
        Event::Printed(_) if facts.ranks.is_empty() && first.origin.pid.is_none() => program,
        _ => None,
    }
}

/// The clause that comes with the line that names the cause.
fn own_words(first: &Hypothesis) -> Option<String> {
    // A clue that is only ever a peer's says what to call it in a count, not a whole clause.
    let is_clause = |words: &&Finding| words.voice != Voice::Peer || words.weight != Weight::Clue;
    let words = first.words.filter(|words| words.cause == first.cause && first.cause != Cause::Unknown);
    words.filter(is_clause)?.says.clone()
}

fn quoted_reason(first: &Hypothesis) -> String {
    let line = first.reason.filter(|_| is_vague(&first.cause));
    let text = line.map(|line| line.reason.as_ref().unwrap_or(&line.text));
    text.map(|text| format!(": {}", escape::clip(text, MAX_REASON_CHARS))).unwrap_or_default()
}

fn by_event(facts: &Facts, first: &Hypothesis) -> String {
    match (&first.event, first.process) {
        (Event::End { .. }, Some(process)) => of_end(first, process),
        (Event::OomKill { kill, .. }, _) if first.origin.pid != kill.pid => {
            "{who} lost a child process to the kernel: out of memory".into()
        }
        (Event::Hang(hang), _) => hang.summary.clone(),
        (Event::Stop(stop), _) => of_stop(&first.cause, stop),
        (Event::LostNode { hosts, .. }, _) => match hosts[..] {
            [] => "one of its nodes was lost".into(),
            [host] => format!("{host} was lost"),
            _ => format!("{} of its nodes were lost", hosts.len()),
        },
        (Event::UnheardAbort { code }, _) if first.cause == Cause::MpiError => {
            format!("a rank may have met a fatal MPI error of class {code}")
        }
        (Event::UnheardAbort { code }, _) => format!("a rank may have called MPI_Abort with code {code}"),
        (Event::Nothing, _) if facts.sees_every_end => {
            "its ranks were stopped, though none had failed".into()
        }
        (Event::Nothing, _) => "ranks were stopped, and the first fault is not among those seen".into(),
        _ => by_cause(first, &first.origin),
    }
}

fn of_stop(cause: &Cause, stop: &Stop) -> String {
    let by_other = stop.signal.map(|signal| signal.sent).filter(|sent| sent.role != SenderRole::Scheduler);
    match (cause, by_other.filter(|_| stop.statement.is_none())) {
        (Cause::Cancelled, Some(_)) => "it was interrupted".into(),
        (_, Some(sent)) => format!("it was killed by {}", signal_from(sent)),
        (Cause::TimeLimit, _) => "it reached its time limit".into(),
        (Cause::OutOfMemory, _) => "the scheduler killed it for exceeding its memory limit".into(),
        (Cause::Preempted, _) => "it was preempted or requeued".into(),
        (Cause::NodeFailure, _) => "one of its nodes failed".into(),
        (Cause::Cancelled, _) => "it was cancelled".into(),
        _ => "the scheduler ended it".into(),
    }
}

fn of_end(first: &Hypothesis, Watched { rank, .. }: Watched) -> String {
    let from_note = first.notes.iter().find_map(|note| match note {
        Note::Filled { filesystem, .. } => {
            Some(format!("{{who}} took a bus error: {} is full", filesystem.path))
        }
        Note::RefusedWrite(_) => Some("{who} wrote to memory that it had been refused".into()),
        Note::Hardware(_) if first.cause == Cause::GpuError => Some("{who} failed after a GPU error".into()),
        _ => None,
    });
    let sender = if let Event::End { sender, .. } = first.event { sender } else { None };
    let is_bare = first.words.is_none();
    from_note.unwrap_or_else(|| match (&first.cause, sender.or(rank.killed_by.as_ref())) {
        (Cause::HardwareError, _) if is_bare => "{who} was killed by an uncorrected memory error".into(),
        (Cause::MissingFinalize, _) => "{who} exited without calling MPI_Finalize".into(),
        (Cause::Killed, Some(sent)) if sent.signal != SIGPIPE => {
            format!("{{who}} was killed by {}", signal_from(sent))
        }
        (Cause::SharedMemoryExhausted, _) if is_bare => "{who} took a bus error in shared memory".into(),
        (Cause::TimeLimit, _) if is_bare => "{who} ran out of CPU time".into(),
        (Cause::ResourceLimit, _) if is_bare => "{who} wrote a file past the size limit".into(),
        (Cause::ApplicationError, _) if rank.exit_code.is_some() => format!("{{who}} {}", phrases::end(rank)),
        (cause, _) if has_crashed(first) => format!("{{who}} crashed: {}", report::words(cause)),
        _ => {
            let exit_code = first.words.and_then(|words| words.exit_code).or(rank.exit_code);
            by_cause(first, &Origin { exit_code, ..first.origin.clone() })
        }
    })
}

fn has_crashed(first: &Hypothesis) -> bool {
    use Cause::{Abort, ArithmeticError, BusError, IllegalInstruction, SegmentationFault};
    matches!(first.cause, Abort | ArithmeticError | BusError | IllegalInstruction | SegmentationFault)
}

fn by_cause(first: &Hypothesis, origin: &Origin) -> String {
    let within =
        origin.function.as_ref().map(|name| format!(" in {}", report::short_name(name))).unwrap_or_default();
    let signal = origin.signal.map_or_else(|| "a signal".to_owned(), signals::name);
    let code = |words: &str| origin.exit_code.map(|code| format!("{words} {code}"));
    let is_job = matches!(first.tier, Tier::Account | Tier::Teardown);
    let who = if is_job && origin.rank.is_none() { "the job" } else { "{who}" };
    match &first.cause {
        Cause::OutOfMemory => "{who} was killed by the kernel: out of memory".into(),
        Cause::AllocationFailed => format!("{who} was refused memory{within}"),
        Cause::SharedMemoryExhausted if origin.signal == Some(signals::SIGBUS) => {
            format!("{who} took a bus error{within}: the filesystem behind shared memory was full")
        }
        Cause::SharedMemoryExhausted => format!("{who} ran out of shared memory"),
        Cause::IllegalInstruction => format!("{who} ran an illegal instruction{within}"),
        Cause::SegmentationFault => format!("{who} crashed with a segmentation fault{within}"),
        Cause::BusError => format!("{who} crashed with a bus error{within}"),
        Cause::ArithmeticError => format!("{who} hit an arithmetic trap{within}"),
        Cause::Abort => format!("{who} aborted{within}"),
        Cause::MpiError => format!("{who} met a fatal MPI error"),
        Cause::MpiAbort => format!("{who} called MPI_Abort{}", code(" with code").unwrap_or_default()),
        Cause::MissingFinalize => format!("{who} left without MPI_Finalize"),
        Cause::ApplicationError => {
            format!("{who} {}", code("exited with code").unwrap_or_else(|| "ended with an error".into()))
        }
        Cause::TimeLimit => "the job reached its time limit".into(),
        Cause::Cancelled if origin.signal.is_some() => format!("{who} was interrupted by {signal}"),
        Cause::Cancelled => "the job was cancelled".into(),
        Cause::Preempted => "the job was preempted".into(),
        Cause::Killed if origin.signal == Some(SIGPIPE) => {
            format!("{who} was ended by SIGPIPE: the reader of its output went away")
        }
        Cause::Killed if first.tier == Tier::Teardown => {
            "the job was told to stop, and the output does not say by whom".into()
        }
        Cause::Killed => format!("{who} was killed by {signal}"),
        Cause::NodeFailure => "{host} failed".into(),
        Cause::NetworkError => format!("{who} met a network error"),
        Cause::LaunchFailure if origin.exit_code == Some(127) => {
            format!("{who} could not be started: exit code 127, command not found")
        }
        Cause::LaunchFailure => {
            format!("{who} could not be started{}", code(": exit code").unwrap_or_default())
        }
        Cause::ResourceLimit => format!("{who} reached a resource limit"),
        Cause::StorageError => format!("{who} met a storage error"),
        Cause::GpuError => format!("{who} met a GPU error"),
        Cause::HardwareError => "the hardware of {host} failed".into(),
        Cause::Unknown if first.tier == Tier::PeerGone => {
            "{who} died or hung without a word: only its peers' errors show".into()
        }
        Cause::Hang => "the ranks stopped making progress".into(),
        Cause::Unknown | Cause::None => "the output shows the job's teardown, but not what began it".into(),
        Cause::Other(word) => format!("{who} failed: {word}"),
    }
}
