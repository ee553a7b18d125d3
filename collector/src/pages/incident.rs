//! One incident, with its records.

use axum::Form;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Redirect;
use maud::html;
use serde::Deserialize;

use super::layout::{self, Page};
use super::sign_in::back_to;
use super::widgets::{incident_card, record_table, records_url};
use crate::api;
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::listing::RecordKind;
use crate::store::entries::{self, Filter};
use crate::store::incidents::IncidentKind;

#[derive(Deserialize)]
pub struct Pressed {
    back: String,
}

pub async fn page(app: Shared, admin: Admin, id: Result<Path<i64>, PathRejection>) -> Result<Page, Refusal> {
    let incident = api::incidents::fetch(app.clone(), admin, id).await?.0;
    let failures = Filter { kind: Some(RecordKind::Failure), ..Filter::default() };
    let (heading, all, filter) =
        match incident.node.clone().filter(|_| incident.kind != IncidentKind::Failures) {
            Some(host) => (
                "First faults on this node",
                records_url("node", &host),
                Filter { node: Some(host), ..failures },
            ),
            None => (
                "Its failures",
                records_url("incident", &incident.id.to_string()),
                Filter { incident: Some(incident.id), ..failures },
            ),
        };
    let found = app.database.read(move |sql| entries::list(sql, &filter)).await?;
    let content = html! {
        div #live {
            (incident_card(&incident, &format!("/incidents/{}", incident.id)))
            h2 { (heading) }
            div.card.flush { (record_table(&found.records, "None.")) }
            @if found.next.is_some() { p { a href=(all) { "All of them" } } }
        }
    };
    Ok(layout::page(&app, "/", &incident.title, content))
}

pub async fn advance(
    app: Shared,
    admin: Admin,
    path: Result<Path<api::incidents::Move>, PathRejection>,
    Form(pressed): Form<Pressed>,
) -> Result<Redirect, Refusal> {
    api::incidents::advance(app, admin, path).await.map(|_| back_to(&pressed.back))
}
