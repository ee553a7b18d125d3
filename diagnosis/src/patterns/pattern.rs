//! One row of a pattern table.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use firstfault_record::{
    Cause, Confidence, Detail, Finding, Owner, Scheduler, Speaker, Voice, Weight, Wording,
};

use super::expression::{Expression, Fields};
use super::topic::Topics;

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
    /// The reason: the rest of the line or else the next, and the lines that plainly continue it.
    Message,
    /// The reason: all up to a blank line or a rule.
    Paragraph,
    /// MPICH's, whose innermost line is the reason.
    ErrorStack,
    Backtrace,
    /// Python's, which ends in the exception.
    Traceback,
    /// What Python's faulthandler prints.
    PythonStack,
    JavaStack,
    JuliaStack,
}

impl Body {
    /// Whether the words that follow a message can make it another, with no key of their own.
    pub fn holds_the_reason(self) -> bool {
        matches!(self, Self::Message | Self::Paragraph | Self::Traceback | Self::JavaStack)
    }
}

/// A message, and what it means. [`Finding`] describes the fields that it shares.
#[derive(Default)]
pub struct Pattern {
    pub name: Cow<'static, str>,
    /// Words that the message always holds, with `|` between alternatives. They match in any
    /// case, unless they are all capitals.
    keys: Cow<'static, str>,
    /// Must match across a key. If it is empty, a key is enough.
    regex: Cow<'static, str>,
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
    /// What its reason can be about.
    pub topics: Option<&'static Topics>,
    /// It yields to a row that knows the same words better.
    pub fallback: bool,
    /// Sharpens the finding from the text that starts at the match, where a pattern cannot.
    pub judge: Option<fn(&str, &mut Finding)>,
    /// It comes from a rank's own shell, so a rank label in front of it names its subject.
    pub labelled: bool,
    /// It only shows the MPI library, the scheduler or the job's id, and leaves no finding.
    pub only_informs: bool,
    pub mpi: Option<&'static str>,
    pub scheduler: Option<Scheduler>,
    #[cfg(test)]
    pub samples: Vec<&'static str>,
    #[cfg(test)]
    pub counter_samples: Vec<&'static str>,
    excuse: &'static str,
    reach: Option<usize>,
    compiled: OnceLock<Option<Expression>>,
    compiled_excuse: OnceLock<Expression>,
}

/// Starts a row. Unless it says otherwise, the process itself speaks, in a format of its own, and is
/// `likely` right.
pub fn row(name: impl Into<Cow<'static, str>>, keys: impl Into<Cow<'static, str>>) -> Pattern {
    Pattern { name: name.into(), keys: keys.into(), confidence: Confidence::Likely, ..Pattern::default() }
}

impl Pattern {
    pub fn regex(self, regex: impl Into<Cow<'static, str>>) -> Self {
        Self { regex: regex.into(), ..self }
    }

    /// A line that a test expects the row to match.
    #[cfg_attr(not(test), allow(unused_mut))]
    pub fn matches(mut self, _sample: &'static str) -> Self {
        #[cfg(test)]
        self.samples.push(_sample);
        self
    }

    /// A line that holds one of its keys, and that a test expects the row not to match.
    #[cfg_attr(not(test), allow(unused_mut))]
    pub fn rejects(mut self, _sample: &'static str) -> Self {
        #[cfg(test)]
        self.counter_samples.push(_sample);
        self
    }

    /// Any program or person can write these words, so they confirm nothing.
    pub fn prose(self) -> Self {
        Self { wording: Wording::Prose, ..self }
    }

    /// It knows only the shape of an error.
    pub fn shape(self) -> Self {
        Self { wording: Wording::Shape, ..self.fallback() }
    }

    pub fn fallback(self) -> Self {
        Self { fallback: true, ..self }
    }

    pub fn topics(self, topics: &'static Topics) -> Self {
        Self { topics: Some(topics), ..self }
    }

    /// It shows no failure, but points to this cause if there is one.
    pub fn context(self, cause: Cause) -> Self {
        Self { weight: Weight::Context, cause: Some(cause), ..self }
    }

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

    /// The summary, in which `{who}` is the process, `{host}` its host, and `{what}` and `{reason}`
    /// parts of the message.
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

    /// How many bytes from its key the match can end, and start if that is further than usual.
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
        } else if self.regex.is_empty() {
            return Some((key, Fields::default()));
        }
        let expression = self.compiled.get_or_init(|| Expression::new(&self.regex).ok()).as_ref()?;
        let after = self.reach.unwrap_or(if self.regex.contains("{gap}") { AFTER_WITH_GAP } else { AFTER });
        let before = self.reach.map_or(BEFORE, |reach| reach.max(BEFORE));
        let window = from.max(key.start.saturating_sub(before))..text.len().min(key.end + after);
        let span = expression.spans(text, window).find(|span| span.end > key.start)?;
        expression.read(text, Some(span).filter(|span| span.start < key.end)?)
    }

    pub fn is_excused(&self, line: &[u8]) -> bool {
        let excuse = || self.compiled_excuse.get_or_init(|| Expression::built_in(self.excuse));
        !self.excuse.is_empty() && excuse().is_in(line)
    }

    #[cfg(test)]
    pub fn compile(&self) -> Result<(), regex::Error> {
        Expression::new(&self.regex).and(Expression::new(self.excuse)).map(drop)
    }
}
