//! The shapes that a launch takes: scripts, threads, MPMD, arrays, requeues, other launchers.

use firstfault_record::{Cause, Scheduler};
use firstfault_tests::{Batch, Launcher, PATIENCE, Submission, eventually, guilty_rank};

use crate::{assert_blames, assert_verdict, job_on, monitored_node};

#[test]
fn a_rank_behind_a_shell_script_is_blamed_for_its_programs_signal() {
    let cluster = shared_cluster!();
    let jobs = [Launcher::OpenMpi4, Launcher::Hydra].map(|launcher| {
        let (mpirun, program) = (launcher.command(), launcher.program());
        cluster.submit(Submission::slurm(format!(
            "firstfault {mpirun} bash -c 'date >/dev/null; {program} fpe 4; exit $?'"
        )))
    });
    for job in &jobs {
        job.truth();
        // Hydra can wait for ever for a script that exits instead of dying.
        eventually("a record", || job.records().pop().filter(|record| record.verdict.cause != Cause::None));
        job.cancel();
        let record = job.record();
        assert_blames(&record, job, Cause::ArithmeticError);
        assert_eq!((record.verdict.origin.pid, record.ranks.len()), (Some(job.truth().pid), 6));
    }
}

#[test]
fn a_crash_in_a_second_thread_is_its_ranks() {
    let cluster = shared_cluster!();
    let job = cluster.submit(Submission::slurm(Launcher::SrunPmix.fault("thread-segv", 3)));
    let record = job.record();
    assert_blames(&record, &job, Cause::SegmentationFault);
    assert_eq!((record.verdict.origin.pid, record.ranks.len()), (Some(job.truth().pid), 6));
}

#[test]
fn ranks_of_an_mpmd_launch_keep_their_world_numbers() {
    let cluster = shared_cluster!();
    let script = "cp /srv/bin/faults-ompi4 ocean
        firstfault mpirun.openmpi --bind-to none -n 3 faults-ompi4 ok 0 : -n 3 ./ocean abort 5";
    let job = cluster.submit(Submission::slurm(script));
    let record = job.record();
    assert_verdict(&record, Cause::Abort, 5);
    assert_eq!((record.verdict.origin.host.as_deref(), record.ranks.len()), (Some("n3"), 6));
}

#[test]
fn each_failed_launch_of_a_job_has_its_own_record() {
    let cluster = shared_cluster!();
    let launches = [
        Launcher::Hydra.fault("segv", 2),
        Launcher::SrunPmix.fault("ok", 0),
        Launcher::SrunPmix.fault("fpe", 5),
    ];
    let job = cluster.submit(Submission::slurm(launches.join("\n")));
    let records = job.wait().records_within(2, PATIENCE);
    assert_eq!(records.len(), 2);
    assert_verdict(&records[0], Cause::SegmentationFault, 2);
    assert_verdict(&records[1], Cause::ArithmeticError, 5);
}

#[test]
fn only_the_failed_task_of_an_array_has_a_record() {
    let cluster = shared_cluster!();
    for (batch, options, task) in
        [(Batch::Slurm, "--array 1-3", "SLURM_ARRAY_TASK_ID"), (Batch::Sge, "-t 1-3", "SGE_TASK_ID")]
    {
        let script = format!(
            "firstfault ranks 2 'load sleep 1 $( ((${task} == 2 && PMI_RANK == 1)) && echo segv)'; touch ended-${task}"
        );
        let job = cluster.submit(Submission::new(batch, script).on("n2", 2).options(options));
        (1..=3).for_each(|task| job.await_file(&format!("ended-{task}")));
        let record = job.record();
        assert_verdict(&record, Cause::SegmentationFault, 1);
        assert_eq!(record.job.array_task, Some(2));
    }
}

#[test]
fn a_requeued_job_has_a_record_for_each_attempt() {
    let cluster = shared_cluster!();
    let script = format!(
        "if [[ -z $SLURM_RESTART_COUNT ]]; then {}; else {}; fi",
        Launcher::SrunPmix.fault("hang", 0),
        Launcher::SrunPmix.fault("segv", 4)
    );
    let job = cluster.submit(Submission::slurm(script).options("--requeue"));
    job.truth();
    job.requeue();
    let records = job.wait().records_within(2, PATIENCE);
    let attempts: Vec<_> =
        records.iter().map(|record| (record.job.attempt, record.verdict.cause.clone())).collect();
    assert_eq!(attempts, [(0, Cause::Preempted), (1, Cause::SegmentationFault)]);
}

#[test]
fn the_rank_variables_of_other_launchers_are_read() {
    let cluster = shared_cluster!();
    let node = monitored_node(&cluster, "");
    let launchers = [
        ("Intel MPI", "PMI_RANK=$r PMI_SIZE=3 MPI_LOCALRANKID=0"),
        ("MVAPICH", "MV2_COMM_WORLD_RANK=$r MV2_COMM_WORLD_SIZE=3"),
        ("PALS", "PALS_RANKID=$r PMI_SIZE=3 PALS_APID=7"),
        ("jsrun", "JSM_NAMESPACE_RANK=$r JSM_NAMESPACE_SIZE=3"),
        ("torchrun", "RANK=$r WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none"),
    ];
    let jobs = launchers.map(|(name, variables)| {
        let start = format!(
            "for r in 0 1 2; do {variables} load sleep 2 $( ((r == 2)) && echo segv) & done; wait $!"
        );
        (name, cluster.submit(job_on(&node, &format!("firstfault bash -c '{start}'"))))
    });
    for (name, job) in &jobs {
        let record = job.record();
        assert_verdict(&record, Cause::SegmentationFault, 2);
        assert_eq!(record.ranks.len(), 3, "{name}");
    }
}

#[test]
fn handled_segfaults_and_failing_helpers_are_no_faults() {
    let cluster = shared_cluster!();
    let rank = "load recover 50 sleep 1; false; (load segv; true) 2>/dev/null; grep -q no /dev/null; load recover 5 sleep 3";
    let script = format!("firstfault srun bash -c '{rank}'; echo status $?");
    let job = cluster.submit(Submission::slurm(script));
    assert_eq!(job.wait().output(), "status 0\n");
    assert_eq!(job.records(), []);
}

#[test]
fn a_job_without_the_prefix_gets_a_record_from_the_kernels_evidence() {
    let cluster = shared_cluster!();
    let cases = [
        (Batch::Slurm, Scheduler::Slurm, "oom", Cause::OutOfMemory),
        (Batch::Sge, Scheduler::Sge, "segv", Cause::SegmentationFault),
        (Batch::Lsf, Scheduler::Lsf, "illegal", Cause::IllegalInstruction),
        (Batch::Pbs, Scheduler::Pbs, "abort", Cause::Abort),
    ];
    let script = |mode| format!("{} faults-ompi4 {mode} {}", Launcher::OpenMpi4.command(), guilty_rank(0..6));
    let jobs = cases.map(|(batch, scheduler, mode, cause)| {
        (cluster.submit(Submission::new(batch, script(mode))), scheduler, cause)
    });
    for (job, scheduler, cause) in jobs {
        let record = job.record();
        assert_blames(&record, &job, cause);
        assert_eq!((record.job.scheduler, record.job.user.as_deref()), (Some(scheduler), Some("alice")));
        assert_eq!(record.ranks.len(), 6);
    }
}

#[test]
fn srun_with_a_terminal_works_under_the_prefix() {
    let cluster = shared_cluster!();
    // `script` lends a terminal. The input stays open until the shell has ended.
    let session = r#"rm -f alice/pty-done
        { echo 'test -t 0 && test -t 1 && echo "terminal on $(hostname)"; exit 7'; load await alice/pty-done; } |
            { script -qec 'firstfault srun -w n2 --pty bash --norc' /dev/null; echo "status $?"; touch alice/pty-done; }"#;
    let output = cluster.node("n1").run_as("alice", session);
    assert!(output.contains("terminal on n2") && output.ends_with("status 7\n"), "{output}");
}
