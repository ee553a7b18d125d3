//! From stored snapshots to a merged record with its verdict.
//!
//! Posts only store. A background pass concludes whatever has changed and lists it, and then rests
//! for as long as it worked, so a launch of N nodes is concluded a few times, not N times. What
//! awaits a conclusion is in the database, so a restart or another collector picks it up. A reader
//! does not wait for the pass: it concludes the record that it wants.
//!
//! A launch that would not fit in memory is read with each snapshot trimmed. The database keeps it whole.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use firstfault_record::{Confidence, Observer, ObserverKind, Record, Verdict};
use tokio::sync::{Notify, watch};

use crate::clock::{HOUR, now_us};
use crate::database::{Database, Sql};
use crate::incidents::settlement;
use crate::listing::Listing;
use crate::store::launches::{self, Launch, Size};
use crate::store::{entries, events};
use crate::{App, memory, peers};

/// How long after its last report a record still follows the state of the hosts that it lacks.
const WATCH_US: i64 = HOUR;
/// Records with this many observers stay parsed between conclusions.
const LARGE: usize = 16;
const KEEP_PARSED: Duration = Duration::from_secs(10);
/// Launches that are listed in one transaction.
const BATCH: i64 = 256;
/// How soon another collector's unfinished work is noticed.
const POLL: Duration = Duration::from_secs(1);
/// About the least that a snapshot can be trimmed to.
const MIN_SNAPSHOT_BYTES: u64 = 2 << 10;
const MIN_REST: Duration = Duration::from_millis(10);

/// A record as it stood at `launch.revision`.
#[derive(Clone)]
pub struct Concluded {
    pub launch: Launch,
    pub record: Arc<Record>,
}

/// A conclusion, and the bytes that each snapshot was trimmed to if the launch is too large to read whole.
type Parsed = (Concluded, Option<u64>);

/// Its lock lets one thread conclude a launch while others wait for the result.
type Slot = Arc<Mutex<Option<Parsed>>>;

struct Kept {
    slot: Slot,
    used: Instant,
    bytes: u64,
}

#[derive(Clone, Default)]
pub struct Conclusions {
    slots: Arc<Mutex<HashMap<i64, Kept>>>,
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
        if let Some((kept, _)) = kept.as_ref().filter(|(kept, _)| kept.launch.revision >= least(&launch)) {
            return Ok(Some(kept.clone()));
        }
        let size = launches::size(sql, launch.number)?;
        self.make_room(launch.number, size.bytes.min(memory::launch_bytes()));
        let (concluded, share) = merge(sql, id, launch, size, kept.take())?;
        if concluded.record.observers.len() >= LARGE {
            *kept = Some((concluded.clone(), share));
        } else {
            self.slots().remove(&launch.number);
        }
        Ok(Some(concluded))
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<i64, Kept>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slot(&self, number: i64) -> Slot {
        let (mut slots, now) = (self.slots(), Instant::now());
        let kept = slots.entry(number).or_insert_with(|| Kept { slot: Slot::default(), used: now, bytes: 0 });
        kept.used = now;
        Arc::clone(&kept.slot)
    }

    /// Forgets the launches that were used longest ago, until those that are kept fit beside this one.
    fn make_room(&self, number: i64, bytes: u64) {
        let mut slots = self.slots();
        slots.entry(number).and_modify(|kept| kept.bytes = bytes);
        while slots.values().map(|kept| kept.bytes).sum::<u64>() > 2 * memory::launch_bytes() {
            let others = slots.iter().filter(|(other, _)| **other != number);
            let Some((&oldest, _)) = others.min_by_key(|(_, kept)| kept.used) else { return };
            slots.remove(&oldest);
        }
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
        self.slots().retain(|_, kept| kept.used.elapsed() < KEEP_PARSED);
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

/// Brings `before` up to date.
fn merge(sql: &mut Sql, id: &str, launch: Launch, size: Size, before: Option<Parsed>) -> Result<Parsed> {
    // Rounded, so that a launch whose nodes are still reporting is seldom read anew.
    let share = (!size.fits()).then(|| memory::launch_bytes() / size.observers.next_power_of_two());
    let (revision, mut record) = match before.filter(|(_, earlier)| *earlier == share) {
        Some((before, _)) => (before.launch.revision, Arc::unwrap_or_clone(before.record)),
        None => (0, Record::new(id, [])),
    };
    let has_all = read_changes(sql, launch.number, revision, size, share, &mut record)?;
    if record.observers.is_empty() {
        let record = launches::bare(sql, launch.number)?.unwrap_or(record);
        return Ok((Concluded { launch, record: Arc::new(record) }, None));
    }
    // Once it is listed, a revision keeps the hosts' states that it was listed with.
    let unlisted = launch.concluded < launch.revision || revision > 0;
    if unlisted && watched_until_us(&launch).is_some() {
        let own = peers::observe(sql, &record, launch.revision, launch.reported_us)?;
        record.observers.retain(|observer| observer.id != peers::OBSERVER_ID);
        let place = record.observers.partition_point(|observer| observer.id.as_str() < peers::OBSERVER_ID);
        record.observers.splice(place..place, own);
    }
    if catch_unwind(AssertUnwindSafe(|| firstfault_diagnosis::conclude(&mut record))).is_err() {
        record.verdict = Verdict { summary: "the evidence could not be read".into(), ..Verdict::default() };
    }
    if !has_all {
        let gap = format!(
            "the collector's memory holds {} of the launch's {} reports",
            record.observers.len(),
            size.observers
        );
        record.verdict.gaps.insert(0, gap);
        record.verdict.confidence = record.verdict.confidence.min(Confidence::Possible);
    }
    Ok((Concluded { launch, record: Arc::new(record) }, share))
}

/// Takes in the snapshots that changed after `revision`, each trimmed to `share`. False if some had no room.
fn read_changes(
    sql: &mut Sql,
    launch: i64,
    revision: i64,
    size: Size,
    share: Option<u64>,
    record: &mut Record,
) -> Result<bool> {
    let most = share.map_or(usize::MAX, |_| (memory::launch_bytes() / MIN_SNAPSHOT_BYTES) as usize);
    let (mut changed, mut after) = (Vec::new(), String::new());
    while changed.len() < most {
        let rows = launches::rows(sql, launch, revision, &after, size.page_rows())?;
        let is_last = (rows.len() as i64) < size.page_rows();
        for row in rows {
            let mut observer: Observer = serde_json::from_str(&row.body)?;
            // A launch has one prefix, and its findings speak of all nodes.
            let share = share.map(|share| match observer.kind {
                ObserverKind::Prefix => share.max(memory::launch_bytes() / 8),
                _ => share,
            });
            if let Some(share) = share.filter(|&share| row.body.len() as u64 > share) {
                observer.trim_to(share as usize);
            }
            changed.push(observer);
            after = row.observer;
        }
        if is_last {
            break;
        }
    }
    // The database has decided which snapshot stands.
    let replaced: HashSet<&String> = changed.iter().map(|observer| &observer.id).collect();
    record.observers.retain(|observer| !replaced.contains(&observer.id));
    changed.truncate(most.saturating_sub(record.observers.len()));
    record.absorb(changed);
    Ok(size.observers <= most as u64)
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

/// Concludes and lists the launches `ids` inside a transaction.
pub fn list_now<'a>(sql: &mut Sql, ids: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut outcomes = Vec::new();
    for id in ids {
        outcomes.extend(
            Conclusions::default().conclude(sql, id, |launch| launch.revision)?.as_ref().map(Outcome::new),
        );
    }
    list(sql, &outcomes, 0)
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
