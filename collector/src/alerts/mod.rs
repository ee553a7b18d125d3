//! Alerts: what they say, who gets them, and one file for each kind of receiver.

mod alertmanager;
pub mod delivery;
mod email;
mod message;
mod post;
mod receivers;
mod routing;
mod slack;
pub mod trial;

use anyhow::Result;
use firstfault_config::AlertKind;
use firstfault_diagnosis::escape;
use firstfault_record::{Cause, Owner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use message::Message;
pub use receivers::Receivers;
pub use routing::Routing;

use crate::database::Sql;
use crate::listing::{Listing, RecordKind};
use crate::store::events;
use crate::store::incidents::{Incident, IncidentKind};

const MAX_DETAILS: usize = 5;

/// Something that an admin may want to hear of. Its title and details are free of control characters.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Alert {
    /// Stays the same if a crash makes the collector send the alert again.
    pub id: String,
    /// `failure`, `warning`, `suspect_node` or `silent_agent`.
    #[schemars(with = "String")]
    pub kind: AlertKind,
    /// The trouble with a node is over.
    pub resolved: bool,
    pub at_us: i64,
    pub title: String,
    pub details: Vec<String>,
    pub drain_command: Option<String>,
    pub cause: Option<Cause>,
    pub owner: Owner,
    pub node: Option<String>,
    pub users: Vec<String>,
    /// The size of the job; null in an alert about a node.
    pub node_count: Option<u64>,
    pub rank_count: Option<u64>,
    pub record: Option<String>,
    pub incident: Option<i64>,
    /// The incident's count so far.
    pub count: u64,
}

/// Users' text, made safe for one line of a terminal or a mail header.
fn line(text: &str) -> String {
    escape::terminal(&escape::clip(text, 400)).into_owned()
}

impl Alert {
    pub fn of_record(listing: &Listing, incident: Option<&Incident>) -> Self {
        let failed = listing.kind == RecordKind::Failure;
        let kind = if failed { AlertKind::Failure } else { AlertKind::Warning };
        let verdict = &listing.verdict;
        let evidence = verdict.evidence.iter().take(MAX_DETAILS - 2).map(|evidence| line(&evidence.text));
        let advice = verdict.advice.first().map(|advice| line(&format!("next: {advice}")));
        let confidence = if failed { format!(" ({})", verdict.confidence) } else { String::new() };
        Self {
            id: format!("{}:{}", kind.as_str(), listing.id),
            kind,
            resolved: false,
            at_us: listing.at_us,
            title: line(&(listing.headline() + &confidence)),
            details: evidence.chain(advice).filter(|_| failed).collect(),
            drain_command: None,
            cause: failed.then(|| verdict.cause.clone()),
            owner: if failed { verdict.owner.clone() } else { Owner::User },
            node: listing.host(),
            users: listing.user().into_iter().collect(),
            node_count: Some(listing.node_count),
            rank_count: Some(listing.rank_count),
            record: Some(listing.id.clone()),
            incident: incident.map(|incident| incident.id),
            count: incident.map_or(1, |incident| incident.count),
        }
    }

    /// For a suspect node or a silent agent.
    pub fn of_node(incident: &Incident) -> Self {
        let silent = incident.kind == IncidentKind::SilentAgent;
        let resolved = incident.resolved_us.is_some();
        let clues = incident.evidence.iter().rev().take(if resolved { 0 } else { MAX_DETAILS });
        // A receiver gets each id once, and must hear of an incident that is reopened.
        let round = if incident.reopened > 0 { format!(".{}", incident.reopened) } else { String::new() };
        Self {
            id: format!("{}:{}{round}", if resolved { "resolved" } else { "incident" }, incident.id),
            kind: if silent { AlertKind::SilentAgent } else { AlertKind::SuspectNode },
            resolved,
            at_us: incident.resolved_us.unwrap_or(incident.first_us),
            title: line(&format!("{}{}", if resolved { "resolved: " } else { "" }, incident.title)),
            details: clues.rev().map(|clue| line(&clue.text)).collect(),
            drain_command: incident.drain_command.clone().filter(|_| !resolved),
            cause: incident.cause.clone(),
            owner: Owner::Admin,
            node: incident.node.clone(),
            users: incident.users.clone(),
            node_count: None,
            rank_count: None,
            record: None,
            incident: Some(incident.id),
            count: incident.count,
        }
    }

    pub fn is_about_node(&self) -> bool {
        matches!(self.kind, AlertKind::SuspectNode | AlertKind::SilentAgent)
    }

    /// The page that tells the rest, below the collector's address.
    pub fn path(&self) -> String {
        match (&self.record, self.incident) {
            (Some(record), _) => format!("/records/{record}"),
            (None, Some(incident)) => format!("/incidents/{incident}"),
            (None, None) => "/".into(),
        }
    }

    /// Puts the alert on the event stream.
    pub fn publish(&self, sql: &mut Sql) -> Result<()> {
        events::add(sql, "alert", self)
    }
}
