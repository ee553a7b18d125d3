//! Builds a [`Crash`]: classifies the fault, names each frame, and says why if the stack falls short.

use firstfault_record::{Crash, CrashKind, Frame};

use super::backtrace::{Binaries, Code, locate};
use super::capture::{Architecture, Capture, CrashInput};
use super::instruction::{self, Decoded, LONGEST_INSTRUCTION, Target};
use super::walk::Cursor;
use super::{core_file, fault};

const MOST_FRAMES: usize = 48;

fn code(input: &CrashInput) -> Code<'_> {
    Code { mappings: &input.mappings, root: input.root.as_ref(), at_us: input.at_us }
}

/// What can be said without opening a file: the faulting module, and the offset into it.
pub fn triage(input: &CrashInput) -> Crash {
    let mut crash = Crash { at_us: input.at_us, signal: input.signal, code: input.code, ..Crash::default() };
    let Some(capture) = &input.capture else {
        crash.note = Some("the registers at the fault were not captured".to_owned());
        return crash;
    };
    let place = capture.instruction_pointer;
    match code(input).mapping_at(place) {
        Ok(mapping) => {
            crash.frames.push(locate(Frame::default(), &mapping, mapping.file_offset(place)));
            crash.note = Some("the binaries were not read".to_owned());
        }
        Err(note) => crash.note = Some(note),
    }
    crash
}

/// The full account of each crash, in order. Each binary is read once for all of them.
pub fn describe(inputs: &[CrashInput]) -> Vec<Crash> {
    let mut binaries = Binaries::default();
    let describe_one = |input: &CrashInput| {
        let mut crash = triage(input);
        if let Some(capture) = &input.capture {
            let cursor = examine_fault(input, capture, &mut binaries, &mut crash);
            crash.frames.clear();
            crash.note = name_frames(input, cursor, &mut binaries, &mut crash.frames).err();
            crash.frames.truncate(MOST_FRAMES);
        }
        if crash.kind == CrashKind::StackOverflow {
            crash.stack_limit_bytes = input.stack_limit_bytes;
        }
        crash.core_file = input.core_dumped.then(|| core_file::place(input)).flatten();
        crash
    };
    inputs.iter().map(describe_one).collect()
}

/// Classifies the fault, and gives the innermost frame that has code.
fn examine_fault<'a>(
    input: &CrashInput,
    capture: &'a Capture,
    binaries: &mut Binaries,
    crash: &mut Crash,
) -> Cursor<'a> {
    let (place, mut cursor) = (capture.instruction_pointer, Cursor::new(capture));
    let Some(architecture) = capture.architecture.filter(|_| input.signal != libc::SIGABRT) else {
        return cursor;
    };
    if input.signal == libc::SIGTRAP {
        // On x86-64 the instruction has already run: the pointer is at the next one.
        (crash.kind, cursor.in_call) = (CrashKind::Trap, architecture == Architecture::X86_64);
    } else if let Some(bytes) = binaries.bytes_at(code(input), place) {
        match architecture {
            Architecture::Aarch64 => fault::classify_aarch64(input, capture, &bytes, crash),
            Architecture::X86_64 => {
                if let Some(decoded) = Decoded::new(&bytes, place) {
                    fault::classify_x86(input, capture, &decoded, crash);
                }
            }
        }
    } else if input.signal == libc::SIGSEGV
        && input.mappings.find(place).is_none_or(|mapping| !mapping.executable)
        && let Some(caller) = Cursor::before_call(capture)
        && let Some(bytes) = binaries.bytes_at(code(input), caller.instruction_pointer.wrapping_sub(LONGEST_INSTRUCTION as u64))
        // A null pointer may also have been reached by a tail call, or through the PLT.
        && (place < fault::NULL_PAGES || matches!(instruction::call_ending_at(architecture, &bytes, caller.instruction_pointer), Some(Target::Pointer(_))))
    {
        (crash.kind, crash.address) = (CrashKind::BadCall, Some(format!("{place:#x}")));
        return caller;
    }
    cursor
}

/// Appends the frames from `cursor` outwards. The error says why they end early.
fn name_frames(
    input: &CrashInput,
    cursor: Cursor,
    binaries: &mut Binaries,
    frames: &mut Vec<Frame>,
) -> Result<(), String> {
    let mut places = Vec::new();
    let walked = binaries.walk(code(input), cursor, &mut places);
    for place in places {
        if frames.len() >= MOST_FRAMES {
            return Err(format!("only the innermost {MOST_FRAMES} frames are kept"));
        }
        frames.extend(place.frames());
        // What calls `main` is the same in every program, and libc's debug file is slow to read.
        if frames.last().is_some_and(|frame| frame.function.as_deref() == Some("main")) {
            return Ok(());
        }
    }
    walked
}
