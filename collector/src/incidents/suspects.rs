//! Flags suspect nodes. Only what an agent or a collector witnessed counts, never a job's own claims.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use firstfault_diagnosis::escape::clip;
use firstfault_record::{Cause, Detail, MachineEvent, MachineEventKind, Owner, Scope};

use super::gathering::{self, Faults, Gathering};
use super::{drain, note_change};
use crate::App;
use crate::alerts::{Alert, Routing};
use crate::clock::now_us;
use crate::database::Sql;
use crate::listing::{Listing, RecordKind};
use crate::store::incidents::{self, Clue, Incident, IncidentKind, IncidentState};
use crate::store::{entries, host_key, nodes};

pub(super) const MAX_CLUES: usize = 20;
const MIN_REST: Duration = Duration::from_secs(1);

/// Whether a failure began on one node, in a way that a bad node could bring about.
pub fn counts_against_node(listing: &Listing) -> bool {
    let verdict = &listing.verdict;
    let plausible = match (&verdict.cause, &verdict.detail) {
        (Cause::OutOfMemory, detail) => *detail == Some(Detail::OtherJob),
        (Cause::TimeLimit | Cause::Cancelled | Cause::Preempted, _) => false,
        (Cause::MpiError | Cause::MpiAbort | Cause::MissingFinalize, _) => false,
        // The job filled it by itself.
        (Cause::SharedMemoryExhausted, _) => verdict.owner != Owner::User,
        (_, detail) => {
            !matches!(detail, Some(Detail::NullDereference | Detail::StackOverflow | Detail::Trap))
        }
    };
    let one_node = (listing.node_count == 1 || !matches!(verdict.scope, Scope::AllRanks | Scope::Job))
        && verdict.candidates.iter().all(|candidate| candidate.host == verdict.origin.host);
    listing.kind == RecordKind::Failure
        && verdict.witnessed
        && verdict.origin.host.is_some()
        && one_node
        && plausible
}

/// Whether earlier jobs' files in shared memory caused a failure.
pub fn shows_leftovers(listing: &Listing) -> bool {
    listing.verdict.witnessed && listing.verdict.detail == Some(Detail::Leftovers)
}

/// Flags the nodes that a single record is enough to suspect.
pub fn weigh(sql: &mut Sql, routing: &Routing, listing: &Listing) -> Result<()> {
    for seen in &listing.machine_events {
        let Some(host) = &seen.host else { continue };
        machine_events(sql, routing, &host_key(host), std::slice::from_ref(&seen.event), Some(listing))?;
    }
    if let Some(host) = listing.host().filter(|_| shows_leftovers(listing)) {
        let why = "its shared memory is filled by earlier jobs' leftovers";
        accuse(sql, routing, &host, why, &listing.verdict.cause, &[(Clue::of(listing), Some(listing))])?;
    }
    Ok(())
}

/// Flags `host` for each severe event, which came in a heartbeat or in the record of `listing`.
pub fn machine_events(
    sql: &mut Sql,
    routing: &Routing,
    host: &str,
    events: &[MachineEvent],
    listing: Option<&Listing>,
) -> Result<()> {
    for event in events.iter().filter(|event| event.severe).take(MAX_CLUES) {
        let (why, cause) = match event.kind {
            MachineEventKind::GpuXid => ("its GPU driver logged an Xid error", Cause::GpuError),
            MachineEventKind::MachineCheck => ("its kernel logged a machine check", Cause::HardwareError),
            MachineEventKind::Other(_) => ("its kernel logged a hardware error", Cause::HardwareError),
        };
        let clue =
            Clue { at_us: event.at_us.min(now_us()), text: clip(&event.text, 400).into(), record: None };
        accuse(sql, routing, host, why, &cause, &[(clue, listing)])?;
    }
    Ok(())
}

/// Adds the new ones among `clues` to the node's incident, and opens one if there is none.
fn accuse(
    sql: &mut Sql,
    routing: &Routing,
    host: &str,
    why: &str,
    cause: &Cause,
    clues: &[(Clue, Option<&Listing>)],
) -> Result<()> {
    let latest = incidents::latest(sql, IncidentKind::SuspectNode, host)?;
    let cleared_us = incidents::cleared_us(sql, host)?;
    let mut incident =
        latest.filter(|latest| latest.state != IncidentState::Resolved).unwrap_or_else(|| Incident {
            kind: IncidentKind::SuspectNode,
            cause: Some(cause.clone()),
            owner: Owner::Admin,
            node: Some(host.to_owned()),
            ..Incident::default()
        });
    let count_before = incident.count;
    for (clue, listing) in clues {
        if clue.at_us > cleared_us && is_news(&incident, clue) {
            incident.add(clue.clone(), listing.and_then(Listing::user), MAX_CLUES);
        }
    }
    if incident.count == count_before {
        return Ok(());
    }
    // The title gives the latest reason, except that nothing outweighs the hardware's own word.
    let from_hardware = |clue: &Clue| clue.record.is_none();
    if clues.iter().any(|(clue, _)| from_hardware(clue)) || !incident.evidence.iter().any(from_hardware) {
        incident.title = format!("{host} is suspect: {why}");
    }
    if incident.drain_command.is_none() {
        let scheduler = clues.iter().find_map(|(_, listing)| listing.as_ref()?.job.scheduler.clone());
        incident.drain_command = drain::find(sql, host, scheduler)?;
    }
    incidents::put(sql, host, &mut incident)?;
    if count_before == 0 {
        routing.announce(sql, &Alert::of_node(&incident))
    } else {
        note_change(sql, &incident)
    }
}

/// A clue that is older than all that are kept may have been counted and dropped, so it is not news.
fn is_news(incident: &Incident, clue: &Clue) -> bool {
    let same = |kept: &Clue| kept.record == clue.record && (clue.record.is_some() || kept.text == clue.text);
    let dropped = incident.evidence.len() == MAX_CLUES && clue.at_us <= incident.evidence[0].at_us;
    !dropped && !incident.evidence.iter().any(same)
}

/// Looks for nodes on which faults gather, for as long as the collector runs. It takes a twentieth
/// of the time at most, however many faults there are.
pub async fn run(app: Arc<App>) {
    let mut known = BTreeSet::new();
    loop {
        let began = Instant::now();
        match look(&app, &known).await {
            Ok(found) => known = found,
            Err(error) => tracing::warn!("cannot look for suspect nodes: {error:#}"),
        }
        tokio::time::sleep(MIN_REST.max(began.elapsed() * 20).min(MIN_REST * 60)).await;
    }
}

/// Gives the launches that are evidence now. Nodes with no others than the `known` need no write.
async fn look(app: &App, known: &BTreeSet<i64>) -> Result<BTreeSet<i64>> {
    let since_us = now_us() - app.setup().incident_window_us();
    let mut found = BTreeSet::new();
    for gathering in app.database.read(move |sql| gatherings(sql, since_us)).await? {
        let launches: BTreeSet<i64> = gathering.faults.iter().map(|faults| faults.newest_launch).collect();
        if !launches.is_subset(known) {
            let setup = app.setup();
            app.database.write(move |sql| flag(sql, &setup.routing, &gathering)).await?;
            app.wakeups.look();
        }
        found.extend(launches);
    }
    Ok(found)
}

fn gatherings(sql: &mut Sql, since_us: i64) -> Result<Vec<Gathering>> {
    let rows = sql.all(
        "SELECT host, user_name, subject, COUNT(*), MAX(launch), MAX(at_us) FROM entries CROSS JOIN incidents
         WHERE number = incident AND blames = 1 AND at_us > ?1 AND user_name IS NOT NULL GROUP BY 3, 1, 2",
        &[&since_us],
    )?;
    let group = |((host, user, likeness), count, newest_launch, newest_us)| Faults {
        host,
        user,
        likeness,
        count,
        newest_launch,
        newest_us,
    };
    let faults: Vec<Faults> = rows.into_iter().map(group).collect();
    if faults.len() < 2 {
        return Ok(Vec::new());
    }
    let mut work: HashMap<String, i64> = nodes::hosts(sql)?.into_iter().map(|host| (host, 0)).collect();
    work.extend(nodes::work(sql, since_us)?);
    let mut cleared_us = HashMap::new();
    for Gathering { host, .. } in gathering::find(&faults, &work, &HashMap::new()) {
        cleared_us.insert(host.clone(), incidents::cleared_us(sql, &host)?);
    }
    let mut found = gathering::find(&faults, &work, &cleared_us);
    found.retain(|gathering| cleared_us.contains_key(&gathering.host));
    Ok(found)
}

fn flag(sql: &mut Sql, routing: &Routing, Gathering { host, share, faults }: &Gathering) -> Result<()> {
    let listings = faults.iter().filter_map(|faults| entries::listing(sql, faults.newest_launch).transpose());
    let listings: Vec<Listing> = listings.collect::<Result<_>>()?;
    let Some(newest) = listings.iter().max_by_key(|listing| listing.at_us) else { return Ok(()) };
    let users = faults.iter().map(|faults| &faults.user).collect::<BTreeSet<_>>().len();
    let percent =
        if *share < 0.1 { format!("{:.2}", share * 100.0) } else { format!("{:.0}", share * 100.0) };
    let why = format!("the first faults of {users} users gather on it, with {percent}% of the launches");
    let clues: Vec<_> = listings.iter().map(|listing| (Clue::of(listing), Some(listing))).collect();
    accuse(sql, routing, host, &why, &newest.verdict.cause, &clues)
}
