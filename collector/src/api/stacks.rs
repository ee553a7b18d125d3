//! `POST /api/v1/jobs/{id}/stacks`: asks a running job's nodes where its ranks are.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use firstfault_record::{Observer, PeerState, Question, Record, StacksAnswer, StacksReason};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::heartbeats::{self, MAX_WAIT_MS};
use crate::http::access::Reader;
use crate::http::{Refusal, Shared};
use crate::store::host_key;
use crate::store::nodes::{self, NodeStatus};

/// The name of a job array stands for all of its tasks.
const MOST_LAUNCHES: usize = 16;
/// How soon it is noticed that the launch has ended on a node that is waited for.
const POLL: Duration = Duration::from_millis(250);

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Asking {
    /// Only nodes of this cluster.
    cluster: Option<String>,
    /// How long to wait for the nodes: 10000 unless told, and at most 120000.
    wait_ms: u64,
}

impl Default for Asking {
    fn default() -> Self {
        Self { cluster: None, wait_ms: 10_000 }
    }
}

pub async fn ask(
    app: Shared,
    reader: Reader,
    job: Result<Path<String>, PathRejection>,
    asking: Result<Query<Asking>, QueryRejection>,
) -> Result<Json<StacksAnswer>, Refusal> {
    let (Path(job), Query(Asking { cluster, wait_ms })) = (job?, asking?);
    let deadline = Instant::now() + Duration::from_millis(wait_ms.min(MAX_WAIT_MS));
    let mut nodes = app.database.read(nodes::all).await?;
    nodes.retain(|node| {
        node.state != PeerState::Stopped && (cluster.is_none() || node.heartbeat.cluster == cluster)
    });
    let running = nodes.iter().flat_map(|node| &node.heartbeat.jobs);
    let own = running.filter(|running| running.is_called(&job) && reader.may_read(&running.launch));
    let ids: BTreeSet<&String> = own.map(|running| &running.launch).collect();
    let ids: Vec<String> = ids.into_iter().take(MOST_LAUNCHES).cloned().collect();
    if ids.is_empty() {
        return Ok(Json(StacksAnswer::default()));
    }
    let interest = app.wakeups.interest(&ids);
    let about =
        |id: &String| Question { launch: id.clone(), reason: StacksReason::Request, ..Question::default() };
    let question = heartbeats::ask(&app, ids.iter().map(about).collect()).await?;
    loop {
        let mut records = Vec::new();
        for id in &ids {
            records.extend(app.conclusions.listed(&app.database, id).await?.map(|listed| listed.record));
        }
        let answered: BTreeSet<(&str, String)> =
            records.iter().flat_map(|record| answers(record, question)).collect();
        let owes = |node: &NodeStatus| {
            let mut here =
                node.heartbeat.jobs.iter().map(|running| &running.launch).filter(|id| ids.contains(id));
            here.any(|id| !answered.contains(&(id.as_str(), node.host.clone())))
        };
        nodes.retain(owes);
        let silent_hosts: Vec<String> = nodes.iter().map(|node| node.host.clone()).collect();
        if nodes.iter().all(|node| node.state != PeerState::Alive) || Instant::now() >= deadline {
            let records = records.iter().map(|record| Record::clone(record)).collect();
            return Ok(Json(StacksAnswer { question, records, silent_hosts }));
        }
        interest.changed_before(deadline.min(Instant::now() + POLL)).await;
        nodes = app.database.read(move |sql| nodes::among(sql, &silent_hosts)).await?;
    }
}

/// The launch's id with each host that has answered.
fn answers(record: &Record, question: i64) -> impl Iterator<Item = (&str, String)> {
    let has_answered =
        move |node: &&Observer| node.stacks.as_ref().is_some_and(|stacks| stacks.question >= question);
    let hosts = record.observers.iter().filter(has_answered).filter_map(|node| node.host.as_deref());
    hosts.map(|host| (record.id.as_str(), host_key(host)))
}
