//! Reading a large log: as it streams through the prefix, and afterwards with `explain`.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use firstfault_diagnosis::scan::{self, Scanner};
use firstfault_record::{Cause, Record};
use firstfault_tests::stdout_of;

use crate::outputs::{MIX, Output};
use crate::pairs::{Pairs, milliseconds, seconds};
use crate::site::Site;
use crate::table::{megabytes, row};

const PAIRS: usize = 6;
const LAST_WORDS: &str = "mpirun noticed that process rank 37 with PID 8812 on node n12 exited on signal 11 (Segmentation fault).\n";
const STRINGS: [&str; 7] =
    ["Segmentation fault", "Killed", "oom-kill", "MPI_ABORT", "CANCELLED", "Traceback", "BAD TERMINATION"];

pub fn relay(site: &Site) {
    let _agent = site.agent();
    let (mut to_file, mut to_pipe) = (Results::default(), Results::default());
    let run = |script: &str| {
        let _ = fs::remove_file(site.path("copy"));
        seconds(site.command("sh").args(["-c", script]))
    };
    for output in &MIX {
        output.write(&site.path("job.log"), "");
        // `cat` would have the kernel copy the file, which no job does.
        let write = "dd if=job.log bs=64k status=none >copy";
        to_file.add(output, Pairs::interleaved(PAIRS, || run(&format!("firstfault {write}")), || run(write)));
        let ours = || run("firstfault cat job.log | cat");
        to_pipe.add(output, Pairs::interleaved(PAIRS, ours, || run("cat job.log | cat | cat")));
    }
    to_file.print("Output to a regular file", "no prefix", [Some(1.05), None]);
    to_pipe.print("Output through a pipe", "one more `cat`", [Some(1.25), None]);

    // A relay that left its scanner behind would be fast for the wrong reason.
    run("firstfault --record record.json cat job.log | cat");
    let record: Record =
        serde_json::from_slice(&fs::read(site.path("record.json")).expect("a file")).expect("a record");
    let scanned = record.observers.iter().find_map(|observer| Some(observer.output.as_ref()?.bytes));
    assert_eq!(scanned, fs::metadata(site.path("job.log")).ok().map(|log| log.len()));
}

pub fn explain(site: &Site) {
    let (mut results, mut peak_kib) = (Results::default(), 0.0_f64);
    let strings = STRINGS.map(|text| ["-e", text]).concat();
    for output in &MIX {
        output.write(&site.path("job.log"), LAST_WORDS);
        let ours = || seconds(site.firstfault().args(["explain", "job.log"]));
        let peer = || seconds(site.command("rg").args(["--no-config", "-nF"]).args(&strings).arg("job.log"));
        results.add(output, Pairs::interleaved(PAIRS, ours, peer));

        let timed = ["-f", "%M", "-o", "peak", "firstfault", "explain", "--json", "job.log"];
        let record: Record =
            serde_json::from_str(&stdout_of(site.command("time").args(timed))).expect("a record");
        let is_storm = output.text().contains("MPI_ERR");
        assert_eq!(record.verdict.cause, if is_storm { Cause::MpiError } else { Cause::SegmentationFault });
        let peak = fs::read_to_string(site.path("peak")).expect("a file");
        peak_kib = peak_kib.max(peak.trim().parse().expect("kibibytes"));
    }
    results.print("`explain` on 256 MB", "ripgrep with seven strings", [Some(3.0), Some(1.5)]);
    let bytes = peak_kib * 1024.0;
    row("`explain`'s peak memory, worst input", &megabytes(bytes), "under 50 MB", bytes < 50e6);
}

/// The scanner does all of its work, and the libraries only search for its keys.
pub fn prefilter() {
    let keys = scan::keys();
    let mut builder = AhoCorasick::builder();
    let automaton = builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(&keys);
    let automaton = automaton.expect("an automaton");
    let alternatives: Vec<String> = keys.iter().map(|key| regex::escape(key)).collect();
    let mut builder = regex::bytes::RegexBuilder::new(&alternatives.join("|"));
    builder.unicode(false).case_insensitive(true).size_limit(1 << 28).dfa_size_limit(1 << 28);
    let expression = builder.build().expect("an expression");

    let (mut beside_automaton, mut beside_expression) = (Results::default(), Results::default());
    for output in &MIX {
        let text = output.text().repeat(4).into_bytes();
        let ours = || {
            time(|| {
                let mut scanner = Scanner::default();
                scanner.feed(0, &text);
                scanner.snapshot().findings.len()
            })
        };
        beside_automaton
            .add(output, Pairs::interleaved(2, ours, || time(|| automaton.find_iter(&text).count())));
        beside_expression
            .add(output, Pairs::interleaved(2, ours, || time(|| expression.find_iter(&text).count())));
    }
    beside_automaton.print("The whole scanner", "aho-corasick's search for its keys", [None, Some(1.0)]);
    beside_expression.print("The whole scanner", "regex-automata's search for its keys", [None, Some(1.0)]);
}

fn time(work: impl FnOnce() -> usize) -> f64 {
    let started = Instant::now();
    black_box(work());
    started.elapsed().as_secs_f64()
}

/// One measurement for each input of the mix.
#[derive(Default)]
struct Results(Vec<(&'static str, Pairs)>);

impl Results {
    fn add(&mut self, output: &Output, pairs: Pairs) {
        eprintln!("({}: {})", output.name, pairs.describe(milliseconds));
        self.0.push((output.name, pairs));
    }

    /// The worst input and the median one, which of two in the middle is the worse. Each is held to its own
    /// target, if it has one.
    fn print(mut self, what: &str, peer: &str, targets: [Option<f64>; 2]) {
        self.0.sort_by_cached_key(|(_, pairs)| (pairs.ratio().value * 1e6) as u64);
        let inputs = [("worst", &self.0[self.0.len() - 1]), ("median", &self.0[self.0.len() / 2])];
        for ((which, (name, pairs)), target) in inputs.into_iter().zip(targets) {
            let (what, measured) = (format!("{what}, {which} input ({name})"), pairs.describe(milliseconds));
            match target {
                Some(most) => {
                    row(&what, &measured, &format!("at most {most}x {peer}"), pairs.ratio().value <= most)
                }
                None => println!("| {what} | {measured} | none; the peer is {peer} | |"),
            }
        }
    }
}
