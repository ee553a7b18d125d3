//! Checks the way from this node to the collector: token, endpoint, clock and spool.
//!
//! The agent's own experience counts most, and is all that an ordinary user has. Whoever can read
//! the token also asks each address directly, with a request that stores nothing.

use std::io::ErrorKind;

use firstfault_config::{Endpoint, Settings, Token, TokenError};
use firstfault_diagnosis::units;
use firstfault_node::protocol::{EndpointStatus, Status};
use firstfault_record::Clock;

use super::check::Check;
use super::probe::probe;
use super::role::Role;

const WAITING: &str = "the feed, alerts and other nodes' evidence; records wait in the agent's spool";
/// Schedulers' and MPI libraries' messages are dated to the second.
const TOLERATED_OFFSET_US: u64 = 1_000_000;

pub fn checks(settings: &Settings, role: Role, status: Option<&Status>) -> Vec<Check> {
    let endpoint = &settings.endpoint;
    let mut checks: Vec<Check> = token_file(endpoint).into_iter().collect();
    let urls = endpoint.url.iter().chain(&endpoint.fallback_urls);
    let asked: Vec<Check> = urls.filter_map(|url| ask(endpoint, url)).collect();
    match status {
        Some(status) => checks.push(outcome("from the agent", &status.endpoint)),
        None if endpoint.url.is_none() => checks.push(outcome("", &EndpointStatus::None)),
        None if asked.is_empty() => checks.push(Check::warn(
            "collector",
            "not checked: that takes an agent, or a collector's URL and its token",
            "nothing yet",
            "run this where an agent runs",
        )),
        None => {}
    }
    checks.extend(asked);
    checks.extend((role != Role::Login).then(|| clock(status.and_then(|status| status.clock.as_ref()))));
    checks.extend(status.map(spool));
    checks
}

/// Whether this process can ask `url` as the agent would. Other servers take nothing but records.
fn can_ask(endpoint: &Endpoint, url: &str) -> bool {
    let file = endpoint.token_file.clone().or_else(|| endpoint.nearby_token_file(url));
    url.trim_end_matches('/').ends_with("/api/v1/records")
        && file.is_none_or(|file| Token::read(&file).is_ok())
}

fn token_file(endpoint: &Endpoint) -> Option<Check> {
    let file = endpoint.token_file.as_ref()?;
    Some(match endpoint.token() {
        Err(error @ TokenError::Exposed { .. }) => Check::fail(
            "token",
            error.to_string(),
            WAITING,
            "run that command; with the token, any user could post records and read those of others",
        ),
        Ok(_) => Check::ok("token", file.display().to_string()),
        Err(TokenError::Unreadable { reason, .. }) if reason.kind() == ErrorKind::PermissionDenied => {
            Check::ok("token", format!("{} is closed to you, as it should be", file.display()))
        }
        Err(error) => {
            Check::fail("token", error.to_string(), WAITING, "put the collector's node token in that file")
        }
    })
}

fn ask(endpoint: &Endpoint, url: &str) -> Option<Check> {
    let only = Endpoint { url: Some(url.to_owned()), fallback_urls: Vec::new(), ..endpoint.clone() };
    let status = can_ask(endpoint, url).then(|| probe(&only))?;
    // The rest of a URL may hold a secret.
    let host = url.split('/').nth(2).and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
    Some(outcome(host, &status))
}

fn outcome(place: &str, status: &EndpointStatus) -> Check {
    let subject = "collector";
    match status {
        EndpointStatus::Collector => {
            Check::ok(subject, format!("{place}: it answers, and accepts this node"))
        }
        EndpointStatus::Plain => Check::warn(
            subject,
            format!("{place}: the endpoint is some other HTTP server"),
            "other nodes' evidence in reports, and noticing a lost node",
            "nothing if that is meant; a collector's URL ends in /api/v1/records",
        ),
        EndpointStatus::None => Check::warn(
            subject,
            "none is set",
            "the feed, alerts and other nodes' evidence; records stay on this node",
            "run `firstfault-collector init` on one host, and copy the files that it names to this one",
        ),
        EndpointStatus::Untried => Check::warn(
            subject,
            format!("{place}: nothing has been sent yet"),
            "nothing yet",
            "`firstfault doctor --test-failure` sends a record",
        ),
        EndpointStatus::TokenRefused => Check::fail(
            subject,
            format!("{place}: it refuses the token"),
            WAITING,
            "endpoint.token_file must hold the node token; `firstfault-collector check` there names its file",
        ),
        EndpointStatus::Unreachable(why) => Check::fail(
            subject,
            format!("{place}: {why}"),
            WAITING,
            "check that the collector runs, then endpoint.url, the firewall and endpoint.ca_file",
        ),
    }
}

fn clock(clock: Option<&Clock>) -> Check {
    let Some(Clock { offset_us, error_us }) = clock else {
        let lost = "allowance for skew when faults on two nodes are put in order";
        return Check::warn(
            "clock",
            "not compared with a collector's",
            lost,
            "an agent does that once it reaches one",
        );
    };
    let (offset_us, error_us, is_ahead) = (offset_us.unsigned_abs(), error_us.unsigned_abs(), *offset_us > 0);
    if offset_us.saturating_sub(error_us) <= TOLERATED_OFFSET_US {
        let bound_ms = offset_us.saturating_add(error_us).div_ceil(1000);
        return Check::ok("clock", format!("within {bound_ms} ms of the collector's"));
    }
    let side = if is_ahead { "ahead of" } else { "behind" };
    Check::warn(
        "clock",
        format!("{} {side} the collector's", units::duration(offset_us / 1_000_000)),
        "times that agree with other nodes' logs; verdicts allow for the offset",
        "run chrony or another NTP client on both machines",
    )
}

fn spool(status: &Status) -> Check {
    let records = |count| units::count(count, "record");
    match status {
        Status { spool_error: Some(why), .. } => Check::fail(
            "spool",
            why.clone(),
            "undelivered records, if the node reboots",
            "make agent.state_dir writable, and free some space there",
        ),
        Status { dropped_records: dropped @ 1.., .. } => Check::warn(
            "spool",
            format!("it was full, and dropped {}", records(*dropped)),
            "those records",
            "mend the way to the collector, or raise agent.spool_limit",
        ),
        Status { refused_records: refused @ 1.., .. } => Check::warn(
            "spool",
            format!("the endpoint refused {} for good", records(*refused)),
            "those records in the collector; they are set aside below agent.state_dir",
            "`journalctl -u firstfault-agent` has the endpoint's reason",
        ),
        Status { spooled_records, .. } => {
            Check::ok("spool", format!("{} waiting", records(*spooled_records)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_only_called_wrong_beyond_the_error_of_its_measurement() {
        let first_line = |offset_us, error_us| {
            let text = clock(Some(&Clock { offset_us, error_us })).to_string();
            text.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(first_line(-300, 900), "ok clock within 2 ms of the collector's");
        assert_eq!(first_line(3_000_000, 2_500_000), "ok clock within 5500 ms of the collector's");
        assert_eq!(first_line(-45_000_000, 900), "warn clock 45 s behind the collector's");
    }
}
