//! Secrets that are derived from the admin token. Every collector accepts them, and a new token ends them all.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::setup::Setup;

/// Compares in a time that tells nothing of the secret but its length.
pub fn same_secret(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

pub(super) fn sign(setup: &Setup, purpose: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, setup.admin_token.reveal().as_bytes());
    BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, purpose.as_bytes()))
}

/// Opens the Atom feed and nothing else, and so may stand in a feed reader's URL.
pub fn feed_key(setup: &Setup) -> String {
    sign(setup, "feed")
}

/// Opens the record `id` and nothing else.
pub fn record_key(setup: &Setup, id: &str) -> String {
    sign(setup, &format!("record {id}"))
}
