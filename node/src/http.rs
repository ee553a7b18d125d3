//! How the programs on a node connect to a collector: directly, and trusting only what they are told to.

use std::path::Path;

use anyhow::Context;
use reqwest::{Certificate, Client, ClientBuilder, redirect};

/// The start of a client for `urls`. `ca_file` takes the place of the system's authorities.
pub fn client<'a>(
    urls: impl IntoIterator<Item = &'a String>,
    ca_file: Option<&Path>,
) -> anyhow::Result<ClientBuilder> {
    // It fails only if it has been done before.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds against an old glibc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
    Ok(match ca_file {
        Some(file) => builder.tls_certs_only(authorities(file)?),
        None if urls.into_iter().any(|url| url.starts_with("https:")) => builder,
        // The system's roots cost memory, and may not be installed.
        None => builder.tls_certs_only([]),
    })
}

fn authorities(file: &Path) -> anyhow::Result<Vec<Certificate>> {
    let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(file)?)?);
    let authorities = read().with_context(|| format!("endpoint.ca_file {}", file.display()))?;
    anyhow::ensure!(!authorities.is_empty(), "endpoint.ca_file {} holds no PEM certificate", file.display());
    Ok(authorities)
}
