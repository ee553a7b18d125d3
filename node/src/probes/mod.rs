//! What is measured of a launch. Each probe owns its state, takes readings as arguments and does no I/O.

pub mod coverage;
pub mod memory;
pub mod oom;
pub mod output;
pub mod series;
pub mod shm;
pub mod signals;
pub mod trend;
