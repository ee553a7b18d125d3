//! The job's standard output and error: left unchanged, and scanned on the side.
//!
//! A regular file stays the command's own, so that `fsync`, a full disk and a size limit act as they
//! do without the prefix. Only what cannot be read back is relayed.
//!
//! ```text
//! command -> file <- following (in the prefix)
//!
//! command -> pipe -> relay (in the witness) -> the real pipe, socket or terminal
//!                      `-> tap -> scanner (in the prefix)
//! ```

mod buffer;
mod file;
mod following;
mod other_writers;
mod relay;
mod relays;
mod scanning;
mod stream;
mod streams;
mod tap;
mod terminal;

pub use file::{stderr_file_is_mid_line, stderr_is_a_file};
pub use relays::Relays;
pub use scanning::{Scanning, Sources};
pub use streams::Streams;
