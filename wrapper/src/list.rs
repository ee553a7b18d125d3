//! `firstfault list`: the caller's own failed launches, newest first.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::client;
use clap::Args;
use firstfault_config::Settings;
use firstfault_diagnosis::{escape, units};
use firstfault_record::Record;
use jiff::tz::TimeZone;

use crate::{messages, show};

const MAX_SUMMARY_CHARS: usize = 120;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Show at most this many
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20)]
    limit: usize,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let mut records = client::list(&Settings::load(config)?)?;
    records.sort_by_key(|record| Reverse(record.started_us));
    if records.is_empty() {
        messages::say("no failures of yours are on record");
        return Ok(ExitCode::SUCCESS);
    }
    let zone = TimeZone::system();
    let heading = ["JOB", "STARTED", "CAUSE", "SUMMARY"].map(String::from);
    let shown = records.iter().take(arguments.limit).map(|record| row(record, &zone));
    io::stdout().write_all(table(&[heading].into_iter().chain(shown).collect::<Vec<_>>()).as_bytes())?;
    if records.len() > arguments.limit {
        messages::say(&format!(
            "{} more; --limit {} shows all",
            records.len() - arguments.limit,
            records.len()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn row(record: &Record, zone: &TimeZone) -> [String; 4] {
    [
        show::name_of(record),
        record.started_us.map_or_else(|| "-".to_owned(), |at_us| units::date_time(at_us, zone)),
        record.verdict.cause.to_string(),
        escape::clip(&record.verdict.summary, MAX_SUMMARY_CHARS).into_owned(),
    ]
    .map(|cell| escape::terminal(&cell).into_owned())
}

fn table(rows: &[[String; 4]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [a, b, c] = [0, 1, 2].map(width);
    let line = |[job, started, cause, summary]: &[String; 4]| {
        format!("{job:a$}  {started:b$}  {cause:c$}  {summary}\n")
    };
    rows.iter().map(line).collect()
}
