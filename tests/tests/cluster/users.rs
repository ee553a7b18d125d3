//! Users get their own records and nobody else's, with or without an admin's help.

use std::fs;

use firstfault_record::{Cause, ObserverKind, Record};
use firstfault_tests::{Launcher, Submission, guilty_rank};

use crate::assert_blames;

#[test]
fn two_users_jobs_on_the_same_nodes_are_kept_apart_and_each_sees_only_their_own() {
    let cluster = shared_cluster!();
    let submit = |user, mode, rank| {
        cluster.submit(Submission { user, ..Submission::slurm(Launcher::Hydra.fault(mode, rank)) })
    };
    let (alices, bobs) = (submit("alice", "segv", 2), submit("bob", "fpe", 3));
    let node = cluster.node("n1");
    for (own, other, cause) in
        [(&alices, &bobs, Cause::SegmentationFault), (&bobs, &alices, Cause::ArithmeticError)]
    {
        let (user, record, others_record) = (own.submission.user, own.record(), other.record());
        assert_blames(&record, own, cause.clone());
        assert_eq!((record.job.user.as_deref(), record.ranks.len()), (Some(user), 6));

        let list = node.run_as(user, "firstfault list");
        let is_listed = |id: &str| list.split_whitespace().any(|word| word == id);
        assert!(is_listed(&own.id) && !is_listed(&other.id), "{list}");
        let shown = node.run_as(user, &format!("firstfault show --json {}", own.id));
        assert_blames(&serde_json::from_str(&shown).expect("a record"), own, cause);
        for name in [&other.id, &others_record.id] {
            let refusal = node.shell(user, &format!("firstfault show --json {name}")).output().unwrap();
            assert!(!refusal.status.success() && refusal.stdout.is_empty(), "{refusal:?}");
        }
    }
}

#[test]
fn with_no_agent_and_no_collector_the_rank_prefix_covers_remote_nodes() {
    let cluster = whole_cluster!();
    for node in cluster.compute() {
        node.stop_agent("TERM");
        node.set_shm(Some("48M"));
    }
    let submit = |launcher: Launcher, mode| {
        let (mpirun, program, rank) = (launcher.command(), launcher.program(), guilty_rank(2..6));
        let script =
            format!("firstfault --record record.json {mpirun} firstfault rank {program} {mode} {rank}");
        cluster.submit(Submission::slurm(script))
    };
    let check = |job: firstfault_tests::Job, cause| {
        let record: Record =
            serde_json::from_slice(&fs::read(job.wait().path("record.json")).unwrap()).unwrap();
        assert!(record.observers.iter().all(|observer| observer.kind != ObserverKind::Agent));
        assert_blames(&record, &job, cause);
        assert!(job.output().contains(&format!(": rank {} on {}", job.truth().rank, job.truth().host)));
    };
    let together = [
        (submit(Launcher::OpenMpi4, "oom"), Cause::OutOfMemory),
        // A peer of MPICH's would abort, and have Hydra kill the rank's prefix, perhaps before that has written.
        (submit(Launcher::Hydra, "unnoticed-segv"), Cause::SegmentationFault),
        (submit(Launcher::SrunPmix, "illegal"), Cause::IllegalInstruction),
    ];
    together.into_iter().for_each(|(job, cause)| check(job, cause));
    check(submit(Launcher::OpenMpi4, "shm"), Cause::SharedMemoryExhausted);
}
