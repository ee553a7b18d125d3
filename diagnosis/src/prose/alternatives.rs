//! What else it could have been: the rivals that were seen, and the causes that leave the same traces.

use firstfault_record::{Alternative, Cause, MachineEventKind, Scheduler, SenderRole, SourceKind, Voice};

use super::phrases::signal_from;
use crate::facts::{Facts, Watched};
use crate::hypotheses::{Basis, Event, Hypothesis, Note, Printed, Stop};
use crate::precedence::{Ranking, Rival};
use crate::signals::{self, SIGKILL, SIGPIPE, SIGUSR2};
use crate::{escape, report};

/// Each cause once.
pub fn all(facts: &Facts, ranking: &Ranking) -> Vec<Alternative> {
    let first = &ranking.first;
    let unseen = match (&first.event, first.process) {
        (Event::End { .. }, Some(process)) => of_end(first, process),
        (Event::Stop(stop), _) => of_stop(first, stop),
        (Event::LostNode { stop: Some((cause, _)), .. }, _) if *cause != Cause::NodeFailure => {
            vec![(cause.clone(), "if only the node's agent died, that is what ended the job")]
        }
        (Event::UnheardAbort { .. }, _) => vec![
            abort_or_error(first),
            (Cause::Unknown, "the launcher may have failed itself, or reached a time-out of its own"),
        ],
        (Event::Printed(printed), _) => of_message(facts, first, printed),
        _ => Vec::new(),
    };
    let seen =
        ranking.rivals.iter().map(of_rival).chain(first.notes.iter().filter_map(|note| of_note(first, note)));
    let mut all: Vec<Alternative> = Vec::new();
    for (cause, why) in seen.chain(unseen.into_iter().map(|(cause, why)| (cause, why.to_owned()))) {
        if all.iter().all(|known| known.cause != cause) {
            all.push(Alternative { cause, why });
        }
    }
    all
}

fn of_rival(rival: &Rival) -> (Cause, String) {
    match rival {
        Rival::Line(cause, line) => {
            (cause.clone(), format!("line {} shows that too: {}", line.line, escape::clip(&line.text, 200)))
        }
        Rival::Process(cause, origin) => {
            (cause.clone(), format!("{} may as well have failed first", report::process(origin)))
        }
        Rival::Stop(cause) => {
            (cause.clone(), "if the job had got over this, that is what ended it".to_owned())
        }
        Rival::Hardware(event) => (
            if event.kind == MachineEventKind::GpuXid { Cause::GpuError } else { Cause::HardwareError },
            format!(
                "the node logged this, which may concern another job: {}",
                escape::clip(&event.text, 200)
            ),
        ),
    }
}

fn of_note(first: &Hypothesis, note: &Note) -> Option<(Cause, String)> {
    // A JVM's faults are too common to mention, and an error that was stated leaves no room for them.
    let is_jvm = first.process.is_some_and(|process| process.rank.command.as_deref() == Some("java"));
    match note {
        _ if first.basis == Basis::Stated => None,
        Note::SurvivedFault(crash) if !is_jvm => {
            let why = format!("it had caught a {} earlier, and worked on", signals::name(crash.signal));
            Some((signals::cause(crash.signal), why))
        }
        Note::SurvivedSignal(sent) => {
            Some((Cause::Killed, format!("it had got {} earlier, and worked on", signal_from(sent))))
        }
        _ => None,
    }
}

fn abort_or_error(first: &Hypothesis) -> (Cause, &'static str) {
    match first.cause {
        Cause::MpiError => (Cause::MpiAbort, "the program may have passed that code to MPI_Abort"),
        _ => (Cause::MpiError, "a fatal MPI error ends the same way, with its error class as the code"),
    }
}

fn of_end(first: &Hypothesis, process: Watched) -> Vec<(Cause, &'static str)> {
    let has_sender = matches!(first.event, Event::End { sender: Some(_), .. });
    let has_note = |is_it: fn(&Note) -> bool| first.notes.iter().any(is_it);
    let other = match first.cause {
        Cause::Killed
            if !has_sender
                && first.origin.signal == Some(SIGKILL)
                && !process.observer.covered(&SourceKind::KernelLog) =>
        {
            (Cause::OutOfMemory, "the OOM killer sends SIGKILL, and the kernel's log was not watched")
        }
        Cause::BusError if first.crash().is_none_or(|crash| crash.mapping.is_none()) => (
            Cause::SharedMemoryExhausted,
            "a full /dev/shm or /tmp gives SIGBUS, and the faulting address was not seen",
        ),
        _ if has_note(|note| matches!(note, Note::RefusedWrite(_))) => {
            (Cause::SegmentationFault, "the pointer may have been null for another reason")
        }
        _ if has_note(|note| matches!(note, Note::LostMessage)) => abort_or_error(first),
        _ if first.basis != Basis::Stated
            && first.crash().is_some()
            && process.rank.exit_code.is_some()
            && first.words.is_none() =>
        {
            (Cause::ApplicationError, "it may have handled the signal, and exited for another reason")
        }
        _ => return Vec::new(),
    };
    vec![other]
}

fn of_stop(first: &Hypothesis, stop: &Stop) -> Vec<(Cause, &'static str)> {
    let why = "the scheduler gave no reason here, and its accounting would";
    let unexplained = stop.statement.is_none()
        && stop.signal.is_some_and(|signal| signal.sent.role == SenderRole::Scheduler);
    match first.cause {
        Cause::OutOfMemory if unexplained => vec![(Cause::Cancelled, "a cancel sends the same signals")],
        Cause::Cancelled if unexplained && first.basis == Basis::Circumstantial => {
            vec![(Cause::TimeLimit, why), (Cause::Preempted, why)]
        }
        Cause::Cancelled if unexplained => vec![(Cause::Preempted, why)],
        _ => Vec::new(),
    }
}

fn of_message(facts: &Facts, first: &Hypothesis, printed: &Printed) -> Vec<(Cause, &'static str)> {
    let scheduler = &facts.log.scheduler;
    let mut all = Vec::new();
    match (&first.cause, first.origin.signal.or(printed.finding.signal)) {
        (Cause::Killed, Some(SIGKILL)) => {
            all.push((Cause::OutOfMemory, "the OOM killer sends SIGKILL, and leaves no word in the output"));
            if *scheduler == Some(Scheduler::Sge) {
                all.push((Cause::TimeLimit, "Grid Engine enforces h_rt, and carries out qdel, with SIGKILL"));
            }
        }
        (Cause::Killed, Some(SIGPIPE)) => {}
        (Cause::Killed, Some(SIGUSR2)) => all.push((Cause::TimeLimit, "LSF sends SIGUSR2 at the run limit")),
        (Cause::Killed, _) => all.extend([
            (Cause::Unknown, "a launcher stops every rank like this once one has failed"),
            (Cause::TimeLimit, "so does a scheduler, at a limit or on a cancel"),
        ]),
        (Cause::BusError, _) => all.extend([
            (
                Cause::SharedMemoryExhausted,
                "in MPI jobs, a full /dev/shm or /tmp is the commonest reason for SIGBUS",
            ),
            (
                Cause::StorageError,
                "the program or a mapped file was replaced, cut short or lost while in use",
            ),
        ]),
        (Cause::SharedMemoryExhausted, _) if printed.finding.cause == Cause::BusError => {
            all.push((
                Cause::BusError,
                "the segment's file may have been cut short or removed by a clean-up script",
            ));
        }
        (Cause::NodeFailure, _) if printed.voice == Voice::Launcher => {
            all.push((Cause::OutOfMemory, "the OOM killer can take the daemon"));
            all.push((Cause::NetworkError, "a broken connection looks the same"));
            if matches!(scheduler, None | Some(Scheduler::Sge)) {
                all.push((Cause::TimeLimit, "so does a scheduler that kills the job without a word"));
            }
        }
        (Cause::NetworkError, _) if printed.voice == Voice::Peer => {
            all.push((Cause::Unknown, "a peer that had died would look the same"));
        }
        (Cause::Unknown, _) => all.extend([
            (Cause::OutOfMemory, "the OOM killer ends a rank without a word"),
            (Cause::NodeFailure, "so does the loss of its node"),
        ]),
        (Cause::MissingFinalize, _) => {
            all.push((Cause::Killed, "a launcher says the same of a rank that died behind a wrapper script"));
        }
        _ => {}
    }
    all
}
