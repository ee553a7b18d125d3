//! Steps from a frame to its caller by the binary's call-frame information.
//!
//! Frame pointers are not followed: a short backtrace is better than a wrong one.

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value, Vendor,
};

use super::aarch64;
use super::binary::Binary;
use super::capture::{Architecture, Capture};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The roles of an architecture's registers, by their numbers in DWARF.
struct Convention {
    stack_pointer: usize,
    frame_pointer: usize,
    /// On x86-64 no real register: the tables' name for the instruction pointer.
    return_address: usize,
    /// The registers that a call leaves as they were.
    preserved: &'static [usize],
    address_bits: u64,
    vendor: Vendor,
}

const X86_64: Convention = Convention {
    stack_pointer: 7,
    frame_pointer: 6,
    return_address: 16,
    preserved: &[3, 6, 12, 13, 14, 15],
    address_bits: u64::MAX,
    vendor: Vendor::Default,
};

const AARCH64: Convention = Convention {
    stack_pointer: 31,
    frame_pointer: 29,
    return_address: 30,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    address_bits: aarch64::ADDRESS_BITS,
    vendor: Vendor::AArch64,
};

/// One frame's registers, as far as they are known.
#[derive(Clone)]
pub struct Cursor<'a> {
    capture: &'a Capture,
    registers: [Option<u64>; 32],
    pub instruction_pointer: u64,
    /// The frame is in a call, so its instruction pointer is one past the instruction of interest.
    pub in_call: bool,
    /// Where on the stack the instruction pointer was found, unless that rests on a guess.
    pub saved_at: Option<u64>,
    /// This frame, or one that it called, was reached with a guessed frame pointer.
    pub guessed: bool,
}

pub enum Step<'a> {
    Caller(Box<Cursor<'a>>),
    Outermost,
    NoTable,
    /// The caller's place is saved beyond the captured part of the stack.
    OutOfStack,
    /// The function that begins at this address finds its frame by a register that is not known.
    NeedsFramePointer(u64),
    /// The code is of another architecture.
    Foreign,
}

impl<'a> Cursor<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let mut cursor = Self {
            capture,
            registers: std::array::from_fn(|index| capture.registers.get(index).copied()),
            instruction_pointer: capture.instruction_pointer,
            in_call: false,
            saved_at: None,
            guessed: false,
        };
        cursor.registers[cursor.convention().stack_pointer] = Some(capture.stack_pointer);
        cursor
    }

    /// The caller of a function that has not run its first instruction.
    pub fn before_call(capture: &'a Capture) -> Option<Self> {
        let mut cursor = Self { in_call: true, ..Self::new(capture) };
        if capture.architecture? == Architecture::Aarch64 {
            cursor.instruction_pointer = cursor.registers[AARCH64.return_address].take()?;
        } else {
            cursor.instruction_pointer = *capture.stack.first()?;
            cursor.registers[X86_64.stack_pointer] = capture.stack_pointer.checked_add(8);
        }
        Some(cursor)
    }

    pub fn architecture(&self) -> Option<Architecture> {
        self.capture.architecture
    }

    fn convention(&self) -> &'static Convention {
        if self.architecture() == Some(Architecture::Aarch64) { &AARCH64 } else { &X86_64 }
    }

    /// This frame with each frame pointer that it might have, lowest first. On both architectures
    /// that points at the word before the return address.
    pub fn guesses(&self, is_code: impl Fn(u64) -> bool) -> impl Iterator<Item = Self> {
        let convention = self.convention();
        let slots = (self.registers[convention.stack_pointer].unwrap_or(u64::MAX)..u64::MAX - 8).step_by(8);
        let words = slots.map_while(|slot| Some((slot, self.capture.stack_word(slot + 8)?)));
        words.filter(move |(_, word)| is_code(word & convention.address_bits)).map(|(slot, _)| {
            let mut guess = Self { guessed: true, ..self.clone() };
            guess.registers[convention.frame_pointer] = Some(slot);
            guess
        })
    }

    /// `address` is this frame's place in `binary`.
    pub fn step(&self, binary: &Binary, address: u64) -> Step<'a> {
        if self.architecture().is_none() {
            return Step::Foreign;
        }
        let step = self.by_eh_frame(binary, address).or_else(|| self.by_debug_frame(binary, address));
        step.unwrap_or(Step::NoTable)
    }

    fn by_eh_frame(&self, binary: &Binary, address: u64) -> Option<Step<'a>> {
        let (start, bytes) = binary.section(".eh_frame")?;
        let (mut section, bases) =
            (EhFrame::new(&bytes, LittleEndian), BaseAddresses::default().set_eh_frame(start));
        section.set_vendor(self.convention().vendor);
        let header = binary.section(".eh_frame_hdr");
        let entry = match &header {
            Some((start, index)) => {
                let bases = bases.clone().set_eh_frame_hdr(*start);
                let index = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
                index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            }
            None => section.fde_for_address(&bases, address, EhFrame::cie_from_offset),
        };
        self.apply(&section, &bases, &entry.ok()?, address)
    }

    fn by_debug_frame(&self, binary: &Binary, address: u64) -> Option<Step<'a>> {
        let (_, bytes) = binary.section(".debug_frame")?;
        let mut section = DebugFrame::new(&bytes, LittleEndian);
        section.set_vendor(self.convention().vendor);
        let bases = BaseAddresses::default();
        let entry = section.fde_for_address(&bases, address, DebugFrame::cie_from_offset).ok()?;
        self.apply(&section, &bases, &entry, address)
    }

    fn apply<'b>(
        &self,
        section: &impl UnwindSection<Bytes<'b>>,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<Bytes<'b>>,
        address: u64,
    ) -> Option<Step<'a>> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let evaluate = |expression: &UnwindExpression<usize>, frame| {
            self.evaluate(expression.get(section).ok()?, entry.cie().encoding(), frame)
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.register(*register).map(|base| base.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => evaluate(expression, None),
        };
        let recover = |rule| match rule {
            RegisterRule::Offset(offset) => self.capture.stack_word(frame?.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Some(frame?.wrapping_add_signed(offset)),
            RegisterRule::Register(other) => self.register(other),
            RegisterRule::Expression(expression) => self.capture.stack_word(evaluate(&expression, frame)?),
            RegisterRule::ValExpression(expression) => evaluate(&expression, frame),
            _ => None,
        };
        let convention = self.convention();
        let rule = row.register(Register(convention.return_address as u16));
        let saved_at = match rule {
            Some(RegisterRule::Offset(offset)) => frame.map(|frame| frame.wrapping_add_signed(offset)),
            _ => None,
        };
        let return_address = match rule {
            Some(RegisterRule::Undefined) => return Some(Step::Outermost),
            _ if frame.is_none() => return Some(Step::NeedsFramePointer(entry.initial_address())),
            None if self.architecture() == Some(Architecture::X86_64) => return Some(Step::Outermost),
            // An aarch64 function leaves it in the link register until it makes a call of its own.
            None | Some(RegisterRule::SameValue) => self.registers[convention.return_address],
            Some(rule) => recover(rule),
        };
        let instruction_pointer = match return_address {
            Some(0) => return Some(Step::Outermost),
            Some(address) => address & convention.address_bits,
            None => return Some(Step::OutOfStack),
        };
        let registers = std::array::from_fn(|index| match row.register(Register(index as u16)) {
            None if index == convention.stack_pointer => frame,
            None => self.registers[index].filter(|_| convention.preserved.contains(&index)),
            Some(RegisterRule::SameValue) => self.registers[index],
            // In an epilogue the table still points at a slot that has been popped.
            Some(RegisterRule::Offset(offset))
                if frame
                    .is_some_and(|frame| frame.wrapping_add_signed(offset) < self.capture.stack_pointer) =>
            {
                self.registers[index]
            }
            Some(rule) => recover(rule),
        });
        let in_call = !entry.is_signal_trampoline();
        let saved_at = saved_at.filter(|_| !self.guessed);
        Some(Step::Caller(Box::new(Self { registers, instruction_pointer, in_call, saved_at, ..*self })))
    }

    fn register(&self, register: Register) -> Option<u64> {
        if self.architecture() == Some(Architecture::X86_64)
            && usize::from(register.0) == X86_64.return_address
        {
            return Some(self.instruction_pointer);
        }
        *self.registers.get(usize::from(register.0))?
    }

    /// Signal frames, and functions that realign the stack for AVX, are described by expressions.
    fn evaluate(
        &self,
        expression: gimli::Expression<Bytes>,
        encoding: Encoding,
        frame: Option<u64>,
    ) -> Option<u64> {
        let mut evaluation = expression.evaluation(encoding);
        evaluation.set_max_iterations(1000);
        if let Some(frame) = frame {
            evaluation.set_initial_value(frame);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.capture.stack_word(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
