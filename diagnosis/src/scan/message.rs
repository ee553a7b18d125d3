//! Turns one match of a pattern into a finding.

use std::ops::Range;

use firstfault_record::{Cause, Confidence, Finding, Voice, Weight, hostlist};

use super::page::Page;
use super::{backtrace, tag, traceback};
use crate::patterns::{Body, Fields, Pattern};
use crate::{escape, signals};

/// How far past its start a message's backtrace is read.
pub const REACH: usize = 16 << 10;
const MAX_QUOTE: usize = 320;
const MAX_JUDGED: usize = 1500;

/// A message on a page.
pub struct Message<'a> {
    page: &'a Page,
    pattern: &'a Pattern,
    /// The match, and in a traceback all up to the exception.
    pub span: Range<usize>,
    pub fields: Fields,
    /// Where its key stands, or its exception.
    focus: usize,
    exception: Option<Range<usize>>,
}

impl<'a> Message<'a> {
    /// The pattern's match across the key at `key`, starting no earlier than `from`.
    pub fn find(page: &'a Page, pattern: &'a Pattern, key: Range<usize>, from: usize) -> Option<Self> {
        let (mut span, mut fields) = pattern.find(&page.text, key.clone(), from)?;
        let end = page.line_end(span.end.min(key.end + 200) - 1, 200);
        let line = |start: usize| &page.text[start.max(key.start.saturating_sub(200)).min(end)..end];
        if is_source_code(line(page.line(key.start)?.start))
            || pattern.is_excused(line(page.unwrapped_start(key.start)?))
        {
            return None;
        }
        let exception = (pattern.body == Body::Traceback)
            .then(|| traceback::read(page, span.end, REACH, false).exception)
            .flatten();
        if let Some(exception) = &exception {
            fields.what = Some(words(&page.text[exception.clone()]));
        }
        let focus = exception.as_ref().map_or(key.start, |exception| exception.start);
        span.end = exception.as_ref().map_or(span.end, |exception| exception.end);
        Some(Self { page, pattern, span, fields, focus, exception })
    }

    /// The finding, with its line and offset counted from the page's start, and no stack yet.
    pub fn finding(&self, stream_rank: Option<u32>) -> Finding {
        let (page, pattern, fields) = (self.page, self.pattern, &self.fields);
        let line = page.line(self.focus);

        // A launcher or a scheduler speaks of other processes than the one that its tag names.
        let signs_itself = matches!(pattern.voice, Voice::Process | Voice::Peer);
        let tag = signs_itself.then(|| tag::before(page, self.focus)).flatten();
        let quote = self.quote(tag.as_ref().map(|tag| tag.start));
        let signer = tag.map(|tag| tag.fields).unwrap_or_default();
        let margin = line.map(|line| line.margin.clone()).unwrap_or_default();
        let own_margin = signs_itself || pattern.voice == Voice::Kernel || pattern.labelled;
        let margin = if own_margin { margin } else { Default::default() };

        let margin_rank = stream_rank.filter(|_| signs_itself || pattern.labelled).or(margin.rank);
        let unsigned = signs_itself && fields.rank.or(signer.rank).or(margin_rank).is_none();
        let mentioned = if unsigned { tag::mentioned(page, self.focus) } else { Fields::default() };
        let rank = fields.rank.or(signer.rank).or(margin_rank).or(mentioned.rank);

        let body = match pattern.body {
            Body::Follows(length) => length,
            Body::Traceback => 500,
            Body::None | Body::Backtrace => 0,
        };
        let (start, end) = (page.raw_place(self.span.start), page.raw_place(self.span.end + body));
        let mut finding = Finding {
            pattern: pattern.name.to_string(),
            cause: pattern.cause.clone().unwrap_or_default(),
            detail: pattern.detail.clone(),
            voice: pattern.voice.clone(),
            weight: pattern.weight.clone(),
            wording: pattern.wording.clone(),
            speaker: pattern.speaker.clone(),
            confidence: pattern.confidence.clone(),
            says: self.says(),
            advice: pattern.advice.as_deref().map(str::to_owned),
            owner: pattern.owner.clone(),
            rank: rank.filter(|_| fields.ranks.is_none()),
            ranks: fields.ranks.clone(),
            host: fields.host.clone().or(signer.host).or(margin.host).or(mentioned.host),
            pid: fields.pid.or(signer.pid),
            signal: fields.signal.or(pattern.signal),
            exit_code: fields.exit_code,
            peer_rank: fields.peer_rank,
            peer_host: fields.peer_host.clone(),
            line: line.map_or(0, |line| line.number),
            offset: start as u64,
            length: end.saturating_sub(start) as u32,
            text: quote,
            ..Finding::default()
        };
        if let Some(hosts) =
            fields.hosts.as_deref().and_then(hostlist::expand).filter(|hosts| hosts.len() == 1)
        {
            finding.host = hosts.into_iter().next();
        }
        if pattern.cause.is_none() {
            read_status(&mut finding);
        }
        if let Some(judge) = pattern.judge {
            judge(
                &words(&page.text[self.span.start..page.text.len().min(self.span.end + MAX_JUDGED)]),
                &mut finding,
            );
        }
        if pattern.body == Body::Traceback && self.exception.is_none() {
            finding.confidence = Confidence::Possible;
        }
        finding
    }

    /// Adds the backtrace, which costs far more than the rest.
    pub fn add_stack(&self, finding: &mut Finding) {
        finding.stack = match self.pattern.body {
            Body::Traceback => traceback::read(self.page, self.span.start + 1, REACH, true).frames,
            Body::Backtrace => backtrace::read(self.page, self.span.start, REACH, finding.pid),
            Body::None | Body::Follows(_) => Vec::new(),
        };
    }

    /// The pattern's words, unless they need a part that this message lacks.
    fn says(&self) -> Option<String> {
        let says = self.pattern.says.as_deref()?;
        match &self.fields.what {
            Some(what) => Some(says.replace("{what}", &escape::clip(what.trim_end_matches(['.', ' ']), 140))),
            None => (!says.contains("{what}")).then(|| says.to_owned()),
        }
    }

    /// The message as evidence: whole lines where they are short, else from its tag to the next.
    fn quote(&self, tag: Option<usize>) -> String {
        let (page, span) = (self.page, &self.span);
        if let Some(exception) = &self.exception {
            return words(&page.text[exception.clone()]);
        }
        let line_start = page.line(span.start).map_or(0, |line| line.start);
        let run_together = page.line_end(line_start, 2 * MAX_QUOTE) == line_start + 2 * MAX_QUOTE;
        let start = match tag {
            Some(tag) if tag >= line_start => tag.min(span.start),
            _ if span.start.saturating_sub(line_start) < 160 && !run_together => line_start,
            _ => span.start,
        };
        let end = page.line_end(span.end.saturating_sub(1).max(start), 200);
        let rest = span.end.min(end)..end;
        let rule = memchr::memmem::find(&page.text[rest.clone()], b" ---").map(|rule| rest.start + rule);
        let end = tag::next(page, rest).into_iter().chain(rule).min().unwrap_or(end);
        let whole = words(&page.text[start..end]);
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

/// Scripts that are echoed or traced, and the source lines of a traceback, only mention failures.
fn is_source_code(line: &[u8]) -> bool {
    const STARTS: [&str; 8] = ["+ ", "++ ", "echo ", "grep ", "raise ", "except ", "print(", "if grep "];
    STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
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
    }
}
