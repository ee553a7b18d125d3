//! Pages that stay true, and stay usable, while things change under them.

use firstfault_tests::standalone::{ADMIN_TOKEN, Browser, Postgres, Simulated, Standalone, bare_failure};
use firstfault_tests::{eventually, free_port};
use serde_json::json;

use crate::suspects::machine_check;
use crate::{Store, program};

#[test]
fn an_update_keeps_focus_selection_and_place_and_a_double_click_resolves_one_node() {
    let Some(browser) = Browser::start() else { return };
    let collector = Store::Sqlite.collector("");
    collector.heartbeat("n9", &json!({ "interval_ms": 600_000, "scheduler": "slurm" }));
    (1..=8).for_each(|node| machine_check(&collector, &format!("n{node}")));
    browser.sign_in(&collector.url, ADMIN_TOKEN);
    browser.await_text("#pulse", "live");
    browser.script(
        "window.button = document.querySelector('#incident-3 button'); button.focus(); scrollTo(0, 500);
         getSelection().selectAllChildren(document.querySelector('#drain-3'))",
    );
    let view = || {
        browser.script("return [document.activeElement === button, button.getBoundingClientRect().top | 0, `${getSelection()}`]")
    };
    let before = view();
    assert!(
        before[0] == true && before[2].as_str().unwrap().starts_with("scontrol update NodeName=n3"),
        "{before}"
    );
    machine_check(&collector, "n10");
    collector.post(&bare_failure("1", "alice", "n1"));
    browser.await_text(".incident", "n10 is suspect");
    browser.await_text(".groups", "alice");
    let after = view();
    assert_eq!((&after[0], &after[2]), (&before[0], &before[2]));
    assert!(after[1].as_i64().unwrap().abs_diff(before[1].as_i64().unwrap()) <= 1, "{before} became {after}");

    // The second click comes once the page has changed, as a slow double click does.
    let place = browser.centre("#incident-5 [action$=resolve] button");
    browser.press(place, 1);
    browser.await_text("#incident-5", "resolved by admin");
    browser.press(place, 1);
    browser.press(browser.centre("#incident-4 [action$=resolve] button"), 2);
    browser.press(browser.centre("#incident-4 [action$=acknowledge] button"), 1);
    browser.await_text("#incident-4", "acknowledged by admin");
    assert_eq!(collector.incidents("suspect_node").len(), 8);
    browser.inspect("feed-resolved");

    browser.click("a[href$='state=resolved']");
    browser.await_text("h1", "Resolved incidents");
    assert_eq!(browser.texts(".groups strong"), ["n5 is suspect: its kernel logged a machine check"]);
    browser.inspect("resolved");
    browser.click(".groups .subject");
    browser.await_text(".incident", "Undo");
    browser.click("[action$=reopen] button");
    browser.await_text(".incident", "NodeName=n5");
    assert_eq!(collector.incidents("suspect_node").len(), 9);
}

#[test]
fn the_feed_says_when_no_agent_is_heard_and_when_the_database_or_the_collector_is_away() {
    let (Some(browser), Some(mut postgres)) = (Browser::start(), Postgres::start()) else { return };
    let settings = format!("collector: {{listen: '127.0.0.1:{}'}}", free_port());
    let mut collector = Standalone::start(program(), Some(&postgres.database()), &settings);
    browser.sign_in(&collector.url, ADMIN_TOKEN);
    browser.await_text("#deaf", "No agent has sent a heartbeat yet");
    let beat = |collector: &Standalone, interval_ms: u32| {
        ["r10n1", "r2n1", "r2n10", "r2n9"]
            .map(|host| collector.heartbeat(host, &json!({ "interval_ms": interval_ms })))
    };
    beat(&collector, 1000);
    browser.await_text("#deaf", "No agent is being heard");
    browser.await_text("#census", "0 agents heard on time, 4 silent");
    assert!(!collector.get("/nodes").text.contains("Sending heartbeats"));
    browser.inspect("feed-deaf");

    postgres.stop();
    browser.await_text("#pulse", "database down");
    collector.kill();
    browser.await_text("#pulse", "offline");
    postgres.restart();
    collector.restart();
    beat(&collector, 600_000);
    browser.await_text("#census", "4 agents heard on time, 0 silent");
    browser.await_text("#pulse", "live");
    assert_eq!(browser.texts("#deaf"), [""; 0]);
    browser.open(&format!("{}/nodes", collector.url));
    assert_eq!(browser.texts(".hosts a"), ["r2n1", "r2n9", "r2n10", "r10n1"]);
}

#[test]
fn the_page_of_an_incomplete_record_fills_in_as_the_rest_arrives() {
    let Some(browser) = Browser::start() else { return };
    let (collector, launch) = (Store::Sqlite.collector(""), Simulated::new("leak", 3, 2));
    collector.post(&launch.report(1));
    browser.sign_in(&format!("{}/records/leak", collector.url), ADMIN_TOKEN);
    browser.await_text(".verdict", "incomplete");
    browser.click("summary");
    launch.reports().for_each(|report| collector.post(&report));
    eventually("every rank", || (browser.texts(".tile i").len() == 6).then_some(()));
    assert!(!browser.texts(".verdict")[0].contains("incomplete"));
    assert_eq!(browser.script("return document.querySelector('details').open"), true);
    browser.await_text("#pulse", "live");
    browser.inspect("record");
}
