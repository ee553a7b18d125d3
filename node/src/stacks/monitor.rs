//! Watches one launch's ranks on this node: does what [`Progress`] asks for, and writes down the result.
//! Every method can hang, so it belongs on a thread that may.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use firstfault_diagnosis::hang::place;
use firstfault_record::{Activity, StackGroup, StackRank, Stacks, StacksReason, hostlist};

use super::libraries;
use super::locate::{Location, MOST_FRAMES, Request};
use super::perf::Breakpoint;
use super::progress::{Action, Progress, Sight};
use super::sample::{self, RankSample};
use super::thread::{State, Thread};
use super::traffic::InFlight;
use super::watched::Watched;
use crate::clock::Steady;
use crate::unwind::{Mappings, is_mpi_file};

/// How long a sample waits for its thread to get a CPU, and then how long Python's frames may take.
const PATIENCE: Duration = Duration::from_secs(4);
/// The same while a person waits.
const HASTE: Duration = Duration::from_millis(900);
/// Ranks for one child, whose time and answer are limited.
const RANKS_AT_ONCE: usize = 256;
/// While others wait, this many of the remaining ranks are scouted at each look.
const STRAGGLERS: usize = 8;
/// After an error in the output, calls must stay unreturned for this long to count as stuck.
const AFTER_ERROR: Duration = Duration::from_secs(3);
const MOST_NOTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningRank {
    pub rank: Option<u32>,
    pub pid: u32,
}

type Locate = Box<dyn Fn(Request) -> io::Result<Vec<Location>> + Send>;

pub struct Monitor {
    locate: Locate,
    clock: Steady,
    /// `None` while hangs are not looked for.
    progress: Option<Progress>,
    /// A call's return that was seen lately, and so is likely to be seen again.
    sentinel: Option<(Thread, u64, Breakpoint)>,
    watched: BTreeMap<u32, Watched>,
    /// The ranks that were running when the quiet began.
    ranks: Vec<RunningRank>,
    has_new_waiter: bool,
    /// As it was at the survey.
    in_flight: Option<InFlight>,
    scouting: Scouting,
    progress_us: Option<i64>,
    /// The confirmed stall.
    stall: Option<Stacks>,
    /// The latest stacks that were asked for, until something moves.
    unmoved: Option<Stacks>,
}

/// Keeps scouting cheap for a job that is seldom in MPI: unwinding takes a child, and milliseconds.
#[derive(Default)]
struct Scouting {
    turn: usize,
    mappings: HashMap<u32, Mappings>,
    /// After unwinding has found no waiter, it pauses for longer each time.
    pause_us: i64,
    next_unwind_us: i64,
    /// A thread that was in MPI's code has turned out not to be waiting.
    polls: bool,
}

impl Monitor {
    /// `locate` is [`super::locate`], run with the user's rights.
    pub fn new(locate: impl Fn(Request) -> io::Result<Vec<Location>> + Send + 'static) -> Self {
        Self {
            locate: Box::new(locate),
            clock: Steady::set(),
            progress: None,
            sentinel: None,
            watched: BTreeMap::new(),
            ranks: Vec::new(),
            has_new_waiter: false,
            in_flight: None,
            scouting: Scouting::default(),
            progress_us: None,
            stall: None,
            unmoved: None,
        }
    }

    /// Starts looking for hangs.
    pub fn watch(&mut self, hang_after: Duration) {
        self.progress = Some(Progress::new(hang_after.as_micros() as i64));
    }

    /// How long until the next [`Self::look`]. `None` while hangs are not looked for.
    pub fn pause(&self) -> Option<Duration> {
        let now = self.clock.now();
        Some(Duration::from_micros((self.progress.as_ref()?.next_look_us(now) - now) as u64))
    }

    /// Another node has stalled. Gives what there is to say at once.
    pub fn involve(&mut self) -> Stacks {
        self.progress.iter_mut().for_each(Progress::involve);
        // A stall is checked every second, so it holds now.
        let stall = self.stall.clone().map(|stall| Stacks { at_us: self.clock.now(), ..stall });
        let Stacks { groups, notes, .. } = self.unmoved.clone().unwrap_or_default();
        stall.unwrap_or_else(|| Stacks { groups, notes, ..self.report(StacksReason::Stall, Vec::new()) })
    }

    /// Whether every rank is being watched, and some wait in calls that have not returned since.
    pub fn is_waiting(&self) -> bool {
        self.in_flight.is_some() && self.has_waiters()
    }

    /// The present, on the clock of the stacks' times.
    pub fn now_us(&self) -> i64 {
        self.clock.now()
    }

    /// Gives stacks when a stall begins, and again when it is over.
    pub fn look(&mut self, ranks: &[RunningRank]) -> Option<Stacks> {
        let mut progress = self.progress.take()?;
        let (sight, now) = (self.check(ranks, &progress), self.clock.now());
        let action = progress.look(sight, now);
        let mut confirmed = None;
        match action {
            Action::Rest | Action::Withdraw => {}
            Action::Scout => self.scout(ranks, progress.hang_after_us()),
            Action::Survey => {
                self.survey(ranks);
                progress.restart(self.clock.now());
            }
            Action::Confirm => confirmed = self.confirm(ranks, &mut progress),
        }
        self.progress = Some(progress);
        if action == Action::Withdraw {
            return self.stall.take().map(|stall| Stacks { moved_us: Some(now), ..stall });
        }
        self.stall = Some(self.report(StacksReason::Stall, confirmed?));
        self.stall.clone()
    }

    /// Where the ranks are now.
    pub fn stacks(&mut self, ranks: &[RunningRank], reason: StacksReason) -> Stacks {
        if reason == StacksReason::Error {
            // A survey that still holds is kept, and with it the time that has been counted.
            if self.stall.is_none()
                && (self.in_flight.is_none() || self.watched.values().any(Watched::has_returned))
            {
                self.survey(ranks);
                self.progress.iter_mut().for_each(|progress| progress.restart(self.clock.now()));
            }
            std::thread::sleep(AFTER_ERROR);
        }
        let patience = if reason == StacksReason::Request { HASTE } else { PATIENCE };
        let found = self.find(&pids(ranks), patience, true);
        let mut stacks = self.report(reason, self.describe(ranks, &found));
        // Nothing has moved during a stall, and a hasty look must not blur what is known of it.
        if let Some(stall) = self.stall.as_ref().filter(|stall| stacks.notes.len() > stall.notes.len()) {
            (stacks.groups, stacks.notes) = (stall.groups.clone(), stall.notes.clone());
        }
        self.stall = self.stall.take().map(|_| stacks.clone());
        self.unmoved = self.is_waiting().then(|| stacks.clone());
        stacks
    }

    fn check(&mut self, ranks: &[RunningRank], progress: &Progress) -> Sight {
        let returned = self.watched.values().find(|rank| rank.has_returned());
        let returned = returned.and_then(|rank| Some((rank.thread(), rank.wait.as_ref()?.return_address)));
        let hit = self.sentinel.as_ref().filter(|(.., breakpoint)| breakpoint.was_hit());
        let returned = returned.or(hit.map(|&(thread, address, _)| (thread, address)));
        let is_same = self.ranks == ranks;
        if returned.is_some() || !is_same || self.watched.values().any(Watched::has_changed) {
            self.forget(ranks);
            self.progress_us = is_same.then(|| self.clock.now()).or(self.progress_us);
            if let Some((thread, address)) = returned {
                // The old one's debug register is freed first.
                (self.sentinel, self.scouting) = (None, Scouting::default());
                self.sentinel = Breakpoint::set(thread.tid, address).ok().map(|set| (thread, address, set));
            }
            return Sight::Moved;
        }
        let has_waiters = self.has_waiters();
        let is_due = progress
            .quiet_since_us()
            .is_some_and(|since| self.clock.now() - since >= progress.hang_after_us());
        match self.has_new_waiter {
            true => Sight::NewWaiter,
            _ if is_due && self.watched.values().any(|rank| rank.is_starved(progress.hang_after_us())) => {
                Sight::Starved
            }
            _ => Sight::Still { has_waiters },
        }
    }

    fn forget(&mut self, ranks: &[RunningRank]) {
        self.watched.clear();
        self.unmoved = None;
        (self.ranks, self.has_new_waiter, self.in_flight) = (ranks.to_vec(), false, None);
    }

    fn has_waiters(&self) -> bool {
        self.watched.values().any(|rank| rank.wait.is_some())
    }

    fn is_waiter(&self, pid: u32) -> bool {
        self.watched.get(&pid).is_some_and(|rank| rank.wait.is_some())
    }

    /// Looks for a rank that has begun to wait.
    fn scout(&mut self, ranks: &[RunningRank], hang_after_us: i64) {
        let others: Vec<u32> = pids(ranks).into_iter().filter(|&pid| !self.is_waiter(pid)).collect();
        self.scouting.turn += 1;
        if others.is_empty() {
            return;
        }
        if self.has_waiters() {
            let some = others.iter().cycle().skip(self.scouting.turn * STRAGGLERS % others.len());
            return self
                .watch_waiters(&some.take(STRAGGLERS.min(others.len())).copied().collect::<Vec<u32>>());
        }
        // In a hang most ranks wait, so the first, the middle and the last one are enough.
        let pid = others[self.scouting.turn % 3 * (others.len() - 1) / 2];
        if let (false, Some(rank)) = (self.watched.contains_key(&pid), Watched::new(Thread::main(pid))) {
            self.watched.insert(pid, rank);
        }
        let (now, glance) = (self.clock.now(), self.scouting.glance(pid));
        if glance == Glance::InMpi && !self.scouting.polls
            || glance != Glance::Computing && now >= self.scouting.next_unwind_us
        {
            self.watch_waiters(&[pid]);
            let scouting = &mut self.scouting;
            scouting.mappings.remove(&pid);
            scouting.polls |= glance == Glance::InMpi && !self.has_new_waiter;
            scouting.pause_us = (2 * scouting.pause_us).clamp(hang_after_us / 64, hang_after_us / 4);
            scouting.next_unwind_us = now + scouting.pause_us;
        }
    }

    fn watch_waiters(&mut self, pids: &[u32]) {
        for (sample, location) in self.find(pids, PATIENCE, false) {
            if let Some(rank) = Watched::at(&sample, &location).filter(|rank| rank.wait.is_some()) {
                self.watched.insert(sample.pid, rank);
                self.has_new_waiter = true;
            }
        }
    }

    /// Watches every rank.
    fn survey(&mut self, ranks: &[RunningRank]) {
        let found = self.find(&pids(ranks), PATIENCE, false);
        self.forget(ranks);
        self.watched.extend(
            found.iter().filter_map(|(sample, location)| Some((sample.pid, Watched::at(sample, location)?))),
        );
        let waiters: Vec<&Watched> = self.watched.values().filter(|rank| rank.wait.is_some()).collect();
        if Watched::are_in_place(&waiters, PATIENCE) {
            self.in_flight = Some(in_flight(found));
        } else {
            self.forget(ranks);
        }
    }

    /// Describes the ranks, if all are where they were.
    fn confirm(&mut self, ranks: &[RunningRank], progress: &mut Progress) -> Option<Vec<Described>> {
        let found = self.find(&pids(ranks), PATIENCE, true);
        let is_elsewhere = |(sample, location): &(RankSample, Location)| {
            let watched = self.watched.get(&sample.pid).and_then(|rank| rank.wait.as_ref());
            location.return_address.is_some()
                && location.return_address != watched.map(|wait| wait.return_address)
        };
        let (has_moved, described) = (found.iter().any(is_elsewhere), self.describe(ranks, &found));
        if has_moved || self.in_flight.as_ref().is_some_and(|before| in_flight(found).has_moved_since(before))
        {
            self.survey(ranks);
            progress.restart(self.clock.now());
            return None;
        }
        // Naming frames takes a while. If a call has returned meanwhile, the next look sees that too.
        if self.watched.values().any(Watched::has_returned) {
            return None;
        }
        for rank in ranks {
            if let (false, Some(new)) =
                (self.watched.contains_key(&rank.pid), Watched::new(Thread::main(rank.pid)))
            {
                self.watched.insert(rank.pid, new);
            }
        }
        progress.confirm();
        Some(described)
    }

    fn find(&self, pids: &[u32], patience: Duration, naming: bool) -> Vec<(RankSample, Location)> {
        let some = |pids: &[u32]| {
            let mut samples = sample::ranks(pids, patience);
            let request = Request { samples: samples.clone(), naming: naming.then_some(patience) };
            let mut locations = (self.locate)(request).unwrap_or_else(|error| {
                let note = Some(format!("the binaries could not be read: {error}"));
                vec![Location { note, ..Location::default() }; samples.len()]
            });
            locations.resize(samples.len(), Location::default());
            // The stacks' bytes are of no more use.
            let threads = samples.iter_mut().flat_map(|sample| &mut sample.threads);
            threads
                .filter_map(|thread| thread.capture.as_mut().ok())
                .for_each(|capture| capture.stack = Vec::new());
            samples.into_iter().zip(locations)
        };
        pids.chunks(RANKS_AT_ONCE).flat_map(some).collect()
    }

    fn describe(&self, ranks: &[RunningRank], found: &[(RankSample, Location)]) -> Vec<Described> {
        let one = |(rank, (_, location)): (&RunningRank, &(RankSample, Location))| {
            let group = StackGroup {
                ranks: vec![StackRank { rank: rank.rank, pid: rank.pid }],
                activity: location.activity.clone(),
                mpi_call: location.mpi_call.clone(),
                waits_for: location.waits_for.clone(),
                frames: location.frames.iter().take(MOST_FRAMES).cloned().collect(),
                proven: self
                    .watched
                    .get(&rank.pid)
                    .is_some_and(|watched| watched.is_proven(&location.activity)),
                other_threads: location.other_threads,
                uses_gpu: location.activity == Activity::Waiting && sample::uses_gpu(rank.pid),
            };
            (group, location.note.clone())
        };
        ranks.iter().zip(found).map(one).collect()
    }

    fn report(&self, reason: StacksReason, described: Vec<Described>) -> Stacks {
        let (mut groups, mut notes) = (Vec::<StackGroup>::new(), BTreeMap::<String, Vec<u32>>::new());
        let mut known = HashMap::new();
        for (group, note) in &described {
            let key = (place(group), group.proven, group.other_threads, group.uses_gpu);
            let index = *known.entry(key).or_insert(groups.len());
            match groups.get_mut(index) {
                Some(same) => same.ranks.extend(group.ranks.clone()),
                None => groups.push(group.clone()),
            }
            note.iter().for_each(|note| notes.entry(note.clone()).or_default().extend(group.ranks[0].rank));
        }
        let note = |(note, ranks): (String, Vec<u32>)| match ranks.is_empty() {
            true => note,
            false => format!("rank {}: {note}", hostlist::ranges(ranks)),
        };
        Stacks {
            reason,
            at_us: self.clock.now(),
            progress_us: self.progress_us,
            quiet_since_us: self.progress.as_ref().and_then(Progress::quiet_since_us),
            stalled: self.progress.as_ref().is_some_and(Progress::is_stalled),
            groups,
            notes: notes.into_iter().take(MOST_NOTES).map(note).collect(),
            ..Stacks::default()
        }
    }
}

/// One rank, and what could not be seen of it.
type Described = (StackGroup, Option<String>);

/// What a thread's innermost words suggest, without unwinding.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Glance {
    InMpi,
    Computing,
    Unclear,
}

impl Scouting {
    fn glance(&mut self, pid: u32) -> Glance {
        let mappings =
            self.mappings.entry(pid).or_insert_with(|| Mappings::from_proc(pid).unwrap_or_default());
        let Some(sample) = sample::threads(&[Thread::main(pid)], HASTE).pop() else { return Glance::Unclear };
        let Ok(capture) = sample.capture else { return Glance::Unclear };
        let code = |address: u64| mappings.find(address).filter(|mapping| mapping.executable);
        // A waiting rank is often in `sched_yield` or `poll`, just below MPI.
        let mut nearest = [capture.instruction_pointer]
            .into_iter()
            .chain(capture.stack.into_iter().take(8))
            .filter_map(code);
        match nearest.find(|mapping| !libraries::is_system(mapping.file_name())) {
            Some(mapping) if libraries::serves_mpi(mapping.file_name()) => Glance::InMpi,
            // Unless MPI is linked into the program, or another thread of an OpenMP team calls it.
            Some(mapping)
                if sample.state == State::Running
                    && !libraries::is_openmp(mapping.file_name())
                    && mappings.iter().any(|mapping| is_mpi_file(mapping.file_name())) =>
            {
                Glance::Computing
            }
            _ => Glance::Unclear,
        }
    }
}

fn pids(ranks: &[RunningRank]) -> Vec<u32> {
    ranks.iter().map(|rank| rank.pid).collect()
}

fn in_flight(found: Vec<(RankSample, Location)>) -> InFlight {
    InFlight::read(&found.into_iter().map(|(sample, _)| sample).collect::<Vec<RankSample>>())
}
