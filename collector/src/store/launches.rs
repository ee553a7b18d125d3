//! The evidence: a row for each launch, and one for each of its observers.
//!
//! A post touches only its own observers' rows, so its cost does not grow with the launch. A row
//! holds the text that was posted, with any fields that this release does not know.

use anyhow::Result;
use firstfault_record::{Observer, Record};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::indexable;
use crate::database::{Json, Sql};
use crate::memory;

/// The key of a record that came with no observers. No observer's key is empty.
const BARE: &str = "";

/// A launch's row.
#[derive(Clone, Copy)]
pub struct Launch {
    pub number: i64,
    /// Rises whenever the verdict may have changed.
    pub revision: i64,
    /// The revision that lists show.
    pub concluded: i64,
    pub received_us: i64,
    pub reported_us: i64,
    pub imported: bool,
}

/// A record cut into rows.
pub struct Report {
    pub id: String,
    rows: Vec<Row>,
}

/// One observer's snapshot.
pub struct Row {
    /// Its key, which is not quite its id.
    pub observer: String,
    pub snapshot: i64,
    pub body: String,
}

/// How much is stored of a launch.
#[derive(Clone, Copy)]
pub struct Size {
    pub observers: u64,
    pub bytes: u64,
    largest_bytes: u64,
}

impl Size {
    /// Whether the launch can be read whole.
    pub fn fits(self) -> bool {
        self.bytes <= memory::launch_bytes()
    }

    /// How many of its rows may be read at once.
    pub fn page_rows(self) -> i64 {
        (memory::launch_bytes() / 8 / self.largest_bytes.max(1)).max(1) as i64
    }
}

#[derive(Deserialize)]
struct Posted<'a> {
    #[serde(borrow)]
    observers: Vec<&'a RawValue>,
}

impl Report {
    /// `record` is what `json` parses to.
    pub fn new(record: &Record, json: &[u8]) -> Result<Self> {
        let id = record.id.clone();
        if record.observers.is_empty() {
            let mut fields: serde_json::Map<_, _> = serde_json::from_slice(json)?;
            // An export adds these.
            fields.retain(|key, _| !["received_us", "settled"].contains(&key.as_str()));
            let body = serde_json::to_string(&fields)?;
            return Ok(Self {
                id,
                rows: vec![Row { observer: BARE.into(), snapshot: record.complete.into(), body }],
            });
        }
        let Posted { observers: texts } = serde_json::from_slice(json)?;
        // JSON has line ends only between values, and an export has one record on each line.
        let row = |(observer, text): (_, &RawValue)| {
            let (text, ends) = (text.get(), ['\n', '\r']);
            let has_lines = ends.iter().any(|&end| text.contains(end));
            Row::new(observer, if has_lines { text.replace(ends, " ") } else { text.to_owned() })
        };
        Ok(Self { id, rows: record.observers.iter().zip(texts).map(row).collect() })
    }

    /// Keeps what is new, and says whether anything was. `imported_us` is when an import first came.
    pub fn store(&self, sql: &mut Sql, now_us: i64, imported_us: Option<i64>) -> Result<bool> {
        let known = sql.first("SELECT number, revision FROM launches WHERE id = ?1", &[&self.id])?;
        let (number, revision): (i64, i64) = match known {
            Some(known) => known,
            None => sql.one(
                "INSERT INTO launches (id, received_us, reported_us, imported, revision, concluded)
                 VALUES (?1, ?2, ?3, ?4, 1, 0) RETURNING number, concluded",
                &[&self.id, &imported_us.unwrap_or(now_us), &now_us, &imported_us.is_some()],
            )?,
        };
        let mut changed = false;
        for row in &self.rows {
            changed |= row.store(sql, number, revision + 1)?;
        }
        if changed && known.is_some() {
            sql.execute(
                "UPDATE launches SET revision = revision + 1, reported_us = ?2 WHERE number = ?1",
                &[&number, &now_us],
            )?;
        }
        Ok(changed)
    }
}

impl Row {
    fn new(observer: &Observer, body: String) -> Self {
        let (observer, snapshot) = identity(observer);
        Self { observer, snapshot, body }
    }

    /// Equal snapshots are ordered by their text, so that the order of arrival does not matter. A record
    /// without observers has no such number: its last post stands, unless that would undo a complete one.
    fn store(&self, sql: &mut Sql, launch: i64, revision: i64) -> Result<bool> {
        let changed = sql.execute(
            "INSERT INTO snapshots VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (launch, observer) DO UPDATE
             SET snapshot = excluded.snapshot, revision = excluded.revision, body = excluded.body
             WHERE excluded.snapshot > snapshots.snapshot OR (excluded.snapshot = snapshots.snapshot
                AND (excluded.body > snapshots.body OR (excluded.observer = '' AND excluded.body <> snapshots.body)))",
            &[&launch, &self.observer, &self.snapshot, &revision, &self.body],
        )?;
        Ok(changed > 0)
    }
}

fn key(observer: &str) -> String {
    format!(":{}", indexable(observer))
}

/// The key and the number of the row that holds `observer`.
pub fn identity(observer: &Observer) -> (String, i64) {
    (key(&observer.id), observer.snapshot.try_into().unwrap_or(i64::MAX))
}

pub fn find(sql: &mut Sql, id: &str) -> Result<Option<Launch>> {
    let row = sql.first(
        "SELECT number, revision, concluded, received_us, reported_us, imported FROM launches WHERE id = ?1",
        &[&id],
    )?;
    Ok(row.map(|((number, revision, concluded), received_us, reported_us, imported)| Launch {
        number,
        revision,
        concluded,
        received_us,
        reported_us,
        imported,
    }))
}

/// The ids of the first launches after `number` that await a conclusion, with their numbers.
pub fn pending(sql: &mut Sql, number: i64, limit: i64) -> Result<Vec<(i64, String)>> {
    sql.all(
        "SELECT number, id FROM launches WHERE concluded < revision AND number > ?1 ORDER BY number LIMIT ?2",
        &[&number, &limit],
    )
}

/// The ids of the next launches after `number`, with their numbers.
pub fn after(sql: &mut Sql, number: i64) -> Result<Vec<(i64, String)>> {
    sql.all("SELECT number, id FROM launches WHERE number > ?1 ORDER BY number LIMIT 1000", &[&number])
}

pub fn size(sql: &mut Sql, launch: i64) -> Result<Size> {
    let (observers, bytes, largest): (i64, Option<i64>, Option<i64>) = sql.one(
        "SELECT COUNT(*), SUM(OCTET_LENGTH(body)), CAST(MAX(OCTET_LENGTH(body)) AS BIGINT)
         FROM snapshots WHERE launch = ?1",
        &[&launch],
    )?;
    let [observers, bytes, largest_bytes] =
        [Some(observers), bytes, largest].map(|count| count.unwrap_or(0) as u64);
    Ok(Size { observers, bytes, largest_bytes })
}

/// Up to `limit` of the rows that changed after `revision`, from the one after the key `after`.
pub fn rows(sql: &mut Sql, launch: i64, revision: i64, after: &str, limit: i64) -> Result<Vec<Row>> {
    let rows = sql.all(
        "SELECT observer, snapshot, body FROM snapshots WHERE launch = ?1 AND revision > ?2 AND observer > ?3
         ORDER BY observer LIMIT ?4",
        &[&launch, &revision, &after, &limit],
    )?;
    Ok(rows.into_iter().map(|(observer, snapshot, body)| Row { observer, snapshot, body }).collect())
}

/// The record as it was posted, if it had no observers.
pub fn bare<T: DeserializeOwned>(sql: &mut Sql, launch: i64) -> Result<Option<T>> {
    let row =
        sql.first("SELECT body FROM snapshots WHERE launch = ?1 AND observer = ?2", &[&launch, &BARE])?;
    Ok(row.map(|Json(record)| record))
}

/// Notes that lists now show `launch.revision`. False if they already showed that or a later one.
pub fn mark_concluded(sql: &mut Sql, launch: &Launch, watched_until_us: Option<i64>) -> Result<bool> {
    let changed = sql.execute(
        "UPDATE launches SET concluded = ?2, watched_until_us = ?3 WHERE number = ?1 AND concluded < ?2",
        &[&launch.number, &launch.revision, &watched_until_us],
    )?;
    Ok(changed > 0)
}

/// Replaces the observer called `id`, or removes it, without calling for a new conclusion.
pub fn replace_observer(sql: &mut Sql, launch: &Launch, id: &str, observer: Option<&Observer>) -> Result<()> {
    sql.execute("DELETE FROM snapshots WHERE launch = ?1 AND observer = ?2", &[&launch.number, &key(id)])?;
    if let Some(observer) = observer {
        Row::new(observer, serde_json::to_string(observer)?).store(sql, launch.number, launch.revision)?;
    }
    Ok(())
}

/// Calls for a new conclusion of every launch that is waiting for a host, or is being concluded.
pub fn reconsider(sql: &mut Sql, now_us: i64) -> Result<()> {
    sql.execute("UPDATE launches SET revision = revision + 1 WHERE concluded < revision", &[])?;
    sql.execute(
        "UPDATE launches SET revision = revision + 1 WHERE watched_until_us > ?1 AND concluded = revision",
        &[&now_us],
    )?;
    Ok(())
}
