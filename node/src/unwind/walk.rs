//! Steps from an x86-64 frame to its caller by the binary's call-frame information.
//!
//! Nothing is guessed from frame pointers or by scanning the stack: a short backtrace is better
//! than a wrong one.

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value, X86_64,
};

use super::Capture;
use super::binary::Binary;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const STACK_POINTER: usize = X86_64::RSP.0 as usize;
/// The registers that a call leaves as they were: rbx, rbp and r12 to r15.
const PRESERVED: [usize; 6] = [3, 6, 12, 13, 14, 15];

/// One frame's registers, as far as they are known.
#[derive(Clone)]
pub struct Cursor<'a> {
    capture: &'a Capture,
    registers: [Option<u64>; 16],
    pub instruction_pointer: u64,
    /// The frame is in a call, so its instruction pointer is one past the instruction of interest.
    pub in_call: bool,
}

pub enum Step<'a> {
    Caller(Box<Cursor<'a>>),
    Outermost,
    NoTable,
    /// The caller's place is saved beyond the captured part of the stack.
    OutOfStack,
}

impl<'a> Cursor<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let registers = capture.registers.map_or([None; 16], |registers| registers.map(Some));
        Self { capture, registers, instruction_pointer: capture.instruction_pointer, in_call: false }
    }

    /// The caller of a function that has not run its first instruction.
    pub fn before_call(capture: &'a Capture) -> Option<Self> {
        let mut cursor =
            Self { instruction_pointer: *capture.stack.first()?, in_call: true, ..Self::new(capture) };
        cursor.registers[STACK_POINTER] = capture.stack_pointer.checked_add(8);
        Some(cursor)
    }

    /// `address` is this frame's place in `binary`.
    pub fn step(&self, binary: &Binary, address: u64) -> Step<'a> {
        let step = self.by_eh_frame(binary, address).or_else(|| self.by_debug_frame(binary, address));
        step.unwrap_or(Step::NoTable)
    }

    fn by_eh_frame(&self, binary: &Binary, address: u64) -> Option<Step<'a>> {
        let (start, bytes) = binary.section(".eh_frame")?;
        let (section, bases) =
            (EhFrame::new(&bytes, LittleEndian), BaseAddresses::default().set_eh_frame(start));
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
        let section = DebugFrame::new(&bytes, LittleEndian);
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
        let instruction_pointer = match row.register(X86_64::RA) {
            None | Some(RegisterRule::Undefined) => return Some(Step::Outermost),
            Some(rule) => match recover(rule) {
                Some(0) => return Some(Step::Outermost),
                Some(address) => address,
                None => return Some(Step::OutOfStack),
            },
        };
        let registers = std::array::from_fn(|index| match row.register(Register(index as u16)) {
            None if index == STACK_POINTER => frame,
            None => self.registers[index].filter(|_| PRESERVED.contains(&index)),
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
        Some(Step::Caller(Box::new(Self { capture: self.capture, registers, instruction_pointer, in_call })))
    }

    fn register(&self, register: Register) -> Option<u64> {
        if register == X86_64::RA {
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
