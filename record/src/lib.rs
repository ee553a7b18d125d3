//! The failure record: its types, its JSON Schema and how two records merge. No I/O.
//!
//! Every [`Observer`] sends numbered snapshots of what it saw, each wrapped in a [`Record`]. A
//! record's other fields are derived from its observers, so merging needs only to keep each
//! observer's highest snapshot.
//!
//! Readers accept unknown fields and unknown words, because nodes are upgraded one by one. What is
//! not known is null. Fields that end in `_us` are microseconds since 1970 on the observer's clock.

mod crash;
mod heartbeat;
pub mod hostlist;
mod job;
mod job_name;
mod macros;
mod memory;
mod merge;
mod node;
mod observer;
mod output;
mod rank;
mod record;
mod stacks;
mod trim;
mod verdict;

pub use crash::*;
pub use heartbeat::*;
pub use job::*;
pub use job_name::*;
pub use memory::*;
pub use node::*;
pub use observer::*;
pub use output::*;
pub use rank::*;
pub use record::*;
pub use stacks::*;
pub use verdict::*;
