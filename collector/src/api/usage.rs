//! `/api/v1/usage`.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::store::usage::Dimension;
use crate::usage::UsageTable;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    /// `cause` unless told.
    by: Dimension,
    /// An RFC 3339 time, a date, a month, `now`, `today`, `yesterday`, or an age such as `24h`.
    since: String,
    /// Written like `since`. A day or a month is included.
    until: String,
    /// A calendar month such as `2026-03`, in place of `since` and `until`.
    month: String,
    format: UsageFormat,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum UsageFormat {
    #[default]
    Json,
    Csv,
}

pub async fn table(
    app: Shared,
    _: Admin,
    query: Result<Query<UsageQuery>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(UsageQuery { by, since, until, month, format }) = query?;
    let (since, until) = UsageTable::bounds(&month, &since, &until)?;
    app.conclusions.catch_up(&app.database).await?;
    let table = UsageTable::read(&app, by, &since, &until).await?;
    Ok(match format {
        UsageFormat::Json => Json(table).into_response(),
        UsageFormat::Csv => {
            let file = format!("attachment; filename=\"failures-by-{}.csv\"", by.as_str());
            let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &file)];
            (headers, table.csv()?).into_response()
        }
    })
}
