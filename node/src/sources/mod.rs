//! The kernel's interfaces, one reader each.

pub mod cgroup;
pub mod connector;
pub mod kmsg;
mod netlink;
pub mod node;
pub mod pidfd;
pub mod poller;
pub mod proc;
pub mod shm;
pub mod signals;
pub mod taskstats;
