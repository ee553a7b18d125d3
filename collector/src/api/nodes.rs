//! `/api/v1/nodes`.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use firstfault_config::Size;
use firstfault_record::{Heartbeat, HeartbeatReply, is_valid_id};
use schemars::JsonSchema;
use serde::Serialize;

use crate::heartbeats;
use crate::http::access::{Admin, Reporter};
use crate::http::{NoParameters, Refusal, Shared, body};
use crate::store::host_key;
use crate::store::nodes::{self, NodeStatus};

const MAX_HEARTBEAT_SIZE: Size = Size(1 << 20);

/// Every node whose agent has been heard, by name.
#[derive(Serialize, JsonSchema)]
pub struct NodeList {
    nodes: Vec<NodeStatus>,
}

pub async fn list(app: Shared, _: Admin, _: NoParameters) -> Result<Json<NodeList>, Refusal> {
    Ok(Json(NodeList { nodes: app.database.read(nodes::all).await? }))
}

pub async fn heartbeat(
    app: Shared,
    _: Reporter,
    host: Result<Path<String>, PathRejection>,
    content: Body,
) -> Result<Json<HeartbeatReply>, Refusal> {
    let host = host_key(&host?);
    if !is_valid_id(&host) {
        return Err(Refusal::bad("a host's name is 1 to 128 letters, digits, `-`, `_` and `.`"));
    }
    let mut heartbeat: Heartbeat = {
        let (bytes, _permit) = app.budget.read(content, MAX_HEARTBEAT_SIZE).await?;
        body::parse(&bytes, "a heartbeat").map_err(Refusal::bad)?
    };
    heartbeat.launches.retain(|id| is_valid_id(id));
    heartbeat.unwarned.retain(|id| is_valid_id(id));
    heartbeat.jobs.retain(|job| is_valid_id(&job.launch));
    heartbeat.asking.retain(|question| is_valid_id(&question.launch));
    Ok(Json(heartbeats::answer(&app, host, heartbeat).await?))
}
