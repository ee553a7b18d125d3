//! The statements that read and write each table of `migrations/`.

pub mod charges;
pub mod entries;
pub mod events;
pub mod incidents;
pub mod launches;
pub mod nodes;
pub mod outbox;
pub mod search;
pub mod usage;

use firstfault_diagnosis::escape::clip;
use firstfault_record::hostlist::short_name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A name cut to a length that every database can index.
pub fn indexable(name: &str) -> String {
    clip(name, 255).into_owned()
}

/// The one spelling under which a host is stored.
pub fn host_key(host: &str) -> String {
    indexable(short_name(host)).to_ascii_lowercase()
}

/// Where a page ended: the last row's time and number. Rows that come later do not shift it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Cursor(pub i64, pub i64);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(time, number): (&str, &str)| Some(Self(time.parse().ok()?, number.parse().ok()?));
        text.split_once('_').and_then(parse).ok_or("give the `next` of the page before")
    }
}

impl From<Cursor> for String {
    fn from(Cursor(time, number): Cursor) -> Self {
        format!("{time}_{number}")
    }
}

/// How many rows a page has when `limit` were asked for.
pub fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(50).clamp(1, 500) as usize
}
