//! The recipes of `docs/user-guide.md`, as printed there: an OOM kill is retried with more memory, and a segfault is not.

use std::fs;

use firstfault_tests::{Cluster, repository};

/// Each notes the memory that it was given.
const NEEDS_MEMORY: &str = "echo $SLURM_MEM_PER_NODE >>large.runs; srun load take 260 sleep 1";
const CRASHES: &str = "echo $SLURM_MEM_PER_NODE >>crash.runs; srun load sleep 1 segv";

/// The first block of Bash below a heading.
fn recipe(heading: &str) -> String {
    let manual = fs::read_to_string(repository().join("docs/user-guide.md")).unwrap();
    let section = manual.split_once(&format!("### {heading}\n")).unwrap().1;
    section.split_once("```bash\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}

/// Runs `script` as alice, in a new folder with `resubmit` and `files`, on a node that has an agent.
fn assert_only_the_oom_is_retried(cluster: &Cluster, name: &str, files: &[(&str, String)], script: &str) {
    let (node, folder) = (cluster.node("n3"), format!("/srv/shared/alice/{name}"));
    node.run_as("alice", &format!("mkdir {folder}"));
    for (name, text) in files.iter().chain(&[("recipe", recipe("A shell loop"))]) {
        fs::write(cluster.outside(&folder).join(name), text).unwrap();
    }
    let said = node.run_as("alice", &format!("cd {folder}; install recipe resubmit; exec 2>&1; {script}"));
    let runs = |name: &str| -> Vec<u32> {
        let runs = fs::read_to_string(cluster.outside(&folder).join(name)).unwrap_or_default();
        runs.lines().map(|line| line.parse().unwrap()).collect()
    };
    let large = runs("large.runs");
    assert!(large.len() > 1 && large[0] == 240 && large.is_sorted_by(|a, b| a < b), "{large:?}\n{said}");
    assert!(cluster.outside(&folder).join("large.done").exists(), "{said}");
    assert!(runs("crash.runs") == [240] && said.contains("segmentation fault"), "{said}");
}

#[test]
#[ignore = "slow: tests/run --full"]
fn the_shell_loop_retries_only_what_can_succeed() {
    let cluster = shared_cluster!();
    let files = [("large.sh", NEEDS_MEMORY), ("crash.sh", CRASHES)]
        .map(|(name, job)| (name, format!("#!/bin/sh\n{job}\n")));
    let script = "./resubmit --mem=240M large.sh && touch large.done; ! ./resubmit --mem=240M crash.sh";
    assert_only_the_oom_is_retried(&cluster, "loop", &files, script);
}

#[test]
#[ignore = "slow: tests/run --full"]
fn snakemake_retries_only_what_can_succeed() {
    let cluster = shared_cluster!();
    let rule = |name, job| {
        format!("rule {name}:\n  output: touch('{name}.done')\n  resources: mem_mb=240\n  shell: '{job}'\n")
    };
    let files = [("Snakefile", rule("large", NEEDS_MEMORY) + &rule("crash", CRASHES))];
    let script = format!("! {} --keep-going large.done crash.done", recipe("Snakemake").trim());
    assert_only_the_oom_is_retried(&cluster, "snakemake", &files, &script);
}
