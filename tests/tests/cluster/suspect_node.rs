//! From failures to "drain n2": what reaches an admin's Alertmanager, mailbox, browser and terminal.

use std::process::Command;

use firstfault_record::Cause;
use firstfault_tests::standalone::{Alertmanager, Browser, Mailbox, Server};
use firstfault_tests::{Batch, Cluster, Launcher, Node, Submission, binaries, eventually, stdout_of};
use serde_json::Value;

/// The cluster's collector on a database of its own, so that other tests' failures do not count.
struct FreshCollector<'a>(&'a Cluster);

impl<'a> FreshCollector<'a> {
    fn start(cluster: &'a Cluster, receivers: &str) -> Self {
        let unsent = format!("find {0}/spool {0}/open -type f", Node::STATE_DIR);
        eventually("the agents to deliver the records of earlier tests", || {
            cluster.compute().iter().all(|node| node.run(&unsent).is_empty()).then_some(())
        });
        let folder = cluster.node("head").run("mktemp -d -p /var/local");
        let fresh = Self(cluster);
        fresh.restart(&format!(
            "collector: {{database: {}/records.db}}\nalerts: {{receivers: {receivers}}}",
            folder.trim()
        ));
        fresh
    }

    fn restart(&self, changes: &str) {
        self.0.stop_collector("TERM");
        self.0.node("head").configure(changes);
        self.0.start_collector();
    }

    fn incidents(&self, kind: &str) -> Vec<Value> {
        let page = self.0.collector.get(&format!("/api/v1/incidents?kind={kind}")).unwrap();
        serde_json::from_str::<Value>(&page).unwrap()["incidents"].as_array().unwrap().clone()
    }
}

impl Drop for FreshCollector<'_> {
    fn drop(&mut self) {
        self.restart("");
    }
}

#[test]
fn one_users_fifty_failures_are_one_entry_and_two_users_failures_on_a_bad_node_are_one_alert() {
    let cluster = whole_cluster!();
    let (Some(alertmanager), Some(mailbox), Some(browser)) =
        (Alertmanager::start(), Mailbox::start(&[]), Browser::start())
    else {
        return;
    };
    let receivers = format!(
        "{{am: {{alertmanager: {{urls: ['{}']}}}}, mail: {{email: {{{}}}}}}}",
        alertmanager.url,
        mailbox.settings()
    );
    let collector = FreshCollector::start(&cluster, &receivers);
    let token_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token_file, &cluster.collector.admin_token).unwrap();
    let feed = || {
        let mut command = Command::new(binaries().join("firstfault"));
        command.args(["feed", "--url", &cluster.collector.url("/"), "--token-file"]).arg(token_file.path());
        command
    };
    let terminal = Server::start(feed().arg("--follow"));
    browser.sign_in(&cluster.collector.url("/"), &cluster.collector.admin_token);
    browser.script("window.neverReloaded = true");

    // All on one node, and of a cause that a bad node could bring about.
    let reruns = "for run in {1..50}; do firstfault ranks 1 'sleep 0.1; exit 3'; touch ran-$run; done";
    let job = cluster.submit(Submission { wall_seconds: 1800, ..Submission::slurm(reruns).on("n1", 1) });
    (1..=50).for_each(|run| job.await_file(&format!("ran-{run}")));
    browser.await_text(".groups .count", "50");
    assert_eq!(collector.incidents("failures").len(), 1);
    assert_eq!(browser.texts(".incident"), [""; 0]);
    assert!(alertmanager.firing("FirstfaultSuspectNode").is_empty() && mailbox.mails().is_empty());

    let bad = cluster.node("n2");
    bad.set_shm(Some("64M"));
    bad.run("head -c 56M /dev/zero >/dev/shm/left-by-an-earlier-job && chown 4999 /dev/shm/left-*");
    for user in ["alice", "bob"] {
        let script = "firstfault mpirun.mpich -n 1 load sleep 1 map /dev/shm 16";
        let record = cluster.submit(Submission { user, ..Submission::slurm(script).on("n2", 1) }).record();
        assert_eq!(record.verdict.cause, Cause::SharedMemoryExhausted, "{}", record.verdict.summary);
    }
    let drain = "scontrol update NodeName=n2 State=DRAIN";
    let card = browser.await_text(".incident", "of bob failed");
    assert!(
        card.contains("n2 is suspect") && card.contains("of alice failed") && card.contains(drain),
        "{card}"
    );
    assert_eq!(browser.script("return window.neverReloaded"), true);
    assert_eq!(collector.incidents("suspect_node").len(), 1);
    browser.inspect("cluster-feed");

    let alerts = eventually("Alertmanager", || {
        Some(alertmanager.firing("FirstfaultSuspectNode")).filter(|all| !all.is_empty())
    });
    assert_eq!(alerts.iter().map(|alert| &alert["labels"]["node"]).collect::<Vec<_>>(), ["n2"]);
    let about_node =
        || mailbox.mails().into_iter().filter(|mail| mail.subject.contains("is suspect")).collect::<Vec<_>>();
    let mails = eventually("the mail", || Some(about_node()).filter(|mails| !mails.is_empty()));
    assert!(mails.len() == 1 && mails[0].body.contains(drain), "{mails:?}");
    eventually("`feed --follow`", || terminal.log().contains(drain).then_some(()));
    let listing = stdout_of(&mut feed());
    assert!(
        listing.lines().next().unwrap().contains("n2 is suspect") && listing.contains("50 failures of alice"),
        "{listing}"
    );
    assert!(!cluster.node("head").run("sinfo -h -n n2 -o %T").contains("drain"));
}

#[test]
fn each_schedulers_drain_command_works_as_the_feed_prints_it() {
    let cluster = whole_cluster!();
    let Some(browser) = Browser::start() else { return };
    let _collector = FreshCollector::start(&cluster, "{}");
    // Each prints the node's state, and puts it back into service.
    let schedulers = [
        (
            Batch::Slurm,
            "n2",
            "sinfo -h -n n2 -o '%T: %E'; scontrol update NodeName=n2 State=RESUME",
            ": firstfault: suspect node",
        ),
        (Batch::Sge, "n3", "qselect -qs d; qmod -e '*@n3' >/dev/null", "all.q@n3"),
    ];
    let schedulers: Vec<_> = schedulers.into_iter().filter(|(batch, ..)| batch.is_installed()).collect();
    let fail = |&(batch, host, ..): &(Batch, &str, &str, &str)| {
        cluster.node(host).set_shm(Some("64M"));
        cluster.node(host).run("head -c 56M /dev/zero >/dev/shm/left-over && chown 4999 /dev/shm/left-over");
        cluster
            .submit(Submission::new(batch, "firstfault ranks 1 'load sleep 1 map /dev/shm 16'").on(host, 1))
    };
    let jobs: Vec<_> = schedulers.iter().map(fail).collect();
    browser.sign_in(&cluster.collector.url("/"), &cluster.collector.admin_token);
    for (job, (_, host, look_and_undo, drained)) in jobs.iter().zip(schedulers) {
        job.wait();
        let command = browser.await_text(".command code", host);
        let state = cluster.node("head").run(&format!("{command} >/dev/null\n{look_and_undo}"));
        assert!(state.trim().ends_with(drained), "`{command}` left {state:?}");
    }
}

#[test]
fn the_page_of_a_real_record_shows_the_leak_against_its_limit() {
    let cluster = shared_cluster!();
    let Some(browser) = Browser::start() else { return };
    let record = cluster.submit(Submission::slurm(Launcher::OpenMpi4.fault("oom", 3))).record();
    browser
        .sign_in(&cluster.collector.url(&format!("/records/{}", record.id)), &cluster.collector.admin_token);
    browser.await_text("h1", "rank 3 on n2");
    browser.await_text(".chart", "limit 128 MiB");
    browser.await_text(".timeline", "rank 3 on n2 died of SIGKILL");
    assert_eq!([".tile i", ".tile .first"].map(|selector| browser.texts(selector).len()), [6, 1]);
    browser.inspect("record");
}
