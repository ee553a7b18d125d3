//! A record without its evidence: all that lists, incidents and alerts need of it.

use firstfault_diagnosis::{report, units};
use firstfault_record::{
    Cause, Job, JobOutcome, Launch, MachineEvent, ObserverKind, Record, Resource, Verdict, Warning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allocation::Allocation;
use crate::clock::{DAY, SECOND};
use crate::store::host_key;

/// The most hardware messages that a listing keeps.
const MAX_MACHINE_EVENTS: usize = 32;

/// What a record tells of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordKind {
    #[default]
    Failure,
    /// No failure yet, but memory or shared memory is about to run out.
    Warning,
    Healthy,
}

/// A record in a list.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Listing {
    pub id: String,
    pub kind: RecordKind,
    /// When the fault or the warning happened. Lists are in this order.
    pub at_us: i64,
    pub complete: bool,
    pub started_us: Option<i64>,
    pub ended_us: Option<i64>,
    pub job: Job,
    pub launch: Launch,
    pub verdict: Verdict,
    /// The application, or else the name of the process that failed first.
    pub program: Option<String>,
    /// What the launch held, which may be a part of its job's allocation.
    pub node_count: u64,
    pub rank_count: u64,
    pub core_count: u64,
    pub gpu_count: u64,
    /// The latest early warning.
    pub warning: Option<OnHost<Warning>>,
    /// The severe ones that agents saw.
    pub machine_events: Vec<OnHost<MachineEvent>>,
}

/// Something that happened on a host.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "{T}OnHost")]
pub struct OnHost<T> {
    pub host: Option<String>,
    #[serde(flatten)]
    pub event: T,
}

impl RecordKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Warning => "warning",
            Self::Healthy => "healthy",
        }
    }
}

impl Listing {
    /// `received_us` and `reported_us` are when the record's first and last reports came.
    pub fn new(record: &Record, received_us: i64, reported_us: i64) -> Self {
        let warnings = record.observers.iter().flat_map(|observer| {
            observer.warnings.iter().map(|warning| OnHost {
                host: observer.host.clone(),
                event: Warning { at_us: observer.common_time(warning.at_us), ..warning.clone() },
            })
        });
        let warning = warnings.max_by_key(|warning| warning.event.at_us);
        let (kind, at_us) = match (&record.verdict.cause, &warning) {
            (Cause::None, Some(warning)) => (RecordKind::Warning, Some(warning.event.at_us)),
            (Cause::None, None) => (RecordKind::Healthy, record.ended_us),
            _ => (RecordKind::Failure, record.verdict.at_us.or(record.ended_us)),
        };
        let held = Allocation::of(record);
        Self {
            id: record.id.clone(),
            kind,
            // A clock that runs ahead must not pin a record to the top of the feed.
            at_us: at_us.unwrap_or(received_us).clamp(0, reported_us.max(0)),
            complete: record.complete,
            started_us: record.started_us,
            ended_us: record.ended_us,
            job: record.job.clone(),
            launch: Launch { job_outcome: report::job_outcome(record), ..record.launch.clone() },
            verdict: record.verdict.clone(),
            program: record.launch.program.clone().or_else(|| first_process(record)),
            node_count: held.nodes,
            rank_count: held.ranks,
            core_count: held.cores,
            gpu_count: held.gpus,
            warning,
            machine_events: machine_events(record),
        }
    }

    /// The node of the first fault, or of the warning.
    pub fn host(&self) -> Option<String> {
        let warned = self.warning.as_ref().filter(|_| self.kind == RecordKind::Warning);
        warned.map_or(&self.verdict.origin.host, |warning| &warning.host).as_deref().map(host_key)
    }

    pub fn user(&self) -> Option<String> {
        self.job.user.clone().or_else(|| Some(format!("uid {}", self.job.uid?)))
    }

    /// `job 4182`, `job 4100_7`, or outside a scheduler the record's id.
    pub fn job_name(&self) -> String {
        let job = &self.job;
        match (&job.id, job.array_task) {
            (Some(id), Some(task)) => format!("job {}_{task}", job.array_job.as_ref().unwrap_or(id)),
            (Some(id), None) => format!("job {id}"),
            (None, _) => format!("launch {}", self.id),
        }
    }

    /// The scheduler's step without its job: `0` or `batch`.
    pub fn step(&self) -> Option<&str> {
        self.launch.step.as_deref()?.rsplit('.').next()
    }

    /// Which run of a requeued job this is, counted from 1.
    pub fn attempt(&self) -> u64 {
        u64::from(self.job.attempt) + 1
    }

    /// What happened, in one clause.
    pub fn summary(&self) -> String {
        let Some(OnHost { host, event }) = self.warning.as_ref().filter(|_| self.kind == RecordKind::Warning)
        else {
            let summary = &self.verdict.summary;
            return if summary.is_empty() { report::words(&self.verdict.cause) } else { summary.clone() };
        };
        format!(
            "{} on {} is running out: {} of {} used, growing {}/s",
            if event.resource == Resource::SharedMemory { "shared memory" } else { "memory" },
            host.as_deref().unwrap_or("a node"),
            units::bytes(event.used_bytes),
            units::bytes(event.limit_bytes),
            units::bytes(event.bytes_per_second),
        )
    }

    /// The job, its user and what happened.
    pub fn headline(&self) -> String {
        let user = self.user().map(|user| format!(" of {user}")).unwrap_or_default();
        let failed = if self.kind == RecordKind::Failure { " failed" } else { "" };
        let part = if self.failed_alone() { "a launch of " } else { "" };
        format!("{part}{}{user}{failed}: {}", self.job_name(), self.summary())
    }

    /// The launch failed, and its job is not known to have failed with it.
    pub fn failed_alone(&self) -> bool {
        self.kind == RecordKind::Failure
            && self.job.id.is_some()
            && self.launch.job_outcome != Some(JobOutcome::Failed)
    }

    pub fn job_went_on(&self) -> bool {
        self.failed_alone() && self.launch.job_outcome == Some(JobOutcome::WentOn)
    }

    /// How long the launch ran: until its end, or until its fault while it has none.
    pub fn seconds(&self) -> i64 {
        let Some(started_us) = self.started_us else { return 0 };
        let ran_us = self.ended_us.unwrap_or(self.at_us).saturating_sub(started_us).clamp(0, 366 * DAY);
        ran_us / SECOND
    }
}

fn first_process(record: &Record) -> Option<String> {
    let ranks = || record.observers.iter().flat_map(|observer| &observer.ranks);
    let origin = &record.verdict.origin;
    let first = ranks().find(|rank| Some(rank.pid) == origin.pid && rank.rank == origin.rank);
    first.into_iter().chain(ranks()).find_map(|rank| rank.command.clone())
}

fn machine_events(record: &Record) -> Vec<OnHost<MachineEvent>> {
    let agents = record.observers.iter().filter(|observer| observer.kind == ObserverKind::Agent);
    let events = agents.flat_map(|agent| {
        let severe = agent.machine_events.iter().filter(|event| event.severe);
        severe.map(|event| OnHost { host: agent.host.clone(), event: event.clone() })
    });
    events.take(MAX_MACHINE_EVENTS).collect()
}
