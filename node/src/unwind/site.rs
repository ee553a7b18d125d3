//! Builds a [`Crash`]: walks the stack, names each frame, and says why if it falls short.

use std::collections::HashMap;
use std::rc::Rc;

use firstfault_record::{CodeOwner, Crash, CrashKind, Frame};

use super::binary::Binary;
use super::instruction::{self, Decoded, LONGEST_INSTRUCTION};
use super::walk::{Cursor, Step};
use super::{Capture, CrashInput, Mapping, core_file, fault, mpi};

const MOST_FRAMES: usize = 48;

/// What can be said without opening a file: the faulting module, and the offset into it.
pub fn triage(input: &CrashInput) -> Crash {
    let mut crash = Crash { at_us: input.at_us, signal: input.signal, code: input.code, ..Crash::default() };
    let Some(capture) = &input.capture else {
        crash.note = Some("the registers at the fault were not captured".to_owned());
        return crash;
    };
    let place = capture.instruction_pointer;
    match code_at(input, place) {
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
            crash.note = walk(input, cursor, &mut binaries, &mut crash.frames).err();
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

/// The binaries opened so far, and the notes on those that could not be.
#[derive(Default)]
struct Binaries(HashMap<(String, u64), Result<Rc<Binary>, String>>);

impl Binaries {
    fn get(&mut self, input: &CrashInput, mapping: &Mapping) -> Result<Rc<Binary>, String> {
        let open = || Binary::open(mapping, input.at_us).map_err(|why| format!("{} {why}", mapping.path));
        self.0.entry((mapping.path.clone(), mapping.inode)).or_insert_with(|| open().map(Rc::new)).clone()
    }

    /// Up to one instruction's worth of the process's code, from `address` on.
    fn code(&mut self, input: &CrashInput, address: u64) -> Option<Vec<u8>> {
        let mapping = code_at(input, address).ok()?;
        Some(self.get(input, &mapping).ok()?.bytes_at(mapping.file_offset(address), LONGEST_INSTRUCTION))
    }
}

/// Classifies the fault, and gives the innermost frame that has code.
fn examine_fault<'a>(
    input: &CrashInput,
    capture: &'a Capture,
    binaries: &mut Binaries,
    crash: &mut Crash,
) -> Cursor<'a> {
    let (place, mut cursor) = (capture.instruction_pointer, Cursor::new(capture));
    if capture.registers.is_none() || input.signal == libc::SIGABRT {
        return cursor;
    }
    if input.signal == libc::SIGTRAP {
        // The instruction has already run: the pointer is at the next one.
        (crash.kind, cursor.in_call) = (CrashKind::Trap, true);
    } else if let Some(decoded) = binaries.code(input, place).and_then(|code| Decoded::new(&code, place)) {
        fault::classify(input, capture, &decoded, crash);
    } else if input.signal == libc::SIGSEGV
        && input.mappings.find(place).is_none_or(|mapping| !mapping.executable)
        && let Some(caller) = Cursor::before_call(capture)
        && let Some(code) = binaries.code(input, caller.instruction_pointer.wrapping_sub(LONGEST_INSTRUCTION as u64))
        // A null pointer may also have been reached by a tail call, or through the PLT.
        && (place < fault::NULL_PAGES || instruction::ends_in_indirect_call(&code))
    {
        (crash.kind, crash.address) = (CrashKind::BadCall, Some(format!("{place:#x}")));
        return caller;
    }
    cursor
}

/// Appends the frames from `cursor` outwards. The error says why they end early.
fn walk(
    input: &CrashInput,
    mut cursor: Cursor,
    binaries: &mut Binaries,
    frames: &mut Vec<Frame>,
) -> Result<(), String> {
    while frames.len() < MOST_FRAMES {
        let place = cursor.instruction_pointer.wrapping_sub(cursor.in_call.into());
        let mapping = code_at(input, place)?;
        let offset = mapping.file_offset(place);
        let found = binaries.get(input, &mapping).and_then(|binary| {
            let address = binary.address_of(offset).ok_or_else(|| format!("{} is damaged", mapping.path))?;
            Ok((binary, address))
        });
        let (binary, address) =
            found.inspect_err(|_| frames.push(locate(Frame::default(), &mapping, offset)))?;
        for frame in binary.frames_at(address) {
            frames.push(locate(Frame { build_id: binary.build_id.clone(), ..frame }, &mapping, address));
        }
        // What calls `main` is the same in every program, and libc's debug file is slow to read.
        if frames.last().is_some_and(|frame| frame.function.as_deref() == Some("main")) {
            return Ok(());
        }
        if input.capture.as_ref().is_some_and(|capture| capture.registers.is_none()) {
            return Err("only x86-64 code is unwound and decoded".to_owned());
        }
        cursor = match cursor.step(&binary, address) {
            Step::Caller(caller) => *caller,
            Step::Outermost => return Ok(()),
            Step::NoTable => return Err(format!("{} has no unwind table for that code", mapping.path)),
            Step::OutOfStack => {
                return Err("the callers lie beyond the captured part of the stack".to_owned());
            }
        };
    }
    Err(format!("only the innermost {MOST_FRAMES} frames are kept"))
}

fn code_at(input: &CrashInput, address: u64) -> Result<Mapping, String> {
    match input.mappings.find(address).filter(|mapping| mapping.executable) {
        Some(mapping) if mapping.is_file() => Ok(mapping),
        Some(_) => Err(format!("the code at {address:#x} is in no file: generated, or the kernel's vDSO")),
        None if input.mappings.is_empty() => {
            Err("the process was gone before its mappings were known".to_owned())
        }
        None => Err(format!("no code is known at {address:#x}")),
    }
}

/// Adds the module, the place in it, and whose code that is.
fn locate(frame: Frame, mapping: &Mapping, offset: u64) -> Frame {
    let name = mapping.path.rsplit('/').next().unwrap_or_default();
    let owner = if mpi::is_mpi_file(name) || frame.function.as_deref().is_some_and(mpi::is_mpi_function) {
        CodeOwner::Mpi
    } else if name.ends_with(".so") || name.contains(".so.") {
        CodeOwner::Library
    } else {
        CodeOwner::Application
    };
    Frame { module: Some(mapping.path.clone()), offset: Some(format!("{offset:#x}")), owner, ..frame }
}
