//! The function and line of a crash on a remote node, with core files off.
//!
//! `CRASH_REPEATS=20` runs each fault that many times.

use firstfault_record::{Cause, CodeOwner, Detail, Verdict};
use firstfault_tests::{Cluster, Job, Launcher, Submission, guilty_rank, repository};

use crate::assert_blames;

const LAUNCHERS: [Launcher; 2] = [Launcher::OpenMpi4, Launcher::Hydra];

fn repeats() -> u32 {
    std::env::var("CRASH_REPEATS").map_or(1, |count| count.parse().expect("CRASH_REPEATS is a number"))
}

fn submit<'a>(cluster: &'a Cluster, line: &str) -> Job<'a> {
    cluster.submit(Submission::slurm(format!("ulimit -c 0\n{line}")))
}

/// Ranks 0 and 1 are on the launcher's own node.
fn submit_fault<'a>(cluster: &'a Cluster, launcher: Launcher, mode: &str) -> Job<'a> {
    submit(cluster, &launcher.fault(mode, guilty_rank(2..6)))
}

/// Asserts that the verdict and the report name `function`, and a line of `source` that holds `code`.
#[track_caller]
fn assert_site(job: &Job, verdict: &Verdict, source: &str, function: &str, code: &str) {
    let origin = &verdict.origin;
    assert_eq!(origin.function.as_deref(), Some(function), "{:?}", verdict.gaps);
    assert_eq!(origin.file, Some(format!("/srv/bin/{source}")));
    let text = std::fs::read_to_string(repository().join("tests/programs").join(source)).unwrap();
    let number = origin.line.expect("a line");
    let line = text.lines().nth(number as usize - 1).unwrap();
    assert!(line.contains(code), "line {number} is {line:?}");
    assert!(job.output().contains(&format!("{function} at /srv/bin/{source}:{number}")));
}

#[track_caller]
fn check(job: &Job, cause: Cause, function: &str, code: &str) -> Verdict {
    let record = job.record();
    assert_blames(&record, job, cause);
    assert_site(job, &record.verdict, "faults.c", function, code);
    assert_eq!(record.verdict.stack.last().unwrap().function.as_deref(), Some("main"));
    record.verdict
}

#[test]
fn a_segfault_a_division_and_an_illegal_instruction_have_their_function_and_line() {
    let cluster = shared_cluster!();
    let faults = [
        ("segv", Cause::SegmentationFault, "update_boundary", "cell[2] = 1.0"),
        ("fpe", Cause::ArithmeticError, "average_cells", "total / cells"),
        ("illegal", Cause::IllegalInstruction, "vector_kernel", "__asm__"),
    ];
    for launcher in (0..repeats()).flat_map(|_| LAUNCHERS) {
        let jobs = faults.each_ref().map(|(mode, ..)| submit_fault(&cluster, launcher, mode));
        for (job, (mode, cause, function, code)) in jobs.iter().zip(&faults) {
            let verdict = check(job, cause.clone(), function, code);
            assert_eq!(verdict.detail == Some(Detail::NullDereference), *mode == "segv");
        }
    }
}

#[test]
fn a_bus_error_in_a_full_dev_shm_has_its_function_and_line() {
    let cluster = whole_cluster!();
    for launcher in (0..repeats()).flat_map(|_| LAUNCHERS) {
        cluster.compute().iter().for_each(|node| node.set_shm(Some("48M")));
        let job = submit_fault(&cluster, launcher, "shm");
        check(&job, Cause::SharedMemoryExhausted, "fill_shared_table", "[offset] = 1");
    }
}

#[test]
fn a_stack_overflow_is_named_with_its_function() {
    let cluster = shared_cluster!();
    for job in LAUNCHERS.map(|launcher| submit_fault(&cluster, launcher, "stack")) {
        let verdict = job.record().verdict;
        assert_eq!(verdict.detail, Some(Detail::StackOverflow));
        assert_eq!(verdict.origin.function.as_deref(), Some("refine_mesh"));
        assert!(job.output().contains("ulimit -s"));
    }
}

#[test]
fn cpp_and_fortran_frames_are_demangled() {
    let cluster = shared_cluster!();
    let run = |compiler: &str, source: &str, name: &str| {
        cluster.compile(compiler, &repository().join("tests/programs").join(source), name);
        submit(&cluster, &format!("firstfault {} {name}", Launcher::OpenMpi4.command()))
    };
    let (cpp, fortran) =
        (run("mpicxx.openmpi", "solver.cpp", "solver"), run("mpif90.openmpi", "ocean.f90", "ocean"));

    let verdict = cpp.record().verdict;
    assert_eq!((&verdict.cause, verdict.origin.rank), (&Cause::Abort, Some(5)));
    assert_site(&cpp, &verdict, "solver.cpp", "mesh::Grid::corner(int) const", "cells.at(index)");

    let verdict = fortran.record().verdict;
    assert_eq!((&verdict.cause, verdict.origin.rank), (&Cause::SegmentationFault, Some(5)));
    assert_site(&fortran, &verdict, "ocean.f90", "ocean::advect", "field = 1.0");
    assert_eq!(verdict.stack[0].owner, CodeOwner::Application);
}
