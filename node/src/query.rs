//! Questions about stored records: what `show` and `list` ask of an agent, and it of the collector.
//!
//! A list holds digests, which are records without their observers and ranks. A digest is small
//! whatever the job's size, and enough for the report on a complete record.

use std::time::Duration;

use firstfault_diagnosis::report;
use firstfault_record::{JobName, Launch, Record, hostlist};
use serde::{Deserialize, Serialize};

/// The most digests that the collector gives at once.
pub const PAGE: usize = 500;
/// How much longer than other requests the whole record of a very large launch may take.
pub const WHOLE_RECORD_TIME: Duration = Duration::from_secs(50);

/// How long a running job's nodes get to say where its ranks are. Most need a fraction of it.
pub const STACKS_TIME: Duration = Duration::from_secs(5);

/// Which failures are wanted. All conditions must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// A job's id in any scheduler's spelling, or a record's.
    pub job: Option<String>,
    pub user: Option<String>,
    pub cluster: Option<String>,
    /// The node of the first fault.
    pub node: Option<String>,
    pub cause: Option<String>,
    pub since_us: Option<i64>,
    pub until_us: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Digests, the latest fault first. `cursor` is the `next` of the page before.
    List { filter: Filter, cursor: Option<String>, limit: usize },
    /// One whole record.
    Whole { id: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// What the collector has, or why it could not be asked.
    pub collector: Result<Page, String>,
    /// What this node saw, which may be only a part.
    pub local: Vec<Record>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub records: Vec<Record>,
    pub next: Option<String>,
}

/// A record without its evidence.
pub fn digest(record: &Record) -> Record {
    Record {
        id: record.id.clone(),
        job: record.job.clone(),
        // What became of the job may be known from the observers alone.
        launch: Launch { job_outcome: report::job_outcome(record), ..record.launch.clone() },
        verdict: record.verdict.clone(),
        missing_hosts: record.missing_hosts.clone(),
        observers: Vec::new(),
        ranks: Vec::new(),
        ..*record
    }
}

/// The time that lists are ordered by.
pub fn fault_time(record: &Record) -> Option<i64> {
    record.verdict.at_us.or(record.ended_us).or(record.started_us)
}

impl Filter {
    /// A launch outside any scheduler may name no cluster, and is not left out for that.
    pub fn has_cluster_of(&self, record: &Record) -> bool {
        self.cluster.is_none() || record.job.cluster.is_none() || self.cluster == record.job.cluster
    }

    pub fn matches(&self, record: &Record) -> bool {
        let (job, verdict, at_us) = (&record.job, &record.verdict, fault_time(record).unwrap_or(0));
        let is_on =
            |node: &String| verdict.origin.host.as_ref().is_some_and(|host| hostlist::same_host(host, node));
        self.job.as_ref().is_none_or(|name| record.id == *name || JobName::parse(name).matches(job))
            && (self.user.is_none() || self.user == job.user)
            && self.has_cluster_of(record)
            && self.node.as_ref().is_none_or(is_on)
            && self.cause.as_ref().is_none_or(|cause| verdict.cause.as_str() == cause)
            && self.since_us.is_none_or(|since_us| at_us >= since_us)
            && self.until_us.is_none_or(|until_us| at_us < until_us)
    }
}
