//! Searches take what people paste, and addresses what people type.

use firstfault_tests::standalone::{ADMIN_TOKEN, Simulated, bare_failure, request};
use serde_json::json;

use crate::Store;

on_both_stores!(a_search_takes_pasted_ids_text_and_dates);

fn a_search_takes_pasted_ids_text_and_dates(store: &Store) {
    let collector = store.collector("");
    let jobs = [
        ("plain", json!({ "id": "4182", "cluster": "east" })),
        ("task", json!({ "id": "4190", "array_job": "4183", "array_task": 7, "account": "physics" })),
        ("pbs", json!({ "id": "7300" })),
        ("sge4", json!({ "id": "2", "array_task": 4 })),
        ("sge5", json!({ "id": "2", "array_task": 5 })),
    ];
    for (id, job) in jobs {
        let mut record = bare_failure(id, "alice", "n1");
        record["job"] = job;
        if id == "pbs" {
            let quoted = format!("{}\n  KeyError: 'mesh_file'", "Traceback ".repeat(60));
            record["verdict"]["evidence"] = json!([{ "text": "exit code 1" }, { "text": quoted }]);
            record["verdict"]["at_us"] = 1_772_366_400_000_000_i64.into();
        }
        collector.post(&record);
    }
    let ids = |name: &str, value: &str| collector.ids(&serde_urlencoded::to_string([(name, value)]).unwrap());
    for (pasted, found) in [
        ("4182.0", "plain"),
        ("4182.batch", "plain"),
        (" #4182 ", "plain"),
        ("4183_7", "task"),
        ("4183_7.0", "task"),
        ("4190.0", "task"),
        ("7300.pbs01", "pbs"),
        ("2.4", "sge4"),
        ("sge5", "sge5"),
    ] {
        assert_eq!(ids("job", pasted), [found], "{pasted}");
    }
    assert_eq!(ids("text", "traceback keyerror:\r\n'mesh_file'"), ["pbs"]);
    assert_eq!(
        (ids("cluster", "east"), ids("account", "physics")),
        (vec!["plain".into()], vec!["task".into()])
    );
    // Its fault was at noon in Greenwich, which is that day in nearly every zone.
    assert_eq!(collector.ids("since=2026-03-01&until=2026-03-01"), ["pbs"]);
    assert_eq!(collector.ids("since=yesterday&until=today").len(), 4);
    assert_eq!(ids("until", "now").len(), 5);
}

#[test]
fn a_trailing_slash_is_forgiven_and_an_unknown_parameter_is_not() {
    let collector = Store::Sqlite.collector("");
    collector.post(&Simulated::new("leak", 2, 1).report(0));
    collector.await_incidents("failures", &[1]);
    let pages = "/records /records/leak /jobs /nodes /nodes/n2 /incidents /incidents/1 /overview /feed.atom";
    let routes = "/api/v1/records /api/v1/records/leak /api/v1/nodes /api/v1/incidents/1 /api/v1/usage";
    for path in pages.split(' ').chain(routes.split(' ')).chain(["/"]) {
        let refused = collector.ask("GET", &format!("{path}?colour=red"), ADMIN_TOKEN, b"");
        assert!(refused.status == 400 && refused.text.contains("colour"), "{path}: {refused:?}");
    }
    let moved = collector.ask("GET", "/records/?user=alice", ADMIN_TOKEN, b"");
    assert_eq!((moved.status, moved.headers["location"].to_str().unwrap()), (308, "/records?user=alice"));
    let elsewhere =
        request("GET", &format!("{}//lab.test/", collector.url), &[("Accept", "text/html")], b"").unwrap();
    assert!(elsewhere.status == 404 && elsewhere.text.contains("<h1>"), "{elsewhere:?}");
}
