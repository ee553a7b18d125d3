//! No record is lost and no job is hurt when the endpoint, the disk or the agent fails.

use std::net::TcpListener;
use std::thread;

use firstfault_record::{Cause, Record};
use firstfault_tests::{
    Cluster, Job, Launcher, Node, PATIENCE, Submission, eventually, free_port, make_certificates, poll,
};

use crate::endpoint::{Endpoint, Mood};
use crate::{SEGFAULT, assert_blames, assert_verdict, job_on, monitored_node};

/// Runs a failing job to its end. Whatever else is broken, its user must get the report.
fn fail_on<'a>(cluster: &'a Cluster, node: &Node) -> Job<'a> {
    let job = cluster.submit(job_on(node, SEGFAULT));
    assert!(job.wait().output().contains(&format!(": rank 1 on {}", node.name)));
    job
}

#[track_caller]
fn assert_arrives(endpoint: &Endpoint, job: &Job) {
    let record =
        eventually("the record to arrive", || endpoint.record_of(&job.id).filter(|record| record.complete));
    assert_verdict(&record, Cause::SegmentationFault, 1);
}

#[test]
fn a_record_arrives_once_an_endpoint_that_was_down_slow_or_refusing_recovers() {
    let cluster = shared_cluster!();
    let cluster = &*cluster;
    thread::scope(|scope| {
        for mood in [Mood::Down, Mood::Slow, Mood::Status(401), Mood::Status(429), Mood::Status(500)] {
            scope.spawn(move || {
                println!("{mood:?}");
                let endpoint = Endpoint::new(mood.clone());
                let node = monitored_node(cluster, &endpoint.settings());
                let job = fail_on(cluster, &node);
                eventually("a retry", || (mood == Mood::Down || endpoint.posts() >= 2).then_some(()));
                assert!(endpoint.posts() < 30, "{mood:?}: {} posts are no backing off", endpoint.posts());
                endpoint.turn(Mood::Taking);
                assert_arrives(&endpoint, &job);
            });
        }
    });
}

#[test]
fn an_agent_fails_over_to_a_second_collector_and_trusts_its_private_authority() {
    let cluster = shared_cluster!();
    let (silent, node) = (TcpListener::bind("127.0.0.1:0").unwrap(), cluster.spare_node());
    let (etc, port) = (node.disk().join("etc"), free_port());
    make_certificates(&etc);
    let url = |port| format!("https://127.0.0.1:{port}/api/v1/records");
    node.configure(&format!(
        "endpoint: {{url: '{}', fallback_urls: ['{}'], ca_file: /etc/firstfault/ca.pem, timeout: 5s}}
collector:
  listen: 127.0.0.1:{port}
  tls: {{certificate_file: /etc/firstfault/server.pem, key_file: /etc/firstfault/server.key}}",
        url(silent.local_addr().unwrap().port()),
        url(port)
    ));
    node.start_daemon("collector");
    node.start_agent();
    fail_on(&cluster, &node);
    let record = eventually("the second collector to have the record", || {
        let export = node.shell("root", "firstfault-collector export").output().unwrap().stdout;
        let mut records = serde_json::Deserializer::from_slice(&export).into_iter::<Record>().flatten();
        records.find(|record| record.complete)
    });
    assert_verdict(&record, Cause::SegmentationFault, 1);
}

#[test]
fn a_failure_during_a_partition_from_the_collector_is_reported_and_its_record_is_whole_afterwards() {
    let cluster = whole_cluster!();
    let job = cluster.submit(Submission::slurm(Launcher::OpenMpi4.fault("wait-segv", 5)));
    job.truth();
    // To its peers a stopped server is just what one beyond a broken link is: connected, and silent.
    let (head, collector) = (cluster.node("head"), cluster.node("head").daemon_pid("collector"));
    head.run(&format!("kill -STOP {collector}"));
    job.go();
    let ended = poll(PATIENCE, || job.has_ended().then_some(()));
    head.run(&format!("kill -CONT {collector}"));
    assert!(ended.is_some() && job.output().contains(" rank 5 on n3 "), "{}", job.output());
    let record = job.record();
    assert_blames(&record, &job, Cause::SegmentationFault);
    assert_eq!((record.ranks.len(), record.verdict.witnessed), (6, true));
}

#[test]
fn a_record_that_is_refused_for_good_is_set_aside_and_blocks_no_other() {
    let cluster = shared_cluster!();
    let endpoint = Endpoint::new(Mood::Down);
    let node = monitored_node(&cluster, &endpoint.settings());
    let (refused, next) = (fail_on(&cluster, &node), fail_on(&cluster, &node));
    endpoint.turn(Mood::Refusing(refused.id.clone()));
    assert_arrives(&endpoint, &next);
    eventually("the log to say so", || node.agent_log().contains("400").then_some(()));
    assert!(node.run_as("alice", &format!("firstfault show {}", refused.id)).contains("rank 1"));
}

#[test]
fn spooled_records_outlive_kill_9_of_the_agent_and_a_torn_neighbour() {
    let cluster = shared_cluster!();
    let endpoint = Endpoint::new(Mood::Down);
    let node = monitored_node(&cluster, &endpoint.settings());
    let (torn, whole) = (fail_on(&cluster, &node), fail_on(&cluster, &node));
    node.stop_agent("KILL");
    let files = node.run(&format!("grep -rlF '\"{}\"' {}", torn.id, Node::STATE_DIR));
    files.lines().for_each(|file| drop(node.run(&format!("truncate -s 300 {file}"))));
    endpoint.turn(Mood::Taking);
    node.start_agent();
    assert_arrives(&endpoint, &whole);
    let names: Vec<_> = files.lines().filter_map(|file| file.rsplit('/').next()?.split('.').next()).collect();
    eventually("the log to name the torn file", || {
        names.iter().any(|name| node.agent_log().contains(name)).then_some(())
    });
}

#[test]
fn a_record_is_delivered_though_the_spool_disk_is_full_or_read_only() {
    let cluster = shared_cluster!();
    let disk = Node::STATE_DIR;
    for damage in [
        format!("! cat /dev/zero >{disk}/ballast"),
        format!("mount --bind {disk} {disk}; mount -o remount,bind,ro {disk}"),
    ] {
        let node = cluster.spare_node();
        node.run(&format!("mkdir -p {disk}; mount -t tmpfs -o size=256K,mode=700 spool {disk}"));
        node.start_agent();
        node.run(&damage);
        assert_verdict(&fail_on(&cluster, &node).record(), Cause::SegmentationFault, 1);
        // An agent must also start on such a disk.
        node.stop_agent("TERM");
        node.start_agent();
        assert_verdict(&fail_on(&cluster, &node).record(), Cause::SegmentationFault, 1);
    }
}

#[test]
fn the_spool_is_bounded_and_says_what_it_dropped() {
    let cluster = shared_cluster!();
    let endpoint = Endpoint::new(Mood::Down);
    let node = monitored_node(&cluster, &format!("{}agent: {{spool_limit: 128K}}", endpoint.settings()));
    // Each of these records is made large by its ranks.
    let script = "for n in {1..12}; do firstfault ranks 40 'exec load segv' 2>/dev/null; done";
    cluster.submit(job_on(&node, script)).wait();
    let last = fail_on(&cluster, &node);
    assert!(node.agent_log().contains("dropped"), "{}", node.agent_log());
    let used = node.run(&format!("find {}/spool -type f -exec cat {{}} + | wc -c", Node::STATE_DIR));
    assert!(used.trim().parse::<u64>().unwrap() <= 128 << 10, "{used}");
    endpoint.turn(Mood::Taking);
    assert_arrives(&endpoint, &last);
}

#[test]
fn a_job_gets_its_report_and_status_though_its_agent_is_killed_or_frozen_under_it() {
    let cluster = shared_cluster!();
    for signal in ["KILL", "STOP"] {
        let node = monitored_node(&cluster, "prefix: {wait: 2s}");
        let script = "firstfault mpirun.openmpi --bind-to none faults-ompi4 wait-segv 1; echo status $?";
        let job = cluster.submit(job_on(&node, script));
        job.truth();
        node.run(&format!("kill -s {signal} {}", node.agent_pid()));
        job.go();
        let output = job.wait().output();
        assert!(output.contains(" rank 1 on ") && output.ends_with("status 139\n"), "after {signal}");
        assert!(node.run_as("alice", &format!("firstfault show {}", job.id)).contains("rank 1"));
    }
}
