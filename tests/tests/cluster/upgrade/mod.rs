//! A cluster is upgraded node by node, so today's programs must read what the last release wrote, and
//! answer what it sends. `tests/fixtures/0.1.0` holds recordings of both.

mod collector;
mod node;

use std::path::PathBuf;

use firstfault_tests::repository;
use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/0.1.0").join(name)
}

/// The JSON values of a fixture, one after another.
fn values(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(fixture(name)).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

/// Asserts that `now` has all that `then` had. It may have more fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{path}.{name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            (0..now.len()).for_each(|at| assert_holds(&now[at], &then[at], &format!("{path}[{at}]")));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// Asserts that a record has lost none of its evidence and has the same first fault. Its prose may differ.
#[track_caller]
fn assert_whole(now: &Value, then: &Value) {
    for field in ["/id", "/job", "/launch", "/ranks", "/observers", "/verdict/cause", "/verdict/origin"] {
        assert_holds(now.pointer(field).expect(field), then.pointer(field).unwrap(), field);
    }
}

/// Asserts that the release could read this record.
#[track_caller]
fn assert_readable(record: &Value) {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:record", values("record.schema.json").remove(0)).unwrap();
    let schema = compiler.compile("urn:record", &mut schemas).unwrap();
    schemas.validate(record, schema).unwrap_or_else(|error| panic!("{error:#}"));
}
