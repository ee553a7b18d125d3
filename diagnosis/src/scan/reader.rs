//! Reads the messages of one block of a stream.

use std::collections::HashMap;
use std::ops::Range;

use firstfault_record::{Cause, Confidence, Finding, Voice, Weight};

use super::mail::{self, Quotations};
use super::message::Message;
use super::normalise::Normalised;
use super::pattern_set::PatternSet;
use super::tally::{Kind, Tally};
use super::{last_line, recovery};
use crate::patterns::Body;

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
}

impl Block<'_> {
    /// Where an offset of the stream is in `text`.
    pub fn place(&self, offset: u64) -> usize {
        (offset - self.base) as usize
    }
}

/// A key that turned out to be a message.
pub struct Found {
    /// The offset of the key's second byte.
    pub offset: u64,
    pub key: usize,
    pub kind: Kind,
    pub shows_failure: bool,
    pub rank: Option<u32>,
    /// Its own line does not say all: the reason follows it, or it lists several ranks.
    pub is_open: bool,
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
    /// Where a process last ended, and whether a reason was found for that.
    last_ending: Option<(u64, bool)>,
    /// Where the last failure stands if it is a program's own error, and whether that is an exception.
    last_error: Option<(Range<u64>, bool)>,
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

    /// Reads the messages whose keys start in the block, and gives them in order. `lines_before` counts the
    /// line feeds before it.
    pub fn read(
        &mut self,
        patterns: &PatternSet,
        block: &Block,
        lines_before: u64,
        tally: &mut Tally,
    ) -> Vec<Found> {
        let back = block.own.start.saturating_sub(LOOK_BACK);
        let window = Window {
            log: Normalised::new(&block.text[back..]),
            offset: block.base + back as u64,
            first_line: 1 + lines_before - line_feeds(&block.text[back..block.own.start]),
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
            let extent = window.offset_of(message.extent().start)..window.offset_of(message.extent().end);
            // `STOP 1` leaves the reason to the line that the program printed before it.
            let is_bare = finding.cause == Cause::ApplicationError && message.subject().is_none();
            if (is_own_error && !is_bare) || finding.reason.is_some() {
                self.explained_until = self.explained_until.max(extent.end);
            }
            if is_own_error {
                let is_exception = matches!(pattern.body, Body::Traceback | Body::JavaStack);
                self.last_error = Some(match self.last_error.take() {
                    Some((last, was_exception)) if last.contains(&extent.start) => {
                        (last.start..last.end.max(extent.end), was_exception)
                    }
                    _ => (extent, is_exception),
                });
            }
            // A scheduler's report can stand before the output that it is about.
            if matches!(finding.weight, Weight::Fatal | Weight::Teardown) && finding.voice != Voice::Scheduler
            {
                self.add_last_line(&window, &taken[..message.span.start], finding.rank, tally);
            }
            let shows_failure = matches!(finding.weight, Weight::Fatal | Weight::Error | Weight::Teardown);
            let is_open = finding.ranks.is_some() || pattern.body.holds_the_reason();
            let (offset, rank) = (window.offset_of(at), finding.rank);
            found.push(Found { offset, key: *key, kind: kind.clone(), shows_failure, rank, is_open });
            tally.add(kind, finding);
        }
        if block.own.end == block.text.len() {
            self.add_last_line(&window, &taken, None, tally);
            self.add_recovery(&window, tally);
        }
        found
    }

    /// Notes that the last failure goes on up to here, in blocks that were not read.
    pub fn extend_failure(&mut self, offset: u64) {
        if let Some((last, _)) =
            self.last_ending.as_mut().filter(|(last, _)| offset.saturating_sub(*last) < 2 * ONE_FAILURE)
        {
            *last = offset;
        }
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
        let (offset, mut from) = (window.offset_of(taken.len()), self.explained_until);
        let earlier = self.last_ending.filter(|(last, _)| offset.saturating_sub(*last) < ONE_FAILURE);
        let has_reason = earlier.is_some_and(|(_, has_reason)| has_reason);
        self.last_ending = Some((offset, has_reason));
        match earlier {
            None => {}
            // A launcher can print its notice before it passes on the rank's last words.
            Some((last, false)) => from = from.max(last),
            Some((_, true)) => return,
        }
        let line = last_line::find(&window.log, window.place_of(from), taken, rank);
        let is_reason = line.as_ref().is_some_and(|line| line.confidence == Confidence::Likely);
        let was_explained =
            self.explained_until > 0 && offset.saturating_sub(self.explained_until) < LOOK_BACK as u64;
        self.last_ending = Some((offset, is_reason || was_explained));
        if let Some(line) = line.filter(|_| is_reason || earlier.is_none()) {
            self.add(Finding { rank: self.rank.or(line.rank), ..line }, window, tally);
        }
    }

    /// Keeps what shows that the program got over the stream's last error.
    fn add_recovery(&self, window: &Window, tally: &mut Tally) {
        let error =
            self.last_error.clone().filter(|(error, _)| error.start >= window.offset && !self.is_mail);
        let Some((error, is_exception)) = error else { return };
        if let Some(line) = recovery::find(
            &window.log,
            window.place_of(error.start)..window.place_of(error.end),
            is_exception,
        ) {
            self.add(line, window, tally);
        }
    }

    /// Keeps a finding that no pattern gave.
    fn add(&self, finding: Finding, window: &Window, tally: &mut Tally) {
        let kind = tally.kind_of(usize::MAX, &finding, finding.reason.as_deref());
        tally.add(kind, self.placed(finding, window));
    }

    fn placed(&self, finding: Finding, window: &Window) -> Finding {
        let (line, offset) = (finding.line + window.first_line, finding.offset + window.offset);
        Finding { stream: self.stream, file: self.file.clone(), line, offset, ..finding }
    }
}

pub fn line_feeds(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
