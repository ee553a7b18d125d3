//! The prefix and the user's commands. Each subcommand has a module of its name.

pub mod cli;
mod client;
mod doctor;
mod explain;
mod feed;
mod list;
mod lookup;
mod messages;
mod nesting;
mod notices;
mod output;
mod process;
mod rank;
mod rank_watch;
mod run;
mod sender;
mod session;
mod show;

use std::process::ExitCode;

pub use cli::command;

/// Runs `firstfault` with this process's arguments.
pub fn main() -> ExitCode {
    firstfault_node::heap::share_one_arena();
    cli::Cli::read().run()
}
