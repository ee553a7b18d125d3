//! The record as a whole.

use crate::macros::record_struct;
use crate::{Job, Launch, Observer, Verdict};

/// The version of the record format that this release writes.
pub const SCHEMA: u32 = 1;

record_struct! {
    /// One launch: a run of the prefix, or one run of a job that did not use it.
    pub struct Record {
        /// The version of the format.
        pub schema: u32,
        /// Names the launch. Records with one id merge.
        pub id: String,
        /// Every observer has finished and no rank is unaccounted for.
        pub complete: bool,
        pub started_us: Option<i64>,
        /// Null while an observer is still watching.
        pub ended_us: Option<i64>,
        pub job: Job,
        pub launch: Launch,
        pub verdict: Verdict,
        /// One row for each rank, in rank order.
        pub ranks: Vec<RankRow>,
        /// The job's hosts that have not reported, while ranks are unaccounted for.
        pub missing_hosts: Vec<String>,
        /// The evidence, in order of id. All other fields are derived from it.
        pub observers: Vec<Observer>,
    }

    /// A rank in brief. Its observer holds the rest.
    pub struct RankRow {
        /// The world rank; null if the process died before that could be read.
        pub rank: Option<u32>,
        pub host: Option<String>,
        pub pid: Option<u32>,
        pub signal: Option<i32>,
        pub exit_code: Option<i32>,
        pub peak_rss_bytes: Option<u64>,
        pub started_us: Option<i64>,
        pub ended_us: Option<i64>,
    }
}

impl Record {
    /// A record of these observers, with no verdict yet.
    pub fn new(id: impl Into<String>, observers: impl IntoIterator<Item = Observer>) -> Self {
        let mut record = Self { schema: SCHEMA, id: id.into(), ..Self::default() };
        record.absorb(observers);
        record
    }

    /// Whether the launch's size is known, and each of its ranks has been seen.
    pub fn has_every_rank(&self) -> bool {
        self.launch.world_size.is_some_and(|size| self.ranks.len() >= size as usize)
    }

    /// The JSON Schema of a record.
    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }
}

/// Whether `id` can name a record: 1 to 128 letters, digits, `-`, `_` and `.`, not starting with a
/// dot. Such an id is safe as a file name and in a URL.
pub fn is_valid_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && !id.starts_with('.')
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
