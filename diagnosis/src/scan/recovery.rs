//! Signs that a program got over its last error, for output whose exit status is not known.
//!
//! A closing "done" is none: job scripts print that whatever happened.

use std::ops::Range;
use std::sync::LazyLock;

use firstfault_record::{Finding, Weight};

use super::normalise::{Line, Normalised};
use super::reason;
use super::template::template;
use crate::patterns::Expression;

/// How many lines after an error are read.
const LINES: usize = 40;

static RECOVERS: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"(?:^|[.,;:!(\]-] ?|\b(?:will|and|so) )(?:retrying|(?:will )?retry (?:with|in|\d)|trying again|fall(?:ing)? back|resubmitt",
        r"|continuing|carrying on|skipping|ignoring|(?:reducing|halving) (?:the )?(?:batch|step|time))|\btask resubmitted",
    ))
});

static STEP: LazyLock<Expression> =
    LazyLock::new(|| Expression::built_in(r"\b(?:step|iter(?:ation)?|epoch|cycle|batch)\W{1,3}\d"));

/// The line that shows the program going on after the error at `text[error]`, with its number and offset counted
/// from the log's start. Progress shows it only after an exception: other errors overtake buffered output.
pub fn find(log: &Normalised, error: Range<usize>, is_exception: bool) -> Option<Finding> {
    let last = log.line(error.end.saturating_sub(2).max(error.start))?;
    let is_own = |line: &&Line| {
        (line.prefix.rank.is_none() || line.prefix.rank == last.prefix.rank)
            && line.quote_depth == 0
            && !line.in_help
            && !reason::is_noise(log.text_of(line))
    };
    let after: Vec<&Line> = log.lines_after(last.start).iter().take(LINES).filter(is_own).collect();
    let says_so = [last]
        .into_iter()
        .chain(after.iter().copied().take(3))
        .find(|line| RECOVERS.is_in(log.text_of(line)));
    let advances = || {
        let steps: Vec<&Line> = after.iter().copied().filter(|line| STEP.is_in(log.text_of(line))).collect();
        let differ_in_numbers = |a: &[u8], b: &[u8]| a != b && template(a) == template(b);
        steps
            .windows(2)
            .find(|pair| differ_in_numbers(log.text_of(pair[0]), log.text_of(pair[1])))
            .map(|pair| pair[1])
    };
    let line = says_so.or_else(|| is_exception.then(advances).flatten())?;
    Some(Finding {
        pattern: "program.recovered".into(),
        weight: Weight::Success,
        line: line.number,
        offset: log.raw_place(line.end) as u64,
        text: reason::tidy(log.text_of(line)),
        ..Finding::default()
    })
}
