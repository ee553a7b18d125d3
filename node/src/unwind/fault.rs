//! What kind of fault it was, and at which address.
//!
//! The tracepoint does not carry `si_addr`, so the address is worked out from the instruction and
//! the registers. Where that leaves a choice that nothing decides, no address is given.

use firstfault_record::{Crash, CrashKind, FaultMapping, Instruction};

use super::aarch64;
use super::capture::{Capture, CrashInput};
use super::instruction::Decoded;

/// Linux maps nothing below this (`vm.mmap_min_addr`), so an address here is null plus an offset.
pub const NULL_PAGES: u64 = 64 << 10;
/// How far below the stack pointer code may write: x86-64's red zone and one push, or the
/// largest frame that one aarch64 store opens.
const RED_ZONE: u64 = if cfg!(target_arch = "aarch64") { 512 } else { 128 + 8 };
/// The largest stack frame that is believed. Fortran puts whole arrays there.
const LARGEST_FRAME: u64 = 64 << 30;

/// Fills in what the faulting x86-64 instruction tells.
pub fn classify_x86(input: &CrashInput, capture: &Capture, instruction: &Decoded, crash: &mut Crash) {
    let accesses = capture.x86_registers().map_or_else(Vec::new, |registers| instruction.accesses(registers));
    classify(input, capture, instruction.to_record(), instruction.is_trap(), &accesses, crash);
}

/// The same for the aarch64 instruction at the start of `bytes`, which is named only by its encoding.
pub fn classify_aarch64(input: &CrashInput, capture: &Capture, bytes: &[u8], crash: &mut Crash) {
    let Some(instruction) = aarch64::Instruction::new(bytes) else { return };
    let mut described =
        Instruction { text: format!(".inst {:#010x}", instruction.0), ..Instruction::default() };
    if instruction.is_sve() {
        // Whether it is of SVE or of SVE2 is not decoded, so no flag is held against the CPU's.
        described.needs.push("SVE or SVE2".to_owned());
    }
    let accesses = [instruction.access(&capture.registers)];
    classify(input, capture, described, instruction.is_trap(), &accesses, crash);
}

fn classify(
    input: &CrashInput,
    capture: &Capture,
    described: Instruction,
    is_trap: bool,
    accesses: &[Option<u64>],
    crash: &mut Crash,
) {
    let known = || accesses.iter().flatten().copied();
    let mut address = if let [only] = accesses[..] { only } else { None };
    match input.signal {
        libc::SIGILL if is_trap => crash.kind = CrashKind::Trap,
        libc::SIGILL if !described.needs.is_empty() => crash.kind = CrashKind::MissingInstruction,
        libc::SIGSEGV => {
            if let Some(null) = known().find(|address| *address < NULL_PAGES) {
                (crash.kind, address) = (CrashKind::NullDereference, Some(null));
            } else if let Some(beyond) = known().find(|address| is_beyond_stack(*address, capture)) {
                (crash.kind, address) = (CrashKind::StackOverflow, Some(beyond));
            }
        }
        // Only for a bus error: unmapping is not reported, so a segfault may be in a range that is gone.
        libc::SIGBUS if input.code == libc::BUS_ADRERR => {
            let in_file =
                |address| Some((address, input.mappings.find(address).filter(|found| found.is_file())?));
            let mut candidates: Vec<_> = known().filter_map(in_file).collect();
            candidates.sort_by_key(|(_, mapping)| !mapping.shared);
            if let Some((accessed, mapping)) = candidates.into_iter().next() {
                address = Some(accessed);
                crash.mapping = Some(FaultMapping {
                    length_bytes: mapping.end - mapping.start,
                    offset_bytes: mapping.file_offset(accessed),
                    shared: mapping.shared,
                    path: mapping.path,
                });
            }
        }
        _ => {}
    }
    if matches!(input.signal, libc::SIGSEGV | libc::SIGBUS) {
        crash.address = address.map(|address| format!("{address:#x}"));
    }
    crash.instruction = Some(described);
}

/// Either the stack pointer has left the stack and the access is to its frame, or it is at the
/// very end and the access is to the page below.
fn is_beyond_stack(address: u64, capture: &Capture) -> bool {
    let pointer = capture.stack_pointer;
    let end = if capture.stack.is_empty() { pointer.saturating_add(LARGEST_FRAME) } else { pointer & !0xfff };
    (pointer.saturating_sub(RED_ZONE)..end).contains(&address)
}
