//! How an agent and a collector keep in touch: `PUT /api/v1/nodes/{host}`.
//!
//! The collector holds the request for up to `wait_ms` and answers as soon as one of `launches` has
//! a record with a verdict other than `none`. So a node learns at once that a rank has failed
//! elsewhere, and a healthy launch posts nothing.
//!
//! It also answers when somebody has a [`Question`] about one of `jobs`. That is how a node is asked
//! for stacks without opening a port; its answer is an ordinary snapshot.

use crate::macros::{open_enum, record_struct};
use crate::{Job, MachineEvent, Record, Scheduler, StacksReason};

open_enum! {
    /// What a collector can tell about a host that has not reported on a launch.
    PeerState {
        /// Its agent is sending heartbeats.
        Alive = "alive",
        /// Its heartbeats stopped without notice.
        Silent = "silent",
        /// Its boot id changed after the launch began.
        Rebooted = "rebooted",
        /// Its agent said that it was stopping.
        Stopped = "stopped",
        /// No agent there has been heard since before the launch.
        #[default]
        Unmonitored = "unmonitored",
    }
}

record_struct! {
    /// An agent's sign of life.
    pub struct Heartbeat {
        pub host: String,
        pub cluster: Option<String>,
        pub boot_id: Option<String>,
        pub version: Option<String>,
        /// The scheduler whose jobs the node last ran.
        pub scheduler: Option<Scheduler>,
        /// When this run of the agent began.
        pub agent_started_us: i64,
        /// Launches that this run of the agent has seen: the node's share of the cluster's work.
        pub launches_seen: u64,
        /// The next heartbeat comes within this time.
        pub interval_ms: u64,
        /// How long the collector may hold this request.
        pub wait_ms: u64,
        /// The agent is shutting down.
        pub stopping: bool,
        /// Running and lately ended launches that the node does not know to have failed.
        pub launches: Vec<String>,
        /// Those of them that have ended here. They cannot be hanging on a lost node.
        pub ended: Vec<String>,
        /// Those whose prefix runs here and has not yet been warned. The collector also answers at
        /// once when one of these has a record with a warning.
        pub unwarned: Vec<String>,
        /// Every launch that is running here, failed or not.
        pub jobs: Vec<RunningLaunch>,
        /// The highest number among the questions that it has been given.
        pub last_question: i64,
        /// What it wants the other nodes of its launches to be asked.
        pub asking: Vec<Question>,
        /// Hardware trouble that no earlier heartbeat was answered for.
        pub machine_events: Vec<MachineEvent>,
        pub spooled_records: u64,
        pub dropped_records: u64,
    }

    /// The collector's answer.
    pub struct HeartbeatReply {
        /// The collector's clock when the request came and when it answered.
        pub received_us: i64,
        pub answered_us: i64,
        /// Those of the heartbeat's launches that have failed.
        pub failed: Vec<String>,
        /// Those of its `unwarned` launches that some node has warned about.
        pub warned: Vec<String>,
        /// Those about its `jobs` that are later than its `last_question`.
        pub questions: Vec<Question>,
    }

    /// A launch, and the job that it belongs to.
    pub struct RunningLaunch {
        pub launch: String,
        pub job: Option<String>,
        pub array_job: Option<String>,
        pub array_task: Option<u32>,
    }

    /// Asks a launch's nodes where its ranks are.
    pub struct Question {
        /// Given by the collector, in rising order.
        pub number: i64,
        pub launch: String,
        pub reason: StacksReason,
    }

    /// What came of asking a running job's nodes.
    pub struct StacksAnswer {
        /// Stacks that answer a lower number are from earlier.
        pub question: i64,
        /// One for each of its launches that has answered.
        pub records: Vec<Record>,
        /// Hosts that run the job and did not answer in time.
        pub silent_hosts: Vec<String>,
    }

    /// A host of the job that has not reported.
    pub struct Peer {
        pub host: String,
        pub state: PeerState,
        /// On the collector's clock.
        pub last_heard_us: Option<i64>,
    }
}

impl Heartbeat {
    /// The launches that are still going on at the node.
    pub fn running(&self) -> Vec<String> {
        let ended: std::collections::HashSet<&String> = self.ended.iter().collect();
        self.launches.iter().filter(|id| !ended.contains(id)).cloned().collect()
    }
}

impl RunningLaunch {
    pub fn new(launch: &str, job: &Job) -> Self {
        let (array_job, array_task) = (job.array_job.clone(), job.array_task);
        Self { launch: launch.to_owned(), job: job.id.clone(), array_job, array_task }
    }

    /// Whether `name` is how a user would refer to its job, or is its own id.
    pub fn is_called(&self, name: &str) -> bool {
        let (id, array_job, array_task) = (self.job.clone(), self.array_job.clone(), self.array_task);
        self.launch == name || Job { id, array_job, array_task, ..Job::default() }.is_called(name)
    }
}
