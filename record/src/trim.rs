//! Makes a snapshot smaller, at the least cost to its verdict.
//!
//! First the memory curves and deep stacks of all but a few ranks go, which keeps every rank. If that
//! is not enough, each list keeps only its most telling items, and the snapshot says so.

use std::cmp::Reverse;

use crate::{Coverage, Observer, Rank, Source, SourceKind};

/// How many of the most telling ranks keep all their details.
const WHOLE_RANKS: usize = 4;
/// Enough of a stack to tell whether two ranks crashed in one place.
const SHORT_STACK: usize = 4;
const MAX_WORD_BYTES: usize = 1000;
const NOTE: &str = "the record was too large, so it keeps only the ranks that failed first on each node";

impl Observer {
    /// Cuts this snapshot down until its JSON fits in `bytes`, or until one of everything is left.
    pub fn trim_to(&mut self, bytes: usize) {
        put_most_telling_first(&mut self.ranks);
        self.ranks.iter_mut().skip(WHOLE_RANKS).for_each(thin);
        let mut keep = self.longest_list();
        loop {
            let size = serde_json::to_vec(self).map_or(0, |json| json.len());
            if size <= bytes {
                break;
            }
            if keep <= 1 {
                self.drop_extras();
                break;
            }
            keep = (keep * 3 / 4).min(keep.saturating_mul(bytes) / size).max(1);
            self.keep_at_most(keep);
        }
        self.ranks.sort_by_key(|rank| (rank.rank, rank.pid));
        self.ranks.shrink_to_fit();
    }

    fn longest_list(&self) -> usize {
        let findings = self.output.as_ref().map_or(0, |output| output.findings.len());
        let events =
            [self.stops.len(), self.oom_kills.len(), self.machine_events.len(), self.left_running.len()];
        events.into_iter().chain([self.ranks.len(), findings]).max().unwrap_or(0)
    }

    fn keep_at_most(&mut self, keep: usize) {
        if self.ranks.len() > keep {
            self.ranks.truncate(keep);
            self.note_missing_ranks();
        }
        self.stops.truncate(keep);
        self.oom_kills.truncate(keep);
        self.machine_events.sort_by_key(|event| !event.severe);
        self.machine_events.truncate(keep);
        self.left_running.truncate(keep);
        if let Some(findings) = self.output.as_mut().map(|output| &mut output.findings) {
            findings.sort_by(|a, b| a.weight.cmp(&b.weight));
            findings.truncate(keep);
            findings.sort_by_key(|finding| (finding.stream, finding.offset));
        }
    }

    /// Nothing is ruled out, or counted, as if every exit were here.
    fn note_missing_ranks(&mut self) {
        self.sources.retain(|source| source.kind != SourceKind::Exits || source.coverage != Coverage::Full);
        if self.sources.iter().all(|source| source.note.as_deref() != Some(NOTE)) {
            let (kind, coverage, note) = (SourceKind::Exits, Coverage::Partial, Some(NOTE.to_owned()));
            self.sources.push(Source { kind, coverage, note, ..Source::default() });
        }
    }

    fn drop_extras(&mut self) {
        self.unknown.clear();
        self.launch.command.truncate(WHOLE_RANKS);
        for word in &mut self.launch.command {
            word.truncate(word.floor_char_boundary(MAX_WORD_BYTES));
        }
    }
}

/// The first rank to fail, then the largest, then the others that failed in order, then the rest.
fn put_most_telling_first(ranks: &mut [Rank]) {
    ranks.sort_by_key(|rank| {
        let signals =
            [rank.crash.as_ref().map(|crash| crash.at_us), rank.killed_by.as_ref().map(|sent| sent.at_us)];
        let at_us = signals.into_iter().chain([rank.ended_us]).flatten().min();
        (!(rank.failed() || rank.left_early || rank.crash.is_some()), at_us.unwrap_or(i64::MAX))
    });
    let largest = (1..ranks.len()).min_by_key(|&index| Reverse(ranks[index].peak_rss_bytes));
    if let Some(largest) = largest {
        ranks[1..=largest].rotate_right(1);
    }
}

fn thin(rank: &mut Rank) {
    if let [first, _, .., last] = rank.rss.points[..] {
        rank.rss.points = vec![first, last];
    }
    if let Some(crash) = &mut rank.crash {
        crash.frames.truncate(SHORT_STACK);
        crash.frames.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Series;

    /// Rank 70 fails first, and rank 20 is the largest.
    fn observer() -> Observer {
        let rank = |number: u32| Rank {
            rank: Some(number),
            signal: Some(if number == 70 { 11 } else { 15 }),
            ended_us: Some(if number == 70 { 1 } else { 1000 + i64::from(number) }),
            peak_rss_bytes: Some(if number == 20 { 9 } else { 1 }),
            rss: Series { points: (0..200).map(|step| (step * 1000, 1 << 30)).collect() },
            ..Rank::default()
        };
        let exits = Source { coverage: Coverage::Full, ..Source::default() };
        Observer { ranks: (0..100).map(rank).collect(), sources: vec![exits], ..Observer::default() }
    }

    fn trimmed(bytes: usize) -> Observer {
        let mut observer = observer();
        observer.trim_to(bytes);
        observer
    }

    #[test]
    fn curves_go_before_any_rank_does() {
        let thinned = trimmed(100_000);
        assert_eq!((thinned.ranks.len(), thinned.covered(&SourceKind::Exits)), (100, true));
        assert_eq!([70, 20, 99].map(|rank| thinned.ranks[rank].rss.points.len()), [200, 200, 2]);
    }

    #[test]
    fn the_first_rank_to_fail_is_the_last_to_go_and_the_loss_is_noted() {
        for bytes in [30_000, 12_000, 0] {
            let cut = trimmed(bytes);
            assert!(serde_json::to_vec(&cut).unwrap().len() <= bytes.max(8000));
            assert!(cut.ranks.contains(&observer().ranks[70]) && !cut.covered(&SourceKind::Exits));
            assert_eq!(cut.sources.iter().flat_map(|source| &source.note).collect::<Vec<_>>(), [NOTE]);
        }
    }
}
