//! A suspect node's incident stays true as its evidence changes, and as admins act.

use firstfault_tests::eventually;
use firstfault_tests::standalone::{ADMIN_TOKEN, Answer, Standalone, bare_failure, now_us};
use serde_json::{Value, json};

use crate::Store;
use crate::hook::Hook;

on_both_stores!(
    resolving_a_buggy_programs_failures_does_not_make_a_node_suspect,
    a_suspicion_follows_its_evidence_and_ends_when_that_is_withdrawn,
    resolving_can_be_undone_and_receivers_hear_of_it,
);

fn step(collector: &Standalone, incident: &Value, step: &str) -> Answer {
    collector.ask("POST", &format!("/api/v1/incidents/{}/{step}", incident["id"]), ADMIN_TOKEN, b"")
}

fn beat(collector: &Standalone, hosts: usize) {
    for node in 1..=hosts {
        collector.heartbeat(&format!("n{node}"), &json!({ "interval_ms": 600_000, "launches_seen": 100 }));
    }
}

/// A heartbeat with a severe machine check, from an agent that has seen no job.
pub fn machine_check(collector: &Standalone, host: &str) {
    let event =
        json!({ "at_us": now_us(), "severe": true, "text": format!("mce: uncorrected error on {host}") });
    collector.heartbeat(host, &json!({ "host": host, "interval_ms": 600_000, "machine_events": [event] }));
}

fn await_suspect(collector: &Standalone, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || collector.incidents("suspect_node").into_iter().find(&fits))
}

fn resolving_a_buggy_programs_failures_does_not_make_a_node_suspect(store: &Store) {
    let collector = store.collector("");
    beat(&collector, 40);
    let fail = |user: &str, host: &str| collector.post(&bare_failure(&format!("{user}-{host}"), user, host));
    let buggy = ["alice", "bob", "frank"];
    for (user, place) in buggy.iter().zip(1..) {
        (0..3).for_each(|node| fail(user, &format!("n{place}{node}")));
    }
    for incident in collector.await_incidents("failures", &[3, 3, 3]) {
        step(&collector, &incident, "resolve").ok();
    }
    buggy.iter().for_each(|user| fail(user, "n7"));
    // When this later, truly bad node is suspect, n7 has been judged too: nodes are flagged in order.
    ["carol", "dave", "erin"].iter().for_each(|user| fail(user, "n9"));
    await_suspect(&collector, "n9", |suspect| suspect["node"] == "n9");
    assert_eq!(collector.incidents("suspect_node").len(), 1);
}

fn a_suspicion_follows_its_evidence_and_ends_when_that_is_withdrawn(store: &Store) {
    let collector = store.collector("");
    beat(&collector, 10);
    let mut records = ["alice", "bob", "carol"].map(|user| bare_failure(user, user, "n2"));
    records[..2].iter().for_each(|record| collector.post(record));
    collector.await_incidents("suspect_node", &[2]);
    collector.post(&records[2]);
    let suspect = collector.await_incidents("suspect_node", &[3]).remove(0);
    assert!(suspect["title"].as_str().unwrap().contains("of 3 users"), "{suspect}");

    records[0]["verdict"]["summary"] = "rank 5 crashed".into();
    records[1]["verdict"]["cause"] = "none".into();
    records[..2].iter().for_each(|record| collector.post(record));
    let corrected =
        |suspect: &Value| suspect["count"] == 2 && suspect["evidence"].to_string().contains("rank 5 crashed");
    let suspect = await_suspect(&collector, "the correction", corrected);
    assert_eq!(suspect["users"], json!(["alice", "carol"]));
    assert!(suspect["title"].as_str().unwrap().contains("of 2 users"), "{suspect}");
    collector.await_incidents("failures", &[1, 1]);

    records[2]["verdict"]["origin"]["host"] = "n3".into();
    collector.post(&records[2]);
    collector.await_incidents("suspect_node", &[]);
}

#[test]
fn a_suspect_gets_its_drain_command_once_the_scheduler_is_known_and_stays_suspect_through_silences() {
    let collector = Store::Sqlite.collector("");
    machine_check(&collector, "GPU7");
    assert_eq!(collector.incidents("suspect_node")[0]["drain_command"], Value::Null);
    collector.heartbeat("n1", &json!({ "interval_ms": 600_000, "scheduler": "pbs" }));
    await_suspect(&collector, "the command", |suspect| suspect["drain_command"] == "pbsnodes -o GPU7");

    // Real silences take most of a second each.
    let silence = r#"INSERT INTO incidents (kind, subject, state, last_us, resolved_us, body)
        VALUES ('silent_agent', 'gpu7', 'resolved', ?1, ?1, '{"kind": "silent_agent", "state": "resolved"}')"#;
    let database = rusqlite::Connection::open(collector.file("records.db")).unwrap();
    (0..25).for_each(|_| assert_eq!(database.execute(silence, [now_us()]), Ok(1)));
    let page = collector.get("/nodes/gpu7").text;
    assert!(page.contains("gpu7 is suspect") && page.contains("pbsnodes -o GPU7"), "{page}");
}

fn resolving_can_be_undone_and_receivers_hear_of_it(store: &Store) {
    let hook = Hook::start();
    let collector = store.collector(&hook.settings("webhook", ""));
    machine_check(&collector, "n1");
    let suspect = collector.incidents("suspect_node").remove(0);
    step(&collector, &suspect, "acknowledge").ok();
    for (sent, (name, state)) in
        (1..).zip([("resolve", "resolved"), ("reopen", "acknowledged"), ("resolve", "resolved")])
    {
        hook.await_posts(sent);
        assert_eq!(step(&collector, &suspect, name).ok().json()["state"], state);
        assert_eq!(hook.await_posts(sent + 1)[sent].body["alerts"][0]["resolved"], name == "resolve");
    }
    assert_eq!(
        collector.get("/api/v1/incidents?state=resolved").list("incidents")[0]["resolved_by"],
        "admin"
    );
    machine_check(&collector, "n1");
    let refused = step(&collector, &suspect, "reopen");
    assert!(refused.status == 409 && refused.text.contains("a later incident"), "{refused:?}");
}
