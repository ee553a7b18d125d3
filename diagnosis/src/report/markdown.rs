//! The report for a ticket: the verdict, and what a maintainer would ask for next.

use std::collections::BTreeMap;

use firstfault_record::{Observer, Record};

use super::headline::headline;
use super::names::{frame, job_name, words};
use super::parts::{Options, not_seen, some_of, source, tie};
use crate::{escape, signals, units};

/// The report in Markdown. Every word from the job is escaped or fenced.
pub fn markdown(record: &Record, options: &Options) -> String {
    let verdict = &record.verdict;
    let mut page = format!("## firstfault: {}\n", escape::markdown(&headline(record)));
    let evidence = verdict.evidence.iter().map(|fact| format!("{}  {}", source(fact, options), fact.text));
    page += &fenced("Evidence", evidence.map(|line| line.trim_start().to_owned()));
    page += &list("Tied", tie(verdict));

    let title = match &verdict.stack_ranks {
        Some(ranks) => format!("Stack (rank {})", escape::markdown(ranks)),
        None => "Stack".to_owned(),
    };
    let frames = verdict.stack.iter().enumerate().map(|(place, call)| match &call.build_id {
        Some(id) if call.line.is_none() => format!("#{place:<2} {} [build id {id}]", frame(call)),
        _ => format!("#{place:<2} {}", frame(call)),
    });
    page += &fenced(&title, frames);
    page += &list("What followed", verdict.consequences.clone());
    let others = verdict.alternatives.iter().map(|other| format!("{}: {}", words(&other.cause), other.why));
    page += &list("Other explanations", others);
    page += &list("Ruled out", verdict.ruled_out.clone());
    page += &list("Not seen", not_seen(record));
    page += &list("Next", verdict.advice.clone());
    page += &list("Left behind", record.observers.iter().flat_map(left_behind));

    page += "\n### The job\n\n| Fact | Value |\n|---|---|\n";
    for (name, value) in facts(record, options) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            page += &format!("| {name} | {} |\n", escape::markdown(&value));
        }
    }
    page
}

fn list(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| format!("- {}\n", escape::markdown(&item))).collect();
    if items.is_empty() { items } else { format!("\n### {title}\n\n{items}") }
}

fn fenced(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("{}\n", escape::terminal(&line))).collect();
    // A fence longer than any run of backticks inside it cannot be closed early.
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    if body.is_empty() { body } else { format!("\n### {title}\n\n{fence}text\n{body}{fence}\n") }
}

fn left_behind(observer: &Observer) -> Vec<String> {
    let host = observer.host.as_deref().unwrap_or("this host");
    let files = observer
        .filesystems
        .iter()
        .map(|filesystem| (format!("files in {}", filesystem.path), &filesystem.left_behind));
    [("processes".to_owned(), &observer.left_running)]
        .into_iter()
        .chain(files)
        .filter(|(_, names)| !names.is_empty())
        .map(|(kind, names)| format!("{host}: {kind}: {}", some_of(names, 8)))
        .collect()
}

fn facts(record: &Record, options: &Options) -> Vec<(&'static str, Option<String>)> {
    let (job, launch) = (&record.job, &record.launch);
    let date = |at_us: i64| units::date_time(at_us, &options.time_zone);
    let mpi_in_output = || record.observers.iter().find_map(|observer| observer.output.as_ref()?.mpi.clone());
    let ended = launch.signal.map(signals::name).or(launch.exit_code.map(|code| format!("exit code {code}")));
    let nodes = |fact: fn(&firstfault_record::Node) -> Option<String>| Some(by_host(record, fact));
    vec![
        ("Cause", Some(record.verdict.cause.to_string())),
        ("Cluster", job.cluster.clone()),
        ("Scheduler", job.scheduler.as_ref().map(ToString::to_string)),
        ("Job", job_name(job)),
        ("Name", job.name.clone()),
        ("User", job.user.clone()),
        ("Started", record.started_us.map(date)),
        ("Ended", record.ended_us.map(date)),
        ("Command", Some(command_line(&launch.command))),
        ("Directory", launch.directory.clone()),
        ("Command ended with", ended),
        ("MPI library", launch.mpi.clone().or_else(mpi_in_output)),
        ("Ranks", launch.world_size.map(|size| size.to_string())),
        ("Hosts", Some(some_of(&job.hosts, 16))),
        ("Memory limit per node", job.limits.memory_bytes.map(units::bytes)),
        ("Address-space limit", job.limits.address_space_bytes.map(units::bytes)),
        ("Stack limit", job.limits.stack_bytes.map(units::bytes)),
        ("Time limit", job.limits.wall_seconds.map(units::duration)),
        ("CPU", nodes(|node| node.cpu.clone())),
        ("Node memory", nodes(|node| node.memory_bytes.map(units::bytes))),
        ("Kernel", nodes(|node| node.kernel.clone())),
        ("Record", Some(options.record.clone().unwrap_or_else(|| record.id.clone()))),
    ]
}

/// A fact about the nodes, with their names only where they differ.
fn by_host(record: &Record, fact: fn(&firstfault_record::Node) -> Option<String>) -> String {
    let mut hosts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for observer in &record.observers {
        if let Some(value) = observer.node.as_ref().and_then(fact) {
            hosts.entry(value).or_default().extend(observer.host.clone());
        }
    }
    let alike = hosts.len() == 1;
    let values = hosts.into_iter().map(|(value, mut hosts)| {
        hosts.sort_unstable();
        hosts.dedup();
        if alike { value } else { format!("{value} ({})", some_of(&hosts, 4)) }
    });
    values.collect::<Vec<String>>().join("; ")
}

/// A command as a shell would need it.
pub fn command_line(words: &[String]) -> String {
    words.iter().map(|word| quoted(word)).collect::<Vec<String>>().join(" ")
}

/// A word as a shell would need it.
fn quoted(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
