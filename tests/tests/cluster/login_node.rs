//! `show` and `list` on a machine that took no part in the job, and has no copy of its records.

use std::process::Output;

use firstfault_record::{Cause, Record};
use firstfault_tests::{Node, Submission, eventually, free_port};

use crate::monitored_node;

/// Runs `firstfault ARGUMENTS` with an empty home, and gives its exit code and all that it printed.
fn ask(node: &Node, user: &str, arguments: &str) -> (i32, String) {
    let script = format!("HOME=/nonexistent firstfault {arguments} 2>&1");
    let Output { status, stdout, .. } = node.shell(user, &script).output().unwrap();
    (status.code().unwrap(), String::from_utf8_lossy(&stdout).into_owned())
}

#[track_caller]
fn assert_says((code, text): (i32, String), expected: i32, words: &str) {
    assert!(
        code == expected && text.contains(words),
        "exit code {code}, and not `{words}` with {expected}:\n{text}"
    );
}

#[test]
fn the_agent_of_a_login_node_gives_each_user_their_own_records_and_an_array_one_summary() {
    let cluster = shared_cluster!();
    let script = "case $SLURM_ARRAY_TASK_ID in 3) ;; 5) exec srun sh -c 'sleep 1; kill -FPE $$' ;; *) exec srun load sleep 1 segv ;; esac";
    let job = cluster.submit(Submission::slurm(script).on("n2", 1).options("--array 1-5"));
    let (login, id) = (monitored_node(&cluster, ""), &job.id);
    assert_says(ask(&login, "alice", &format!("show --wait 100s {id}_5.0")), 0, "arithmetic");
    let list = |arguments: &str| -> Vec<Record> {
        let listed = login
            .run_as("alice", &format!("HOME=/nonexistent firstfault list --json --job {id} {arguments}"));
        serde_json::from_str(&listed).unwrap()
    };
    let all = eventually("four complete records", || {
        Some(list("")).filter(|all| all.len() == 4 && all.iter().all(|record| record.complete))
    });
    let summary = ask(&login, "alice", &format!("show {id}")).1;
    assert!(summary.starts_with(&format!("firstfault: array {id}: 4 tasks failed\n")), "{summary}");
    assert!(
        summary.contains("segmentation fault: 1-2,4\n") && summary.ends_with("--array=1-2,4-5\n"),
        "{summary}"
    );

    let ids = |records: &[Record]| records.iter().map(|record| record.id.clone()).collect::<Vec<_>>();
    assert_eq!(ids(&[list("-n 3"), list("-n 3 --page 2")].concat()), ids(&all));
    assert_eq!(
        list("--cause arithmetic_error --node n2 --since 1h")[0].verdict.cause,
        Cause::ArithmeticError
    );
    assert_eq!(
        ["--cause arithmetic_error", "--node n1", "--until 1h"].map(|filter| list(filter).len()),
        [1, 0, 0]
    );

    assert_says(ask(&login, "alice", &format!("show {id}_3")), 1, "no record");
    assert_says(ask(&login, "bob", &format!("show {id}")), 1, "need the admin token");
    assert_says(ask(&login, "bob", &format!("show --json {}", all[0].id)), 1, "no record");
    assert_says(ask(&login, "bob", "list --user alice"), 3, "need the admin token");
    // The admin token goes straight to the collector, which is in the machine's own network.
    let admin = format!("nsenter --net=/proc/{}/ns/net firstfault", login.agent_pid());
    assert!(login.run(&format!("{admin} show {id}_1.batch")).contains("segmentation fault"));
    assert_eq!(login.run(&format!("{admin} list --user alice --job {id} | grep -c ' alice '")), "4\n");

    login.stop_agent("TERM");
    assert_says(ask(&login, "alice", &format!("show {id}_3")), 3, "no agent runs");
    login.configure(&format!("endpoint: {{url: 'http://127.0.0.1:{}/api/v1/records'}}", free_port()));
    login.start_agent();
    assert_says(ask(&login, "alice", &format!("show {id}_3")), 3, "could not ask the collector");
}

#[test]
#[ignore = "slow: tests/run --full"]
fn a_requeued_job_names_its_attempts_and_says_that_the_last_succeeded() {
    let cluster = shared_cluster!();
    let script = "test -n \"$SLURM_RESTART_COUNT\" || exec srun load sleep 1 segv";
    let job = cluster.submit(Submission::slurm(script).on("n1", 1).options("--requeue"));
    job.wait();
    let id = &job.id;
    // A node refuses a credential from the very second in which it revoked the job's last one.
    cluster.node("head").run(&format!("scontrol requeue {id} && scontrol update job={id} StartTime=now+3"));
    let heading = format!("firstfault: job {id} was requeued 1 time, and attempt 2 succeeded\n  attempt 1  ");
    let shown = eventually("the second attempt to end", || {
        Some(ask(&cluster.node("n3"), "alice", &format!("show {id}")).1)
            .filter(|shown| shown.contains("succeeded"))
    });
    assert!(shown.starts_with(&heading) && shown.contains("SIGSEGV"), "{shown}");
}

#[test]
#[ignore = "slow: tests/run --full"]
fn the_prefix_outside_a_job_reports_what_the_jobs_nodes_saw() {
    let cluster = shared_cluster!();
    let launch = "srun -w n1,n2 -n 2 --mpi=pmi2 --kill-on-bad-exit faults-mpich segv 1";
    for command in [format!("firstfault {launch}"), format!("salloc -w n1,n2 -n 2 firstfault {launch}")] {
        let output = cluster.node("n3").shell("alice", &command).output().unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        let job = report.rsplit_once("firstfault show ").map_or("", |(_, rest)| rest.lines().next().unwrap());
        assert!(job.parse::<u32>().is_ok() && report.contains("update_boundary at"), "{command}: {report}");
        assert_says(ask(&cluster.node("n3"), "alice", &format!("show {job}.0")), 0, "rank 1 on n2");
    }
}
