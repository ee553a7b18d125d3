//! Routing and delivery, to real receivers where there are any.

use std::time::Duration;

use firstfault_tests::make_certificates;
use firstfault_tests::standalone::{
    ADMIN_TOKEN, Alertmanager, Mailbox, Simulated, Standalone, bare_failure, now_us,
};
use firstfault_tests::{eventually, stdout_of};
use serde_json::{Value, json};

use crate::hook::Hook;
use crate::{HOSTILE, Store, program};

on_both_stores!(
    a_launch_alerts_once_with_its_settled_verdict,
    repeats_share_a_message_and_then_wait,
    an_alert_outlives_a_kill_and_waits_as_long_as_the_receiver_asked,
    a_message_that_is_refused_for_good_does_not_block_the_next,
);

fn machine_check(collector: &Standalone, host: &str) {
    let event = json!({ "at_us": now_us(), "severe": true, "text": "mce: uncorrected error in bank 5" });
    collector
        .heartbeat(host, &json!({ "interval_ms": 600_000, "scheduler": "slurm", "machine_events": [event] }));
}

fn records(alerts: &[Value]) -> Vec<&str> {
    alerts.iter().filter_map(|alert| alert["record"].as_str()).collect()
}

fn a_launch_alerts_once_with_its_settled_verdict(store: &Store) {
    let hook = Hook::start();
    let collector = store.collector(&(hook.settings("webhook", "group_interval: 0s") + "  settle: 10m"));
    let launch = Simulated::new("wide", 8, 2);
    for report in launch.reports() {
        collector.post(&report);
        collector.ids("");
    }
    let alerts = hook.await_alert("wide");
    assert_eq!(
        (&alerts[0]["cause"], &alerts[0]["node"], &alerts[0]["rank_count"]),
        (&json!("out_of_memory"), &json!("n5"), &json!(16))
    );

    let mut revised = launch.report(4);
    (revised.observers[0].snapshot, revised.observers[0].host) = (3, Some("n55".into()));
    collector.post(&revised);
    collector.post(&bare_failure("last", "bob", "n1"));
    assert_eq!(records(&hook.await_alert("last")), ["wide", "last"]);
}

fn repeats_share_a_message_and_then_wait(store: &Store) {
    let hook = Hook::start();
    hook.refuse(Some((503, 0)));
    let collector = store.collector(&hook.settings("webhook", "group_interval: 0s"));
    (0..50).for_each(|task| collector.post(&bare_failure(&task.to_string(), "alice", "n1")));
    collector.await_incidents("failures", &[50]);
    hook.refuse(None);
    let alerts = hook.await_alert("49");
    assert_eq!((alerts.len(), &alerts[0]["repeats"], &alerts[0]["count"]), (1, &json!(49), &json!(50)));

    collector.configure(&hook.settings("webhook", "group_interval: 1h"));
    crate::access::reload(&collector, "reloaded");
    collector.post(&bare_failure("50", "alice", "n1"));
    collector.post(&bare_failure("other", "bob", "n2"));
    assert_eq!(records(&hook.await_alert("other")), ["49", "other"]);
}

fn an_alert_outlives_a_kill_and_waits_as_long_as_the_receiver_asked(store: &Store) {
    let hook = Hook::start();
    hook.refuse(Some((429, 4)));
    let mut collector = store.collector(&hook.settings("webhook", ""));
    collector.post(&bare_failure("1", "alice", "n1"));
    hook.await_posts(1);
    eventually("the refusal to be noted", || {
        collector.get("/metrics").text.contains("\"postponed\"} 1").then_some(())
    });
    collector.restart();
    hook.refuse(None);
    assert_eq!(records(&hook.await_alert("1")), ["1"]);
    let posts = hook.posts();
    assert!(posts[1].at - posts[0].at >= Duration::from_secs(4));
}

fn a_message_that_is_refused_for_good_does_not_block_the_next(store: &Store) {
    let hook = Hook::start();
    hook.refuse(Some((404, 0)));
    let collector = store.collector(&hook.settings("webhook", ""));
    collector.post(&bare_failure("1", "alice", "n1"));
    hook.await_posts(1);
    hook.refuse(None);
    collector.post(&bare_failure("2", "bob", "n2"));
    assert_eq!(records(&hook.await_alert("2")), ["2"]);
    let log = collector.server().log();
    assert!(log.contains("404 Not Found no_service") && !log.contains("secret"), "{log}");
}

#[test]
fn with_no_rules_only_what_is_an_admins_goes_out_and_no_faster_than_the_limit() {
    let hook = Hook::start();
    let collector = Store::Sqlite.collector(&format!(
        "alerts: {{receivers: {{a: {{webhook: {{url: '{}'}}, min_interval: 3s}}}}}}",
        hook.url
    ));
    collector.post(&bare_failure("1", "alice", "n1"));
    collector.await_incidents("failures", &[1]);
    machine_check(&collector, "n1");
    hook.await_posts(1);
    machine_check(&collector, "n2");
    let posts = hook.await_posts(2);
    assert!(posts[1].at - posts[0].at >= Duration::from_secs(3));
    assert_eq!(hook.alerts().iter().map(|alert| &alert["kind"]).collect::<Vec<_>>(), ["suspect_node"; 2]);
}

#[test]
fn an_acknowledged_incident_sends_no_more_alerts() {
    let hook = Hook::start();
    let collector = Store::Sqlite.collector(&hook.settings("webhook", "group_interval: 0s"));
    collector.post(&bare_failure("1", "alice", "n1"));
    let path = format!("/api/v1/incidents/{}/acknowledge", hook.await_alert("1")[0]["incident"]);
    collector.ask("POST", &path, ADMIN_TOKEN, b"").ok();
    collector.post(&bare_failure("2", "alice", "n1"));
    collector.post(&bare_failure("3", "bob", "n2"));
    assert_eq!(records(&hook.await_alert("3")), ["1", "3"]);
}

#[test]
fn the_digest_holds_a_days_alerts_until_its_time() {
    let hook = Hook::start();
    let mut collector =
        Standalone::plan(program(), None, &(hook.settings("slack", "digest: true") + "  digest_at: '08:00'"));
    // A time zone in which it is ten seconds to eight.
    let behind = (now_us() / 1_000_000 - (8 * 3600 - 10)).rem_euclid(86_400);
    collector
        .environment
        .push(("TZ", format!("LAB{}:{:02}:{:02}", behind / 3600, behind / 60 % 60, behind % 60)));
    collector.restart();
    for (id, user) in [("1", "alice"), ("2", "bob"), ("3", "bob")] {
        collector.post(&bare_failure(id, user, "n1"));
    }
    let text = hook.await_posts(1)[0].body["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("[firstfault lab] daily digest: "), "{text}");
    assert!(text.contains("job 1 of alice") && text.contains("2 failures alike"), "{text}");
}

#[test]
fn users_text_stays_text_in_slack_and_in_mail_over_starttls() {
    let folder = tempfile::tempdir().unwrap();
    make_certificates(folder.path());
    let file = |name| folder.path().join(name).display().to_string();
    let Some(mailbox) = Mailbox::start(&["--tlscert", &file("server.pem"), "--tlskey", &file("server.key")])
    else {
        return;
    };
    let hook = Hook::start();
    let collector = Store::Sqlite.collector(&format!(
        "alerts:
          ca_file: {}
          receivers: {{chat: {{slack: {{url: '{}'}}}}, mail: {{email: {{{}, security: starttls}}}}}}
          rules: [{{to: [chat, mail], group_wait: 0s}}]",
        file("ca.pem"),
        hook.url,
        mailbox.settings()
    ));
    let mut record = bare_failure("1", "zoë", "n1");
    record["verdict"]["summary"] = format!("{HOSTILE} =?utf-8?q?=0A?=").into();
    record["verdict"]["evidence"] = json!([{ "text": HOSTILE.repeat(1000) }]);
    collector.post(&record);

    let text = hook.await_posts(1)[0].body["text"].as_str().unwrap().to_owned();
    assert!(
        text.contains("&lt;!channel&gt; &amp; ") && !text.contains(['<', '>', '\r', '\u{1b}', '\0']),
        "{text}"
    );
    assert!(text.len() < 4000);
    let mail = eventually("a mail", || mailbox.mails().pop());
    assert!(mail.subject.starts_with("[firstfault lab] job 1 of zoë failed: <script>"), "{mail:?}");
    assert!(
        !mail.subject.contains(char::is_control) && !mail.headers.contains(&"Bcc".to_owned()),
        "{mail:?}"
    );
    assert!(mail.body.contains(&format!("{}/records/1", collector.url)), "{mail:?}");
}

#[test]
fn a_suspect_node_fires_in_every_alertmanager_until_it_is_resolved() {
    let (Some(first), Some(second)) = (Alertmanager::start(), Alertmanager::start()) else { return };
    let settings =
        |urls: &[&String]| format!("alerts: {{receivers: {{a: {{alertmanager: {{urls: {urls:?}}}}}}}}}");
    let mut collector = Store::Sqlite.collector(&settings(&[&first.url]));
    machine_check(&collector, "n12");
    let alert = eventually("the alert", || first.firing("FirstfaultSuspectNode").pop());
    assert_eq!((&alert["labels"]["node"], &alert["labels"]["cluster"]), (&json!("n12"), &json!("lab")));
    assert!(alert["annotations"]["description"].as_str().unwrap().contains("scontrol update NodeName=n12"));
    let ends: jiff::Timestamp = alert["endsAt"].as_str().unwrap().parse().unwrap();
    assert!(ends.as_microsecond() > now_us() + 600_000_000, "it must outlast group_interval");

    // One that has never heard of the alert stands for one that has restarted.
    collector.configure(&settings(&[&first.url, &second.url]));
    eventually("the message to be noted", || {
        collector.get("/metrics").text.contains("overdue_alerts{receiver=\"a\"} 0").then_some(())
    });
    collector.restart();
    assert_eq!(
        eventually("a reminder", || second.firing("FirstfaultSuspectNode").pop())["labels"],
        alert["labels"]
    );
    let path = format!("/api/v1/incidents/{}/resolve", alert["labels"]["incident"].as_str().unwrap());
    collector.ask("POST", &path, ADMIN_TOKEN, b"").ok();
    eventually("it to end", || {
        [&first, &second].iter().all(|each| each.firing("FirstfaultSuspectNode").is_empty()).then_some(())
    });
}

#[test]
fn one_command_tests_every_receiver_and_says_which_failed() {
    let (Some(alertmanager), Some(mailbox)) = (Alertmanager::start(), Mailbox::start(&[])) else { return };
    let hook = Hook::start();
    let receivers = format!(
        "{{am: {{alertmanager: {{urls: ['{}']}}}}, chat: {{slack: {{url_file: chat.url}}}}, mail: {{email: {{{}}}}}}}",
        alertmanager.url,
        mailbox.settings()
    );
    let collector = Standalone::plan(program(), None, &format!("alerts: {{receivers: {receivers}}}"));
    firstfault_tests::standalone::write_secret(&collector.file("chat.url"), &hook.url);
    assert_eq!(stdout_of(collector.command().arg("test-alert")), "am: sent\nchat: sent\nmail: sent\n");
    assert_eq!(alertmanager.firing("FirstfaultEarlyWarning").len(), 1);
    assert_eq!(mailbox.mails()[0].subject, "[firstfault lab] this is a test alert");

    hook.refuse(Some((403, 0)));
    let refused = collector.command().args(["test-alert", "chat"]).output().unwrap();
    assert!(!refused.status.success());
    assert_eq!(
        String::from_utf8_lossy(&refused.stdout),
        "chat: not sent: it answered 403 Forbidden no_service\n"
    );
}
