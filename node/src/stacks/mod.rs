//! Where running ranks are, and whether they are getting anywhere. No rank is stopped, signalled or traced.
//!
//! [`Monitor`] is root's side: it copies registers and stacks, and sets breakpoints. [`locate`]
//! parses the job's binaries, so it belongs in the child that runs as the job's user.

mod libraries;
mod locate;
mod monitor;
mod mpi_call;
mod perf;
mod progress;
mod sample;
mod syscall;
mod thread;
mod traffic;
mod watched;

pub mod hang_after;

pub use locate::{Location, PythonFrames, Request, locate};
pub use monitor::{Monitor, RunningRank};
