//! The two clocks: the kernel stamps events with the monotonic one, and records hold wall time.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

/// Microseconds in a millisecond and in a second.
pub const MILLISECOND: i64 = 1_000;
pub const SECOND: i64 = 1_000_000;

/// Microseconds on `CLOCK_MONOTONIC`.
pub fn monotonic_us() -> i64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec * SECOND + now.tv_nsec / 1_000
}

/// Microseconds since 1970.
pub fn wall_us() -> i64 {
    microseconds(SystemTime::now())
}

/// A system time in microseconds since 1970.
pub fn microseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

/// Wall time that never steps: the monotonic clock plus a fixed base.
#[derive(Clone, Copy, Debug)]
pub struct Steady {
    pub base_us: i64,
}

impl Steady {
    /// A clock that agrees with the wall clock now.
    pub fn set() -> Self {
        Self { base_us: wall_us() - monotonic_us() }
    }

    pub fn now(self) -> i64 {
        self.base_us + monotonic_us()
    }

    /// The time of a kernel event.
    pub fn at(self, monotonic_ns: u64) -> i64 {
        self.base_us + (monotonic_ns / 1_000) as i64
    }
}
