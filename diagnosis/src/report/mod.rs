//! A record as people read it: one screen for a terminal, or Markdown for a ticket.
//!
//! Both are drawn from the record alone, so they look the same whoever reached the verdict.

mod headline;
mod markdown;
mod screen;

use firstfault_record::{Cause, CodeOwner, Evidence, Frame, Job, Origin, Record, hostlist};
use jiff::tz::TimeZone;

pub use headline::{headline, job_outcome};
pub use markdown::{command_line, markdown};
pub use screen::text;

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

/// A cause in plain words: `out of memory`.
pub fn words(cause: &Cause) -> String {
    match cause {
        Cause::MpiError => "MPI error".to_owned(),
        Cause::MpiAbort => "MPI_Abort".to_owned(),
        Cause::MissingFinalize => "missing MPI_Finalize".to_owned(),
        Cause::GpuError => "GPU error".to_owned(),
        other => other.as_str().replace('_', " "),
    }
}

/// A process as far as it is known: `rank 37 on n12`, `pid 8812 on n12`, `a process`.
pub fn process(origin: &Origin) -> String {
    let who = match (origin.rank, origin.pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => "a process".to_owned(),
    };
    match &origin.host {
        Some(host) => format!("{who} on {}", hostlist::short_name(host)),
        None => who,
    }
}

/// A function's name without its parameters and template arguments.
pub fn short_name(function: &str) -> String {
    let mut depth = 0_usize;
    let outside = |&c: &char| {
        depth += usize::from(c == '<');
        let outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == '>'));
        outside
    };
    let name: String = function
        .replace("(anonymous namespace)::", "")
        .chars()
        .filter(outside)
        .take_while(|&c| c != '(')
        .collect();
    escape::clip(if name.is_empty() { function } else { &name }, 80).into_owned()
}

/// A frame on one line, not yet escaped: `update_boundary at halo.c:88 (solver)`.
pub fn frame(frame: &Frame) -> String {
    let module = frame.module.as_deref().map(|path| path.rsplit('/').next().unwrap_or(path));
    let mut line = match (&frame.function, module, &frame.offset) {
        (Some(function), ..) => function.clone(),
        (None, Some(module), Some(offset)) => format!("{module}+{offset}"),
        (None, Some(module), None) => format!("?? in {module}"),
        (None, None, offset) => offset.clone().unwrap_or_else(|| "??".to_owned()),
    };
    match (&frame.file, frame.line) {
        (Some(file), Some(number)) => line += &format!(" at {file}:{number}"),
        (Some(file), None) => line += &format!(" at {file}"),
        (None, _) => {}
    }
    match module {
        _ if frame.inlined => line += " (inlined)",
        Some(module) if frame.function.is_some() => line += &format!(" ({module})"),
        _ => {}
    }
    line
}

fn job_name(job: &Job) -> Option<String> {
    let id = job.id.as_ref()?;
    Some(match job.array_task {
        Some(task) => format!("{}[{task}]", job.array_job.as_ref().unwrap_or(id)),
        None => id.clone(),
    })
}

/// When and where a piece of evidence was seen: `14:02:11.204  n12`, or `job.err:17`.
fn source(evidence: &Evidence, options: &Options) -> String {
    let place = match (&evidence.file, evidence.line) {
        (Some(file), Some(line)) => Some(format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))),
        (None, Some(line)) => Some(format!("line {line}")),
        (_, None) => evidence.host.as_deref().map(|host| hostlist::short_name(host).to_owned()),
    };
    let time = evidence.at_us.map(|at_us| units::clock_time(at_us, &options.time_zone));
    time.into_iter().chain(place).collect::<Vec<String>>().join("  ")
}

/// What was not watched, and the hosts that have not reported.
fn not_seen(record: &Record) -> Vec<String> {
    let mut gaps = record.verdict.gaps.clone();
    if !record.missing_hosts.is_empty() {
        gaps.push(format!("no report yet from {}", some_of(&record.missing_hosts, 6)));
    }
    gaps
}

/// `a, b, c and 4 more`.
fn some_of(items: &[String], limit: usize) -> String {
    let shown = items[..items.len().min(limit)].join(", ");
    if items.len() > limit { format!("{shown} and {} more", items.len() - limit) } else { shown }
}

/// The tied origins, as ranks where all are known.
fn tie(candidates: &[Origin]) -> Option<String> {
    let ranks: Option<Vec<u32>> = candidates.iter().map(|origin| origin.rank).collect();
    let who = match ranks {
        _ if candidates.len() < 2 => return None,
        Some(ranks) => format!("ranks {}", hostlist::ranges(ranks)),
        None => some_of(&candidates.iter().map(process).collect::<Vec<String>>(), 4),
    };
    Some(format!("{who}: nothing shows which was first"))
}

/// The places of the frames worth a small screen: the innermost, and the program's own first ones.
fn telling_frames(stack: &[Frame], limit: usize) -> Vec<usize> {
    let own = stack
        .iter()
        .position(|frame| frame.owner == CodeOwner::Application && frame.function.is_some())
        .unwrap_or(0);
    let mut places: Vec<usize> = (0..own.min(limit / 2)).chain(own..stack.len()).take(limit).collect();
    places.extend((limit / 2..own).take(limit - places.len()));
    places.sort_unstable();
    places
}
