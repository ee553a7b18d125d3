//! The job's output arrives whole and in order, whatever happens to its reader or to the prefix.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use crate::sandbox::{Running, Sandbox, kill, state, text, until};

/// Announces itself, waits for the file `go`, and then counts to 300000.
const COUNT_ON_CUE: &str = "echo ready $$; until test -e go; do sleep 0.02; done; seq 300000";

fn counted() -> Vec<String> {
    (1..=300_000).map(|number| number.to_string()).collect()
}

#[test]
fn arbitrary_bytes_arrive_unchanged_on_each_stream() {
    Sandbox::new().stdout_of(
        "head -c 5000000 /dev/urandom >a; head -c 3000001 /dev/zero >b
         { firstfault sh -c 'cat a & cat b >&2; wait' | cat >out; } 2>&1 | cat >err && cmp a out && cmp b err &&
         firstfault cat a b | cmp - <(cat a b) &&
         firstfault cat b >>out && cmp out <(cat a b)",
    );
}

#[test]
fn streams_that_share_a_destination_keep_their_order() {
    let sandbox = Sandbox::new();
    let alternate = "firstfault sh -c 'for n in $(seq 1 2 4000); do echo $n; echo $((n + 1)) >&2; done'";
    for destination in [">log 2>&1", "2>&1 | cat >log", ">>log 2>>log"] {
        sandbox.stdout_of(&format!("rm -f log; {alternate} {destination}; seq 4000 | cmp - log"));
    }
}

#[test]
fn all_output_is_written_before_the_next_command_starts() {
    let sandbox = Sandbox::new();
    sandbox.stdout_of("for n in $(seq 5); do firstfault seq 50000; echo end; done | cat >a");
    sandbox.stdout_of("for n in $(seq 5); do seq 50000; echo end; done | cmp - a");
}

#[test]
fn an_unfinished_line_is_passed_on_at_once() {
    let sandbox = Sandbox::new();
    sandbox.stdout_of(
        "firstfault timeout 60 sh -c 'printf prompt; until test -s log; do sleep 0.02; done' | cat >log",
    );
    assert_eq!(sandbox.read("log"), "prompt");
}

#[test]
fn a_reader_that_goes_away_gives_the_command_its_sigpipe() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.stdout_of("firstfault yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141\n");
    assert_eq!(sandbox.stdout_of("firstfault yes 2>&1 | head -1; echo ${PIPESTATUS[0]}"), "y\n141\n");
    assert_eq!(sandbox.stdout_of("trap '' PIPE; firstfault yes | head -1; echo ${PIPESTATUS[0]}"), "y\n1\n");
}

#[test]
fn a_reader_that_goes_away_does_not_harm_a_command_that_is_done_writing() {
    let script =
        "firstfault sh -c 'echo a; sleep 0.3; echo b >&2' 2>err | head -1; echo ${PIPESTATUS[0]}; cat err";
    assert_eq!(Sandbox::new().stdout_of(script), "a\n0\nb\n");
}

#[test]
fn a_non_blocking_destination_loses_nothing() {
    let sandbox = Sandbox::new();
    let (mut reader, writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    let mut child = sandbox.firstfault(&["seq", "300000"]).stdout(OwnedFd::from(writer)).spawn().unwrap();
    let (mut all, mut piece) = (Vec::new(), [0; 512]);
    while let count @ 1.. = reader.read(&mut piece).unwrap() {
        all.extend(&piece[..count]);
    }
    assert!(child.wait().unwrap().success());
    assert!(text(&all).lines().eq(counted()));
}

#[test]
fn a_stalled_standard_output_does_not_hold_up_standard_error() {
    let job = "seq 300000 & sleep 0.2; echo heard >&2; wait";
    let reader = "timeout 60 sh -c 'until test -s err; do sleep 0.02; done' && wc -l";
    assert_eq!(
        Sandbox::new().stdout_of(&format!("firstfault sh -c '{job}' 2>err | {{ {reader}; }}")),
        "300000\n"
    );
}

#[test]
fn a_prefix_with_a_stalled_reader_can_still_be_ended() {
    let sandbox = Sandbox::new();
    let (_never_read, writer) = std::io::pipe().unwrap();
    let mut command = sandbox.firstfault(&["sh", "-c", "seq 30000; touch full; exec yes"]);
    let mut child = command.stderr(writer.try_clone().unwrap()).stdout(writer).spawn().unwrap();
    until("the pipe to fill", || sandbox.path("full").exists());
    kill(libc::SIGTERM, &[child.id() as i32]);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_destination_that_can_only_fail_fails_for_the_command_itself() {
    let script = "firstfault echo a >/dev/full; echo $?; firstfault echo a 1<config.yaml; echo $?";
    assert_eq!(Sandbox::new().stdout_of(script), "1\n1\n");
}

#[test]
fn a_daemon_that_holds_the_pipe_neither_delays_the_exit_nor_loses_output() {
    let sandbox = Sandbox::new();
    let job = format!("setsid sh -c '{COUNT_ON_CUE}' 9>&- &");
    let script = "exec 9>lock; flock 9; exec firstfault sh -c \"$0\"";
    let mut running = Running::start(sandbox.command("bash").args(["-c", script, &job]));
    running.ready();
    assert!(running.wait().success());
    sandbox.stdout_of("flock --wait 60 lock touch go");
    assert!(running.rest() == counted());
}

#[test]
fn a_daemon_that_never_stops_writing_does_not_delay_the_exit() {
    let sandbox = Sandbox::new();
    sandbox.stdout_of("firstfault sh -c 'yes & echo $! >pid; sleep 0.1' >/dev/null && kill $(cat pid)");
}

#[test]
fn the_job_and_its_output_outlive_a_prefix_that_is_killed_in_mid_flow() {
    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut sandbox.firstfault(&["sh", "-c", &format!("{COUNT_ON_CUE}; seq 300000")]));
    let witness = running.witness(running.ready());
    sandbox.stdout_of("touch go");
    assert_eq!(running.line(), "1");
    running.child.kill().unwrap();
    running.wait();
    assert!(running.rest() == [&counted()[1..], &counted()].concat());
    until("the witness to end with the output", || state(witness).is_none());
}

#[test]
fn a_prefix_that_is_killed_as_it_starts_never_leaves_half_a_job() {
    let sandbox = Sandbox::new();
    for delay in 0..40 {
        let mut running =
            Running::start(&mut sandbox.firstfault(&["sh", "-c", "touch began; echo a; echo b"]));
        std::thread::sleep(std::time::Duration::from_micros(delay * 250));
        running.child.kill().unwrap();
        running.wait();
        let lines = running.rest();
        assert_eq!(lines.len(), if std::fs::remove_file(sandbox.path("began")).is_ok() { 2 } else { 0 });
    }
}

#[test]
fn output_goes_on_while_the_prefix_is_stopped_and_after_the_witness_is_killed() {
    for stop_the_prefix in [true, false] {
        let sandbox = Sandbox::new();
        let mut running = Running::start(&mut sandbox.firstfault(&["sh", "-c", COUNT_ON_CUE]));
        let witness = running.witness(running.ready());
        if stop_the_prefix {
            kill(libc::SIGSTOP, &[running.pid()]);
        } else {
            kill(libc::SIGKILL, &[witness]);
            until("the witness to die", || state(witness).is_none());
        }
        sandbox.stdout_of("touch go");
        assert!(counted().into_iter().all(|expected| running.line() == expected));
        if stop_the_prefix {
            kill(libc::SIGCONT, &[running.pid()]);
        }
        assert!(running.wait().success());
    }
}
