//! The search for keys apart from the scanner, so that several threads can share one long stream.

use std::sync::Arc;

use super::pattern_set::PatternSet;
use super::search::{Keys, Search};

/// Made by [`Scanner::searcher`](super::Scanner::searcher).
pub struct Searcher {
    pub(super) patterns: Arc<PatternSet>,
    pub(super) search: Search,
    pub(super) keys: Keys,
}

/// Bytes that are ready for [`Scanner::feed_searched`](super::Scanner::feed_searched).
pub struct Searched<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) keys: &'a Keys,
}

impl Searcher {
    pub fn search<'a>(&'a mut self, bytes: &'a [u8]) -> Searched<'a> {
        self.search.find(&self.patterns, bytes, &mut self.keys);
        Searched { bytes, keys: &self.keys }
    }
}
