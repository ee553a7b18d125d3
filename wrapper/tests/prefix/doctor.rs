//! `firstfault doctor` finds each broken link, and says what it costs and how to mend it.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::sandbox::{Sandbox, http_server, text};

/// The exit code and the output, with runs of spaces as one.
fn doctor(sandbox: &Sandbox, arguments: &[&str]) -> (i32, String) {
    let output =
        sandbox.firstfault(&["doctor"]).env("SLURMD_NODENAME", "n1").args(arguments).output().unwrap();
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
fn with_no_agent_the_test_failure_is_diagnosed_and_kept_but_does_not_pass() {
    let sandbox = Sandbox::new();
    let (code, output) = doctor(&sandbox, &["--test-failure"]);
    assert!(output.contains("ok test failure rank 0"), "{output}");
    assert!(code == 1 && output.contains("FAIL delivery no agent runs here"), "{output}");
    assert!(text(&sandbox.run(&["list"]).stdout).contains("segmentation_fault"));
}

#[test]
fn a_token_is_not_sent_in_the_clear_to_another_address() {
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    // Linux takes 0.0.0.0 to this machine, but it is no loopback address.
    let url = format!("http://0.0.0.0:{}/api/v1/records", listener.local_addr().unwrap().port());
    sandbox.program("token", "s3cret", 0o600);
    sandbox.configure(&format!("url: '{url}', token_file: token"), "");
    assert_finds(&sandbox, 1, "the token is not sent over plain http://");
    assert!(listener.accept().is_err());
}

#[test]
fn a_token_is_not_sent_to_a_loopback_port_that_another_user_holds() {
    if !nix::unistd::geteuid().is_root() {
        assert!(std::env::var_os("CI").is_none(), "this test needs root");
        return eprintln!("NOT RUN: it needs root");
    }
    // A socket belongs to the filesystem user of the thread that makes it.
    let bind = || {
        nix::unistd::setfsuid(4242.into());
        TcpListener::bind("127.0.0.1:0").unwrap()
    };
    let (sandbox, listener) = (Sandbox::new(), std::thread::spawn(bind).join().unwrap());
    sandbox.program("token", "s3cret", 0o600);
    sandbox.configure(
        &format!("url: 'http://{}/api/v1/records', token_file: token", listener.local_addr().unwrap()),
        "",
    );
    assert_finds(&sandbox, 1, "the token is not sent, since user 4242 holds the port");
}
