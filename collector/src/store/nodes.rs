//! What heartbeats have told of each node.

use anyhow::Result;
use firstfault_record::{Heartbeat, PeerState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::HOUR;
use crate::database::{Json, Sql};

/// A node whose agent has been heard.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct NodeStatus {
    pub host: String,
    /// `alive`, `silent` or `stopped`.
    pub state: PeerState,
    pub heard_us: i64,
    /// The time within which its next heartbeat was promised.
    pub interval_us: i64,
    /// The last reboot that heartbeats showed.
    pub reboot: Option<Reboot>,
    /// The last one.
    pub heartbeat: Heartbeat,
}

/// The heartbeats on either side of a reboot.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Reboot {
    pub last_heard_us: i64,
    pub back_us: i64,
}

impl NodeStatus {
    /// Its heartbeat is late, but it is not called silent, as the collector may be the one that is cut off.
    pub fn is_overdue(&self, now_us: i64) -> bool {
        self.state == PeerState::Alive && self.heard_us + self.interval_us * 5 / 2 < now_us
    }
}

pub fn find(sql: &mut Sql, host: &str) -> Result<Option<NodeStatus>> {
    Ok(sql.first("SELECT body FROM nodes WHERE host = ?1", &[&host])?.map(|Json(node)| node))
}

pub fn among(sql: &mut Sql, hosts: &[String]) -> Result<Vec<NodeStatus>> {
    Ok(bodies(sql.all("SELECT body FROM nodes WHERE host = ANY(?1)", &[&hosts])?))
}

/// In the order that people expect: `r2` before `r10`.
pub fn all(sql: &mut Sql) -> Result<Vec<NodeStatus>> {
    let mut all = bodies(sql.all("SELECT body FROM nodes", &[])?);
    all.sort_by(|a, b| alphanumeric_sort::compare_str(&a.host, &b.host));
    Ok(all)
}

/// How many nodes there are in each condition.
pub struct Census {
    /// Alive, and heard on time.
    pub heard: i64,
    /// Not heard on time, whether or not that is known to be the node's fault.
    pub unheard: i64,
    pub stopped: i64,
    /// The last heartbeat of any node.
    pub heard_us: Option<i64>,
}

pub fn census(sql: &mut Sql, now_us: i64) -> Result<Census> {
    let (all, heard, stopped, heard_us): (i64, _, _, _) = sql.one(
        "SELECT COUNT(*), COUNT(*) FILTER (WHERE state = 'alive' AND heard_us + interval_us * 5 / 2 >= ?1),
            COUNT(*) FILTER (WHERE state = 'stopped'), MAX(heard_us) FROM nodes",
        &[&now_us],
    )?;
    Ok(Census { heard, unheard: all - heard - stopped, stopped, heard_us })
}

/// The living nodes that have not been heard for two and a half intervals, not counting any time
/// before `listening_since_us`.
pub fn overdue(sql: &mut Sql, listening_since_us: i64, now_us: i64) -> Result<Vec<NodeStatus>> {
    Ok(bodies(sql.all(
        "SELECT body FROM nodes
         WHERE state = 'alive' AND heard_us + interval_us * 5 / 2 < ?2 AND ?1 + interval_us * 5 / 2 < ?2",
        &[&listening_since_us, &now_us],
    )?))
}

/// How many nodes count as alive, and how many of them have been heard on time.
pub fn punctuality(sql: &mut Sql, now_us: i64) -> Result<(i64, i64)> {
    sql.one(
        "SELECT COUNT(*), COUNT(*) FILTER (WHERE heard_us + interval_us * 3 / 2 >= ?1)
         FROM nodes WHERE state = 'alive'",
        &[&now_us],
    )
}

fn bodies(rows: Vec<Json<NodeStatus>>) -> Vec<NodeStatus> {
    rows.into_iter().map(|Json(node)| node).collect()
}

pub fn put(sql: &mut Sql, node: &NodeStatus) -> Result<()> {
    sql.execute(
        "INSERT INTO nodes VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (host) DO UPDATE
         SET state = ?2, heard_us = ?3, interval_us = ?4, body = ?5",
        &[&node.host, &node.state.as_str(), &node.heard_us, &node.interval_us, &Json(node)],
    )?;
    Ok(())
}

pub fn add_work(sql: &mut Sql, host: &str, launches: u32, now_us: i64) -> Result<()> {
    sql.execute(
        "INSERT INTO node_work VALUES (?1, ?2, ?3) ON CONFLICT (hour, host) DO UPDATE
         SET launches = node_work.launches + ?3",
        &[&(now_us / HOUR), &host, &i64::from(launches)],
    )?;
    Ok(())
}

/// How many launches each node has seen since the start of the hour of `since_us`.
pub fn work(sql: &mut Sql, since_us: i64) -> Result<Vec<(String, i64)>> {
    sql.all(
        "SELECT host, CAST(SUM(launches) AS BIGINT) FROM node_work WHERE hour >= ?1 GROUP BY host",
        &[&(since_us / HOUR)],
    )
}

/// Notes the launches that `node` was running when it was lost.
pub fn strand(sql: &mut Sql, node: &NodeStatus, now_us: i64) -> Result<()> {
    for id in &node.heartbeat.launches {
        sql.execute(
            "INSERT INTO stranded VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            &[id, &node.host, &now_us],
        )?;
    }
    Ok(())
}

/// For a node that was only out of touch.
pub fn unstrand(sql: &mut Sql, host: &str) -> Result<()> {
    sql.execute("DELETE FROM stranded WHERE host = ?1", &[&host]).map(drop)
}

/// The hosts that were lost while they ran the launch `id`.
pub fn lost_from(sql: &mut Sql, id: &str) -> Result<Vec<String>> {
    sql.all("SELECT host FROM stranded WHERE id = ?1 ORDER BY host", &[&id])
}

/// Those of `ids` that have lost another node, and that `host` has not been told of.
pub fn untold(sql: &mut Sql, host: &str, ids: &[String]) -> Result<Vec<String>> {
    sql.all(
        "SELECT DISTINCT id FROM stranded WHERE id = ANY(?2) AND host <> ?1
         AND NOT EXISTS (SELECT 1 FROM told WHERE told.id = stranded.id AND told.host = ?1)",
        &[&host, &ids],
    )
}

pub fn mark_told(sql: &mut Sql, host: &str, id: &str, now_us: i64) -> Result<()> {
    sql.execute("INSERT INTO told VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING", &[&id, &host, &now_us])
        .map(drop)
}

pub fn hosts(sql: &mut Sql) -> Result<Vec<String>> {
    sql.all("SELECT host FROM nodes", &[])
}
