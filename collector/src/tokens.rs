//! The collector's secrets: those that the settings name, and those that it makes for itself.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use firstfault_config::{Collector, Token, TokenError};

use crate::private_file;

pub fn random() -> Result<Token> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    Ok(Token::from_random(&bytes))
}

/// Makes each token that the settings do not name, unless an earlier start has.
pub fn make_missing(settings: &Collector) -> Result<()> {
    for (role, named, file) in [
        ("node", &settings.node_token_file, settings.node_token_path()),
        ("admin", &settings.admin_token_file, settings.admin_token_path()),
    ] {
        if named.is_none() {
            let made = private_file::create(&file, format!("{}\n", random()?.reveal()).as_bytes());
            let made = made.with_context(|| format!("cannot make the {role} token {}", file.display()))?;
            tracing::info!("the {}{role} token is in {}", if made { "new " } else { "" }, file.display());
        }
    }
    Ok(())
}

/// Reads the token in `file`. One that the collector would make and has not yet, as when `check`
/// runs before the first start, is a random one that nobody knows.
pub fn read(file: &Path, is_named: bool) -> Result<Token> {
    if !is_named && file.try_exists().is_ok_and(|exists| !exists) {
        return random();
    }
    Token::read(file).map_err(with_remedy)
}

/// Adds what to do about a secret's file that is closed to the collector.
pub fn with_remedy(error: TokenError) -> anyhow::Error {
    match &error {
        TokenError::Unreadable { file, reason } if reason.kind() == ErrorKind::PermissionDenied => {
            anyhow!("{error}; {}", private_file::how_to_own(file))
        }
        _ => error.into(),
    }
}
