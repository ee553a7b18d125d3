//! The support desk's work in a real browser: from a ticket to a reply, at a desk or on a phone.

use firstfault_record::MachineEvent;
use firstfault_tests::eventually;
use firstfault_tests::standalone::{ADMIN_TOKEN, Browser, Simulated, bare_failure, now_us};
use serde_json::json;

use crate::Store;
use crate::suspects::machine_check;

const ENTER: char = '\u{e007}';
const PASTE: &str = "\u{e009}v";

#[test]
fn a_pasted_job_id_leads_to_a_reply_whose_link_opens_that_record_alone() {
    let Some(browser) = Browser::start() else { return };
    let collector = Store::Sqlite.collector("");
    Simulated::new("leak", 2, 2).reports().for_each(|report| collector.post(&report));
    collector.post(&bare_failure("other", "bob", "n1"));
    assert_eq!(collector.ids("").len(), 2);
    browser.sign_in(&collector.url, ADMIN_TOKEN);
    browser.fill("#find input", &format!("#4182.batch{ENTER}"));
    browser.await_text("h1", "rank 2 on n2");
    browser.press(browser.centre("[data-copy=reply]"), 1);
    browser.await_text("#toast", "Copied");
    browser.script("document.body.append(document.createElement('textarea'))");
    browser.fill("textarea", PASTE);
    let reply = browser.script("return document.querySelector('textarea').value");
    let reply = reply.as_str().unwrap();
    assert!(
        reply.contains("job 4182 (solver)") && reply.contains("out of memory") && reply.contains("  next "),
        "{reply}"
    );

    let link = reply.lines().last().unwrap();
    browser.click("header button");
    eventually("the sign-in form", || browser.texts("[name=token]").pop());
    browser.open(link);
    browser.await_text("h1", "rank 2 on n2");
    assert_eq!(browser.texts("main a[href], nav, form, #reply"), [""; 0]);
    browser.inspect("shared");
    let (path, key) = link.strip_prefix(&collector.url).unwrap().split_once("?key=").unwrap();
    let status = |path: &str| collector.ask("GET", path, "", b"").status;
    assert_eq!([status(&format!("/shared/other?key={key}")), status(path)], [404, 404]);
    for path in ["/records/leak", "/api/v1/records/leak", "/feed.atom"] {
        assert_eq!(status(&format!("{path}?key={key}")), 401, "{path}");
    }
}

#[test]
fn a_jobs_page_tells_its_tasks_attempts_and_launches_apart_and_lists_page_both_ways() {
    let Some(browser) = Browser::start() else { return };
    let collector = Store::Sqlite.collector("");
    for index in 0..110 {
        let (task, attempt, step) = if index < 108 { (index, 0, 0) } else { (2, 1, index - 108) };
        let mut record = bare_failure(&format!("r{index}"), "alice", "n1");
        record["job"] = json!({ "id": (500 + task).to_string(), "array_job": "500", "array_task": task, "attempt": attempt, "cluster": "east" });
        record["launch"] = json!({ "step": step.to_string(), "job_outcome": if index == 108 { "went_on" } else { "failed" } });
        record["verdict"]["cause"] = if index < 100 { "abort" } else { "time_limit" }.into();
        collector.post(&record);
    }
    let mut unstarted = bare_failure("unstarted", "bob", "w1");
    (unstarted["job"]["id"], unstarted["job"]["cluster"]) = ("500".into(), "west".into());
    unstarted["launch"] =
        json!({ "command": ["./solver", "two words", "it's"], "start_error": "Permission denied" });
    unstarted["job"]["name"] = "report\u{202e}fdp.sh".into();
    collector.post(&unstarted);
    assert_eq!(collector.ids("limit=500").len(), 111);

    browser.sign_in(&format!("{}/find?id=500", collector.url), ADMIN_TOKEN);
    assert_eq!(browser.texts(".job h1"), ["Array 500", "Job 500 report\\u{202e}fdp.sh"]);
    assert_eq!(browser.texts(".tasks"), ["abort in 100 tasks: 0-99", "time limit in 9 tasks: 2,100-107"]);
    let cells = browser.texts(":is(#record-r2, #record-r2 + tr, #record-r2 + tr + tr) td:nth-child(-n+3)");
    assert_eq!(cells, ["2", "1", "step 0", "2", "2", "step 0", "2", "2", "step 1"]);
    browser.await_text("#record-r108", "the job went on");
    browser.inspect("job");
    browser.click("#record-unstarted .subject");
    let facts = browser.await_text(".verdict", "Permission denied");
    assert!(facts.contains("west") && facts.contains(r"./solver 'two words' 'it'\''s'"), "{facts}");
    browser.open(&format!("{}/find?id=500_2.1", collector.url));
    browser.await_text("main > .quiet", "r109");
    browser.open(&format!("{}/find?id=499", collector.url));
    browser.await_text("h1", "No record of 499");

    browser.open(&format!("{}/records", collector.url));
    assert!(browser.texts(".records time")[0].starts_with(&jiff::Zoned::now().strftime("%Y-").to_string()));
    let mut seen = Vec::new();
    for (page, link) in [(1, "#older"), (2, "#older"), (3, "#newer"), (2, "#newer"), (1, "#older")] {
        browser.await_text(".total", &format!("111 records, page {page}"));
        seen.push(browser.script("return [...document.querySelectorAll('tbody tr')].map(row => row.id)"));
        browser.click(link);
    }
    assert!(seen[0] == seen[4] && seen[1] == seen[3] && seen[2].as_array().unwrap().len() == 11, "{seen:?}");
}

#[test]
fn a_record_shows_a_peak_that_no_sample_caught_and_its_first_fault_after_many_events() {
    let Some(browser) = Browser::start() else { return };
    let (collector, launch) = (Store::Sqlite.collector(""), Simulated::new("burst", 2, 1));
    let mut report = launch.report(1);
    let observer = &mut report.observers[0];
    let memory = observer.memory.as_mut().unwrap();
    memory.usage.points.iter_mut().for_each(|point| point.1 = 26 << 20);
    (memory.peak_bytes, memory.limit_bytes) = (Some(26 << 20), Some(192 << 20));
    observer.ranks[0].rss = memory.usage.clone();
    observer.ranks[0].peak_rss_bytes = Some(165 << 20);
    observer.job.hosts = vec!["n2".into(), "never-heard".into()];
    let event = |age: i64| MachineEvent {
        at_us: launch.fault_us - age * 1_000_000,
        text: format!("corrected {age}"),
        ..MachineEvent::default()
    };
    observer.machine_events = (1..=60).map(event).collect();
    collector.post(&report);
    browser.sign_in(&format!("{}/records/burst", collector.url), ADMIN_TOKEN);
    let captions = browser.texts(".chart figcaption");
    assert_eq!(
        captions[..2],
        [
            "n2: rank 1 reached 165 MiB, highest sample 26.0 MiB",
            "rank 1: it reached 165 MiB, highest sample 26.0 MiB"
        ]
    );
    assert_eq!(browser.texts(".chart .peak").len(), 2);
    let ends_at_peak = "const chart = document.querySelector('.chart');
        return chart.querySelector('circle').cy.baseVal.value === chart.querySelector('.peak').y1.baseVal.value";
    assert_eq!(browser.script(ends_at_peak), true);
    browser.await_text(".timeline strong", "rank 1 on n2 died of SIGKILL");
    browser.await_text("#timeline", "Left out: 22 earlier");
    browser.inspect("burst");
    browser.click(".tile.absent a");
    browser.await_text(".facts", "never heard");
}

#[test]
fn every_page_fits_a_phone_and_a_desk_whatever_the_names() {
    let Some(browser) = Browser::start() else { return };
    let (collector, long) = (Store::Sqlite.collector(""), "w".repeat(120));
    collector.heartbeat("n1", &json!({ "interval_ms": 600_000, "scheduler": "slurm" }));
    ["n2", &long].iter().for_each(|host| machine_check(&collector, host));
    Simulated::new("leak", 4, 8).reports().for_each(|report| collector.post(&report));
    let mut record = bare_failure("long", &long, &long);
    record["job"] =
        json!({ "id": "4182", "user": long, "name": long, "cluster": long, "account": long, "gpus": 4 });
    (record["launch"], record["started_us"]) =
        (json!({ "command": [long], "program": long }), (now_us() / 2).into());
    collector.post(&record);
    collector.await_incidents("failures", &[1, 1]);
    browser.sign_in(&collector.url, ADMIN_TOKEN);
    let pages = "/ /records /records/leak /records/long /jobs?id=4182 /nodes /nodes/n2 /incidents /incidents/4 /overview?by=user";
    for width in [390, 800, 1280] {
        browser.resize(width);
        for (number, path) in pages.split(' ').enumerate() {
            browser.open(&format!("{}{path}", collector.url));
            browser.inspect(&format!("width-{width}-page-{number}"));
            let scrolling = "return [...document.querySelectorAll('.card')].filter(card => card.scrollWidth > card.clientWidth).length";
            assert_eq!(browser.script(scrolling), 0, "a card of {path} is wider than {width}");
        }
    }
}
