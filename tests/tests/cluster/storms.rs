//! The agent under a flood of kernel events. The nodes share one kernel, so these tests run alone.

use std::fs;

use firstfault_record::{Cause, Coverage, Record, SourceKind};
use firstfault_tests::{PATIENCE, poll};

use crate::{SEGFAULT, assert_verdict, job_on, monitored_node};

fn lost_events(record: &Record) -> u64 {
    let sources = record.observers.iter().flat_map(|observer| &observer.sources);
    sources.filter(|source| source.coverage != Coverage::Full).map(|source| source.lost_events).sum()
}

#[test]
fn thirty_oom_kills_in_a_burst_are_all_recorded() {
    let cluster = whole_cluster!();
    let node = monitored_node(&cluster, "");
    // Without the adjustment the prefix would be larger than any one rank, and be killed first.
    let job = cluster.submit(job_on(
        &node,
        "firstfault ranks 30 'choom -n 1000 load mark up-$PMI_RANK await go take 200'",
    ));
    (0..30).for_each(|rank| job.await_file(&format!("up-{rank}")));
    job.go();
    let record = job.record();
    assert_eq!(record.verdict.cause, Cause::OutOfMemory);
    let kills = record.observers.iter().flat_map(|observer| &observer.oom_kills);
    let mut victims: Vec<_> = kills.filter_map(|kill| kill.rank).collect();
    victims.sort_unstable();
    assert_eq!(victims, Vec::from_iter(0..30));
}

#[test]
fn a_fault_is_found_amid_storms_of_forks_and_signals() {
    let cluster = whole_cluster!();
    let node = monitored_node(&cluster, "");
    let script =
        "firstfault ranks 1 'load mark started fork 10000 recover 100000 signal 100000'; echo status $?";
    let stormy = cluster.submit(job_on(&node, script));
    stormy.await_file("started");
    let failing = cluster.submit(job_on(&node, SEGFAULT));
    assert_verdict(&failing.record(), Cause::SegmentationFault, 1);
    assert_eq!((stormy.wait().output().as_str(), stormy.records()), ("status 0\n", vec![]));
}

#[test]
fn a_rank_that_crashes_in_its_own_storm_has_its_site_its_peak_and_a_word_on_what_was_missed() {
    let cluster = whole_cluster!();
    let node = monitored_node(&cluster, "");
    let rank = "exec load take 40 sleep 1 signal 5000 fork 4000 segv";
    let record = cluster.submit(job_on(&node, &format!("firstfault ranks 1 '{rank}'"))).record();
    assert_verdict(&record, Cause::SegmentationFault, 0);
    assert_eq!(record.verdict.origin.function.as_deref(), Some("segv"));
    assert!(record.ranks[0].peak_rss_bytes >= Some(40 << 20));
    let signals = record.observers.iter().flat_map(|observer| &observer.sources);
    assert!(signals.filter(|source| source.kind == SourceKind::Signals).all(|source| source.note.is_some()));
    assert!(!record.verdict.gaps.is_empty());
}

#[test]
fn events_that_the_agent_lost_are_counted_and_shown() {
    let cluster = whole_cluster!();
    let node = monitored_node(&cluster, "");
    let rank =
        "exec load sleep 2 mark started await go fork 5000 signal 200000 mark calm await again sleep 2 segv";
    let job = cluster.submit(job_on(&node, &format!("firstfault ranks 1 '{rank}'")));
    job.await_file("started");
    node.run(&format!("kill -STOP {}", node.agent_pid()));
    job.go();
    job.await_file("calm");
    node.run(&format!("kill -CONT {}", node.agent_pid()));
    fs::write(job.path("again"), "").unwrap();
    let record = job.record();
    assert_verdict(&record, Cause::SegmentationFault, 0);
    assert!(lost_events(&record) > 0);
    assert!(record.verdict.gaps.concat().contains("dropped"), "{:?}", record.verdict.gaps);
}

fn assert_no_leak(launches: u32, allowed_kib: u64) {
    let cluster = whole_cluster!();
    let node = monitored_node(&cluster, "");
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", node.agent_pid())).unwrap().count();
    let launch = |count: u32| {
        // A prefix whose command succeeds at once never calls the agent, so every fourth one lasts a while.
        let seconds = format!("for ((n = 0; n < {count}; n++)); do echo 0.$((n % 4 ? 0 : 2)); done");
        node.run_as(
            "alice",
            &format!("{seconds} | xargs -P8 -n1 firstfault env PMI_RANK=0 PMI_SIZE=1 sleep"),
        );
    };
    let idle = descriptors();
    // The first launches fill the bounded store of healthy launches' summaries, and bring the heap to its working size.
    launch(1000);
    let warm_kib = node.agent_anonymous_kib();
    launch(launches);
    let is_flat = || descriptors() <= idle + 4 && node.agent_anonymous_kib() <= warm_kib + allowed_kib;
    assert!(
        poll(PATIENCE / 4, || is_flat().then_some(())).is_some(),
        "from {warm_kib} KiB and {idle} descriptors to {} and {}",
        node.agent_anonymous_kib(),
        descriptors()
    );
}

#[test]
fn a_thousand_short_launches_leave_the_agents_memory_and_descriptors_flat() {
    assert_no_leak(1000, 384);
}

#[test]
#[ignore = "slow: tests/run --full"]
fn ten_thousand_short_launches_leave_the_agents_memory_and_descriptors_flat() {
    assert_no_leak(10_000, 1024);
}
