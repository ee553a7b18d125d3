//! A log inside a mail thread, where talk follows it and each reply quotes it again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use firstfault_record::{Confidence, Finding, Weight};
use memchr::memmem;

use super::normalise::Normalised;

/// An error that more than this follows is otherwise taken for one that the program outlived.
const TALK: u64 = 4 << 10;
const MAX_QUOTATIONS: usize = 1000;

/// A scheduler's mail is none: it has no replies.
pub fn is_mail(log: &Normalised) -> bool {
    ["wrote:\n", "\nSubject: Re:", "\nSubject: RE:", "\nSubject: [", "\nIn-Reply-To:", "-Original Message-"]
        .iter()
        .any(|mark| memmem::find(&log.text, mark.as_bytes()).is_some_and(|at| !is_programs(log, mark, at)))
}

/// A program says "files wrote:" at most. A mail client starts the line with a date, or ends it in an address.
fn is_programs(log: &Normalised, mark: &str, at: usize) -> bool {
    let line = log.line(at).map(|line| log.text_of(line)).unwrap_or_default();
    mark.starts_with("wrote") && !line.starts_with(b"On ") && !line.contains(&b'@')
}

/// In a mail, what follows an error is people's talk, and does not show that the program carried on.
pub fn weigh_errors(findings: &mut [Finding], stream: u32, bytes: u64) {
    if findings.iter().any(|finding| finding.stream == stream && finding.weight == Weight::Fatal) {
        return;
    }
    for finding in findings.iter_mut().filter(|finding| finding.stream == stream) {
        let is_far = finding.offset + u64::from(finding.length) + TALK < bytes;
        if is_far && finding.weight == Weight::Error && finding.confidence > Confidence::Possible {
            finding.weight = Weight::Fatal;
        }
    }
}

/// The depth of quoting at which each message was first seen.
#[derive(Clone, Default)]
pub struct Quotations(HashMap<u64, u8>);

impl Quotations {
    /// Whether this match of a pattern is a reply's copy of one that has been counted.
    pub fn repeats(&mut self, log: &Normalised, pattern: usize, span: Range<usize>) -> bool {
        if !log.has_quotes && self.0.is_empty() {
            return false;
        }
        let depth = log.line(span.start).map_or(0, |line| line.quote_depth);
        let mut hasher = DefaultHasher::new();
        pattern.hash(&mut hasher);
        log.text[span]
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .take(48)
            .for_each(|byte| byte.hash(&mut hasher));
        if self.0.len() < MAX_QUOTATIONS {
            self.0.entry(hasher.finish()).or_insert(depth);
        }
        self.0.get(&hasher.finish()).is_some_and(|&first| first != depth)
    }
}
