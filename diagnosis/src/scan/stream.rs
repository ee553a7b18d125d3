//! One stream of output, cut into blocks of which only a few are ever read.
//!
//! Every byte passes the prefilter. A block is normalised and matched against patterns only if a key
//! is in or near it, or it is at the stream's start or end, where damage may hide the keys. Blocks lie
//! at fixed offsets, so the findings do not depend on how the bytes arrived.

use super::flood::{self, Flood};
use super::message::REACH;
use super::pattern_set::PatternSet;
use super::prefilter::MAX_KEY;
use super::reader::{Block, LOOK_BACK, Reader, line_feeds};
use super::search::{Hit, Keys};
use super::tally::Tally;
use super::template::template_at;

pub const BLOCK: usize = 32 << 10;
/// Mail re-wraps text in the middle of keys, but only text short enough to be mailed.
pub const ALWAYS_READ: u64 = 4 * BLOCK as u64;
/// A key this close to a block's edge has the neighbour read too: the lines around a message belong to it.
const NEAR_EDGE: u64 = 2 << 10;
/// Read text is dropped in large pieces, so that the rest is seldom moved.
const DROP_AT: usize = 160 << 10;

#[derive(Default)]
pub struct Stream {
    pub reader: Reader,
    flood: Flood,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    base: u64,
    /// The offset of the first block that is not done.
    done: u64,
    /// In all that has been fed.
    line_feeds: u64,
    /// The keys in blocks that are not yet done.
    hits: Vec<Hit>,
    /// New text before this offset can still belong to a message.
    live_until: u64,
    /// Blocks that start before this offset are read, whatever they hold.
    pub read_until: u64,
    closed: Option<Summary>,
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub lines: u64,
    pub bytes: u64,
    pub is_mail: bool,
}

impl Stream {
    pub fn new(number: usize) -> Self {
        Self { reader: Reader::new(number), read_until: ALWAYS_READ, ..Self::default() }
    }

    /// Takes at most a few blocks of bytes, and says whether the findings may have changed.
    pub fn feed(&mut self, patterns: &PatternSet, bytes: &[u8], keys: &Keys, tally: &mut Tally) -> bool {
        let (old, known_hits) = (self.buffer.len(), self.hits.len());
        self.buffer.extend_from_slice(bytes);
        // Keys that began in earlier bytes.
        let seam = old.saturating_sub(MAX_KEY)..self.buffer.len().min(old + MAX_KEY);
        patterns.find_keys(&self.buffer[seam.clone()], |place, key| {
            if (seam.start + place.start + 1..seam.start + place.end).contains(&old) {
                self.hits.push(Hit {
                    offset: self.base + (seam.start + place.start) as u64,
                    key: key as u32,
                    template: 0,
                });
            }
        });
        let start = self.base + old as u64;
        self.hits.extend(keys.hits.iter().map(|hit| Hit { offset: start + hit.offset, ..*hit }));
        self.line_feeds += keys.line_feeds;
        let last_live =
            self.hits[known_hits..].iter().rfind(|hit| self.flood.has_allowance(hit.key, self.done));
        self.live_until = last_live.map_or(self.live_until, |hit| hit.offset + REACH as u64);
        let mut changed = self.base + (old as u64) < self.live_until;

        if !self.hits[known_hits.saturating_sub(1)..].is_sorted_by_key(|hit| hit.offset) {
            self.hits.sort_by_key(|hit| hit.offset);
        }
        while self.place(self.done) + BLOCK + REACH <= self.buffer.len() {
            changed |= self.finish_block(patterns, tally);
        }
        let spent = self.place(self.done).saturating_sub(LOOK_BACK);
        if spent >= DROP_AT {
            self.buffer.drain(..spent);
            self.base += spent as u64;
        }
        changed
    }

    /// Reads the blocks that are not yet done into `tally`.
    pub fn peek(&self, patterns: &PatternSet, tally: &mut Tally) -> Summary {
        if let Some(summary) = self.closed {
            return summary;
        }
        let (text, start, mut reader) = (&self.buffer, self.place(self.done), self.reader.clone());
        let block = Block { text, own: start..text.len(), base: self.base };
        reader.read(patterns, &block, self.line_feeds_before(start), tally);
        let unfinished = text.last().is_some_and(|&last| last != b'\n');
        Summary {
            lines: self.line_feeds + u64::from(unfinished),
            bytes: self.base + text.len() as u64,
            is_mail: reader.is_mail,
        }
    }

    pub fn close(&mut self, patterns: &PatternSet, tally: &mut Tally) {
        *self = Self { closed: Some(self.peek(patterns, tally)), ..Self::default() };
    }

    fn line_feeds_before(&self, place: usize) -> u64 {
        self.line_feeds - line_feeds(&self.buffer[place..])
    }

    fn place(&self, offset: u64) -> usize {
        (offset - self.base) as usize
    }

    /// Reads or skips the next block, and says whether a flood in it brought something new.
    fn finish_block(&mut self, patterns: &PatternSet, tally: &mut Tally) -> bool {
        let (start, end) = (self.place(self.done), self.done + BLOCK as u64);
        let text = &self.buffer[..start + BLOCK + REACH];
        let block = Block { text, own: start..start + BLOCK, base: self.base };
        let near = self.hits.partition_point(|hit| hit.offset < end + NEAR_EDGE);
        for hit in self.hits[..near].iter_mut().filter(|hit| hit.template == 0) {
            hit.template = template_at(text, block.place(hit.offset));
        }
        let (hits, next) = self.hits[..near].split_at(self.hits.partition_point(|hit| hit.offset < end));
        let groups = flood::groups(hits);

        let wanted = groups.iter().filter(|group| self.flood.wants(group, self.done));
        let last_wanted = wanted.map(|group| group.last_offset + NEAR_EDGE).max();
        let wanted_next = flood::groups(next).iter().any(|group| self.flood.wants(group, self.done));
        self.read_until = self.read_until.max(last_wanted.unwrap_or(0));
        let is_wanted = wanted_next || self.done < self.read_until;
        let is_new = !is_wanted && groups.iter().any(|group| self.flood.is_new(group));
        if is_wanted || is_new {
            let line_feeds = self.line_feeds_before(start);
            let found = self.reader.read(patterns, &block, line_feeds, tally);
            self.flood.learn(&block, hits, &found);
        } else if let Some(offset) = self.flood.count(&block, hits, &groups, tally) {
            self.reader.extend_failure(offset);
        }
        self.hits.drain(..hits.len());
        self.done = end;
        is_new
    }
}
