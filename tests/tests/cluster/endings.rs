//! Jobs that are ended from outside, that hang, or whose prefix cannot speak.

use std::fs;
use std::os::unix::fs::MetadataExt;

use firstfault_record::{Cause, Coverage};
use firstfault_tests::{Batch, Job, Launcher, PATIENCE, Submission, eventually};

use crate::{assert_blames, facts};

/// The report that the agent left in the job's folder, which must belong to the job's user.
fn report_left_for(job: &Job) -> String {
    let (owner, report) = eventually("a report in the job's folder", || {
        fs::read_dir(job.path("")).unwrap().flatten().find_map(|entry| {
            let text = job.file(&entry.file_name().to_string_lossy());
            Some((entry.metadata().ok()?.uid(), text[text.find("firstfault: ")?..].to_owned()))
        })
    });
    assert_eq!(owner, fs::metadata(job.path("job.sh")).unwrap().uid());
    report
}

#[test]
fn the_sender_of_a_fatal_signal_is_named() {
    let cluster = shared_cluster!();
    let job = cluster.submit(Submission::slurm(Launcher::OpenMpi4.fault("hang", 4)));
    let truth = job.truth();
    let script = format!(
        "cp /bin/bash /tmp/earlyoom && /tmp/earlyoom -c 'echo $$; kill -9 {}; sleep 1; true'",
        truth.pid
    );
    let sender = cluster.node(&truth.host).run(&script);
    let record = job.record();
    assert_blames(&record, &job, Cause::Killed);
    let facts = facts(&record);
    assert!(
        ["SIGKILL", sender.trim(), "earlyoom", "root"].iter().all(|word| facts.contains(word)),
        "{facts}"
    );
}

#[test]
fn when_the_scheduler_kills_the_prefix_the_agent_leaves_the_report_as_the_user() {
    let cluster = shared_cluster!();
    let jobs = [Batch::Slurm, Batch::Sge]
        .map(|batch| cluster.submit(Submission::new(batch, Launcher::OpenMpi4.fault("hang", 0))));
    for job in &jobs {
        job.truth();
        job.cancel();
    }
    for job in &jobs {
        assert_eq!(job.record().verdict.cause, Cause::Cancelled);
        assert!(report_left_for(job).contains("cancelled"));
    }
}

#[test]
fn a_fault_is_still_recorded_and_reported_after_kill_9_of_the_prefix() {
    let cluster = shared_cluster!();
    let script = format!("{} & echo $! >prefix; load await ended", Launcher::Hydra.fault("wait-segv", 3));
    let job = cluster.submit(Submission::slurm(script));
    job.truth();
    cluster.node("n1").run_as("alice", &format!("kill -9 {}", job.file("prefix")));
    job.go();
    eventually("a record", || job.records().pop().filter(|record| record.verdict.origin.rank.is_some()));
    fs::write(job.path("ended"), "").unwrap();
    assert_blames(&job.record(), &job, Cause::SegmentationFault);
    assert!(report_left_for(&job).contains("rank 3 on n2"));
}

#[test]
fn a_fault_is_heard_while_the_other_ranks_hang_and_a_later_cancel_is_not_the_cause() {
    let cluster = shared_cluster!();
    let job = cluster.submit(Submission::slurm(Launcher::SrunPmi2.fault("segv", 5)));
    eventually("word in the job's output", || job.output().contains("rank 5 on n3").then_some(()));
    assert_blames(&eventually("a record", || job.records().pop()), &job, Cause::SegmentationFault);
    assert!(!job.has_ended());
    job.cancel();
    assert_blames(&job.record(), &job, Cause::SegmentationFault);
}

#[test]
fn end_on_fault_ends_a_job_whose_other_ranks_hang() {
    let cluster = shared_cluster!();
    let script = "firstfault --end-on-fault srun --mpi=pmi2 faults-mpich segv 2 || echo the launch failed";
    let job = cluster.submit(Submission::slurm(script));
    assert_blames(&job.record(), &job, Cause::SegmentationFault);
    assert!(job.output().ends_with("the launch failed\n"));
}

#[test]
fn a_restarted_agent_is_no_lost_node_and_the_record_says_what_it_missed() {
    let cluster = whole_cluster!();
    let [failing, healthy] = ["wait-segv", "wait"]
        .map(|mode| cluster.submit(Submission::slurm(Launcher::OpenMpi4.fault(mode, 4))));
    failing.truth();
    healthy.truth();
    let node = cluster.node("n3");
    node.stop_agent("KILL");
    // Long enough for several heartbeats to be missed.
    std::thread::sleep(std::time::Duration::from_secs(8));
    node.start_agent();
    failing.go();
    healthy.go();

    let record = failing.record();
    assert_blames(&record, &failing, Cause::SegmentationFault);
    let restarted = record.observers.iter().filter(|observer| observer.host.as_deref() == Some("n3"));
    assert!(
        restarted.flat_map(|observer| &observer.sources).any(|source| source.coverage == Coverage::Partial)
    );
    assert!(record.verdict.gaps.iter().any(|gap| gap.contains("n3")), "{:?}", record.verdict.gaps);
    assert_eq!(healthy.wait().output(), "solver: 6 ranks\nsolver: done\n");
    assert_eq!(healthy.records(), []);
}

#[test]
fn a_lost_node_is_named() {
    let cluster = whole_cluster!();
    let job = cluster.submit(Submission::new(Batch::Lsf, Launcher::OpenMpi4.fault("hang", 0)));
    job.truth();
    cluster.node("n2").crash();
    let records = job.wait().records_within(1, PATIENCE / 4);
    let verdicts: Vec<_> =
        records.iter().map(|record| (&record.verdict.cause, record.verdict.origin.host.as_deref())).collect();
    assert_eq!(verdicts, [(&Cause::NodeFailure, Some("n2"))]);
    job.cancel();
}
