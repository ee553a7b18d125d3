//! The web pages. They are rendered here, where `maud` escapes all text, and need nothing from outside.

mod feed;
mod incident;
mod incident_views;
mod job;
mod layout;
mod node;
mod overview;
mod paging;
mod record;
mod records;
mod sign_in;
mod widgets;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};

use crate::App;
use crate::http::Refusal;

/// Should escaping ever fail, the browser still runs no script but ours and sends nothing elsewhere.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(feed::page))
        .route("/records", get(records::page))
        .route("/records/{id}", get(record::page))
        .route("/shared/{id}", get(record::shared))
        .route("/find", get(job::find))
        .route("/jobs", get(job::page))
        .route("/incidents", get(incident::list))
        .route("/incidents/{id}", get(incident::page))
        .route("/incidents/{id}/{step}", post(incident::advance))
        .route("/nodes", get(node::list))
        .route("/nodes/{host}", get(node::page))
        .route("/overview", get(overview::page))
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/sign-out", post(sign_in::leave))
        .route("/assets/style.css", asset("text/css", include_str!("../../assets/style.css")))
        .route("/assets/live.js", asset("text/javascript", include_str!("../../assets/live.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .route_layer(from_fn(for_browsers))
}

/// Answers a request that no route takes. A slash at the end is forgiven, and a browser gets a page.
pub async fn fallback(uri: Uri, headers: HeaderMap) -> Response {
    let path = uri.path().trim_end_matches('/');
    // A browser would take a path that begins with two slashes for another site.
    if path.len() < uri.path().len() && path.starts_with('/') && !path[1..].starts_with(['/', '\\']) {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Redirect::permanent(&format!("{path}{query}")).into_response();
    }
    match headers.get(header::ACCEPT).is_some_and(|types| types.as_bytes().starts_with(b"text/html")) {
        true => (StatusCode::NOT_FOUND, layout::notice("there is no such page")).into_response(),
        false => Refusal::not_found("route").into_response(),
    }
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    get(async move || ([(header::CONTENT_TYPE, media_type)], text))
}

/// Shows a refusal as a page, the sign-in form if that is what is missing, and guards every answer.
async fn for_browsers(request: Request, next: Next) -> Response {
    let wanted = if request.method() == Method::GET { request.uri().to_string() } else { "/".into() };
    let mut response = next.run(request).await;
    if let Some(crate::http::Problem { error }) = response.extensions_mut().remove() {
        let page = match response.status() {
            StatusCode::UNAUTHORIZED => sign_in::form(&wanted, None),
            _ => layout::notice(&error),
        };
        response = (response.status(), page).into_response();
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
