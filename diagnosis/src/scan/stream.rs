//! One stream of output, cut into blocks of which only a few are ever read.
//!
//! Every byte passes the sieve. A block is cleaned and matched against patterns only if it holds a
//! key, or is at the stream's start or end, where damage may hide the keys. Blocks lie at fixed
//! offsets, so the findings do not depend on how the bytes arrived.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use firstfault_record::Weight;

use super::Book;
use super::message::{Message, REACH};
use super::page::Page;
use super::sieve::MAX_KEY;
use super::tally::{Kind, Tally};
use super::utf16::Decoder;

const BLOCK: usize = 32 << 10;
/// The text before a block that a message in it can start in.
const LOOK_BACK: usize = 2 << 10;
/// Mail re-wraps text in the middle of keys, but only text short enough to be mailed.
const BLOCKS_ALWAYS_READ: u64 = 4;
/// Read text is dropped in large pieces, so that the rest is seldom moved.
const DROP_AT: usize = 160 << 10;

/// A flood must not slow the job. A key can have this many blocks read, and earns one more for every
/// [`BLOCKS_PER_WAKE`] that pass. Beyond that its messages are only counted, and other keys are unaffected.
const WAKES: u64 = 96;
const BLOCKS_PER_WAKE: u64 = 1024;
/// A key that brings only warnings, or nothing, also spends one for every so many hits.
const HITS_PER_WAKE: u64 = 16;

#[derive(Default)]
pub struct Stream {
    pub file: Option<String>,
    pub rank: Option<u32>,
    decoder: Decoder,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    base: u64,
    /// The keys in blocks that are not yet done, as offset and key.
    hits: VecDeque<(u64, usize)>,
    /// New text before this offset can still belong to a message.
    live_until: u64,
    progress: Progress,
    /// Its lines and bytes, once it has been read to the end.
    closed: Option<(u64, u64)>,
}

/// What reading a block changes. A snapshot reads the stream's end with a copy.
#[derive(Clone, Default)]
struct Progress {
    /// The offset of the first block that is not done, and the line feeds before it.
    done: u64,
    line_feeds: u64,
    keys: Vec<KeyUse>,
    /// Where each pattern's last match ended.
    matched_until: HashMap<usize, u64>,
}

#[derive(Clone, Default)]
struct KeyUse {
    wakes: u64,
    /// What the key's last hit turned out to be.
    kind: Option<Kind>,
}

impl Stream {
    /// Takes at most a few blocks of bytes, and says whether the findings may have changed.
    pub fn feed(&mut self, book: &Book, number: usize, bytes: &[u8], tally: &mut Tally) -> bool {
        self.progress.keys.resize(book.keys.len(), KeyUse::default());
        let old = self.buffer.len();
        self.decoder.decode(bytes, &mut self.buffer);
        let from = old.saturating_sub(MAX_KEY);
        let (base, hits, live_until, progress) =
            (self.base, &mut self.hits, &mut self.live_until, &self.progress);
        book.sieve.find(&self.buffer[from..], |hit| {
            let start = from + hit.start;
            if start + book.sieve.key_length(hit.key) > old {
                hits.push_back((base + start as u64, hit.key));
                if progress.can_wake(hit.key) {
                    *live_until = base + (start + REACH) as u64;
                }
            }
        });
        let changed = base + (old as u64) < self.live_until;

        while self.end() >= self.progress.done + (BLOCK + REACH) as u64 {
            self.finish_block(book, number, tally);
        }
        let spent = self.place(self.progress.done).saturating_sub(LOOK_BACK);
        if spent >= DROP_AT {
            self.buffer.drain(..spent);
            self.base += spent as u64;
        }
        changed
    }

    /// Reads the blocks that are not yet done into `tally`, and gives the stream's lines and bytes.
    pub fn peek(&self, book: &Book, number: usize, tally: &mut Tally) -> (u64, u64) {
        if let Some(size) = self.closed {
            return size;
        }
        let mut progress = self.progress.clone();
        progress.keys.resize(book.keys.len(), KeyUse::default());
        let start = self.place(progress.done);
        let text = if self.buffer.is_empty() { self.decoder.undecided() } else { &self.buffer };
        let source =
            Source { stream: number, file: self.file.as_deref(), rank: self.rank, text, base: self.base };
        progress.read(book, &source, start..text.len(), tally);
        let unfinished = text.last().is_some_and(|&last| last != b'\n');
        (
            progress.line_feeds + line_feeds(&text[start..]) + u64::from(unfinished),
            self.base + text.len() as u64,
        )
    }

    pub fn close(&mut self, book: &Book, number: usize, tally: &mut Tally) {
        *self = Self { closed: Some(self.peek(book, number, tally)), ..Self::default() };
    }

    fn end(&self) -> u64 {
        self.base + self.buffer.len() as u64
    }

    fn place(&self, offset: u64) -> usize {
        (offset - self.base) as usize
    }

    fn finish_block(&mut self, book: &Book, number: usize, tally: &mut Tally) {
        let start = self.place(self.progress.done);
        let (progress, end) = (&mut self.progress, self.base + (start + BLOCK) as u64);
        let mut counts: Vec<(usize, u64)> = Vec::new();
        self.hits.retain(|&(offset, key)| {
            match counts.iter_mut().find(|(counted, _)| *counted == key) {
                _ if offset >= end => return true,
                Some((_, count)) => *count += 1,
                None => counts.push((key, 1)),
            }
            false
        });
        let mut wake = progress.done < BLOCKS_ALWAYS_READ * BLOCK as u64;
        for &(key, count) in &counts {
            if progress.can_wake(key) {
                let used = &mut progress.keys[key];
                let says_little = used.kind.is_none() || book.pattern(book.keys[key]).weight == Weight::Clue;
                used.wakes += if says_little { 1 + count / HITS_PER_WAKE } else { 1 };
                wake = true;
            }
        }
        if wake {
            let text = &self.buffer[..start + BLOCK + REACH];
            let source =
                Source { stream: number, file: self.file.as_deref(), rank: self.rank, text, base: self.base };
            progress.read(book, &source, start..start + BLOCK, tally);
        } else {
            for (key, count) in counts {
                progress.keys[key].kind.iter().for_each(|kind| tally.count(kind, count));
            }
        }
        progress.line_feeds += line_feeds(&self.buffer[start..start + BLOCK]);
        progress.done = end;
    }
}

/// Raw text, and where it is from.
struct Source<'a> {
    stream: usize,
    file: Option<&'a str>,
    rank: Option<u32>,
    text: &'a [u8],
    base: u64,
}

impl Progress {
    fn can_wake(&self, key: usize) -> bool {
        self.keys[key].wakes < WAKES + self.done / BLOCK as u64 / BLOCKS_PER_WAKE
    }

    /// Reads the messages whose keys start in `source.text[block]`.
    fn read(&mut self, book: &Book, source: &Source, block: Range<usize>, tally: &mut Tally) {
        let back = block.start.saturating_sub(LOOK_BACK);
        let (page, page_offset) = (Page::clean(&source.text[back..]), source.base + back as u64);
        let first_line = 1 + self.line_feeds - line_feeds(&source.text[back..block.start]);
        let own = page.place_of(block.start - back)..page.place_of(block.end - back);
        let mut hits = Vec::new();
        book.sieve.find(&page.flat(), |hit| hits.extend(own.contains(&hit.start).then_some(hit)));
        hits.sort_unstable();

        for hit in hits {
            let number = book.keys[hit.key];
            let pattern = book.pattern(number);
            let matched_until = self.matched_until.entry(number).or_default();
            let from = page.place_of(matched_until.saturating_sub(page_offset) as usize);
            let key = hit.start..hit.start + book.sieve.key_length(hit.key);
            self.keys[hit.key].kind = None;
            let Some(message) = Message::find(&page, pattern, key, from) else { continue };
            *matched_until = page_offset + page.raw_place(message.span.end - 1) as u64;
            tally.learn(pattern, &message.fields);
            if pattern.only_informs {
                continue;
            }
            let mut finding = message.finding(source.rank);
            (finding.stream, finding.file) = (source.stream as u32, source.file.map(str::to_owned));
            finding.line += first_line;
            finding.offset += page_offset;
            let kind = Kind::of(number, &finding);
            if tally.wants_stack(&kind) {
                message.add_stack(&mut finding);
            }
            self.keys[hit.key].kind = Some(kind.clone());
            tally.add(kind, finding);
        }
    }
}

fn line_feeds(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
