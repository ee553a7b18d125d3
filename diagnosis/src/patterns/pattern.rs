//! One row of a pattern table.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use firstfault_record::{
    Cause, Confidence, Detail, Finding, Owner, Scheduler, Speaker, Voice, Weight, Wording,
};

use super::{Expression, Fields};

/// How far before and after its key a match can lie. An expression with a `{gap}` reaches further.
const BEFORE: usize = 500;
const AFTER: usize = 500;
const AFTER_WITH_GAP: usize = 2500;

/// What follows a message and belongs to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Body {
    #[default]
    None,
    /// About this many bytes of particulars, in which another pattern may find the reason.
    Follows(usize),
    Backtrace,
    /// Python's, which ends in the exception.
    Traceback,
}

/// A message, and what it means. [`Finding`] describes the fields that it shares.
#[derive(Default)]
pub struct Pattern {
    pub name: Cow<'static, str>,
    /// Words that the message always holds, with `|` between alternatives.
    pub(crate) keys: Cow<'static, str>,
    /// Must match across a key. If it is empty, a key is enough.
    pub(crate) source: Cow<'static, str>,
    /// Null if the signal or exit code in the message decides.
    pub cause: Option<Cause>,
    pub detail: Option<Detail>,
    pub voice: Voice,
    pub weight: Weight,
    pub wording: Wording,
    pub speaker: Speaker,
    pub confidence: Confidence,
    pub signal: Option<i32>,
    pub says: Option<Cow<'static, str>>,
    pub advice: Option<Cow<'static, str>>,
    pub owner: Owner,
    pub body: Body,
    /// Sharpens the finding from the text that starts at the match, where a pattern cannot.
    pub judge: Option<fn(&str, &mut Finding)>,
    /// It comes from a rank's own shell, so a rank label in front of it names its subject.
    pub labelled: bool,
    /// It only shows the MPI library, the scheduler or the job's id, and leaves no finding.
    pub only_informs: bool,
    pub mpi: Option<&'static str>,
    pub scheduler: Option<Scheduler>,
    excuse: &'static str,
    reach: Option<usize>,
    compiled: OnceLock<Option<Expression>>,
    compiled_excuse: OnceLock<Expression>,
}

/// Starts a row. Unless it says otherwise, the process itself speaks and is `likely` right.
pub fn row(
    name: impl Into<Cow<'static, str>>,
    keys: impl Into<Cow<'static, str>>,
    source: impl Into<Cow<'static, str>>,
) -> Pattern {
    let (name, keys, source) = (name.into(), keys.into(), source.into());
    Pattern { name, keys, source, confidence: Confidence::Likely, ..Pattern::default() }
}

impl Pattern {
    pub fn fatal(self, cause: Cause) -> Self {
        Self { weight: Weight::Fatal, cause: Some(cause), ..self }
    }

    pub fn error(self, cause: Cause) -> Self {
        Self { weight: Weight::Error, cause: Some(cause), ..self }
    }

    pub fn clue(self, cause: Cause) -> Self {
        Self { weight: Weight::Clue, cause: Some(cause), ..self }
    }

    /// The cause is what to say when nothing but teardown shows.
    pub fn teardown(self, cause: Cause) -> Self {
        Self { weight: Weight::Teardown, cause: Some(cause), confidence: Confidence::Possible, ..self }
    }

    /// It says how a process ended, by `{signal}` or `{exit}`.
    pub fn ending(self) -> Self {
        Self { weight: Weight::Fatal, confidence: Confidence::Confirmed, ..self }
    }

    /// A crash handler's message, which a backtrace follows.
    pub fn crash(self) -> Self {
        self.ending().body(Body::Backtrace)
    }

    pub fn weight(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }

    pub fn informs(self) -> Self {
        Self { only_informs: true, ..self }
    }

    pub fn speaker(self, speaker: Speaker) -> Self {
        Self { speaker, ..self }
    }

    pub fn by(self, voice: Voice) -> Self {
        Self { voice, ..self }
    }

    /// The message leaves no doubt about the cause.
    pub fn sure(self) -> Self {
        Self { confidence: Confidence::Confirmed, ..self }
    }

    /// The message is often printed about a process that was only a victim, or gives no reason.
    pub fn unsure(self) -> Self {
        Self { confidence: Confidence::Possible, ..self }
    }

    pub fn signal(self, signal: i32) -> Self {
        Self { signal: Some(signal), ..self }
    }

    pub fn detail(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    /// The summary, in which `{who}` is the process, `{host}` its host and `{what}` a part of the message.
    /// For a peer's message that names no cause it is instead the plural to count them by.
    pub fn says(self, says: impl Into<Cow<'static, str>>) -> Self {
        Self { says: Some(says.into()), ..self }
    }

    pub fn advice(self, advice: impl Into<Cow<'static, str>>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// Only an administrator can mend it.
    pub fn admin(self) -> Self {
        Self { owner: Owner::Admin, ..self }
    }

    pub fn body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    pub fn judge(self, judge: fn(&str, &mut Finding)) -> Self {
        Self { judge: Some(judge), ..self }
    }

    pub fn labelled(self) -> Self {
        Self { labelled: true, ..self }
    }

    /// A line that also matches this expression is not the message.
    pub fn unless(self, excuse: &'static str) -> Self {
        Self { excuse, ..self }
    }

    /// How many bytes past its key the match can end.
    pub fn reach(self, bytes: usize) -> Self {
        Self { reach: Some(bytes), ..self }
    }

    pub fn mpi(self, library: &'static str) -> Self {
        Self { mpi: Some(library), ..self }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.split('|')
    }

    /// The match that overlaps `text[key]` and starts at or after `from`.
    pub fn find(&self, text: &[u8], key: Range<usize>, from: usize) -> Option<(Range<usize>, Fields)> {
        if key.start < from {
            return None;
        } else if self.source.is_empty() {
            return Some((key, Fields::default()));
        }
        let expression = self.compiled.get_or_init(|| Expression::new(&self.source).ok()).as_ref()?;
        let after = self.reach.unwrap_or(if self.source.contains("{gap}") { AFTER_WITH_GAP } else { AFTER });
        let window = from.max(key.start.saturating_sub(BEFORE))..text.len().min(key.end + after);
        let span = expression.spans(text, window).find(|span| span.end > key.start)?;
        expression.read(text, Some(span).filter(|span| span.start < key.end)?)
    }

    pub fn is_excused(&self, line: &[u8]) -> bool {
        let excuse = || self.compiled_excuse.get_or_init(|| Expression::built_in(self.excuse));
        !self.excuse.is_empty() && excuse().spans(line, 0..line.len()).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::scan::{MAX_KEY, MIN_KEY};

    #[test]
    fn every_row_compiles_has_keys_that_the_sieve_takes_and_a_name_of_its_own() {
        let mut names = HashSet::new();
        for pattern in crate::patterns::built_in() {
            let name = &pattern.name;
            assert!(names.insert(name), "{name} is used twice");
            for source in [&pattern.source, pattern.excuse] {
                Expression::new(source).unwrap_or_else(|error| panic!("{name}: {error}"));
            }
            for key in pattern.keys() {
                assert!((MIN_KEY..=MAX_KEY).contains(&key.len()) && !key.contains("  "), "{name}: {key:?}");
                let is_shortened = ["----", "====", "****", "####"].iter().any(|rule| key.contains(rule));
                assert!(!is_shortened, "{name}: a page cuts the rule in {key:?} to three");
            }
        }
    }
}
