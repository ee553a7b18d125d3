//! Finds any of a thousand keys in text, at several gigabytes a second.
//!
//! Only every fourth six-byte gram of the text is looked up, in a filter that holds a gram of
//! each key for each of the four alignments, so one is always met. Aho-Corasick's vector search takes
//! too few keys, and its automaton reads every byte.
//!
//! A gram's hash gives a slot and a fingerprint. The slot holds the bits that none of its keys'
//! fingerprints has, so one `and` turns away all but about one gram in a thousand.

/// The shortest key. Its first and last grams each reach one byte beyond it.
pub const MIN_KEY: usize = GRAM + STRIDE - 3;
/// The longest key.
pub const MAX_KEY: usize = 64;

const GRAM: usize = 6;
const STRIDE: usize = 4;
/// Grams that share one check of the bounds.
const BATCH: usize = 8;
const SLOTS: usize = 1 << 14;
/// A gram keeps five bits of each byte, which makes the cases alike. The rest are set, not cleared:
/// a run of spaces must not hash to zero, which passes any slot.
const FOLD: u64 = !0x1f1f_1f1f_1f1f;

/// Where a key starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub start: usize,
    pub key: usize,
}

struct Entry {
    gram: u64,
    /// The key's first eight bytes, and the bits of them that must match. Keys that share a gram mostly differ
    /// in these.
    head: u64,
    mask: u64,
    key: u32,
    /// How far into its key the gram starts.
    lead: i8,
    /// The next entry of the same slot, counted from 1.
    next: u16,
}

/// A set of keys that match in any ASCII case, except those that are all capitals: solvers print
/// `error` on every line, and `ERROR` seldom.
pub struct Prefilter {
    /// Each key, and whether its case matters.
    keys: Vec<(Box<[u8]>, bool)>,
    unused_bits: Box<[u32; SLOTS]>,
    /// Each slot's first entry, counted from 1.
    first: Vec<u16>,
    entries: Vec<Entry>,
}

impl Prefilter {
    /// Keys keep their places as numbers. One that is too short or too long never matches.
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        let unused_bits = vec![u32::MAX; SLOTS].try_into().expect("the length is SLOTS");
        let mut prefilter = Self {
            keys: Vec::new(),
            unused_bits,
            first: vec![0; SLOTS],
            entries: Vec::with_capacity(SLOTS / 2),
        };
        for key in keys {
            let is_exact = !key.contains(|c: char| c.is_ascii_lowercase());
            if (MIN_KEY..=MAX_KEY).contains(&key.len()) {
                prefilter.add_grams(key.as_bytes(), is_exact);
            }
            prefilter.keys.push((key.as_bytes().into(), is_exact));
        }
        prefilter
    }

    fn add_grams(&mut self, key: &[u8], is_exact: bool) {
        let mask = word(&[if is_exact { 0xff } else { !0x20 }; 8][..key.len().min(8)]);
        for lead in (0..STRIDE).map(|phase| lead(key, phase)) {
            let (known, shift) = (gram(&key[lead.max(0) as usize..]) & !FOLD, if lead < 0 { 8 } else { 0 });
            // A byte beyond a short key can be anything, so every value of it gets an entry.
            let beyond = lead < 0 || lead as usize + GRAM > key.len();
            for byte in 0..if beyond { 32 } else { 1 } {
                let gram = known << shift | byte << if lead < 0 { 0 } else { 8 * (GRAM - 1) } | FOLD;
                let Ok(number) = u16::try_from(self.entries.len() + 1) else { return };
                let (slot, fingerprint) = hash(gram);
                self.unused_bits[slot] &= !fingerprint;
                let next = std::mem::replace(&mut self.first[slot], number);
                self.entries.push(Entry {
                    gram,
                    head: word(key) & mask,
                    mask,
                    key: self.keys.len() as u32,
                    lead,
                    next,
                });
            }
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|(key, _)| &**key)
    }

    pub fn key_length(&self, key: usize) -> usize {
        self.keys[key].0.len()
    }

    /// Calls `found` once for every key that lies whole in `text`, roughly in order.
    pub fn find(&self, text: &[u8], mut found: impl FnMut(Hit)) {
        let (mut at, unused_bits) = (0, &*self.unused_bits);
        while let Some(batch) = text[at..].first_chunk::<{ BATCH * STRIDE + 8 }>() {
            for place in 0..BATCH {
                let (slot, fingerprint) = hash(gram(&batch[place * STRIDE..]));
                if unused_bits[slot] & fingerprint == 0 {
                    self.verify(text, at + place * STRIDE, &mut found);
                }
            }
            at += BATCH * STRIDE;
        }
        for at in (at..text.len()).step_by(STRIDE) {
            let (slot, fingerprint) = hash(gram(&text[at..]));
            if unused_bits[slot] & fingerprint == 0 {
                self.verify(text, at, &mut found);
            }
        }
    }

    #[inline(never)]
    fn verify(&self, text: &[u8], at: usize, found: &mut impl FnMut(Hit)) {
        let gram = gram(&text[at..]);
        let mut next = self.first[hash(gram).0];
        while let Some(entry) = self.entries.get(usize::from(next).wrapping_sub(1)) {
            next = entry.next;
            let start = at.checked_add_signed(-isize::from(entry.lead)).filter(|_| entry.gram == gram);
            let Some(start) = start else { continue };
            let there = text.get(start..).unwrap_or_default();
            let is_key = |(key, exact): &(Box<[u8]>, bool)| {
                let there = there.get(..key.len()).unwrap_or_default();
                if *exact { *there == **key } else { there.eq_ignore_ascii_case(key) }
            };
            if word(there) & entry.mask == entry.head && is_key(&self.keys[entry.key as usize]) {
                found(Hit { start, key: entry.key as usize });
            }
        }
    }
}

/// The first six bytes, folded.
#[inline(always)]
fn gram(bytes: &[u8]) -> u64 {
    word(bytes) | FOLD
}

/// The first eight bytes. Those that are missing count as zero.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.first_chunk().map_or_else(short, |&word| u64::from_le_bytes(word))
}

/// A gram's slot and fingerprint.
#[inline(always)]
fn hash(gram: u64) -> (usize, u32) {
    let hash = gram.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> (64 - SLOTS.ilog2())) as usize, hash as u32)
}

/// Where to take the key's gram that is looked up when the key starts `phase` bytes before a lookup.
/// If no such gram lies whole in the key, it reaches one byte beyond.
fn lead(key: &[u8], phase: usize) -> i8 {
    let whole = key.windows(GRAM).enumerate().skip(phase).step_by(STRIDE);
    match whole.max_by_key(|(_, gram)| rarity(gram)) {
        Some((start, _)) => start as i8,
        None if phase == STRIDE - 1 => -1,
        None => phase as i8,
    }
}

/// How unlikely ordinary output is to hold a gram. Parts of two words are far rarer than one word.
fn rarity(gram: &[u8]) -> u32 {
    let of_byte = |byte: &u8| match byte.to_ascii_lowercase() {
        b' ' | b'0'..=b'9' | b'-' | b'=' | b'*' | b'.' => 0,
        b'e' | b't' | b'i' | b'o' | b'n' | b'r' | b'a' | b's' => 1,
        b'l' | b'c' | b'd' | b'm' | b'p' | b'u' | b':' => 2,
        _ => 3,
    };
    let letters = |part: &[u8]| part.iter().filter(|byte| byte.is_ascii_alphabetic()).count() as u32;
    let gap = gram.iter().position(|byte| !byte.is_ascii_alphabetic()).unwrap_or(0);
    gram.iter().map(of_byte).sum::<u32>() + 6 * letters(&gram[..gap]).min(letters(&gram[gap..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_every_length_is_found_at_every_alignment() {
        let words = "Out of memory: Killed process 12 (a.out) total-vm:9kB, anon-rss:7kB";
        for key in (MIN_KEY..=MAX_KEY).map(|length| &words[..length]) {
            let prefilter = Prefilter::new([key]);
            for lead in 0..2 * STRIDE {
                let mut hits = Vec::new();
                prefilter
                    .find(format!("{}{key}{:64}", "x".repeat(lead), "").as_bytes(), |hit| hits.push(hit));
                assert_eq!(hits, [Hit { start: lead, key: 0 }], "{key}");
            }
        }
    }

    #[test]
    fn a_key_is_found_once_at_every_alignment_and_in_any_case() {
        let prefilter = Prefilter::new(["forrtl:", "0031-250", "bad termination"]);
        for lead in 0..100 {
            for (key, words) in ["Forrtl:", "0031-250", "BAD TERMINATION"].into_iter().enumerate() {
                let mut hits = Vec::new();
                prefilter.find(format!("{}{words}", "x".repeat(lead)).as_bytes(), |hit| hits.push(hit));
                assert_eq!(hits, [Hit { start: lead, key }]);
            }
        }
    }
}
