//! A process's environment. It is the process's own memory, so all in it is the user's claim.

use std::fs::File;
use std::io::Read;
use std::str::FromStr;

const MAX_BYTES: u64 = 1 << 20;
const MAX_ARGUMENT_BYTES: u64 = 64 << 10;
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

    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// These variables, and those of `rest` that they do not set.
    pub(super) fn before(self, rest: Self) -> Self {
        Self([self.0, rest.0].concat())
    }

    #[cfg(test)]
    pub fn from_words(words: &str) -> Self {
        Self(words.replace(' ', "\0").replace('+', " ").into_bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A process that has ended, or is in the middle of an exec, shows no variables either.
    pub(super) fn is_truly_empty(pid: u32) -> bool {
        let stat = procfs::process::Process::new(pid as i32).and_then(|process| process.stat());
        stat.is_ok_and(|stat| stat.env_start == stat.env_end && stat.env_end != Some(0))
    }

    /// The variables' names, in their order.
    pub(super) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0).filter_map(|entry| Some(&entry[..memchr::memchr(b'=', entry)?]))
    }

    /// Where a variable's value starts.
    fn position(&self, name: &str) -> Option<usize> {
        let is_named = |&at: &usize| {
            self.0[at..].strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
        };
        let mut starts = std::iter::once(0).chain(memchr::memchr_iter(0, &self.0).map(|end| end + 1));
        Some(starts.find(is_named)? + name.len() + 1)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0[self.position(name)?..].split(|&byte| byte == 0).next()?;
        str::from_utf8(value).ok().filter(|value| !value.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// A value that is fit to be kept in a record.
    pub fn label(&self, name: &str) -> Option<String> {
        self.get(name).map(label)
    }
}

/// A process's arguments, which are its own memory too. This can hang.
pub(super) fn arguments(pid: u32) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(format!("/proc/{pid}/cmdline"))
        .and_then(|file| file.take(MAX_ARGUMENT_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

/// Cuts a user's text short and drops control characters.
pub fn label(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect()
}
