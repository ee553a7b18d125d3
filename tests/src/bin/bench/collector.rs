//! How many reports the collector takes in a second, and how fast its pages are when it is full.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use firstfault_record::Cause;
use firstfault_tests::eventually;
use firstfault_tests::standalone::{Simulated, Standalone, bare_failure, now_us};

use crate::pairs::median;
use crate::simulation::{Agent, RANKS_PER_NODE, json, plan, start};
use crate::table::row;

const ROUNDS: usize = 5;
const REPORTS: usize = 12_800;
/// Agents that are posting at any one time.
const CONNECTIONS: usize = 128;
const RECORDS: i64 = 1_000_000;

pub fn reports() {
    throughput(16, "launches of 16 nodes");
    throughput(1, "each a launch of its own");
}

/// The clock stops when every report is not only acknowledged but concluded and listed.
fn throughput(nodes: u32, shape: &str) {
    let templates: Vec<String> =
        Simulated::new("launch-id", nodes, RANKS_PER_NODE).reports().map(json).collect();
    let request = |index: usize| {
        let id = (index / templates.len()).to_string();
        Agent::request(&templates[index % templates.len()].replace("launch-id", &id))
    };
    let requests: Vec<String> = (0..REPORTS).map(request).collect();
    let round = |_| {
        let collector = start();
        let mut agents: Vec<Agent> = (0..CONNECTIONS).map(|_| Agent::connect(&collector)).collect();
        let began = Instant::now();
        for (index, request) in requests.iter().enumerate() {
            if index >= CONNECTIONS {
                agents[index % CONNECTIONS].await_receipt();
            }
            agents[index % CONNECTIONS].send(request);
        }
        agents.iter_mut().for_each(Agent::await_receipt);
        let durable = REPORTS as f64 / began.elapsed().as_secs_f64();
        while !collector.get("/metrics").text.contains("\nfirstfault_pending_records 0\n") {
            collector.get("/api/v1/records?limit=1");
        }
        (durable, REPORTS as f64 / began.elapsed().as_secs_f64())
    };
    let (durable, concluded) = (0..3).map(round).unzip();
    let (durable, concluded) = (median(durable), median(concluded));
    let what = format!("Durable node reports of {} KiB, {shape}", templates[0].len() / 1024);
    row(
        &what,
        &format!("{durable:.0} a second ({concluded:.0} with their verdicts)"),
        "2,000 a second",
        durable >= 2000.0,
    );
}

/// Imports the records of 200 users in 40 accounts on 2,000 nodes, evenly over `days`.
fn fill(mut import: Command, days: i64) {
    let mut import =
        import.args(["import", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().expect("an import");
    let mut input = BufWriter::new(import.stdin.take().expect("a pipe"));
    let (step_us, mut random) = (days * 86_400_000_000 / RECORDS, fastrand::Rng::with_seed(1));
    let first_us = now_us() - RECORDS * step_us;
    for index in 0..RECORDS {
        let (user, at_us) = (random.u32(..200), first_us + index * step_us);
        let mut record =
            bare_failure(&index.to_string(), &format!("u{user}"), &format!("n{}", random.u32(..2000)));
        record["verdict"]["cause"] = Cause::ALL[random.usize(..20)].as_str().into();
        (record["verdict"]["at_us"], record["started_us"]) = (at_us.into(), (at_us - 3_600_000_000).into());
        record["job"]["account"] = format!("a{}", user % 40).into();
        record["job"]["partition"] = format!("p{}", index % 5).into();
        record["launch"]["program"] = format!("solver{}", index % 500).into();
        writeln!(input, "{record}").expect("a line");
    }
    drop(input);
    assert!(import.wait().expect("its end").success());
}

/// A collector that is still busy grouping a million records of the last `days`.
fn full_collector(days: i64) -> Standalone {
    let mut collector = plan();
    fill(collector.command(), days);
    collector.restart();
    eventually("a full feed", || (collector.incidents("failures").len() == 50).then_some(()));
    collector
}

/// The median time of a request, in milliseconds.
fn time(collector: &Standalone, path: &str) -> f64 {
    let once = |_| {
        let began = Instant::now();
        collector.get(path);
        began.elapsed().as_secs_f64() * 1000.0
    };
    median((0..ROUNDS).map(once).collect())
}

pub fn usage() {
    let collector = full_collector(400);
    let times = ["cause", "user", "account", "program", "partition", "node", "cluster"]
        .map(|by| (time(&collector, &format!("/api/v1/usage?by={by}&since=375d&until=10d&format=csv")), by));
    let (slowest, by) = times.iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("some tables");
    let measured = format!("the slowest of {} tables {slowest:.0} ms (by {by})", times.len());
    row("A year's totals with a million records", &measured, "under 1 s", *slowest < 1000.0);
}

pub fn pages() {
    let collector = full_collector(80);
    let pages = [
        "/",
        "/feed.atom",
        "/records",
        "/records?cause=abort",
        "/records?user=u7",
        "/records?node=n7",
        "/records?job=500000",
        "/records?since=41d&until=40d",
        "/records?user=u7&cause=abort",
        "/records?user=nobody&cause=abort",
        "/records?user=u7&cause=hardware_error",
        "/records?kind=warning",
        "/records?text=no+record+says+this",
        "/records?user=u7&text=no+record+says+this",
        "/records?cause=abort&text=no+record+says+this",
        "/records?account=a7",
        "/records?text=crashed",
        "/records/500000",
        "/jobs?id=500000.batch",
        "/incidents",
        "/incidents/1",
        "/incidents?state=resolved",
        "/nodes/n7",
        "/overview?days=1",
        "/overview?days=90",
        "/overview?by=node&since=70d&until=10d",
    ];
    let times = pages.map(|page| (time(&collector, page), page));
    let (slowest, page) = times.iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("some pages");
    let measured = format!(
        "the feed {:.0} ms; the slowest of {} pages {slowest:.0} ms (`{page}`)",
        times[0].0,
        pages.len()
    );
    row("Feed pages with a million records", &measured, "under 100 ms", *slowest < 100.0);
}
