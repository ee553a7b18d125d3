//! A launch's ranks, its clocks and its output, and how much of it was watched.

use std::collections::HashMap;

use firstfault_record::{Coverage, Observer, ObserverKind, Origin, Record, SourceKind, hostlist};

use super::log::Log;
use super::process::Watched;
use super::timeline::{Moment, Timeline};

pub struct Facts<'a> {
    pub record: &'a Record,
    /// The observers that watched processes. Saved output has none.
    pub watchers: Vec<&'a Observer>,
    pub ranks: Vec<Watched<'a>>,
    /// The prefix's command, or the job's script.
    pub script: Option<Watched<'a>>,
    pub log: Log,
    /// Every rank is still running, or was seen to end.
    pub sees_every_end: bool,
    timeline: Timeline<'a>,
    by_number: HashMap<u32, Watched<'a>>,
}

impl<'a> Facts<'a> {
    pub fn of(record: &'a Record) -> Self {
        let watchers: Vec<&Observer> =
            record.observers.iter().filter(|observer| observer.node.is_some()).collect();
        let scripts = watchers
            .iter()
            .filter_map(|&observer| Some(Watched { observer, rank: observer.script.as_ref()? }));
        let script = scripts.max_by_key(Watched::end_is_known);
        let is_rank = |process: &Watched| {
            !watchers.is_empty()
                && process.observer.script.as_ref().is_none_or(|script| !std::ptr::eq(script, process.rank))
        };
        let all = record.observed_ranks().into_iter().map(|(observer, rank)| Watched { observer, rank });
        let ranks: Vec<Watched> = all.filter(is_rank).collect();
        // Where a record holds several steps, a number means the rank that did not end well.
        let mut by_number = HashMap::new();
        for &process in &ranks {
            let Some(number) = process.rank.rank else { continue };
            if process.rank.exit_code != Some(0) || !by_number.contains_key(&number) {
                by_number.insert(number, process);
            }
        }
        let (log, timeline) = (Log::of(record), Timeline::of(record));
        let mut facts =
            Self { record, watchers, ranks, script, log, sees_every_end: false, timeline, by_number };
        facts.sees_every_end = facts.knows_every_rank()
            && facts.ranks.iter().all(|rank| rank.end_is_known() || rank.is_running());
        facts
    }

    fn knows_every_rank(&self) -> bool {
        // Ranks on other nodes leave no trace in a prefix that watches alone.
        let can_tell = !self.ranks.is_empty()
            || self.watchers.iter().any(|observer| observer.kind == ObserverKind::Agent);
        can_tell && self.unwatched_ranks() == 0
    }

    /// How many of the launch's ranks no observer saw.
    pub fn unwatched_ranks(&self) -> usize {
        self.record.launch.world_size.map_or(0, |size| (size as usize).saturating_sub(self.ranks.len()))
    }

    /// Whether a rank could have failed before `moment` without anybody seeing it.
    pub fn has_blind_spot(&self, moment: Option<Moment>) -> bool {
        let missed_exits = |observer: &&Observer| {
            let mut sources = observer.sources.iter();
            sources.any(|source| source.kind == SourceKind::Exits && source.coverage == Coverage::Partial)
        };
        let is_unknown = |process: &Watched<'a>| {
            let last_look = process.observer.at_us.map(|at_us| self.moment(process.observer, at_us));
            let is_stale = last_look.zip(moment).is_some_and(|(look, moment)| look.surely_before(&moment, 0));
            !process.end_is_known()
                && process.teardown().is_none()
                && (process.rank.ended_us.is_some() || is_stale)
        };
        !self.knows_every_rank()
            || self.ranks.iter().any(is_unknown)
            || (self.record.launch.world_size.is_none() && self.watchers.iter().any(missed_exits))
    }

    /// Whether only a prefix watched, which sees its own node and no other.
    pub fn prefix_watched_alone(&self) -> bool {
        self.watchers.iter().all(|observer| observer.kind == ObserverKind::Local)
    }

    /// The rank that a message names. A pid is the better witness, since ranks have many numberings.
    pub fn find(&self, origin: &Origin) -> Option<Watched<'a>> {
        let on_host = |process: &Watched| {
            let hosts = origin.host.as_deref().zip(process.observer.host.as_deref());
            hosts.is_none_or(|(a, b)| hostlist::same_host(a, b))
        };
        let pid = origin.pid.filter(|_| origin.host.is_some() || origin.rank.is_none());
        let by_pid = pid.and_then(|pid| self.ranks.iter().find(|rank| rank.has_pid(pid) && on_host(rank)));
        by_pid.or_else(|| self.by_number.get(&origin.rank?)).copied()
    }

    /// Whether a message names a rank or a host whose end nobody saw.
    pub fn is_unwatched(&self, origin: &Origin) -> bool {
        !self.sees_every_end
            && (origin.rank.is_some() || origin.host.is_some())
            && self.find(origin).is_none_or(|process| !process.end_is_known())
    }

    pub fn is_script(&self, process: &Watched) -> bool {
        process.observer.script.as_ref().is_some_and(|script| std::ptr::eq(script, process.rank))
    }

    pub fn any_rank_failed(&self) -> bool {
        self.ranks.iter().any(|process| process.rank.failed())
    }

    /// Whether the launcher, or a job's script, returned 0.
    pub fn succeeded(&self) -> bool {
        let launch = &self.record.launch;
        launch.exit_code.or_else(|| self.script.filter(|_| launch.signal.is_none())?.rank.exit_code)
            == Some(0)
            && self.script.is_none_or(|script| script.rank.signal.is_none())
            && (launch.exit_code.is_some()
                || self.ranks.iter().all(|process| process.rank.exit_code == Some(0)))
    }

    /// One of an observer's times on the common clock.
    pub fn moment(&self, observer: &'a Observer, at_us: i64) -> Moment<'a> {
        self.timeline.moment(observer, at_us)
    }

    pub fn end_of(&self, process: &Watched<'a>) -> Option<Moment<'a>> {
        Some(self.moment(process.observer, process.rank.ended_us?))
    }
}
