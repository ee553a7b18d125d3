//! `firstfault-agent`, the root daemon: the socket, the spool, delivery and heartbeats.

mod cli;
mod daemon;

pub use cli::{command, main};
mod python;
