//! Keeps each suspect node's incident true while its evidence changes.
//!
//! A verdict can change or be withdrawn after it was counted against a node, and the node's scheduler
//! may become known only later.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::suspects::{MAX_CLUES, counts_against_node, shows_leftovers};
use super::{drain, note_change, resolve};
use crate::App;
use crate::alerts::Routing;
use crate::database::Sql;
use crate::listing::Listing;
use crate::store::entries;
use crate::store::incidents::{self, Clue, Incident, IncidentKind, IncidentState};

const MIN_REST: Duration = Duration::from_secs(1);

/// Reviews for as long as the collector runs, in a twentieth of the time at most.
pub async fn run(app: Arc<App>) {
    loop {
        let began = Instant::now();
        if let Err(error) = review_all(&app).await {
            tracing::warn!("cannot review the suspect nodes: {error:#}");
        }
        tokio::time::sleep(MIN_REST.max(began.elapsed() * 20).min(MIN_REST * 60)).await;
    }
}

async fn review_all(app: &App) -> Result<()> {
    let suspects = |sql: &mut Sql| incidents::unresolved(sql, IncidentKind::SuspectNode, i64::MAX, i64::MAX);
    for incident in app.database.read(suspects).await? {
        let (id, setup) = (incident.id, app.setup());
        if app.database.read(move |sql| Ok(reviewed(sql, &incident)?.0 != incident)).await? {
            app.database.write(move |sql| correct(sql, &setup.routing, id)).await?;
            app.wakeups.look();
        }
    }
    Ok(())
}

fn correct(sql: &mut Sql, routing: &Routing, id: i64) -> Result<()> {
    let open = incidents::find(sql, id)?.filter(|incident| incident.state != IncidentState::Resolved);
    let Some(stored) = open else { return Ok(()) };
    let (mut incident, founded) = reviewed(sql, &stored)?;
    if !founded {
        return resolve(sql, routing, &mut incident);
    }
    incidents::update(sql, &incident)?;
    note_change(sql, &incident)
}

/// The incident as its records have it now, and whether enough is left to suspect the node.
fn reviewed(sql: &mut Sql, stored: &Incident) -> Result<(Incident, bool)> {
    let mut incident = stored.clone();
    if let (None, Some(host)) = (&stored.drain_command, &stored.node) {
        incident.drain_command = drain::find(sql, host, None)?;
    }
    let ids: Vec<String> = stored.evidence.iter().filter_map(|clue| clue.record.clone()).collect();
    let (standing, withdrawn): (Vec<Listing>, Vec<Listing>) =
        entries::among(sql, &ids)?.into_iter().partition(|listing| {
            listing.host() == stored.node && (counts_against_node(listing) || shows_leftovers(listing))
        });
    let is_of = |clue: &Clue, listing: &Listing| clue.record.as_ref() == Some(&listing.id);
    incident.evidence.retain(|clue| !withdrawn.iter().any(|listing| is_of(clue, listing)));
    for clue in &mut incident.evidence {
        if let Some(listing) = standing.iter().find(|listing| is_of(clue, listing)) {
            *clue = Clue::of(listing);
        }
    }
    incident.count = stored.count.saturating_sub(withdrawn.len() as u64);
    // Older evidence than the incident keeps cannot be weighed again.
    if withdrawn.is_empty() || stored.count > MAX_CLUES as u64 {
        return Ok((incident, true));
    }
    let users: BTreeSet<String> = standing.iter().filter_map(Listing::user).collect();
    incident.users.retain(|user| users.contains(user));
    let from_hardware = incident.evidence.iter().any(|clue| clue.record.is_none());
    let enough_alone = from_hardware || standing.iter().any(shows_leftovers);
    if let Some(host) = stored.node.as_ref().filter(|_| !enough_alone && users.len() >= 2) {
        incident.title = format!("{host} is suspect: the first faults of {} users gather on it", users.len());
    }
    Ok((incident, enough_alone || users.len() >= 2))
}
