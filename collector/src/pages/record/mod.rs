//! One record: the verdict first, then all that it rests on. Staff and a shared link see the same evidence.

mod audience;
mod charts;
mod fate;
mod rank_map;
mod reply;
mod stacks;
mod timeline;
mod verdict;

use std::net::SocketAddr;

use axum::Extension;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use firstfault_record::Record;
use maud::{Markup, html};
use serde::Deserialize;

use self::audience::Audience;
use self::fate::Seen;
use super::layout;
use crate::App;
use crate::conclusion::Concluded;
use crate::http::access::Admin;
use crate::http::keys::{record_key, same_secret};
use crate::http::{NoParameters, Refusal, Shared};
use crate::listing::Listing;
use crate::store::launches;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    #[serde(default)]
    key: String,
}

pub async fn page(
    app: Shared,
    _: Admin,
    _: NoParameters,
    id: Result<Path<String>, PathRejection>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    show(&app, id?.0, &request, Audience::Staff).await
}

/// The page behind the link that staff give to a user.
pub async fn shared(
    app: Shared,
    Extension(peer): Extension<SocketAddr>,
    id: Result<Path<String>, PathRejection>,
    key: Result<Query<Key>, QueryRejection>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let Path(id) = id?;
    if !same_secret(&key?.key, &record_key(&app.setup(), &id)) {
        app.throttle.hold(peer.ip()).await;
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "this link is cut short or no longer valid: ask for a new one",
        ));
    }
    show(&app, id, &request, Audience::User).await
}

async fn show(app: &App, id: String, request: &HeaderMap, audience: Audience) -> Result<Response, Refusal> {
    if is_shown(app, id.clone(), request).await? {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let found = app.conclusions.current(&app.database, &id).await?;
    let Concluded { launch, record } = found.ok_or_else(|| Refusal::not_found("record"))?;
    let listing = Listing::new(&record, launch.received_us, launch.reported_us);
    let staff = audience == Audience::Staff;
    let content = tokio::task::block_in_place(|| {
        html! {
            div #live data-revision=(launch.revision) {
                (verdict::heading(&listing, audience))
                @if staff { (reply::section(&record, &listing, &reply::shared_link(&app.setup(), request, &id))) }
                (evidence(&record, audience))
            }
            p.quiet { "Record " code { (id) } @if staff { " · " a href={ "/api/v1/records/" (id) } { "JSON" } } }
        }
    });
    let title = listing.job_name();
    Ok(if staff {
        layout::page(app, "/records", &title, content)
    } else {
        layout::frame(&title, html! {}, content)
    }
    .into_response())
}

/// An open page keeps asking whether its revision is the latest, which costs no conclusion.
async fn is_shown(app: &App, id: String, request: &HeaderMap) -> Result<bool, Refusal> {
    let Some(shown) = request.get(header::IF_NONE_MATCH) else { return Ok(false) };
    let launch = app.database.read(move |sql| launches::find(sql, &id)).await?;
    Ok(launch.is_some_and(|launch| *shown == format!("\"{}\"", launch.revision)))
}

fn evidence(record: &Record, audience: Audience) -> Markup {
    let ranks = Seen::all(record);
    html! {
        (verdict::reasoning(&record.verdict))
        (verdict::stack(&record.verdict))
        (stacks::section(record))
        (charts::section(record, &ranks))
        (timeline::section(record, &ranks))
        (rank_map::section(record, &ranks, audience))
    }
}
