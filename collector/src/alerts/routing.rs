//! Applies the rules: which receivers get an alert, and when.

use std::collections::HashSet;

use anyhow::Result;
use firstfault_config::{AlertKind, AlertRule, Alerts};
use firstfault_record::{Owner, hostlist};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use super::Alert;
use crate::clock::{DAY, micros, now_us};
use crate::database::Sql;
use crate::store::{host_key, outbox};

/// Starts the topic of an alert that waits for the digest.
pub const DIGEST: &str = "digest ";

pub struct Routing {
    /// Each rule with its host lists expanded.
    rules: Vec<(AlertRule, HashSet<String>)>,
    digest_at: Time,
}

impl Routing {
    pub fn new(settings: &Alerts) -> Self {
        let everyone = settings.receivers.keys().cloned().collect();
        let usual = [AlertRule { to: everyone, owner: vec![Owner::Admin], ..AlertRule::default() }];
        let rules = if settings.rules.is_empty() { &usual[..] } else { &settings.rules };
        let expanded = |rule: &AlertRule| {
            let hosts = rule.node.iter().filter_map(|list| hostlist::expand(list)).flatten();
            (rule.clone(), hosts.map(|host| host_key(&host)).collect())
        };
        let (hour, minute) = settings.digest_time().unwrap_or_default();
        Self { rules: rules.iter().map(expanded).collect(), digest_at: Time::constant(hour, minute, 0, 0) }
    }

    /// Each receiver of `alert`, with the first rule that sends it there.
    pub fn matches<'a>(&'a self, alert: &'a Alert) -> impl Iterator<Item = (&'a str, &'a AlertRule)> {
        let rules = self.rules.iter().filter(|(rule, hosts)| admits(rule, hosts, alert));
        let all = rules.flat_map(|(rule, _)| rule.to.iter().map(move |receiver| (receiver.as_str(), rule)));
        let mut seen = HashSet::new();
        all.filter(move |(receiver, _)| seen.insert(*receiver))
    }

    /// Publishes `alert` and queues it for its receivers, in the transaction that gave rise to it.
    pub fn announce(&self, sql: &mut Sql, alert: &Alert) -> Result<()> {
        alert.publish(sql)?;
        let now_us = now_us();
        let topic =
            alert.incident.map_or_else(|| alert.id.clone(), |incident| format!("incident {incident}"));
        for (receiver, rule) in self.matches(alert) {
            if rule.digest {
                let due_us = next_time(self.digest_at, now_us, TimeZone::system()).unwrap_or(now_us + DAY);
                outbox::add(sql, receiver, &format!("{DIGEST}{topic}"), due_us, alert)?;
                continue;
            }
            let waited_us = now_us + micros(rule.group_wait.0);
            let due_us = match outbox::last_due(sql, receiver, &topic)? {
                _ if alert.kind != AlertKind::Failure => now_us,
                None => waited_us,
                Some(last_us) if last_us > now_us => last_us,
                Some(last_us) => waited_us.max(last_us + micros(rule.group_interval.0)),
            };
            outbox::add(sql, receiver, &topic, due_us, alert)?;
        }
        Ok(())
    }
}

fn admits(rule: &AlertRule, hosts: &HashSet<String>, alert: &Alert) -> bool {
    fn among<T: PartialEq>(wanted: &[T], found: &[T]) -> bool {
        wanted.is_empty() || found.iter().any(|item| wanted.contains(item))
    }
    among(&rule.kind, &[alert.kind])
        && among(&rule.cause, alert.cause.as_slice())
        && among(&rule.owner, std::slice::from_ref(&alert.owner))
        && among(&rule.user, &alert.users)
        && (rule.node.is_empty() || alert.node.as_ref().is_some_and(|node| hosts.contains(node)))
        && alert.node_count.unwrap_or(0) >= rule.min_nodes
        && alert.rank_count.unwrap_or(0) >= rule.min_ranks
}

/// When the clocks of `zone` next show `time`.
fn next_time(time: Time, now_us: i64, zone: TimeZone) -> Result<i64, jiff::Error> {
    let now = Zoned::new(Timestamp::from_microsecond(now_us)?, zone.clone());
    let today = now.date().to_datetime(time).to_zoned(zone.clone())?;
    let next = if today > now { today } else { now.date().tomorrow()?.to_datetime(time).to_zoned(zone)? };
    Ok(next.timestamp().as_microsecond())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use firstfault_config::Settings;
    use firstfault_record::Cause;

    use super::*;
    use crate::listing::Listing;

    #[test]
    fn a_rule_admits_an_alert_only_if_every_condition_holds() {
        let mut listing = Listing { node_count: 4, rank_count: 64, ..Listing::default() };
        listing.job.user = Some("alice".into());
        (listing.verdict.cause, listing.verdict.owner) = (Cause::OutOfMemory, Owner::User);
        listing.verdict.origin.host = Some("GPU07.example.org".into());
        let alert = Alert::of_record(&listing, None);
        let admitted = |conditions: &str| {
            let hook = "{webhook: {url: 'http://127.0.0.1/'}}";
            let text = format!("alerts: {{receivers: {{a: {hook}}}, rules: [{{to: [a], {conditions}}}]}}");
            let settings = Settings::parse(&text, Path::new("test")).unwrap();
            Routing::new(&settings.alerts).matches(&alert).count() == 1
        };
        for (yes, no) in [
            ("kind: [failure]", "kind: [warning, suspect_node]"),
            ("cause: [abort, out_of_memory]", "cause: [abort]"),
            ("owner: [user]", "owner: [admin]"),
            ("node: ['gpu[01-08]']", "node: ['gpu[08-16]']"),
            ("user: [alice]", "user: [bob]"),
            ("min_nodes: 4", "min_nodes: 5"),
            ("min_ranks: 64", "min_ranks: 65"),
            ("user: [alice], min_nodes: 4", "user: [alice], min_nodes: 5"),
        ] {
            assert!(admitted(yes) && !admitted(no), "{yes} / {no}");
        }
    }

    #[test]
    fn the_digest_keeps_its_hour_when_the_clocks_change() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let us = |time: &str| time.parse::<Timestamp>().unwrap().as_microsecond();
        let next = |now| next_time(Time::constant(8, 0, 0, 0), us(now), zone.clone()).unwrap();
        assert_eq!(next("2026-03-28T06:59:00Z"), us("2026-03-28T07:00:00Z"));
        assert_eq!(next("2026-03-28T07:00:00Z"), us("2026-03-29T06:00:00Z"));
    }
}
