//! The commands of the README and the user's guide, as printed there, with a `./solver` whose rank 1 crashes.

use firstfault_record::Cause;
use firstfault_tests::{Batch, Cluster, Job, Launcher, Page, Submission};

use crate::assert_blames;

/// The manual's whole batch scripts, and its single commands.
fn scripts_and_commands() -> (Vec<String>, Vec<String>) {
    let blocks = ["README.md", "docs/user-guide.md"].into_iter().flat_map(|path| Page::read(path).commands());
    let (scripts, others): (Vec<_>, Vec<_>) = blocks.partition(|block| block.starts_with("#!"));
    (scripts, others.iter().flat_map(|block| block.lines()).map(str::to_owned).collect())
}

/// Runs `script` in a job of two ranks, at a site where plain `srun` and `mpirun` start Open MPI.
fn submit<'a>(cluster: &'a Cluster, batch: Batch, host: &str, script: &str) -> Job<'a> {
    let site = format!(
        "export SLURM_MPI_TYPE=pmix OMPI_MCA_hwloc_base_binding_policy=none
printf '#!/bin/sh\\nexec {} segv 1\\n' >solver; chmod +x solver",
        Launcher::OpenMpi4.program()
    );
    cluster.submit(Submission::new(batch, format!("{site}\n{script}")).on(host, 2))
}

#[track_caller]
fn assert_reported(job: &Job) {
    assert_blames(&job.record(), job, Cause::SegmentationFault);
    let output = job.output();
    assert!(output.contains("rank 1 on n") && output.contains("update_boundary at"), "{output}");
}

#[test]
fn each_batch_script_is_accepted_by_its_scheduler_and_prints_the_report() {
    let cluster = shared_cluster!();
    let (scripts, _) = scripts_and_commands();
    // The directives ask for more than this cluster has, so they are only checked. No LSF is here to do that.
    let schedulers = [
        ("#SBATCH ", Batch::Slurm, "sbatch --test-only --nodes=1 --ntasks-per-node=1 --mem=1M"),
        ("#BSUB ", Batch::Lsf, "cat"),
        ("#$ ", Batch::Sge, "qsub -verify"),
    ];
    let start = |(script, host): (&String, &str)| {
        let (_, batch, check) = schedulers.iter().find(|(mark, ..)| script.contains(mark)).unwrap();
        cluster.node("head").run_as("alice", &format!("{check} <<'SCRIPT'\n{script}SCRIPT"));
        submit(&cluster, *batch, host, script)
    };
    let jobs: Vec<Job> = scripts.iter().zip(Cluster::COMPUTE.into_iter().cycle()).map(start).collect();
    assert_eq!(jobs.len(), schedulers.len());
    jobs.iter().for_each(assert_reported);
}

#[test]
fn each_launch_prints_the_report_and_each_question_finds_the_crash() {
    let cluster = shared_cluster!();
    let (launches, questions): (Vec<_>, Vec<_>) =
        scripts_and_commands().1.into_iter().partition(|command| command.contains("./solver"));
    let hosts = Cluster::COMPUTE.into_iter().cycle();
    let jobs: Vec<Job> = launches
        .iter()
        .zip(hosts)
        .map(|(launch, host)| submit(&cluster, Batch::Slurm, host, launch))
        .collect();
    jobs.iter().for_each(assert_reported);

    let (job, node) = (jobs.last().unwrap(), cluster.node("n3"));
    assert!(!questions.is_empty());
    for question in questions {
        let script = format!("cd {}; ln -f output slurm-4182.out; {question}", job.dir);
        let answer = node.run_as("alice", &script.replace("4182", &job.id));
        assert!(answer.contains("segmentation fault"), "{question}\n{answer}");
    }
}
