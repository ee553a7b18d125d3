//! A program that exists only in a mount namespace, which is gone by the time of unwinding.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use firstfault_node::unwind::{CrashInput, Root};

use crate::program::{Program, functions};
use crate::tracer::site;

#[test]
fn a_held_root_gives_the_line_after_the_container_has_gone() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    let folder = program.path.parent().unwrap();
    let script = "mkdir image; mount -t tmpfs none image; cp app image; echo ready; read -r _";
    let mut holder = Command::new("unshare");
    holder
        .args(["--mount", "sh", "-ec", script])
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut holder = holder.spawn().unwrap();
    BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let root = Root::of(holder.id());
    let mut enter = Command::new("nsenter");
    enter.args(["--mount", "--target", &holder.id().to_string(), "prlimit", "--core=0"]);
    let input = tracer.capture_of(enter.arg(folder.join("image/app")).arg("null"));
    holder.wait().unwrap();

    assert_eq!(functions(&site(&input)), ["?"]);
    let input = CrashInput { root, ..input };
    program.assert_at(&site(&input).frames[0], "store", "store");
    assert!(Root::of(std::process::id()).is_none());
}
