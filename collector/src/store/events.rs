//! The log of what happened lately. It is how collectors that share a database wake each other's
//! held requests, and what the event stream reads.

use anyhow::Result;
use firstfault_record::Question;
use serde::Serialize;

use crate::clock::now_us;
use crate::database::{Json, Sql};

/// The kind of event whose body lists the launches that held requests should look at again.
pub const WAKE: &str = "wake";

/// The kind whose body is a [`Question`] for a launch's nodes. Its number is the event's.
pub const QUESTION: &str = "question";

pub struct Event {
    pub number: i64,
    pub kind: String,
    /// JSON, on one line.
    pub body: String,
}

pub fn add(sql: &mut Sql, kind: &str, body: &impl Serialize) -> Result<()> {
    sql.execute(
        "INSERT INTO events (at_us, kind, body) VALUES (?1, ?2, ?3)",
        &[&now_us(), &kind, &Json(body)],
    )?;
    Ok(())
}

pub fn newest(sql: &mut Sql) -> Result<i64> {
    Ok(sql.first("SELECT number FROM events ORDER BY number DESC LIMIT 1", &[])?.unwrap_or(0))
}

/// The number after which the last `count` events that are meant for people begin.
pub fn before_last(sql: &mut Sql, count: u32) -> Result<i64> {
    let number = sql.first(
        "SELECT number FROM events WHERE kind NOT IN (?1, ?2) ORDER BY number DESC LIMIT 1 OFFSET ?3",
        &[&WAKE, &QUESTION, &i64::from(count)],
    )?;
    Ok(number.unwrap_or(0))
}

/// The launches to wake for among the events after `number`, up to `newest`.
pub fn wakes(sql: &mut Sql, number: i64, newest: i64) -> Result<Vec<String>> {
    let lists: Vec<Json<Vec<String>>> = sql.all(
        "SELECT body FROM events WHERE number > ?1 AND number <= ?2 AND kind = ?3",
        &[&number, &newest, &WAKE],
    )?;
    Ok(lists.into_iter().flat_map(|Json(ids)| ids).collect())
}

/// The questions among the events after `number`, up to `newest`.
pub fn questions(sql: &mut Sql, number: i64, newest: i64) -> Result<Vec<Question>> {
    let rows: Vec<(i64, Json<Question>)> = sql.all(
        "SELECT number, body FROM events WHERE number > ?1 AND number <= ?2 AND kind = ?3 ORDER BY number",
        &[&number, &newest, &QUESTION],
    )?;
    Ok(rows.into_iter().map(|(number, Json(question))| Question { number, ..question }).collect())
}

/// The first events after `number` that are meant for people.
pub fn after(sql: &mut Sql, number: i64) -> Result<Vec<Event>> {
    let rows = sql.all(
        "SELECT number, kind, body FROM events WHERE number > ?1 AND kind NOT IN (?2, ?3) ORDER BY number LIMIT 200",
        &[&number, &WAKE, &QUESTION],
    )?;
    Ok(rows.into_iter().map(|(number, kind, body)| Event { number, kind, body }).collect())
}
