//! `GET /api/v1/records`.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;

use crate::http::access::Reader;
use crate::http::{Refusal, Shared};
use crate::search::Search;
use crate::store::search::{self, Filter, RecordPage};

pub async fn list(
    app: Shared,
    reader: Reader,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Json<RecordPage>, Refusal> {
    let filter = Filter { uid: reader.uid, ..search?.filter()? };
    app.conclusions.catch_up(&app.database).await?;
    Ok(Json(app.database.read(move |sql| search::list(sql, &filter)).await?))
}
