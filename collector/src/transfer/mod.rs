//! Backup and restore, as JSON Lines that either kind of database can read.
//!
//! First come lines of the form `{"table": NAME, "rows": [...]}`, with all that records cannot tell.
//! Then each record has a line, with its [`Standing`] added. A launch that is too large to hold in
//! memory has several, which merge as posts do.

pub mod export;
pub mod import;
mod tables;

use serde::{Deserialize, Serialize};

/// What the collector knew of a record beyond its content.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Standing {
    /// When it first came.
    received_us: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settled: Option<Settled>,
}

/// How a verdict has been counted.
#[derive(Clone, Deserialize, Serialize)]
struct Settled {
    incident: Option<i64>,
    /// It counts against its node.
    blames: bool,
    gist: String,
}
