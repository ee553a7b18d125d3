//! Today's collector, on the release's databases and among the release's agents.

use std::process::Command;

use firstfault_tests::standalone::{NODE_TOKEN, Postgres, Standalone, bare_failure, is_installed, request};
use firstfault_tests::{binaries, stdout_of};
use serde_json::{Value, json};

use super::{assert_holds, assert_readable, assert_whole, fixture, values};

/// The fixtures grow older, and must not expire.
fn collector(database: Option<&str>) -> Standalone {
    let settings = "collector: {keep_records: 36500d, incident_window: 36500d}";
    Standalone::plan(&binaries().join("firstfault-collector"), database, settings)
}

fn assert_has_the_releases_records(collector: &Standalone) {
    for then in values("records.jsonl") {
        let (id, job) = (then["id"].as_str().unwrap(), then["job"]["id"].as_str().unwrap());
        assert_whole(&collector.get(&format!("/api/v1/records/{id}")).json(), &then);
        let listed = collector.get(&format!("/api/v1/records?job={job}")).list("records");
        let expected =
            json!([{"id": id, "job": then["job"], "verdict": {"cause": then["verdict"]["cause"]}}]);
        assert_holds(&json!(listed), &expected, "the list");
        collector.get(&format!("/records/{id}"));
    }
}

fn assert_opens_whole(mut collector: Standalone) {
    collector.restart();
    assert_has_the_releases_records(&collector);
    let states: Vec<_> = collector.incidents("failures").iter().map(|one| one["state"].clone()).collect();
    assert_eq!(states, ["acknowledged", "open", "open"]);
    let hosts: Vec<_> =
        collector.get("/api/v1/nodes").list("nodes").iter().map(|one| one["host"].clone()).collect();
    assert_eq!(hosts, ["n1", "n2", "n3"]);
    collector.get("/");

    collector.post(&bare_failure("new", "carol", "n2"));
    collector.await_incidents("failures", &[1, 1, 1, 1]);
    collector.restart();
    assert_eq!(collector.ids("").len(), 4);
}

#[test]
fn the_releases_sqlite_database_opens_whole_and_takes_new_records() {
    if is_installed("sqlite3") {
        let collector = collector(None);
        let read = format!(".read '{}'", fixture("sqlite.sql").display());
        stdout_of(Command::new("sqlite3").arg("-bail").arg(collector.file("records.db")).arg(read));
        assert_opens_whole(collector);
    }
}

#[test]
fn the_releases_postgresql_database_opens_whole_and_takes_new_records() {
    let Some(postgres) = Postgres::start() else { return };
    let url = postgres.database();
    stdout_of(
        Command::new("psql").args([&url, "--set=ON_ERROR_STOP=1", "-f"]).arg(fixture("postgresql.sql")),
    );
    assert_opens_whole(collector(Some(&url)));
}

#[test]
fn the_releases_export_imports_whole() {
    let mut collector = collector(None);
    collector.restart();
    stdout_of(collector.command().arg("import").arg(fixture("records.jsonl")));
    assert_has_the_releases_records(&collector);
}

#[test]
fn the_releases_agents_get_answers_that_they_can_read() {
    let mut collector = collector(None);
    collector.restart();
    let bearer = format!("Bearer {NODE_TOKEN}");
    for sent in values("agent-requests.jsonl") {
        let (method, path) = (sent["method"].as_str().unwrap(), sent["path"].as_str().unwrap());
        let headers = sent["headers"].as_object().unwrap().iter();
        let mut headers: Vec<_> = headers.map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
        headers.push(("authorization", &bearer));
        let url = format!("{}{path}", collector.url);
        let answer = request(method, &url, &headers, sent["body"].to_string().as_bytes()).unwrap();
        assert!((200..300).contains(&answer.status), "{method} {path}: {answer:?}");
        match method {
            "PUT" => {
                let reply = answer.json();
                assert!(["received_us", "answered_us"].iter().all(|time| reply[time].as_i64() > Some(0)));
                assert_eq!((&reply["failed"], &reply["warned"]), (&sent["failed"], &json!([])), "{path}");
            }
            "GET" => {
                assert_readable(&answer.json());
                assert_whole(&answer.json(), &values("records.jsonl")[0]);
                assert_eq!(answer.json()["complete"], Value::Bool(true));
            }
            _ => {}
        }
    }
    assert_eq!(collector.ids("").len(), 1);
}
