//! Certificates: the collector's own, and the authorities that it trusts.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use firstfault_config::read_secret;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ServerConfig};
use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsAcceptor;

use crate::tokens;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds against an old glibc")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn acceptor(certificate_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let key = read_secret(key_file).map_err(tokens::with_remedy)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .with_context(|| format!("cannot read a PEM private key from {}", key_file.display()))?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(certificate_file)?, key)
        .with_context(|| format!("cannot use {} with {}", certificate_file.display(), key_file.display()))?;
    Ok(Arc::new(config).into())
}

/// Trusts the system's authorities, and those in `ca_file`.
pub fn client(ca_file: Option<&Path>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let private = ca_file.map(certificates).transpose()?.unwrap_or_default();
    let builder = match Verifier::new_with_extra_roots(private, Arc::clone(builder.crypto_provider())) {
        Ok(verifier) => builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)),
        // A machine with no authorities at all can still speak plain HTTP.
        Err(_) if ca_file.is_none() => builder.with_root_certificates(rustls::RootCertStore::empty()),
        Err(error) => return Err(error).context("cannot use the CA file"),
    };
    Ok(builder.with_no_client_auth())
}

pub fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", file.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(certificates)
}
