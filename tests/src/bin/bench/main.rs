//! The benchmarks: each cost of firstfault as a ratio to a peer's, measured in the same run.
//!
//! `tests/bench` builds a release and runs this. `docs/benchmarks.md` gives the method.

mod agent;
mod burst;
mod collector;
mod logs;
mod outputs;
mod pairs;
mod prefix;
mod report;
mod simulation;
mod site;
mod slowdown;
mod stacks;
mod table;
mod verdict;

use std::time::Instant;

use clap::{Parser, ValueEnum};

use crate::site::Site;

/// Measures firstfault beside its peers, and prints a Markdown table
#[derive(Parser)]
struct Arguments {
    /// The benchmarks to run [default: all]
    benchmarks: Vec<Benchmark>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// The agent's CPU and memory with 128 ranks, beside node_exporter
    Agent,
    /// The agent's CPU on an idle node, beside earlyoom
    Idle,
    /// The slowdown of an MPI job
    Mpi,
    /// The slowdown of a job that forks all the time
    Forks,
    /// The prefix around `true`, beside tini
    Start,
    /// Output to a file beside no prefix, and through a pipe beside one more cat
    Relay,
    /// `explain` on a large log, beside ripgrep
    Explain,
    /// The scanner, beside aho-corasick and regex-automata
    Prefilter,
    /// The verdict for 8,192 ranks, beside that for a tenth of them
    Verdict,
    /// The time from a job's end to its report, on three nodes
    Report,
    /// Hundreds of nodes reporting one failure at once
    Burst,
    /// Merging the stacks of thousands of ranks
    Stacks,
    /// The collector's rate of reports
    Collector,
    /// The collector's pages with a million records
    Pages,
    /// A year's totals with a million records
    Usage,
}

fn main() {
    let chosen = Arguments::parse().benchmarks;
    let chosen = if chosen.is_empty() { Benchmark::value_variants() } else { &chosen };
    table::print_head();
    for benchmark in chosen {
        let started = Instant::now();
        match benchmark {
            Benchmark::Agent => agent::with_ranks(&Site::start()),
            Benchmark::Idle => agent::idle(&Site::start()),
            Benchmark::Mpi => slowdown::mpi(&Site::start()),
            Benchmark::Forks => slowdown::forks(&Site::start()),
            Benchmark::Start => prefix::start(&Site::start()),
            Benchmark::Relay => logs::relay(&Site::start()),
            Benchmark::Explain => logs::explain(&Site::start()),
            Benchmark::Prefilter => logs::prefilter(),
            Benchmark::Verdict => verdict::of_two_sizes(&Site::start()),
            Benchmark::Report => report::delay(),
            Benchmark::Burst => burst::of_two_sizes(),
            Benchmark::Stacks => stacks::of_two_sizes(),
            Benchmark::Collector => collector::reports(),
            Benchmark::Pages => collector::pages(),
            Benchmark::Usage => collector::usage(),
        }
        eprintln!("({benchmark:?} took {} s)", started.elapsed().as_secs());
    }
}
