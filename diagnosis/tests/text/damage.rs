//! Text as it really arrives gives the verdict of the clean file.

use firstfault_diagnosis::report;
use firstfault_diagnosis::scan::Scanner;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::samples::{self, Sample, brief};
use crate::{CRASH, explain, progress, scan};

fn check(damage: impl Fn(&str) -> Vec<u8>) {
    check_some(|_| true, damage);
}

fn check_some(applies: impl Fn(&Sample) -> bool, damage: impl Fn(&str) -> Vec<u8>) {
    let wrong: Vec<String> = samples::all()
        .into_iter()
        .filter(applies)
        .map(|sample| (brief(&explain(damage(sample.log)).verdict), sample))
        .filter(|(found, sample)| found != sample.expected)
        .map(|(found, sample)| format!("{}: expected `{}`, found `{found}`", sample.title, sample.expected))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn each_line(log: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    log.lines().map(change).collect::<String>().into_bytes()
}

/// A label or a syslog host at the start of a line says nothing once lines are joined or broken anew.
fn has_no_margin(sample: &Sample) -> bool {
    !sample.log.starts_with("2: ") && !sample.log.contains(" kernel: ")
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    check(|log| format!("\u{feff}{}", log.replace('\n', "\r\n")).into_bytes());
}

#[test]
fn colours_nuls_and_invalid_bytes_change_nothing() {
    check(|log| each_line(log, |line| format!("\x1b[1;31m{}\x1b[0m\0\n", line.replace(' ', "\x1b[m "))));
    check(|log| [b"caf\xe9 \xff\xfe\n", log.as_bytes(), b"\n\0\0\x80"].concat());
}

#[test]
fn time_stamps_in_front_change_nothing() {
    for stamp in ["2026-03-01T14:02:11.2040000Z ", "[14:02:11] ", "[Sun Mar  1 14:02:11 2026] "] {
        check(|log| each_line(log, |line| format!("{stamp}{line}\n")));
    }
}

#[test]
fn quoting_changes_nothing() {
    check(|log| each_line(log, |line| format!("> > {line}\n")));
}

#[test]
fn wrapping_by_mail_changes_nothing() {
    for width in [60, 72, 78] {
        check_some(has_no_margin, |log| {
            each_line(log, |line| {
                let mut lines = vec![String::new()];
                for word in line.split(' ') {
                    if lines[lines.len() - 1].len() + word.len() > width {
                        lines.push(String::new());
                    }
                    *lines.last_mut().unwrap() += &format!(" {word}");
                }
                lines.iter().map(|line| format!(">{line}\n")).collect()
            })
        });
    }
}

#[test]
fn lost_line_breaks_change_nothing() {
    check_some(has_no_margin, |log| log.replace('\n', " ").into_bytes());
}

#[test]
fn healthy_output_before_a_failure_changes_nothing() {
    check(|log| (progress(33_000 - log.len() / 2) + log).into_bytes());
}

#[test]
fn the_frames_of_ranks_that_crash_together_are_told_apart() {
    let log = "[n1:00011] Signal: Segmentation fault (11)\n[n1:00022] Signal: Segmentation fault (11)\n\
        [n1:00011] [ 0] ./ocean(advect+0x16)[0x4013bf][n1:00022] [ 0] ./ocean(mix+0x16)[0x4013bf]\n\
        [n1:00022] [ 1] ./ocean(_ZN4mesh4GridIdE6refineERKSt6vec[n1:00011] [ 1] ./ocean(main+0x9)[0x401000]\n\
        mpirun noticed that process rank 1 with PID 22 on node n1 exited on signal 11 (Segmentation fault).";
    let verdict = explain(log).verdict;
    let functions: Vec<_> = verdict.stack.iter().filter_map(|frame| frame.function.as_deref()).collect();
    assert_eq!(functions, ["mix", "mesh::Grid<double>::refine(…)"]);
    assert_eq!(verdict.candidates.len(), 2);
}

#[test]
fn a_message_across_the_edge_of_a_block_is_found_once_on_its_own_line() {
    for shift in (0..CRASH.len() + 8).step_by(13) {
        let before = "\n".repeat((256 << 10) - shift);
        let output = scan(format!("{before}{CRASH}{}", "\n".repeat(64 << 10)));
        let found: Vec<_> = output
            .findings
            .iter()
            .filter(|finding| finding.rank.is_some())
            .map(|finding| (finding.line, finding.repeats))
            .collect();
        assert_eq!(found, [(before.len() as u64 + 1, 0)], "{shift}");
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn some_logs() -> impl Strategy<Value = Vec<Sample>> {
    prop::collection::vec(prop::sample::select(samples::all()), 1..5)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn findings_do_not_depend_on_how_the_bytes_were_cut(
        logs in some_logs(),
        gap in 0..60_000_usize,
        cuts in prop::collection::vec(prop_oneof![1..9_usize, 1..40_000_usize], 8),
    ) {
        let text: String = logs.iter().map(|sample| format!("{}{}\n🌊", progress(gap), sample.log)).collect();
        let bytes = text.into_bytes();
        let (mut scanner, mut rest) = (Scanner::default(), bytes.as_slice());
        for cut in cuts.iter().chain(&[4096]).cycle() {
            let Some(piece) = rest.split_off(..rest.len().min(*cut)).filter(|piece| !piece.is_empty()) else { break };
            scanner.feed(0, piece);
        }
        prop_assert_eq!(scanner.snapshot(), scan(&bytes));
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn torn_and_spliced_text_always_gives_a_report_that_is_safe_to_print(
        logs in some_logs(),
        tears in prop::collection::vec((any::<prop::sample::Index>(), 0..40_usize, any::<Vec<u8>>()), 0..8),
    ) {
        let mut bytes: Vec<u8> = logs.iter().flat_map(|sample| sample.log.bytes()).collect();
        for (at, length, noise) in tears {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + length), noise);
        }
        let screen = report::text(&explain(bytes), &report::Options::default());
        prop_assert!(!screen.contains(|c: char| c.is_control() && c != '\n'), "{screen}");
    }
}
