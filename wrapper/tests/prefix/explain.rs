//! `firstfault explain` on files as a support desk gets them.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, text};

const KILLED: &str =
    "mpirun noticed that process rank 5 with PID 0 on node n2 exited on signal 9 (Killed).\n";

fn with_log() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("job.err"), KILLED).unwrap();
    sandbox
}

fn verdict(sandbox: &Sandbox, script: &str) -> Value {
    serde_json::from_str::<Value>(&sandbox.stdout_of(script)).unwrap()["verdict"].take()
}

#[test]
fn a_file_standard_input_and_gzip_give_one_report() {
    let sandbox = with_log();
    let report = sandbox.stdout_of("firstfault explain job.err");
    assert!(
        report.starts_with("firstfault: the job failed: rank 5 on n2 was killed by SIGKILL (likely)\n"),
        "{report}"
    );
    assert_eq!(sandbox.stdout_of("firstfault explain - < job.err"), report);
    assert_eq!(
        sandbox.stdout_of("(head -c 20 job.err | gzip; tail -c +21 job.err | gzip) | firstfault explain -"),
        report
    );
}

#[test]
fn a_file_that_several_threads_share_keeps_its_order_and_its_line_numbers() {
    let sandbox = with_log();
    let script = "(seq 400000; cat job.err; seq 200000) >long; firstfault explain --json long";
    assert_eq!(verdict(&sandbox, script)["evidence"][0]["line"], 400_001);
}

#[test]
fn several_files_are_one_job_and_the_evidence_names_them() {
    let sandbox = with_log();
    fs::write(sandbox.path("dmesg"), "[81.2] eth0: up\n[99.5] Out of memory: Killed process 77 (ocean)\n")
        .unwrap();
    let verdict = verdict(&sandbox, "firstfault explain --json job.err dmesg");
    assert_eq!((&verdict["cause"], &verdict["origin"]["rank"]), (&"out_of_memory".into(), &5.into()));
    let last = verdict["evidence"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["file"], &last["line"]), (&"dmesg".into(), &2.into()));
}

#[test]
fn a_file_that_is_no_log_gets_a_message_that_says_so_and_the_rest_are_explained() {
    let sandbox = with_log();
    fs::write(sandbox.path("empty"), "").unwrap();
    fs::write(sandbox.path("field.dat"), (0..=255).cycle().take(5000).collect::<Vec<u8>>()).unwrap();
    sandbox.stdout_of("seq 50000 | gzip | head -c 40000 > cut.gz");
    let cases = [
        ("absent", "absent cannot be read: No such file", 1),
        ("/bin/sh", "/bin/sh is a binary program", 1),
        ("field.dat", "field.dat is binary, not text", 1),
        ("empty", "empty is empty", 0),
        ("cut.gz", "cut.gz was read only in part", 0),
    ];
    for (file, message, code) in cases {
        let output = sandbox.run(&["explain", file, "job.err"]);
        assert!(text(&output.stderr).contains(message), "{}", text(&output.stderr));
        assert!(text(&output.stdout).contains("rank 5 on n2"), "{file}");
        assert_eq!(output.status.code(), Some(code), "{file}");
    }
}

#[test]
fn a_directory_is_read_and_each_rank_is_taken_from_its_path() {
    let sandbox = Sandbox::new();
    let files = [
        ("out/1/rank.6/stderr", "forrtl: error (78): process killed (SIGTERM)\n"),
        ("out/1/rank.6/stdout", ""),
        ("out/1/rank.7/stderr", "[n1:77] Signal: Segmentation fault (11)\n"),
    ];
    for (name, text) in files {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), text).unwrap();
    }
    sandbox.stdout_of("cp /bin/sh out/core; mkfifo out/pipe; ln -s .. out/up; mkdir bare");
    for script in ["firstfault explain --json out 2>&1", "firstfault explain --json out/1/*/stderr"] {
        let verdict = verdict(&sandbox, script);
        assert_eq!(verdict["origin"]["rank"], 7, "{script}");
        assert_eq!(verdict["evidence"][0]["file"], "out/1/rank.7/stderr", "{script}");
    }
    assert!(text(&sandbox.run(&["explain", "bare"]).stderr).contains("found no text file"));
}

#[test]
fn utf16_as_windows_saves_it_is_read() {
    let script = "iconv -t UTF-16 job.err | firstfault explain --json -";
    assert_eq!(verdict(&with_log(), script)["origin"]["rank"], 5);
}

#[test]
fn a_line_larger_than_the_memory_allowed_is_read_and_its_first_fault_kept() {
    let script = "(tr -d '\\n' < job.err; head -c 40M /dev/zero | tr '\\0' 7) | (ulimit -d 32768; firstfault explain --json -)";
    assert_eq!(verdict(&with_log(), script)["origin"]["rank"], 5);
}

#[test]
fn a_sites_patterns_are_used_and_their_mistakes_named() {
    let sandbox = Sandbox::new();
    let settings = |message: &str| {
        fs::write(
            sandbox.path("config.yaml"),
            format!("patterns:\n  messages:\n    - {{name: a, {message}}}\n"),
        )
        .unwrap()
    };
    settings("contains: no licence, cause: launch_failure");
    assert_eq!(verdict(&sandbox, "echo No licence | firstfault explain --json -")["cause"], "launch_failure");
    let mistakes = [
        (
            "contains: no licence, cause: lauch_failure",
            ":3: patterns.messages[0].cause: unknown value `lauch_failure`; did you mean `launch_failure`?",
        ),
        ("contains: short, cause: abort", "patterns.messages[0].contains: must be 7 to 64 bytes"),
        ("contains: no licence, cause: abort, regex: '(x'", "patterns.messages[0].regex: unclosed group"),
    ];
    for (message, error) in mistakes {
        settings(message);
        let said = text(&sandbox.run(&["explain", "-"]).stderr);
        assert!(said.contains(error), "{said}");
    }
}
