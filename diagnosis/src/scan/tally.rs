//! Keeps a bounded number of findings: the first and the last few of each kind, and a count of the rest.

use std::collections::{BTreeMap, VecDeque};

use firstfault_record::{Cause, Finding, Output, Weight, hostlist};

use super::template::template;
use crate::patterns::{Fields, Pattern};
use crate::ranks::RankSet;

const FIRST: usize = 6;
const LAST: usize = 3;
/// Only so many of a kind keep their backtraces.
const STACKS: usize = 3;
/// So many different reasons of one pattern are kinds of their own. Later ones share one.
const SUBJECTS: usize = 8;
/// Past this many findings a kind keeps only its first.
const CROWDED: usize = 300;
/// The most ranks that are remembered of one kind, in words of 64.
const RANK_WORDS: usize = 4096;

/// Findings of one kind differ only in who printed them, where, and in their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pattern: usize,
    cause: Cause,
    signal: Option<i32>,
    subject: u64,
}

#[derive(Clone, Default)]
struct Group {
    first: Vec<Finding>,
    /// A clue explains a failure only from nearby, so the latest ones matter too.
    last: VecDeque<Finding>,
    dropped: u64,
    /// A bit for each rank. They report in any order, so ranges would be too many until the last has.
    dropped_ranks: BTreeMap<u32, u64>,
    at_least: bool,
}

impl Group {
    fn add_ranks(&mut self, finding: &Finding) {
        RankSet::of(finding).iter().take(64 * RANK_WORDS).for_each(|rank| self.add_rank(rank));
    }

    fn add_rank(&mut self, rank: u32) {
        if self.dropped_ranks.len() == RANK_WORDS {
            self.at_least = true;
        } else {
            *self.dropped_ranks.entry(rank / 64).or_default() |= 1 << (rank % 64);
        }
    }

    /// The ranks as `0-3,7`, and whether those are all.
    fn ranges(&self) -> (String, bool) {
        let bits = |(&word, &bits): (&u32, &u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| word * 64 + bit)
        };
        let all = hostlist::ranges(self.dropped_ranks.iter().flat_map(bits));
        let kept = RankSet::of(&Finding { ranks: Some(all), ..Finding::default() });
        let count: u64 = self.dropped_ranks.values().map(|bits| u64::from(bits.count_ones())).sum();
        (kept.to_string(), kept.len() == count)
    }

    fn into_findings(mut self) -> impl Iterator<Item = Finding> {
        if let Some(mut folded) = self.first.pop() {
            if !self.dropped_ranks.is_empty() {
                self.add_ranks(&folded);
                let (ranges, are_all) = self.ranges();
                folded.ranks = Some(ranges);
                self.at_least |= !are_all;
            }
            self.first.push(Finding { repeats: self.dropped, at_least: self.at_least, ..folded });
        }
        self.first.into_iter().chain(self.last)
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    groups: BTreeMap<Kind, Group>,
    /// The templates of each pattern's first reasons.
    subjects: BTreeMap<usize, Vec<u64>>,
    kept: usize,
    facts: Output,
}

impl Tally {
    /// `subject` is what the message is about, so that one odd reason is not lost among 511 equal ones.
    pub fn kind_of(&mut self, pattern: usize, finding: &Finding, subject: Option<&str>) -> Kind {
        let subject = subject.map(|subject| template(subject.as_bytes())).filter(|subject| {
            let known = self.subjects.entry(pattern).or_default();
            if known.len() < SUBJECTS && !known.contains(subject) {
                known.push(*subject);
            }
            known.contains(subject)
        });
        Kind { pattern, cause: finding.cause.clone(), signal: finding.signal, subject: subject.unwrap_or(0) }
    }

    /// Whether the next finding of this kind should come with its backtrace.
    pub fn wants_stack(&self, kind: &Kind) -> bool {
        self.groups.get(kind).is_none_or(|group| group.first.len() < STACKS && self.kept < CROWDED)
    }

    pub fn add(&mut self, kind: Kind, finding: Finding) {
        let crowded = self.kept >= CROWDED;
        let group = self.groups.entry(kind).or_default();
        self.kept += 1;
        if group.first.is_empty() || (group.first.len() < FIRST && group.last.is_empty() && !crowded) {
            return group.first.push(finding);
        }
        let room = if finding.weight == Weight::Teardown { 0 } else { LAST };
        group.last.push_back(finding);
        if let Some(dropped) = (group.last.len() > room || crowded).then(|| group.last.pop_front()).flatten()
        {
            group.add_ranks(&dropped);
            group.dropped += 1;
            self.kept -= 1;
        }
    }

    /// Counts messages that were not read. If several ranks printed their like, more may have.
    pub fn count(&mut self, kind: &Kind, messages: u64) {
        if let Some(group) = self.groups.get_mut(kind) {
            group.dropped += messages;
            group.at_least |=
                group.dropped_ranks.values().map(|bits| bits.count_ones()).take(2).sum::<u32>() > 1;
        }
    }

    /// Counts messages that were not read, but whose ranks were picked out.
    pub fn count_ranks(&mut self, kind: &Kind, ranks: impl Iterator<Item = Option<u32>>) {
        let Some(group) = self.groups.get_mut(kind) else { return };
        for rank in ranks {
            group.dropped += 1;
            match rank {
                Some(rank) => group.add_rank(rank),
                None => group.at_least = true,
            }
        }
    }

    /// Notes that messages which may be of this kind were neither read nor counted.
    pub fn lose_count(&mut self, kind: &Kind) {
        if let Some(group) = self.groups.get_mut(kind) {
            group.at_least = true;
        }
    }

    /// Notes what a message shows about the job.
    pub fn learn(&mut self, pattern: &Pattern, fields: &Fields) {
        let facts = &mut self.facts;
        facts.scheduler = facts.scheduler.take().or_else(|| pattern.scheduler.clone());
        facts.job = facts.job.take().or_else(|| fields.job.clone());
        let Some(library) = pattern.mpi else { return };
        let named = fields
            .version
            .as_ref()
            .map_or_else(|| library.to_owned(), |version| format!("{library} {version}"));
        // The MPICH family shares its messages, so `Intel MPI` or a version says more than `MPICH`.
        let says_more =
            |known: &String| named.starts_with(known.as_str()) || (known == "MPICH" && named != *known);
        if facts.mpi.as_ref().is_none_or(says_more) {
            facts.mpi = Some(named);
        }
    }

    pub fn into_output(self) -> Output {
        Output { findings: self.groups.into_values().flat_map(Group::into_findings).collect(), ..self.facts }
    }
}
