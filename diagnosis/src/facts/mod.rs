//! A record laid out for reasoning. Nothing here judges what failed.

pub mod cpu;
pub mod crash_site;
mod launch;
pub mod log;
mod process;
mod timeline;

pub use launch::Facts;
pub use process::Watched;
pub use timeline::Moment;
