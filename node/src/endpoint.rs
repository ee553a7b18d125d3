//! HTTP to where records go: a collector, or any server that takes JSON.

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::bail;
use firstfault_config::{Token, TokenError, UID_HEADER, loopback_port};
use firstfault_record::{Heartbeat, HeartbeatReply, Record};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use crate::protocol::EndpointStatus;

const RECORDS: &str = "/api/v1/records";
/// Where a collector on its defaults listens.
const NEARBY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7463);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Why a request came to nothing.
#[derive(Debug)]
pub enum Failure {
    /// Try again, not before the time that the server asked for.
    Later(Option<Duration>),
    /// The server has no such record, or no such route.
    NotFound,
    /// The server will never take this body.
    Refused(String),
}

pub struct Endpoint {
    settings: firstfault_config::Endpoint,
    client: Client,
    token: RefCell<Option<Token>>,
    /// Counts up through `url` and its fallbacks, at each failure.
    turn: Cell<usize>,
    status: RefCell<EndpointStatus>,
    /// Whether heartbeats and merged records can be had, once that is known.
    is_collector: Cell<Option<bool>>,
}

impl Endpoint {
    pub fn new(settings: &firstfault_config::Endpoint) -> anyhow::Result<Self> {
        let urls = settings.url.iter().chain(&settings.fallback_urls);
        let builder = crate::http::client(urls, settings.ca_file.as_deref())?;
        let builder = builder.connect_timeout(settings.timeout.0.min(Duration::from_secs(3)));
        let status = if settings.url.is_some() { EndpointStatus::Untried } else { EndpointStatus::None };
        Ok(Self {
            client: builder.user_agent(concat!("firstfault-agent/", env!("CARGO_PKG_VERSION"))).build()?,
            settings: settings.clone(),
            token: RefCell::default(),
            turn: Cell::new(0),
            status: status.into(),
            is_collector: Cell::new(None),
        })
    }

    pub fn status(&self) -> EndpointStatus {
        self.status.borrow().clone()
    }

    /// Whether there is, or has been, anywhere to send records.
    pub async fn exists(&self) -> bool {
        self.status() != EndpointStatus::None || self.url().await.is_some()
    }

    fn set_status(&self, status: EndpointStatus) {
        if self.status.replace(status.clone()) != status {
            match status {
                EndpointStatus::Collector => info!("the collector answers"),
                EndpointStatus::Plain => info!("the endpoint takes records"),
                EndpointStatus::TokenRefused => warn!("the endpoint refuses the token; records wait"),
                EndpointStatus::Unreachable(why) => warn!("the endpoint fails; records wait: {why}"),
                EndpointStatus::None | EndpointStatus::Untried => {}
            }
        }
    }

    async fn url(&self) -> Option<String> {
        let urls: Vec<&String> = self.settings.url.iter().chain(&self.settings.fallback_urls).collect();
        if !urls.is_empty() {
            return Some(urls[self.turn.get() % urls.len()].clone());
        }
        tokio::net::TcpStream::connect(NEARBY).await.ok()?;
        let owners = listeners(NEARBY.port());
        (!owners.is_empty() && owners.into_iter().all(is_trusted))
            .then(|| format!("http://{NEARBY}{RECORDS}"))
    }

    /// The token to send to `url`: the one that the settings name, else that of this machine's collector.
    /// It is kept until a request fails, since it may have been replaced or the port may have changed hands.
    fn token(&self, url: &str) -> anyhow::Result<Option<Token>> {
        let named = self.settings.token_file.clone();
        let Some(file) = named.clone().or_else(|| self.settings.nearby_token_file(url)) else {
            return Ok(None);
        };
        self.settings.check_cleartext(url)?;
        if let Some(token) = self.token.borrow().clone() {
            return Ok(Some(token));
        }
        let token = match Token::read(&file) {
            // The server there may want none. If it does, it says so.
            Err(TokenError::Unreadable { .. }) if named.is_none() => return Ok(None),
            token => token?,
        };
        let plain_port = loopback_port(url).filter(|_| url.starts_with("http:") && !self.settings.allow_http);
        let owner = file.metadata()?.uid();
        if let Some(uid) =
            plain_port.into_iter().flat_map(listeners).find(|&uid| !is_trusted(uid) && uid != owner)
        {
            bail!(
                "the token is not sent, since user {uid} holds the port; if that is the collector, use https:// or set endpoint.allow_http"
            );
        }
        self.token.replace(Some(token.clone()));
        Ok(Some(token))
    }

    /// A collector's route, if the endpoint's URL is shaped like a collector's.
    async fn route(&self, route: &str) -> Result<String, Failure> {
        let url = self.url().await.ok_or(Failure::Later(None))?;
        let base = url.trim_end_matches('/').strip_suffix(RECORDS).ok_or_else(|| self.found_plain())?;
        Ok(format!("{base}/api/v1/{route}"))
    }

    fn found_plain(&self) -> Failure {
        self.is_collector.set(Some(false));
        Failure::NotFound
    }

    fn request(&self, method: Method, url: &str, held: Duration) -> RequestBuilder {
        self.client.request(method, url).timeout(self.settings.timeout.0 + held)
    }

    /// Sends a request. A 4xx that is about the request itself comes back as a response.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let fail = |status: EndpointStatus, after: Option<Duration>| {
            self.set_status(status);
            self.token.take();
            self.turn.set(self.turn.get().wrapping_add(1));
            Failure::Later(after)
        };
        // The URL may hold a secret.
        let unreachable =
            |error: anyhow::Error| fail(EndpointStatus::Unreachable(format!("{error:#}")), None);
        let broken = |error: reqwest::Error| unreachable(error.without_url().into());
        let mut request = request.build().map_err(broken)?;
        if let Some(token) = self.token(request.url().as_str()).map_err(unreachable)? {
            let signed = RequestBuilder::from_parts(self.client.clone(), request).bearer_auth(token.reveal());
            request = signed.build().map_err(broken)?;
        }
        let response = self.client.execute(request).await.map_err(broken)?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(fail(EndpointStatus::TokenRefused, None)),
            StatusCode::NOT_IMPLEMENTED => Ok(response),
            status
                if status.is_server_error()
                    || status.is_redirection()
                    || matches!(status.as_u16(), 408 | 425 | 429) =>
            {
                Err(fail(EndpointStatus::Unreachable(format!("it answers {status}")), retry_after(&response)))
            }
            _ => Ok(response),
        }
    }

    pub async fn post(&self, body: Vec<u8>) -> Result<(), Failure> {
        let url = self.url().await.ok_or(Failure::Later(None))?;
        let request =
            self.request(Method::POST, &url, Duration::ZERO).header(header::CONTENT_TYPE, "application/json");
        let response = self.send(request.body(body)).await?;
        match response.status() {
            status if status.is_success() => {
                let is_collector = self.is_collector.get() == Some(true);
                self.set_status(if is_collector { EndpointStatus::Collector } else { EndpointStatus::Plain });
                Ok(())
            }
            status if matches!(status.as_u16(), 400 | 413 | 422) => Err(refusal(response).await),
            // A wrong URL is the settings' fault, not the record's.
            status => {
                self.set_status(EndpointStatus::Unreachable(format!("it answers {status}")));
                self.turn.set(self.turn.get().wrapping_add(1));
                Err(Failure::Later(None))
            }
        }
    }

    /// The merged record, which the collector may hold back for up to `wait` until it is complete.
    pub async fn fetch(&self, id: &str, wait: Duration) -> Result<Record, Failure> {
        if self.is_collector.get() == Some(false) {
            return Err(Failure::Later(None));
        }
        let url = self.route(&format!("records/{id}?wait_ms={}", wait.as_millis())).await?;
        let response = self.send(self.request(Method::GET, &url, wait)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(Failure::NotFound);
        }
        response.json().await.ok().filter(|record: &Record| record.id == id).ok_or(Failure::Later(None))
    }

    /// Asks a collector on behalf of one user: `get_for(1000, "records?job=4182")`.
    pub async fn get_for<T: DeserializeOwned>(&self, uid: u32, route: &str) -> Result<T, Failure> {
        self.call(Method::GET, route, Some(uid), None, Duration::ZERO).await
    }

    /// Any other request below a collector's `/api/v1/`, which it may hold for up to `held`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        uid: Option<u32>,
        body: Option<Vec<u8>>,
        held: Duration,
    ) -> Result<T, Failure> {
        let mut request = self.request(method, &self.route(route).await?, held);
        if let Some(uid) = uid {
            request = request.header(UID_HEADER, uid);
        }
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, "application/json").body(body);
        }
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() => response.json().await.map_err(|_| Failure::Later(None)),
            StatusCode::NOT_FOUND => Err(Failure::NotFound),
            _ => Err(refusal(response).await),
        }
    }

    pub async fn beat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatReply, Failure> {
        let url = self.route(&format!("nodes/{}", heartbeat.host)).await?;
        let request =
            self.request(Method::PUT, &url, Duration::from_millis(heartbeat.wait_ms)).json(heartbeat);
        let response = self.send(request).await?;
        let body = response.bytes().await.map_err(|_| Failure::Later(None))?;
        let reply = serde_json::from_slice(&body).ok().filter(|reply: &HeartbeatReply| reply.answered_us > 0);
        let reply = reply.ok_or_else(|| self.found_plain())?;
        self.is_collector.set(Some(true));
        self.set_status(EndpointStatus::Collector);
        Ok(reply)
    }

    /// Whether a failure leaves another URL to try at once.
    pub fn has_untried(&self, failures: u32) -> bool {
        failures as usize <= self.settings.fallback_urls.len()
    }
}

/// Any user can listen on a free port, and must get neither other users' records nor the token that way.
fn is_trusted(uid: u32) -> bool {
    crate::identity::is_system_account(uid) || uid == rustix::process::geteuid().as_raw()
}

/// The users who listen on `port`.
fn listeners(port: u16) -> Vec<u32> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let listening = sockets.filter(|socket| socket.state == procfs::net::TcpState::Listen);
    listening.filter(|socket| socket.local_address.port() == port).map(|socket| socket.uid).collect()
}

async fn refusal(mut response: Response) -> Failure {
    let words = response.chunk().await.ok().flatten().unwrap_or_default();
    let words: String =
        String::from_utf8_lossy(&words).chars().filter(|c| !c.is_control()).take(300).collect();
    Failure::Refused(format!("the endpoint answers {}: {words}", response.status()))
}

/// `Retry-After`, in seconds or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until = || {
        Duration::try_from(
            jiff::fmt::rfc2822::parse(value).ok()?.timestamp().duration_since(jiff::Timestamp::now()),
        )
        .ok()
    };
    Some(value.trim().parse().ok().map(Duration::from_secs).or_else(until)?.min(LONGEST_RETRY_AFTER))
}
