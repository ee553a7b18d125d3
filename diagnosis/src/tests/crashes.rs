//! Crashes as a verdict tells them.

use firstfault_record::{CodeOwner, CrashKind, Detail, Filesystem, Frame, Instruction};

use super::*;
use crate::signals::{SIGABRT, SIGBUS, SIGILL, SIGSEGV};

const NEHALEM: &str = "sse2 cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3";
const HASWELL: &str =
    "sse2 cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3 avx avx2 bmi1 bmi2 f16c fma abm movbe xsave";

fn frame(function: &str, module: &str, owner: CodeOwner) -> Frame {
    let (file, module) = (Some("/src/a.c".into()), Some(format!("/lib/{module}")));
    Frame { function: Some(function.into()), file, line: Some(7), module, owner, ..Frame::default() }
}

fn crash(signal: i32, kind: CrashKind, libraries: &[Frame]) -> Crash {
    let frames = [libraries, &[frame("step", "solver", CodeOwner::Application)]].concat();
    Crash { signal, kind, frames, ..Crash::default() }
}

fn node(number: u32, flags: &str, crash: Option<Crash>) -> Observer {
    Observer {
        id: number.to_string(),
        host: Some(format!("n{number}")),
        node: Some(Node { cpu: Some("Xeon".into()), cpu_flags: Some(flags.into()), ..Node::default() }),
        ranks: vec![Rank {
            rank: Some(number),
            signal: crash.as_ref().map(|crash| crash.signal),
            ended_us: crash.as_ref().map(|_| T),
            crash: crash.map(|crash| Crash { at_us: 10 * SECOND * i64::from(number), ..crash }),
            ..Rank::default()
        }],
        ..Observer::default()
    }
}

/// The verdict on the first node's rank, and its evidence of the crash as one text.
fn told(cause: Cause, nodes: &[Observer]) -> (Verdict, String) {
    let verdict = crate::diagnose(&Record::new("1", nodes.to_vec()));
    assert_eq!((&verdict.cause, verdict.origin.rank), (&cause, Some(0)));
    let evidence =
        verdict.evidence.iter().skip(1).map(|fact| fact.text.as_str()).collect::<Vec<_>>().join("\n");
    (verdict, evidence)
}

fn avx2_crash() -> Option<Crash> {
    let instruction = Instruction {
        text: "vpaddd ymm0,ymm0,ymm0".into(),
        needs: vec!["AVX2".into()],
        flags: vec!["avx2".into()],
    };
    Some(Crash { instruction: Some(instruction), ..crash(SIGILL, CrashKind::MissingInstruction, &[]) })
}

#[test]
fn an_abort_is_placed_at_the_code_that_threw() {
    let runtime = [
        frame("raise", "libc.so.6", CodeOwner::Library),
        frame("terminate", "libstdc++.so.6", CodeOwner::Library),
        Frame {
            file: Some("/usr/include/c++/12/bits/stl_vector.h".into()),
            ..frame("at", "solver", CodeOwner::Application)
        },
    ];
    let (verdict, _) =
        told(Cause::Abort, &[node(0, "", Some(crash(SIGABRT, CrashKind::Unclassified, &runtime)))]);
    assert_eq!(verdict.origin.function.as_deref(), Some("step"));
}

#[test]
fn a_fault_under_mpi_names_the_calling_line_and_the_ranks_that_share_it() {
    let inner =
        [frame("memcpy", "libc.so.6", CodeOwner::Library), frame("MPI_Send", "libmpi.so.40", CodeOwner::Mpi)];
    let in_mpi = Some(crash(SIGSEGV, CrashKind::Unclassified, &inner));
    let elsewhere = Some(crash(SIGSEGV, CrashKind::Unclassified, &[]));
    let nodes = [node(0, "", in_mpi.clone()), node(1, "", in_mpi), node(2, "", elsewhere)];
    let (verdict, evidence) = told(Cause::SegmentationFault, &nodes);
    assert!(evidence.ends_with("in a library that MPI called, called from step at a.c:7"), "{evidence}");
    assert_eq!(
        (verdict.origin.function.as_deref(), verdict.stack_ranks.as_deref()),
        (Some("memcpy"), Some("0-1"))
    );
}

#[test]
fn a_stack_overflow_comes_with_the_limit() {
    let overflow =
        Crash { stack_limit_bytes: Some(8 << 20), ..crash(SIGSEGV, CrashKind::StackOverflow, &[]) };
    let (verdict, evidence) = told(Cause::SegmentationFault, &[node(0, "", Some(overflow))]);
    assert_eq!(verdict.detail, Some(Detail::StackOverflow));
    assert!(evidence.starts_with("stack overflow (stack limit 8.0 MiB)"), "{evidence}");
}

#[test]
fn a_missing_extension_is_held_against_every_node() {
    let (verdict, evidence) =
        told(Cause::IllegalInstruction, &[node(0, NEHALEM, avx2_crash()), node(1, HASWELL, None)]);
    assert!(
        evidence.contains("needs AVX2; n0 (Xeon) lacks it\n1 of the job's nodes has it (n1)"),
        "{evidence}"
    );
    assert!(verdict.advice[0].starts_with("rebuild solver with -march=x86-64-v2 "), "{:?}", verdict.advice);
}

#[test]
fn a_cpu_that_has_the_extension_or_is_unknown_is_not_blamed() {
    for flags in [HASWELL, ""] {
        let (verdict, evidence) = told(Cause::IllegalInstruction, &[node(0, flags, avx2_crash())]);
        assert!(!evidence.contains("lacks") && !verdict.advice[0].contains("-march=x86"), "{evidence}");
    }
}

#[test]
fn a_trap_is_no_cpu_mismatch() {
    let (verdict, evidence) =
        told(Cause::IllegalInstruction, &[node(0, NEHALEM, Some(crash(SIGILL, CrashKind::Trap, &[])))]);
    assert_eq!(verdict.detail, Some(Detail::Trap));
    assert!(evidence.contains("not a CPU mismatch"), "{evidence}");
}

#[test]
fn a_crash_that_follows_from_another_cause_gives_its_place_but_no_advice_on_the_code() {
    let mut nodes = [node(0, "", Some(crash(SIGBUS, CrashKind::Unclassified, &[])))];
    nodes[0].filesystems.push(Filesystem {
        size_bytes: MIB,
        at_fault_bytes: Some(MIB),
        ..Filesystem::default()
    });
    let (verdict, _) = told(Cause::SharedMemoryExhausted, &nodes);
    assert_eq!((verdict.origin.line, verdict.advice.len()), (Some(7), 1));
    assert!(!verdict.advice[0].contains("a.c"), "{:?}", verdict.advice);
}

#[test]
fn a_crash_in_mpis_error_handler_is_that_error_unless_the_handler_is_the_programs() {
    let on = |frames: &[Frame]| [node(0, HASWELL, Some(crash(SIGSEGV, CrashKind::NullDereference, frames)))];
    for name in ["MPIR_Err_return_comm", "ompi_errhandler_invoke"] {
        let handler = frame(name, "libmpi.so", CodeOwner::Mpi);
        let (verdict, evidence) = told(Cause::MpiError, &on(std::slice::from_ref(&handler)));
        assert_eq!((verdict.confidence, verdict.detail), (Confidence::Likely, None));
        assert!(evidence.contains(name) && verdict.advice[0].contains("the MPI call in step"), "{evidence}");
        told(Cause::SegmentationFault, &on(&[frame("on_error", "solver", CodeOwner::Application), handler]));
    }
}
