//! Decodes an x86-64 instruction: its text, the extensions it needs and the memory it touches. And for
//! aarch64 too, where a call goes.

use firstfault_record::Instruction;
use iced_x86::{
    Decoder, DecoderOptions, FastFormatter, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::capture::Architecture;
use super::{aarch64, extensions};

pub const LONGEST_INSTRUCTION: usize = 15;

pub struct Decoded(iced_x86::Instruction);

impl Decoded {
    /// The instruction at the start of `bytes`, which ran at `address`.
    pub fn new(bytes: &[u8], address: u64) -> Option<Self> {
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(Self(instruction))
    }

    pub fn to_record(&self) -> Instruction {
        let mut formatter = FastFormatter::new();
        formatter.options_mut().set_use_hex_prefix(true);
        formatter.options_mut().set_uppercase_hex(false);
        formatter.options_mut().set_rip_relative_addresses(true);
        let mut instruction = Instruction::default();
        formatter.format(&self.0, &mut instruction.text);
        for (name, flag) in self.0.cpuid_features().iter().filter_map(|feature| extensions::names(*feature)) {
            instruction.needs.push(name.to_owned());
            instruction.flags.extend(flag.map(str::to_owned));
        }
        instruction
    }

    /// Whether it exists only to stop the program.
    pub fn is_trap(&self) -> bool {
        matches!(self.0.mnemonic(), Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2)
    }

    /// The addresses that it reads or writes, those written first. An address is `None` if it
    /// depends on a register that is not captured: a thread-local variable's, or a gather's.
    pub fn accesses(&self, registers: &[u64; 16]) -> Vec<Option<u64>> {
        let mut factory = InstructionInfoFactory::new();
        let mut used = factory.info(&self.0).used_memory().to_vec();
        used.retain(|memory| memory.access() != OpAccess::NoMemAccess);
        used.sort_by_key(|memory| matches!(memory.access(), OpAccess::Read | OpAccess::CondRead));
        used.iter()
            .map(|memory| memory.virtual_address(0, |register, _, _| value(register, registers)))
            .collect()
    }
}

/// Where a call goes.
#[derive(Clone, Copy)]
pub enum Target {
    Address(u64),
    /// Through a register or through memory, with the pointer's address if that is fixed.
    Pointer(Option<u64>),
}

/// The call that `bytes` end in, if they do. `end` is the address after them.
pub fn call_ending_at(architecture: Architecture, bytes: &[u8], end: u64) -> Option<Target> {
    if architecture == Architecture::Aarch64 {
        let call = aarch64::Instruction::new(bytes.last_chunk::<4>()?)?;
        let direct = call.direct_call(end.wrapping_sub(4)).map(Target::Address);
        return direct.or(call.is_indirect_call().then_some(Target::Pointer(None)));
    }
    // Code cannot be decoded backwards, so each length is tried: first those of the usual calls.
    [5, 6].into_iter().chain(2..=bytes.len()).find_map(|length| {
        let start = bytes.len().checked_sub(length)?;
        let Decoded(call) = Decoded::new(&bytes[start..], end.wrapping_sub(length as u64))?;
        match call.len() == length {
            true if call.is_call_near() => Some(Target::Address(call.near_branch_target())),
            true if call.is_call_near_indirect() => Some(Target::Pointer(fixed_operand(&call))),
            _ => None,
        }
    })
}

/// The address of the pointer that an x86-64 PLT entry at `address` jumps through.
pub fn slot_of_stub(bytes: &[u8], address: u64) -> Option<u64> {
    let decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let first = decoder.into_iter().find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    fixed_operand(&first).filter(|_| first.is_jmp_near_indirect())
}

fn fixed_operand(instruction: &iced_x86::Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

fn value(register: Register, registers: &[u64; 16]) -> Option<u64> {
    /// From the order of the instruction encoding to DWARF's.
    const DWARF_NUMBER: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    match register {
        Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
        _ if register.is_gpr64() => Some(registers[DWARF_NUMBER[register.number()]]),
        _ if register.is_gpr32() => Some(registers[DWARF_NUMBER[register.number()]] & 0xffff_ffff),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Register number N holds N * 0x1000.
    fn accesses(bytes: &[u8]) -> Vec<Option<u64>> {
        Decoded::new(bytes, 0x40_0000)
            .unwrap()
            .accesses(&std::array::from_fn(|number| number as u64 * 0x1000))
    }

    #[test]
    fn addresses_follow_from_the_registers() {
        assert_eq!(accesses(&[0xf3, 0xaa]), [Some(0x5000)], "rep stosb");
        assert_eq!(accesses(&[0xf3, 0xa4]), [Some(0x5000), Some(0x4000)], "rep movsb");
        assert_eq!(
            accesses(&[0xc5, 0xfe, 0x7f, 0x44, 0xca, 0x20]),
            [Some(0x11020)],
            "vmovdqu [rdx+rcx*8+32]"
        );
        assert_eq!(accesses(&[0x50]), [Some(0x6ff8)], "push rax");
        assert_eq!(accesses(&[0x8b, 0x05, 0x10, 0, 0, 0]), [Some(0x40_0016)], "mov eax,[rip+16]");
        assert_eq!(accesses(&[0x64, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0]), [None], "mov eax,fs:[40]");
    }

    #[test]
    fn an_instruction_names_its_extension() {
        let instruction = Decoded::new(&[0x62, 0xf1, 0xed, 0x48, 0x58, 0xc1], 0).unwrap().to_record();
        assert_eq!(instruction.text, "vaddpd zmm0,zmm2,zmm1");
        assert_eq!((instruction.needs, instruction.flags), (vec!["AVX-512F".into()], vec!["avx512f".into()]));
    }
}
