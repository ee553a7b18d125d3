//! Lets a verdict settle before it counts.
//!
//! A launch's nodes report one by one, and its first verdict is often not its last. So incidents and
//! alerts wait until the record is complete, or for `alerts.settle`. A verdict that changes even
//! later is counted again in place of the old one, but no receiver hears of a launch twice.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use firstfault_record::{Cause, Confidence};

use super::repeats::{self, Likeness};
use super::suspects;
use crate::App;
use crate::alerts::{Alert, Routing};
use crate::clock::{SECOND, now_us};
use crate::database::Sql;
use crate::listing::{Listing, RecordKind};
use crate::store::entries;
use crate::store::incidents::IncidentState;

/// A record with no known size looks complete after its first node, so even that one waits a little.
const LAST_WORD_US: i64 = 2 * SECOND;
const POLL: Duration = Duration::from_millis(250);
/// Launches that settle in one transaction. Posts wait behind it.
const BATCH: i64 = 128;

/// All of a listing that incidents depend on.
fn gist(listing: &Listing) -> String {
    let likeness = (listing.kind == RecordKind::Failure).then(|| Likeness::of(listing).subject);
    let blame = (listing.host(), suspects::counts_against_node(listing), suspects::shows_leftovers(listing));
    format!("{} {likeness:?} {blame:?} {}", listing.kind.as_str(), listing.machine_events.len())
}

/// Sets when a newly listed verdict will count, unless it says what has been counted already.
pub fn schedule(
    sql: &mut Sql,
    launch: i64,
    listing: &Listing,
    settled_as: Option<&str>,
    settle_us: i64,
) -> Result<()> {
    // A long serial phase looks like this until it ends. It must not use up the launch's one alert.
    let doubtful_hang = listing.verdict.cause == Cause::Hang
        && listing.verdict.confidence == Confidence::Possible
        && listing.ended_us.is_none();
    if doubtful_hang || settled_as.is_some_and(|settled_as| settled_as == gist(listing)) {
        return sql.execute("DELETE FROM unsettled WHERE launch = ?1", &[&launch]).map(drop);
    }
    let now_us = now_us();
    let since_us =
        sql.first("SELECT since_us FROM unsettled WHERE launch = ?1", &[&launch])?.unwrap_or(now_us);
    let due_us = match listing.kind {
        RecordKind::Failure if listing.complete => (now_us + LAST_WORD_US).min(since_us + settle_us),
        RecordKind::Failure => since_us + settle_us,
        RecordKind::Warning | RecordKind::Healthy => now_us,
    };
    sql.execute(
        "INSERT INTO unsettled VALUES (?1, ?2, ?3) ON CONFLICT (launch) DO UPDATE SET due_us = ?3",
        &[&launch, &since_us, &due_us],
    )?;
    Ok(())
}

fn due(sql: &mut Sql, now_us: i64) -> Result<Vec<i64>> {
    sql.all(
        "SELECT launch FROM unsettled WHERE due_us <= ?1 ORDER BY due_us, launch LIMIT ?2",
        &[&now_us, &BATCH],
    )
}

/// Counts a launch's verdict. Gives its cause if it had not been counted as a failure before.
fn settle(sql: &mut Sql, routing: &Routing, launch: i64) -> Result<Option<Cause>> {
    sql.execute("DELETE FROM unsettled WHERE launch = ?1", &[&launch])?;
    let Some(listing) = entries::listing(sql, launch)? else { return Ok(None) };
    let (before, imported): (Option<i64>, bool) = sql.one(
        "SELECT incident, imported FROM entries JOIN launches ON number = launch WHERE launch = ?1",
        &[&launch],
    )?;
    // Joining first keeps an incident of one failure alive when the failure stays in it.
    let mut incident =
        (listing.kind == RecordKind::Failure).then(|| repeats::join(sql, &listing)).transpose()?;
    let blames = !imported && suspects::counts_against_node(&listing);
    sql.execute(
        "UPDATE entries SET incident = ?2, blames = ?3, settled_as = ?4 WHERE launch = ?1",
        &[&launch, &incident.as_ref().map(|incident| incident.id), &blames, &gist(&listing)],
    )?;
    if let Some(before) = before {
        repeats::leave(sql, before)?;
        incident.iter_mut().filter(|incident| incident.id == before).for_each(|stayed| stayed.count -= 1);
    }
    if imported {
        return Ok(None);
    }
    if listing.kind != RecordKind::Healthy {
        let alert = Alert::of_record(&listing, incident.as_ref());
        match &incident {
            Some(incident) if incident.state == IncidentState::Acknowledged => alert.publish(sql)?,
            _ => routing.announce(sql, &alert)?,
        }
    }
    suspects::weigh(sql, routing, &listing)?;
    Ok((before.is_none() && incident.is_some()).then_some(listing.verdict.cause))
}

/// Settles verdicts for as long as the collector runs.
pub async fn run(app: Arc<App>) {
    loop {
        if let Err(error) = settle_due(&app).await {
            tracing::warn!("cannot update incidents: {error:#}");
            tokio::time::sleep(POLL * 20).await;
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn settle_due(app: &App) -> Result<()> {
    while !app.database.read(|sql| due(sql, now_us())).await?.is_empty() {
        let setup = app.setup();
        let batch = move |sql: &mut Sql| -> Result<Vec<_>> {
            due(sql, now_us())?.into_iter().map(|launch| settle(sql, &setup.routing, launch)).collect()
        };
        app.database.write(batch).await?.iter().flatten().for_each(|cause| app.counters.failure(cause));
        app.wakeups.look();
    }
    Ok(())
}
