//! One relayed stream: where it comes from, and where it leads.

use std::os::fd::OwnedFd;

use super::tap::Tap;

/// Which of the command's descriptors lead to a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum Carries {
    Stdout,
    Stderr,
    /// They share a destination. Two pipes would reorder their lines.
    Both,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Pipe,
    /// The source is then a pseudo-terminal, and otherwise a pipe.
    Terminal,
    Other,
}

/// What a relay works with.
pub struct Stream {
    /// Does not block.
    pub source: OwnedFd,
    pub destination: OwnedFd,
    pub tap: Tap,
    pub leads_to: Destination,
}
