//! Real programs crash on this kernel, and their sites are found from the signal tracepoint alone.

#![cfg(target_arch = "x86_64")]

/// The tracepoint, or an early return where it cannot be opened.
macro_rules! tracer {
    () => {
        match $crate::tracer::Tracer::open() {
            Some(tracer) => tracer,
            None => return,
        }
    };
}

mod aarch64;
mod binaries;
mod containers;
mod faults;
mod program;
mod signals;
mod tracer;
