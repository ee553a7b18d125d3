//! Reads the messages of one block of a stream.

use std::collections::HashMap;
use std::ops::Range;

use firstfault_record::{Finding, Voice, Weight};

use super::last_line;
use super::mail::{self, Quotations};
use super::message::Message;
use super::normalise::Normalised;
use super::pattern_set::PatternSet;
use super::tally::{Kind, Tally};

/// The text before a block that a message in it can start in.
pub const LOOK_BACK: usize = 4 << 10;
/// Ends of processes that are closer than this are one failure, and share one last line.
const ONE_FAILURE: u64 = 64 << 10;

/// Part of a stream, with the text on either side.
pub struct Block<'a> {
    pub text: &'a [u8],
    pub own: Range<usize>,
    /// The offset of `text` in its stream.
    pub base: u64,
    /// How many the stream has before `own`.
    pub line_feeds: u64,
}

/// A key that turned out to be a message.
pub struct Found {
    /// The offset of the key's second byte.
    pub offset: u64,
    pub key: usize,
    pub kind: Kind,
    pub shows_failure: bool,
}

/// What is carried from one block of a stream to the next. A snapshot reads the stream's end with a copy.
#[derive(Clone, Default)]
pub struct Reader {
    stream: u32,
    pub file: Option<String>,
    pub rank: Option<u32>,
    pub is_mail: bool,
    quotations: Quotations,
    /// Where each pattern's last match ended.
    matched_until: HashMap<usize, u64>,
    /// Where the last message that gave a reason ended.
    explained_until: u64,
    last_ending: Option<u64>,
}

/// A block that has been normalised, with the offset and the line number of its start.
struct Window {
    log: Normalised,
    offset: u64,
    first_line: u64,
}

impl Window {
    fn place_of(&self, offset: u64) -> usize {
        self.log.place_of(offset.saturating_sub(self.offset) as usize)
    }

    fn offset_of(&self, place: usize) -> u64 {
        self.offset + self.log.raw_place(place) as u64
    }
}

impl Reader {
    pub fn new(stream: usize) -> Self {
        Self { stream: stream as u32, ..Self::default() }
    }

    /// Reads the messages whose keys start in the block, and gives them in order.
    pub fn read(&mut self, patterns: &PatternSet, block: &Block, tally: &mut Tally) -> Vec<Found> {
        let back = block.own.start.saturating_sub(LOOK_BACK);
        let window = Window {
            log: Normalised::new(&block.text[back..]),
            offset: block.base + back as u64,
            first_line: 1 + block.line_feeds - line_feeds(&block.text[back..block.own.start]),
        };
        let log = &window.log;
        self.is_mail |= window.offset == 0 && mail::is_mail(log);
        let own = log.place_of(block.own.start - back)..log.place_of(block.own.end - back);
        let messages = self.match_patterns(patterns, &window, own);

        // Which bytes belong to any message, and which to one that a table knows.
        let (mut taken, mut known) = (vec![false; log.text.len()], vec![false; log.text.len()]);
        for (_, _, message) in &messages {
            taken[message.extent()].fill(true);
            if message.is_known() {
                known[message.extent()].fill(true);
            }
        }
        let mut found = Vec::new();
        for (key, number, message) in &messages {
            let (pattern, at) = (message.pattern, message.key.start + 1);
            tally.learn(pattern, &message.fields);
            let yields = pattern.fallback && known[at];
            if pattern.only_informs || yields || self.quotations.repeats(log, *number, message.span.clone()) {
                continue;
            }
            let mut finding = self.placed(message.finding(self.rank), &window);
            let kind = tally.kind_of(*number, &finding, message.subject());
            if tally.wants_stack(&kind) {
                message.add_stack(&mut finding);
            }
            let is_own_error = finding.voice == Voice::Process && finding.weight == Weight::Error;
            if is_own_error || finding.reason.is_some() {
                self.explained_until = self.explained_until.max(window.offset_of(message.extent().end));
            }
            // A scheduler's report can stand before the output that it is about.
            if matches!(finding.weight, Weight::Fatal | Weight::Teardown) && finding.voice != Voice::Scheduler
            {
                self.add_last_line(&window, &taken[..message.span.start], finding.rank, tally);
            }
            let shows_failure = matches!(finding.weight, Weight::Fatal | Weight::Error | Weight::Teardown);
            found.push(Found { offset: window.offset_of(at), key: *key, kind: kind.clone(), shows_failure });
            tally.add(kind, finding);
        }
        if block.own.end == block.text.len() {
            self.add_last_line(&window, &taken, None, tally);
        }
        found
    }

    /// Each message, with the numbers of its key and its pattern.
    fn match_patterns<'a>(
        &mut self,
        patterns: &'a PatternSet,
        window: &'a Window,
        own: Range<usize>,
    ) -> Vec<(usize, usize, Message<'a>)> {
        let mut hits = Vec::new();
        patterns.find_keys(&window.log.flat(), |place, key| {
            hits.extend(own.contains(&place.start).then_some((place.start, key, place.end)));
        });
        hits.sort_unstable();
        let mut messages = Vec::new();
        for (start, key, end) in hits {
            for (number, pattern) in patterns.with_key(key) {
                let matched_until = self.matched_until.entry(number).or_default();
                let from = window.place_of(*matched_until);
                if let Some(message) =
                    Message::find(&window.log, pattern, patterns.key(key), start..end, from)
                {
                    *matched_until = window.offset_of(message.span.end - 1);
                    messages.push((key, number, message));
                }
            }
        }
        messages
    }

    /// Keeps what the program said last before the end of `taken`, where a process or the stream has ended.
    fn add_last_line(&mut self, window: &Window, taken: &[bool], rank: Option<u32>, tally: &mut Tally) {
        let offset = window.offset_of(taken.len());
        if self.last_ending.replace(offset).is_some_and(|last| offset.saturating_sub(last) < ONE_FAILURE) {
            return;
        }
        if let Some(finding) =
            last_line::find(&window.log, window.place_of(self.explained_until), taken, rank)
        {
            let finding = self.placed(Finding { rank: self.rank.or(finding.rank), ..finding }, window);
            let kind = tally.kind_of(usize::MAX, &finding, finding.reason.as_deref());
            tally.add(kind, finding);
        }
    }

    fn placed(&self, finding: Finding, window: &Window) -> Finding {
        let (line, offset) = (finding.line + window.first_line, finding.offset + window.offset);
        Finding { stream: self.stream, file: self.file.clone(), line, offset, ..finding }
    }
}

pub fn line_feeds(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
