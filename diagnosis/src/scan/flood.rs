//! Keeps a flood of one message from slowing the job, without losing a different message within it.
//!
//! Each key has an allowance of blocks that are read for it. Once that is spent, a line with the key is
//! reduced to a template, by leaving its numbers out. A line whose template has been read before is
//! counted as what it was then. Any other has its block read.

use std::collections::HashMap;
use std::ops::Range;

use super::reader::{Block, Found};
use super::tally::{Kind, Tally};
use super::template::template;

/// A key's allowance of blocks. It earns one more for every [`BYTES_PER_BLOCK`] that pass.
const BLOCKS: u64 = 96;
const BYTES_PER_BLOCK: u64 = 32 << 20;
/// A key that brings only warnings, or nothing, also spends a block for every so many hits.
const HITS_PER_BLOCK: u64 = 4;
/// Past this many templates, a key's new lines are skipped. Only text that is all different gets there.
const MAX_TEMPLATES: usize = 256;
/// How much of a long line makes its template, before and after the key.
const BEFORE: usize = 100;
const AFTER: usize = 200;

/// A key in a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub offset: u64,
    pub key: usize,
}

#[derive(Default)]
pub struct Flood {
    /// By the key's number.
    keys: Vec<KeyUse>,
}

#[derive(Default)]
struct KeyUse {
    spent: u64,
    templates: HashMap<u64, Meaning>,
}

/// What the lines of one template turned out to be.
struct Meaning {
    kinds: Vec<Kind>,
    /// They differed, for the lines around them, so they cannot be counted unread.
    varies: bool,
}

impl Flood {
    pub fn can_read(&self, key: usize, offset: u64) -> bool {
        self.keys.get(key).is_none_or(|used| used.spent < BLOCKS + offset / BYTES_PER_BLOCK)
    }

    /// Counts the block's messages unread and gives true, unless one of them is new.
    pub fn count_if_known(&self, block: &Block, hits: &[Hit], tally: &mut Tally) -> bool {
        let mut templates = Templates::default();
        let mut counts: Vec<((usize, u64), u64)> = Vec::new();
        for hit in hits {
            let line = (hit.key, templates.of(block, hit));
            match counts.iter_mut().rev().take(32).find(|(known, _)| *known == line) {
                Some((_, count)) => *count += 1,
                None => counts.push((line, 1)),
            }
        }
        let known = |key: usize| &self.keys[key].templates;
        let is_new = |&(key, template): &(usize, u64)| {
            known(key).len() < MAX_TEMPLATES && !known(key).contains_key(&template)
        };
        if counts.iter().any(|(line, _)| is_new(line)) {
            return false;
        }
        let mut skipped = Vec::new();
        for ((key, template), count) in counts {
            match known(key).get(&template) {
                Some(Meaning { kinds, varies: false }) => {
                    kinds.iter().for_each(|kind| tally.count(kind, count))
                }
                Some(Meaning { kinds, varies: true }) => kinds.iter().for_each(|kind| tally.lose_count(kind)),
                None if skipped.contains(&key) => {}
                None => skipped.push(key),
            }
        }
        let meanings = skipped.into_iter().flat_map(|key| known(key).values());
        meanings.flat_map(|meaning| &meaning.kinds).for_each(|kind| tally.lose_count(kind));
        true
    }

    /// Notes what the keys of a block that was read turned out to be, and charges them for it.
    pub fn learn(&mut self, block: &Block, hits: &[Hit], found: &[Found]) {
        let mut templates = Templates::default();
        // For each key, its hits, and whether one showed a failure.
        let mut uses: HashMap<usize, (u64, bool)> = HashMap::new();
        for hit in hits {
            // Both places are those of the key's second byte, since its first can be a line break.
            let first = found.partition_point(|found| found.offset <= hit.offset);
            let own = found[first..].iter().take_while(|found| found.offset == hit.offset + 1);
            let own = own.filter(|found| found.key == hit.key);
            let kinds: Vec<Kind> = own.clone().map(|found| found.kind.clone()).collect();
            let (count, shows_failure) = uses.entry(hit.key).or_default();
            *count += 1;
            *shows_failure |= own.into_iter().any(|found| found.shows_failure);

            if self.keys.len() <= hit.key {
                self.keys.resize_with(hit.key + 1, KeyUse::default);
            }
            let (known, template) = (&mut self.keys[hit.key].templates, templates.of(block, hit));
            if let Some(meaning) = known.get_mut(&template) {
                meaning.varies |= meaning.kinds != kinds;
                if meaning.kinds.is_empty() {
                    meaning.kinds = kinds;
                }
            } else if known.len() < MAX_TEMPLATES {
                known.insert(template, Meaning { kinds, varies: false });
            }
        }
        for (key, (count, shows_failure)) in uses {
            let cost = if shows_failure { 1 } else { 1 + count / HITS_PER_BLOCK };
            let most = BLOCKS + (block.base + block.own.end as u64) / BYTES_PER_BLOCK;
            self.keys[key].spent = most.min(self.keys[key].spent + cost);
        }
    }
}

/// Remembers the last line, since one line often holds several keys.
#[derive(Default)]
struct Templates {
    line: Range<usize>,
    template: u64,
}

impl Templates {
    fn of(&mut self, block: &Block, hit: &Hit) -> u64 {
        let (text, at) = (block.text, (hit.offset - block.base) as usize + 1);
        if !self.line.contains(&at) {
            let (low, high) = (at.saturating_sub(BEFORE), text.len().min(at + AFTER));
            let start = memchr::memrchr2(b'\n', b'\r', &text[low..at]).map_or(low, |found| low + found + 1);
            let end = memchr::memchr2(b'\n', b'\r', &text[at..high]).map_or(high, |found| at + found);
            self.line = start..end;
            self.template = template(&text[start..end]);
        }
        self.template
    }
}
