//! The settings with the files that they name read in. A reload replaces this whole, or not at all.

use anyhow::{Result, ensure};
use firstfault_config::{Settings, Token};
use tokio_rustls::TlsAcceptor;

use crate::alerts::{Receivers, Routing};
use crate::clock::micros;
use crate::{tls, tokens};

pub struct Setup {
    pub settings: Settings,
    pub node_token: Token,
    pub admin_token: Token,
    pub proxy_secret: Option<Token>,
    pub tls: Option<TlsAcceptor>,
    pub routing: Routing,
    pub receivers: Receivers,
}

impl Setup {
    pub fn new(settings: Settings) -> Result<Self> {
        let collector = &settings.collector;
        let (listen, proxy) = (collector.listen, &collector.trusted_proxy);
        let node_token = tokens::read(&collector.node_token_path(), collector.node_token_file.is_some())?;
        let admin_token = tokens::read(&collector.admin_token_path(), collector.admin_token_file.is_some())?;
        let proxy_secret = proxy.secret_file.as_deref().map(|file| tokens::read(file, true)).transpose()?;
        ensure!(
            node_token.reveal() != admin_token.reveal(),
            "the node token and the admin token are the same, so any node could read every record"
        );
        ensure!(
            proxy_secret.as_ref().is_none_or(|secret| secret.reveal() != node_token.reveal()),
            "the node token and the proxy's secret are the same, so any node could pass for the proxy"
        );
        ensure!(
            proxy.header.is_none() || proxy_secret.is_some(),
            "anyone who can connect from the proxy's address could forge its header: set \
             collector.trusted_proxy.secret_file, and have the proxy send that secret as Firstfault-Proxy-Secret"
        );
        let files = collector.tls.certificate_file.as_ref().zip(collector.tls.key_file.as_ref());
        let tls = files.map(|(certificate, key)| tls::acceptor(certificate, key)).transpose()?;
        ensure!(
            tls.is_some() || collector.allow_http || listen.ip().to_canonical().is_loopback(),
            "collector.listen is {listen}, so without TLS the tokens would cross the network in the clear: \
             set collector.tls (`firstfault-collector init` makes a certificate), or collector.allow_http to true"
        );
        let (routing, receivers) = (Routing::new(&settings.alerts), Receivers::new(&settings.alerts)?);
        Ok(Self { settings, node_token, admin_token, proxy_secret, tls, routing, receivers })
    }

    pub fn incident_window_us(&self) -> i64 {
        micros(self.settings.collector.incident_window.0)
    }

    pub fn settle_us(&self) -> i64 {
        micros(self.settings.alerts.settle.0)
    }
}
