//! `firstfault doctor` finds each broken link, and says what it costs and how to mend it.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::sandbox::{Sandbox, http_server, text};

/// The exit code and the output, with runs of spaces as one.
fn doctor(sandbox: &Sandbox, arguments: &[&str]) -> (i32, String) {
    let output = sandbox.firstfault(&["doctor"]).args(arguments).output().unwrap();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = text(&output.stdout).lines().map(squeeze).collect();
    for (index, _) in
        lines.iter().enumerate().filter(|(_, line)| line.starts_with("warn") || line.starts_with("FAIL"))
    {
        assert!(
            lines[index + 1].starts_with("lost: ") && lines[index + 2].starts_with("to mend: "),
            "{lines:#?}"
        );
    }
    (output.status.code().unwrap(), lines.join("\n"))
}

#[track_caller]
fn assert_finds(sandbox: &Sandbox, code: i32, words: &str) {
    let (actual, output) = doctor(sandbox, &[]);
    assert!(actual == code && output.contains(words), "exit code {actual}:\n{output}");
}

#[test]
fn having_no_agent_is_a_warning_and_every_source_is_still_checked() {
    let (code, output) = doctor(&Sandbox::new(), &[]);
    assert!(code == 0 && output.contains("warn agent none at"), "{output}");
    for subject in
        ["exits", "memory peaks", "signals", "kernel log", "cgroups", "/dev/shm", "collector", "clock"]
    {
        assert!(
            ["ok", "warn"].iter().any(|mark| output.contains(&format!("\n{mark} {subject} "))),
            "{subject}: {output}"
        );
    }
}

#[test]
fn broken_settings_and_a_dead_agent_are_failures() {
    let sandbox = Sandbox::new();
    drop(UnixListener::bind(sandbox.path("agent.sock")).unwrap());
    assert_finds(&sandbox, 1, "FAIL agent");
    sandbox.configure("", "wiat: 1s");
    assert_finds(&sandbox, 1, "config.yaml:3: prefix.wiat: unknown key; did you mean `wait`?");
}

#[test]
fn the_token_is_tried_on_the_collector_and_never_printed() {
    let sandbox = Sandbox::new();
    let collector =
        http_server(
            |request| if request.contains("Bearer right") { "404 Not Found" } else { "401 Unauthorized" },
        );
    sandbox.configure(&format!("url: 'http://{collector}/api/v1/records', token_file: token"), "");
    assert_finds(&sandbox, 1, "FAIL token cannot read token: No such file");
    sandbox.program("token", "wrong", 0o600);
    assert_finds(&sandbox, 1, &format!("FAIL collector {collector}: it refuses the token"));
    sandbox.program("token", "right-s3cret\n", 0o600);
    assert_finds(&sandbox, 0, &format!("ok collector {collector}: it answers"));
    sandbox.program("token", "right-s3cret\n", 0o644);
    assert_finds(&sandbox, 1, "FAIL token token is open to other users: run `chmod o= token`");
    assert!(!doctor(&sandbox, &[]).1.contains("s3cret"));
}

#[test]
fn a_collector_that_never_answers_and_a_failing_fallback_are_both_named() {
    let sandbox = Sandbox::new();
    let (listener, failing) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), http_server(|_| "503 Service Unavailable"));
    let silent = listener.local_addr().unwrap();
    let urls =
        format!("url: 'http://{silent}/api/v1/records', fallback_urls: ['http://{failing}/api/v1/records']");
    sandbox.configure(&format!("{urls}, timeout: 1s"), "");
    let (code, output) = doctor(&sandbox, &[]);
    assert!(
        code == 1
            && [silent, failing]
                .iter()
                .all(|address| output.contains(&format!("FAIL collector {address}: "))),
        "{output}"
    );
}

#[test]
fn the_test_failure_is_diagnosed_and_kept() {
    let sandbox = Sandbox::new();
    let (code, output) = doctor(&sandbox, &["--test-failure"]);
    assert!(code == 0 && output.contains("ok test failure rank 0"), "{output}");
    assert!(sandbox.stdout_of("firstfault list").contains("segmentation_fault"));
}
