//! The `agent` section: the daemon on each compute node.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Invalid, Size, Span, SpanOrOff};

/// What fits in a Unix socket's address.
const MAX_SOCKET_PATH: usize = 107;

/// The largest record that a prefix may leave in one of [`Agent::handoff_folders`].
pub const MAX_HANDOFF_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `socket:`")]
pub struct Agent {
    /// Where the prefix and the user's commands reach the agent.
    pub socket: PathBuf,
    /// Holds the spool and the node's records.
    pub state_dir: PathBuf,
    /// The node's name as the scheduler knows it, where that is not its host name.
    pub host: Option<String>,
    /// How often each rank's memory is read.
    pub sample_interval: Span,
    pub heartbeat_interval: Span,
    /// The most disk that undelivered records may take.
    #[serde(deserialize_with = "crate::quantity::capacity")]
    pub spool_limit: Size,
    /// How long the node keeps a record for `firstfault show`.
    #[serde(deserialize_with = "crate::quantity::retention")]
    pub keep_records: Span,
    /// Warn a running job that is about to run out of memory.
    pub warnings: bool,
    /// How long without progress makes a hang.
    pub hang_after: SpanOrOff,
    /// Record the failures of scheduler jobs that do not use the prefix.
    pub unprefixed_jobs: bool,
    /// Find the function, file and line of a crash.
    pub crash_sites: bool,
    /// The cgroup of an LSF job. `{job}` stands for its id, and `*` for any text.
    pub lsf_cgroup: String,
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            socket: "/run/firstfault/agent.sock".into(),
            state_dir: "/var/lib/firstfault".into(),
            host: None,
            sample_interval: Span::seconds(1),
            heartbeat_interval: Span::seconds(10),
            spool_limit: Size(256 << 20),
            keep_records: Span::days(30),
            warnings: true,
            hang_after: SpanOrOff(Some(Span::seconds(600))),
            unprefixed_jobs: true,
            crash_sites: true,
            lsf_cgroup: "/lsf/*/job.{job}.*".into(),
        }
    }
}

impl Agent {
    /// Where a prefix leaves its record when the agent does not answer: on the disk, or else beside the socket.
    pub fn handoff_folders(&self) -> [PathBuf; 2] {
        [self.state_dir.join("handoff"), self.socket.with_extension("handoff")]
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        let (shortest, longest) = (Span::millis(10), Span::seconds(3600));
        Invalid::if_empty("agent.socket", &self.socket)?;
        Invalid::unless(
            self.socket.as_os_str().len() <= MAX_SOCKET_PATH,
            "agent.socket",
            &format!("a socket's path can have at most {MAX_SOCKET_PATH} bytes"),
        )?;
        Invalid::if_empty("agent.state_dir", &self.state_dir)?;
        Invalid::outside("agent.sample_interval", self.sample_interval, shortest, longest)?;
        Invalid::outside("agent.heartbeat_interval", self.heartbeat_interval, shortest, longest)?;
        Invalid::outside("agent.keep_records", self.keep_records, Span::seconds(1), Span::days(36_500))?;
        if let Some(span) = self.hang_after.0 {
            Invalid::outside("agent.hang_after", span, Span::seconds(1), Span::days(365))?;
        }
        Invalid::unless(
            self.lsf_cgroup.contains("{job}"),
            "agent.lsf_cgroup",
            "must contain {job} where the job's id stands",
        )
    }
}
