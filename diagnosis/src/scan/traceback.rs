//! Reads a Python traceback: its frames, and the exception at its end.

use std::ops::Range;
use std::sync::LazyLock;

use firstfault_record::{CodeOwner, Frame};

use super::backtrace::MAX_FRAMES;
use super::normalise::Normalised;
use crate::patterns::{Expression, Fields};

pub static FRAME: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(r#"File "(?P<file>[^"]+)", line {line},? in (?P<function>[\w.<>]+)"#)
});

/// An exception's name starts a line, or has a colon and no `raise` or `except` before it.
static EXCEPTION: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"(?-i)^(?:[a-z_]\w*\.)+[A-Z]\w+: ",
        r"|(?:except |raise )?\b[\w.]*(?:Error|Exception|Interrupt|Exit|StopIteration)(?:: |:?$)",
        "|KeyboardInterrupt"
    ))
});

static NAME: LazyLock<Expression> =
    LazyLock::new(|| Expression::built_in(r"(?-i)^(?:(?:\w+\.)+\w+|[A-Z][a-z]+[A-Z]\w+)(?:: [^\d]|$)"));

static CHAINED: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(
        r"(?:another exception occurred|cause of the following exception):\W*Traceback|Original Traceback",
    )
});

pub struct Traceback {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The last exception's name and message. A traceback that was cut short has none.
    pub exception: Option<Range<usize>>,
}

/// The traceback whose heading ends at `text[from]`, followed through chained exceptions.
pub fn read(log: &Normalised, mut from: usize, reach: usize, with_frames: bool) -> Traceback {
    let limit = log.text.len().min(from + reach);
    let rank = |at: usize| log.line(at).and_then(|line| line.prefix.rank);
    let own_rank = rank(from.saturating_sub(1));
    let exception = loop {
        let name = EXCEPTION.spans(&log.text, from..limit).find(|span| {
            let is_source = [b"except ".as_slice(), b"raise "]
                .iter()
                .any(|word| log.text[span.start..].starts_with(word));
            !is_source
                && !is_quoted_source(log, span.start)
                && (own_rank.is_none() || rank(span.start) == own_rank)
        });
        let unusual = unusual_exception(log, from..name.as_ref().map_or(limit, |name| name.start), own_rank);
        let Some(name) = unusual.or(name) else { break None };
        let end = log.line_end(name.end, 300).min(limit);
        match CHAINED.spans(&log.text, name.end..limit.min(end + 200)).next() {
            Some(chain) => from = chain.end,
            None => break Some(name.start..end),
        }
    };
    let end = if with_frames { exception.as_ref().map_or(limit, |exception| exception.start) } else { from };
    let calls =
        FRAME.spans(&log.text, from..end).filter(|span| own_rank.is_none() || rank(span.start) == own_rank);
    let mut frames: Vec<Frame> = calls
        .filter_map(|span| FRAME.read(&log.text, span))
        .map(|(_, fields)| python_frame(fields))
        .collect();
    frames.reverse();
    frames.dedup();
    // The outermost frame shows which script it was.
    if frames.len() > MAX_FRAMES {
        frames.drain(MAX_FRAMES - 1..frames.len() - 1);
    }
    Traceback { frames, exception }
}

/// Whether `text[at]` is in the source code that stands, indented, under a frame.
fn is_quoted_source(log: &Normalised, at: usize) -> bool {
    let [.., frame, line] = log.lines_through(at) else { return false };
    line.indent > frame.indent && log.text_of(frame).starts_with(b"File \"")
}

/// An exception that is known only by its place: the first line that returns to the left after a frame.
fn unusual_exception(log: &Normalised, range: Range<usize>, rank: Option<u32>) -> Option<Range<usize>> {
    let own = log.lines_after(range.start).iter().filter(|line| line.prefix.rank == rank);
    let mut lines = own.take_while(|line| line.end <= range.end);
    let frame = lines.next().filter(|line| log.text_of(line).starts_with(b"File \""))?;
    let line = lines.find(|line| line.indent < frame.indent)?;
    let goes_on = lines.next().is_some_and(|next| next.indent >= frame.indent);
    (!goes_on && NAME.is_in(log.text_of(line))).then_some(line.start..line.end)
}

pub fn python_frame(fields: Fields) -> Frame {
    let is_installed =
        |file: &str| ["/lib/python", "-packages/", "<frozen "].iter().any(|part| file.contains(part));
    let installed = fields.file.as_deref().is_some_and(is_installed);
    let owner = if installed { CodeOwner::Library } else { CodeOwner::Application };
    Frame { function: fields.function, file: fields.file, line: fields.line, owner, ..Frame::default() }
}
