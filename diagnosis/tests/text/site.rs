//! A site's own patterns and advice.

use firstfault_diagnosis::scan::Scanner;
use firstfault_diagnosis::site::Site;
use firstfault_record::{Cause, Owner, Record};
use serde_json::json;

use crate::{CRASH, conclude, saved};

/// The record as a collector without the site's settings would conclude it.
fn explain_at_site(log: &str) -> Record {
    let site: Site = serde_json::from_value(json!({
        "messages": [
            { "name": "licence", "contains": "licence checkout failed", "regex": "rank {rank}: licence checkout failed for {word}",
              "cause": "launch_failure", "says": "got no licence for {what}", "advice": "ask for licences with -L", "owner": "admin" },
            { "name": "self-test", "contains": "self-test: provoking", "regex": "self-test: provoking{gap}self-test passed",
              "cause": "unknown", "weight": "quote" },
        ],
        "advice": { "any": "write to the service desk", "segmentation_fault": "load the debugger's module",
            "site.licence": "licences are freed at midnight", "stack_overflow": "raise the stack's limit" },
    }))
    .unwrap();
    let mut scanner = Scanner::new(&site);
    scanner.feed(0, log.as_bytes());
    let sent = serde_json::to_string(&saved(scanner.snapshot())).unwrap();
    conclude([serde_json::from_str(&sent).unwrap()])
}

#[test]
fn a_sites_message_gives_its_cause_words_owner_and_advice() {
    let verdict = explain_at_site(
        "rank 3: Licence checkout\nfailed for solver_pro\nsrun: error: n2: task 3: Exited with exit code 1",
    )
    .verdict;
    assert_eq!((verdict.cause, verdict.owner), (Cause::LaunchFailure, Owner::Admin));
    assert_eq!(verdict.summary, "rank 3 on n2 got no licence for solver_pro");
    assert_eq!(
        verdict.advice,
        ["ask for licences with -L", "licences are freed at midnight", "write to the service desk"]
    );
}

#[test]
fn a_sites_advice_follows_the_built_in_one_and_only_after_a_failure() {
    assert_eq!(
        explain_at_site(CRASH).verdict.advice[1..],
        ["load the debugger's module", "write to the service desk"]
    );
    assert!(explain_at_site("all well\n").verdict.advice.is_empty());
}

#[test]
fn a_site_can_silence_text_that_only_looks_like_a_failure() {
    assert_eq!(
        explain_at_site(&format!("self-test: provoking a crash\n{CRASH}self-test passed\n")).verdict.cause,
        Cause::None
    );
}
