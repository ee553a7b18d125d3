//! The last thing that a program said before it ended, for programs whose errors have no mark at all.

use std::sync::LazyLock;

use firstfault_record::{Cause, Finding, Wording};

use super::normalise::{Line, Normalised};
use super::template::template;
use super::{reason, tag};
use crate::patterns::{Expression, topic};

/// How many of the program's lines are weighed. Other ranks print on while one fails.
const LINES: usize = 12;

static COMPLAINS: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"\b(?:fail\w*|can ?not|can't|could ?n.t|unable|invalid|not|no|missing|unknown|illegal|unexpected|bad",
        r"|wrong|must|too|exceed\w*|nans?|negative|mismatch\w*|denied|lost|corrupt\w*|inconsistent|incorrect",
        r"|insufficient|out of|fatal|abort\w*|giving up|stopping|diverged|unstable|singular|empty|usage)\b",
        r"|\berror\b\W*[a-z]",
    ))
});

/// What Hydra, backtraces and job reports put at the start of a line.
static NOT_THE_PROGRAMS: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(
        r#"^(?:= |#\d|\[[\w.-]+\]?[:\[]|File "|Sender: |Subject: |warn)|\b0x[0-9a-f]{6}|\bwarning\b"#,
    )
});

/// The line that most looks like a reason, with its number and offset counted from the log's start. It lies
/// between `from` and the end of `taken`, which marks the bytes of other messages. With a `rank`, lines that
/// are labelled as another's are passed over.
pub fn find(log: &Normalised, from: usize, taken: &[bool], rank: Option<u32>) -> Option<Finding> {
    let range = from..taken.len();
    let fits = |line: &&Line| {
        let text = log.text_of(line);
        line.end <= range.end
            && !line.in_help
            && !taken[line.start..line.end].contains(&true)
            && rank.zip(line.prefix.rank).is_none_or(|(wanted, own)| wanted == own)
            && text.len() <= 2 * reason::MAX_REASON
            && text.iter().any(u8::is_ascii_alphabetic)
            && !reason::is_noise(text)
            && !NOT_THE_PROGRAMS.is_in(text)
    };
    let recent = log.lines_through(range.end).iter().rev().take(200);
    let lines: Vec<&Line> =
        recent.take_while(|line| line.start >= range.start).filter(fits).take(LINES).collect();
    let templates: Vec<u64> = lines.iter().map(|line| template(log.text_of(line))).collect();
    let complaint =
        lines.iter().position(|line| COMPLAINS.is_in(log.text_of(line)) && is_sentence(log.text_of(line), 2));
    // A line whose like came before with other numbers is progress.
    let is_progress = |at: usize| {
        let text = log.text_of(lines[at]);
        (0..lines.len()).any(|other| templates[other] == templates[at] && log.text_of(lines[other]) != text)
    };
    let line = match complaint {
        Some(at) => lines[at],
        None => *lines.first().filter(|line| !is_progress(0) && is_sentence(log.text_of(line), 3))?,
    };
    let words = reason::tidy(log.text_of(line));
    let (start, end) = (log.raw_place(line.start), log.raw_place(line.end));
    let mentioned = tag::mentioned(log, line.start);
    let mut finding = Finding {
        pattern: "program.last_line".into(),
        cause: Cause::ApplicationError,
        wording: Wording::LastLine,
        rank: line.prefix.rank.or(mentioned.rank),
        host: line.prefix.host.clone().or(mentioned.host),
        line: line.number,
        offset: start as u64,
        length: (end - start) as u32,
        text: words.clone(),
        ..Finding::default()
    };
    if let Some(topic) = complaint.and_then(|_| topic::GENERAL.iter().find(|topic| topic.fits(&words))) {
        topic.apply(&mut finding);
    }
    Some(Finding { reason: Some(words), ..finding })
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
