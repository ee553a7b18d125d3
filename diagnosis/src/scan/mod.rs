//! Reads a job's output as it streams by, and keeps the messages that bear on a failure.
//!
//! Bytes pass [`sieve`], which finds the patterns' keys. Only text near a key becomes a cleaned
//! [`page`] on which regular expressions run. [`tally`] bounds what is kept.

pub(crate) mod backtrace;
mod margin;
mod message;
mod page;
mod paths;
mod sieve;
mod stream;
mod tag;
mod tally;
mod traceback;
mod utf16;

use firstfault_record::Output;

pub use paths::ranks_from_paths;
pub use sieve::{MAX_KEY, MIN_KEY};
pub use utf16::is_utf16;

use crate::patterns::{self, Pattern};
use crate::site::Site;
use sieve::Sieve;
use stream::Stream;
use tally::Tally;

/// How much is taken at once, which bounds a stream's buffer.
const PIECE: usize = 64 << 10;

/// Scans any number of streams, each in about 300 KiB. Nothing is built until the first bytes come.
#[derive(Default)]
pub struct Scanner {
    site: Site,
    book: Option<Book>,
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
        self.open(stream);
        self.streams[stream].file = Some(file.to_owned());
    }

    /// Says that a stream is one rank's own, so that its messages need not name the rank.
    pub fn set_rank(&mut self, stream: usize, rank: u32) {
        self.open(stream);
        self.streams[stream].rank = Some(rank);
    }

    /// Takes the next bytes of stream number `stream`, counted from 0. They may be cut anywhere.
    pub fn feed(&mut self, stream: usize, bytes: &[u8]) {
        self.open(stream);
        for piece in bytes.chunks(PIECE) {
            let book = self.book.get_or_insert_with(|| Book::new(&self.site));
            self.revision += u64::from(self.streams[stream].feed(book, stream, piece, &mut self.tally));
        }
    }

    /// Frees a stream that has ended, so that any number of files can be read one after another.
    pub fn close(&mut self, stream: usize) {
        if let (Some(book), Some(open)) = (&self.book, self.streams.get_mut(stream)) {
            open.close(book, stream, &mut self.tally);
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
        let sizes: Vec<(u64, u64)> = match &self.book {
            Some(book) => self
                .streams
                .iter()
                .enumerate()
                .map(|(number, stream)| stream.peek(book, number, &mut tally))
                .collect(),
            None => Vec::new(),
        };
        Output {
            lines: sizes.iter().map(|(lines, _)| lines).sum(),
            bytes: sizes.iter().map(|(_, bytes)| bytes).sum(),
            stream_bytes: sizes.iter().map(|&(_, bytes)| bytes).collect(),
            site_advice: self.site.advice(),
            ..tally.into_output()
        }
    }

    fn open(&mut self, stream: usize) {
        if self.streams.len() <= stream {
            self.streams.resize_with(stream + 1, Stream::default);
        }
    }
}

/// The patterns in force, the site's first, and the sieve of their keys.
struct Book {
    site: Vec<Pattern>,
    sieve: Sieve,
    /// The number of each key's pattern.
    keys: Vec<usize>,
}

impl Book {
    fn new(site: &Site) -> Self {
        let site = site.patterns();
        let all = site.iter().chain(patterns::built_in()).enumerate();
        let (keys, words): (Vec<usize>, Vec<&str>) =
            all.flat_map(|(number, pattern)| pattern.keys().map(move |key| (number, key))).unzip();
        let sieve = Sieve::new(words);
        Self { site, sieve, keys }
    }

    fn pattern(&self, number: usize) -> &Pattern {
        self.site.get(number).unwrap_or_else(|| &patterns::built_in()[number - self.site.len()])
    }
}
