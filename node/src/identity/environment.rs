//! A process's environment. It is the process's own memory, so all in it is the user's claim.

use std::fs::File;
use std::io::Read;
use std::str::FromStr;

const MAX_BYTES: u64 = 1 << 20;
const MAX_LABEL_CHARS: usize = 128;

/// `NAME=value` entries, each ended by a NUL.
#[derive(Default)]
pub struct Environment(Vec<u8>);

impl Environment {
    /// `None` if the process is gone or not ours to read. This can hang.
    pub fn of(pid: u32) -> Option<Self> {
        let mut bytes = Vec::with_capacity(16 << 10);
        File::open(format!("/proc/{pid}/environ")).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        Some(Self(bytes))
    }

    #[cfg(test)]
    pub fn from_words(words: &str) -> Self {
        Self(words.replace(' ', "\0").replace('+', " ").into_bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let starts = std::iter::once(0).chain(memchr::memchr_iter(0, &self.0).map(|end| end + 1));
        let rest = starts
            .into_iter()
            .find_map(|at| self.0[at..].strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        str::from_utf8(rest.split(|&byte| byte == 0).next()?).ok().filter(|value| !value.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// A value that is fit to be kept in a record.
    pub fn label(&self, name: &str) -> Option<String> {
        self.get(name).map(label)
    }
}

/// Cuts a user's text short and drops control characters.
pub fn label(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect()
}
