//! The list of incidents, and one incident with its records.

use axum::Form;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Redirect;
use firstfault_diagnosis::units;
use maud::html;
use serde::Deserialize;

use super::incident_views::{card, table};
use super::layout::{self, Page};
use super::paging::{Paged, Position};
use super::records;
use super::sign_in::back_to;
use super::widgets::{tabs, url};
use crate::api;
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::store::incidents::{self, IncidentFilter, IncidentKind, IncidentState};
use crate::store::search::{self, Filter};

#[derive(Deserialize)]
pub struct Pressed {
    back: String,
}

pub async fn list(
    app: Shared,
    _: Admin,
    Paged(filter, pager): Paged<IncidentFilter>,
) -> Result<Page, Refusal> {
    let read = move |sql: &mut Sql| Ok((incidents::list(sql, &filter)?, incidents::count(sql, &filter)?));
    let (found, total) = app.database.read(read).await?;
    let tab = |(label, kind): (_, Option<IncidentKind>)| {
        let state = filter.state.map_or("", IncidentState::as_str);
        (
            label,
            url("/incidents", [("state", state), ("kind", kind.map_or("", IncidentKind::as_str))]),
            kind == filter.kind,
        )
    };
    let kinds = [
        ("All", None),
        ("Suspect nodes", Some(IncidentKind::SuspectNode)),
        ("Silent agents", Some(IncidentKind::SilentAgent)),
        ("Failures", Some(IncidentKind::Failures)),
    ];
    let title =
        if filter.state == Some(IncidentState::Resolved) { "Resolved incidents" } else { "Incidents" };
    let content = html! {
        h1 { (title) }
        (tabs(kinds.map(tab)))
        div #live { (table(&found.incidents, "None.")) (pager.links(&units::count(total as u64, "incident"), found.next)) }
    };
    Ok(layout::page(&app, "/", title, content))
}

pub async fn page(
    app: Shared,
    _: Admin,
    id: Result<Path<i64>, PathRejection>,
    Paged(position, pager): Paged<Position>,
) -> Result<Page, Refusal> {
    let Path(id) = id?;
    let incident = app.database.read(move |sql| incidents::find(sql, id)).await?;
    let incident = incident.ok_or_else(|| Refusal::not_found("incident"))?;
    let failures = Filter { cursor: position.cursor, ..Filter::failures() };
    let (heading, filter) = match incident.kind {
        IncidentKind::Failures => ("Its failures", Filter { incident: Some(id), ..failures }),
        _ => ("First faults on this node", Filter { node: incident.node.clone(), ..failures }),
    };
    let found = app.database.read(move |sql| search::list_and_count(sql, &filter)).await?;
    let content = html! { div #live { (card(&incident, &pager.here())) h2 { (heading) } (records::list(&found, &pager)) } };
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
