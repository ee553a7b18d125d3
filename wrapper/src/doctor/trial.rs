//! Sends one harmless real failure through the whole chain, and sees how far it gets.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::lookup::look_up;
use crate::client;
use anyhow::Context;
use firstfault_config::Settings;
use firstfault_node::protocol::{EndpointStatus, Status};
use firstfault_record::{Cause, ObserverKind, Record};

use super::check::Check;
use super::delivery::can_ask;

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
    let has_endpoint = status.is_some_and(|status| status.endpoint != EndpointStatus::None);
    [diagnosis].into_iter().chain(has_endpoint.then(|| delivery(settings, &record.id))).collect()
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

/// Asks the collector for the record. Without the token, an empty spool has to do.
fn delivery(settings: &Settings, id: &str) -> Check {
    let (endpoint, started) = (&settings.endpoint, Instant::now());
    let asks = endpoint.url.as_ref().is_some_and(|url| can_ask(endpoint, url));
    let is_delivered = || match asks {
        true => matches!(look_up(endpoint, id, Duration::ZERO), Ok(Some(_))),
        false => client::status(settings).is_ok_and(|status| {
            status.spooled_records == 0
                && matches!(status.endpoint, EndpointStatus::Collector | EndpointStatus::Plain)
        }),
    };
    while !is_delivered() {
        if started.elapsed() > DELIVERY_TIME {
            let found = format!("the record has not arrived after {} s", DELIVERY_TIME.as_secs());
            return Check::fail("delivery", found, LOST, REMEDY);
        }
        thread::sleep(Duration::from_millis(250));
    }
    Check::ok(
        "delivery",
        if asks { "the collector has the record" } else { "the agent has sent all its records" },
    )
}
