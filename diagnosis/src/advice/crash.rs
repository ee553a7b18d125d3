//! The next step after a crash whose stack was captured.

use firstfault_record::{Cause, CodeOwner, Crash, CrashKind, Frame};

use crate::facts::cpu::Comparison;
use crate::facts::crash_site::{self, has_mpi, module_name, split_at_application};
use crate::hypotheses::{Hypothesis, Note};
use crate::report::brief_frame;
use crate::signals;

pub fn steps(first: &Hypothesis) -> Vec<String> {
    // When the crash only follows from the cause, as with a full /dev/shm, the code is not at fault.
    let Some(crash) = first.crash().filter(|crash| first.cause == signals::cause(crash.signal)) else {
        return Vec::new();
    };
    let frames = crash_site::frames(crash);
    let Some(frame) = frames.first() else { return Vec::new() };
    let python = first.notes.iter().find_map(|note| match note {
        Note::PythonFrames(frames) => split_at_application(frames).1.or(frames.first()),
        _ => None,
    });
    if let Some(caller) = python.filter(|_| first.cause == Cause::SegmentationFault) {
        return vec![format!(
            "check the arrays and objects that {} passes to compiled code",
            brief_frame(caller)
        )];
    }
    let cpu = first.cpu().and_then(|cpu| for_cpu(cpu, frame));
    // A program that aborted with a message has told where to look.
    let lines = how_to_get_lines(frame).filter(|_| first.words.is_none() && first.reason.is_none());
    [cpu, for_code(&first.cause, crash, frames), lines].into_iter().flatten().collect()
}

fn for_cpu(cpu: &Comparison, frame: &Frame) -> Option<String> {
    if cpu.instruction.needs.is_empty() {
        return None;
    } else if cpu.has_all {
        let step = "the extension was not enabled for this process (AMX needs arch_prctl and a tile configuration \
            first), or the program jumped into the middle of an instruction";
        return Some(step.to_owned());
    }
    let which = if cpu.all_reported { "of the job's nodes" } else { "of the nodes that reported" };
    let target = match cpu.common_level {
        Some((march, Some(older))) => {
            format!("with -march={march} (before GCC 11: {older}), which runs on all {which}")
        }
        Some((march, None)) => format!("with -march={march}, which runs on all {which}"),
        None => "for the oldest CPU that it runs on".to_owned(),
    };
    let verb = if frame.owner == CodeOwner::Application { "rebuild" } else { "load or make a build of" };
    let or_move = if cpu.able.is_empty() { "" } else { "; or ask the scheduler for the newer nodes only" };
    Some(format!("{verb} {} {target}, not -march=native or -xHost{or_move}", module_name(frame)))
}

fn for_code(cause: &Cause, crash: &Crash, frames: &[Frame]) -> Option<String> {
    let here = brief_frame(frames.first()?);
    let (inner, caller) = split_at_application(frames);
    let caller = caller.filter(|_| !inner.is_empty()).map(brief_frame);
    Some(match (&crash.kind, cause, caller) {
        (CrashKind::StackOverflow, ..) => format!(
            "look for runaway recursion or large local arrays in {here}; if it needs that much, raise \
             `ulimit -s` on every node, or OMP_STACKSIZE for OpenMP threads"
        ),
        (CrashKind::Trap, ..) => format!(
            "{here} reached code that was never meant to run: look for a missing return or a failed check, \
             and rebuild with -Wall -fsanitize=undefined; another -march will not help"
        ),
        (CrashKind::BadCall, ..) => format!("check the function pointer, or the object, that {here} calls"),
        (_, Cause::SegmentationFault, Some(caller)) if has_mpi(inner) => {
            format!("check the buffers, counts and handles that {caller} passes to MPI before suspecting MPI")
        }
        (_, Cause::SegmentationFault, Some(caller)) => {
            format!("check the pointers and sizes that {caller} passes, and that its allocations succeeded")
        }
        (CrashKind::NullDereference, ..) => {
            format!(
                "find why the pointer in {here} is null: never set, or an allocation that failed unchecked"
            )
        }
        (_, Cause::SegmentationFault, None) => format!(
            "check the indices and pointers in {here}; -fsanitize=address, or -fcheck=bounds in Fortran, \
             finds the first bad access"
        ),
        (_, Cause::ArithmeticError, _) => format!("check the values that reach the arithmetic in {here}"),
        _ => return None,
    })
}

fn how_to_get_lines(frame: &Frame) -> Option<String> {
    let (module, offset) = (module_name(frame), frame.offset.as_ref()?);
    // A build id shows that the file was read, and so that the offset is one that addr2line takes.
    (frame.line.is_none() && frame.owner == CodeOwner::Application && frame.build_id.is_some()).then(|| {
        format!("{module} has no line numbers: build with -g, or run `addr2line -fie FILE {offset}` on a copy that has")
    })
}
