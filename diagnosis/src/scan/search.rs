//! Finds the keys in a stream's bytes, and remembers the answer for lines that repeat.
//!
//! A job prints the same few lines with other numbers, and their words (`error`, `rank`) keep the prefilter
//! busy. So each line is first looked up by a hash of its text with the digits blanked, which is faster.

use std::ops::Range;

use super::pattern_set::PatternSet;
use super::template::{blank, depends_on_numbers, template_at};

const SLOTS: usize = 1 << 12;
/// Longer lines, and shorter pieces of a stream, are not worth remembering.
const MAX_LINE: usize = 1 << 10;
const MIN_PIECE: usize = 16 << 10;
const MAX_KEPT_HITS: usize = 1 << 14;
/// After a piece of mostly new lines, the prefilter works alone for twice as many pieces each time, up to this.
const MAX_PAUSE: u32 = 1 << 10;

/// A key in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub offset: u64,
    pub key: u32,
    /// That of its line, or 0 if it is not known yet.
    pub template: u64,
}

/// What a piece of a stream holds.
#[derive(Default)]
pub struct Keys {
    /// Those that lie whole in it, roughly in order, with offsets from its start.
    pub hits: Vec<Hit>,
    pub line_feeds: u64,
}

#[derive(Clone, Default)]
struct KnownLine {
    hash: u64,
    /// Its part of [`Search::hits`].
    hits: Range<u32>,
}

#[derive(Default)]
pub struct Search {
    lines: Vec<KnownLine>,
    /// With offsets from the line feed before their line.
    hits: Vec<Hit>,
    blanked: Vec<u8>,
    pause: u32,
    pause_left: u32,
}

impl Search {
    pub fn find(&mut self, patterns: &PatternSet, text: &[u8], keys: &mut Keys) {
        let Keys { hits: found, line_feeds } = keys;
        found.clear();
        if text.len() < MIN_PIECE || self.pause_left > 0 {
            self.pause_left = self.pause_left.saturating_sub(1);
            *line_feeds = super::reader::line_feeds(text);
            return prefilter(patterns, text, 0, found);
        }
        if self.lines.is_empty() || self.hits.len() > MAX_KEPT_HITS {
            (self.lines, self.hits) = (vec![KnownLine::default(); SLOTS], Vec::new());
        }
        let mut blanked = std::mem::take(&mut self.blanked);
        blanked.clear();
        blanked.extend(text.iter().map(|&byte| blank(byte)));

        // A line starts with the line feed before it, as some keys do. No key has one anywhere else.
        let mut ends = memchr::memchr_iter(b'\n', text);
        let first_end = ends.next().unwrap_or(text.len());
        prefilter(patterns, &text[..first_end], 0, found);
        let (mut start, mut new_bytes) = (first_end, 0);
        *line_feeds = u64::from(first_end < text.len());
        for end in ends {
            *line_feeds += 1;
            let (hash, at) = (hash(&blanked[start..end]), start as u64);
            let known = &self.lines[hash as usize % SLOTS];
            if known.hash != hash {
                new_bytes += end - start;
                let first = found.len();
                prefilter(patterns, &text[start..end], at, found);
                self.remember(patterns, hash, &blanked[start..end], at, &mut found[first..]);
            } else if !known.hits.is_empty() {
                let hits = &self.hits[known.hits.start as usize..known.hits.end as usize];
                found.extend(hits.iter().map(|hit| Hit { offset: at + hit.offset, ..*hit }));
            }
            start = end;
        }
        prefilter(patterns, &text[start..], start as u64, found);

        let searched = new_bytes + first_end + (text.len() - start);
        let was_worth_it = searched < text.len() / 16;
        self.pause = if was_worth_it { 0 } else { MAX_PAUSE.min(2 * self.pause + 1) };
        (self.pause_left, self.blanked) = (self.pause, blanked);
    }

    fn remember(&mut self, patterns: &PatternSet, hash: u64, blanked: &[u8], at: u64, hits: &mut [Hit]) {
        // `signal 11` is a key and `signal 15` is none.
        if blanked.len() > MAX_LINE || patterns.digits_can_matter(blanked) {
            return;
        }
        hits.sort_unstable();
        let (first, has_one_template) =
            (self.hits.len() as u32, hits.is_empty() || !depends_on_numbers(blanked));
        self.hits.extend(hits.iter().map(|hit| {
            let offset = hit.offset - at;
            let template = if has_one_template { template_at(blanked, offset as usize) } else { 0 };
            Hit { offset, key: hit.key, template }
        }));
        self.lines[hash as usize % SLOTS] = KnownLine { hash, hits: first..self.hits.len() as u32 };
    }
}

fn prefilter(patterns: &PatternSet, text: &[u8], base: u64, found: &mut Vec<Hit>) {
    patterns.find_keys(text, |place, key| {
        found.push(Hit { offset: base + place.start as u64, key: key as u32, template: 0 });
    });
}

/// One wide multiplication for every sixteen bytes, of which the last overlap those before.
#[inline(always)]
fn hash(line: &[u8]) -> u64 {
    let mix = |hash: u64, bytes: &[u8; 16]| {
        let word = u128::from_le_bytes(*bytes);
        let product = u128::from(word as u64 ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from((word >> 64) as u64 ^ 0xc2b2_ae3d_27d4_eb4f ^ hash);
        product as u64 ^ (product >> 64) as u64
    };
    let Some(last) = line.last_chunk() else {
        return line.iter().fold(1, |hash: u64, &byte| {
            (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
    };
    mix(line[..line.len() - 1].as_chunks().0.iter().fold(line.len() as u64, mix), last)
}
