//! Today's agent and prefix, on the release's files and beside the release's programs.

use std::path::PathBuf;
use std::process::Command;

use firstfault_record::{Cause, ObserverKind};
use firstfault_tests::{Launcher, Node, Submission, cannot_run, eventually, guilty_rank, stdout_of};
use serde_json::{Value, json};

use super::{assert_holds, assert_readable, assert_whole, fixture, values};
use crate::endpoint::{Endpoint, Mood};
use crate::{assert_blames, assert_verdict, job_on, monitored_node};

const ENDED: &str = "state/records/61001/61001-d5ae7936f37862727b7a4b1e~10003~.json";
const OPEN: &str = "state/open/61001-9b3189982481052143b5158d.1798566506165223.json";

#[test]
fn the_releases_spool_is_delivered_and_its_records_are_shown() {
    let cluster = shared_cluster!();
    let (endpoint, node) = (Endpoint::new(Mood::Taking), cluster.spare_node());
    let [ended, open] = [ENDED, OPEN].map(|file| values(file).remove(0));
    let show = |settings: &str| {
        let shown = node.run_as("alice", &format!("{settings} firstfault show --json 10003"));
        assert_whole(&serde_json::from_str(&shown).unwrap(), &ended);
    };
    stdout_of(Command::new("cp").arg("-r").arg(fixture("state")).arg(node.disk().join("firstfault")));
    // The release wrote a user's own copies as it wrote the agent's.
    node.run(&format!(
        "install -D -t /tmp/copies/firstfault {0}/records/61001/*; chown -R alice /tmp/copies; chmod -R go= {0}",
        Node::STATE_DIR
    ));
    show("XDG_STATE_HOME=/tmp/copies");

    node.configure(&endpoint.settings());
    node.start_agent();
    let delivered = |job| {
        json!(eventually("the record to arrive", || endpoint.record_of(job).filter(|record| record.complete)))
    };
    assert_whole(&delivered("10003"), &ended);
    // The agent closes the launch that was cut short, which changes its observers.
    let closed = delivered("10004");
    for field in ["/id", "/ranks", "/verdict/cause", "/verdict/origin"] {
        assert_holds(closed.pointer(field).unwrap(), open.pointer(field).unwrap(), field);
    }
    show("XDG_STATE_HOME=/tmp/none");
}

#[test]
fn the_releases_prefix_gets_answers_that_it_can_read() {
    let cluster = shared_cluster!();
    let node = monitored_node(&cluster, "");
    let copy =
        |from: PathBuf, to: &str| stdout_of(Command::new("install").arg(from).arg(node.disk().join(to)));
    copy(env!("CARGO_BIN_EXE_replay-prefix").into(), "firstfault-0.1.0");
    copy(fixture("prefix-requests.jsonl"), "requests");
    // The release's `list` and `show` are not answered, and fall back to the user's own copies.
    let requests = r#"grep -v '"reply":"records"' /var/local/requests"#;
    let replay = format!("{requests} | /var/local/firstfault-0.1.0 {} >replies", Node::SOCKET);
    let job = cluster.submit(job_on(&node, &replay));

    let record = job.record();
    assert_verdict(&record, Cause::SegmentationFault, 1);
    assert_eq!(record.launch.command.first().map(String::as_str), Some("ranks"));
    let replies: Vec<Value> =
        job.file("replies").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [failed, so_far, last, status] = &replies[..] else { panic!("{replies:?}") };
    assert_eq!(failed, "failed");
    for answer in [&so_far["so_far"], &last["final"]] {
        assert_readable(answer);
        let verdict = json!({"cause": "segmentation_fault", "origin": {"rank": 1}});
        assert_holds(answer, &json!({"job": {"id": job.id}, "verdict": verdict}), "the answer");
    }
    // Only the last answer waits for the crash to be unwound.
    assert_eq!(last["final"]["verdict"]["origin"]["function"], "segv");
    // The prefix draws its own verdict from the observers.
    let observers = last["final"]["observers"].as_array().unwrap();
    let mut ranks = observers.iter().flat_map(|observer| observer["ranks"].as_array().unwrap());
    assert!(ranks.any(|rank| rank["rank"] == 1 && rank["signal"] == 11), "{observers:?}");

    let expected =
        json!({"host": node.name, "endpoint": "collector", "refused_records": 0, "spool_error": null});
    assert_holds(&status["status"], &expected, "status");
    assert_holds(&status["status"]["sources"][0], &json!({"kind": "exits", "coverage": "full"}), "sources");
}

#[test]
#[ignore = "needs a build of the release: tests/run --full"]
fn a_job_on_a_half_upgraded_cluster_gets_one_whole_record_under_either_prefix() {
    let Some(programs) = std::env::var_os("FIRSTFAULT_RELEASED_BIN").map(PathBuf::from) else {
        return cannot_run("FIRSTFAULT_RELEASED_BIN is not set; tests/run --full builds the release");
    };
    let cluster = whole_cluster!();
    let programs = ["firstfault", "firstfault-agent"].map(|name| programs.join(name));
    stdout_of(Command::new("install").arg("-Dt").arg(cluster.outside("/srv/released")).args(programs));

    // The job's script runs on n1, and ranks 2 and 3 on n2.
    for (old_host, prefixes) in [("n2", &["/srv/released/", ""][..]), ("n1", &["/srv/released/"])] {
        let node = cluster.node(old_host);
        node.stop_agent("TERM");
        node.start_agent_from("/srv/released");
        for prefix in prefixes {
            let jobs = [Launcher::SrunPmix, Launcher::OpenMpi4, Launcher::Hydra].map(|launcher| {
                let line = launcher.fault("segv", guilty_rank(0..6));
                cluster.submit(Submission::slurm(format!("{prefix}{line}")))
            });
            for job in &jobs {
                let (record, truth) = (job.record(), job.truth());
                assert_blames(&record, job, Cause::SegmentationFault);
                assert_eq!(record.ranks.len(), 6);
                assert!(record.observers.iter().any(|observer| observer.kind == ObserverKind::Prefix));
                let origin = format!("rank {} on {} crashed", truth.rank, truth.host);
                let shown = cluster.node("n3").run_as("alice", &format!("firstfault show {}", job.id));
                assert!(job.output().contains(&origin) && shown.contains(&origin), "{shown}");
            }
        }
        node.stop_agent("TERM");
        node.start_agent();
    }
}
