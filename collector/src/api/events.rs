//! `/api/v1/events`: alerts and changes to incidents as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::App;
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::store::events;

const MAX_BACKLOG: u32 = 10_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reach {
    /// Begin with this many past events (up to 10000). A `Last-Event-ID` header overrides it.
    #[serde(default)]
    last: u32,
    /// `false` ends the stream after the past events.
    follow: Option<bool>,
}

pub async fn stream(
    app: Shared,
    admin: Admin,
    headers: HeaderMap,
    reach: Result<Query<Reach>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(Reach { last, follow }) = reach?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let seen = match resumed {
        // An id beyond the log is from another database, and would hide every event up to it.
        Some(seen) => app.database.read(events::newest).await?.min(seen),
        None => app.database.read(move |sql| events::before_last(sql, last.min(MAX_BACKLOG))).await?,
    };
    let shut_out = admin.clone().shut_out(Arc::clone(&app));
    let next = move |seen| next_batch(Arc::clone(&app), admin.clone(), seen, follow != Some(false));
    let batches = stream::unfold(seen, next).take_until(shut_out);
    // Gives the client an id to resume from even if nothing happens.
    let opening = Event::default().id(seen.to_string()).retry(Duration::from_secs(2));
    let events = stream::iter([opening]).chain(batches.flat_map(stream::iter)).map(Ok::<_, Infallible>);
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())).into_response())
}

/// Waits for events after `seen`. The stream ends on any trouble, and the client resumes it.
async fn next_batch(app: Arc<App>, admin: Admin, seen: i64, follow: bool) -> Option<(Vec<Event>, i64)> {
    let mut newest = app.wakeups.newest();
    loop {
        let batch = app.database.read(move |sql| events::after(sql, seen)).await.ok()?;
        if let Some(last) = batch.last() {
            let event = |event: &events::Event| {
                Event::default().id(event.number.to_string()).event(&event.kind).data(&event.body)
            };
            let events = batch.iter().map(event).collect();
            return admin.is_still_admitted(&app).await.then_some((events, last.number));
        }
        tokio::select! {
            changed = newest.changed(), if follow => changed.ok()?,
            () = app.wakeups.stopped(), if follow => return None,
            else => return None,
        }
    }
}
