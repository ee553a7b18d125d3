//! Writes a record with its snapshots as they were posted, so that what a newer agent sent comes back out.

use std::collections::HashMap;

use anyhow::{Context, Result};
use firstfault_record::Record;
use serde_json::Value;

use crate::conclusion::Concluded;
use crate::database::Sql;
use crate::peers;
use crate::store::launches;

/// The record as JSON on one line. One that was cut down to fit in memory stays so.
pub fn json(sql: &mut Sql, Concluded { launch, record }: &Concluded) -> Result<String> {
    if !launches::size(sql, launch.number)?.fits() {
        return Ok(serde_json::to_string(&**record)?);
    }
    if record.observers.is_empty() {
        let mut known = serde_json::to_value(&**record)?;
        add_unknown(&mut known, launches::bare(sql, launch.number)?.unwrap_or_default());
        return Ok(known.to_string());
    }
    let rows = launches::rows(sql, launch.number, 0, "", i64::MAX)?;
    let mut rows: HashMap<_, _> =
        rows.into_iter().map(|row| ((row.observer, row.snapshot), row.body)).collect();
    // A row may have moved on since the conclusion, and the collector's own may not be stored yet.
    let bodies = record.observers.iter().map(|observer| {
        let posted = rows.remove(&launches::identity(observer)).filter(|_| observer.id != peers::OBSERVER_ID);
        posted.map_or_else(|| serde_json::to_string(observer), Ok)
    });
    with_observers(record, bodies.collect::<Result<_, _>>()?)
}

/// The JSON of `record`, with `bodies` in place of its observers.
pub fn with_observers(record: &Record, bodies: Vec<String>) -> Result<String> {
    let head = serde_json::to_string(&Record {
        id: record.id.clone(),
        job: record.job.clone(),
        launch: record.launch.clone(),
        verdict: record.verdict.clone(),
        ranks: record.ranks.clone(),
        missing_hosts: record.missing_hosts.clone(),
        observers: Vec::new(),
        ..*record
    })?;
    // Quotes inside a string are escaped, so only the key itself can match.
    let (before, after) =
        head.rsplit_once(r#""observers":["#).context("a record has no list of observers")?;
    let mut json =
        String::with_capacity(head.len() + bodies.iter().map(|body| body.len() + 1).sum::<usize>());
    json.extend([before, r#""observers":["#]);
    for (index, body) in bodies.into_iter().enumerate() {
        json.extend([if index == 0 { "" } else { "," }, &body]);
    }
    Ok(json + after)
}

fn add_unknown(known: &mut Value, posted: Value) {
    match (known, posted) {
        (Value::Object(known), Value::Object(posted)) => {
            for (key, value) in posted {
                match known.get_mut(&key) {
                    Some(field) => add_unknown(field, value),
                    None => drop(known.insert(key, value)),
                }
            }
        }
        (Value::Array(known), Value::Array(posted)) => {
            known.iter_mut().zip(posted).for_each(|(known, posted)| add_unknown(known, posted));
        }
        _ => {}
    }
}
