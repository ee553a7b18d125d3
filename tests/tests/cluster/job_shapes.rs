//! Whose job a failure belongs to: children, arrays, requeues, allocations, and jobs that hardly ran.

use firstfault_record::{Cause, LaunchKind, Record};
use firstfault_tests::{Batch, Cluster, Launcher, Submission, eventually, guilty_rank};

use crate::steps::Prefix;
use crate::{assert_blames, assert_verdict, facts};

/// The records of a job that the harness did not submit, once one is complete.
fn records_of(cluster: &Cluster, job: &str) -> Vec<Record> {
    eventually(&format!("a complete record of job {job}"), || {
        Some(cluster.collector.records(job)).filter(|all| all.iter().any(|record| record.complete))
    })
}

/// The parent is an array task, and is still running when the child, which has its environment, crashes.
pub fn assert_a_childs_crash_is_its_own(cluster: &Cluster, prefix: Prefix) {
    let sbatch =
        "sbatch --parsable --wait -w n2 -N1 -n1 --mem 64 -o child.out --wrap \"srun load sleep 1 segv\"";
    let script = prefix.script(&format!("$ff bash -c '{sbatch} >child; echo finished'"));
    let parent = cluster.submit(Submission::slurm(script).on("n2", 1).options("--array 7"));
    assert_eq!(parent.wait().output(), "finished\n");
    let child = parent.file("child").trim().to_owned();
    let [record] = &records_of(cluster, &child)[..] else { panic!("job {child} has several records") };
    assert_verdict(record, Cause::SegmentationFault, 0);
    assert_eq!(
        (record.job.id.as_ref(), &record.job.array_job, record.job.array_task),
        (Some(&child), &None, None)
    );
    let [] = parent.final_records();
}

#[test]
fn a_job_that_is_submitted_from_inside_another_is_a_job_of_its_own() {
    let cluster = shared_cluster!();
    for prefix in [Prefix::AroundScript, Prefix::Nowhere] {
        assert_a_childs_crash_is_its_own(&cluster, prefix);
    }
}

#[test]
fn a_job_without_the_prefix_that_fails_at_once_has_a_record() {
    let cluster = shared_cluster!();
    let scripts = [("exit 7", 7), ("cd /nonexistent || exit 1", 1), ("./missing-program", 127)];
    let mut jobs = Vec::new();
    for batch in [Batch::Slurm, Batch::Sge] {
        for (script, code) in scripts.repeat(4) {
            jobs.push((cluster.submit(Submission::new(batch, script).on("n3", 1)), code));
        }
    }
    for (job, code) in &jobs {
        let Record { launch, verdict, .. } = job.record();
        assert_eq!((launch.kind, verdict.origin.exit_code), (LaunchKind::Script, Some(*code)));
        assert!(
            [Cause::ApplicationError, Cause::LaunchFailure].contains(&verdict.cause),
            "{}",
            verdict.summary
        );
    }
}

#[test]
fn a_heterogeneous_job_has_one_record_with_the_limit_of_the_component_that_failed() {
    let cluster = shared_cluster!();
    let jobs = [Prefix::BeforeLauncher, Prefix::Nowhere].map(|prefix| {
        let script = prefix.script("$ff srun -K load sleep 200 : load sleep 1 leak 400 100");
        let first = Submission { memory_mib: 300, ..Submission::slurm(script).on("n1", 1) };
        cluster.submit(first.options(": -w n2 -N1 -n1 --mem 120 -t 5"))
    });
    for job in &jobs {
        let [record] = job.final_records();
        assert_verdict(&record, Cause::OutOfMemory, 1);
        assert_eq!((record.verdict.origin.host.as_deref(), record.ranks.len()), (Some("n2"), 2));
        assert!(record.job.hosts.contains(&"n2".to_owned()), "{:?}", record.job.hosts);
        let facts = facts(&record) + &record.verdict.advice.concat();
        assert!(facts.contains("120 MiB") && !facts.contains("300 MiB"), "{facts}");
        // Slurm gives the second component the next id.
        let others = cluster.collector.records(&(job.id.parse::<u32>().unwrap() + 1).to_string());
        assert!(others.iter().all(|other| other.id == record.id), "{others:?}");
    }
}

#[test]
fn a_parallel_grid_engine_job_has_its_own_name_and_time_limit() {
    let cluster = shared_cluster!();
    let line = format!("$ff {} faults-ompi4 segv {}", Launcher::OpenMpi4.command(), guilty_rank(2..6));
    let jobs = [Prefix::BeforeLauncher, Prefix::Nowhere]
        .map(|prefix| cluster.submit(Submission::new(Batch::Sge, prefix.script(&line))));
    for job in &jobs {
        let [record] = job.final_records();
        assert_blames(&record, job, Cause::SegmentationFault);
        assert_eq!((record.job.name.as_deref(), record.job.limits.wall_seconds), (Some("solver"), Some(300)));
    }
}

#[test]
fn the_same_step_of_two_array_tasks_is_two_launches() {
    let cluster = shared_cluster!();
    let script =
        "srun load sleep 1 $( ((SLURM_ARRAY_TASK_ID != 2)) && echo segv); touch ended-$SLURM_ARRAY_TASK_ID";
    let job = cluster.submit(Submission::slurm(script).on("n2", 1).options("--array 1-3"));
    (1..=3).for_each(|task| job.await_file(&format!("ended-{task}")));
    let mut tasks = job.final_records::<2>().map(|record| (record.job.array_task, record.ranks.len()));
    tasks.sort_unstable();
    assert_eq!(tasks, [(Some(1), 1), (Some(3), 1)]);
    assert_eq!(cluster.collector.records(&format!("{}_3", job.id)).len(), 1);
}

#[test]
fn the_same_step_of_a_requeued_job_is_another_launch() {
    let cluster = shared_cluster!();
    // The first attempt ends by the requeue, which is a failure of its script.
    let script = "srun load sleep 1 segv; [[ $SLURM_RESTART_COUNT ]] || load mark crashed sleep 200";
    let job = cluster.submit(Submission::slurm(script).on("n2", 1).options("--requeue"));
    job.await_file("crashed");
    job.requeue();
    let crashes = || {
        let mut records = job.records();
        records.retain(|record| record.complete && record.verdict.cause == Cause::SegmentationFault);
        records.iter().map(|record| (record.job.attempt, record.ranks.len())).collect::<Vec<_>>()
    };
    job.wait();
    assert_eq!(eventually("two crashes", || Some(crashes()).filter(|all| all.len() > 1)), [(0, 1), (1, 1)]);
}

#[test]
fn each_step_of_an_salloc_session_is_a_launch_of_that_job() {
    let cluster = shared_cluster!();
    // `head` has no agent, and stands for a login node.
    for (host, prefix) in [("head", ""), ("head", "firstfault"), ("n1", "firstfault")] {
        let rank = "((SLURM_PROCID)) && exec load sleep 1 segv; exec load sleep 200";
        let session =
            format!("echo $SLURM_JOB_ID; srun true; {prefix} srun -K bash -c \"$0\" >&2; srun true");
        let salloc = format!("salloc -w n2,n3 -N2 -n2 --mem 64 bash -c '{session}' '{rank}'");
        let job = cluster.node(host).run_as("alice", &salloc).trim().to_owned();
        let [record] = &records_of(&cluster, &job)[..] else { panic!("job {job} has several records") };
        assert_verdict(record, Cause::SegmentationFault, 1);
        assert_eq!(
            (record.launch.step.clone(), record.ranks.len()),
            (Some(format!("{job}.1")), 2),
            "{salloc}"
        );
    }
}
