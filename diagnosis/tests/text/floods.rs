//! What is kept stays small, and still holds the first fault, however much is printed.

use firstfault_diagnosis::scan::Scanner;
use firstfault_record::{Cause, Scope};

use crate::{CRASH, conclude, explain, progress, saved, scan};

const RESET: &str = "[n1][[7001,1],0][btl_tcp_frag.c:228] readv failed: Connection reset by peer (104)\n";

#[test]
fn a_fault_in_the_middle_of_a_flood_is_found_and_the_flood_is_counted() {
    // Long lines keep the test quick: it is the number of blocks that spends a key's allowance.
    let flood = format!("{RESET}{}\n", "7".repeat(2000)).repeat(2500);
    let verdict = explain(format!("{flood}{CRASH}{flood}")).verdict;
    assert_eq!((verdict.cause, verdict.origin.rank), (Cause::SegmentationFault, Some(5)));
    assert_eq!(verdict.evidence[0].line, Some(5001));
    assert_eq!(verdict.consequences, ["5000 connection resets follow from this"]);
}

#[test]
fn distinct_errors_from_thousands_of_ranks_leave_a_small_record_with_their_number() {
    let log: String = (0..3000)
        .map(|rank| format!("srun: error: n{rank}: task {rank}: Exited with exit code {}\n", rank % 100 + 1))
        .collect();
    let record = explain(log);
    assert!(serde_json::to_vec(&record).unwrap().len() < 20_000);
    assert_eq!(record.verdict.summary, "rank 0 on n0 and 2999 others exited with code 1");
    assert_eq!(record.verdict.scope, Scope::SomeRanks);
}

#[test]
fn ranks_that_repeat_their_error_are_counted_once() {
    let line = |rank| {
        format!("[n1:41{rank}] *** reported by process [7001,{rank}]\n[n1:41{rank}] *** MPI_ERR_COUNT: x\n")
    };
    let summary = explain((0..40).map(line).collect::<String>().repeat(3)).verdict.summary;
    assert!(summary.contains(" 39 others "), "{summary}");
}

#[test]
fn one_endless_line_keeps_a_fault_and_only_a_short_quote() {
    let line = progress(400_000).replace('\n', " ");
    let output = scan(format!("{line}{}{line}", CRASH.replace('\n', " ")));
    assert_eq!(output.lines, 1);
    assert!(output.findings.iter().all(|finding| finding.text.len() < 400));
    assert_eq!(conclude([saved(output)]).verdict.origin.rank, Some(5));
}

#[test]
fn an_error_that_the_program_outlived_is_noted_but_is_no_failure() {
    let caught =
        "Traceback (most recent call last):\n  File \"fit.py\", line 3, in load\nKeyError: 'cache'\n";
    let verdict = explain(format!("{caught}{}", progress(20_000))).verdict;
    assert_eq!((verdict.cause, verdict.evidence.is_empty()), (Cause::None, false));
    assert_eq!(
        explain(format!("{caught}{}{CRASH}", progress(20_000))).verdict.cause,
        Cause::SegmentationFault
    );
}

#[test]
fn a_program_that_says_or_shows_that_it_went_on_has_not_failed_but_a_scripts_last_word_shows_nothing() {
    let caught =
        "Traceback (most recent call last):\n  File \"fit.py\", line 3, in load\nKeyError: 'cache'\n";
    let steps = "epoch 1 loss 0.5\nepoch 2 loss 0.4\n";
    for (log, cause) in [
        (format!("{caught}{steps}"), Cause::None),
        (format!("{caught}no cache, falling back to the archive\n"), Cause::None),
        ("CUDA out of memory. Reducing the batch to 32\n".to_owned(), Cause::None),
        (format!("{caught}Job finished successfully\n"), Cause::ApplicationError),
        (format!("{caught}{steps}{caught}"), Cause::ApplicationError),
        // Standard error overtakes the buffered lines of standard output.
        (format!("restart.nc: No space left on device\n{steps}"), Cause::StorageError),
    ] {
        assert_eq!(explain(&log).verdict.cause, cause, "{log}");
    }
}

#[test]
fn a_clue_next_to_the_failure_is_kept_after_many_of_its_kind() {
    let early = "ERROR: station 12 has no data, skipped\n".repeat(50);
    let log = format!(
        "{early}{}ERROR: negative depth in cell 4411\napplication called MPI_Abort(MPI_COMM_WORLD, 1) - process 3\n",
        progress(20_000)
    );
    assert_eq!(explain(log).verdict.evidence[0].text, "ERROR: negative depth in cell 4411");
}

#[test]
fn streams_do_not_tear_each_others_lines() {
    let mut scanner = Scanner::default();
    scanner.name(1, "job.err");
    for piece in CRASH.as_bytes().chunks(5) {
        scanner.feed(1, piece);
        scanner.feed(0, b"step\n");
    }
    let evidence = &conclude([saved(scanner.snapshot())]).verdict.evidence[0];
    assert_eq!((evidence.file.as_deref(), evidence.line), (Some("job.err"), Some(1)));
}

#[test]
fn unknown_words_are_a_failure_only_at_the_end_of_the_only_stream() {
    let error = "ERROR: station 12 has no data\n";
    assert_eq!(explain(error).verdict.cause, Cause::ApplicationError);
    assert_eq!(explain(format!("{error}{}", "0.25 0.5\n".repeat(200))).verdict.cause, Cause::None);

    let mut scanner = Scanner::default();
    scanner.feed(0, b"wrote 40 stations\n");
    scanner.feed(1, error.as_bytes());
    assert_eq!(conclude([saved(scanner.snapshot())]).verdict.cause, Cause::None);
}

#[test]
fn a_backtrace_that_the_program_outlived_is_no_failure() {
    let backtrace = "#0  Foam::error::printStack(Foam::Ostream&)\n";
    assert_eq!(explain(backtrace).verdict.cause, Cause::Unknown);
    assert_eq!(explain(format!("{backtrace}{}", progress(20_000))).verdict.cause, Cause::None);
}
