//! `GET /api/v1/records`: lists and their filters.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use firstfault_config::Span;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::{micros, now_us};
use crate::http::access::Reader;
use crate::http::{Refusal, Shared};
use crate::listing::RecordKind;
use crate::store::Cursor;
use crate::store::entries::{self, Filter, RecordPage};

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
            uid: None,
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

pub async fn list(
    app: Shared,
    reader: Reader,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Json<RecordPage>, Refusal> {
    let filter = Filter { uid: reader.uid, ..search?.filter()? };
    app.conclusions.catch_up(&app.database).await?;
    Ok(Json(app.database.read(move |sql| entries::list(sql, &filter)).await?))
}
