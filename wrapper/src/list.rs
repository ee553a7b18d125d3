//! `firstfault list`: failed launches, the latest first.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use clap::Args;
use clap::builder::PossibleValuesParser;
use firstfault_config::Settings;
use firstfault_diagnosis::{escape, units};
use firstfault_node::query::{self, Filter};
use firstfault_record::{Cause, Record};
use jiff::tz::TimeZone;

use crate::lookup::{Lookup, Scope};
use crate::{messages, show};

const MAX_SUMMARY_CHARS: usize = 120;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Print a JSON array of the records, without their evidence
    #[arg(long)]
    json: bool,

    /// Only this job, array or task
    #[arg(long, value_name = "ID")]
    job: Option<String>,

    /// Only failures that began on this node
    #[arg(long)]
    node: Option<String>,

    /// Only this cause, such as out_of_memory
    #[arg(long, hide_possible_values = true, value_parser = PossibleValuesParser::new(Cause::ALL.iter().map(Cause::as_str)))]
    cause: Option<String>,

    #[command(flatten)]
    scope: Scope,

    /// Show at most this many on a page
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20)]
    limit: usize,

    /// Show this page; the first has the latest failures
    #[arg(long, value_name = "NUMBER", default_value = "1")]
    page: NonZeroUsize,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let Arguments { json, job, node, cause, scope, limit, page } = arguments;
    let lookup = Lookup::new(Settings::load(config)?, scope)?;
    let filter = Filter { job, node, cause, ..lookup.filter.clone() };
    let end = limit.saturating_mul(page.get());
    let found = lookup.list(&filter, end.saturating_add(1));
    if let (Some(why), []) = (&found.unasked, &found.records[..]) {
        bail!("could not ask the collector ({why}), and there are no copies here or in your home");
    }
    let shown: Vec<&Record> = found.records.iter().take(end).skip(end - limit).collect();
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&shown)?)?;
    } else if !shown.is_empty() {
        io::stdout().write_all(table(&shown, lookup.is_admin()).as_bytes())?;
    } else if found.records.is_empty() {
        let whose = if lookup.is_admin() { "" } else { " of yours" };
        messages::say(&format!("no such failures{whose} are on record"));
    } else {
        messages::say(&format!("page {page} is empty"));
    }
    if found.records.len() > end {
        messages::say(&format!("there are older ones: add --page {}, or raise --limit", page.get() + 1));
    }
    found.warn_if_unasked();
    Ok(ExitCode::SUCCESS)
}

fn table(records: &[&Record], with_users: bool) -> String {
    let zone = TimeZone::system();
    let row = |record: &&Record| {
        [
            show::name_of(record),
            record.job.user.clone().unwrap_or_else(|| "-".to_owned()),
            query::fault_time(record).map_or_else(|| "-".to_owned(), |at_us| units::date_time(at_us, &zone)),
            record.verdict.cause.to_string(),
            escape::clip(&record.verdict.summary, MAX_SUMMARY_CHARS).into_owned(),
        ]
        .map(|cell| escape::terminal(&cell).into_owned())
    };
    let heading = ["JOB", "USER", "FAILED", "CAUSE", "SUMMARY"].map(String::from);
    let rows: Vec<[String; 5]> = [heading].into_iter().chain(records.iter().map(row)).collect();
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |[job, user, failed, cause, summary]: &[String; 5]| {
        let user = if with_users { format!("{user:b$}  ") } else { String::new() };
        format!("{job:a$}  {user}{failed:c$}  {cause:d$}  {summary}\n")
    };
    rows.iter().map(line).collect()
}
