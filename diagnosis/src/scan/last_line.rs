//! The last thing that a program said before it ended, for programs whose errors have no mark at all.

use std::sync::LazyLock;

use firstfault_record::{Cause, Confidence, Finding, Wording};

use super::normalise::{Line, Normalised};
use super::template::template;
use super::{reason, tag};
use crate::patterns::{Expression, topic};

/// How many of the program's lines are weighed. Other ranks print on while one fails.
const LINES: usize = 12;
/// The most lines of a paragraph that is quoted whole, and the most bytes of one that is the reason.
const PARAGRAPH_LINES: usize = 5;
const PARAGRAPH_BYTES: usize = 160;

/// Words that a healthy run seldom prints.
static ALARMS: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"\b(?:fail\w*|can ?not|can't|could ?n.t|unable|invalid|missing|unknown|illegal|unexpected|undefined|bad",
        r"|unrecogni[sz]ed|unsupported|wrong|must|too (?:\w+)|exceed\w*|nans?|mismatch\w*|denied|corrupt\w*|inconsistent",
        r"|incorrect|insufficient|out of [a-z]|fatal|abort\w*|giving up|diverged|unstable|singular|no such|exception",
        r"|(?:not|n't) (?:found|exist|supported|converge|match|implemented|allowed|enough|valid|defined|divisible))\w*",
        r"|\berror\b\W*[a-z]|\b(?-i:ERROR)\b",
    ))
});

/// Words that a complaint has, and many other lines too.
static HINTS: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(
        r"\b(?:not|no|negative|lost|stopping|empty|usage|should|requires?|needs?|expected)\b|n't\b",
    )
});

/// What Hydra, tags, backtraces, job reports and warnings put at the start of a line, and lines that only say
/// that something ended or where to read on.
static SAYS_NOTHING: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r#"^(?:= |#\d|\[[\w.-]+(?::\d|:mpi|\]\[\[)|File "|Sender: |Subject: |warn)|\b0x[0-9a-f]{6}|\bwarning\b"#,
        r"|^\W*(?:now )?(?:calling |invoking )?(?:mpi_?)?(?:abort(?:ing|ed)?|exiting|quitting)(?: (?:now|the|job|run|program))*\W*$",
        r"|calling MPI_Abort|\b(?:exit|return) (?:code|status)\b|\b(?:job|run|step) (?:has )?failed\W*$",
        r"|for (?:more|further) (?:information|details)|\b(?:0|no) (?:fail|errors?\b)|(?:fail\w*|errors?|nans?(?: \w+)?) ?[:=] ?0\b",
    ))
});

/// The line that most looks like a reason, with its number and offset counted from the log's start. It lies
/// between `from` and the end of `taken`, which marks the bytes of other messages. With a `rank`, lines that
/// are labelled as another's are passed over.
///
/// It is `likely` if it complains, and otherwise only shows how far the program had come.
pub fn find(log: &Normalised, from: usize, taken: &[bool], rank: Option<u32>) -> Option<Finding> {
    let range = from..taken.len();
    let fits = |line: &Line| {
        let text = log.text_of(line);
        line.start >= range.start
            && line.end <= range.end
            && !line.in_help
            && !taken[line.start..line.end].contains(&true)
            && rank.zip(line.prefix.rank).is_none_or(|(wanted, own)| wanted == own)
            && text.len() <= 2 * reason::MAX_REASON
            && text.iter().any(u8::is_ascii_alphabetic)
            && !reason::is_noise(text)
            && !SAYS_NOTHING.is_in(text)
    };
    let recent = log.lines_through(range.end).iter().rev().take(200);
    let lines: Vec<&Line> =
        recent.take_while(|line| line.start >= range.start).filter(|line| fits(line)).take(LINES).collect();
    let templates: Vec<u64> = lines.iter().map(|line| template(log.text_of(line))).collect();
    // A line whose like came before with other numbers is progress, or the words of several ranks.
    let is_progress = |at: usize| {
        let text = log.text_of(lines[at]);
        (0..lines.len()).any(|other| templates[other] == templates[at] && log.text_of(lines[other]) != text)
    };
    let with = |words: &Expression| {
        lines.iter().position(|line| is_sentence(log.text_of(line), 2) && words.is_in(log.text_of(line)))
    };
    let alarm = with(&ALARMS);
    let complaint = alarm.or_else(|| with(&HINTS));
    let line = match complaint {
        Some(at) => lines[at],
        None => *lines.first().filter(|line| !is_progress(0) && is_sentence(log.text_of(line), 3))?,
    };
    let block = if complaint.is_some() { block(log, line, fits) } else { line.start..line.end };
    let text = reason::tidy(&log.text[block.clone()]);
    let words = if block.len() <= PARAGRAPH_BYTES {
        text.clone()
    } else {
        reason::tidy(&log.text[line.start..block.end])
    };
    let (start, end) = (log.raw_place(block.start), log.raw_place(block.end));
    let mentioned = tag::mentioned(log, line.start);
    let is_reason = alarm.is_some() || (complaint == Some(0) && !is_progress(0));
    let mut finding = Finding {
        pattern: "program.last_line".into(),
        cause: Cause::ApplicationError,
        wording: Wording::LastLine,
        confidence: if is_reason { Confidence::Likely } else { Confidence::Possible },
        rank: line.prefix.rank.or(mentioned.rank),
        host: line.prefix.host.clone().or(mentioned.host),
        line: log.line(block.start).map_or(line.number, |first| first.number),
        offset: start as u64,
        length: (end - start) as u32,
        text,
        ..Finding::default()
    };
    if let Some(topic) = complaint.and_then(|_| topic::GENERAL.iter().find(|topic| topic.fits(&words))) {
        topic.apply(&mut finding);
    }
    Some(Finding { reason: Some(words), ..finding })
}

/// The lines that make one message with `line`: its paragraph, if that is short and set apart by a rule or a
/// blank line, and otherwise those that plainly continue it.
fn block(log: &Normalised, line: &Line, fits: impl Fn(&Line) -> bool) -> std::ops::Range<usize> {
    let belongs = |other: &Line, distance: usize| {
        let is_like = template(log.text_of(other)) == template(log.text_of(line));
        other.number.abs_diff(line.number) == distance as u64 + 1
            && other.prefix.rank == line.prefix.rank
            && !is_like
            && is_sentence(log.text_of(other), 1)
            && fits(other)
    };
    let is_border = |other: &Line, distance: usize| {
        other.number.abs_diff(line.number) > distance as u64 + 1 || reason::is_rule(log.text_of(other))
    };
    let [earlier @ .., _] = log.lines_through(line.start) else { return line.start..line.end };
    let later = log.lines_after(line.start);
    let above =
        earlier.iter().rev().zip(0..PARAGRAPH_LINES).take_while(|(other, at)| belongs(other, *at)).count();
    let below = later.iter().zip(0..PARAGRAPH_LINES).take_while(|(other, at)| belongs(other, *at)).count();
    let opens = earlier.iter().nth_back(above).is_some_and(|other| is_border(other, above));
    let closes = later.get(below).is_none_or(|other| is_border(other, below) || !fits(other));
    if opens && closes && above + below < PARAGRAPH_LINES {
        let first = earlier[earlier.len() - above..].first().unwrap_or(line);
        return first.start..later[..below].last().unwrap_or(line).end;
    }
    let furthest = later[..below].last().unwrap_or(line).end;
    // A line in capitals is the heading of those below it.
    if closes && !log.text_of(line).iter().any(u8::is_ascii_lowercase) {
        return line.start..furthest;
    }
    line.start..reason::starting_at(log, line.start, false).end.clamp(line.end, furthest)
}

/// Whether a line has so many words, and more words than numbers.
fn is_sentence(line: &[u8], least: usize) -> bool {
    let count = |is_kind: fn(&u8) -> bool| {
        line.split(|&byte| byte == b' ')
            .filter(|word| word.iter().find(|byte| byte.is_ascii_alphanumeric()).is_some_and(is_kind))
            .count()
    };
    let words = count(u8::is_ascii_alphabetic);
    words >= least && words > count(u8::is_ascii_digit)
}
