//! What the user is told after a failure, then and later, on a node with no agent.

use std::process::Stdio;

use firstfault_record::{Cause, Record};

use crate::sandbox::{Running, Sandbox, kill, machine_can, text};

const CRASH: &str = "sh -c 'kill -SEGV $$'";
/// A launcher whose one rank dies, and which then waits for `$1`.
const LAUNCHER_THAT_HANGS: &str = "PMI_RANK=0 PMI_SIZE=1 firstfault rank sh -c 'sleep 0.3; kill -SEGV $$'
    printf 'half '; sleep 0.2; echo line; until eval \"$1\"; do sleep 0.05; done";

fn record(json: &str) -> Record {
    serde_json::from_str(json).unwrap()
}

fn headlines(output: &str) -> usize {
    output.lines().filter(|line| line.starts_with("firstfault: the job failed")).count()
}

#[test]
fn the_report_starts_on_a_line_of_its_own_after_the_jobs_output() {
    let output = Sandbox::new().run(&["sh", "-c", "echo out; printf unfinished >&2; kill -SEGV $$"]);
    assert_eq!(text(&output.stdout), "out\n");
    assert!(text(&output.stderr).starts_with("unfinished\nfirstfault: the job failed: "), "{output:?}");
}

#[test]
fn a_message_in_the_middle_of_a_flood_on_standard_output_is_found() {
    let sandbox = Sandbox::new();
    let message =
        "mpirun noticed that process rank 3 with PID 77 on node n2 exited on signal 4 (Illegal instruction).";
    sandbox.program(
        "mpirun",
        format!("#!/bin/sh\nseq 400000; echo '{message}'; seq 400000; exit 132"),
        0o755,
    );
    sandbox.bash("firstfault --record r ./mpirun | cat >/dev/null");
    let verdict = record(&sandbox.read("r")).verdict;
    assert_eq!((verdict.cause, verdict.origin.rank), (Cause::IllegalInstruction, Some(3)));
}

#[test]
fn the_record_is_written_after_success_too_with_its_secrets_masked() {
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["--record", "r", "true", "--password", "hunter2"]);
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
    let record = record(&sandbox.read("r"));
    assert_eq!((record.verdict.cause, record.launch.exit_code), (Cause::None, Some(0)));
    assert_eq!(record.launch.command, ["true", "--password", "***"]);
}

#[test]
fn a_record_that_cannot_be_written_changes_neither_the_exit_code_nor_the_report() {
    let sandbox = Sandbox::new();
    let output = sandbox.bash("HOME=/dev/null firstfault --record /dev/full sh -c 'exit 3'");
    let said = text(&output.stderr);
    assert_eq!((output.status.code(), headlines(&said)), (Some(3), 1));
    assert!(
        said.contains("not kept") && said.contains("cannot write the record to /dev/full: No space"),
        "{said}"
    );
}

#[test]
fn a_record_on_standard_output_follows_the_jobs_output_instead_of_replacing_it() {
    let log = Sandbox::new().stdout_of("firstfault --record /dev/stdout echo result >log; cat log");
    assert_eq!(record(log.strip_prefix("result\n").unwrap()).launch.exit_code, Some(0));
}

#[test]
fn an_interrupt_is_not_blamed_on_the_exit_code_that_the_launcher_answers_it_with() {
    let sandbox = Sandbox::new();
    let launcher = "trap 'exit 1' INT; sleep 0.2; echo ready $$; while :; do sleep 0.05; done";
    let mut command = sandbox.command("env");
    command.args(["--default-signal", "firstfault", "--record", "r", "sh", "-c", launcher]);
    let mut running = Running::start(command.stderr(Stdio::null()));
    running.ready();
    kill(libc::SIGINT, &[running.pid()]);
    assert_eq!(running.wait().code(), Some(1));
    assert_eq!(record(&sandbox.read("r")).verdict.cause, Cause::Cancelled);
}

#[test]
fn nested_prefixes_report_once() {
    for inner in ["firstfault", "timeout 60 firstfault", "firstfault --record inner", "firstfault rank"] {
        let output = Sandbox::new().bash(&format!("firstfault {inner} {CRASH}"));
        assert_eq!(headlines(&text(&output.stderr)), 1, "{inner}: {output:?}");
    }
}

#[test]
fn a_job_that_was_only_submitted_under_a_prefix_reports_for_itself() {
    let output =
        Sandbox::new().bash(&format!("firstfault bash -c 'export -p' >saved; . ./saved; firstfault {CRASH}"));
    assert_eq!(headlines(&text(&output.stderr)), 1, "{output:?}");
}

#[test]
fn the_command_in_the_report_shows_it_again_and_the_list_has_the_newest_first() {
    let sandbox = Sandbox::new();
    let report = text(&sandbox.bash(&format!("exec firstfault {CRASH}")).stderr);
    let show = &report[report.find("firstfault show ").unwrap()..].trim();
    assert_eq!(sandbox.stdout_of(show).lines().next(), report.lines().next());
    assert_eq!(record(&sandbox.stdout_of(&format!("{show} --json"))).verdict.cause, Cause::SegmentationFault);
    assert!(sandbox.stdout_of(&format!("{show} --markdown")).starts_with(['#', '*']));

    sandbox.run(&["no-such-command"]);
    let list = sandbox.stdout_of("firstfault list");
    let rows: Vec<_> = list.lines().collect();
    assert!(
        rows.len() == 3 && rows[1].contains("launch_failure") && rows[2].contains("segmentation_fault"),
        "{list}"
    );
    assert_eq!(sandbox.stdout_of("firstfault list -n 1").lines().count(), 2);
}

#[test]
fn with_no_agent_and_no_copy_show_and_list_say_that_they_could_not_ask() {
    for arguments in [&["show", "../4182"][..], &["show", "--wait", "1s", "4182"], &["list"]] {
        let output = Sandbox::new().run(arguments);
        let said = text(&output.stderr);
        assert!(
            output.status.code() == Some(3) && said.contains("could not ask the collector"),
            "{output:?}"
        );
    }
}

#[test]
fn a_launcher_that_hangs_after_a_failure_is_reported_between_lines_and_left_running() {
    let sandbox = Sandbox::new();
    sandbox.program("mpirun", LAUNCHER_THAT_HANGS, 0o755);
    sandbox.bash("timeout 60 firstfault ./mpirun 'grep -q \"still running\" log && echo unharmed' >log 2>&1");
    let log = sandbox.read("log");
    assert!(log.contains("half line\n") && log.contains("\nunharmed\n"), "{log}");
    assert!(log.contains("\nfirstfault: the launcher is still running"), "{log}");
}

#[test]
fn end_on_fault_ends_such_a_job_and_the_fault_stays_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.program("mpirun", format!("trap 'exit 0' TERM; {LAUNCHER_THAT_HANGS}"), 0o755);
    let output = sandbox.bash("timeout 60 firstfault --end-on-fault --record r ./mpirun false");
    assert_eq!((output.status.code(), headlines(&text(&output.stderr))), (Some(1), 1), "{output:?}");
    assert_eq!(record(&sandbox.read("r")).verdict.cause, Cause::SegmentationFault);
}

#[test]
fn an_ordinary_user_learns_which_rank_of_a_real_mpi_job_crashed() {
    if !machine_can("which mpirun.openmpi mpirun.mpich") {
        return;
    }
    let user = if nix::unistd::geteuid().is_root() {
        "setpriv --reuid 65534 --regid 65534 --clear-groups"
    } else {
        ""
    };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/faults.c");
    for (mpi, options) in [("openmpi", "--oversubscribe --bind-to none"), ("mpich", "")] {
        let sandbox = Sandbox::new();
        sandbox
            .stdout_of(&format!("chmod 777 .; cp $(which firstfault) .; mpicc.{mpi} -g -o faults {source}"));
        for rank_prefix in ["", "./firstfault rank"] {
            let launch = format!("mpirun.{mpi} {options} -n 3 {rank_prefix} ./faults segv 2");
            let output = sandbox.bash(&format!("{user} ./firstfault --record r {launch}"));
            let verdict = record(&sandbox.read("r")).verdict;
            let found = (verdict.cause, verdict.origin.rank, headlines(&text(&output.stderr)));
            assert_eq!(found, (Cause::SegmentationFault, Some(2), 1), "{launch}: {}", text(&output.stderr));
        }
    }
}

#[test]
fn a_crash_that_a_launcher_announces_is_reported_though_it_returns_0_at_once() {
    let sandbox = Sandbox::new();
    let banner = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 77 RUNNING AT n2\n\
                  =   EXIT CODE: 139\nYOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)";
    for _ in 0..10 {
        let output = sandbox.run(&["echo", banner]);
        assert!(output.status.success() && text(&output.stderr).contains("segmentation fault"), "{output:?}");
    }
}
