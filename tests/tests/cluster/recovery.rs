//! A failure reaches the collector though its record is too large or its node is in trouble, and
//! `doctor` tells whether one would.

use firstfault_record::{Cause, ObserverKind, Record};
use firstfault_tests::{Cluster, Node, Spare, eventually, free_port};

use crate::endpoint::{Endpoint, Mood};
use crate::{SEGFAULT, assert_verdict, job_on};

/// A node with its own collector, and no token named for either daemon.
fn one_machine<'a>(cluster: &'a Cluster, more: &str) -> Spare<'a> {
    let (node, port) = (cluster.spare_node(), free_port());
    node.configure(&format!(
        "endpoint: {{url: 'http://127.0.0.1:{port}/api/v1/records', token_file: null}}
collector: {{listen: '127.0.0.1:{port}', node_token_file: null, admin_token_file: null, {more}}}"
    ));
    node.start_daemon("collector");
    node.start_agent();
    node
}

#[test]
fn on_one_machine_a_users_test_failure_comes_back_with_no_token_set_up() {
    let cluster = shared_cluster!();
    let said = one_machine(&cluster, "").run_as("alice", "sleep 1; firstfault doctor --test-failure || true");
    assert!(said.contains("the record came back from the collector"), "{said}");
}

#[test]
fn doctor_knows_a_login_node_from_a_compute_node() {
    let cluster = shared_cluster!();
    let doctor = |name| cluster.node(name).run_as("alice", "firstfault doctor || true");
    let (login, compute) = (doctor("head"), doctor("n1"));
    assert!(login.contains("a login node") && !login.contains("kernel log"), "{login}");
    assert!(compute.contains("a compute node") && compute.contains("kernel log"), "{compute}");
}

#[test]
fn a_record_over_the_collectors_limit_arrives_trimmed_and_says_so() {
    let cluster = shared_cluster!();
    let node = one_machine(&cluster, "max_record_size: 64K");
    let script =
        "firstfault ranks 150 'if ((PMI_RANK == 97)); then exec load sleep 2 segv; else exec sleep 4; fi'";
    cluster.submit(job_on(&node, script)).wait();
    let record = eventually("the record", || {
        let export =
            node.shell("root", "firstfault-collector export --records-only").output().unwrap().stdout;
        serde_json::from_slice(&export).ok().filter(|record: &Record| record.ended_us.is_some())
    });
    assert_verdict(&record, Cause::SegmentationFault, 97);
    assert!(record.verdict.gaps.iter().any(|gap| gap.contains("too large")), "{:?}", record.verdict.gaps);
}

#[test]
fn a_record_outlives_a_killed_agent_while_the_disk_is_full_and_the_endpoint_down() {
    let (cluster, disk) = (shared_cluster!(), Node::STATE_DIR);
    let (endpoint, node) = (Endpoint::new(Mood::Down), cluster.spare_node());
    node.configure(&endpoint.settings());
    node.run(&format!("mkdir -p {disk}; mount -t tmpfs -o size=256K spool {disk}"));
    node.start_agent();
    node.run(&format!("! cat /dev/zero >{disk}/ballast"));
    let job = cluster.submit(job_on(&node, SEGFAULT));
    job.wait();
    node.stop_agent("KILL");
    endpoint.turn(Mood::Taking);
    node.start_agent();
    assert_verdict(&eventually("the record", || endpoint.record_of(&job.id)), Cause::SegmentationFault, 1);
}

#[test]
fn a_running_agent_picks_up_the_record_of_a_prefix_that_could_not_reach_it() {
    let (cluster, endpoint) = (shared_cluster!(), Endpoint::new(Mood::Taking));
    let node = cluster.spare_node();
    node.configure(&endpoint.settings());
    node.start_agent();
    node.run("rm /run/firstfault/agent.sock");
    node.run_as("alice", "! SLURM_JOB_ID=4182 firstfault sh -c 'exit 7'");
    let is_left = |record: &Record| record.observers.iter().any(|seen| seen.kind == ObserverKind::Prefix);
    let record = eventually("the prefix's record", || endpoint.record_of("4182").filter(is_left));
    assert_eq!(record.launch.exit_code, Some(7));
}
