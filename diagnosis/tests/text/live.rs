//! The same text under the prefix, where the command's own end is known.

use firstfault_diagnosis::scan::Scanner;
use firstfault_record::{Cause, Launch, Observer, ObserverKind};

use crate::{CRASH, conclude, progress, samples, saved, scan};

fn prefix(log: &str, exit_code: Option<i32>) -> Observer {
    let launch = Launch { exit_code, ..Launch::default() };
    Observer {
        id: "prefix".into(),
        kind: ObserverKind::Prefix,
        finished: exit_code.is_some(),
        launch,
        ..saved(scan(log))
    }
}

fn cause(log: &str, exit_code: Option<i32>) -> Cause {
    conclude([prefix(log, exit_code)]).verdict.cause
}

#[test]
fn exit_0_is_success_unless_hydra_or_a_crash_handler_reports_a_death() {
    const DEATHS: [&str; 7] = [
        "RUNNING AT",
        " received by node ",
        "] launch_procs ",
        "get host address",
        "] Signal: ",
        " at PC=",
        "] Caught signal ",
    ];
    let reports_death = |log: &str| DEATHS.iter().any(|words| log.contains(words));
    for sample in samples::all().into_iter().filter(|sample| !reports_death(sample.log)) {
        assert_eq!(cause(sample.log, Some(0)), Cause::None, "{}", sample.title);
    }
    assert_eq!(cause("=   PID 7 RUNNING AT n1\n=   EXIT CODE: 139\n", Some(0)), Cause::SegmentationFault);
    assert_eq!(cause("[proxy:0:1@n2] main: unable to change wdir to /x\n", Some(0)), Cause::LaunchFailure);
    assert_eq!(cause("a:7 terminated with signal 11 at PC=4013bf\n", Some(0)), Cause::SegmentationFault);
}

#[test]
fn a_running_job_has_failed_once_its_launcher_says_so_but_not_for_an_error_message() {
    assert_eq!(cause("cannot write cache: No space left on device\n", None), Cause::None);
    assert_eq!(cause(CRASH, None), Cause::SegmentationFault);
}

#[test]
fn a_warning_explains_a_failed_command_that_printed_nothing_else() {
    assert_eq!(cause("job.sh: line 3: ocean: command not found\n", Some(127)), Cause::LaunchFailure);
    assert_eq!(cause("cannot write restart: Read-only file system\n", Some(1)), Cause::StorageError);
    assert_eq!(cause("step 1\n", Some(3)), Cause::ApplicationError);
}

#[test]
fn an_unknown_programs_complaint_is_the_reason_wherever_it_stands_and_its_progress_is_none() {
    let abort = "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD\nwith errorcode 1.\n";
    let rule = "-".repeat(74);
    for (log, reason) in [
        ("the grid must divide evenly\ncleaning up\n".to_owned(), "the grid must divide evenly"),
        ("[E::load_index] cannot find the index\n".to_owned(), "[E::load_index] cannot find the index"),
        (
            "!!!!!!\n The table Si.upf\n could not be read\n!!!!!!\n".to_owned(),
            "The table Si.upf could not be read",
        ),
        (
            "ERROR: two meshes\nERROR: name one of them\n".to_owned(),
            "ERROR: two meshes ERROR: name one of them",
        ),
        (" the depth must be positive\nSTOP 1\n".to_owned(), "the depth must be positive"),
        ("ERROR STOP\n the depth must be positive\n".to_owned(), "the depth must be positive"),
        (
            format!(
                "the mesh has no cells\n{rule}\nA notice.\n  Error: Operation now in progress (115)\n{rule}\n"
            ),
            "the mesh has no cells",
        ),
        (format!("reading the coast\n{abort}the coast has too few points\n"), "the coast has too few points"),
    ] {
        let verdict = conclude([prefix(&log, Some(1))]).verdict;
        assert!(verdict.summary.ends_with(&format!(": {reason}")), "{log}: {verdict:?}");
        assert!(verdict.advice.iter().all(|step| !step.contains("no reason")), "{log}: {verdict:?}");
    }
    let verdict = conclude([prefix("writing the first restart file\n", Some(1))]).verdict;
    assert!(
        !verdict.summary.contains("restart") && verdict.evidence[0].text.contains("restart"),
        "{verdict:?}"
    );
}

#[test]
fn the_end_of_the_output_file_puts_the_schedulers_banner_in_order() {
    let banner =
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T14:02:11 DUE TO TIME LIMIT ***\n";
    let verdict = |tail: String| conclude([prefix(CRASH, None), saved(scan(tail))]).verdict.cause;
    assert_eq!(verdict(format!("{banner}{CRASH}")), Cause::TimeLimit);
    assert_eq!(verdict(format!("{CRASH}{banner}")), Cause::SegmentationFault);
}

#[test]
fn the_errors_of_a_ranks_peers_are_no_part_of_its_traceback() {
    let uncaught =
        "Traceback (most recent call last):\n  File \"run.py\", line 9, in <module>\nKeyError: 'dt'\n";
    for after in [
        "[n1][[7001,1],0][btl_tcp_frag.c:228] readv failed: Connection reset by peer (104)\n",
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T14:02:11 ***\nwrite failed: Broken pipe\n",
    ] {
        let verdict = conclude([prefix(&format!("{uncaught}{after}"), Some(1))]).verdict;
        assert!(verdict.summary.ends_with("raised KeyError: 'dt'"), "{verdict:?}");
        let cancels = verdict.consequences.iter().filter(|line| line.contains("cancelled")).count();
        assert_eq!(cancels, usize::from(after.contains("CANCELLED")), "{verdict:?}");
    }
}

#[test]
fn of_the_copies_that_ranks_tore_the_whole_one_is_quoted() {
    let copy = "Error in user input:\nInvalid input values\n";
    let summary = conclude([prefix(&format!("{copy}\n{copy}  The file 'topol' is missing\n"), Some(1))])
        .verdict
        .summary;
    assert!(summary.ends_with("Invalid input values The file 'topol' is missing"), "{summary}");
}

#[test]
fn a_ranks_own_word_comes_before_its_peers() {
    let log = "[n1:00000] *** An error occurred in Socket closed\n\
        MPI_ABORT was invoked on rank 4 in communicator MPI_COMM_WORLD\nwith errorcode 42.\n";
    let verdict = conclude([prefix(log, Some(42))]).verdict;
    assert_eq!((verdict.cause, verdict.origin.exit_code), (Cause::MpiAbort, Some(42)));
}

#[test]
fn the_revision_moves_only_when_a_message_may_have_come() {
    let mut scanner = Scanner::default();
    scanner.feed(0, progress(100_000).as_bytes());
    assert_eq!(scanner.revision(), 0);
    scanner.feed(0, CRASH.trim_end().as_bytes());
    assert!(scanner.revision() > 0);
    assert_eq!(scanner.snapshot().mpi.as_deref(), Some("Open MPI"));
}
