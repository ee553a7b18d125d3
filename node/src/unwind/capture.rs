//! What is known of a crash before any file is read. None of it leaves the node.

use serde::{Deserialize, Serialize};

use super::Mappings;

/// A thread at the moment of its fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
    /// The general registers in DWARF's order. Only x86-64 code has them, so only that is unwound.
    pub registers: Option<[u64; 16]>,
    /// The words from the stack pointer up. Empty if it points at no memory.
    pub stack: Vec<u64>,
}

/// One process's fatal fault.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CrashInput {
    pub at_us: i64,
    pub pid: u32,
    pub signal: i32,
    /// `si_code`.
    pub code: i32,
    pub capture: Option<Capture>,
    pub mappings: Mappings,
    pub stack_limit_bytes: Option<u64>,
    /// The working directory, where a core file goes by default.
    pub directory: Option<String>,
    pub command: Option<String>,
    pub core_dumped: bool,
}

impl Capture {
    /// The registers to ask perf for, as bits of the kernel's `asm/perf_regs.h`.
    pub(crate) const PERF_REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
        0x00ff_01ff
    } else if cfg!(target_arch = "aarch64") {
        0b11 << 31
    } else {
        0
    };

    /// Takes the values of [`Self::PERF_REGISTERS`], lowest bit first.
    pub(crate) fn from_perf(values: &[u64], is_64_bit: bool, stack: Vec<u64>) -> Option<Self> {
        let (stack_pointer, instruction_pointer, registers) = match *values {
            [ax, bx, cx, dx, si, di, bp, sp, ip, r8, r9, r10, r11, r12, r13, r14, r15] => {
                let all = [ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15];
                (sp, ip, is_64_bit.then_some(all))
            }
            [sp, pc] => (sp, pc, None),
            _ => return None,
        };
        Some(Self { instruction_pointer, stack_pointer, registers, stack })
    }

    /// The word at `address`, if it was captured.
    pub(super) fn stack_word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.stack_pointer).filter(|offset| offset % 8 == 0)?;
        self.stack.get(usize::try_from(offset / 8).ok()?).copied()
    }
}
