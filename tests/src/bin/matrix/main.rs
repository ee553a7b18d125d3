//! Injects every fault under every scheduler and launcher, and scores the verdicts.

mod golden;
mod run;
mod scenario;
mod score;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use firstfault_tests::{Cluster, cannot_run};

/// Injects every fault under every scheduler and launcher, and scores the verdicts.
#[derive(Parser)]
#[command(name = "tests/matrix")]
struct Arguments {
    /// Run only the part that CI runs
    #[arg(long)]
    quick: bool,
    /// Run the scenarios of diagnosis/tests/golden, and write their records there
    #[arg(long, conflicts_with = "quick")]
    record_golden: bool,
    /// Draws the guilty ranks [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many jobs run at once
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=12))]
    jobs: u8,
    /// Keep the files of every job, not only of the misses
    #[arg(long)]
    keep: bool,
    /// Print the scenarios' names and run nothing
    #[arg(long)]
    list: bool,
    /// Run the scenarios whose name (slurm/ompi4/segv) matches this regular expression
    filter: Option<regex::Regex>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let mut scenarios = scenario::all(seed);
    scenarios.retain(|scenario| !arguments.quick || scenario.is_quick());
    scenarios.retain(|scenario| !arguments.record_golden || golden::SCENARIOS.contains(&&*scenario.name));
    scenarios
        .retain(|scenario| arguments.filter.as_ref().is_none_or(|filter| filter.is_match(&scenario.name)));
    if scenarios.is_empty() {
        eprintln!("no scenario matches; --list shows their names");
        return ExitCode::FAILURE;
    }
    if arguments.list {
        scenarios.iter().for_each(|scenario| println!("{}", scenario.name));
        return ExitCode::SUCCESS;
    }
    if let Some(obstacle) = Cluster::obstacle() {
        cannot_run(obstacle);
        return ExitCode::SUCCESS;
    }
    let missing: BTreeSet<_> = scenarios.iter().filter_map(|scenario| scenario.missing_tool()).collect();
    missing.iter().for_each(|tool| cannot_run(&format!("{tool} is not installed")));
    scenarios.retain(|scenario| scenario.missing_tool().is_none());

    let started = Instant::now();
    let cluster = Cluster::start("matrix");
    let run = run::Run {
        cluster: &cluster,
        workers: arguments.jobs.into(),
        kept: cluster.dir.join("shared/kept"),
        keep_all: arguments.keep,
        record_golden: arguments.record_golden,
        lost_node: if seed.is_multiple_of(2) { "n2" } else { "n3" },
        scoreboard: Default::default(),
    };
    println!("{} jobs with --seed {seed}; misses are kept in {}", scenarios.len(), run.kept.display());
    run.all(&scenarios);
    let leaked = run.leaked_launches();
    leaked.iter().for_each(|launch| println!("LEAK: an agent still holds the launch {launch}"));
    let passed = run.scoreboard().print() && leaked.is_empty();
    println!("Seed {seed}, {} s.", started.elapsed().as_secs());
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
