//! Runs a command as a child that cannot tell it has been wrapped.
//!
//! Three processes share the caller's process group: the prefix, the command and the witness. The
//! witness shows which signals went to the whole job, and relays the output, so that the job
//! outlives anything that happens to the prefix.

mod exec;
mod forwarding;
mod inherited;
pub mod link;
mod signals;
mod spawn;
mod state;
mod supervisor;
mod witness;

pub use exec::become_command;
pub use inherited::{restore_sigpipe, was_closed};
pub use signals::Arrival;
pub use spawn::{End, Plan};
pub use state::is_stopped;
pub use supervisor::{Request, Supervisor, TIME_TO_END};
