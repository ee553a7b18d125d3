//! Kills, outages and several collectors, with nothing lost and nothing sent twice.

use std::collections::BTreeSet;
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;
use std::thread;

use firstfault_tests::standalone::{NODE_TOKEN, Postgres, Simulated, Standalone, bare_failure, request};
use firstfault_tests::{PATIENCE, eventually};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::hook::Hook;
use crate::{Store, program};

on_both_stores!(a_kill_at_any_moment_loses_no_acknowledged_record_and_counts_none_twice);

fn try_post(url: &str, id: &str) -> Option<u16> {
    let (bearer, body) = (format!("Bearer {NODE_TOKEN}"), bare_failure(id, "alice", "n1").to_string());
    let answer =
        request("POST", &format!("{url}/api/v1/records"), &[("Authorization", &bearer)], body.as_bytes());
    answer.ok().map(|answer| answer.status)
}

fn a_kill_at_any_moment_loses_no_acknowledged_record_and_counts_none_twice(store: &Store) {
    let mut collector = store.collector("");
    let acknowledged = Mutex::new(BTreeSet::new());
    for round in 1..=5 {
        let (url, acknowledged) = (&collector.url.clone(), &acknowledged);
        let enough = acknowledged.lock().unwrap().len() + round * 7;
        thread::scope(|scope| {
            for client in 0..4 {
                let ids = (0..).map(move |post| format!("{round}-{client}-{post}"));
                let accepted = ids.take_while(move |id| try_post(url, id) == Some(200));
                scope.spawn(move || accepted.for_each(|id| _ = acknowledged.lock().unwrap().insert(id)));
            }
            eventually("some posts", || (acknowledged.lock().unwrap().len() >= enough).then_some(()));
            collector.kill();
        });
        collector.restart();
    }
    for id in acknowledged.into_inner().unwrap() {
        assert_eq!(eventually("the record to be listed", || collector.ids(&format!("job={id}")).pop()), id);
    }
    let stored =
        firstfault_tests::stdout_of(collector.command().args(["export", "--records-only"])).lines().count();
    collector.await_incidents("failures", &[stored as u64]);
}

#[test]
fn a_post_is_not_acknowledged_while_the_database_is_down_and_service_resumes_after() {
    let Some(mut postgres) = Postgres::start() else { return };
    let collector = Standalone::start(program(), Some(&postgres.database()), "");
    collector.post(&bare_failure("before", "alice", "n1"));
    postgres.stop();
    assert_eq!(try_post(&collector.url, "during"), Some(503));
    assert_eq!(collector.ask("GET", "/healthz", "", b"").status, 503);
    assert!(collector.get("/metrics").text.contains("firstfault_store_up 0"));
    postgres.restart();
    collector.post(&bare_failure("after", "alice", "n1"));
    assert_eq!(collector.ids(""), ["after", "before"]);
    collector.await_incidents("failures", &[2]);
}

#[test]
fn collectors_that_share_postgresql_act_as_one_and_send_no_alert_twice() {
    let Some(store) = Store::postgres() else { return };
    let (hook, database) = (Hook::start(), store.database());
    let start = || {
        Standalone::start(program(), database.as_deref(), &(hook.settings("webhook", "") + "  settle: 10m"))
    };
    let mut all =
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(start)).map(|starting| starting.join().unwrap()));

    let launch = Simulated::new("split", 4, 2);
    thread::scope(|scope| {
        let held =
            scope.spawn(|| all[2].heartbeat("n9", &json!({ "wait_ms": 600_000, "launches": ["split"] })));
        (0..4).for_each(|node| all[node as usize % 2].post(&launch.report(node)));
        assert_eq!(all[2].get("/api/v1/records/split").json()["complete"], true);
        assert_eq!(held.join().unwrap(), ["split"]);
    });
    hook.await_alert("split");
    eventually("the message to be noted", || {
        all[0].get("/metrics").text.contains("alerts{receiver=\"hook\"} 0").then_some(())
    });

    all[0].kill();
    for user in 0..30 {
        let record = bare_failure(&format!("r{user}"), &format!("u{user}"), &format!("n{user}"));
        all[1..].iter().for_each(|collector| collector.post(&record));
    }
    hook.await_alert("r29");
    all[1].post(&bare_failure("last", "bob", "n99"));
    let alerts = hook.await_alert("last");
    assert_eq!(alerts.len(), 32);
    assert!(alerts.iter().all(|alert| alert["repeats"] == 0));
}

#[test]
fn systemd_hears_that_it_is_ready_alive_and_stopping_and_held_requests_are_answered() {
    let mut collector = Standalone::plan(program(), None, "");
    let socket = UnixDatagram::bind(collector.file("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    collector.environment = vec![
        ("NOTIFY_SOCKET", collector.file("notify").display().to_string()),
        ("WATCHDOG_USEC", "3000000".into()),
    ];
    collector.restart();
    let hear = |wanted: &str| {
        let mut word = [0; 64];
        while socket.recv(&mut word).map(|length| &word[..length] != wanted.as_bytes()).unwrap() {}
    };
    hear("READY=1\n");
    hear("WATCHDOG=1\n");
    thread::scope(|scope| {
        let held = scope.spawn(|| collector.heartbeat("n1", &json!({ "wait_ms": 600_000 })));
        eventually("the heartbeat", || collector.get("/api/v1/nodes").list("nodes").pop());
        collector.server().signal(Signal::SIGTERM);
        hear("STOPPING=1\n");
        assert!(held.join().unwrap().is_empty());
    });
}
