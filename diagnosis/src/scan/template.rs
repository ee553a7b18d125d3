//! Tells lines that differ only in their numbers from lines that differ in what they say.

/// How much of a long line makes its template, before and after the key.
const BEFORE: usize = 100;
const AFTER: usize = 200;

/// A hash of the words of `text` that hold no digit, and of a number that follows `signal`, `code` or
/// `status`, since that decides the cause.
pub fn template(text: &[u8]) -> u64 {
    const DECISIVE: [[u8; 4]; 3] = [*b"gnal", *b"code", *b"atus"];
    let mix = |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // A word is known by its last eight bytes, in small letters.
    let (mut hash, mut word, mut previous, mut has_digit) = (0, 0_u64, 0_u64, false);
    for &byte in text.iter().chain(b" ") {
        if byte.is_ascii_alphanumeric() {
            word = word << 8 | u64::from(byte | 0x20);
            has_digit |= byte <= b'9';
        } else if word != 0 {
            if !has_digit || DECISIVE.contains(&(previous as u32).to_be_bytes()) {
                hash = mix(hash, word);
            }
            (previous, word, has_digit) = (word, 0, false);
        }
    }
    hash
}

/// The template of the line that has a key at `text[at]`. A key's first byte can be the line break before it.
pub fn template_at(text: &[u8], at: usize) -> u64 {
    let at = at + 1;
    let (low, high) = (at.saturating_sub(BEFORE), text.len().min(at + AFTER));
    let start = memchr::memrchr2(b'\n', b'\r', &text[low..at]).map_or(low, |found| low + found + 1);
    let end = memchr::memchr2(b'\n', b'\r', &text[at..high]).map_or(high, |found| at + found);
    template(&text[start..end])
}

pub fn blank(byte: u8) -> u8 {
    byte - if byte.is_ascii_digit() { byte & 0x0f } else { 0 }
}

/// Whether other digits in this line would give it another template.
pub fn depends_on_numbers(line: &[u8]) -> bool {
    let changed: Vec<u8> = line.iter().map(|&byte| byte ^ u8::from(byte.is_ascii_digit())).collect();
    template(line) != template(&changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_ignores_ranks_hosts_and_addresses_but_not_the_signal() {
        let of = |line: &str| template(line.as_bytes());
        assert_eq!(
            of("n7: rank 3 at 0x7fa0 died from signal 15"),
            of("n12: rank 4096 at 0xb died from signal 15")
        );
        assert_ne!(of("n7: rank 3 died from signal 15"), of("n7: rank 3 died from signal 11"));
        assert_ne!(of("task 3: Killed"), of("task 3: Aborted"));
    }
}
