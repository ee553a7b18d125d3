//! `/api/v1/records`.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use firstfault_config::Span;
use firstfault_record::{Record, is_valid_id};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::clock::{micros, now_us};
use crate::heartbeats::MAX_WAIT_MS;
use crate::http::access::{Admin, Reporter};
use crate::http::{Refusal, Shared, body};
use crate::listing::RecordKind;
use crate::store::Cursor;
use crate::store::entries::{self, Filter, RecordPage};
use crate::store::launches::Report;

/// A larger body is parsed off the threads that serve connections.
const PARSE_INLINE_BYTES: usize = 256 << 10;

/// The record is on disk.
#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    id: String,
}

/// The filters of a list. An empty one, as a form sends, is left out.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// `failure` (the default), `warning`, `healthy` or `all`.
    pub kind: String,
    /// A job's id, an array's, or one task's as `4100_7`, `4100.7` or `4100[7]`.
    pub job: String,
    pub cause: String,
    pub user: String,
    /// The node of the first fault.
    pub node: String,
    /// An incident's id.
    pub incident: String,
    /// Part of the summary, job name, command, function, file or first line of evidence, in any case.
    pub text: String,
    /// An RFC 3339 time, a date, or an age such as `24h`.
    pub since: String,
    /// Written like `since`.
    pub until: String,
    /// The `next` of the page before.
    pub cursor: Option<Cursor>,
    /// Records on a page: 50 unless told, and at most 500.
    pub limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Patience {
    /// Hold the request until the record is complete, for at most this long (up to 120000).
    #[serde(default)]
    wait_ms: u64,
}

impl Search {
    pub fn filter(&self) -> Result<Filter, Refusal> {
        let given = |value: &str| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let kind = match self.kind.as_str() {
            "" | "failure" => Some(RecordKind::Failure),
            "warning" => Some(RecordKind::Warning),
            "healthy" => Some(RecordKind::Healthy),
            "all" => None,
            _ => return Err(Refusal::bad("kind: use failure, warning, healthy or all")),
        };
        if self.text.len() > 200 {
            return Err(Refusal::bad("text: it is longer than 200 bytes"));
        }
        let incident = given(&self.incident).map(|id| id.parse()).transpose();
        Ok(Filter {
            kind,
            job: given(&self.job),
            cause: given(&self.cause),
            user: given(&self.user),
            node: given(&self.node),
            incident: incident.map_err(|_| Refusal::bad("incident: give its number"))?,
            text: given(&self.text),
            since_us: given(&self.since).map(|text| moment("since", &text)).transpose()?,
            until_us: given(&self.until).map(|text| moment("until", &text)).transpose()?,
            cursor: self.cursor,
            limit: self.limit,
        })
    }
}

/// A time as people write it. One with no offset is in the collector's zone.
pub fn moment(name: &str, text: &str) -> Result<i64, Refusal> {
    let local = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    let exact = text.parse::<jiff::Timestamp>().ok().or_else(|| Some(local()?.timestamp()));
    let ago = || Some(now_us().saturating_sub(micros(text.parse::<Span>().ok()?.0)));
    let hint = || {
        Refusal::bad(format!(
            "{name}: give a time such as 2026-03-01T08:00:00Z, a date, or an age such as 24h"
        ))
    };
    exact.map(|time| time.as_microsecond()).or_else(ago).ok_or_else(hint)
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
    Report::new(&record).map_err(|error| error.to_string())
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

pub async fn list(
    app: Shared,
    _: Admin,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Json<RecordPage>, Refusal> {
    let filter = search?.filter()?;
    app.conclusions.catch_up(&app.database).await?;
    Ok(Json(app.database.read(move |sql| entries::list(sql, &filter)).await?))
}

pub async fn fetch(
    app: Shared,
    _: Reporter,
    id: Result<Path<String>, PathRejection>,
    patience: Result<Query<Patience>, QueryRejection>,
) -> Result<Response, Refusal> {
    let (ids, wait_ms) = ([id?.0], patience?.wait_ms.min(MAX_WAIT_MS));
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
    let record = found.ok_or_else(|| Refusal::not_found("record"))?.record;
    Ok(tokio::task::block_in_place(|| Json(&*record).into_response()))
}
