//! Where a number stands in relation to a key: the third before it, say. Lines that differ only in their
//! numbers have their ranks in the same place.

use std::ops::BitAndAssign;

/// How far from the key, in bytes and in numbers.
const REACH: usize = 400;
const EACH_WAY: usize = 16;

/// A bit for each of the numbers after a key, and then for each of those before it, nearest first.
#[derive(Clone, Copy)]
pub struct Places(u32);

impl Places {
    pub const ANY: Self = Self(u32::MAX);

    pub fn are_known(self) -> bool {
        self.0 != 0
    }

    /// The number in the first of these places, for a key at `text[at]`.
    pub fn read(self, text: &[u8], at: usize) -> Option<u32> {
        match self.0.trailing_zeros() as usize {
            place @ ..EACH_WAY => after(text, at).nth(place),
            place => before(text, at).nth(place - EACH_WAY),
        }
        .and_then(value)
    }
}

impl BitAndAssign for Places {
    fn bitand_assign(&mut self, other: Self) {
        self.0 &= other.0;
    }
}

pub fn places_of(number: u32, text: &[u8], at: usize) -> Places {
    let all = (0..EACH_WAY).zip(after(text, at)).chain((EACH_WAY..2 * EACH_WAY).zip(before(text, at)));
    Places(all.filter(|(_, digits)| value(digits) == Some(number)).map(|(place, _)| 1 << place).sum())
}

/// On the key's own line only: the next belongs to whoever prints next.
fn after(text: &[u8], at: usize) -> impl Iterator<Item = &[u8]> {
    let near = &text[at + 1..text.len().min(at + REACH)];
    let line = &near[..memchr::memchr(b'\n', near).unwrap_or(near.len())];
    line.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty())
}

fn before(text: &[u8], at: usize) -> impl Iterator<Item = &[u8]> {
    text[at.saturating_sub(REACH)..at]
        .rsplit(|byte| !byte.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
}

fn value(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0_u32, |value, digit| value.checked_mul(10)?.checked_add(u32::from(digit - b'0')))
}
