//! Real MPI ranks hang, or only seem to, on this kernel.

mod job;

use firstfault_record::StacksReason;
use nix::sys::signal::Signal;

use self::job::{HANG_AFTER, Job, group_of, told};

/// A job, or an early return where it cannot run.
macro_rules! job {
    ($compiler:expr, $mode:expr) => {
        job!($compiler, "waits.c", $mode)
    };
    ($compiler:expr, $source:expr, $mode:expr) => {
        match Job::start($compiler, $source, $mode) {
            Some(job) => job,
            None => return,
        }
    };
}

const OPEN_MPI: &str = "mpicc.openmpi -g -O2";
const MPICH: &str = "mpicc.mpich -g -O2";

#[test]
fn a_deadlock_is_proven_and_its_calls_are_named() {
    for compiler in [OPEN_MPI, MPICH] {
        let stacks = job!(compiler, "receive").report();
        assert_eq!(told(&stacks, 0), "waiting MPI_Allreduce sum main");
        assert_eq!(told(&stacks, 1), "waiting MPI_Recv receive main");
        assert!(stacks.stalled && stacks.groups.iter().all(|group| group.proven && !group.other_threads));
    }
}

#[test]
fn a_fortran_call_has_its_c_name() {
    let stacks = job!("mpifort.openmpi -g", "waits.f90", "").report();
    assert_eq!(
        (told(&stacks, 0).as_str(), stacks.groups.len()),
        ("waiting MPI_Recv halo::exchange waits main", 1)
    );
}

#[test]
fn a_tail_call_and_a_large_frame_hide_nothing() {
    assert_eq!(told(&job!(OPEN_MPI, "finalize").report(), 1), "waiting MPI_Finalize mpi_leave main");
}

#[test]
fn the_thread_that_calls_mpi_speaks_for_its_rank() {
    let stacks = job!(OPEN_MPI, "thread").report();
    assert_eq!(told(&stacks, 1), "waiting MPI_Recv receive");
    assert!(group_of(&stacks, 1).other_threads);
}

#[test]
fn a_blocked_rank_names_its_file_even_unoptimised_and_the_stall_ends_when_it_goes_on() {
    let mut job = job!("mpicc.openmpi -g -O0", "fifo");
    let (stacks, fifo) = (job.report(), job.file("in.fifo"));
    assert_eq!(told(&stacks, 1), "blocked read_fifo main");
    assert_eq!(group_of(&stacks, 1).waits_for, Some(format!("reading {}", fifo.display())));
    assert!(group_of(&stacks, 1).proven && stacks.moved_us.is_none());
    std::fs::write(fifo, "x").unwrap();
    assert!(job.report().moved_us.is_some());
}

#[test]
fn a_busy_rank_is_found_through_the_vdso() {
    assert_eq!(told(&job!(OPEN_MPI, "clock").report(), 1), "computing watch_the_clock main");
}

#[test]
fn one_stopped_rank_is_a_stall_and_a_suspended_job_is_not() {
    let mut job = job!(OPEN_MPI, "stop");
    assert_eq!(told(&job.report(), 1), "stopped main");
    job.signal(0, Signal::SIGSTOP);
    assert!(job.report().moved_us.is_some());
    assert_eq!(job.report_within(4 * HANG_AFTER), None);
}

#[test]
fn a_tight_loop_of_one_call_and_slow_output_are_progress() {
    for (compiler, mode) in [(OPEN_MPI, "loop"), (OPEN_MPI, "write")] {
        assert_eq!(job!(compiler, mode).report_within(6 * HANG_AFTER), None, "{mode}");
    }
}

#[test]
fn taking_stacks_interrupts_no_system_call() {
    let mut job = job!(OPEN_MPI, "epoll");
    job.report();
    for _ in 0..5 {
        assert_eq!(
            told(&job.monitor.stacks(&job.ranks, StacksReason::Request), 1),
            "blocked wait_for_events main"
        );
    }
}
