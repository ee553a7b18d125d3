//! What kind of fault it was, and at which address.
//!
//! The tracepoint does not carry `si_addr`, so the address is worked out from the instruction and
//! the registers. Where that leaves a choice that nothing decides, no address is given.

use firstfault_record::{Crash, CrashKind, FaultMapping};

use super::instruction::Decoded;
use super::{Capture, CrashInput};

/// Linux maps nothing below this (`vm.mmap_min_addr`), so an address here is null plus an offset.
pub const NULL_PAGES: u64 = 64 << 10;
/// How far below the stack pointer code may write: the ABI's red zone, and one push.
const RED_ZONE: u64 = 128 + 8;
/// The largest stack frame that is believed. Fortran puts whole arrays there.
const LARGEST_FRAME: u64 = 64 << 30;

/// Fills in what the faulting instruction tells.
pub fn classify(input: &CrashInput, capture: &Capture, instruction: &Decoded, crash: &mut Crash) {
    let described = instruction.to_record();
    let accesses = capture.registers.map_or_else(Vec::new, |registers| instruction.accesses(&registers));
    let known = || accesses.iter().flatten().copied();
    let mut address = if let [only] = accesses[..] { only } else { None };
    match input.signal {
        libc::SIGILL if instruction.is_trap() => crash.kind = CrashKind::Trap,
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
