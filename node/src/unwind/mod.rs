//! From a faulting thread's registers and stack to the place where it crashed.
//!
//! [`triage`] touches no file, so the agent can call it. [`describe`] parses the job's binaries,
//! so it belongs in a short-lived child that runs as the job's user.

mod binary;
mod capture;
mod core_file;
mod debug_file;
mod extensions;
mod fault;
mod instruction;
mod mappings;
mod mpi;
mod site;
mod walk;

pub use capture::{Capture, CrashInput};
pub use mappings::{Mapping, Mappings};
pub use mpi::mpi_library;
pub use site::{describe, triage};
