//! `firstfault show JOB`: the report on a job, or the summary of an array.

mod array;
mod attempts;
mod launches;
mod stacks;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use clap::Args;
use firstfault_config::{Settings, Span};
use firstfault_diagnosis::{escape, report};
use firstfault_node::query::Filter;
use firstfault_record::{Cause, JobName, Record};
use jiff::tz::TimeZone;

use self::attempts::LaterAttempts;
use crate::lookup::{Found, Lookup, Scope};
use crate::messages;

/// The most failed launches that are looked up for one job or array.
const MOST_RECORDS: usize = 20_000;
/// A job's further launches get a line each, up to `MOST_LINES`.
const MOST_REPORTS: usize = 5;
const MOST_LINES: usize = 20;
/// Where only its evidence can say whether a launch ended its job, that is fetched up to this size.
const MOST_RANKS_FETCHED: u32 = 10_000;
/// The pause between two questions of `--wait` grows from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

#[derive(Debug, Args)]
#[command(
    after_help = "Exits with 0 if it shows a failure or stacks, 1 if there is none, and 3 if it could not find out."
)]
pub struct Arguments {
    /// Print the whole record of the launch that ended the job, or else of the latest that failed
    #[arg(long, group = "format")]
    json: bool,

    /// Print the report as Markdown, for a ticket
    #[arg(long, group = "format")]
    markdown: bool,

    /// Print the verdict alone, in one line
    #[arg(long, group = "format")]
    oneline: bool,

    /// Print where each rank of a running job is now
    #[arg(long, group = "format", conflicts_with_all = ["wait", "user", "since", "until"])]
    stacks: bool,

    /// Wait this long, such as 30s, for a record to arrive and be complete
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,

    #[command(flatten)]
    scope: Scope,

    /// A job's id as your scheduler prints it (4182, 4182.0, 4100_7, 4100[7], 24+1), or a record's id
    job: String,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let Arguments { json, markdown, oneline, stacks, wait, scope, job } = arguments;
    if job.trim().is_empty() {
        bail!("the job's id is empty");
    }
    let lookup = Lookup::new(Settings::load(config)?, scope)?;
    if stacks {
        return stacks::run(&lookup, job.trim());
    }
    let mut found = find_within(&lookup, job.trim(), wait.map_or(Duration::ZERO, |wait| wait.0));
    let is_array = launches::are_an_array(&found.records, &job);
    launches::put_in_order(&mut found.records, JobName::parse(&job).step.as_deref());
    let reports = if json || oneline || is_array { 1 } else { MOST_REPORTS };
    complete(&lookup, &mut found, reports, json || markdown);

    let Some(first) = found.records.first() else {
        if let Some(why) = &found.unasked {
            bail!(
                "could not ask the collector about {job} ({why}), and there is no copy here or in your home"
            );
        }
        messages::say(&match lookup.is_admin() {
            true => format!("there is no record of {job}. Only failures are recorded"),
            false => format!(
                "you have no record of {job}. Only failures are recorded, and other users' records need the admin token"
            ),
        });
        return Ok(ExitCode::FAILURE);
    };
    // One document whatever the number of launches, so that scripts can rely on its shape.
    let text = if json {
        serde_json::to_string_pretty(first)? + "\n"
    } else {
        let parts = if is_array { array_parts(&found.records) } else { job_parts(&found.records) };
        if oneline { parts[0].first_line() + "\n" } else { join(&parts, markdown) }
    };
    io::stdout().write_all(text.as_bytes())?;
    if found.records.len() >= MOST_RECORDS {
        messages::say(&format!("only the latest {MOST_RECORDS} failed launches were looked up"));
    }
    found.warn_if_unasked();
    Ok(ExitCode::SUCCESS)
}

/// Asks until the job has records and the latest is complete, or `wait` is over.
fn find_within(lookup: &Lookup, name: &str, wait: Duration) -> Found {
    let (filter, began) = (Filter { job: Some(name.to_owned()), ..lookup.filter.clone() }, Instant::now());
    loop {
        let found = lookup.list(&filter, MOST_RECORDS);
        let is_ready =
            |latest: &Record| found.is_settled(latest) || (latest.complete && found.unasked.is_some());
        let left = wait.saturating_sub(began.elapsed());
        if left.is_zero() || found.records.first().is_some_and(is_ready) {
            return found;
        }
        thread::sleep((began.elapsed() / 4).clamp(PAUSES[0], PAUSES[1]).min(left));
    }
}

/// Replaces the first `count` digests with whole records, where their parts may say more together
/// or `needs_evidence`. One that then shows no failure is dropped.
fn complete(lookup: &Lookup, found: &mut Found, count: usize, needs_evidence: bool) {
    let mut index = 0;
    while let Some(digest) = found.records.get(index).filter(|_| index < count) {
        let is_huge = digest.launch.world_size.is_some_and(|ranks| ranks > MOST_RANKS_FETCHED);
        if needs_evidence || !(found.is_settled(digest) && (digest.launch.job_outcome.is_some() || is_huge)) {
            let (whole, unasked) = lookup.whole(&digest.id);
            // Without the collector's evidence, its digest is still the best that there is.
            let is_worse = unasked.is_some() && found.unasked.is_none();
            match whole.filter(|_| !is_worse) {
                Some(whole) if whole.verdict.cause == Cause::None => {
                    found.records.remove(index);
                    continue;
                }
                Some(whole) => found.records[index] = whole,
                None => found.unasked = found.unasked.take().or(unasked),
            }
        }
        index += 1;
    }
}

/// A piece of what `show` prints.
enum Part<'a> {
    Report(&'a Record),
    /// Lines that are not yet escaped. The first is a sentence, and the rest a table.
    Note(Vec<String>),
}

fn job_parts(records: &[Record]) -> Vec<Part<'_>> {
    let attempts = attempts::describe(records, &LaterAttempts::ask(records));
    let mut parts: Vec<Part> =
        attempts.map(Part::Note).into_iter().chain([Part::Report(&records[0])]).collect();
    for record in records.iter().take(MOST_REPORTS).skip(1) {
        parts.push(Part::Note(vec![format!(
            "another failed launch of this job: {}",
            launches::label(record, records)
        )]));
        parts.push(Part::Report(record));
    }
    if let Some(rest) = records.get(MOST_REPORTS..).filter(|rest| !rest.is_empty()) {
        let heading =
            format!("{} more failed; `firstfault list --job {}` has them all", rest.len(), name_of(&rest[0]));
        let line =
            |record: &Record| format!("{}: {}", launches::label(record, records), record.verdict.summary);
        parts.push(Part::Note([heading].into_iter().chain(rest.iter().take(MOST_LINES).map(line)).collect()));
    }
    parts
}

fn array_parts(records: &[Record]) -> Vec<Part<'_>> {
    let summary = Part::Note(array::summary(records, &LaterAttempts::ask(records)));
    let is_one_task = records.iter().all(|record| record.job.array_task == records[0].job.array_task);
    [summary].into_iter().chain(is_one_task.then_some(Part::Report(&records[0]))).collect()
}

fn join(parts: &[Part], markdown: bool) -> String {
    let render = |part: &Part| match part {
        Part::Report(record) => {
            let options = report_options(Some(format!("firstfault show --json {}", record.id)));
            if markdown { report::markdown(record, &options) } else { report::text(record, &options) }
        }
        Part::Note(lines) => {
            let (first, indent) = match markdown {
                true => (format!("**{}**\n\n", escape::markdown(&lines[0])), "    "),
                false => (messages::line(&lines[0]), "  "),
            };
            lines[1..].iter().fold(first, |text, line| text + indent + &escape::terminal(line) + "\n")
        }
    };
    parts.iter().map(render).collect::<Vec<_>>().join("\n")
}

impl Part<'_> {
    fn first_line(&self) -> String {
        let line = match self {
            Self::Report(record) => &report::headline(record),
            Self::Note(lines) => &lines[0],
        };
        escape::clip(&escape::terminal(line), 400).into_owned()
    }
}

/// The name under which `show` finds `record`: its job's, or else its own.
pub fn name_of(record: &Record) -> String {
    launches::job_name(&record.job).unwrap_or_else(|| record.id.clone())
}

pub fn command_for(record: &Record) -> String {
    format!("firstfault show {}", name_of(record))
}

/// Times are shown in the reader's own zone.
pub fn report_options(record: Option<String>) -> report::Options {
    report::Options { time_zone: TimeZone::system(), record }
}
