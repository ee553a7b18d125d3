//! How each rank of a record ended.

use std::ops::RangeInclusive;

use firstfault_diagnosis::signals;
use firstfault_record::{Observer, Origin, Rank, Record, SenderRole};

/// How a rank ended, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    First,
    Failed,
    Stopped,
    Unseen,
    Finished,
}

impl Fate {
    pub const ALL: [Self; 5] = [Self::First, Self::Failed, Self::Stopped, Self::Unseen, Self::Finished];

    /// Its class in the style sheet, and its label.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::First => ("first", "first fault"),
            Self::Failed => ("failed", "failed too"),
            Self::Stopped => ("stopped", "stopped by the launcher or scheduler"),
            Self::Unseen => ("unseen", "not seen to end"),
            Self::Finished => ("finished", "exited with 0"),
        }
    }
}

/// A rank, with the observer that saw it.
pub struct Seen<'a> {
    pub observer: &'a Observer,
    pub rank: &'a Rank,
    pub fate: Fate,
}

impl<'a> Seen<'a> {
    pub fn all(record: &'a Record) -> Vec<Self> {
        let verdict = &record.verdict;
        let tied: Vec<_> = verdict.tied_ranks.iter().flat_map(|ranges| runs(ranges)).collect();
        let see = |(observer, rank): (&'a Observer, &'a Rank)| {
            let is = |origin: &Origin| match origin.rank {
                Some(number) => rank.rank == Some(number),
                None => origin.pid == Some(rank.pid) && origin.host == observer.host,
            };
            let mut senders = rank.killed_by.iter().chain(&rank.told_to_stop).map(|sent| &sent.role);
            let fate = match (rank.signal, rank.exit_code) {
                _ if is(&verdict.origin) || verdict.candidates.iter().any(is) => Fate::First,
                _ if rank.rank.is_some_and(|number| tied.iter().any(|run| run.contains(&number))) => {
                    Fate::First
                }
                (None, None) => Fate::Unseen,
                (None, Some(0)) => Fate::Finished,
                _ if senders.any(|role| matches!(role, SenderRole::Launcher | SenderRole::Scheduler)) => {
                    Fate::Stopped
                }
                _ => Fate::Failed,
            };
            Self { observer, rank, fate }
        };
        record.observed_ranks().into_iter().map(see).collect()
    }

    pub fn name(&self) -> String {
        self.rank.rank.map_or_else(|| format!("pid {}", self.rank.pid), |number| format!("rank {number}"))
    }

    pub fn ending(&self) -> String {
        ending(self.rank.signal, self.rank.exit_code)
    }
}

pub fn ending(signal: Option<i32>, exit_code: Option<i32>) -> String {
    match (signal, exit_code) {
        (Some(signal), _) => format!("died of {}", signals::name(signal)),
        (None, Some(code)) => format!("exited with {code}"),
        (None, None) => "not seen to end".into(),
    }
}

/// The runs of a list such as `0-3,7`.
fn runs(ranges: &str) -> impl Iterator<Item = RangeInclusive<u32>> {
    ranges.split(',').filter_map(|run| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        Some(first.parse().ok()?..=last.parse().ok()?)
    })
}
