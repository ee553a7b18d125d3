//! Asking a running job's nodes for stacks, through their heartbeats.

use std::thread;

use firstfault_tests::standalone::{ADMIN_TOKEN, NODE_TOKEN, Standalone, request};
use serde_json::{Value, json};

use crate::{Store, program};

const LAUNCH: &str = "1000-a";

/// Sends a heartbeat that lists job 7, and gives the questions in its answer.
fn beat(collector: &Standalone, host: &str, fields: Value) -> Vec<Value> {
    let mut heartbeat = json!({ "interval_ms": 600_000, "jobs": [{ "launch": LAUNCH, "job": "7" }] });
    heartbeat.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let path = format!("/api/v1/nodes/{host}");
    collector.ask("PUT", &path, NODE_TOKEN, heartbeat.to_string().as_bytes()).ok().list("questions")
}

#[test]
fn a_question_reaches_a_node_of_another_collector_and_its_answer_comes_back() {
    let Some(store) = Store::postgres() else { return };
    let database = store.database();
    let [asked, other] = [(); 2].map(|()| Standalone::start(program(), database.as_deref(), ""));
    beat(&other, "n1", json!({}));
    thread::scope(|scope| {
        let answer =
            scope.spawn(|| asked.ask("POST", "/api/v1/jobs/7/stacks?wait_ms=120000", ADMIN_TOKEN, b""));
        let question = beat(&other, "n1", json!({ "wait_ms": 600_000 })).remove(0);
        assert_eq!((&question["launch"], &question["reason"]), (&json!(LAUNCH), &json!("request")));
        assert!(beat(&other, "n1", json!({ "last_question": question["number"] })).is_empty());
        let observer = json!({ "id": "n1", "kind": "agent", "host": "n1", "stacks": { "question": question["number"] } });
        other.post(&json!({ "schema": 1, "id": LAUNCH, "observers": [observer] }));
        let answer = answer.join().unwrap().ok().json();
        assert_eq!((&answer["records"][0]["id"], &answer["silent_hosts"]), (&json!(LAUNCH), &json!([])));
    });
    assert!(asked.ids("").is_empty());
}

#[test]
fn only_the_owner_and_the_admin_can_ask() {
    let collector = Store::Sqlite.collector("");
    beat(&collector, "n1", json!({}));
    let ask = |uid: &str| {
        let headers = [("authorization", &*format!("Bearer {NODE_TOKEN}")), ("firstfault-uid", uid)];
        request("POST", &format!("{}/api/v1/jobs/7/stacks?wait_ms=0", collector.url), &headers, b"")
            .unwrap()
            .ok()
    };
    assert_eq!(collector.ask("POST", "/api/v1/jobs/7/stacks", NODE_TOKEN, b"").status, 403);
    assert_eq!(ask("100").json(), json!({ "question": 0, "records": [], "silent_hosts": [] }));
    assert!(beat(&collector, "n1", json!({})).is_empty());
    assert_eq!(ask("1000").list("silent_hosts"), ["n1"]);
}

#[test]
fn a_stalled_node_has_the_others_asked() {
    let collector = Store::Sqlite.collector("");
    beat(&collector, "n1", json!({ "asking": [{ "launch": LAUNCH, "reason": "stall" }] }));
    assert_eq!(beat(&collector, "n2", json!({ "wait_ms": 600_000 }))[0]["reason"], "stall");
}
