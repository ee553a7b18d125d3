//! One record: `POST /api/v1/records` and `GET /api/v1/records/{id}`.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use firstfault_record::{Record, is_valid_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::as_posted;
use crate::clock::now_us;
use crate::heartbeats::MAX_WAIT_MS;
use crate::http::access::{Reader, Reporter};
use crate::http::{Refusal, Shared, body};
use crate::store::launches::Report;

/// A larger body is parsed off the threads that serve connections.
const PARSE_INLINE_BYTES: usize = 256 << 10;

/// The record is on disk.
#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patience {
    /// Hold the request until the record is complete, for at most this long (up to 120000).
    #[serde(default)]
    wait_ms: u64,
}

/// Checks that `bytes` are a record, and cuts it into rows.
pub fn report(bytes: &[u8]) -> Result<Report, String> {
    let record: Record = body::parse(bytes, "a record")?;
    if !is_valid_id(&record.id) {
        return Err("not a record: its `id` must be 1 to 128 letters, digits, `-`, `_` and `.`".into());
    }
    if record.schema == 0 {
        return Err("not a record: its `schema` must be 1 or more".into());
    }
    Report::new(&record, bytes).map_err(|error| error.to_string())
}

pub async fn post(app: Shared, _: Reporter, content: Body) -> Result<Json<Receipt>, Refusal> {
    let (bytes, _permit) = app.budget.read(content, app.setup().settings.collector.max_record_size).await?;
    let report = match bytes.len() {
        ..PARSE_INLINE_BYTES => report(&bytes),
        _ => tokio::task::block_in_place(|| report(&bytes)),
    };
    drop(bytes);
    let report = report.map_err(Refusal::bad)?;
    let id = report.id.clone();
    if app.database.write(move |sql| report.store(sql, now_us(), None)).await? {
        app.conclusions.request();
    }
    Ok(Json(Receipt { id }))
}

pub async fn fetch(
    app: Shared,
    Reporter { uid }: Reporter,
    id: Result<Path<String>, PathRejection>,
    patience: Result<Query<Patience>, QueryRejection>,
) -> Result<Response, Refusal> {
    let (ids, wait_ms) = ([id?.0], patience?.wait_ms.min(MAX_WAIT_MS));
    if !(Reader { uid }).may_read(&ids[0]) {
        return Err(Refusal::not_found("record"));
    }
    let deadline = Instant::now() + Duration::from_millis(wait_ms);
    if wait_ms > 0 {
        let interest = app.wakeups.interest(&ids);
        while !app
            .conclusions
            .listed(&app.database, &ids[0])
            .await?
            .is_some_and(|listed| listed.record.complete)
            && interest.changed_before(deadline).await
        {}
    }
    let found = app.conclusions.current(&app.database, &ids[0]).await?;
    let found = found.ok_or_else(|| Refusal::not_found("record"))?;
    let json = app.database.read(move |sql| as_posted::json(sql, &found)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
}
