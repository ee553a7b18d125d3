//! What every table needs in scope.

pub use std::sync::LazyLock;

pub use firstfault_record::Cause::{
    Abort, AllocationFailed, ApplicationError, ArithmeticError, BusError, Cancelled, GpuError, HardwareError,
    IllegalInstruction, Killed, LaunchFailure, MissingFinalize, MpiAbort, MpiError, NetworkError,
    NodeFailure, OutOfMemory, Preempted, ResourceLimit, SegmentationFault, SharedMemoryExhausted,
    StorageError, TimeLimit, Unknown,
};
pub use firstfault_record::Voice::{Kernel, Launcher, Peer, Scheduler};
pub use firstfault_record::{Detail, Speaker, Weight};

pub use super::pattern::{Body, Pattern, row};
pub use super::topic::{Topics, topic};
pub use crate::signals::*;
