//! Jobs that hang, and jobs that only look as if they do. Their ranks spin, so each test has the cluster alone.

use firstfault_record::{Cause, Detail, JobOutcome};
use firstfault_tests::{Batch, Job, Launcher, Submission, eventually};

use crate::{assert_blames, facts, monitored_node};

/// One rank on each node, since waiting ranks take all the CPU that they can get.
fn submission(script: String) -> Submission {
    Submission { ranks_per_host: 1, ..Submission::slurm(script) }
}

#[track_caller]
fn await_output(job: &Job, words: &str) {
    eventually(&format!("the job to print `{words}`"), || job.output().contains(words).then_some(()));
}

#[test]
fn end_on_hang_around_a_script_ends_the_deadlocked_step_and_the_script_goes_on() {
    let cluster = whole_cluster!();
    let (srun, program) = (Launcher::SrunPmi2.command(), Launcher::SrunPmi2.program());
    let steps = format!("{srun} {program} stall-deadlock 1; srun echo next step");
    let job =
        cluster.submit(submission(format!("firstfault --hang-after 2s --end-on-hang bash -c '{steps}'")));
    let record = job.record();
    assert_blames(&record, &job, Cause::Hang);
    assert_eq!(
        (&record.verdict.detail, &record.launch.job_outcome),
        (&Some(Detail::Deadlock), &Some(JobOutcome::WentOn))
    );
    assert!(facts(&record).contains("MPI_Recv from receive_unsent (faults.c:"), "{}", facts(&record));
    assert!(job.output().contains("ending a launch that cannot go on") && job.output().contains("next step"));
}

#[test]
fn a_serial_phase_is_told_shown_to_its_owner_alone_and_withdrawn() {
    let cluster = whole_cluster!();
    let launch =
        Launcher::SrunPmi2.fault("stall-serial", 2).replacen(' ', " --hang-after 2s --end-on-hang ", 1);
    let (job, login) = (cluster.submit(submission(launch)), monitored_node(&cluster, ""));
    await_output(&job, "makes no progress: rank 2 on n3 is computing in iterate_alone");
    assert_eq!(job.records()[0].verdict.detail, Some(Detail::RankBusy));

    let show = format!("firstfault show --stacks {}", job.id);
    // The admin token goes straight to the collector, which is in the machine's own network.
    let by_admin = login.run(&format!("nsenter --net=/proc/{}/ns/net {show}", login.agent_pid()));
    for shown in [login.run_as("alice", &show), by_admin] {
        assert!(
            shown.contains("iterate_alone") && shown.contains("ranks 0-1 are waiting in MPI_Allreduce"),
            "{shown}"
        );
    }
    let by_bob = login.shell("bob", &show).output().unwrap();
    assert_eq!((by_bob.status.code(), &by_bob.stdout[..]), (Some(1), &b""[..]));

    job.go();
    assert!(job.wait().output().contains("solver: done") && job.output().contains("that was no hang"));
    let [record] = eventually("the record to be complete", || {
        <[_; 1]>::try_from(job.records_of_kind("all")).ok().filter(|[record]| record.complete)
    });
    assert_eq!((record.verdict.cause, job.records().len()), (Cause::None, 0));
}

#[test]
#[ignore = "slow: tests/run --full"]
fn a_hang_without_the_prefix_is_recorded_in_silence_and_outlasts_the_cancel() {
    let cluster = whole_cluster!();
    let (srun, program) = (Launcher::SrunPmi2.command(), Launcher::SrunPmi2.program());
    let job = cluster.submit(submission(format!("FIRSTFAULT_HANG_AFTER=2s {srun} {program} stall-fifo 0")));
    eventually("a record of the hang", || job.records().pop());
    job.cancel();
    let record = job.record();
    assert_blames(&record, &job, Cause::Hang);
    assert!(record.verdict.summary.contains("in.fifo") && !job.output().contains("firstfault"));
}

#[test]
#[ignore = "slow: tests/run --full"]
fn a_job_that_runs_out_of_time_says_where_it_was_and_that_it_still_moved() {
    let cluster = whole_cluster!();
    let launcher = if Launcher::OpenMpi4.is_installed() { Launcher::OpenMpi4 } else { Launcher::OpenMpi5 };
    let script = launcher.fault("stall-loop", 0);
    let job = Submission { batch: Batch::Sge, wall_seconds: 25, ..submission(script) };
    let record = cluster.submit(job).record();
    let facts = facts(&record);
    assert_eq!(record.verdict.cause, Cause::TimeLimit, "{facts}");
    assert!(facts.contains("it was still making progress") && facts.contains("sum_over_ranks"), "{facts}");
}
