//! Each sample's verdict. In `samples/`, a line `@ TITLE: CAUSE CONFIDENCE [rank=N] [host=H] [function=F]`
//! starts a log, and a field that it leaves out must be null.

use firstfault_record::Verdict;

use crate::explain;

const OPEN_MPI: &str = include_str!("samples/open_mpi.txt");
const MPICH: &str = include_str!("samples/mpich.txt");
const SCHEDULERS: &str = include_str!("samples/schedulers.txt");
const RUNTIMES: &str = include_str!("samples/runtimes.txt");
const WORDING: &str = include_str!("samples/wording.txt");

#[derive(Clone, Debug)]
pub struct Sample {
    pub title: &'static str,
    pub expected: &'static str,
    pub log: &'static str,
}

pub fn all() -> Vec<Sample> {
    [OPEN_MPI, MPICH, SCHEDULERS, RUNTIMES, WORDING].into_iter().flat_map(parse).collect()
}

fn parse(file: &'static str) -> impl Iterator<Item = Sample> {
    file.trim_start_matches("@ ").split("\n@ ").map(|part| {
        let (heading, log) = part.split_once('\n').unwrap();
        let (title, expected) = heading.rsplit_once(": ").unwrap();
        Sample { title, expected, log }
    })
}

/// A verdict as a sample's heading gives it.
pub fn brief(verdict: &Verdict) -> String {
    let origin = &verdict.origin;
    let fields = [
        ("rank", origin.rank.map(|rank| rank.to_string())),
        ("host", origin.host.clone()),
        ("function", origin.function.clone()),
    ];
    let fields: String =
        fields.into_iter().filter_map(|(name, value)| Some(format!(" {name}={}", value?))).collect();
    format!("{} {}{fields}", verdict.cause, verdict.confidence)
}

fn check(file: &'static str) {
    let wrong: Vec<String> = parse(file)
        .map(|sample| (brief(&explain(sample.log).verdict), sample))
        .filter(|(found, sample)| found != sample.expected)
        .map(|(found, sample)| format!("{}: expected `{}`, found `{found}`", sample.title, sample.expected))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn open_mpi_is_understood() {
    check(OPEN_MPI);
}

#[test]
fn the_mpich_family_and_its_launchers_are_understood() {
    check(MPICH);
}

#[test]
fn schedulers_are_understood() {
    check(SCHEDULERS);
}

#[test]
fn runtimes_and_the_kernel_are_understood() {
    check(RUNTIMES);
}

#[test]
fn programs_own_words_are_understood() {
    check(WORDING);
}

#[test]
fn every_failure_has_evidence_and_a_summary_with_nothing_left_to_fill_in() {
    for sample in all().into_iter().filter(|sample| !sample.expected.starts_with("none")) {
        let verdict = explain(sample.log).verdict;
        let lines = 1..=sample.log.lines().count() as u64;
        let numbered =
            verdict.evidence.iter().all(|fact| fact.line.is_some_and(|line| lines.contains(&line)));
        assert!(!verdict.evidence.is_empty() && numbered, "{}: {verdict:?}", sample.title);
        assert!(!verdict.summary.contains('{'), "{}: {verdict:?}", sample.title);
    }
}

/// This is no sample: once its lines are joined, the tag signs the loader's message too.
#[test]
fn a_reason_that_only_stands_near_a_ranks_mpi_error_is_not_confirmed() {
    let log = "[n3:00777] *** An error occurred in MPI_Comm_spawn\n\
        [n3:00777] *** reported by process [1234,5]\n\
        [n3:00777] *** MPI_ERR_INTERN: internal error\n\
        ./worker: error while loading shared libraries: libfftw3.so.3: cannot open shared object file\n";
    assert_eq!(brief(&explain(log).verdict), "launch_failure likely rank=5 host=n3");
}
