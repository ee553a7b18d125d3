//! Totals of failures and lost time: through the API, as CSV and on the overview.

use std::collections::BTreeMap;

use firstfault_tests::eventually;
use firstfault_tests::standalone::{ADMIN_TOKEN, Browser, Standalone, bare_failure, now_us};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Store, program};

on_both_stores!(every_total_equals_a_sum_of_the_records, totals_outlive_their_records);

const HOUR_US: i64 = 3_600_000_000;
const DAY_US: i64 = 24 * HOUR_US;
const DIMENSIONS: [(&str, &str); 7] = [
    ("cause", "/verdict/cause"),
    ("user", "/job/user"),
    ("account", "/job/account"),
    ("program", "/launch/program"),
    ("partition", "/job/partition"),
    ("node", "/verdict/origin/host"),
    ("cluster", "/job/cluster"),
];

/// Failures, and core-, node- and GPU-seconds, by name.
type Sums = BTreeMap<Option<String>, [i64; 4]>;

/// A step that failed at `at_us` on some of the 100 nodes of its job, with 4 of the 16 cores of each.
fn step(id: usize, at_us: i64, random: &mut fastrand::Rng) -> Value {
    let mut name = |stem: &str, count| format!("{stem}{}", random.usize(..count));
    let mut record = bare_failure(&id.to_string(), &name("u", 5), &name("n", 9));
    for (field, stem) in [("account", "a"), ("partition", "p"), ("cluster", "c")] {
        record["job"][field] = Some(name(stem, 4)).filter(|name| name != "a0").into();
    }
    record["launch"] = json!({ "program": name("solver", 3) });
    let (nodes, hosts) = (random.usize(1..4), |count| (0..count).map(|node| format!("n{node}")).collect());
    (record["launch"]["hosts"], record["launch"]["cores"]) = (hosts(nodes), (4 * nodes).into());
    (record["job"]["hosts"], record["job"]["cores"], record["job"]["gpus"]) =
        (hosts(100), 1600.into(), 400.into());
    record["verdict"]["cause"] = ["abort", "out_of_memory", "time_limit"][random.usize(..3)].into();
    (record["verdict"]["at_us"], record["ended_us"]) = (at_us.into(), at_us.into());
    record["started_us"] = (at_us - random.i64(1..20_000) * 1_000_000).into();
    record
}

/// Posts a history of 100 days in which some verdicts changed or were withdrawn. Gives what stands.
fn history(collector: &Standalone) -> Vec<Value> {
    let (mut random, now_us) = (fastrand::Rng::with_seed(16), now_us());
    let mut records = BTreeMap::new();
    for round in 0..100 {
        let id = if round < 80 { round } else { random.usize(..80) };
        // Half an hour from any period's edge, so the time that the test takes moves none across.
        let hours = if round % 2 == 0 { random.i64(0..2400) } else { [0, 23, 24, 167, 168][round % 5] };
        let mut record = step(id, now_us - hours * HOUR_US - HOUR_US / 2, &mut random);
        if round >= 95 {
            record["verdict"]["cause"] = "none".into();
        }
        collector.post(&record);
        records.insert(id, record);
        if round == 79 {
            collector.ids("");
        }
    }
    records.into_values().filter(|record| record["verdict"]["cause"] != "none").collect()
}

fn expected(records: &[Value], pointer: &str, since_us: i64, until_us: i64) -> Sums {
    let mut sums = Sums::new();
    for record in records {
        let number = |pointer: &str| record.pointer(pointer).unwrap().as_i64().unwrap();
        if (since_us..until_us).contains(&number("/verdict/at_us")) {
            let seconds = (number("/ended_us") - number("/started_us")) / 1_000_000;
            let node_seconds = seconds * record["launch"]["hosts"].as_array().unwrap().len() as i64;
            let sum = sums.entry(record.pointer(pointer).unwrap().as_str().map(Into::into)).or_default();
            sum.iter_mut()
                .zip([1, 4 * node_seconds, node_seconds, node_seconds])
                .for_each(|(sum, more)| *sum += more);
        }
    }
    sums
}

fn figures(row: &Value) -> [i64; 4] {
    let seconds = |field: &str| (row[field].as_f64().unwrap() * 3600.0).round() as i64;
    [row["failures"].as_i64().unwrap(), seconds("core_hours"), seconds("node_hours"), seconds("gpu_hours")]
}

pub fn served(collector: &Standalone, query: &str) -> Sums {
    let table = collector.get(&format!("/api/v1/usage?{query}")).json();
    let rows = table["rows"].as_array().unwrap().iter();
    let sums: Sums = rows.map(|row| (row["name"].as_str().map(Into::into), figures(row))).collect();
    assert_eq!(figures(&table["total"]), total(&sums));
    sums
}

fn total(sums: &Sums) -> [i64; 4] {
    [0, 1, 2, 3].map(|place| sums.values().map(|sum| sum[place]).sum())
}

fn every_total_equals_a_sum_of_the_records(store: &Store) {
    let mut collector = Standalone::plan(program(), store.database().as_deref(), "");
    collector.environment.push(("TZ", "IST-5:30".into()));
    collector.restart();
    let records = history(&collector);
    let (now_us, zone) = (now_us(), jiff::tz::TimeZone::posix("IST-5:30").unwrap());
    let time = |at_us| Timestamp::from_microsecond(at_us).unwrap();
    let midnight = |day: jiff::civil::Date| day.to_zoned(zone.clone()).unwrap().timestamp().as_microsecond();
    let day = time(now_us - 45 * DAY_US).to_zoned(zone.clone()).date();
    let [from_us, to_us] = [3, 8].map(|place| records[place]["ended_us"].as_i64().unwrap());
    let (from_us, to_us) = (from_us.min(to_us), from_us.max(to_us));
    let periods = [
        (String::new(), 0, now_us),
        ("since=1d".into(), now_us - DAY_US, now_us),
        ("since=90d&until=7d".into(), now_us - 90 * DAY_US, now_us - 7 * DAY_US),
        (format!("since={}&until={}", time(from_us), time(to_us)), from_us, to_us),
        (format!("until={day}"), 0, midnight(day) + DAY_US),
        (
            format!("month={}", day.strftime("%Y-%m")),
            midnight(day.first_of_month()),
            midnight(day.last_of_month()) + DAY_US,
        ),
    ];
    for (by, pointer) in DIMENSIONS {
        for (period, since_us, until_us) in &periods {
            let sums = expected(&records, pointer, *since_us, *until_us);
            assert!(!sums.is_empty());
            assert_eq!(served(&collector, &format!("by={by}&{period}")), sums, "by {by}, {period}");
        }
    }
    for query in
        ["by=colour", "month=2026-13", "month=2026-03&since=1d", "since=1d&until=2d", "format=xls", "user=u1"]
    {
        assert_eq!(
            collector.ask("GET", &format!("/api/v1/usage?{query}"), ADMIN_TOKEN, b"").status,
            400,
            "{query}"
        );
    }
}

#[test]
fn every_figure_on_the_overview_equals_a_sum_of_the_records() {
    let Some(browser) = Browser::start() else { return };
    let collector = Store::Sqlite.collector("");
    let records = history(&collector);
    assert_eq!(collector.ids("limit=500").len(), records.len());
    browser.sign_in(&collector.url, ADMIN_TOKEN);
    let assert_shown = |shown: &[String], [failures, cores, nodes, gpus]: [i64; 4]| {
        let wanted = [failures * 3600, nodes, cores, gpus].map(|seconds| seconds as f64 / 3600.0);
        assert_eq!(shown.len(), wanted.len());
        for (shown, wanted) in shown.iter().zip(wanted) {
            assert!((shown.parse::<f64>().unwrap() - wanted).abs() <= 0.0501, "{shown} for {wanted}");
        }
    };
    for ((by, pointer), days) in DIMENSIONS.into_iter().zip([1, 7, 30, 90, 1, 7, 30]) {
        browser.open(&format!("{}/overview?by={by}&days={days}", collector.url));
        let sums = expected(&records, pointer, now_us() - days * DAY_US, now_us());
        assert_shown(&browser.texts(".large dd"), total(&sums));
        let cells = browser.texts(".losses td:not(.span)");
        assert_eq!(cells.len(), sums.len() * 5);
        for row in cells.chunks(5) {
            assert_shown(&row[1..], sums[&Some(row[0].replace(' ', "_")).filter(|name| name != "not_known")]);
        }
    }
    browser.inspect("overview");
    let csv = browser.script("return document.querySelector('#csv').getAttribute('href')");
    assert_eq!(
        collector.get(csv.as_str().unwrap()).text.lines().count(),
        1 + browser.texts(".losses tbody tr").len()
    );
    let failures = browser.texts(".losses td.number").remove(0);
    browser.click(".losses a");
    browser.await_text(".total", &format!("{failures} records"));
}

fn totals_outlive_their_records(store: &Store) {
    let collector = store.collector("collector: {keep_records: 1s}");
    let mut random = fastrand::Rng::with_seed(1);
    let [old, new] = [200, 1].map(|days| step(7, now_us() - days * DAY_US, &mut random));
    // The same record is delivered again, and then its job id comes round.
    for record in [&old, &old, &new] {
        collector.post(record);
        collector.ids("");
        eventually("the record to expire", || collector.ids("").is_empty().then_some(()));
    }
    assert_eq!(served(&collector, "by=user"), expected(&[old, new], "/job/user", 0, now_us()));
}

#[test]
fn no_name_in_the_csv_is_a_formula_or_breaks_its_row() {
    let collector = Store::Sqlite.collector("");
    let names =
        [" @SUM(A1)", "+1", "-2+3", "=HYPERLINK(\"x\",\"y\")", "a;=1+1,b\n=2", "physics", "\t=1", "＝1"];
    for (id, name) in names.iter().enumerate() {
        let mut record = bare_failure(&id.to_string(), "alice", "n1");
        record["job"]["account"] = (*name).into();
        (record["started_us"], record["ended_us"]) = (0.into(), ((9 - id as i64) * HOUR_US / 2).into());
        collector.post(&record);
    }
    let answer = collector.get("/api/v1/usage?by=account&format=csv");
    assert_eq!(answer.headers["content-type"], "text/csv; charset=utf-8");
    let expected = r#""account","failures","core_hours","node_hours","gpu_hours"
"' @SUM(A1)",1,4.5000,4.5000,0.0000
"'+1",1,4.0000,4.0000,0.0000
"'-2+3",1,3.5000,3.5000,0.0000
"'=HYPERLINK(""x"",""y"")",1,3.0000,3.0000,0.0000
"a;=1+1,b\n=2",1,2.5000,2.5000,0.0000
"physics",1,2.0000,2.0000,0.0000
"' =1",1,1.5000,1.5000,0.0000
"'＝1",1,1.0000,1.0000,0.0000
"#;
    assert_eq!(answer.text, expected);
}
