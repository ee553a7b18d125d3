//! `firstfault show JOB`: prints the caller's own records of a job.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::client;
use anyhow::ensure;
use clap::Args;
use firstfault_config::Settings;
use firstfault_diagnosis::{escape, report};
use firstfault_record::Record;
use jiff::tz::TimeZone;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Print the whole record of the job's latest failed launch
    #[arg(long, conflicts_with = "markdown")]
    json: bool,

    /// Print the report as Markdown, for a ticket
    #[arg(long)]
    markdown: bool,

    /// A job id such as 4182 or 4100_7, or a record id from `firstfault list`
    job: String,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let mut records = client::show(&Settings::load(config)?, &arguments.job)?;
    records.sort_by_key(|record| record.started_us);
    ensure!(
        !records.is_empty(),
        "you have no record of {}. Only failures are recorded; `firstfault list` shows yours",
        escape::terminal(&arguments.job)
    );
    let render = if arguments.markdown { report::markdown } else { report::text };
    let text = match records.last() {
        // One document whatever the number of launches, so that scripts can rely on its shape.
        Some(latest) if arguments.json => serde_json::to_string_pretty(latest)? + "\n",
        _ => {
            let report = |record| render(record, &report_options(Some(whole_record_command(record))));
            records.iter().map(report).collect::<Vec<_>>().join("\n")
        }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The name under which `show` finds `record`: its job's, or else its own.
pub fn name_of(record: &Record) -> String {
    match (&record.job.id, &record.job.array_job, record.job.array_task) {
        (Some(id), array, Some(task)) => format!("{}_{task}", array.as_ref().unwrap_or(id)),
        (Some(id), _, None) => id.clone(),
        (None, ..) => record.id.clone(),
    }
}

pub fn command_for(record: &Record) -> String {
    format!("firstfault show {}", name_of(record))
}

fn whole_record_command(record: &Record) -> String {
    format!("firstfault show --json {}", record.id)
}

/// Times are shown in the reader's own zone.
pub fn report_options(record: Option<String>) -> report::Options {
    report::Options { time_zone: TimeZone::system(), record }
}
