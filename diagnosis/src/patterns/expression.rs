//! Regular expressions with placeholders such as `{rank}`, and the fields that they fill.
//!
//! An expression ignores case, and each of its spaces also matches a line break. `.` stops at a line
//! break and `{gap}` does not.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use crate::signals;

/// The most memory that one compiled expression may take.
const SIZE_LIMIT: usize = 1 << 20;
const MAX_FIELD: usize = 512;

const PLACEHOLDERS: &[(&str, &str)] = &[
    ("{gap}", r"(?s:.*?)"),
    ("{rank}", r"(?P<rank>\d+)"),
    ("{ranks}", r"(?P<ranks>\d[\d,-]*)"),
    ("{host}", r"(?P<host>[[:alnum:]][\w.-]*)"),
    ("{hosts}", r"(?P<hosts>[a-z0-9][\w.,\[\]-]*)"),
    ("{pid}", r"(?P<pid>\d+)"),
    ("{signal}", r"(?P<signal>\d+|[a-z]+\d?\b)"),
    ("{signal_words}", SIGNAL_WORDS),
    ("{exit}", r"(?P<exit>-?\d+)"),
    ("{peer_rank}", r"(?P<peer_rank>\d+)"),
    ("{peer_host}", r"(?P<peer_host>[a-z0-9][\w.-]*)"),
    ("{job}", r"(?P<job>\d+)"),
    ("{version}", r"(?P<version>\d+(?:\.\d+)+)"),
    ("{what}", r"(?P<what>[^\n]+)"),
    ("{reason}", r"(?P<reason>[^\n]+)"),
    ("{word}", r"(?P<what>[^\s:,'\x22]+)"),
    ("{module}", r"(?P<module>[\w./+-]+)"),
    ("{function}", r"(?P<function>[\w.$:]+)"),
    ("{offset}", r"(?P<offset>0x[0-9a-f]+)"),
    ("{file}", r"(?P<file>[\w./+-]+)"),
    ("{line}", r"(?P<line>\d+)"),
    ("{number}", r"(?P<number>\d+)"),
];

/// Signals as `strsignal` and shells describe them.
const SIGNAL_WORDS: &str = "(?P<signal>Segmentation fault|Memory fault|Bus error|Illegal instruction|Floating[- ]point exception\
    |Floating exception|IOT|Abort(?:ed)?|Killed|Terminated|Interrupt|Hangup|Quit|Trace/breakpoint trap|Broken pipe\
    |Alarm clock|CPU time limit exceeded|File size limit exceeded|User defined signal [12]|Bad system call)";

/// What a match says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub rank: Option<u32>,
    pub ranks: Option<String>,
    pub host: Option<String>,
    pub hosts: Option<String>,
    pub pid: Option<u32>,
    pub signal: Option<i32>,
    pub exit_code: Option<i32>,
    pub peer_rank: Option<u32>,
    pub peer_host: Option<String>,
    pub job: Option<String>,
    pub version: Option<String>,
    /// The part that a pattern's `says` repeats.
    pub what: Option<String>,
    /// The words that say why, with their line breaks, and where they start.
    pub reason: Option<(usize, String)>,
    pub module: Option<String>,
    pub function: Option<String>,
    pub offset: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// A frame's number.
    pub number: Option<u32>,
}

pub struct Expression(Regex);

impl Expression {
    pub fn new(source: &str) -> Result<Self, regex::Error> {
        let filled =
            PLACEHOLDERS.iter().fold(source.to_owned(), |text, (name, group)| text.replace(name, group));
        // A field can be named in each of several alternatives, but a group's name only once.
        let mut parts = filled.split("(?P<");
        let head = parts.next().unwrap_or_default().to_owned();
        let numbered =
            parts.enumerate().fold(head, |text, (number, part)| format!("{text}(?P<_{number}.{part}"));
        let mut builder = RegexBuilder::new(&numbered.replace(' ', r"\s"));
        builder.unicode(false).case_insensitive(true).multi_line(true).size_limit(SIZE_LIMIT);
        builder.build().map(Self)
    }

    /// An expression of this crate's own, which a test has compiled.
    pub fn built_in(source: &str) -> Self {
        Self::new(source).unwrap_or_else(|error| panic!("a built-in expression is malformed: {error}"))
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }

    /// Every match within `text[range]`.
    pub fn spans<'a>(
        &'a self,
        text: &'a [u8],
        range: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let (text, mut from) = (&text[..range.end], range.start);
        std::iter::from_fn(move || {
            let found = (from < text.len()).then(|| self.0.find_at(text, from)).flatten()?;
            from = found.end().max(found.start() + 1);
            Some(found.range())
        })
    }

    /// The fields of a match that [`Expression::spans`] gave.
    pub fn read(&self, text: &[u8], span: Range<usize>) -> Option<(Range<usize>, Fields)> {
        // One byte more lets `$` and `\b` see what they saw before.
        let groups = self.0.captures_at(&text[..text.len().min(span.end + 1)], span.start)?;
        let mut fields = Fields::default();
        for (name, group) in self.0.capture_names().zip(groups.iter()) {
            if let (Some((_, field)), Some(group)) = (name.and_then(|name| name.split_once('.')), group) {
                let bytes = &group.as_bytes()[..group.len().min(MAX_FIELD)];
                let value = String::from_utf8_lossy(bytes);
                match field {
                    "reason" => fields.reason = Some((group.start(), value.into_owned())),
                    _ => fields.set(field, &value.replace('\n', " ")),
                }
            }
        }
        Some((span, fields))
    }
}

impl Fields {
    fn set(&mut self, field: &str, value: &str) {
        let text = || Some(value.to_owned());
        let host = || Some(value.trim_end_matches(['.', '-']).to_owned()).filter(|host| host.len() < 256);
        match field {
            "rank" => self.rank = value.parse().ok(),
            "ranks" if value.contains([',', '-']) => self.ranks = text(),
            "ranks" => self.rank = value.parse().ok(),
            "host" => self.host = host(),
            "hosts" => self.hosts = text(),
            // Cray numbers its nodes, and names them after the number.
            "nid" => self.host = value.parse::<u32>().ok().map(|number| format!("nid{number:05}")),
            // Open MPI prints 0 for a pid that it does not know.
            "pid" => self.pid = value.parse().ok().filter(|&pid| pid != 0),
            "signal" => self.signal = signals::parse(value),
            "exit" => self.exit_code = value.parse().ok(),
            // Hydra prints a raw wait status in some versions and an exit code in others.
            "status" => match value.parse::<i32>() {
                Ok(signal @ (2 | 4 | 6..=9 | 11 | 15)) => self.signal = Some(signal),
                Ok(status @ 256..) if status % 256 == 0 => self.exit_code = Some(status / 256),
                other => self.exit_code = other.ok(),
            },
            "peer_rank" => self.peer_rank = value.parse().ok(),
            "peer_host" => self.peer_host = host(),
            "job" => self.job = text(),
            "version" => self.version = text(),
            "what" => self.what = text(),
            "module" => self.module = text(),
            "function" => self.function = text(),
            "offset" => self.offset = text(),
            "file" => self.file = text(),
            "line" => self.line = value.parse().ok(),
            "number" => self.number = value.parse().ok(),
            _ => {}
        }
    }
}
