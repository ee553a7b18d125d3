//! The tracker, fed with events alone.

mod node;
mod races;
mod scripts;
mod stacks;
