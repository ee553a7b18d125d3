//! Joins what the kernel saw of a process's end with the failure that the output states for it.

use firstfault_record::{Cause, Finding, Origin, SourceKind, Voice, Weight, hostlist};

use crate::facts::crash_site::follows_mpi_error;
use crate::facts::log::is_command_end;
use crate::facts::{Facts, Watched};
use crate::hypotheses::hypothesis::{Basis, Event, Hypothesis, Note, Tier};
use crate::hypotheses::unheard_abort::OPEN_MPI_CLASSES;
use crate::signals::{self, SIGABRT, SIGKILL};

pub fn join<'a>(
    facts: &'a Facts,
    messages: &[Hypothesis<'a>],
    process: Watched<'a>,
    first: &mut Hypothesis<'a>,
) {
    let says_only_how =
        matches!(first.tier, Tier::Exit | Tier::Fault | Tier::LastResort) && first.crash().is_none();
    let is_vague =
        says_only_how || first.origin.signal == Some(SIGABRT) || first.crash().is_some_and(follows_mpi_error);
    let is_bare_kill = first.cause == Cause::Killed
        && first.origin.signal == Some(SIGKILL)
        && matches!(first.event, Event::End { sender: None, .. })
        && !process.observer.covered(&SourceKind::KernelLog);
    let explains = |message: &&Hypothesis| {
        let speaks = is_own(message) || matches!(message.cause, Cause::LaunchFailure | Cause::MpiAbort);
        let fits = match &message.cause {
            Cause::OutOfMemory if is_bare_kill => true,
            Cause::Unknown | Cause::Killed => false,
            Cause::MissingFinalize if first.cause == Cause::MissingFinalize => message.is_about(&process),
            cause => speaks && (is_vague || *cause == first.cause),
        };
        fits && can_be_about(message, &process)
    };
    let signed =
        messages.iter().filter(explains).find(|message| message.is_about(&process) && is_own(message));
    let Some(message) = signed.or_else(|| messages.iter().find(explains)) else {
        return read_exit_code(facts, process, first);
    };

    let is_signed = message.printed().is_some_and(|printed| printed.signed);
    if is_vague || first.crash().is_none() {
        // Where the crash itself was captured, a line that only names its signal adds nothing.
        let captured = first.crash().is_some();
        let adds = |line: &&Finding| {
            !(captured && line.signal.is_some() && line.says.is_none())
                && (is_signed || line.voice == Voice::Process)
                && !is_command_end(line)
        };
        first.lines = message.lines.iter().copied().filter(adds).collect();
    }
    first.stack.clone_from(&message.stack);
    let Origin { function, file, line, .. } = message.origin.clone();
    (first.origin.function, first.origin.file, first.origin.line) = (function, file, line);
    first.detail = message.detail.clone().or(first.detail.take());
    if is_vague || is_bare_kill {
        first.words = message.words;
    }
    match &message.cause {
        // The kernel saw it return 0, and the launcher that it had not finalized.
        Cause::MissingFinalize if first.cause == Cause::MissingFinalize => first.basis = Basis::Stated,
        Cause::Abort if first.cause == Cause::Abort => {}
        cause if is_vague || is_bare_kill => {
            // A message that names no process may be an old one, or another rank's.
            let is_stated = signed.is_some() && message.basis == Basis::Stated;
            (first.cause, first.basis) =
                (cause.clone(), if is_stated { Basis::Stated } else { Basis::Inferred });
        }
        _ => {}
    }
}

fn is_own(message: &Hypothesis) -> bool {
    message.printed().is_some_and(|printed| printed.voice == Voice::Process)
}

/// From the output alone, a message that names no process is put down to the rank that the launcher
/// blames, which is often a victim. Here the ranks' own ends say whose it was.
fn can_be_about(message: &Hypothesis, process: &Watched) -> bool {
    let Some(printed) = message.printed() else { return false };
    if message.is_about(process)
        || process.rank.rank.is_some_and(|rank| printed.signed && printed.ranks.contains(rank))
    {
        return true;
    }
    let own_host = || {
        message.lines.iter().filter(|line| line.voice == Voice::Process).find_map(|line| line.host.as_deref())
    };
    let host = if printed.signed { message.origin.host.as_deref() } else { own_host() };
    let elsewhere =
        host.zip(process.observer.host.as_deref()).is_some_and(|(a, b)| !hostlist::same_host(a, b));
    message.process.is_none() && !(printed.signed && message.origin.rank.is_some()) && !elsewhere
}

/// What a bare exit code shows.
fn read_exit_code<'a>(facts: &'a Facts, process: Watched, first: &mut Hypothesis<'a>) {
    let Some(code) = process.rank.exit_code.filter(|_| first.cause == Cause::ApplicationError) else {
        return;
    };
    // Open MPI 4 with PMIx 4 sometimes destroys a rank's message on its way to mpirun, which says so.
    let lost_message = facts.log.findings.iter().find(|finding| {
        finding.cause == Cause::MpiAbort
            && finding.voice == Voice::Launcher
            && finding.weight == Weight::Context
    });
    let passed_on = facts.record.launch.exit_code.is_none_or(|launchers| launchers == code);
    match lost_message.filter(|_| process.rank.uses_mpi && passed_on) {
        Some(line) => {
            let cause = if OPEN_MPI_CLASSES.contains(&code) { Cause::MpiError } else { Cause::MpiAbort };
            first.narrow(cause, Basis::Inferred);
            first.cite(line);
            first.notes.push(Note::LostMessage);
        }
        None if !process.rank.uses_mpi && signals::behind_exit_code(code).0 == Cause::LaunchFailure => {
            first.narrow(Cause::LaunchFailure, Basis::Inferred);
        }
        None => {}
    }
}
