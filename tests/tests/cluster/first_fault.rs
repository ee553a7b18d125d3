//! The main job: a rank dies, and its first fault reaches the user and the collector.

use firstfault_record::{Cause, Confidence, Scheduler};
use firstfault_tests::{Cluster, Job, Launcher, Submission, guilty_rank};

use crate::assert_blames;

const LAUNCHERS: [Launcher; 3] = [Launcher::OpenMpi4, Launcher::Hydra, Launcher::SrunPmix];

fn submit<'a>(cluster: &'a Cluster, launcher: Launcher, mode: &str) -> Job<'a> {
    cluster.submit(Submission::slurm(launcher.fault(mode, guilty_rank(0..6))))
}

fn check(job: &Job, cause: Cause) {
    let record = job.record();
    assert_blames(&record, job, cause);
    assert_eq!(record.verdict.confidence, Confidence::Confirmed);
    assert_eq!(record.verdict.origin.pid, Some(job.truth().pid));
    assert_eq!((&record.job.scheduler, record.job.user.as_deref()), (&Some(Scheduler::Slurm), Some("alice")));

    let rows: Vec<_> = record.ranks.iter().map(|row| (row.rank, row.host.as_deref())).collect();
    let placed: Vec<_> = (0..6).map(|rank| (Some(rank), Some(Cluster::COMPUTE[rank as usize / 2]))).collect();
    assert_eq!(rows, placed);
    for row in &record.ranks {
        assert!(row.pid.is_some() && row.peak_rss_bytes > Some(0), "{row:?}");
        assert!(row.signal.is_some() || row.exit_code.is_some(), "{row:?}");
    }

    let output = job.output();
    let heading = format!("firstfault: job {} ", job.id);
    let report = &output[output.rfind(&heading).expect("a report in the output")..];
    let (verdict, rest) = report.split_once('\n').expect("a report of several lines");
    assert!(verdict.contains(&format!("rank {} on {}", job.truth().rank, job.truth().host)), "{verdict}");
    // Slurm counts a batch step's OOM kills once the script, and so the prefix, has ended.
    let mut rest = rest.lines().filter(|line| !line.starts_with("slurmstepd"));
    assert!(rest.all(|line| line.starts_with("  ")), "the job's output goes on after the report");
}

/// Runs `failures` while a job of bob's and one of alice's are under way on the same nodes.
fn beside_healthy_jobs(cluster: &Cluster, failures: impl FnOnce()) {
    let healthy = [("bob", Launcher::OpenMpi4), ("alice", Launcher::SrunPmix)].map(|(user, launcher)| {
        cluster.submit(Submission { user, ..Submission::slurm(launcher.fault("wait", 0)) })
    });
    healthy.iter().for_each(|job| drop(job.truth()));
    failures();
    healthy.iter().for_each(Job::go);
    for job in &healthy {
        assert_eq!(job.wait().output(), "solver: 6 ranks\nsolver: done\n");
    }
    for job in &healthy {
        assert_eq!(job.records_of_kind("all"), []);
    }
}

#[test]
fn an_oom_kill_a_segfault_and_a_missing_instruction_are_named_under_each_launcher() {
    let cluster = shared_cluster!();
    let faults = [
        ("oom", Cause::OutOfMemory),
        ("segv", Cause::SegmentationFault),
        ("illegal", Cause::IllegalInstruction),
    ];
    beside_healthy_jobs(&cluster, || {
        for (mode, cause) in faults {
            for job in &LAUNCHERS.map(|launcher| submit(&cluster, launcher, mode)) {
                check(job, cause.clone());
            }
        }
    });
}

#[test]
fn a_full_dev_shm_is_named_under_each_launcher() {
    let cluster = whole_cluster!();
    cluster.compute().iter().for_each(|node| node.set_shm(Some("48M")));
    beside_healthy_jobs(&cluster, || {
        for launcher in LAUNCHERS {
            let job = submit(&cluster, launcher, "shm");
            check(&job, Cause::SharedMemoryExhausted);
            assert!(job.output().contains("/dev/shm"));
        }
    });
}
