//! The life of an incident: opened by evidence, acknowledged by an admin, resolved by either or by time.

mod drain;
mod gathering;
mod repeats;
pub mod review;
pub mod settlement;
pub mod suspects;

use anyhow::Result;
use firstfault_diagnosis::units;
use firstfault_record::{Owner, PeerState};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::alerts::{Alert, Routing};
use crate::clock::{DAY, SECOND, now_us};
use crate::database::Sql;
use crate::store::events;
use crate::store::incidents::{self, Clue, Incident, IncidentKind, IncidentState};
use crate::store::nodes::{self, NodeStatus};

/// A drained node is quiet whether or not it has been mended, so suspicion lasts at least this long.
const SUSPICION_US: i64 = 7 * DAY;
const MAX_USERS: usize = 10;

/// What an admin can do with an incident.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Acknowledge,
    Resolve,
    /// Undoes `resolve`.
    Reopen,
}

/// What came of a step.
pub enum Advanced {
    /// The incident as it is now. A step that was taken already changes nothing.
    To(Box<Incident>),
    NoSuchIncident,
    Refused(&'static str),
}

/// Takes `step` for `admin`.
pub fn advance(sql: &mut Sql, routing: &Routing, id: i64, step: Step, admin: &str) -> Result<Advanced> {
    let Some(mut incident) = incidents::find(sql, id)? else { return Ok(Advanced::NoSuchIncident) };
    match (step, incident.state) {
        (Step::Acknowledge, IncidentState::Open) => {
            (incident.state, incident.acknowledged_by) =
                (IncidentState::Acknowledged, Some(admin.to_owned()));
            incidents::update(sql, &incident)?;
            note_change(sql, &incident)?;
        }
        (Step::Resolve, IncidentState::Open | IncidentState::Acknowledged) => {
            incident.resolved_by = Some(admin.to_owned());
            resolve(sql, routing, &mut incident)?
        }
        (Step::Reopen, IncidentState::Resolved) => match why_closed(sql, &incident)? {
            Some(why) => return Ok(Advanced::Refused(why)),
            None => reopen(sql, routing, &mut incident)?,
        },
        _ => {}
    }
    Ok(Advanced::To(Box::new(incident)))
}

fn resolve(sql: &mut Sql, routing: &Routing, incident: &mut Incident) -> Result<()> {
    (incident.state, incident.resolved_us) = (IncidentState::Resolved, Some(now_us()));
    store_and_announce(sql, routing, incident)
}

/// Why a resolved incident cannot be reopened, if it cannot.
fn why_closed(sql: &mut Sql, incident: &Incident) -> Result<Option<&'static str>> {
    let silent = incident.node.as_ref().filter(|_| incident.kind == IncidentKind::SilentAgent);
    let node = silent.map(|host| nodes::find(sql, host)).transpose()?.flatten();
    Ok(if incident.resolved_by.is_none() {
        Some("this incident resolved by itself, so there is nothing to undo")
    } else if incidents::is_superseded(sql, incident.id)? {
        Some("a later incident has taken this one's place")
    } else if node.is_some_and(|node| node.state != PeerState::Silent) {
        Some("the node's agent has been heard since")
    } else {
        None
    })
}

fn reopen(sql: &mut Sql, routing: &Routing, incident: &mut Incident) -> Result<()> {
    let acknowledged = incident.acknowledged_by.is_some();
    incident.state = if acknowledged { IncidentState::Acknowledged } else { IncidentState::Open };
    (incident.resolved_us, incident.resolved_by) = (None, None);
    incident.reopened += 1;
    store_and_announce(sql, routing, incident)
}

fn store_and_announce(sql: &mut Sql, routing: &Routing, incident: &Incident) -> Result<()> {
    incidents::update(sql, incident)?;
    match incident.kind {
        IncidentKind::Failures => note_change(sql, incident),
        _ => routing.announce(sql, &Alert::of_node(incident)),
    }
}

/// Tells open pages of a change that sends no alert.
fn note_change(sql: &mut Sql, incident: &Incident) -> Result<()> {
    events::add(sql, "incident", incident)
}

/// Resolves some of the incidents that have been quiet for `window_us`, and gives how many.
pub fn resolve_quiet(sql: &mut Sql, routing: &Routing, window_us: i64) -> Result<usize> {
    let mut quiet = incidents::unresolved(sql, IncidentKind::Failures, now_us() - window_us, 200)?;
    quiet.extend(incidents::unresolved(
        sql,
        IncidentKind::SuspectNode,
        now_us() - window_us.max(SUSPICION_US),
        200,
    )?);
    quiet.iter_mut().try_for_each(|incident| resolve(sql, routing, incident))?;
    Ok(quiet.len())
}

pub fn agent_silent(sql: &mut Sql, routing: &Routing, node: &NodeStatus) -> Result<()> {
    let now_us = now_us();
    let text = format!(
        "no heartbeat for {}, with {} under way",
        units::duration(((now_us - node.heard_us) / SECOND) as u64),
        match node.heartbeat.launches.len() {
            1 => "1 launch".to_owned(),
            count => format!("{count} launches"),
        },
    );
    let mut incident = Incident {
        kind: IncidentKind::SilentAgent,
        title: format!("the agent on {} has gone silent", node.host),
        owner: Owner::Admin,
        node: Some(node.host.clone()),
        count: 1,
        first_us: now_us,
        last_us: now_us,
        evidence: vec![Clue { at_us: now_us, text, record: None }],
        ..Incident::default()
    };
    incidents::put(sql, &node.host, &mut incident)?;
    routing.announce(sql, &Alert::of_node(&incident))
}

pub fn agent_heard(sql: &mut Sql, routing: &Routing, host: &str) -> Result<()> {
    match incidents::latest(sql, IncidentKind::SilentAgent, host)? {
        Some(mut incident) if incident.state != IncidentState::Resolved => {
            resolve(sql, routing, &mut incident)
        }
        _ => Ok(()),
    }
}

impl Incident {
    /// Counts `clue`, of a job of `user`'s, and keeps the newest `kept` clues.
    fn add(&mut self, clue: Clue, user: Option<String>, kept: usize) {
        self.first_us = if self.count == 0 { clue.at_us } else { self.first_us.min(clue.at_us) };
        self.last_us = self.last_us.max(clue.at_us);
        self.count += 1;
        self.users.extend(user.filter(|user| self.users.len() < MAX_USERS && !self.users.contains(user)));
        self.evidence.push(clue);
        self.evidence.sort_by_key(|clue| clue.at_us);
        self.evidence.drain(..self.evidence.len().saturating_sub(kept));
    }
}
