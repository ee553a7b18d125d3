//! `/api/v1/incidents`.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::access::Admin;
use crate::http::{NoParameters, Refusal, Shared};
use crate::incidents::{Advanced, Step};
use crate::store::incidents::{self, Incident, IncidentFilter, IncidentPage};

#[derive(Deserialize, JsonSchema)]
pub struct Move {
    id: i64,
    step: Step,
}

pub async fn list(
    app: Shared,
    _: Admin,
    filter: Result<Query<IncidentFilter>, QueryRejection>,
) -> Result<Json<IncidentPage>, Refusal> {
    let Query(filter) = filter?;
    Ok(Json(app.database.read(move |sql| incidents::list(sql, &filter)).await?))
}

pub async fn fetch(
    app: Shared,
    _: Admin,
    _: NoParameters,
    id: Result<Path<i64>, PathRejection>,
) -> Result<Json<Incident>, Refusal> {
    let Path(id) = id?;
    let found = app.database.read(move |sql| incidents::find(sql, id)).await?;
    found.map(Json).ok_or_else(|| Refusal::not_found("incident"))
}

pub async fn advance(
    app: Shared,
    admin: Admin,
    path: Result<Path<Move>, PathRejection>,
) -> Result<Json<Incident>, Refusal> {
    let (Path(Move { id, step }), setup) = (path?, app.setup());
    let found =
        app.database.write(move |sql| crate::incidents::advance(sql, &setup.routing, id, step, &admin.name));
    let found = found.await?;
    app.wakeups.look();
    match found {
        Advanced::To(incident) => Ok(Json(*incident)),
        Advanced::NoSuchIncident => Err(Refusal::not_found("incident")),
        Advanced::Refused(why) => Err(Refusal::new(StatusCode::CONFLICT, why)),
    }
}
