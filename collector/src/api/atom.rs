//! `/feed.atom`: an entry for each incident.

use std::net::SocketAddr;

use axum::Extension;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use firstfault_diagnosis::escape::terminal;
use maud::{Markup, PreEscaped, html};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::clock::rfc3339;
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::keys::{feed_key, same_secret};
use crate::http::{Refusal, Shared};
use crate::store::incidents::{self, Incident, IncidentFilter, IncidentKind};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    /// Stands in for the token. The feed page links to the feed with it.
    key: Option<String>,
    kind: Option<IncidentKind>,
}

pub async fn feed(
    app: Shared,
    Extension(peer): Extension<SocketAddr>,
    admin: Result<Admin, Refusal>,
    subscription: Result<Query<Subscription>, QueryRejection>,
) -> Result<Response, Refusal> {
    let (Query(Subscription { key, kind }), setup) = (subscription?, app.setup());
    let keyed = key.map(|key| same_secret(&key, &feed_key(&setup)));
    if let (Err(refusal), None | Some(false)) = (admin, keyed) {
        if keyed.is_some() {
            app.throttle.hold(peer.ip()).await;
        }
        let mut response = refusal.into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            // Makes a feed reader ask for a password.
            response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"firstfault\""));
        }
        return Ok(response);
    }
    let incidents = app.database.read(move |sql| newest(sql, kind)).await?;
    let (base, cluster) = (setup.settings.collector.url(), setup.settings.cluster.as_deref());
    let feed = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n"))
        feed xmlns="http://www.w3.org/2005/Atom" {
            id { (base) "/feed.atom" }
            title { "firstfault" @if let Some(cluster) = cluster { ": " (xml(cluster)) } }
            updated { (rfc3339(incidents.first().map_or(0, |newest| newest.last_us))) }
            author { name { "firstfault" } }
            link rel="self" href={ (base) "/feed.atom" } {}
            link href={ (base) "/" } {}
            @for incident in &incidents { (entry(&base, incident)) }
        }
    };
    Ok(([(CONTENT_TYPE, "application/atom+xml; charset=utf-8")], feed.into_string()).into_response())
}

/// A flood of users' failures does not push the nodes' incidents out.
fn newest(sql: &mut Sql, only: Option<IncidentKind>) -> anyhow::Result<Vec<Incident>> {
    let mut all = Vec::new();
    for kind in IncidentKind::ALL.into_iter().filter(|&kind| only.is_none_or(|only| only == kind)) {
        all.extend(
            incidents::list(sql, &IncidentFilter { kind: Some(kind), ..IncidentFilter::default() })?
                .incidents,
        );
    }
    all.sort_by_key(|incident| -incident.last_us);
    Ok(all)
}

fn entry(base: &str, incident: &Incident) -> Markup {
    let url = format!("{base}/incidents/{}", incident.id);
    let repeated = incident.kind == IncidentKind::Failures && incident.count > 1;
    html! {
        entry {
            id { (url) }
            title type="text" { (xml(&incident.title)) @if repeated { " (" (incident.count) " failures)" } }
            published { (rfc3339(incident.first_us)) }
            updated { (rfc3339(incident.last_us)) }
            link href=(url) {}
            category term=(incident.kind.as_str()) {}
            content type="text" {
                @for clue in &incident.evidence { (xml(&clue.text)) "\n" }
                @if let Some(command) = &incident.drain_command { "To drain it: " (command) "\n" }
            }
        }
    }
}

/// XML cannot hold most control characters, or these two, even escaped.
fn xml(text: &str) -> String {
    terminal(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
