//! What is known of a thread before any file is read. None of it leaves the node.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::mappings::Mappings;
use super::root::Root;

/// The most of a stack that is kept. Fortran puts whole arrays there, and MPI's own calls reach 36 KiB.
const MOST_STACK_WORDS: usize = (128 << 10) / 8;

/// The kinds of code that can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

impl Architecture {
    pub const NATIVE: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else {
        None
    };
}

/// A thread at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    /// `None` for code that cannot be unwound, such as a 32-bit program's.
    pub architecture: Option<Architecture>,
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
    /// The general registers in DWARF's order. Empty for a sleeping thread: `/proc` has only the two above.
    pub registers: Vec<u64>,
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
    /// Where the mappings' paths begin, for a process in a container.
    pub root: Option<Root>,
    pub stack_limit_bytes: Option<u64>,
    /// The working directory, where a core file goes by default.
    pub directory: Option<String>,
    pub command: Option<String>,
    pub core_dumped: bool,
}

impl Capture {
    /// The registers to ask perf for, as bits of the kernel's `asm/perf_regs.h`.
    pub(crate) const PERF_REGISTERS: u64 = match Architecture::NATIVE {
        Some(Architecture::X86_64) => 0x00ff_01ff,
        Some(Architecture::Aarch64) => (1 << 33) - 1,
        None => 0,
    };

    /// Takes perf's registers, lowest bit of the mask first. Their number tells the architecture.
    pub fn from_perf(values: &[u64], is_64_bit: bool, stack: Vec<u64>) -> Option<Self> {
        let (architecture, stack_pointer, instruction_pointer, registers) = match *values {
            [ax, bx, cx, dx, si, di, bp, sp, ip, r8, r9, r10, r11, r12, r13, r14, r15] => {
                let all = vec![ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15];
                (Architecture::X86_64, sp, ip, all)
            }
            [.., sp, pc] if values.len() == 33 => (Architecture::Aarch64, sp, pc, values[..32].to_vec()),
            _ => return None,
        };
        let architecture = is_64_bit.then_some(architecture);
        Some(Self { architecture, instruction_pointer, stack_pointer, registers, stack })
    }

    /// Adds the outer part of the stack from the process, if that still lives. perf's own copy is
    /// short, and ends at the first page that was never touched. This can hang.
    pub fn read_outer_stack(&mut self, pid: u32) {
        let from = self.stack_pointer.saturating_add(8 * self.stack.len() as u64);
        self.stack.extend(read_words(pid, from, MOST_STACK_WORDS.saturating_sub(self.stack.len())));
    }

    /// The registers that decoding an x86-64 instruction needs.
    pub(super) fn x86_registers(&self) -> Option<&[u64; 16]> {
        self.registers.as_slice().try_into().ok().filter(|_| self.architecture == Some(Architecture::X86_64))
    }

    /// The word at `address`, if it was captured.
    pub fn stack_word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.stack_pointer).filter(|offset| offset % 8 == 0)?;
        self.stack.get(usize::try_from(offset / 8).ok()?).copied()
    }
}

/// Up to `length` bytes of a process's memory, as far as it is mapped. The process does not notice.
pub(super) fn read_memory(pid: u32, address: u64, length: usize) -> Vec<u8> {
    let (mut bytes, remote) = (vec![0; length], RemoteIoVec { base: address as usize, len: length });
    let read = process_vm_readv(Pid::from_raw(pid as i32), &mut [IoSliceMut::new(&mut bytes)], &[remote]);
    bytes.truncate(read.unwrap_or(0));
    bytes
}

/// The same in words.
pub fn read_words(pid: u32, address: u64, count: usize) -> Vec<u64> {
    read_memory(pid, address, 8 * count).as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}
