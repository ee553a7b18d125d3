//! Resolves quiet incidents and deletes what is too old, a little at a time so that posts go on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::clock::{DAY, HOUR, micros, now_us};
use crate::database::Sql;
use crate::{App, incidents};

const PERIOD: Duration = Duration::from_secs(60);
const BATCH: i64 = 200;

/// Tidies for as long as the collector runs.
pub async fn run(app: Arc<App>) {
    loop {
        if let Err(error) = tidy(&app).await {
            tracing::warn!("cannot delete old records: {error:#}");
        }
        let collector = app.setup().settings.collector.clone();
        tokio::time::sleep(PERIOD.min(collector.keep_records.0).min(collector.incident_window.0)).await;
    }
}

async fn tidy(app: &App) -> Result<()> {
    loop {
        let setup = app.setup();
        let step = move |sql: &mut Sql| {
            let oldest_us = now_us() - micros(setup.settings.collector.keep_records.0);
            let resolved = incidents::resolve_quiet(sql, &setup.routing, setup.incident_window_us())?;
            Ok(resolved as u64 + delete_launches(sql, oldest_us)? + delete_traces(sql, oldest_us)?)
        };
        if app.database.write(step).await? == 0 {
            return Ok(());
        }
    }
}

/// Deletes some of the launches whose last report came before `oldest_us`.
fn delete_launches(sql: &mut Sql, oldest_us: i64) -> Result<u64> {
    let old: Vec<i64> =
        sql.all("SELECT number FROM launches WHERE reported_us < ?1 LIMIT ?2", &[&oldest_us, &BATCH])?;
    for launch in &old {
        for table in ["snapshots", "entries", "briefs", "unsettled"] {
            sql.execute(&format!("DELETE FROM {table} WHERE launch = ?1"), &[launch])?;
        }
        sql.execute("DELETE FROM launches WHERE number = ?1", &[launch])?;
    }
    Ok(old.len() as u64)
}

fn delete_traces(sql: &mut Sql, oldest_us: i64) -> Result<u64> {
    let now_us = now_us();
    let limits = [
        ("incidents WHERE resolved_us < ?1", oldest_us),
        ("nodes WHERE state <> 'alive' AND heard_us < ?1", oldest_us),
        ("node_work WHERE hour < ?1", oldest_us / HOUR),
        ("ended_sessions WHERE expires_us < ?1", now_us),
        ("stranded WHERE at_us < ?1", now_us - DAY),
        ("told WHERE at_us < ?1", now_us - DAY),
        ("outbox WHERE done_us < ?1", now_us - 7 * DAY),
        ("outbox WHERE done_us IS NULL AND due_us < ?1", now_us - 7 * DAY),
        (
            "events WHERE number IN (SELECT number FROM events ORDER BY number LIMIT 2000) AND at_us < ?1",
            oldest_us.max(now_us - 7 * DAY),
        ),
    ];
    limits.iter().map(|(rows, limit)| sql.execute(&format!("DELETE FROM {rows}"), &[limit])).sum()
}
