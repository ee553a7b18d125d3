//! Reads a job's output as it streams by, and keeps the messages that bear on a failure.
//!
//! Bytes pass [`search`] and its [`prefilter`], which find the patterns' keys. Only text near a key goes through
//! [`normalise`], and only that is given to regular expressions. [`tally`] bounds what is kept.

pub(crate) mod backtrace;
mod collectives;
mod flood;
mod last_line;
mod line_prefix;
mod lines;
mod mail;
mod message;
mod nearby_numbers;
mod normalise;
mod pasted;
mod paths;
mod pattern_set;
mod prefilter;
mod prose;
mod reader;
mod reason;
mod recovery;
mod runtime_stack;
mod search;
mod searcher;
mod stream;
mod tag;
mod tally;
mod template;
#[cfg(test)]
mod tests;
mod traceback;

use std::sync::Arc;

use firstfault_record::Output;

pub use paths::ranks_from_paths;
pub use prefilter::{MAX_KEY, MIN_KEY};
pub use searcher::{Searched, Searcher};

pub use crate::patterns::{Blame, Xid, slurm_job_end};
use crate::site::Site;
use pattern_set::PatternSet;
use search::{Keys, Search};
use stream::Stream;
use tally::Tally;

/// How much is taken at once, which bounds a stream's buffer.
const PIECE: usize = 64 << 10;

/// The words that the prefilter searches for.
pub fn keys() -> Vec<&'static str> {
    crate::patterns::built_in().iter().flat_map(crate::patterns::Pattern::keys).collect()
}

/// Scans any number of streams, each in about 300 KiB. Nothing is built until the first bytes come.
#[derive(Default)]
pub struct Scanner {
    site: Site,
    patterns: Option<Arc<PatternSet>>,
    search: Search,
    keys: Keys,
    streams: Vec<Stream>,
    tally: Tally,
    revision: u64,
}

impl Scanner {
    /// A scanner that also knows a site's patterns and advice.
    pub fn new(site: &Site) -> Self {
        Self { site: site.clone(), ..Self::default() }
    }

    /// Names the file that a stream is read from, for the evidence.
    pub fn name(&mut self, stream: usize, file: &str) {
        self.open(stream).reader.file = Some(file.to_owned());
    }

    /// Says that a stream is one rank's own, so that its messages need not name the rank.
    pub fn set_rank(&mut self, stream: usize, rank: u32) {
        self.open(stream).reader.rank = Some(rank);
    }

    /// Takes the next bytes of stream number `stream`, counted from 0. They may be cut anywhere.
    pub fn feed(&mut self, stream: usize, bytes: &[u8]) {
        self.open(stream);
        for piece in bytes.chunks(PIECE) {
            let patterns = self.patterns();
            self.search.find(&patterns, piece, &mut self.keys);
            self.revision +=
                u64::from(self.streams[stream].feed(&patterns, piece, &self.keys, &mut self.tally));
        }
    }

    /// Does most of the work of [`Scanner::feed`], on any thread.
    pub fn searcher(&mut self) -> Searcher {
        Searcher { patterns: self.patterns(), search: Search::default(), keys: Keys::default() }
    }

    /// Takes the next bytes of a stream, which one of this scanner's searchers has searched.
    pub fn feed_searched(&mut self, stream: usize, Searched { bytes, keys }: &Searched) {
        let patterns = self.patterns();
        self.open(stream);
        self.revision += u64::from(self.streams[stream].feed(&patterns, bytes, keys, &mut self.tally));
    }

    /// Whether these bytes hold a word of any message. This is far cheaper than scanning them.
    pub fn has_key_in(&mut self, bytes: &[u8]) -> bool {
        let mut is_found = false;
        self.patterns().find_keys(bytes, |_, _| is_found = true);
        is_found
    }

    /// Builds now what the first bytes would have to wait for.
    pub fn prepare(&mut self) {
        self.patterns();
    }

    /// Frees a stream that has ended, so that any number of files can be read one after another.
    pub fn close(&mut self, stream: usize) {
        if let (Some(patterns), Some(open)) = (&self.patterns, self.streams.get_mut(stream)) {
            open.close(patterns, &mut self.tally);
        }
    }

    /// A number that grows whenever the findings may have changed. Reading it is free.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// What has been found so far, an unfinished last line included. This reads the last 48 KiB of
    /// each stream anew, so call it a few times a second at most.
    pub fn snapshot(&self) -> Output {
        let mut tally = self.tally.clone();
        let summaries: Vec<_> = match &self.patterns {
            Some(patterns) => self.streams.iter().map(|stream| stream.peek(patterns, &mut tally)).collect(),
            None => Vec::new(),
        };
        let mut output = Output {
            lines: summaries.iter().map(|summary| summary.lines).sum(),
            bytes: summaries.iter().map(|summary| summary.bytes).sum(),
            stream_bytes: summaries.iter().map(|summary| summary.bytes).collect(),
            site_advice: self.site.advice(),
            ..tally.into_output()
        };
        for (stream, summary) in (0..).zip(&summaries).filter(|(_, summary)| summary.is_mail) {
            mail::weigh_errors(&mut output.findings, stream, summary.bytes);
        }
        output.findings.extend(collectives::mismatch(&output.findings));
        output.findings.sort_by_key(|finding| (finding.stream, finding.offset));
        output
    }

    fn patterns(&mut self) -> Arc<PatternSet> {
        self.patterns.get_or_insert_with(|| PatternSet::shared(self.site.patterns())).clone()
    }

    fn open(&mut self, stream: usize) -> &mut Stream {
        self.streams.extend((self.streams.len()..=stream).map(Stream::new));
        &mut self.streams[stream]
    }
}
