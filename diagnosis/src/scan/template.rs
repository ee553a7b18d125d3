//! Tells lines that differ only in their numbers from lines that differ in what they say.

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
