//! `firstfault explain`: the report on a job's saved output.

mod files;
mod input;
mod threads;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, ValueHint};
use firstfault_config::Settings;
use firstfault_diagnosis::scan::{Scanner, ranks_from_paths};
use firstfault_diagnosis::{conclude, escape, report};
use firstfault_record::{Cause, Job, Launch, Observer, ObserverKind, Output, Record};

use input::Outcome;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Print the record as JSON
    #[arg(long)]
    json: bool,

    /// Print a report to paste into a ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// One job's output files, scheduler reports or kernel log, plain or gzip, or a directory of them; `-` is
    /// standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
}

/// Succeeds whatever the verdict. A file that cannot be read is a failure, but the rest are still explained.
pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let mut scanner = Scanner::new(&Settings::load(config)?.patterns);
    let files = files::expand(&arguments.files)?;
    let ranks = ranks_from_paths(&files.iter().map(|file| &file.path).collect::<Vec<_>>());
    let (mut read, mut refused) = (0, 0);
    for (stream, (files::File { path: file, is_named }, rank)) in files.iter().zip(ranks).enumerate() {
        let name = if file == Path::new("-") { "standard input".into() } else { file.to_string_lossy() };
        if files.len() > 1 || !is_named {
            scanner.name(stream, &name);
        }
        if let Some(rank) = rank {
            scanner.set_rank(stream, rank);
        }
        let outcome = input::read(file, &mut scanner, stream);
        scanner.close(stream);
        read += usize::from(!matches!(outcome, Outcome::Binary(_) | Outcome::Unreadable(_)));
        let remark = match outcome {
            Outcome::Whole => continue,
            // A job's directory holds its data too, and the empty files of ranks that printed nothing.
            Outcome::Empty | Outcome::Binary(_) if !is_named => continue,
            Outcome::Empty => "is empty".to_owned(),
            Outcome::CutShort(error) => format!("was read only in part: {error}"),
            Outcome::Binary(what) => {
                refused += 1;
                format!("is {what}")
            }
            Outcome::Unreadable(error) => {
                refused += 1;
                format!("cannot be read: {error}")
            }
        };
        let _ = writeln!(io::stderr(), "firstfault: {} {remark}", escape::terminal(&name));
    }

    anyhow::ensure!(read + refused > 0, "found no text file to explain");
    if read > 0 {
        let record = record_of(scanner.snapshot());
        let text = match (arguments.json, arguments.markdown) {
            (true, _) => serde_json::to_string_pretty(&record)? + "\n",
            (_, true) => report::markdown(&record, &report::Options::default()),
            _ => report::text(&record, &report::Options::default()),
        };
        io::stdout().write_all(text.as_bytes()).context("cannot write the report")?;
    }
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn record_of(output: Output) -> Record {
    // The same text gives the same record, so that explaining it twice makes no second one.
    let mut hasher = DefaultHasher::new();
    output.bytes.hash(&mut hasher);
    output.findings.iter().for_each(|finding| finding.text.hash(&mut hasher));
    let is_empty = output.bytes == 0;
    let observer = Observer {
        id: "log".to_owned(),
        kind: ObserverKind::Log,
        finished: true,
        job: Job { scheduler: output.scheduler.clone(), id: output.job.clone(), ..Job::default() },
        launch: Launch { mpi: output.mpi.clone(), ..Launch::default() },
        output: Some(output),
        ..Observer::default()
    };
    let mut record = Record::new(format!("log-{:016x}", hasher.finish()), [observer]);
    conclude(&mut record);
    if is_empty && record.verdict.cause == Cause::None {
        record.verdict.gaps.insert(0, "any output: the input is empty".to_owned());
    }
    record
}
