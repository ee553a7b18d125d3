//! Every pattern against its samples, and the fast path against reading everything.

use std::collections::HashSet;

use firstfault_record::{Confidence, Finding, Output, Wording};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::pattern_set::PatternSet;
use super::reader::line_feeds;
use super::search::{Keys, Search};
use super::stream::{ALWAYS_READ, BLOCK};
use super::template::template_at;
use super::{MAX_KEY, MIN_KEY, Scanner};
use crate::patterns::{self, Pattern, topic};

fn scan(text: &str) -> Output {
    scan_reading(text, ALWAYS_READ)
}

fn matches(pattern: &Pattern, text: &str) -> bool {
    let output = scan(text);
    match pattern.only_informs {
        true => output.mpi.is_some() || output.job.is_some(),
        false => output.findings.iter().any(|finding| finding.pattern == pattern.name),
    }
}

fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn samples() -> Vec<&'static str> {
    patterns::built_in().iter().flat_map(|pattern| pattern.samples.iter().copied()).collect()
}

#[test]
fn every_row_compiles_has_keys_that_the_prefilter_takes_and_a_name_of_its_own() {
    let mut names = HashSet::new();
    for pattern in patterns::built_in() {
        let name = &pattern.name;
        assert!(names.insert(name), "{name} is used twice");
        pattern.compile().unwrap_or_else(|error| panic!("{name}: {error}"));
        for key in pattern.keys() {
            assert!((MIN_KEY..=MAX_KEY).contains(&key.len()) && !key.contains("  "), "{name}: {key:?}");
            let is_shortened = ["----", "====", "****", "####"].iter().any(|rule| key.contains(rule));
            assert!(!is_shortened, "{name}: normalising cuts the rule in {key:?} to three");
        }
    }
}

#[test]
fn every_row_matches_its_samples_and_rejects_its_counter_samples() {
    let mut faults = Vec::new();
    for pattern in patterns::built_in() {
        assert!(!pattern.samples.is_empty(), "{} has no sample", pattern.name);
        for (samples, expected) in [(&pattern.samples, true), (&pattern.counter_samples, false)] {
            let wrong = samples.iter().filter(|sample| matches(pattern, sample) != expected);
            faults.extend(wrong.map(|sample| format!("{} must match {sample:?}: {expected}", pattern.name)));
        }
    }
    assert_none(faults);
}

#[test]
fn a_systems_own_format_is_not_taken_for_prose() {
    let mut faults = Vec::new();
    for pattern in patterns::built_in().iter().filter(|pattern| pattern.wording == Wording::Format) {
        let findings = pattern.samples.iter().flat_map(|sample| scan(sample).findings);
        let demoted =
            findings.filter(|found| found.pattern == pattern.name && found.wording != Wording::Format);
        faults.extend(demoted.map(|found| format!("{}: {}", found.pattern, found.text)));
    }
    assert_none(faults);
}

#[test]
fn every_topic_is_the_first_that_fits_its_sample() {
    let tables = patterns::built_in().iter().filter_map(|pattern| pattern.topics).chain([&topic::GENERAL]);
    for topics in tables {
        for (place, topic) in topics.iter().enumerate() {
            assert_eq!(
                topics.iter().position(|other| other.fits(topic.sample)),
                Some(place),
                "{}",
                topic.sample
            );
        }
    }
}

#[test]
fn prose_with_a_rows_words_confirms_nothing() {
    let mut faults = Vec::new();
    for pattern in patterns::built_in().iter().filter(|pattern| pattern.confidence == Confidence::Confirmed) {
        let is_words = |key: &&str| key.chars().all(|c| c.is_ascii_alphabetic() || c == ' ');
        let plain = pattern
            .keys()
            .filter(is_words)
            .map(|key| format!("step 3 ended, {} and so on", key.trim().to_lowercase()));
        let supposed = pattern.keys().map(|key| format!("If you see {} then ask us.", key.trim()));
        for line in plain.chain(supposed) {
            let is_sure = |finding: &Finding| finding.confidence == Confidence::Confirmed;
            faults.extend(scan(&line).findings.iter().any(is_sure).then_some(line));
        }
    }
    assert_none(faults);
}

/// In the middle of a long stream only the prefilter has a block read, and it sees the bytes as they came.
#[test]
fn every_sample_has_a_key_that_shows_before_normalising() {
    let patterns = PatternSet::new(Vec::new());
    let unseen = samples().into_iter().filter(|sample| {
        let mut seen = false;
        patterns.find_keys(format!("\n{sample}\n").as_bytes(), |_, _| seen = true);
        !seen
    });
    assert_none(unseen.map(str::to_owned).collect());
}

/// Every block that starts before `read_until` is read, whatever the prefilter says.
fn scan_reading(text: &str, read_until: u64) -> Output {
    let mut scanner = Scanner::default();
    scanner.open(0).read_until = read_until;
    scanner.feed(0, text.as_bytes());
    scanner.snapshot()
}

const STORMS: [&str; 3] = [
    "srun: error: nNODE: task RANK: Segmentation fault\n",
    "Abort(1) on node RANK (rank RANK in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 1) - process RANK\n",
    "[nNODE:41] *** reported by process [7001,RANK]\n[nNODE:41] *** on communicator 3\n[nNODE:41] *** MPI_ERR_COUNT: x\n",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        max_shrink_iters: 8,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_prefilter_finds_what_a_search_for_each_key_finds(
        samples in prop::collection::vec(prop::sample::select(samples()), 20),
    ) {
        let (patterns, text) = (PatternSet::new(Vec::new()), samples.join(" ").replace('\n', " "));
        let mut found = Vec::new();
        patterns.find_keys(text.as_bytes(), |place, key| found.push((place.start, patterns.key(key))));
        let keys: HashSet<&str> = patterns::built_in().iter().flat_map(Pattern::keys).collect();
        let small = text.to_ascii_lowercase();
        let mut expected = Vec::new();
        for key in keys {
            let is_exact = key == key.to_ascii_uppercase();
            let (text, spelt) = if is_exact { (&text, key.to_owned()) } else { (&small, key.to_ascii_lowercase()) };
            expected.extend(text.match_indices(&spelt).map(|(start, _)| (start, key)));
        }
        found.sort_unstable();
        expected.sort_unstable();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn remembered_lines_give_the_keys_and_templates_that_searching_them_gives(
        samples in prop::collection::vec(prop::sample::select(samples()), 12),
        seed: u64,
    ) {
        let lines = samples.join("\n") + "\nrank 1 received signal 11\nSTOP 1\nexited with exit code 3\n";
        let (patterns, mut search, mut keys) = (PatternSet::new(Vec::new()), Search::default(), Keys::default());
        let mut digits = (0_u64..).map(|count| b'0' + ((seed ^ count).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u8 % 10);
        for _ in 0..8 {
            let copies = lines.repeat(2 * BLOCK / lines.len() + 1).into_bytes().into_iter();
            let text: Vec<u8> = copies.map(|byte| if byte.is_ascii_digit() { digits.next().unwrap() } else { byte }).collect();
            search.find(&patterns, &text, &mut keys);
            let mut expected = Vec::new();
            patterns.find_keys(&text, |place, key| expected.push((place.start as u64, key as u32)));
            let mut found: Vec<_> = keys.hits.iter().map(|hit| (hit.offset, hit.key)).collect();
            found.sort_unstable();
            expected.sort_unstable();
            prop_assert_eq!(found, expected);
            prop_assert_eq!(keys.line_feeds, line_feeds(&text));
            for hit in keys.hits.iter().filter(|hit| hit.template != 0) {
                prop_assert_eq!(hit.template, template_at(&text, hit.offset as usize));
            }
        }
    }

    #[test]
    fn counting_a_storm_gives_what_reading_it_gives(
        message in prop::sample::select(&STORMS[..]),
        stride in prop::sample::select(&[1_u32, 7, 1001][..]),
        odd_one in prop::sample::select(samples()),
    ) {
        let of_rank = |rank: u32| message.replace("RANK", &rank.to_string()).replace("NODE", &(rank / 16).to_string());
        let mut lines: Vec<String> = (0..1200).map(|at| of_rank(at * stride % 1200) + &"0".repeat(120) + "\n").collect();
        lines.insert(800, format!("{odd_one}\n"));
        let summary = |read_until: u64| -> Vec<_> {
            let findings = scan_reading(&lines.concat(), read_until).findings.into_iter();
            findings.map(|found| (found.pattern, found.line, found.repeats, found.ranks)).collect()
        };
        prop_assert_eq!(summary(0), summary(u64::MAX));
    }

    #[test]
    fn skipping_blocks_loses_no_finding(
        parts in prop::collection::vec((prop::sample::select(samples()), 0..BLOCK, 0..2_usize), 8),
        flood in prop::sample::select(&["step 7 rank 7 residual 5.1e-08 error: 1.0e-03\n", "7 0.25\n"][..]),
    ) {
        let filler = |bytes: usize| format!("{flood}{}\n", "0".repeat(150)).repeat(bytes / 200);
        let mut text = String::new();
        for (sample, gap, blocks) in parts {
            text += &format!("{}{sample}\n", filler(gap + blocks * BLOCK));
        }
        text += &filler(ALWAYS_READ as usize / 2);
        prop_assert_eq!(scan_reading(&text, 0), scan_reading(&text, u64::MAX));
    }
}
