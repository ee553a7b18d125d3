//! Sends one harmless real failure through the whole chain, and sees how far it gets.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::client;
use anyhow::Context;
use firstfault_config::Settings;
use firstfault_node::protocol::{EndpointStatus, Status};
use firstfault_node::query::Question;
use firstfault_record::{Cause, ObserverKind, Record};

use super::check::Check;

/// The only rank of a launch, which lives long enough to be seen and leaves no core file. The last
/// word is the shell's name for itself, and tells an admin who reads the record what it was.
const RANK: [&str; 7] = [
    "env",
    "PMI_RANK=0",
    "PMI_SIZE=1",
    "sh",
    "-c",
    "ulimit -c 0; sleep 1; kill -SEGV $$",
    "firstfault-doctor-test",
];
const DELIVERY_TIME: Duration = Duration::from_secs(15);
const LOST: &str = "a real job's failure would get no further";
const REMEDY: &str = "mend the misses above; `journalctl -u firstfault-agent` may say more";

pub fn checks(settings: &Settings, config: Option<&Path>, status: Option<&Status>) -> Vec<Check> {
    let record = match crash(config) {
        Ok(record) => record,
        Err(error) => return vec![Check::fail("test failure", format!("{error:#}"), LOST, REMEDY)],
    };
    let verdict = &record.verdict;
    let agent_saw_it = record
        .observers
        .iter()
        .any(|observer| observer.kind == ObserverKind::Agent && !observer.ranks.is_empty());
    let diagnosis = if (&verdict.cause, verdict.origin.rank) != (&Cause::SegmentationFault, Some(0)) {
        Check::fail(
            "test failure",
            format!("a crash of rank 0 was taken for: {}", verdict.summary),
            LOST,
            REMEDY,
        )
    } else if status.is_some() && !agent_saw_it {
        Check::fail("test failure", "the agent did not see the rank", LOST, REMEDY)
    } else {
        Check::ok("test failure", format!("{}: `firstfault show {}`", verdict.summary, record.id))
    };
    let delivery = match status.map(|status| &status.endpoint) {
        None => Check::fail("delivery", "no agent runs here, so nothing reached the collector", LOST, REMEDY),
        Some(EndpointStatus::None) => {
            Check::fail("delivery", "the agent knows of no collector", LOST, REMEDY)
        }
        Some(_) => delivery(settings, &record.id),
    };
    vec![diagnosis, delivery]
}

fn crash(config: Option<&Path>) -> anyhow::Result<Record> {
    let mut prefix = Command::new(env::current_exe()?);
    if let Some(file) = config {
        prefix.arg("--config").arg(file);
    }
    // The shell stands in for a launcher, whose ranks are its children.
    prefix.args(["--record", "/dev/stdout", "sh", "-c", "\"$@\"; exit", "launcher"]).args(RANK);
    let output = prefix.stdin(Stdio::null()).output().context("cannot start the prefix")?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("the prefix made no record: {}", String::from_utf8_lossy(&output.stderr)))
}

/// Has the agent fetch the record from the collector, as `firstfault show` would.
fn delivery(settings: &Settings, id: &str) -> Check {
    let (question, started) = (Question::Whole { id: id.to_owned() }, Instant::now());
    loop {
        let answer = client::records(settings, &question).map_err(|error| error.to_string());
        let why = match answer.and_then(|answer| answer.collector) {
            Ok(page) if page.records.iter().any(|record| record.verdict.cause != Cause::None) => {
                return Check::ok("delivery", "the record came back from the collector");
            }
            Ok(_) => "it has not arrived".to_owned(),
            Err(why) => why,
        };
        let is_taken =
            |status: Status| status.endpoint == EndpointStatus::Plain && status.spooled_records == 0;
        if started.elapsed() > DELIVERY_TIME {
            if client::status(settings).is_ok_and(is_taken) {
                let found = "the agent has sent its records, but the endpoint is no collector and cannot give one back";
                return Check::warn(
                    "delivery",
                    found,
                    "proof that it was stored",
                    &format!("look there for {id}"),
                );
            }
            return Check::fail(
                "delivery",
                format!("no record came back in {} s: {why}", DELIVERY_TIME.as_secs()),
                LOST,
                REMEDY,
            );
        }
        thread::sleep(Duration::from_millis(250));
    }
}
