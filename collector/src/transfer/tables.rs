//! What a backup holds beside the records: everything that cannot be worked out from them.
//!
//! The queue of alerts and the log of events are left out. By the time of a restore they are old news.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::database::{Conditions, FromRow, Json, Param, Sql};
use crate::store::charges::{self, Charge};
use crate::store::incidents::{self, Incident, IncidentKind, IncidentState};
use crate::store::nodes::{self, NodeStatus};

const PAGE: &str = "LIMIT 1000";

/// For an incident, its id in the backup and its id here.
type Renumbered = Option<(i64, i64)>;

pub struct Table {
    pub name: &'static str,
    /// The rows after the one that is given.
    pub page: fn(&mut Sql, Option<&Value>) -> Result<Vec<Value>>,
    /// Adds one row, unless it is there.
    pub restore: fn(&mut Sql, &Value) -> Result<Renumbered>,
}

/// A table whose rows are copied as they are, in the order of the `key` columns.
macro_rules! plain {
    ($name:literal, key: [$($key:ident: $key_type:ty),+], $value:ident) => {{
        type Row = ($($key_type,)+ i64);
        const KEY: &str = stringify!($($key),+);
        Table {
            name: $name,
            page: |sql, last| {
                let mut after = Conditions::default();
                if let Some(($($key,)+ _)) = last.map(Row::deserialize).transpose()? {
                    let key: &[&dyn Param] = &[$(&$key),+];
                    after.and(&format!("({KEY}) > ({})", vec!["?"; key.len()].join(", ")), key);
                }
                select::<Row>(sql, &after, &format!("{KEY}, {} FROM {}", stringify!($value), $name), KEY)
            },
            restore: |sql, row| {
                let ($($key,)+ $value) = Row::deserialize(row)?;
                let values: &[&dyn Param] = &[$(&$key,)+ &$value];
                let places: Vec<String> = (1..=values.len()).map(|place| format!("?{place}")).collect();
                let (columns, places) = (format!("{KEY}, {}", stringify!($value)), places.join(", "));
                let insert = format!("INSERT INTO {} ({columns}) VALUES ({places}) ON CONFLICT DO NOTHING", $name);
                sql.execute(&insert, values).map(|_| None)
            },
        }
    }};
}

pub const ALL: &[Table] = &[
    Table { name: "nodes", page: page_of_nodes, restore: restore_node },
    Table { name: "incidents", page: page_of_incidents, restore: restore_incident },
    Table { name: "charges", page: page_of_charges, restore: restore_charge },
    plain!("node_work", key: [hour: i64, host: String], launches),
    plain!("stranded", key: [id: String, host: String], at_us),
    plain!("told", key: [id: String, host: String], at_us),
    plain!("ended_sessions", key: [id: String], expires_us),
];

fn select<T: FromRow + Serialize>(
    sql: &mut Sql,
    after: &Conditions,
    columns: &str,
    key: &str,
) -> Result<Vec<Value>> {
    let rows: Vec<T> = after.select(sql, columns, &format!("ORDER BY {key} {PAGE}"))?;
    Ok(rows.iter().map(|row| json!(row)).collect())
}

fn parse<T: DeserializeOwned>(row: Option<&Value>) -> Result<Option<T>> {
    Ok(row.map(T::deserialize).transpose()?)
}

fn page_of_nodes(sql: &mut Sql, last: Option<&Value>) -> Result<Vec<Value>> {
    let after = parse::<NodeStatus>(last)?.unwrap_or_default().host;
    let rows = sql.all(&format!("SELECT body FROM nodes WHERE host > ?1 ORDER BY host {PAGE}"), &[&after])?;
    Ok(rows.into_iter().map(|Json(node)| node).collect())
}

fn restore_node(sql: &mut Sql, row: &Value) -> Result<Renumbered> {
    let node = NodeStatus::deserialize(row)?;
    if nodes::find(sql, &node.host)?.is_none() {
        nodes::put(sql, &node)?;
    }
    Ok(None)
}

fn page_of_charges(sql: &mut Sql, last: Option<&Value>) -> Result<Vec<Value>> {
    Ok(charges::orphans(sql, parse(last)?.as_ref())?.iter().map(|charge| json!(charge)).collect())
}

fn restore_charge(sql: &mut Sql, row: &Value) -> Result<Renumbered> {
    charges::restore(sql, &Charge::deserialize(row)?).map(|()| None)
}

fn page_of_incidents(sql: &mut Sql, last: Option<&Value>) -> Result<Vec<Value>> {
    let after = parse::<(String, Incident)>(last)?.map_or(0, |(_, incident)| incident.id);
    let select =
        format!("SELECT subject, number, body FROM incidents WHERE number > ?1 ORDER BY number {PAGE}");
    let rows: Vec<(String, i64, Json<Incident>)> = sql.all(&select, &[&after])?;
    Ok(rows
        .into_iter()
        .map(|(subject, id, Json(incident))| json!([subject, Incident { id, ..incident }]))
        .collect())
}

fn restore_incident(sql: &mut Sql, row: &Value) -> Result<Renumbered> {
    let (subject, mut incident) = <(String, Incident)>::deserialize(row)?;
    let id = std::mem::take(&mut incident.id);
    let alike: Vec<(i64, Json<Incident>)> = sql.all(
        "SELECT number, body FROM incidents WHERE subject = ?1 AND kind = ?2",
        &[&subject, &incident.kind.as_str()],
    )?;
    if let Some((same, _)) = alike.iter().find(|(_, known)| known.0.first_us == incident.first_us) {
        return Ok(Some((id, *same)));
    }
    // Only a subject's newest incident is ever continued or resolved by itself, so an older one
    // must not be put after one that is still open here.
    if alike
        .iter()
        .any(|(_, known)| known.0.state != IncidentState::Resolved && known.0.first_us > incident.first_us)
    {
        return Ok(None);
    }
    if incident.kind == IncidentKind::SilentAgent && incident.state != IncidentState::Resolved {
        let heard_us = nodes::find(sql, &subject)?.map(|node| node.heard_us);
        if let Some(heard_us) = heard_us.filter(|&heard_us| heard_us > incident.first_us) {
            (incident.state, incident.resolved_us) = (IncidentState::Resolved, Some(heard_us));
        }
    }
    incidents::put(sql, &subject, &mut incident)?;
    // Links in alerts name the id, so it is kept wherever no later incident has taken it.
    if id > incident.id {
        sql.renumber("incidents", incident.id, id)?;
    }
    Ok(Some((id, id.max(incident.id))))
}
