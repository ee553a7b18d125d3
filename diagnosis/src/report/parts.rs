//! What the screen and the ticket share.

use firstfault_record::{CodeOwner, Evidence, Frame, Record, Verdict, hostlist};
use jiff::tz::TimeZone;

use super::names::process;
use crate::thresholds::MAX_CANDIDATES;
use crate::{escape, units};

/// What a report needs that the record does not hold.
#[derive(Clone, Debug)]
pub struct Options {
    pub time_zone: TimeZone,
    /// The words of the `record` row, such as `firstfault show 4182`.
    pub record: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { time_zone: TimeZone::UTC, record: None }
    }
}

/// When and where a piece of evidence was seen: `14:02:11.204  n12`, or `job.err:17`.
pub(super) fn source(evidence: &Evidence, options: &Options) -> String {
    let place = match (&evidence.file, evidence.line) {
        (Some(file), Some(line)) => Some(format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))),
        (None, Some(line)) => Some(format!("line {line}")),
        (_, None) => evidence.host.as_deref().map(|host| hostlist::short_name(host).to_owned()),
    };
    let time = evidence.at_us.map(|at_us| units::clock_time(at_us, &options.time_zone));
    time.into_iter().chain(place).collect::<Vec<String>>().join("  ")
}

/// What was not watched, and the hosts that have not reported.
pub(super) fn not_seen(record: &Record) -> Vec<String> {
    let mut gaps = record.verdict.gaps.clone();
    if !record.missing_hosts.is_empty() {
        gaps.push(format!("no report yet from {}", some_of(&record.missing_hosts, 6)));
    }
    gaps
}

/// `a, b, c and 4 more`.
pub(super) fn some_of(items: &[String], limit: usize) -> String {
    let shown = items[..items.len().min(limit)].join(", ");
    if items.len() > limit { format!("{shown} and {} more", items.len() - limit) } else { shown }
}

/// The tied origins, as ranks where all are known.
pub(super) fn tie(verdict: &Verdict) -> Option<String> {
    let candidates = &verdict.candidates;
    let listed = || candidates.iter().map(|origin| origin.rank).collect::<Option<Vec<u32>>>();
    let who = match verdict.tied_ranks.clone().or_else(|| listed().map(hostlist::ranges)) {
        _ if candidates.len() < 2 => return None,
        Some(ranks) => format!("ranks {}", escape::clip(&ranks, 200)),
        None if candidates.len() >= MAX_CANDIDATES => format!("{} and others", process(&candidates[0])),
        None => some_of(&candidates.iter().map(process).collect::<Vec<String>>(), 4),
    };
    Some(format!("{who}: nothing shows which was first"))
}

/// The places of the frames worth a small screen: the innermost, and the program's own first ones.
pub(super) fn telling_frames(stack: &[Frame], limit: usize) -> Vec<usize> {
    let own = stack
        .iter()
        .position(|frame| frame.owner == CodeOwner::Application && frame.function.is_some())
        .unwrap_or(0);
    let mut places: Vec<usize> = (0..own.min(limit / 2)).chain(own..stack.len()).take(limit).collect();
    places.extend((limit / 2..own).take(limit - places.len()));
    places.sort_unstable();
    places
}
