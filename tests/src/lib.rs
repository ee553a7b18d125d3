//! The harness of the end-to-end tests: a real cluster on one machine, with firstfault installed.
//!
//! Like any test code it panics when something goes wrong. `docs/testing.md` describes the cluster.

mod certificates;
mod cluster;
mod collector;
mod job;
mod launcher;
mod machine;
mod manual;
mod node;
mod scheduler;
mod seed;
pub mod standalone;

pub use certificates::make_certificates;
pub use cluster::{Cluster, SlurmVariant};
pub use collector::Collector;
pub use job::{Job, Truth};
pub use launcher::Launcher;
pub use machine::{PATIENCE, binaries, cannot_run, eventually, free_port, poll, repository, stdout_of};
pub use manual::Page;
pub use node::{Node, Spare};
pub use scheduler::{Batch, Submission};
pub use seed::guilty_rank;
