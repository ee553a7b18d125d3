//! Holds the server to its OpenAPI document, and the published copy to the server.

use boon::{Compiler, Schemas};
use firstfault_tests::repository;
use firstfault_tests::standalone::{ADMIN_TOKEN, NODE_TOKEN, Simulated, bare_failure, request};
use serde_json::{Value, json};

use crate::hook::Hook;
use crate::{HOSTILE, Store};

/// Asserts that `value` fits the schema at `pointer`, and has no field that the schema leaves out.
#[track_caller]
fn assert_fits(document: &Value, pointer: &str, value: &Value) {
    let mut strict = document.clone();
    for schema in strict["components"]["schemas"].as_object_mut().into_iter().flat_map(|all| all.values_mut())
    {
        if schema.get("properties").is_some() {
            schema["additionalProperties"] = false.into();
        }
    }
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource("urn:document", strict).unwrap();
    let pointer = pointer.replace('{', "%7B").replace('}', "%7D");
    let schema = compiler.compile(&format!("urn:document#{pointer}"), &mut schemas).unwrap();
    schemas.validate(value, schema).unwrap_or_else(|error| panic!("{pointer}: {error:#}"));
}

#[test]
fn every_operation_answers_and_refuses_as_the_document_says() {
    let hook = Hook::start();
    let collector = Store::Sqlite.collector(&hook.settings("webhook", ""));
    // Both the record and its incident have the id 1.
    let launch = Simulated::new("1", 2, 2);
    collector.post(&launch.report(1));
    collector.heartbeat("n1", &json!({ "interval_ms": 600_000 }));
    let document = collector.get("/api/v1/openapi.json").json();
    let content = "content/application~1json/schema";
    assert_fits(
        &document,
        &format!("/webhooks/alerts/post/requestBody/{content}"),
        &hook.await_posts(1)[0].body,
    );

    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in
            operations.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
        {
            let pointer = format!("/paths/{}/{method}", path.replace('/', "~1"));
            let url = path
                .replace("{id}", "1")
                .replace("{host}", "n1")
                .replace("{step}", "acknowledge")
                .replace("events", "events?follow=false");
            let body = if path.ends_with("records") {
                json!(launch.report(0))
            } else {
                json!({ "interval_ms": 600_000 })
            };
            if operation.get("requestBody").is_some() {
                assert_fits(&document, &format!("{pointer}/requestBody/{content}"), &body);
            }
            let schemes = operation["security"].to_string();
            for (token, scheme) in [("", "null"), (NODE_TOKEN, "nodeToken"), (ADMIN_TOKEN, "adminToken")] {
                let answer = collector.ask(&method.to_uppercase(), &url, token, body.to_string().as_bytes());
                let lacks_uid =
                    token == NODE_TOKEN && operation["parameters"].to_string().contains("firstfault-uid");
                if schemes != "null" && (token.is_empty() || !schemes.contains(scheme) || lacks_uid) {
                    assert_eq!(answer.status, if token.is_empty() { 401 } else { 403 }, "{method} {path}");
                    assert_fits(&document, &format!("{pointer}/responses/default/{content}"), &answer.json());
                    continue;
                }
                let answer = answer.ok();
                let media_type = answer.headers["content-type"].to_str().unwrap().split(';').next().unwrap();
                assert!(
                    operation["responses"]["200"]["content"].get(media_type).is_some(),
                    "{method} {path}"
                );
                if media_type == "application/json" {
                    assert_fits(&document, &format!("{pointer}/responses/200/{content}"), &answer.json());
                }
            }
        }
    }
    let schema = collector.get("/api/v1/record.schema.json").json();
    assert_fits(&schema, "", &collector.get("/api/v1/records/1").json());
}

#[test]
fn the_published_document_is_the_servers() {
    let served = Store::Sqlite.collector("").get("/api/v1/openapi.json").json();
    let file = repository().join("docs/openapi.json");
    if std::env::var_os("FIRSTFAULT_BLESS").is_some() {
        std::fs::write(&file, format!("{served:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert!(published == served, "docs/openapi.json is out of date: run this test with FIRSTFAULT_BLESS=1");
}

#[test]
fn a_feed_reader_gets_well_formed_atom_with_a_password_or_with_the_feeds_key() {
    let collector = Store::Sqlite.collector("");
    let mut record = bare_failure("1", "alice", "n1");
    record["job"]["name"] = "\u{ffff}\u{1}<b>&".into();
    record["verdict"]["summary"] = HOSTILE.into();
    collector.post(&record);
    collector.await_incidents("failures", &[1]);

    let get = |url: String| request("GET", &url, &[], b"").unwrap();
    assert!(
        get(format!("{}/feed.atom", collector.url)).headers["www-authenticate"]
            .as_bytes()
            .starts_with(b"Basic")
    );
    let feed =
        get(format!("{}/feed.atom", collector.url.replace("//", &format!("//any:{ADMIN_TOKEN}@")))).ok().text;
    let page = collector.get("/").text;
    let key = page.split_once("/feed.atom").unwrap().1.split('"').next().unwrap();
    assert_eq!(get(format!("{}/feed.atom{key}", collector.url)).ok().text, feed);
    assert_eq!(get(format!("{}/feed.atom{key}x", collector.url)).status, 401);
    assert_eq!(get(format!("{}/api/v1/records{key}", collector.url)).status, 401);

    let feed = roxmltree::Document::parse(&feed).unwrap();
    let is = |name| move |node: &roxmltree::Node| node.has_tag_name(("http://www.w3.org/2005/Atom", name));
    let entry = feed.root_element().children().find(is("entry")).unwrap();
    for parent in [feed.root_element(), entry] {
        let text = |name| parent.children().find(is(name)).and_then(|node| node.text()).unwrap();
        assert!(
            text("id").starts_with("http")
                && text("updated").parse::<jiff::Timestamp>().is_ok()
                && !text("title").is_empty()
        );
    }
    assert!(
        entry
            .children()
            .find(is("content"))
            .unwrap()
            .text()
            .unwrap()
            .contains("<script>window.ran=1</script>")
    );
}
