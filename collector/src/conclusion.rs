//! From stored snapshots to a merged record with its verdict.
//!
//! Posts only store. A background pass concludes whatever has changed and lists it, and then rests
//! for as long as it worked, so a launch of N nodes is concluded a few times, not N times. What
//! awaits a conclusion is in the database, so a restart or another collector picks it up. A reader
//! does not wait for the pass: it concludes the record that it wants.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use firstfault_record::{Observer, Record, Verdict};
use tokio::sync::{Notify, watch};

use crate::clock::{HOUR, now_us};
use crate::database::{Database, Sql};
use crate::incidents::settlement;
use crate::listing::Listing;
use crate::store::launches::{self, Launch};
use crate::store::{entries, events};
use crate::{App, peers};

/// How long after its last report a record still follows the state of the hosts that it lacks.
const WATCH_US: i64 = HOUR;
/// Records with this many observers stay parsed between conclusions.
const LARGE: usize = 16;
const KEEP_PARSED: Duration = Duration::from_secs(10);
/// Launches that are listed in one transaction.
const BATCH: i64 = 256;
/// How soon another collector's unfinished work is noticed.
const POLL: Duration = Duration::from_secs(1);
const MIN_REST: Duration = Duration::from_millis(10);

/// A record as it stood at `launch.revision`.
#[derive(Clone)]
pub struct Concluded {
    pub launch: Launch,
    pub record: Arc<Record>,
}

/// Its lock lets one thread conclude a launch while others wait for the result.
type Slot = Arc<Mutex<Option<Concluded>>>;

#[derive(Clone, Default)]
pub struct Conclusions {
    slots: Arc<Mutex<HashMap<i64, (Slot, Instant)>>>,
    wanted: Arc<Notify>,
    /// When the last finished pass began.
    passed: watch::Sender<Option<Instant>>,
}

impl Conclusions {
    /// Asks for a pass.
    pub fn request(&self) {
        self.wanted.notify_one();
    }

    /// The record `id` with all that was stored before this call.
    pub async fn current(&self, database: &Database, id: &str) -> Result<Option<Concluded>> {
        self.fetch(database, id, |launch| launch.revision).await
    }

    /// The record `id`, at least as new as lists show it. Cheaper while reports are pouring in.
    pub async fn listed(&self, database: &Database, id: &str) -> Result<Option<Concluded>> {
        self.fetch(database, id, |launch| launch.concluded).await
    }

    async fn fetch(
        &self,
        database: &Database,
        id: &str,
        least: fn(&Launch) -> i64,
    ) -> Result<Option<Concluded>> {
        let (conclusions, id) = (self.clone(), id.to_owned());
        database.read(move |sql| conclusions.conclude(sql, &id, least)).await
    }

    /// Waits, for a few seconds at most, until lists show all that was stored before this call.
    pub async fn catch_up(&self, database: &Database) -> Result<()> {
        let asked = Some(Instant::now());
        if !database.read(|sql| launches::pending(sql, 0, 1)).await?.is_empty() {
            self.request();
            let mut passed = self.passed.subscribe();
            let _ =
                tokio::time::timeout(Duration::from_secs(5), passed.wait_for(|began| *began >= asked)).await;
        }
        Ok(())
    }

    fn conclude(&self, sql: &mut Sql, id: &str, least: fn(&Launch) -> i64) -> Result<Option<Concluded>> {
        let Some(launch) = launches::find(sql, id)? else { return Ok(None) };
        let slot = self.slot(launch.number);
        let mut kept = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.as_ref().is_some_and(|kept| kept.launch.revision >= least(&launch)) {
            return Ok(kept.clone());
        }
        let before = kept.take().map(|kept| (kept.launch.revision, Arc::unwrap_or_clone(kept.record)));
        let concluded = Concluded { launch, record: Arc::new(merge(sql, id, &launch, before)?) };
        if concluded.record.observers.len() >= LARGE {
            *kept = Some(concluded.clone());
        } else {
            self.slots.lock().unwrap_or_else(PoisonError::into_inner).remove(&launch.number);
        }
        Ok(Some(concluded))
    }

    fn slot(&self, number: i64) -> Slot {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let (slot, used) = slots.entry(number).or_insert_with(|| (Slot::default(), Instant::now()));
        *used = Instant::now();
        Arc::clone(slot)
    }

    /// Concludes and lists every launch that awaits it.
    pub async fn pass(&self, database: &Database, settle_us: i64) -> Result<()> {
        let began = Instant::now();
        let mut after = 0;
        loop {
            let conclusions = self.clone();
            let (last, outcomes) = database.read(move |sql| conclusions.next_batch(sql, after)).await?;
            if !outcomes.is_empty() {
                database.write(move |sql| list(sql, &outcomes, settle_us)).await?;
            }
            let Some(last) = last else { break };
            after = last;
        }
        self.passed.send_replace(Some(began));
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|_, (_, used)| used.elapsed() < KEEP_PARSED);
        Ok(())
    }

    /// Gives the number to go on from, if the batch was full.
    fn next_batch(&self, sql: &mut Sql, after: i64) -> Result<(Option<i64>, Vec<Outcome>)> {
        let pending = launches::pending(sql, after, BATCH)?;
        let mut outcomes = Vec::new();
        for (_, id) in &pending {
            match self.conclude(sql, id, |launch| launch.revision) {
                Ok(concluded) => outcomes.extend(concluded.as_ref().map(Outcome::new)),
                // One damaged row must not hold up every record after it.
                Err(error) if error.is::<serde_json::Error>() => tracing::error!("cannot read {id}: {error}"),
                Err(error) => return Err(error),
            }
        }
        Ok((pending.get(BATCH as usize - 1).map(|&(number, _)| number), outcomes))
    }
}

/// Brings `before`, a revision and its record, up to date.
fn merge(sql: &mut Sql, id: &str, launch: &Launch, before: Option<(i64, Record)>) -> Result<Record> {
    let (revision, mut record) = before.unwrap_or_else(|| (0, Record::new(id, [])));
    record.absorb(launches::observers_since(sql, launch.number, revision)?);
    if record.observers.is_empty() {
        return Ok(launches::bare(sql, launch.number)?.unwrap_or(record));
    }
    // Once it is listed, a revision keeps the hosts' states that it was listed with.
    let unlisted = launch.concluded < launch.revision || revision > 0;
    if unlisted && watched_until_us(launch).is_some() {
        let own = peers::observe(sql, &record, launch.revision, launch.reported_us)?;
        record.observers.retain(|observer| observer.id != peers::OBSERVER_ID);
        let place = record.observers.partition_point(|observer| observer.id.as_str() < peers::OBSERVER_ID);
        record.observers.splice(place..place, own);
    }
    if catch_unwind(AssertUnwindSafe(|| firstfault_diagnosis::conclude(&mut record))).is_err() {
        record.verdict = Verdict { summary: "the evidence could not be read".into(), ..Verdict::default() };
    }
    Ok(record)
}

fn watched_until_us(launch: &Launch) -> Option<i64> {
    Some(launch.reported_us + WATCH_US).filter(|&until_us| !launch.imported && now_us() < until_us)
}

/// What the store keeps of a conclusion.
struct Outcome {
    launch: Launch,
    listing: Listing,
    own: Option<Observer>,
}

impl Outcome {
    fn new(Concluded { launch, record }: &Concluded) -> Self {
        let own = record.observers.iter().find(|observer| observer.id == peers::OBSERVER_ID).cloned();
        Self { launch: *launch, listing: Listing::new(record, launch.received_us, launch.reported_us), own }
    }
}

fn list(sql: &mut Sql, outcomes: &[Outcome], settle_us: i64) -> Result<()> {
    for Outcome { launch, listing, own } in outcomes {
        let watched_until_us = watched_until_us(launch).filter(|_| own.is_some() || !listing.complete);
        if launches::mark_concluded(sql, launch, watched_until_us)? {
            launches::replace_observer(sql, launch, peers::OBSERVER_ID, own.as_ref())?;
            let settled_as = entries::put(sql, launch.number, listing)?;
            settlement::schedule(sql, launch.number, listing, settled_as.as_deref(), settle_us)?;
        }
    }
    events::add(sql, events::WAKE, &outcomes.iter().map(|outcome| &outcome.listing.id).collect::<Vec<_>>())
}

/// Makes passes for as long as the collector runs.
pub async fn run(app: Arc<App>) {
    loop {
        let began = Instant::now();
        if let Err(error) = app.conclusions.pass(&app.database, app.setup().settle_us()).await {
            tracing::warn!("cannot conclude records: {error:#}");
            tokio::time::sleep(POLL).await;
        }
        app.wakeups.look();
        tokio::time::sleep(began.elapsed().clamp(MIN_REST, POLL)).await;
        let _ = tokio::time::timeout(POLL, app.conclusions.wanted.notified()).await;
    }
}
