//! The `prefix` section: `firstfault COMMAND` and `firstfault rank COMMAND`.

use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Invalid, Span};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `wait:`")]
pub struct Prefix {
    /// How long to wait for the other nodes' evidence after a failure.
    pub wait: Span,
    /// Where records are kept when there is no agent. See [`Prefix::records_in`].
    pub record_dir: Option<PathBuf>,
    /// A directory that all nodes share, for the per-rank prefix. Unset: the working directory.
    pub rank_dir: Option<PathBuf>,
    /// End a job whose launcher keeps running after a rank has failed.
    pub end_on_fault: bool,
}

impl Default for Prefix {
    fn default() -> Self {
        Self { wait: Span::seconds(3), record_dir: None, rank_dir: None, end_on_fault: false }
    }
}

impl Prefix {
    /// `record_dir`, else `$XDG_STATE_HOME/firstfault`, else `~/.local/state/firstfault`.
    pub fn records_in(&self) -> Option<PathBuf> {
        self.record_dir.clone().or_else(own_state_folder)
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        Invalid::outside("prefix.wait", self.wait, Span::seconds(0), Span::seconds(600))
    }
}

/// `$XDG_STATE_HOME/firstfault`, else `~/.local/state/firstfault`.
pub(crate) fn own_state_folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("firstfault"))
}
