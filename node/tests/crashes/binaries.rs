//! Binaries that are stripped, split, gone or damaged give a shorter answer, never a wrong one.

use firstfault_node::unwind::{describe, triage};

use crate::program::{Program, functions};
use crate::tracer::site;

const SPLIT: &str = "objcopy --only-keep-debug --compress-debug-sections app app.debug
    objcopy --strip-all --add-gnu-debuglink=app.debug app";

#[test]
fn without_debug_information_there_are_symbols_and_without_those_offsets() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    program.shell("strip --strip-debug app");
    let named = tracer.crash(&program, "null");
    assert_eq!((functions(&named), named.frames[0].line), (vec!["update", "main"], None));
    program.shell("strip app");
    let bare = tracer.crash(&program, "null");
    assert_eq!(functions(&bare)[..2], ["?", "?"]);
    assert!(bare.frames[0].build_id.is_some() && bare.frames[0].offset == named.frames[0].offset);
}

#[test]
fn a_function_that_the_linker_discarded_lends_no_name() {
    let crash = tracer!().crash(&Program::c("-DDISCARDED -ffunction-sections -Wl,--gc-sections"), "null");
    assert_eq!((functions(&crash), crash.frames[0].line), (vec!["update", "main"], None));
}

#[test]
fn a_separate_debug_file_is_used_only_if_it_is_of_this_build() {
    let mut tracer = tracer!();
    let other = Program::c("-O1");
    for options in ["", "-Wl,--build-id=none"] {
        let program = Program::c(options);
        program.shell(SPLIT);
        let input = tracer.capture(&program, "null");
        program.assert_at(&site(&input).frames[0], "store", "store");
        std::fs::copy(&other.path, program.path.with_file_name("app.debug")).unwrap();
        assert_eq!(functions(&site(&input))[0], "?");
    }
}

#[test]
fn a_binary_that_changed_after_the_crash_is_not_read() {
    let mut tracer = tracer!();
    for (change, note) in [
        ("rm app", "has been deleted"),
        ("cp -p app new; mv new app", "no longer the file"),
        ("sleep 0.05; cat /bin/sh >app", "no longer the file"),
        ("rm app; mkfifo app", "not a regular file"),
    ] {
        let program = Program::c("-O0");
        let input = tracer.capture(&program, "null");
        program.shell(change);
        let crash = site(&input);
        assert_eq!(crash.frames, triage(&input).frames, "{change}");
        assert_eq!(crash.frames[0].module.as_deref(), program.path.to_str());
        assert!(crash.note.unwrap().contains(note), "{change}");
    }
}

#[test]
fn a_damaged_binary_still_gives_the_module() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    let mut input = tracer.capture(&program, "null");
    input.at_us = i64::MAX;
    // Libraries play no part here, and reading their debug files 300 times would be slow.
    input.mappings =
        input.mappings.iter().filter(|found| program.path == *found.path).collect::<Vec<_>>().into();
    let (whole, mut random) = (std::fs::read(&program.path).unwrap(), fastrand::Rng::with_seed(3));
    for round in 0..300 {
        let mut bytes = whole.clone();
        for _ in 0..40 {
            bytes[random.usize(..whole.len())] = random.u8(..);
        }
        bytes.truncate(if round % 10 == 0 { random.usize(..whole.len()) } else { whole.len() });
        std::fs::write(&program.path, bytes).unwrap();
        let crash = describe(std::slice::from_ref(&input)).remove(0);
        assert_eq!(crash.frames[0].module.as_deref(), program.path.to_str(), "round {round}");
    }
}
