//! Who may do what. A route says so by taking one of [`Admin`], [`Reader`] and [`Reporter`].
//!
//! The admin token, a session made with it, or a trusted proxy's word may do everything. The node token
//! posts, and reads for one user at a time: a record whose id it knows, or those of the uid that it names.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use firstfault_config::UID_HEADER;

use super::Refusal;
use super::keys::same_secret;
use super::session::Session;
use crate::App;
use crate::setup::Setup;

const PROXY_SECRET_HEADER: &str = "firstfault-proxy-secret";
/// How often a request that stays open is checked again.
const RECHECK: Duration = Duration::from_secs(1);

/// A request from an admin.
#[derive(Clone)]
pub struct Admin {
    /// The proxy's name for them, or `admin`.
    pub name: String,
    headers: HeaderMap,
    from: IpAddr,
}

/// A request from an admin, or from a node for one user.
pub struct Reader {
    /// The only user whose records may be shown. `None` for an admin who has named none.
    pub uid: Option<u32>,
}

/// A request from a node, or from an admin.
pub struct Reporter {
    /// The user for whom it asks, if it names one.
    pub uid: Option<u32>,
}

enum Caller {
    Admin(String),
    Node,
    /// It sent a secret, and that is wrong.
    Impostor(&'static str),
    Stranger,
}

impl Admin {
    /// Whether the token, session or proxy that let this admin in still would.
    pub async fn is_still_admitted(&self, app: &App) -> bool {
        matches!(identify(&self.headers, self.from, app).await, Ok(Caller::Admin(_)))
    }

    /// Returns when it no longer would.
    pub async fn shut_out(self, app: Arc<App>) {
        while self.is_still_admitted(&app).await {
            tokio::time::sleep(RECHECK).await;
        }
    }
}

impl Reader {
    /// A record's id starts with the uid that the kernel gave its launch.
    pub fn may_read(&self, id: &str) -> bool {
        self.uid.is_none_or(|uid| id.starts_with(&format!("{uid}-")))
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        let name = admit(request, app).await?;
        let name = name.ok_or_else(|| forbidden("this needs the admin token, not the node token"))?;
        Ok(Self { name, headers: request.headers.clone(), from: address(request)? })
    }
}

impl FromRequestParts<Arc<App>> for Reader {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        match (admit(request, app).await?, named_uid(&request.headers)?) {
            (None, None) => Err(forbidden(
                "this needs the admin token, or with the node token one user's `Firstfault-Uid`",
            )),
            (_, uid) => Ok(Self { uid }),
        }
    }
}

impl FromRequestParts<Arc<App>> for Reporter {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        admit(request, app).await?;
        Ok(Self { uid: named_uid(&request.headers)? })
    }
}

fn forbidden(why: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, why)
}

fn address(request: &Parts) -> Result<IpAddr, Refusal> {
    let peer =
        request.extensions.get::<SocketAddr>().ok_or_else(|| forbidden("the caller has no address"))?;
    Ok(peer.ip().to_canonical())
}

fn named_uid(headers: &HeaderMap) -> Result<Option<u32>, Refusal> {
    let Some(value) = headers.get(UID_HEADER) else { return Ok(None) };
    let uid = value.to_str().ok().and_then(|uid| uid.parse().ok());
    uid.map(Some).ok_or_else(|| Refusal::bad("Firstfault-Uid: give one user's number"))
}

/// The admin's name, or `None` for a node.
async fn admit(request: &Parts, app: &App) -> Result<Option<String>, Refusal> {
    if !request.method.is_safe() && is_cross_site(&request.headers) {
        return Err(forbidden("a page of another site may not post here"));
    }
    let from = address(request)?;
    let why = match identify(&request.headers, from, app).await? {
        Caller::Admin(name) => return Ok(Some(name)),
        Caller::Node => return Ok(None),
        Caller::Impostor(why) => {
            app.throttle.hold(from).await;
            why
        }
        Caller::Stranger => "this needs a token: send `Authorization: Bearer TOKEN`",
    };
    Err(Refusal::new(StatusCode::UNAUTHORIZED, why))
}

async fn identify(headers: &HeaderMap, from: IpAddr, app: &App) -> anyhow::Result<Caller> {
    let setup = app.setup();
    let secrets = setup.proxy_secret.as_ref().zip(text(headers, PROXY_SECRET_HEADER));
    let is_proxy = secrets.map(|(genuine, presented)| same_secret(genuine.reveal(), presented));
    if let Some(name) = proxied_user(headers, from, &setup).filter(|_| is_proxy == Some(true)) {
        return Ok(Caller::Admin(name.to_owned()));
    }
    let admin = Caller::Admin("admin".into());
    let refused = match presented_token(headers) {
        Some(token) if same_secret(setup.admin_token.reveal(), &token) => return Ok(admin),
        Some(token) if same_secret(setup.node_token.reveal(), &token) => return Ok(Caller::Node),
        Some(_) => Caller::Impostor("the token is wrong"),
        None if is_proxy == Some(false) => Caller::Impostor("the proxy's secret is wrong"),
        None => Caller::Stranger,
    };
    let Some(session) = Session::presented(headers, &setup) else { return Ok(refused) };
    Ok(if session.has_ended(&app.database).await? { refused } else { admin })
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A bearer token, or for a feed reader the password of basic authentication.
fn presented_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, secret) = text(headers, "authorization")?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(secret.trim()).ok()?).ok()?;
        return Some(pair.split_once(':')?.1.to_owned());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim().to_owned())
}

/// Browsers say where a post comes from. Other clients send neither header.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text(headers, "host"),
        (None, None) => false,
    }
}

/// Two such headers mean that the proxy has let a client's own through, so neither counts.
fn proxied_user<'a>(headers: &'a HeaderMap, from: IpAddr, setup: &Setup) -> Option<&'a str> {
    let proxy = &setup.settings.collector.trusted_proxy;
    let header = proxy.header.as_deref().filter(|header| headers.get_all(*header).iter().count() == 1)?;
    let name = text(headers, header).filter(|name| !name.is_empty())?;
    let admitted = proxy.users.is_empty() || proxy.users.iter().any(|user| user == name);
    (proxy.addresses.contains(&from) && admitted).then_some(name)
}
