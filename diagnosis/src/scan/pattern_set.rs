//! The patterns in force, a site's first, and the prefilter of their keys.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use super::prefilter::Prefilter;
use super::template::blank;
use crate::patterns::{self, Pattern};

pub struct PatternSet {
    site: Vec<Pattern>,
    prefilter: Prefilter,
    /// The keys that hold a digit, with their digits blanked.
    with_digits: OnceLock<Prefilter>,
    /// The number of the key that each of the prefilter's strings stands for.
    key_of: Vec<usize>,
    /// Each key, and the numbers of the patterns that have it.
    keys: Vec<(String, Vec<usize>)>,
}

impl PatternSet {
    /// Scanners without patterns of a site's share one set.
    pub fn shared(site: Vec<Pattern>) -> Arc<Self> {
        static BUILT_IN: LazyLock<Arc<PatternSet>> = LazyLock::new(|| Arc::new(PatternSet::new(Vec::new())));
        if site.is_empty() { BUILT_IN.clone() } else { Arc::new(Self::new(site)) }
    }

    pub fn new(site: Vec<Pattern>) -> Self {
        let mut keys: Vec<(String, Vec<usize>)> = Vec::new();
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        for (number, pattern) in site.iter().chain(patterns::built_in()).enumerate() {
            for key in pattern.keys() {
                let known = *numbers.entry(key).or_insert_with(|| {
                    keys.push((key.to_owned(), Vec::new()));
                    keys.len() - 1
                });
                keys[known].1.push(number);
            }
        }
        // A key's leading space is a line break when the key starts a line.
        let at_line_start: Vec<(usize, String)> = (keys.iter().enumerate())
            .filter_map(|(number, (key, _))| Some((number, format!("\n{}", key.strip_prefix(' ')?))))
            .collect();
        let strings = keys.iter().map(|(key, _)| key).chain(at_line_start.iter().map(|(_, key)| key));
        let prefilter = Prefilter::new(strings.map(String::as_str));
        let key_of = (0..keys.len()).chain(at_line_start.iter().map(|&(number, _)| number)).collect();
        Self { site, prefilter, with_digits: OnceLock::new(), key_of, keys }
    }

    /// Calls `found` with the place and the number of every key in `text`, roughly in order.
    pub fn find_keys(&self, text: &[u8], mut found: impl FnMut(Range<usize>, usize)) {
        self.prefilter.find(text, |hit| {
            found(hit.start..hit.start + self.prefilter.key_length(hit.key), self.key_of[hit.key]);
        });
    }

    /// Whether this line, whose digits are blanked, would hold a key with some digits in their place.
    pub fn digits_can_matter(&self, line: &[u8]) -> bool {
        let prefilter = self.with_digits.get_or_init(|| {
            let keys = self.prefilter.keys().filter(|key| key.iter().any(u8::is_ascii_digit));
            let blanked = |key: &[u8]| {
                String::from_utf8_lossy(&key.iter().map(|&byte| blank(byte)).collect::<Vec<u8>>())
                    .into_owned()
            };
            Prefilter::new(keys.map(blanked).collect::<Vec<String>>().iter().map(String::as_str))
        });
        let mut is_found = false;
        prefilter.find(line, |_| is_found = true);
        is_found
    }

    pub fn key(&self, key: usize) -> &str {
        &self.keys[key].0
    }

    /// The patterns that have this key, with their numbers.
    pub fn with_key(&self, key: usize) -> impl Iterator<Item = (usize, &Pattern)> {
        self.keys[key].1.iter().map(|&number| {
            (number, self.site.get(number).unwrap_or_else(|| &patterns::built_in()[number - self.site.len()]))
        })
    }
}
