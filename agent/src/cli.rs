//! The command line of `firstfault-agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use firstfault_config::Settings;

use firstfault_node::as_user;

use crate::daemon;

/// Watches every MPI rank on this node, and reports the first fault of each failed launch
#[derive(Parser)]
#[command(name = "firstfault-agent", version)]
struct Arguments {
    /// The settings file [default: $FIRSTFAULT_CONFIG, else /etc/firstfault/config.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the settings and exit
    #[arg(long)]
    check: bool,

    /// Do one task for the agent with this user's rights
    #[arg(long, hide = true, value_name = "UID")]
    as_user: Option<u32>,
}

/// The command line's definition, for man pages and completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// Runs `firstfault-agent`.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let run = || match arguments.as_user {
        Some(uid) => Ok(as_user::serve(uid, crate::python::frames)?),
        None if arguments.check => daemon::check(&Settings::load(arguments.config.as_deref())?),
        None => daemon::run(arguments.config),
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("firstfault-agent: {error:#}");
            ExitCode::FAILURE
        }
    }
}
