//! `/metrics`, in Prometheus's text format.
//!
//! It needs no token, so no label names a user, a job or a node. Every label's values come from a
//! fixed list or from the settings. Counters are this collector's own; gauges are the database's.

use anyhow::Result;
use axum::extract::{MatchedPath, Request};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use firstfault_record::{Cause, Heartbeat, PeerState};
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::clock::{DAY, now_us};
use crate::database::Sql;
use crate::http::{Refusal, Shared};
use crate::store::incidents::IncidentKind;
use crate::store::nodes;
use crate::store::usage::{self, Dimension};

const OUTCOMES: [&str; 3] = ["sent", "postponed", "refused"];

type Labels = Vec<(&'static str, String)>;

/// The library writes a label's value as it is given, and a receiver's name can hold anything.
fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs.iter().map(|&(label, value)| (label, quoted(value))).collect()
}

#[derive(Default)]
pub struct Counters {
    requests: Family<Labels, Counter>,
    failures: Family<Labels, Counter>,
    messages: Family<Labels, Counter>,
}

impl Counters {
    pub fn failure(&self, cause: &Cause) {
        self.failures_of(&known(cause)).inc();
    }

    pub fn message(&self, receiver: &str, outcome: &'static str) {
        self.messages_to(receiver, outcome).inc();
    }

    fn failures_of(&self, cause: &Cause) -> Counter {
        self.failures.get_or_create_owned(&labels(&[("cause", cause.as_str())]))
    }

    fn messages_to(&self, receiver: &str, outcome: &str) -> Counter {
        self.messages.get_or_create_owned(&labels(&[("receiver", receiver), ("outcome", outcome)]))
    }

    /// A series is shown from 0, or Prometheus would miss its first increase.
    fn register(&self, registry: &mut Registry, receivers: &[String]) {
        causes().for_each(|cause| drop(self.failures_of(cause)));
        for receiver in receivers {
            OUTCOMES.iter().for_each(|outcome| drop(self.messages_to(receiver, outcome)));
        }
        registry.register("http_requests", "Requests answered", self.requests.clone());
        let help = "Failed launches, each counted once its verdict has settled";
        registry.register("failures", help, self.failures.clone());
        registry.register("alert_messages", "Tries to send a message to a receiver", self.messages.clone());
    }
}

/// Anyone with the node token can make up a cause.
fn known(cause: &Cause) -> Cause {
    if let Cause::Other(_) = cause { Cause::Unknown } else { cause.clone() }
}

fn causes() -> impl Iterator<Item = &'static Cause> {
    Cause::ALL.iter().filter(|cause| **cause != Cause::None)
}

pub async fn count_request(app: Shared, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    let series = labels(&[("route", &route), ("code", response.status().as_str())]);
    app.counters.requests.get_or_create(&series).inc();
    response
}

/// Registers a gauge with labels, and gives the function that sets one of its series.
fn gauge(registry: &mut Registry, name: &str, help: &str) -> impl Fn(&[(&'static str, &str)], i64) + use<> {
    let family = Family::<Labels, Gauge>::default();
    registry.register(name, help, family.clone());
    move |pairs, value| _ = family.get_or_create(&labels(pairs)).set(value)
}

pub async fn scrape(app: Shared) -> Result<Response, Refusal> {
    let receivers: Vec<String> = app.setup().settings.alerts.receivers.keys().cloned().collect();
    let mut own = Registry::with_prefix("firstfault");
    gauge(&mut own, "build_info", "The collector's version")(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    app.counters.register(&mut own, &receivers);
    let stored = app.database.read(move |sql| gauges(sql, &receivers)).await.ok();
    let is_up = stored.is_some() && app.health.is_good(&app.database).await;
    own.register("store_up", "Whether the database takes records", ConstGauge::new(i64::from(is_up)));
    let mut text = String::new();
    let written = [own].iter().chain(&stored).try_for_each(|registry| encode_registry(&mut text, registry));
    written.and_then(|()| encode_eof(&mut text)).map_err(anyhow::Error::from)?;
    // The library writes OpenMetrics, which differs in leaving `_total` off a counter's HELP and TYPE
    // lines. Fewer tools read that: `promtool` does not.
    for counter in ["http_requests", "failures", "alert_messages"] {
        text = text.replace(&format!(" firstfault_{counter} "), &format!(" firstfault_{counter}_total "));
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

fn gauges(sql: &mut Sql, receivers: &[String]) -> Result<Registry> {
    let mut registry = Registry::with_prefix("firstfault");
    let incidents = gauge(&mut registry, "incidents", "Incidents that are not resolved");
    for kind in IncidentKind::ALL.map(IncidentKind::as_str) {
        for state in ["open", "acknowledged"] {
            let count = sql.one(
                "SELECT COUNT(*) FROM incidents WHERE state <> 'resolved' AND kind = ?1 AND state = ?2",
                &[&kind, &state],
            )?;
            incidents(&[("kind", kind), ("state", state)], count);
        }
    }
    let nodes = nodes::all(sql)?;
    let heard = gauge(&mut registry, "nodes", "Nodes whose agents have been heard");
    for state in [PeerState::Alive, PeerState::Silent, PeerState::Stopped] {
        heard(&[("state", state.as_str())], nodes.iter().filter(|node| node.state == state).count() as i64);
    }
    let total = |count: fn(&Heartbeat) -> u64| {
        ConstGauge::new(nodes.iter().map(|node| count(&node.heartbeat).min(u32::MAX.into())).sum::<u64>())
    };
    let help = "Records that wait on the nodes to be posted";
    registry.register("agent_spooled_records", help, total(|heartbeat| heartbeat.spooled_records));
    let help = "Records that the agents say they dropped";
    registry.register("agent_dropped_records", help, total(|heartbeat| heartbeat.dropped_records));
    let losses = usage::totals(sql, Dimension::Cause, now_us() - DAY..i64::MAX)?;
    let lost =
        gauge(&mut registry, "lost_node_seconds", "Node time of the launches that failed in the last day");
    for cause in causes() {
        let seconds = losses
            .iter()
            .filter(|(name, _)| known(&name.as_str().into()) == *cause)
            .map(|(_, cost)| cost.node_seconds);
        lost(&[("cause", cause.as_str())], seconds.sum());
    }
    let pending: i64 = sql.one("SELECT COUNT(*) FROM launches WHERE concluded < revision", &[])?;
    registry.register(
        "pending_records",
        "Records that are stored but not yet concluded",
        ConstGauge::new(pending),
    );
    let overdue = gauge(&mut registry, "overdue_alerts", "Alerts that are due and have not been sent");
    for receiver in receivers {
        let count = sql.one(
            "SELECT COUNT(*) FROM outbox WHERE receiver = ?1 AND done_us IS NULL AND due_us <= ?2",
            &[receiver, &now_us()],
        )?;
        overdue(&[("receiver", receiver)], count);
    }
    Ok(registry)
}
