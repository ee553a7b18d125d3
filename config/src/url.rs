//! What the settings need to know of a URL. Errors never repeat one, since it may hold a secret.

use ::url::{Host, Url};

use crate::Invalid;

/// Catches the usual slips.
pub(crate) fn check_url(key: &str, url: &str) -> Result<(), Invalid> {
    let host = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")).unwrap_or_default();
    Invalid::unless(
        !host.is_empty() && !host.starts_with(['/', ':']) && !host.contains(char::is_whitespace),
        key,
        "is not a URL: write it like http://HOST:PORT/PATH or https://HOST/PATH",
    )
}

/// The port, if `url` leads to this machine without touching a network.
pub fn loopback_port(url: &str) -> Option<u16> {
    let url = Url::parse(url).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    };
    url.port_or_known_default().filter(|_| is_loopback)
}

/// Whether what is sent to `url` crosses a network unencrypted.
pub fn is_cleartext(url: &str) -> bool {
    !Url::parse(url).is_ok_and(|url| url.scheme() == "https") && loopback_port(url).is_none()
}
