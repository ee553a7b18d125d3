//! Posts JSON to a receiver, and reads from the answer whether to try again.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use firstfault_config::{Hook, Token, is_cleartext};
use jiff::Timestamp;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, StatusCode, Url};
use serde::Serialize;

use crate::tokens;

const CLEARTEXT: &str =
    "would cross the network in the clear: use https://, or set alerts.allow_http to true";

/// Why a message did not arrive. It never holds a URL, which may be a secret.
pub struct Undelivered {
    pub why: String,
    /// Sending the same again will not help.
    pub for_good: bool,
    /// How long the receiver asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Undelivered {
    pub fn for_now(error: impl Into<anyhow::Error>) -> Self {
        Self { why: format!("{:#}", error.into()), for_good: false, retry_after: None }
    }
}

pub struct Target {
    url: Url,
    token: Option<Token>,
}

impl Target {
    pub fn new(url: &str, token_file: Option<&Path>, allow_http: bool) -> Result<Self> {
        let token = token_file.map(|file| tokens::read(file, true)).transpose()?;
        ensure!(token.is_none() || allow_http || !is_cleartext(url), "its token {CLEARTEXT}");
        Ok(Self { url: Url::parse(url).context("its URL is not valid")?, token })
    }

    pub fn of_hook(hook: &Hook, allow_http: bool) -> Result<Self> {
        let secret = hook.url_file.as_deref().map(|file| tokens::read(file, true)).transpose()?;
        let url = secret.as_ref().map(Token::reveal).or(hook.url.as_deref()).unwrap_or_default();
        let target = Self::new(url, hook.token_file.as_deref(), allow_http)?;
        ensure!(secret.is_none() || allow_http || !is_cleartext(url), "its secret URL {CLEARTEXT}");
        Ok(target)
    }

    pub async fn post(&self, client: &Client, body: &impl Serialize) -> Result<(), Undelivered> {
        let mut request = client.post(self.url.clone()).json(body);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.reveal());
        }
        let mut answer = request.send().await.map_err(|error| Undelivered::for_now(error.without_url()))?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        let start = answer.chunk().await.ok().flatten().unwrap_or_default();
        // Error pages like to quote the path that was asked for.
        let words = String::from_utf8_lossy(&start).replace(self.url.path().trim_matches('/'), "");
        let passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        Err(Undelivered {
            why: format!("it answered {status} {}", super::line(words.trim())).trim_end().to_owned(),
            for_good: !passing && !status.is_server_error(),
            retry_after,
        })
    }
}

/// `Retry-After` is a number of seconds or a date.
fn delay(value: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    };
    value.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        assert_eq!(delay("30"), Some(Duration::from_secs(30)));
        assert_eq!(delay("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(delay("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(3600)));
        assert_eq!(delay("soon"), None);
    }
}
