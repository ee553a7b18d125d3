//! The `endpoint` section: where records go.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::url::{check_url, is_cleartext, loopback_port};
use crate::{Collector, Invalid, Span, Token, TokenError};

/// In this header a node names the one user whose records it asks a collector for.
pub const UID_HEADER: &str = "firstfault-uid";

/// A token would cross the network unencrypted.
#[derive(Debug, thiserror::Error)]
#[error(
    "the token is not sent over plain http:// beyond this machine: use https:// \
     (`firstfault-collector init` makes a certificate), or set endpoint.allow_http to true"
)]
pub struct Cleartext;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `url:`")]
pub struct Endpoint {
    /// A collector's `/api/v1/records`, or any HTTP server that takes JSON.
    pub url: Option<String>,
    /// Tried in order when `url` does not answer.
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub fallback_urls: Vec<String>,
    /// Holds the bearer token.
    pub token_file: Option<PathBuf>,
    /// The PEM certificate of a private authority.
    pub ca_file: Option<PathBuf>,
    /// Send the token over plain HTTP beyond loopback.
    pub allow_http: bool,
    /// How long one request may take.
    pub timeout: Span,
    /// The `collector` section of the same file, for a collector on this machine.
    #[serde(skip)]
    pub nearby: Box<Collector>,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self {
            url: None,
            fallback_urls: Vec::new(),
            token_file: None,
            ca_file: None,
            allow_http: false,
            timeout: Span::seconds(10),
            nearby: Box::default(),
        }
    }
}

impl Endpoint {
    /// The token in `token_file`, if one is set.
    pub fn token(&self) -> Result<Option<Token>, TokenError> {
        self.token_file.as_deref().map(Token::read).transpose()
    }

    /// The node token's file, if `url` leads to where this machine's own collector listens.
    pub fn nearby_token_file(&self, url: &str) -> Option<PathBuf> {
        (loopback_port(url) == Some(self.nearby.listen.port())).then(|| self.nearby.node_token_path())
    }

    /// To be called before any token is sent to `url`.
    pub fn check_cleartext(&self, url: &str) -> Result<(), Cleartext> {
        if is_cleartext(url) && !self.allow_http { Err(Cleartext) } else { Ok(()) }
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if let Some(url) = &self.url {
            check_url("endpoint.url", url)?;
        }
        for (index, url) in self.fallback_urls.iter().enumerate() {
            check_url(&format!("endpoint.fallback_urls[{index}]"), url)?;
        }
        Invalid::outside("endpoint.timeout", self.timeout, Span::millis(10), Span::seconds(3600))
    }
}
