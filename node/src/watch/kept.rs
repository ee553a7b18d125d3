//! What a node remembers of healthy launches, in case a rank turns out to have failed elsewhere.

use std::collections::VecDeque;

use super::Snapshot;
use crate::clock::SECOND;

const KEEP_US: i64 = 900 * SECOND;
const MOST_KEPT: usize = 64;
const MOST_KEPT_RANKS: usize = 1024;

/// Summaries of healthy launches that have ended here, oldest first.
#[derive(Default)]
pub(super) struct Kept(VecDeque<Snapshot>);

impl Kept {
    pub(super) fn add(&mut self, snapshot: Snapshot) {
        // Ranks of one launch that came and went in turns all count; an earlier step's do not.
        let since = snapshot.observer.started_us.map(|at_us| at_us - 2 * SECOND);
        self.0.retain(|old| old.id != snapshot.id || old.observer.at_us >= since);
        self.0.push_back(snapshot);
        let ranks =
            |kept: &VecDeque<Snapshot>| kept.iter().map(|kept| kept.observer.ranks.len()).sum::<usize>();
        while self.0.len() > MOST_KEPT || (self.0.len() > 1 && ranks(&self.0) > MOST_KEPT_RANKS) {
            self.0.pop_front();
        }
    }

    pub(super) fn ids(&mut self, now: i64) -> impl Iterator<Item = String> {
        self.0.retain(|kept| kept.observer.at_us > Some(now - KEEP_US));
        self.0.iter().map(|kept| kept.id.clone())
    }

    pub(super) fn take(&mut self, id: &str) -> VecDeque<Snapshot> {
        let taken;
        (taken, self.0) = std::mem::take(&mut self.0).into_iter().partition(|kept| kept.id == id);
        taken
    }
}
