//! Output that goes to a regular file: the command keeps the file, and the reason is still found in it.

use firstfault_record::{Cause, Confidence, Record};

use crate::sandbox::{Sandbox, machine_can, text};

const CRASH_ON_3: &str =
    "mpirun noticed that process rank 3 with PID 77 on node n2 exited on signal 4 (Illegal instruction).";
const CRASH_ON_1: &str =
    "mpirun noticed that process rank 1 with PID 12 on node n1 exited on signal 7 (Bus error).";
const HYDRA_BANNER: &str = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 77 RUNNING AT n2\n\
    =   EXIT CODE: 139\nYOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)";

/// Runs `script`, in which `./mpirun` runs `launcher`, and gives the record that it leaves in `r`.
fn record_of(launcher: &str, script: &str) -> Record {
    let sandbox = Sandbox::new();
    sandbox.program("mpirun", format!("#!/bin/sh\n{launcher}"), 0o755);
    let output = sandbox.bash(script);
    serde_json::from_str(&sandbox.read("r")).unwrap_or_else(|_| panic!("{script}: {output:?}"))
}

#[test]
fn the_command_has_the_file_itself() {
    let job = "sh -c 'test -f /dev/stdout && test -f /dev/stderr && echo a && sync /dev/stdout /dev/stderr'";
    assert_eq!(Sandbox::new().stdout_of(&format!("firstfault {job} >out 2>err && cat out err")), "a\n");
}

#[test]
fn a_size_limit_and_a_full_disk_end_the_command_as_they_do_without_the_prefix() {
    let sandbox = Sandbox::new();
    for (job, code) in [("exec seq 100000", "153\n"), ("trap \"\" XFSZ; exec seq 100000", "1\n")] {
        let script = format!("(ulimit -c 0 -f 1; exec firstfault sh -c '{job}' >log 2>&1); echo $?");
        assert_eq!(sandbox.stdout_of(&script), code, "{job}");
    }
    let on_small_disk = "mkdir disk; unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=64k none disk && eval \"$0\"'";
    if machine_can(&format!("{on_small_disk} true")) {
        let script = format!("{on_small_disk} 'firstfault seq 100000 >disk/log 2>&1; echo $?'");
        assert_eq!(sandbox.stdout_of(&script), "1\n");
    }
}

#[test]
fn the_reason_is_found_from_where_the_launch_began_and_cited_by_the_files_own_line() {
    let launcher = format!("seq 2; echo '{CRASH_ON_3}'; seq 100000; exit 132");
    let (earlier, launch) = (format!("echo '{CRASH_ON_1}'"), "firstfault --record r ./mpirun");
    for (script, line) in [
        (format!("{launch} >log"), 3),
        (format!("{launch} 2>&1 >log | cat"), 3),
        (format!("{earlier} >log; {launch} >>log 2>>log"), 4),
        (format!("exec >log 2>&1; {earlier}; {launch}"), 4),
        (format!("{{ seq 200000; {earlier}; }} >log; {launch} 1<>log"), 3),
    ] {
        let record = record_of(&launcher, &script);
        let findings =
            record.observers.iter().flat_map(|observer| &observer.output).flat_map(|output| &output.findings);
        assert!(findings.into_iter().all(|finding| finding.cause != Cause::BusError), "{script}");
        let (verdict, quoted) = (&record.verdict, |text: &str| text.contains("rank 3 with PID"));
        assert_eq!((&verdict.cause, verdict.origin.rank), (&Cause::IllegalInstruction, Some(3)), "{script}");
        let evidence = verdict.evidence.iter().find(|evidence| quoted(&evidence.text)).unwrap();
        assert_eq!(
            (evidence.file.as_ref().unwrap().ends_with("/log"), evidence.line),
            (true, Some(line)),
            "{script}"
        );
    }
}

#[test]
fn a_file_that_is_truncated_or_removed_is_still_read() {
    for trouble in [": >log", "rm log"] {
        let launcher = format!("{trouble}; echo '{CRASH_ON_3}'; exit 132");
        let record = record_of(&launcher, "seq 5000 >log; firstfault --record r ./mpirun >>log");
        assert_eq!(record.verdict.cause, Cause::IllegalInstruction, "{trouble}");
    }
}

#[test]
fn a_healthy_job_has_only_the_end_of_its_output_read() {
    // An end with none of the patterns' words is not scanned at all.
    let launcher = "head -c 50000000 /dev/zero; echo; echo 'handlers for Segmentation fault are in place'";
    let record = record_of(launcher, "firstfault --record r ./mpirun >log");
    let read: u64 =
        record.observers.iter().flat_map(|observer| &observer.output).map(|output| output.bytes).sum();
    assert!(record.verdict.cause == Cause::None && (1..2 << 20).contains(&read), "{read}");
}

#[test]
fn a_crash_that_the_launcher_announces_counts_though_it_returns_0() {
    let record = record_of(&format!("echo '{HYDRA_BANNER}'"), "firstfault --record r ./mpirun >log");
    assert_eq!(record.verdict.cause, Cause::SegmentationFault);
}

#[test]
fn another_launchs_errors_in_a_shared_file_fail_no_healthy_launch_and_confirm_nothing() {
    let neighbour =
        format!("until test -e began; do sleep 0.02; done; echo '{HYDRA_BANNER}'; touch done; sleep 60");
    let script = format!("exec >log 2>&1; {{ {neighbour}; }} & firstfault --record r ./mpirun; pkill -P $!");
    let launcher = "echo step; touch began; until test -e done; do sleep 0.02; done";
    assert_eq!(record_of(launcher, &script).verdict.cause, Cause::None);
    assert!(record_of(&format!("{launcher}; exit 139"), &script).verdict.confidence < Confidence::Confirmed);
}

#[test]
fn the_report_starts_on_a_line_of_its_own_and_says_which_file_could_not_be_read() {
    let sandbox = Sandbox::new();
    let user = if nix::unistd::geteuid().is_root() { "setpriv --reuid 65534" } else { "" };
    sandbox.bash(&format!(
        "chmod 777 .; cp $(which firstfault) .; exec >out 2>err; chmod 200 out
         {user} ./firstfault sh -c 'echo a; printf half >&2; exit 3'"
    ));
    let said = sandbox.read("err");
    assert!(
        said.starts_with("half\nfirstfault: the job failed")
            && said.contains("/out was not read: Permission"),
        "{said}"
    );
}

#[test]
fn secrets_in_quoted_output_are_masked_in_the_record_and_untouched_in_the_output() {
    let sandbox = Sandbox::new();
    let error = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n\
                 RuntimeError: db://ada:hunter2@db refused correcthorse";
    for redirection in [">log", "| cat >log"] {
        let script =
            format!("MY_TOKEN=correcthorse firstfault --record r sh -c 'cat error; exit 1' {redirection}");
        std::fs::write(sandbox.path("error"), error).unwrap();
        let report = text(&sandbox.bash(&script).stderr);
        assert_eq!(sandbox.read("log"), error);
        let kept = sandbox.read("r") + &report;
        assert!(kept.contains("db://ada:***@db refused ***") && !kept.contains("hunter2"), "{kept}");
    }
}

#[test]
fn a_home_directory_that_hangs_delays_no_report() {
    // Opening a FIFO waits for a writer, as a dead file server does. The record's name is known once the job runs.
    let job = "mkdir -p .local/state/firstfault; mkfifo .local/state/firstfault/$(id -u)-$FIRSTFAULT_LAUNCH~~.json; exit 3";
    let sandbox = Sandbox::new();
    let mut running = crate::sandbox::Running::start(sandbox.command("bash").args([
        "-c",
        "exec firstfault sh -c \"$0\" 2>&1",
        job,
    ]));
    assert!(running.line().starts_with("firstfault: the job failed"));
    assert_eq!(running.wait().code(), Some(3));
    assert!(running.rest().last().unwrap().ends_with("not kept: your home directory does not answer"));
}
