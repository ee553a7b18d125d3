//! What ranks' stacks say: who is waiting for whom, and whether that is a hang.

mod kinds;
mod listing;
mod merge;
mod stall;
#[cfg(test)]
mod tests;
mod tree;
mod wording;

pub use kinds::{Hang, cannot_go_on, find, has_moved, in_finalize};
pub use listing::{before_time_limit, listing, was_moving};
pub use merge::place;
pub use tree::{Branch, tree};
