//! Out of memory: who used it. The OOM killer's victim is often not the rank that did.

use std::collections::HashMap;

use firstfault_record::{Detail, Observer, OomKill, Rank};

use crate::facts::Facts;
use crate::hypotheses::hypothesis::{Growth, Hypothesis, Memory, Note, RankMemory};
use crate::thresholds::{GROWTH_SAMPLES, LARGE_RANK_RATIO};

pub fn explain_kill<'a>(
    facts: &'a Facts,
    observer: &'a Observer,
    kill: &OomKill,
    first: &mut Hypothesis<'a>,
) {
    let shared_bytes = kill.charged.shared_bytes.unwrap_or(0);
    let own_bytes = kill.charged.anonymous_bytes.unwrap_or(0).saturating_add(shared_bytes);
    let within_share = observer.job.limits.memory_bytes.is_none_or(|asked| own_bytes <= asked);
    let memory = match kill.others_bytes {
        Some(others_bytes) if others_bytes > own_bytes && within_share => {
            Some(Memory::OtherJobs { own_bytes, others_bytes })
        }
        _ if shared_bytes > own_bytes / 2 => Some(Memory::Tmpfs { own_bytes, shared_bytes }),
        _ => compare_ranks(facts, observer, kill.limit_bytes).map(Memory::Ranks),
    };
    add(memory, first);
}

/// For a job that its scheduler found over the limit, with no OOM kill.
pub fn explain_polled<'a>(facts: &'a Facts, first: &mut Hypothesis<'a>) {
    let resident = |observer: &&&Observer| observer.ranks.iter().map(size).fold(0, u64::saturating_add);
    let Some(&fullest) = facts.watchers.iter().max_by_key(resident).filter(|_| !facts.ranks.is_empty())
    else {
        return;
    };
    first.origin.host.clone_from(&fullest.host);
    let ranks = compare_ranks(facts, fullest, fullest.job.limits.memory_bytes);
    if let Some(ranks) = ranks.as_ref().filter(|ranks| ranks.ratio.is_some()) {
        (first.origin.rank, first.origin.pid) = (ranks.largest.rank, Some(ranks.largest.pid));
    }
    add(ranks.map(Memory::Ranks), first);
}

fn add<'a>(memory: Option<Memory<'a>>, first: &mut Hypothesis<'a>) {
    let Some(memory) = memory else { return };
    first.detail = match &memory {
        Memory::OtherJobs { .. } => Some(Detail::OtherJob),
        Memory::Tmpfs { .. } => Some(Detail::TmpfsFiles),
        Memory::Ranks(RankMemory { ratio: Some(_), growth: Some(_), .. }) => Some(Detail::LeakingRank),
        Memory::Ranks(RankMemory { ratio: Some(_), .. }) => Some(Detail::LargeRank),
        Memory::Ranks(RankMemory { usual: Some(_), .. }) => Some(Detail::UnevenPlacement),
        Memory::Ranks(RankMemory { here, .. }) => here.map(|_| Detail::AllRanksLarge),
    };
    first.notes.push(Note::Memory(memory));
}

fn size(rank: &Rank) -> u64 {
    rank.peak_rss_bytes.or(rank.rss.last()).unwrap_or(0)
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    values.get(values.len().checked_sub(1)? / 2).copied()
}

/// If the rank was still climbing above `floor` when it was last sampled.
fn growth(rank: &Rank, floor: u64) -> Option<Growth> {
    // A rank that is being throttled or killed stands still for its last sample or two.
    let points = &rank.rss.points;
    let most = points.iter().map(|&(_, held)| held).max()?;
    let top = points.iter().position(|&(_, held)| held == most)?;
    let climb =
        points[..=top].windows(2).rev().take_while(|pair| pair[1].1 > pair[0].1 && pair[1].1 > floor).count();
    let ((from_ms, from), (to_ms, to), (last_ms, _)) = (points[top - climb], points[top], *points.last()?);
    let span_ms = to_ms.saturating_sub(from_ms);
    let steady = climb >= GROWTH_SAMPLES
        && last_ms.saturating_sub(to_ms) <= span_ms / 2
        && to - from > size(rank).saturating_sub(floor) / 4;
    steady.then(|| Growth { bytes_per_second: (to - from).saturating_mul(1000) / span_ms.max(1), span_ms })
}

/// Compares the ranks on the observer's host with the rest.
fn compare_ranks<'a>(facts: &'a Facts, observer: &'a Observer, limit: Option<u64>) -> Option<RankMemory<'a>> {
    let local = facts.ranks.iter().filter(|process| process.observer.host == observer.host);
    let largest =
        local.map(|process| process.rank).max_by_key(|rank| size(rank)).or(observer.script.as_ref())?;
    let others = facts.ranks.iter().map(|process| process.rank).filter(|rank| !std::ptr::eq(*rank, largest));
    let typical = median(others.map(size).filter(|&size| size > 0).collect());
    let bytes = size(largest);
    let ratio =
        typical.map(|typical| bytes as f64 / typical as f64).filter(|&ratio| ratio >= LARGE_RANK_RATIO);
    let growth = growth(largest, typical.filter(|_| ratio.is_some()).unwrap_or(0));
    let mut memory =
        RankMemory { largest, bytes, ratio, growth, here: None, usual: None, needed_bytes: None };
    if ratio.is_none() && typical.is_some() {
        let mut counts: HashMap<&Option<String>, u64> = HashMap::new();
        facts.ranks.iter().for_each(|process| *counts.entry(&process.observer.host).or_default() += 1);
        let here = counts.remove(&observer.host).unwrap_or(0);
        memory.here = Some(here);
        memory.usual =
            median(counts.into_values().collect()).filter(|&usual| here * 4 >= usual * 5 && here > usual);
        // The largest rank's size is a floor for what each needs. How far they would have grown is unknown.
        let floor = bytes.saturating_mul(here);
        let is_well_over = limit.is_some_and(|limit| floor > limit.saturating_add(limit / 4));
        memory.needed_bytes = (memory.usual.is_none() && is_well_over).then_some(floor);
    }
    Some(memory)
}
