//! From a thread's registers and stack to the place where it is, or where it crashed.
//!
//! [`triage`] touches no file, so the agent can call it. [`describe`] and [`Binaries`] parse the
//! job's binaries, so they belong in a short-lived child that runs as the job's user.

mod aarch64;
mod backtrace;
mod binary;
mod capture;
mod core_file;
mod debug_file;
mod extensions;
mod fault;
mod instruction;
mod mappings;
mod mpi;
mod root;
mod site;
mod walk;

pub(crate) use backtrace::{Binaries, Code, Place};
pub(crate) use capture::read_words;
pub use capture::{Architecture, Capture, CrashInput};
pub use mappings::{Mapping, Mappings};
pub(crate) use mpi::is_mpi_file;
pub use mpi::mpi_library;
pub use root::Root;
pub use site::{describe, triage};
pub(crate) use walk::Cursor;
