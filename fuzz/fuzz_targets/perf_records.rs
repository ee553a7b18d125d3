//! The records of each kind of perf ring.
#![no_main]

use firstfault_node::sources::signals::{Layout, RingKind, parse_records};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let layout = Layout { id: 1, running_tid: 4, signal: 8, code: 16, target_tid: 36, result: 44 };
    for kind in [RingKind::Signals, RingKind::Faults, RingKind::Mappings] {
        parse_records(kind, &layout, bytes, &mut Vec::new());
    }
});
