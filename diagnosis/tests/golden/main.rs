//! The verdict and the report of a real record of every fault in the matrix.
//!
//! Each file of `records/` holds what the observers of one job saw, and the fault that was injected.
//! `docs/testing.md` says how to accept a changed snapshot, and how to record the jobs again.

use std::fs;
use std::path::Path;

use firstfault_diagnosis::{conclude, report};
use firstfault_record::{Observer, Record};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
struct Recording {
    /// The right `cause`, and `rank` and `host` where they are scored. Null means that nobody is to blame.
    truth: Map<String, Value>,
    id: String,
    observers: Vec<Observer>,
}

struct Case {
    name: String,
    truth: Map<String, Value>,
    record: Record,
}

fn cases() -> Vec<Case> {
    let read = |path: &Path| {
        let Recording { truth, id, observers } = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let mut record = Record::new(id, observers);
        conclude(&mut record);
        Case { name: path.file_stem().unwrap().to_string_lossy().into_owned(), truth, record }
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/records");
    let mut cases: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect();
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(!cases.is_empty());
    cases
}

/// Runs `check` on every case, so that one failure does not hide the next.
fn check_each(check: impl Fn(&Case) + std::panic::RefUnwindSafe) {
    let failed = cases().into_iter().filter(|case| std::panic::catch_unwind(|| check(case)).is_err());
    assert_eq!(failed.map(|case| case.name).collect::<Vec<_>>(), [""; 0]);
}

/// One line for each field that says something, and for each item of a list.
fn outline(path: &str, value: &Value, lines: &mut String) {
    match value {
        Value::Null => {}
        Value::Object(fields) if !path.ends_with(']') => {
            fields.iter().for_each(|(name, value)| outline(&format!("{path}.{name}"), value, lines));
        }
        Value::Object(fields) => {
            let known: Map<_, _> = fields.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
            *lines += &format!("{path} = {}\n", Value::Object(known));
        }
        Value::Array(items) => items.iter().for_each(|item| outline(&format!("{path}[]"), item, lines)),
        _ => *lines += &format!("{path} = {value}\n"),
    }
}

/// No snapshot is involved, so accepting one cannot accept a wrong verdict.
#[test]
fn every_verdict_names_the_injected_cause_rank_and_host() {
    check_each(|case| {
        let verdict = &case.record.verdict;
        let said = json!({"cause": verdict.cause, "rank": verdict.origin.rank, "host": verdict.origin.host});
        for (field, right) in &case.truth {
            assert_eq!(&said[field], right, "the {field} of {}: {}", case.name, verdict.summary);
        }
    });
}

#[test]
fn verdicts_and_reports_are_as_they_were_accepted() {
    check_each(|case| {
        let mut text = report::text(&case.record, &report::Options::default()) + "\n";
        // Another crate of the workspace can turn on serde_json's `preserve_order`.
        let mut verdict = json!(case.record.verdict);
        verdict.sort_all_objects();
        outline("", &verdict, &mut text);
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(&*case.name, text);
        });
    });
}

#[test]
fn tickets_are_as_they_were_accepted() {
    check_each(|case| {
        if ["slurm-ompi4-segv", "slurm-hydra-oom", "slurm-srun-pmix-node-lost"].contains(&&*case.name) {
            let ticket = report::markdown(&case.record, &report::Options::default());
            insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
                insta::assert_snapshot!(format!("{}-ticket", case.name), ticket);
            });
        }
    });
}
