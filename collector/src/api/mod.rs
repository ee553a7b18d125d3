//! The JSON routes. The OpenAPI document is made from this one table, and `docs/api.md` introduces them.

mod atom;
mod events;
pub mod incidents;
mod nodes;
mod openapi;
pub mod record;
mod records;
mod stacks;
mod usage;

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with, put_with};
use axum::http::StatusCode;
use axum::{Json, Router};
use firstfault_record::{Heartbeat, Record};

use self::openapi::answers;
use crate::http::access::Reporter;
use crate::http::{Refusal, Shared};
use crate::usage::UsageTable;
use crate::{App, metrics};

pub fn routes() -> Router<Arc<App>> {
    openapi::documented(table)
}

/// A handler's arguments and result say who may call it and with what. Only raw bodies are named here.
#[rustfmt::skip]
fn table() -> ApiRouter<Arc<App>> {
    ApiRouter::new()
        .api_route("/api/v1/records", post_with(record::post, |op| {
            op.summary("Store a record, merged with those of its id. The answer comes once it is durable.").input::<Json<Record>>()
        }))
        .api_route("/api/v1/records", get_with(records::list, |op| op.summary("List records, newest first.")))
        .api_route("/api/v1/records/{id}", get_with(record::fetch, |op| op.summary("Fetch a whole record.").response::<200, Json<Record>>()))
        .api_route("/api/v1/jobs/{id}/stacks", post_with(stacks::ask, |op| op.summary("Ask a running job's nodes where its ranks are.")))
        .api_route("/api/v1/nodes", get_with(nodes::list, |op| op.summary("List nodes.")))
        .api_route("/api/v1/nodes/{host}", put_with(nodes::heartbeat, |op| {
            op.summary("Show a sign of life, and wait to hear of a failed launch.").input::<Json<Heartbeat>>()
        }))
        .api_route("/api/v1/incidents", get_with(incidents::list, |op| op.summary("List incidents.")))
        .api_route("/api/v1/incidents/{id}", get_with(incidents::fetch, |op| op.summary("Fetch an incident.")))
        .api_route("/api/v1/incidents/{id}/{step}", post_with(incidents::advance, |op| op.summary("Change an incident's state.")))
        .api_route("/api/v1/usage", get_with(usage::table, |op| {
            answers(op.response::<200, Json<UsageTable>>(), "text/csv").summary("Total the failures of a period, and the time that they cost.")
        }))
        .api_route("/api/v1/events", get_with(events::stream, |op| {
            answers(op, "text/event-stream").summary("Follow events: `alert` carries an Alert, and `incident` a changed Incident.")
        }))
        .api_route("/api/v1/openapi.json", get_with(openapi::serve, |op| op.summary("This document.")))
        .api_route("/api/v1/record.schema.json", get_with(record_schema, |op| op.summary("The JSON Schema of a record.")))
        .api_route("/feed.atom", get_with(atom::feed, |op| answers(op, "application/atom+xml").summary("Incidents as Atom.")))
        .api_route("/metrics", get_with(metrics::scrape, |op| answers(op, "text/plain").summary("Metrics for Prometheus.")))
        .api_route("/healthz", get_with(health, |op| answers(op, "text/plain").summary("Whether the collector can store records.")))
}

async fn record_schema(_: Reporter) -> Json<serde_json::Value> {
    Json(Record::json_schema())
}

async fn health(app: Shared) -> Result<&'static str, Refusal> {
    let failing =
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the store takes no records: see the collector's log");
    app.health.is_good(&app.database).await.then_some("ok\n").ok_or(failing)
}
