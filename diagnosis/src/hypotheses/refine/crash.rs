//! What a captured crash adds: its place, its kind, and what the CPU lacked.

use firstfault_record::{Cause, CodeOwner, Crash, CrashKind, Detail, Voice};

use crate::facts::{Facts, Watched, cpu, crash_site};
use crate::hypotheses::hypothesis::{Basis, Hypothesis, Note};
use crate::signals::{self, SIGILL};

pub fn describe<'a>(facts: &'a Facts, process: Watched<'a>, first: &mut Hypothesis<'a>) {
    let Some(crash) = first.crash() else { return };
    let frames = crash_site::frames(crash);
    if let Some(frame) = frames.first() {
        (first.origin.function, first.origin.file) = (frame.function.clone(), frame.file.clone());
        first.origin.line = frame.line;
        first.stack = frames.to_vec();
        add_python_frames(facts, process, crash, first);
    }
    let instruction =
        crash.instruction.as_ref().filter(|_| crash.signal == SIGILL && crash.kind != CrashKind::Trap);
    first.notes.extend(
        instruction.map(|instruction| Note::Cpu(cpu::compare(facts.record, process.observer, instruction))),
    );

    if first.cause == signals::cause(crash.signal) && crash_site::follows_mpi_error(crash) {
        first.narrow(Cause::MpiError, Basis::Inferred);
    }
    let limit = process.observer.job.limits.address_space_bytes;
    if let Some(limit) =
        limit.filter(|_| first.cause == Cause::SegmentationFault && libc_wrote_to_null(crash))
    {
        first.narrow(Cause::AllocationFailed, Basis::Inferred);
        first.notes.push(Note::RefusedWrite(limit));
    }
    // When the crash only follows from the cause, as with a full /dev/shm, its kind says nothing.
    if first.cause == signals::cause(crash.signal) {
        first.detail = match crash.kind {
            CrashKind::NullDereference => Some(Detail::NullDereference),
            CrashKind::StackOverflow => Some(Detail::StackOverflow),
            CrashKind::Trap => Some(Detail::Trap),
            CrashKind::MissingInstruction if first.cpu().is_none_or(|cpu| !cpu.has_all) => {
                Some(Detail::MissingInstruction)
            }
            _ => first.detail.take(),
        };
    }
}

/// The native stack of an interpreter does not show the script's line, but faulthandler prints it.
fn add_python_frames<'a>(facts: &'a Facts, process: Watched, crash: &Crash, first: &mut Hypothesis<'a>) {
    let printed = facts.log.findings.iter().filter(|finding| {
        finding.voice == Voice::Process
            && finding.signal == Some(crash.signal)
            && finding.rank.is_none_or(|rank| process.rank.rank == Some(rank))
            && finding.stack.iter().any(crash_site::is_python)
    });
    if let Some(finding) = printed.min_by_key(|finding| finding.rank.is_none()) {
        first.notes.push(Note::PythonFrames(&finding.stack));
    }
}

/// Under an address-space limit, a null pointer that `memset` or `memcpy` writes to is most often
/// an unchecked `malloc`.
fn libc_wrote_to_null(crash: &Crash) -> bool {
    let in_libc = crash.frames.first().is_some_and(|frame| {
        frame.owner == CodeOwner::Library
            && frame.module.as_deref().is_some_and(|path| path.contains("/libc"))
    });
    let stores = |text: &str| {
        text.split(',').next().is_some_and(|target| target.contains('['))
            && (text.contains("mov") || text.contains("stos"))
    };
    crash.kind == CrashKind::NullDereference
        && in_libc
        && crash.instruction.as_ref().is_some_and(|instruction| stores(&instruction.text))
}
