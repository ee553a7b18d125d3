//! Real aarch64 programs crash under QEMU's user mode. That has no perf, so each writes its own capture.

use std::io::Write;
use std::process::Command;

use firstfault_node::unwind::{Capture, CrashInput, Mapping};
use firstfault_record::{Crash, CrashKind};

use crate::program::{Program, functions};
use crate::tracer::site;

fn crash(program: &Program, mode: &str) -> Crash {
    let folder = program.path.parent().unwrap();
    let mut qemu = Command::new("qemu-aarch64");
    qemu.args(["-L", "/usr/aarch64-linux-gnu"]).arg(&program.path).arg(mode).current_dir(folder);
    let signal = qemu.status().unwrap().code().unwrap();
    let bytes = std::fs::read(folder.join("capture")).unwrap();
    let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let maps = std::fs::read(folder.join("maps")).unwrap();
    let mappings: Vec<Mapping> =
        maps.split(|byte| *byte == b'\n').filter_map(Mapping::from_maps_line).collect();
    let capture = Capture::from_perf(&words[..33], true, words[33..].to_vec());
    site(&CrashInput { at_us: i64::MAX, signal, capture, mappings: mappings.into(), ..CrashInput::default() })
}

#[test]
fn aarch64_code_is_unwound_and_its_faults_are_classified() {
    if ["qemu-aarch64", "aarch64-linux-gnu-gcc"]
        .iter()
        .any(|tool| Command::new(tool).arg("--version").output().is_err())
    {
        assert!(std::env::var_os("CI").is_none(), "this test must run in CI");
        let _ = writeln!(std::io::stderr(), "NOT RUN: it takes qemu-user and gcc-aarch64-linux-gnu");
        return;
    }
    // The last signs return addresses, as most distributions' libraries now do.
    for options in ["-O0", "-O2 -mbranch-protection=standard"] {
        let program = Program::build(&format!("aarch64-linux-gnu-gcc -g -w {options}"), "aarch64.c");
        let null = crash(&program, "null");
        assert_eq!(functions(&null), ["store", "update", "main"]);
        program.assert_at(&null.frames[0], "store", "store");
        program.assert_at(&null.frames[1], "update", "update");
        assert_eq!((null.kind, null.address.as_deref()), (CrashKind::NullDereference, Some("0x10")));
        let call = crash(&program, "call");
        program.assert_at(&call.frames[0], "update", "call");
        assert_eq!(call.kind, CrashKind::BadCall);
        assert!(functions(&crash(&program, "abort")).ends_with(&["abort", "update", "main"]));
    }
}
