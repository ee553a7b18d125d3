//! Turns one match of a pattern into a finding.

use std::ops::Range;

use firstfault_record::{Cause, Confidence, Finding, Voice, Weight, Wording, hostlist};

use super::normalise::Normalised;
use super::reason::{self, MAX_REASON, Reason};
use super::{backtrace, prose, runtime_stack, tag, traceback};
use crate::patterns::{Body, Fields, Pattern, topic};
use crate::{escape, signals};

/// How far past its start a message's backtrace is read.
pub const REACH: usize = 16 << 10;
const MAX_QUOTE: usize = 320;
const MAX_JUDGED: usize = 1500;
/// How far from its tag a message that gives its own rank can start.
const OWN_TAG_GAP: usize = 40;
/// The most of a reason that a summary repeats.
const MAX_SAID: usize = 140;

/// A match of a pattern.
pub struct Message<'a> {
    log: &'a Normalised,
    pub pattern: &'a Pattern,
    pub key: Range<usize>,
    /// The match, and in a traceback all up to the exception.
    pub span: Range<usize>,
    pub fields: Fields,
    /// Where its key stands, or its reason if that is on another line.
    focus: usize,
    reason: Option<Reason>,
    /// Its key is spelt otherwise than its system spells it, or somebody is telling of it.
    is_retold: bool,
}

impl<'a> Message<'a> {
    /// The pattern's match across the key `spelt` so at `key`, starting no earlier than `from`.
    pub fn find(
        log: &'a Normalised,
        pattern: &'a Pattern,
        spelt: &str,
        key: Range<usize>,
        from: usize,
    ) -> Option<Self> {
        let (span, fields) = pattern.find(&log.text, key.clone(), from)?;
        let end = log.line_end(span.end.min(key.end + 200) - 1, 200);
        let line = |start: usize| &log.text[start.max(key.start.saturating_sub(200)).min(end)..end];
        let before = log.line(span.start)?.start.max(span.start.saturating_sub(prose::REACH));
        let before = &log.text[before.min(span.start)..span.start];
        let is_mention = prose::is_mention(line(log.line(key.start)?.start)) || prose::supposes(before);
        // Open MPI's help texts have lines such as `Error: ...` too.
        let is_in_help = pattern.fallback
            && pattern.cause == Some(Cause::ApplicationError)
            && log.line(key.start)?.in_help;
        if (is_mention && pattern.weight != Weight::Quote)
            || is_in_help
            || pattern.is_excused(line(log.unwrapped_start(key.start)?))
        {
            return None;
        }
        let is_retold = pattern.confidence == Confidence::Confirmed
            && (prose::is_respelt(spelt, &log.text[key.clone()]) || prose::reports(before));
        let mut message = Self { log, pattern, focus: key.start, key, span, fields, reason: None, is_retold };
        message.reason = message.read_reason().filter(|reason| !reason.words.is_empty());
        Some(message)
    }

    fn read_reason(&mut self) -> Option<Reason> {
        let (log, span) = (self.log, self.span.clone());
        let captured =
            self.fields.reason.as_ref().map(|(start, words)| (*start, reason::tidy(words.as_bytes())));
        let is_on_earlier_line = |start: usize| log.line_end(start, REACH) < self.key.start;
        match (self.pattern.body, captured) {
            (Body::Traceback, _) => {
                let exception = traceback::read(log, span.end, REACH, false).exception?;
                (self.focus, self.span.end) = (exception.start, exception.end);
                Some(reason::starting_at(log, exception.start, false))
            }
            (Body::ErrorStack, _) => reason::innermost(log, span.end..span.end + reason::ERROR_STACK),
            (_, Some((start, words))) if is_on_earlier_line(start) => {
                self.focus = start;
                Some(Reason { words, end: span.end, ..Reason::default() })
            }
            (Body::Message, Some((start, _))) => {
                let top = reason::message_start(log, start);
                if self.pattern.fallback && is_on_earlier_line(top) {
                    self.focus = top;
                    return Some(reason::starting_at(log, top, false));
                }
                Some(reason::starting_at(log, start, false))
            }
            (Body::Message, None) if self.pattern.wording == Wording::Shape => {
                self.focus = reason::message_start(log, span.start);
                Some(reason::starting_at(log, self.focus, false))
            }
            (Body::Message | Body::Paragraph, None) => {
                Some(reason::starting_at(log, span.end, self.pattern.body == Body::Paragraph))
            }
            (Body::JavaStack, Some((_, words))) => {
                let cause = runtime_stack::java_root_cause(log, span.start);
                let continuation = cause.map(|cause| format!("caused by {cause}")).unwrap_or_default();
                let words =
                    escape::clip(format!("{words} {continuation}").trim_end(), MAX_REASON).into_owned();
                Some(Reason { words, continuation, end: span.end })
            }
            (_, captured) => captured.map(|(_, words)| Reason { words, end: span.end, ..Reason::default() }),
        }
    }

    /// The message with its reason, from the start of its line if that is near.
    pub fn extent(&self) -> Range<usize> {
        let line_start = self.log.line(self.span.start).map_or(0, |line| line.start);
        let end = self.reason.as_ref().map_or(0, |reason| reason.end);
        line_start.max(self.span.start.saturating_sub(40))..end.max(self.span.end)
    }

    /// Whether a table knows what failed here, so that vaguer readings of the same words can be left out.
    pub fn is_known(&self) -> bool {
        let Pattern { fallback, wording, weight, .. } = self.pattern;
        let states_failure = *wording == Wording::Format && matches!(weight, Weight::Fatal | Weight::Error);
        !fallback && (states_failure || self.reason.is_some())
    }

    /// What it is about, beyond its pattern.
    pub fn subject(&self) -> Option<&str> {
        self.reason.as_ref().map(|reason| reason.words.as_str()).or(self.fields.what.as_deref())
    }

    /// The finding, with its line and offset counted from the log's start, and no stack yet.
    pub fn finding(&self, stream_rank: Option<u32>) -> Finding {
        let (log, pattern, fields) = (self.log, self.pattern, &self.fields);
        // A launcher or a scheduler speaks of other processes than the one that its tag names.
        let signs_itself = matches!(pattern.voice, Voice::Process | Voice::Peer);
        let tag = signs_itself.then(|| tag::before(log, self.focus)).flatten();
        // Where lines have run together, a distant tag would join this message's rank to another's host and pid.
        let tag = tag.filter(|tag| fields.rank.is_none() || self.span.start <= tag.span.end + OWN_TAG_GAP);
        let body = match pattern.body {
            Body::Follows(length) => length,
            Body::ErrorStack => reason::ERROR_STACK,
            Body::Traceback => 500,
            Body::Message | Body::Paragraph => 300,
            _ => 0,
        };
        let end = (self.span.end + body).max(self.reason.as_ref().map_or(0, |reason| reason.end));
        let (start, end) = (log.raw_place(self.span.start), log.raw_place(end));
        let wording = if self.is_retold { Wording::Prose } else { pattern.wording.clone() };
        let most = if wording == Wording::Format { Confidence::Confirmed } else { Confidence::Likely };
        let mut finding = Finding {
            pattern: pattern.name.to_string(),
            cause: pattern.cause.clone().unwrap_or_default(),
            detail: pattern.detail.clone(),
            voice: pattern.voice.clone(),
            weight: pattern.weight.clone(),
            wording,
            speaker: pattern.speaker.clone(),
            confidence: pattern.confidence.clone().min(most),
            says: pattern.says.as_deref().and_then(|says| self.filled(says)),
            advice: pattern.advice.as_deref().and_then(|advice| self.filled(advice)),
            owner: pattern.owner.clone(),
            signal: fields.signal.or(pattern.signal),
            exit_code: fields.exit_code,
            peer_rank: fields.peer_rank,
            peer_host: fields.peer_host.clone(),
            line: log.line(self.focus).map_or(0, |line| line.number),
            offset: start as u64,
            length: end.saturating_sub(start) as u32,
            text: self.evidence(tag.as_ref().map(|tag| tag.span.start)),
            reason: self.reason.as_ref().map(|reason| reason.words.clone()),
            ..Finding::default()
        };
        self.name_process(&mut finding, tag.map(|tag| tag.fields).unwrap_or_default(), stream_rank);
        self.sharpen(&mut finding);
        finding
    }

    /// Takes the rank, host and pid from the message, else its tag, its stream, its label or its words.
    fn name_process(&self, finding: &mut Finding, signer: Fields, stream_rank: Option<u32>) {
        let (pattern, fields) = (self.pattern, &self.fields);
        let signs_itself = matches!(pattern.voice, Voice::Process | Voice::Peer);
        let is_own_line = signs_itself || pattern.voice == Voice::Kernel || pattern.labelled;
        let line = self.log.line(self.focus).filter(|_| is_own_line);
        let prefix = line.map(|line| line.prefix.clone()).unwrap_or_default();
        let rank = fields.rank.or(signer.rank).or(stream_rank.filter(|_| is_own_line)).or(prefix.rank);
        let is_unsigned = signs_itself && rank.is_none();
        let mentioned = if is_unsigned { tag::mentioned(self.log, self.focus) } else { Fields::default() };
        let listed = fields.hosts.as_deref().and_then(hostlist::expand).filter(|hosts| hosts.len() == 1);
        finding.rank = rank.or(mentioned.rank).filter(|_| fields.ranks.is_none());
        finding.ranks.clone_from(&fields.ranks);
        finding.pid = fields.pid.or(signer.pid);
        let host = listed.and_then(|hosts| hosts.into_iter().next()).or_else(|| fields.host.clone());
        finding.host = host.or(signer.host).or(prefix.host).or(mentioned.host);
    }

    /// Lets the status, the pattern's judge and the reason say more than the pattern alone can.
    fn sharpen(&self, finding: &mut Finding) {
        let (text, pattern) = (&self.log.text, self.pattern);
        if pattern.cause.is_none() {
            read_status(finding);
        }
        if let Some(judge) = pattern.judge {
            judge(&words(&text[self.span.start..text.len().min(self.span.end + MAX_JUDGED)]), finding);
        }
        let Some(reason) = &self.reason else {
            // A traceback that was cut short.
            if pattern.body == Body::Traceback {
                finding.confidence = Confidence::Possible;
            }
            return;
        };
        let is_open =
            matches!(finding.cause, Cause::ApplicationError | Cause::Abort) && finding.detail.is_none();
        let topics = pattern.topics.into_iter().chain(is_open.then_some(&topic::GENERAL));
        if let Some(topic) = topics.flat_map(|topics| topics.iter()).find(|topic| topic.fits(&reason.words)) {
            topic.apply(finding);
        }
    }

    /// Adds the backtrace, which costs far more than the rest.
    pub fn add_stack(&self, finding: &mut Finding) {
        let (log, start) = (self.log, self.span.start);
        finding.stack = match self.pattern.body {
            Body::Traceback => traceback::read(log, start + 1, REACH, true).frames,
            Body::Backtrace => backtrace::read(log, start, REACH, finding.pid),
            Body::PythonStack => runtime_stack::python(log, start, REACH),
            Body::JavaStack => runtime_stack::java(log, start, REACH),
            Body::JuliaStack => runtime_stack::julia(log, start, REACH),
            _ => Vec::new(),
        };
    }

    /// A pattern's words with this message's parts filled in, unless they need one that it lacks.
    fn filled(&self, words: &str) -> Option<String> {
        let reason = self.reason.as_ref().map(|reason| reason.words.as_str());
        let words = if reason.is_none() { words.trim_end_matches(": {reason}") } else { words };
        let parts = [("{what}", self.fields.what.as_deref()), ("{reason}", reason)];
        parts.into_iter().filter(|(name, _)| words.contains(name)).try_fold(
            words.to_owned(),
            |words, (name, part)| {
                Some(words.replacen(name, &escape::clip(part?.trim_end_matches(['.', ' ']), MAX_SAID), 1))
            },
        )
    }

    /// The message on one line, with its reason.
    fn evidence(&self, tag: Option<usize>) -> String {
        match &self.reason {
            Some(reason) if self.focus != self.key.start => reason.words.clone(),
            Some(reason) if !reason.continuation.is_empty() => {
                format!("{} {}", reason::unboxed(&self.quote(tag)), reason.continuation)
            }
            _ => self.quote(tag),
        }
    }

    /// Whole lines where they are short, else from its tag to the next.
    fn quote(&self, tag: Option<usize>) -> String {
        let (log, span) = (self.log, &self.span);
        let line_start = log.line(span.start).map_or(0, |line| line.start);
        let run_together = log.line_end(line_start, 2 * MAX_QUOTE) == line_start + 2 * MAX_QUOTE;
        let start = match tag {
            Some(tag) if tag >= line_start => tag.min(span.start),
            _ if span.start.saturating_sub(line_start) < 160 && !run_together => line_start,
            _ => span.start,
        };
        let end = log.line_end(span.end.saturating_sub(1).max(start), 200);
        let rest = span.end.min(end)..end;
        let rule = memchr::memmem::find(&log.text[rest.clone()], b" ---").map(|rule| rest.start + rule);
        let end = tag::next(log, rest).into_iter().chain(rule).min().unwrap_or(end);
        let whole = words(&log.text[start..end]);
        let length = whole.chars().count();
        if length <= MAX_QUOTE {
            return whole;
        }
        // A long help text has its subject at the start and its particulars at the end.
        let tail: String = whole.chars().skip(length - MAX_QUOTE / 3).collect();
        format!("{} {tail}", escape::clip(&whole, MAX_QUOTE / 2))
    }
}

fn words(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace('\n', " ").trim().to_owned()
}

/// Gives a message that only says how a process ended the cause that this end shows.
fn read_status(finding: &mut Finding) {
    if let Some(signal) = finding.signal {
        finding.cause = signals::cause(signal);
        // A process that reports a request to terminate is being stopped by someone.
        if finding.voice == Voice::Process && finding.cause == Cause::Killed {
            finding.weight = Weight::Teardown;
        }
    } else if let Some(code) = finding.exit_code.filter(|&code| code != 0) {
        (finding.cause, finding.signal) = signals::behind_exit_code(code);
        finding.confidence = finding.confidence.clone().min(Confidence::Likely);
    } else if finding.exit_code.is_some() {
        finding.weight = Weight::Context;
    } else {
        // The word after "signal" was none.
        finding.confidence = finding.confidence.clone().min(Confidence::Likely);
    }
}
