//! Incidents: what an admin looks at in place of single failures.

use anyhow::Result;
use firstfault_record::{Cause, Owner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cursor, page_size};
use crate::database::{Conditions, Json, Sql};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    /// Failures that are alike.
    #[default]
    Failures,
    SuspectNode,
    SilentAgent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IncidentState {
    #[default]
    Open,
    /// Somebody is on it, so more of the same sends no alert.
    Acknowledged,
    Resolved,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Incident {
    pub id: i64,
    pub kind: IncidentKind,
    pub state: IncidentState,
    pub title: String,
    pub cause: Option<Cause>,
    pub owner: Owner,
    /// For failures, the node of their first faults if that is always the same.
    pub node: Option<String>,
    /// The first ten whose jobs failed.
    pub users: Vec<String>,
    /// How many failures, or for a node how many pieces of evidence.
    pub count: u64,
    pub first_us: i64,
    pub last_us: i64,
    pub acknowledged_by: Option<String>,
    pub resolved_us: Option<i64>,
    /// Null if it resolved by itself.
    pub resolved_by: Option<String>,
    /// How often resolving it has been undone.
    pub reopened: u32,
    /// The newest, oldest first.
    pub evidence: Vec<Clue>,
    /// Takes the node out of service. firstfault never runs it.
    pub drain_command: Option<String>,
}

/// One piece of an incident's evidence.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Clue {
    pub at_us: i64,
    pub text: String,
    /// The id of the record that holds the rest.
    pub record: Option<String>,
}

/// Which incidents to list.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IncidentFilter {
    pub kind: Option<IncidentKind>,
    /// With none, all that are not resolved.
    pub state: Option<IncidentState>,
    /// The `next` of the page before.
    pub cursor: Option<Cursor>,
    /// Incidents on a page: 50 unless told, and at most 500.
    pub limit: Option<u32>,
}

/// Incidents, the most lately active first, or the most lately resolved.
#[derive(Serialize, JsonSchema)]
pub struct IncidentPage {
    pub incidents: Vec<Incident>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<Cursor>,
}

impl IncidentKind {
    pub const ALL: [Self; 3] = [Self::Failures, Self::SuspectNode, Self::SilentAgent];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failures => "failures",
            Self::SuspectNode => "suspect_node",
            Self::SilentAgent => "silent_agent",
        }
    }
}

impl IncidentState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Acknowledged => "acknowledged",
            Self::Resolved => "resolved",
        }
    }
}

fn numbered((id, Json(incident)): (i64, Json<Incident>)) -> Incident {
    Incident { id, ..incident }
}

pub fn find(sql: &mut Sql, id: i64) -> Result<Option<Incident>> {
    Ok(sql.first("SELECT number, body FROM incidents WHERE number = ?1", &[&id])?.map(numbered))
}

/// The newest incident about `subject`: a host, or what some failures have in common.
pub fn latest(sql: &mut Sql, kind: IncidentKind, subject: &str) -> Result<Option<Incident>> {
    let row = sql.first(
        "SELECT number, body FROM incidents WHERE subject = ?1 AND kind = ?2 ORDER BY number DESC LIMIT 1",
        &[&subject, &kind.as_str()],
    )?;
    Ok(row.map(numbered))
}

/// Whether a later incident has the subject of the incident `id`.
pub fn is_superseded(sql: &mut Sql, id: i64) -> Result<bool> {
    let later: Option<i64> = sql.first(
        "SELECT later.number FROM incidents AS this JOIN incidents AS later
         ON later.subject = this.subject AND later.kind = this.kind AND later.number > this.number
         WHERE this.number = ?1 LIMIT 1",
        &[&id],
    )?;
    Ok(later.is_some())
}

/// The newest incidents of each kind about a host, the unresolved ones first.
pub fn of_node(sql: &mut Sql, host: &str) -> Result<Vec<Incident>> {
    let mut all = Vec::new();
    for kind in [IncidentKind::SuspectNode, IncidentKind::SilentAgent] {
        let rows = sql.all(
            "SELECT number, body FROM incidents WHERE subject = ?1 AND kind = ?2 ORDER BY number DESC LIMIT 10",
            &[&host, &kind.as_str()],
        )?;
        all.extend(rows.into_iter().map(numbered));
    }
    all.sort_by_key(|incident| (incident.state == IncidentState::Resolved, -incident.id));
    Ok(all)
}

/// When `host` was last cleared of suspicion, or the earliest time if it never was.
pub fn cleared_us(sql: &mut Sql, host: &str) -> Result<i64> {
    let suspicions = of_node(sql, host)?.into_iter().filter(|past| past.kind == IncidentKind::SuspectNode);
    Ok(suspicions.filter_map(|past| past.resolved_us).max().unwrap_or(i64::MIN))
}

/// Stores a new incident, whose id is 0, and gives it an id. Or stores the changes to a known one.
pub fn put(sql: &mut Sql, subject: &str, incident: &mut Incident) -> Result<()> {
    if incident.id != 0 {
        return update(sql, incident);
    }
    let id = sql.one(
        "INSERT INTO incidents (kind, subject, state, last_us, resolved_us, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         RETURNING number",
        &[&incident.kind.as_str(), &subject, &incident.state.as_str(), &incident.last_us, &incident.resolved_us, &Json(&*incident)],
    )?;
    incident.id = id;
    Ok(())
}

pub fn update(sql: &mut Sql, incident: &Incident) -> Result<()> {
    sql.execute(
        "UPDATE incidents SET state = ?2, last_us = ?3, resolved_us = ?4, body = ?5 WHERE number = ?1",
        &[&incident.id, &incident.state.as_str(), &incident.last_us, &incident.resolved_us, &Json(incident)],
    )?;
    Ok(())
}

pub fn remove(sql: &mut Sql, id: i64) -> Result<()> {
    sql.execute("DELETE FROM incidents WHERE number = ?1", &[&id]).map(drop)
}

impl IncidentFilter {
    /// Also gives the column that orders them.
    fn conditions(&self) -> (Conditions, &'static str) {
        let mut conditions = Conditions::default();
        self.kind.iter().for_each(|kind| conditions.and("kind = ?", &[&kind.as_str()]));
        if self.state == Some(IncidentState::Resolved) {
            conditions.and("resolved_us IS NOT NULL", &[]);
            return (conditions, "resolved_us");
        }
        conditions.and("state <> 'resolved'", &[]);
        self.state.iter().for_each(|state| conditions.and("state = ?", &[&state.as_str()]));
        (conditions, "last_us")
    }
}

pub fn list(sql: &mut Sql, filter: &IncidentFilter) -> Result<IncidentPage> {
    let (mut conditions, time) = filter.conditions();
    if let Some(Cursor(at_us, id)) = filter.cursor {
        conditions.and(&format!("({time}, number) < (?, ?)"), &[&at_us, &id]);
    }
    let size = page_size(filter.limit);
    let order = format!("ORDER BY {time} DESC, number DESC LIMIT {}", size + 1);
    let rows: Vec<(i64, (i64, _))> =
        conditions.select(sql, &format!("{time}, number, body FROM incidents"), &order)?;
    let next = rows.get(size).and(rows.get(size - 1)).map(|&(at_us, (id, _))| Cursor(at_us, id));
    Ok(IncidentPage { incidents: rows.into_iter().take(size).map(|(_, row)| numbered(row)).collect(), next })
}

/// How many there are on all pages.
pub fn count(sql: &mut Sql, filter: &IncidentFilter) -> Result<i64> {
    Ok(filter.conditions().0.select(sql, "COUNT(*) FROM incidents", "")?.pop().unwrap_or(0))
}

/// The incidents about nodes that an admin has resolved since `since_us`.
pub fn lately_resolved(sql: &mut Sql, since_us: i64) -> Result<Vec<Incident>> {
    let rows = sql.all(
        "SELECT number, body FROM incidents WHERE resolved_us > ?1 AND kind <> 'failures'",
        &[&since_us],
    )?;
    Ok(rows.into_iter().map(numbered).filter(|incident| incident.resolved_by.is_some()).collect())
}

/// The unresolved incidents of a kind that have been quiet since `quiet_us`, up to `limit` of them.
pub fn unresolved(sql: &mut Sql, kind: IncidentKind, quiet_us: i64, limit: i64) -> Result<Vec<Incident>> {
    let rows = sql.all(
        "SELECT number, body FROM incidents WHERE state <> 'resolved' AND kind = ?1 AND last_us < ?2
         ORDER BY last_us DESC LIMIT ?3",
        &[&kind.as_str(), &quiet_us, &limit],
    )?;
    Ok(rows.into_iter().map(numbered).collect())
}

/// Every unresolved incident about a node, suspects first.
pub fn on_nodes(sql: &mut Sql) -> Result<Vec<Incident>> {
    let mut all = unresolved(sql, IncidentKind::SuspectNode, i64::MAX, i64::MAX)?;
    all.extend(unresolved(sql, IncidentKind::SilentAgent, i64::MAX, i64::MAX)?);
    Ok(all)
}
