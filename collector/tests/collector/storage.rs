//! Migrations, retention, export and import.

use std::fs;

use firstfault_tests::standalone::{ADMIN_TOKEN, NODE_TOKEN, Simulated, Standalone, bare_failure, now_us};
use firstfault_tests::{eventually, stdout_of};
use serde_json::{Value, json};

use crate::hook::Hook;
use crate::{Store, program};

on_both_stores!(
    a_backup_restores_records_nodes_and_incidents_without_alerts,
    fields_of_a_later_release_come_back_at_any_depth,
    old_records_are_deleted_and_a_backup_keeps_their_totals
);

fn backup(collector: &Standalone) -> String {
    stdout_of(collector.command().arg("export"))
}

/// All that an admin can list.
fn state(collector: &Standalone) -> [Value; 5] {
    ["records?kind=all", "records?incident=5", "nodes", "incidents", "incidents?state=resolved"]
        .map(|route| collector.get(&format!("/api/v1/{route}")).json())
}

fn a_backup_restores_records_nodes_and_incidents_without_alerts(store: &Store) {
    let source = Store::Sqlite.collector("");
    let event = json!({ "at_us": now_us(), "severe": true, "text": "mce: uncorrected error" });
    for host in ["m1", "m2", "m3"] {
        source.heartbeat(
            host,
            &json!({ "interval_ms": 600_000, "launches_seen": 3, "machine_events": [event] }),
        );
    }
    source.heartbeat("m4", &json!({ "interval_ms": 100, "launches": ["hanging"] }));
    source.await_incidents("silent_agent", &[1]);
    source.post(&bare_failure("bare", "alice", "n1"));
    source.await_incidents("failures", &[1]);
    Simulated::new("whole", 3, 2).reports().for_each(|report| source.post(&report));
    source.post(&Simulated::new("part", 3, 2).report(0));
    for step in ["3/resolve", "5/acknowledge"] {
        source.ask("POST", &format!("/api/v1/incidents/{step}"), ADMIN_TOKEN, b"").ok();
    }
    // Old incidents are deleted, which leaves gaps among the ids.
    rusqlite::Connection::open(source.file("records.db"))
        .unwrap()
        .execute_batch("DELETE FROM incidents WHERE number = 1")
        .unwrap();
    let export = eventually("all to be counted", || {
        let is_settled = |export: &String| export.matches(r#""settled":"#).count() == 3;
        source.ids("kind=all");
        Some(backup(&source)).filter(is_settled).filter(|export| *export == backup(&source))
    });
    assert_eq!(stdout_of(source.command().args(["export", "--records-only"])).lines().count(), 3);

    let hook = Hook::start();
    let target = store.collector(&hook.settings("webhook", ""));
    let bad_lines = r#"{"torn
{"table": "node_work", "rows": [["x"]]}"#;
    fs::write(target.file("old.jsonl"), format!("{bad_lines}\n{export}\n{export}")).unwrap();
    let output = target.command().args(["import", "old.jsonl"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.starts_with("old.jsonl:1: not a record") && said.contains("passed over 2 bad lines"),
        "{said}"
    );
    assert!(!output.status.success());
    assert_eq!(backup(&target), export);
    assert_eq!(state(&target), state(&source));
    target.post(&bare_failure("new", "bob", "n2"));
    assert_eq!(hook.await_alert("new").len(), 1);
    target.heartbeat("m4", &json!({ "interval_ms": 600_000 }));
    target.await_incidents("silent_agent", &[]);
}

fn fields_of_a_later_release_come_back_at_any_depth(store: &Store) {
    /// Adds a field to every object.
    fn extend(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(extend),
            Value::Object(fields) => {
                fields.values_mut().for_each(extend);
                fields.insert("later".into(), json!({ "a": [1.5, "\n\0"] }));
            }
            _ => {}
        }
    }
    let (source, target) = (store.collector(""), store.collector(""));
    let (mut observed, mut bare) =
        (json!(Simulated::new("observed", 1, 2).report(0)), bare_failure("bare", "alice", "n1"));
    for record in [&mut observed, &mut bare] {
        extend(record);
        source.ask("POST", "/api/v1/records", NODE_TOKEN, format!("{record:#}").as_bytes()).ok();
    }
    fs::write(target.file("backup"), backup(&source)).unwrap();
    stdout_of(target.command().args(["import", "backup"]));
    for collector in [source, target] {
        assert_eq!(collector.get("/api/v1/records/observed").json()["observers"], observed["observers"]);
        let served = collector.get("/api/v1/records/bare").json();
        assert_eq!([&served["later"], &served["verdict"]["origin"]["later"]], [&bare["later"]; 2]);
    }
}

fn old_records_are_deleted_and_a_backup_keeps_their_totals(store: &Store) {
    let collector = store.collector("collector: {keep_records: 3s}");
    collector.post(&Simulated::new("old", 1, 2).report(0));
    eventually("it to go", || {
        (collector.ask("GET", "/api/v1/records/old", ADMIN_TOKEN, b"").status == 404).then_some(())
    });
    assert!(collector.ids("kind=all").is_empty());
    let target = store.collector("");
    fs::write(target.file("backup"), backup(&collector)).unwrap();
    stdout_of(target.command().args(["import", "backup"]));
    let totals = |collector: &Standalone| collector.get("/api/v1/usage?by=user&format=csv").text;
    assert!(totals(&target).contains("alice") && totals(&target) == totals(&collector));
}

/// A collector whose database is the first format's fixture, with `more` run on it.
fn of_first_format(more: &str) -> Standalone {
    let collector =
        Standalone::plan(program(), None, "collector: {keep_records: 36500d, incident_window: 36500d}");
    let database = rusqlite::Connection::open(collector.file("records.db")).unwrap();
    database.execute_batch(&format!("{}{more}", include_str!("../fixtures/first-format.sql"))).unwrap();
    collector
}

#[test]
fn a_database_of_the_first_format_opens_and_takes_new_records() {
    let mut collector = of_first_format("");
    collector.restart();
    assert_eq!(collector.ids("job=4182"), ["observed"]);
    let record = collector.get("/api/v1/records/observed").json();
    assert_eq!(
        (record["verdict"]["cause"].as_str(), record["ranks"].as_array().unwrap().len()),
        (Some("out_of_memory"), 2)
    );
    assert_eq!(collector.get("/api/v1/nodes").list("nodes")[0]["host"], "n1");
    collector.post(&bare_failure("new", "bob", "n2"));
    collector.await_incidents("failures", &[1, 2]);
}

#[test]
fn a_database_of_a_later_format_is_refused() {
    let output = of_first_format("INSERT INTO migrations VALUES (998), (999);")
        .command()
        .arg("export")
        .output()
        .unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("upgrade firstfault")
    );
}
