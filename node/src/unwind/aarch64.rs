//! The few aarch64 instructions that say something about a stack or a fault, by the Arm
//! Architecture Reference Manual's encodings.

/// Return addresses may be signed in the bits above the 48 that Linux gives a process by default.
pub const ADDRESS_BITS: u64 = (1 << 48) - 1;
/// The top byte of a data address is a tag that the hardware ignores.
const UNTAGGED: u64 = (1 << 56) - 1;

pub struct Instruction(pub u32);

impl Instruction {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().map(|word| Self(u32::from_le_bytes(*word)))
    }

    fn bits(&self, lowest: u32, count: u32) -> u32 {
        (self.0 >> lowest) & ((1 << count) - 1)
    }

    fn signed(&self, lowest: u32, count: u32) -> i64 {
        i64::from((self.bits(lowest, count) << (32 - count)) as i32 >> (32 - count))
    }

    /// Where `bl` at `address` goes.
    pub fn direct_call(&self, address: u64) -> Option<u64> {
        (self.bits(26, 6) == 0b10_0101).then(|| address.wrapping_add_signed(4 * self.signed(0, 26)))
    }

    /// `blr`, and its forms that check a signature.
    pub fn is_indirect_call(&self) -> bool {
        self.0 & 0xfeff_f000 == 0xd63f_0000
    }

    /// `udf`, which exists only to stop the program.
    pub fn is_trap(&self) -> bool {
        self.bits(16, 16) == 0
    }

    /// Whether it belongs to the Scalable Vector Extension, which not every CPU has.
    pub fn is_sve(&self) -> bool {
        self.bits(25, 4) == 0b0010
    }

    /// The address of a plain load or store, of one register or a pair. `registers` are x0 to x30, then sp.
    pub fn access(&self, registers: &[u64]) -> Option<u64> {
        let (base, is_vector) = (*registers.get(self.bits(5, 5) as usize)?, self.bits(26, 1) == 1);
        let offset = match self.bits(27, 3) {
            0b111 if self.bits(25, 1) == 0 => {
                let scale = if is_vector && self.bits(23, 1) == 1 { 4 } else { self.bits(30, 2) };
                self.single_offset(scale, registers)?
            }
            // A pair. With mode 1 the offset is added afterwards.
            0b101 if self.bits(25, 1) == 0 && self.bits(23, 2) == 1 => 0,
            0b101 if self.bits(25, 1) == 0 => {
                self.signed(15, 7) << (2 + if is_vector { self.bits(30, 2) } else { self.bits(31, 1) })
            }
            _ => return None,
        };
        Some(base.wrapping_add_signed(offset) & UNTAGGED)
    }

    fn single_offset(&self, scale: u32, registers: &[u64]) -> Option<i64> {
        Some(match (self.bits(24, 1), self.bits(21, 1), self.bits(10, 2)) {
            (1, ..) => i64::from(self.bits(10, 12)) << scale,
            // The offset is added afterwards; an atomic operation has none.
            (_, 0, 0b01) | (_, 1, 0b00) => 0,
            (_, 0, _) => self.signed(12, 9),
            (_, 1, 0b10) => {
                let number = self.bits(16, 5) as usize;
                let index = if number == 31 { 0 } else { *registers.get(number)? };
                let index = match self.bits(13, 3) {
                    0b010 => i64::from(index as u32),
                    0b110 => i64::from(index as i32),
                    _ => index as i64,
                };
                index << (scale * self.bits(12, 1))
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_follow_from_the_registers() {
        let registers: Vec<u64> = (0..32).map(|number| number * 0x1000).collect();
        for (text, word, expected) in [
            ("ldr x0, [x1, #16]", 0xf940_0820, Some(0x1010)),
            ("str q0, [x2, #32]", 0x3d80_0840, Some(0x2020)),
            ("ldur w0, [x1, #-4]", 0xb85f_c020, Some(0xffc)),
            ("ldr x0, [x1], #8", 0xf840_8420, Some(0x1000)),
            ("ldr d0, [x1, x2, lsl #3]", 0xfc62_7820, Some(0x11000)),
            ("stp x29, x30, [sp, #-32]!", 0xa9be_7bfd, Some(0x1efe0)),
            ("ldp x29, x30, [sp], #32", 0xa8c2_7bfd, Some(0x1f000)),
            ("add x0, x1, x2", 0x8b02_0020, None),
        ] {
            assert_eq!(Instruction(word).access(&registers), expected, "{text}");
        }
    }
}
