//! Tokens, passwords and keys, each in a file of its own so that the settings can stay readable to all.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::Size;
use crate::file::{decode, read_at_most};

/// Enough for a private key with its certificates.
const MAX_SECRET_FILE_SIZE: Size = Size(64 << 10);
const MAX_TOKEN_BYTES: usize = 4 << 10;
/// The group `users`, which many sites give to every account.
const EVERYONES_GROUP: u32 = 100;

/// A secret that is fit for an HTTP header and never shows in debug output.
#[derive(Clone)]
pub struct Token(String);

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("cannot read {}: {reason}", file.display())]
    Unreadable { file: PathBuf, reason: io::Error },
    #[error(
        "{0} is open to other users: run `chmod {rights} {0}`, and replace the secret if they may have seen it",
        file.display()
    )]
    Exposed { file: PathBuf, rights: &'static str },
    #[error("the token file {} is empty", .0.display())]
    Empty(PathBuf),
    #[error("the token file {} must hold one word of printable ASCII, of at most 4 KiB", .0.display())]
    Malformed(PathBuf),
}

/// The text of a file that only its owner and its group may read or change.
pub fn read_secret(file: &Path) -> Result<String, TokenError> {
    let unreadable = |reason| TokenError::Unreadable { file: file.to_owned(), reason };
    let found = file.metadata().map_err(unreadable)?;
    let (others, rights) = if found.gid() == EVERYONES_GROUP { (0o066, "go=") } else { (0o006, "o=") };
    if found.is_file() && found.mode() & others != 0 {
        return Err(TokenError::Exposed { file: file.to_owned(), rights });
    }
    let bytes = read_at_most(file, MAX_SECRET_FILE_SIZE).map_err(unreadable)?;
    decode(&bytes, file).map_err(|error| unreadable(io::Error::other(format!("it {}", error.problem))))
}

impl Token {
    /// Reads the file's one word. White space around it and a byte-order mark are dropped.
    pub fn read(file: &Path) -> Result<Self, TokenError> {
        match read_secret(file)?.trim() {
            "" => Err(TokenError::Empty(file.to_owned())),
            word if word.len() <= MAX_TOKEN_BYTES && word.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(word.to_owned()))
            }
            _ => Err(TokenError::Malformed(file.to_owned())),
        }
    }

    /// A token that spells out these random bytes.
    pub fn from_random(bytes: &[u8]) -> Self {
        Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Token(..)")
    }
}
