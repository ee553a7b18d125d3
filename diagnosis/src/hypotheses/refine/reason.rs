//! The line that an expert would point at, when the failure itself says only that a process ended.

use firstfault_record::{Cause, Confidence, Detail, Finding, Origin, Voice, Weight, Wording, hostlist};

use crate::facts::log::{Log, end, holds, is_command_end, precedes};
use crate::hypotheses::hypothesis::{Basis, Event, Hypothesis, Tier, is_vague};
use crate::hypotheses::output::claim::specificity;
use crate::ranks::RankSet;
use crate::signals;
use crate::thresholds::JUST_AFTER_BYTES;

pub fn add<'a>(log: &'a Log, first: &mut Hypothesis<'a>) {
    // The message that ended it. Without one, the ends of the streams stand in.
    let anchor = first.printed().map(|printed| printed.finding).or(first.words);
    let anchor = anchor.filter(|finding| finding.voice != Voice::Scheduler && !is_command_end(finding));
    let origin = first.origin.clone();
    let is_near = |finding: &Finding| match anchor {
        Some(anchor) => {
            let just_after = precedes(anchor, finding) && finding.offset < end(anchor) + JUST_AFTER_BYTES;
            log.leads_to(finding, anchor)
                || just_after
                || (precedes(anchor, finding) && log.is_at_end(finding))
        }
        None => log.is_at_end(finding),
    };
    let own = || {
        log.findings.iter().filter(|finding| {
            finding.voice == Voice::Process && fits(finding, &origin) && !is_part_of_anothers(log, finding)
        })
    };
    let near: Vec<&Finding> = own().filter(|finding| is_near(finding) && Some(*finding) != anchor).collect();

    let has_reason = first
        .words
        .is_some_and(|words| words.reason.is_some() || (!words.stack.is_empty() && says_why(words)));
    if is_vague(&first.cause) && !has_reason && first.tier != Tier::PeerGone {
        if first.words.is_none() && matches!(first.event, Event::End { .. }) {
            take_warning(&near, first);
        }
        quote(&near, first);
    }
    take_whole_copy(log, first);
    first.reason = first.reason.or(first.words.filter(|words| words.reason.is_some()));
    for clue in own().filter(|clue| clue.weight == Weight::Clue) {
        if anchor.is_none_or(|anchor| !precedes(anchor, clue)) && gives_the_detail(clue, is_near(clue), first)
        {
            first.detail.clone_from(&clue.detail);
            return first.cite(clue);
        }
    }
}

/// Ranks that print one message at once cut each other's copies short.
fn take_whole_copy<'a>(log: &'a Log, first: &mut Hypothesis<'a>) {
    let Some((torn, start)) = first.words.and_then(|words| Some((words, words.reason.as_deref()?))) else {
        return;
    };
    let goes_on = |copy: &&Finding| {
        let rest = copy.reason.as_deref().and_then(|reason| reason.strip_prefix(start));
        copy.pattern == torn.pattern
            && copy.cause == torn.cause
            && rest.is_some_and(|rest| rest.starts_with(' '))
    };
    if let Some(whole) =
        log.findings.iter().filter(goes_on).max_by_key(|copy| copy.reason.as_ref().map(String::len))
    {
        first.lines.retain(|line| !std::ptr::eq(*line, torn));
        first.words = Some(whole);
        first.cite(whole);
    }
}

/// `ERROR STOP` has a clause of its own, but leaves the reason to the lines around it.
fn says_why(words: &Finding) -> bool {
    words.says.is_some() && (words.cause != Cause::ApplicationError || words.reason.is_some())
}

/// Whether a line that was kept only for its shape or its place is part of a launcher's or a peer's message.
fn is_part_of_anothers(log: &Log, line: &Finding) -> bool {
    let overlaps = |other: &Finding| holds(other, line) || holds(line, other);
    let is_anothers = |other: &&Finding| other.voice != Voice::Process && other.weight != Weight::Context;
    matches!(line.wording, Wording::Shape | Wording::LastLine)
        && log.findings.iter().filter(is_anothers).any(overlaps)
}

/// Whether a line can be that process's.
fn fits(finding: &Finding, origin: &Origin) -> bool {
    let ranks = RankSet::of(finding);
    let hosts = finding.host.as_deref().zip(origin.host.as_deref());
    match origin.rank {
        Some(rank) if !ranks.is_empty() => ranks.contains(rank),
        _ => hosts.is_none_or(|(a, b)| hostlist::same_host(a, b)),
    }
}

/// A line that healthy runs print too explains a bare exit code, if the program said nothing after it.
fn take_warning<'a>(near: &[&'a Finding], first: &mut Hypothesis<'a>) {
    let explains = |clue: &&&Finding| {
        use Cause::{Cancelled, LaunchFailure, NetworkError, NodeFailure, ResourceLimit};
        clue.weight == Weight::Clue
            && clue.confidence > Confidence::Possible
            && !matches!(clue.cause, Cancelled | LaunchFailure | NetworkError | NodeFailure | ResourceLimit)
            && !near.iter().any(|later| {
                later.stream == clue.stream && later.offset >= end(clue) && later.line > clue.line
            })
    };
    let clues = near.iter().filter(explains).filter_map(|clue| Some((specificity(clue)?, *clue)));
    if let Some((_, clue)) = clues.min_by_key(|(place, _)| *place) {
        adopt(clue, first);
    }
}

fn adopt<'a>(finding: &'a Finding, first: &mut Hypothesis<'a>) {
    first.narrow(finding.cause.clone(), Basis::Inferred);
    first.words = Some(finding);
    first.detail.clone_from(&finding.detail);
    first.cite(finding);
    if let Some(frame) = finding.stack.first().filter(|_| first.stack.is_empty()) {
        first.stack.clone_from(&finding.stack);
        (first.origin.function, first.origin.file) = (frame.function.clone(), frame.file.clone());
        first.origin.line = frame.line;
    }
}

/// Quotes the program's last error, or failing that its last line.
fn quote<'a>(near: &[&'a Finding], first: &mut Hypothesis<'a>) {
    if !is_vague(&first.cause) {
        return;
    }
    // A known program's format is best, then the rank's own line, then the latest. Standard error comes last.
    let best = |wanted: fn(&Finding) -> bool| {
        let found = near.iter().copied().filter(|finding| wanted(finding));
        found.max_by_key(|finding| {
            let is_known = finding.wording == Wording::Format && finding.weight != Weight::Clue;
            let complains = finding.wording == Wording::LastLine && finding.confidence > Confidence::Possible;
            (
                is_known && finding.reason.is_some(),
                complains,
                finding.reason.is_some(),
                finding.rank.is_some(),
                finding.stream,
                finding.line,
            )
        })
    };
    let error = best(|finding| match finding.wording {
        Wording::Shape => finding.reason.is_some(),
        Wording::LastLine => false,
        _ => {
            finding.cause == Cause::ApplicationError
                && matches!(finding.weight, Weight::Error | Weight::Fatal | Weight::Clue)
                && (finding.exit_code.is_none() || finding.reason.is_some())
        }
    });
    let has_words = first
        .words
        .is_some_and(|words| says_why(words) && words.voice == Voice::Process && words.exit_code.is_none());
    if let Some(error) = error {
        if matches!(error.weight, Weight::Error | Weight::Fatal) && !has_words && error.says.is_some() {
            adopt(error, first);
        }
        first.reason = Some(error);
        first.detail = first.detail.take().or(error.detail.clone());
        first.cite(error);
    }
    // The program may have got past that error.
    let is_later = |line: &&Finding| {
        error.is_none_or(|error| {
            let is_after = line.stream == error.stream && line.offset >= end(error);
            error.reason.is_none() || (error.weight == Weight::Context && is_after)
        })
    };
    if let Some(line) =
        best(|finding| finding.wording == Wording::LastLine).filter(is_later).filter(|_| !has_words)
    {
        first.cite(line);
        if line.confidence > Confidence::Possible && first.reason.is_none_or(|error| error.reason.is_none()) {
            first.reason = Some(line);
            first.detail = first.detail.take().or(line.detail.clone());
        }
    }
}

/// Whether an earlier warning says what kind of failure this is: a module that did not load, a
/// solution that was blowing up.
fn gives_the_detail(clue: &Finding, is_near: bool, first: &Hypothesis) -> bool {
    let crashed =
        first.origin.signal.is_some_and(signals::is_crash) && first.cause != Cause::IllegalInstruction;
    let unexplained = first.detail.is_none()
        && first.reason.is_none()
        && first.words.is_none_or(|words| words.says.is_none());
    match &clue.detail {
        Some(detail @ (Detail::Environment | Detail::Diverged | Detail::BadInput))
            if first.detail.as_ref() == Some(detail) =>
        {
            true
        }
        Some(Detail::Diverged) => is_near && first.detail.is_none() && (crashed || is_vague(&first.cause)),
        Some(Detail::Environment | Detail::BadInput) => {
            is_near && unexplained && (is_vague(&first.cause) || first.cause == Cause::LaunchFailure)
        }
        _ => false,
    }
}
