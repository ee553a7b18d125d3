//! Each kind of fault, in each language.

use firstfault_record::{CodeOwner, CrashKind};

use crate::program::{Program, functions};
use crate::tracer::site;

#[test]
fn a_null_dereference_has_its_inlined_frames_however_the_program_is_linked() {
    let mut tracer = tracer!();
    for options in
        ["", "-no-pie -gdwarf-4", "-static", "-gz -fno-asynchronous-unwind-tables", "-gsplit-dwarf"]
    {
        println!("{options}");
        let program = Program::c(options);
        let crash = tracer.crash(&program, "null");
        assert_eq!((&crash.kind, crash.address.as_deref()), (&CrashKind::NullDereference, Some("0x10")));
        assert_eq!((functions(&crash), &crash.note), (vec!["store", "update", "main"], &None));
        for (frame, name) in crash.frames.iter().zip(["store", "update", "main"]) {
            program.assert_at(frame, name, name);
            assert_eq!((frame.inlined, &frame.owner), (name == "store", &CodeOwner::Application));
        }
    }
}

#[test]
fn stacks_are_unwound_in_threads_signal_handlers_and_realigned_frames() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    let crash = tracer.crash(&program, "thread");
    assert_eq!((&functions(&crash)[..3], &crash.note), (&["store", "update", "in_thread"][..], &None));
    assert!(functions(&tracer.crash(&program, "handler")).ends_with(&["store", "update", "main"]));
    assert_eq!(functions(&tracer.crash(&program, "realigned")), ["store", "update", "realigned", "main"]);
}

#[test]
fn recursion_and_a_huge_frame_are_stack_overflows() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    // Where in a frame the stack ends changes from run to run.
    for (mode, function) in [("recurse", "recurse"); 8].into_iter().chain([("large-frame", "large_frame")]) {
        let crash = tracer.crash(&program, mode);
        assert_eq!((&crash.kind, functions(&crash)[0]), (&CrashKind::StackOverflow, function));
    }
}

#[test]
fn a_call_through_a_bad_pointer_is_placed_at_the_caller() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    for (mode, address) in [("null-call", "0x0"), ("wild-call", "0x123456789000")] {
        let crash = tracer.crash(&program, mode);
        assert_eq!((&crash.kind, crash.address.as_deref()), (&CrashKind::BadCall, Some(address)));
        program.assert_at(&crash.frames[0], "main", "call");
    }
}

#[test]
fn a_trap_a_missing_instruction_and_a_division_are_told_apart() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    assert_eq!(tracer.crash(&program, "trap").kind, CrashKind::Trap);
    program.assert_at(&tracer.crash(&program, "divide").frames[0], "main", "divide");
    let crash = tracer.crash(&program, "xop");
    assert_eq!(
        (crash.kind, crash.instruction.unwrap().flags),
        (CrashKind::MissingInstruction, vec!["xop".into()])
    );
}

#[test]
fn a_bus_error_inside_memset_names_the_unlinked_file_and_the_caller() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    let crash = tracer.crash(&program, "beyond-file segment");
    let mapping = crash.mapping.as_ref().unwrap();
    assert_eq!(program.path.with_file_name("segment").to_str(), Some(&*mapping.path));
    assert!(mapping.shared && mapping.length_bytes == 1 << 16 && mapping.offset_bytes >= 8192);
    assert_eq!(crash.frames[0].owner, CodeOwner::Library);
    program.assert_at(crash.frames.last().unwrap(), "main", "memset");
}

#[test]
fn an_uncaught_exception_leads_back_to_the_demangled_method() {
    let (mut tracer, program) = (tracer!(), Program::build("g++ -g -O1", "throw.cpp"));
    let crash = tracer.crash(&program, "");
    program.assert_at(
        &crash.frames[crash.frames.len() - 2],
        "mesh::Grid<double>::corner(int) const",
        "corner",
    );
}

#[test]
fn a_fortran_procedure_is_named_with_its_module() {
    let (mut tracer, program) = (tracer!(), Program::build("gfortran -g", "ocean.f90"));
    let crash = tracer.crash(&program, "");
    program.assert_at(&crash.frames[0], "ocean::advect", "advect");
    assert_eq!(functions(&crash), ["ocean::advect", "model", "main"]);
}

#[test]
fn another_architecture_gets_the_faulting_line_and_a_note() {
    let (mut tracer, program) = (tracer!(), Program::c(""));
    let mut input = tracer.capture(&program, "null");
    input.capture.as_mut().unwrap().architecture = None;
    let crash = site(&input);
    assert_eq!(functions(&crash), ["store", "update"]);
    assert!(crash.instruction.is_none() && crash.note.unwrap().contains("only x86-64"));
}
