//! Trades the admin token for a session cookie.

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use axum_extra::extract::CookieJar;
use maud::html;
use serde::Deserialize;

use super::layout::{Page, frame};
use crate::http::access::Admin;
use crate::http::keys::same_secret;
use crate::http::session::Session;
use crate::http::{Refusal, Shared};

#[derive(Deserialize)]
pub struct Credentials {
    token: String,
    #[serde(default)]
    back: String,
}

pub async fn page() -> Page {
    form("/", None)
}

/// `back` is where to go afterwards.
pub fn form(back: &str, complaint: Option<&str>) -> Page {
    let content = html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            label { "Admin token" input type="password" name="token" autocomplete="current-password" autofocus required; }
            @if let Some(complaint) = complaint { p.complaint role="alert" { (complaint) } }
            p.quiet { "It is in the file that " code { "firstfault-collector check" } " names." }
            button.primary name="back" value=(back) { "Sign in" }
        }
    };
    frame("Sign in", html! {}, content)
}

pub async fn submit(
    app: Shared,
    Extension(peer): Extension<SocketAddr>,
    Form(Credentials { token, back }): Form<Credentials>,
) -> Result<Response, Refusal> {
    let setup = app.setup();
    if !same_secret(setup.admin_token.reveal(), token.trim()) {
        app.throttle.hold(peer.ip()).await;
        let again = form(&back, Some("That is not the admin token."));
        return Ok((StatusCode::UNAUTHORIZED, again).into_response());
    }
    Ok((CookieJar::new().add(Session::new()?.cookie(&setup)), back_to(&back)).into_response())
}

pub async fn leave(app: Shared, _: Admin, headers: HeaderMap) -> Result<(CookieJar, Redirect), Refusal> {
    if let Some(session) = Session::presented(&headers, &app.setup()) {
        session.end(&app.database).await?;
    }
    Ok((CookieJar::from_headers(&headers).remove(Session::any_cookie()), Redirect::to("/sign-in")))
}

/// Goes to `path` if that is on this site, and else to the feed.
pub fn back_to(path: &str) -> Redirect {
    let plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    Redirect::to(if plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" })
}
