//! Lifts a program's reason for stopping out of the lines, the box and the noise around it.

use std::ops::Range;
use std::sync::LazyLock;

use super::normalise::{Line, Normalised};
use super::template::template;
use crate::escape;
use crate::patterns::Expression;

pub const MAX_REASON: usize = 400;
const MAX_LINES: usize = 16;
/// How much of MPICH's error stack is read.
pub const ERROR_STACK: usize = 1400;

/// Where a reason has ended: at a launcher's or a runtime's words, a backtrace, or standing advice.
static NOISE: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"(?-i)MPI_ABORT was invoked|Abort\(\d+\) on node|application called MPI_Abort|Primary job ",
        r"|\b(?:srun|slurmstepd|salloc|forrtl|firstfault)(?:-[\w.-]+)?: |\b(?:mpirun|mpiexec|prterun) (?:noticed|detected|has|was)|^(?:mpirun|prterun): (?:Forwarding|killing|abort)",
        r"|\[[\w.-]+:\d+\] |\[(?:mpiexec|proxy[\d:]*)@|= BAD TERMINATION|^STOP \d+$|^ERROR STOP$|\*\*\* (?:JOB|STEP) \d",
        r"|Error termination\.|Backtrace|Stacktrace:|Stack trace|Traceback \(most|#\d+ 0x|^Image PC|^at \S+\(|^note: run with",
        r"|Last (?:command|input line): |stopping \.\.\.|^From (?:function|\S+::|\w+ \w+::)|FOAM (?:parallel run )?(?:exit|abort)ing",
        r"|For more information and tips|See https?://|Petsc (?:Release|Development)|^(?:real|user|sys) \d|\s(?:---|%%%|===)",
    ))
});

static STACK_LINE: LazyLock<Expression> =
    LazyLock::new(|| Expression::built_in(r"\w+\(\d+\)\.*:\x20(?P<reason>[a-z].*)"));

/// A reason, and the text that it was read from.
#[derive(Default)]
pub struct Reason {
    pub words: String,
    /// The part of it that is not on the message's own line.
    pub continuation: String,
    pub end: usize,
}

pub fn is_noise(line: &[u8]) -> bool {
    NOISE.spans(line, 0..line.len()).next().is_some_and(|noise| noise.start == 0)
}

/// The words of `text` on one line, up to the first noise, without the box around them.
pub fn tidy(text: &[u8]) -> String {
    let text = &text[..text.len().min(4 * MAX_REASON)];
    let end = NOISE.spans(text, 0..text.len()).map(|noise| noise.start).find(|&start| start > 0);
    let text = String::from_utf8_lossy(&text[..end.unwrap_or(text.len())]);
    let lines: Vec<&str> = text.lines().map(unboxed).filter(|line| !line.is_empty()).collect();
    escape::clip(&lines.join(" "), MAX_REASON).into_owned()
}

pub fn unboxed(line: &str) -> &str {
    // CP2K draws a figure, whose head is an O.
    let is_drawn = |word: &str| word != "O" && word.chars().all(|c| r"*|#%/\_?!+=-~^<>:O".contains(c));
    let mut line = line.trim().trim_start_matches("PETSC ERROR:").trim_start();
    while let Some((_, rest)) = line.split_once(' ').filter(|(first, _)| is_drawn(first)) {
        line = rest;
    }
    while let Some((rest, _)) = line.rsplit_once(' ').filter(|(_, last)| *last != ":" && is_drawn(last)) {
        line = rest;
    }
    if is_drawn(line) { "" } else { line }
}

/// The reason that starts at `text[from]`, or on the next line if nothing more is on that one. It ends with
/// its paragraph, or with its sentence if it is no `paragraph`.
pub fn starting_at(log: &Normalised, from: usize, paragraph: bool) -> Reason {
    // Here a line break belongs to the line before it.
    let Some(heading) = log.line(from.saturating_sub(1)) else { return Reason::default() };
    let from = from.max(heading.start);
    let rest = &log.text[from.min(heading.end)..heading.end];
    let rest = &rest[..rest.len().min(4 * MAX_REASON)];
    let mut reason = Reason { words: tidy(rest), continuation: String::new(), end: from + rest.len() };
    if NOISE.spans(rest, 0..rest.len()).any(|noise| noise.start > 0) && !reason.words.is_empty() {
        reason.end = from + reason.words.len().min(rest.len());
        return reason;
    }
    let mut previous = heading;
    for line in log.lines_after(heading.start).iter().take(MAX_LINES) {
        let (text, follows_blank) = (log.text_of(line), line.number > previous.number + 1);
        let before = std::mem::replace(&mut previous, line);
        if line.prefix.rank.is_some() && line.prefix.rank != heading.prefix.rank {
            continue;
        }
        let words = tidy(text);
        let is_open = reason.words.is_empty() || reason.words.ends_with(':');
        if is_noise(text) || line.in_help != heading.in_help || (is_rule(text) && !is_open) {
            break;
        } else if words.is_empty() {
            continue;
        }
        let belongs = match follows_blank {
            _ if is_open => true,
            // OpenFOAM sets the place in the input apart.
            true => paragraph && words.starts_with("file: "),
            false => paragraph || continues(log, heading, before, line),
        };
        if !belongs || reason.words.len() >= MAX_REASON {
            break;
        }
        for part in [&mut reason.words, &mut reason.continuation] {
            *part = escape::clip(format!("{part} {words}").trim_start(), MAX_REASON).into_owned();
        }
        reason.end = line.end.min(line.start + 4 * MAX_REASON);
    }
    reason
}

pub fn is_rule(line: &[u8]) -> bool {
    line.len() >= 3 && line.iter().all(|byte| byte.is_ascii_punctuation() && *byte == line[0])
}

fn continues(log: &Normalised, heading: &Line, before: &Line, line: &Line) -> bool {
    let earlier = log.text_of(before);
    let open_ends = [",", " the", " a", " of", " to", " in", " is", " and", " or", " for", " with", " not"];
    line.indent > heading.indent
        || log.was_wrapped(before, line)
        || open_ends.iter().any(|end| earlier.ends_with(end.as_bytes()))
        || are_one_message(log, before, line)
}

/// Two lines in one box, or one after the other under the same mark: `ERROR: this` and `ERROR: because`.
fn are_one_message(log: &Normalised, first: &Line, second: &Line) -> bool {
    let (a, b) = (log.text_of(first), log.text_of(second));
    let is_marked = |mark: &&str| {
        [a, b].iter().all(|line| {
            line.strip_prefix(mark.as_bytes()).is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"))
        })
    };
    let is_next = first.number + 1 == second.number && first.prefix.rank == second.prefix.rank;
    are_in_one_box(a, b)
        || (is_next && ["ERROR", "Error", "FATAL"].iter().any(is_marked) && template(a) != template(b))
}

fn are_in_one_box(a: &[u8], b: &[u8]) -> bool {
    let is_side = |byte: &u8| b"*|#!?".contains(byte);
    a.first().is_some_and(is_side) && a.first() == b.first() && !is_rule(a) && !is_rule(b)
}

/// Where the message that holds `text[at]` starts: with its line, or at the top of its box.
pub fn message_start(log: &Normalised, at: usize) -> usize {
    let [earlier @ .., line] = log.lines_through(at) else { return at };
    if at.saturating_sub(line.start) > 200 {
        return at;
    }
    let mut top = line;
    for above in earlier.iter().rev().take(6) {
        if !are_one_message(log, above, top) {
            break;
        }
        top = above;
    }
    top.start
}

/// The innermost line of the MPICH error stack in `text[range]`.
pub fn innermost(log: &Normalised, range: Range<usize>) -> Option<Reason> {
    let range = range.start..range.end.min(log.text.len());
    let next_stack = memchr::memmem::find(&log.text[range.clone()], b"Fatal error in ");
    let range = range.start..next_stack.map_or(range.end, |next| range.start + next);
    let (span, fields) = STACK_LINE.read(&log.text, STACK_LINE.spans(&log.text, range).last()?)?;
    let words = tidy(fields.reason?.1.as_bytes());
    Some(Reason { continuation: words.clone(), words, end: span.end })
}
