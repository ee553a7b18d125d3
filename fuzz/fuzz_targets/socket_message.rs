//! Messages on the agent's socket. Any user can send one, and the agent diagnoses what it holds.
#![no_main]

use firstfault_node::protocol::{self, Progress, Request};
use firstfault_diagnosis::{conclude, report};
use firstfault_record::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = protocol::decode::<Request>(bytes);
    let _ = protocol::read_reply(&mut &*bytes);
    if let Ok(progress) = protocol::decode::<Progress>(bytes) {
        let mut record = Record::new("fuzz", [progress.observer("n1", 0)]);
        conclude(&mut record);
        report::text(&record, &report::Options::default());
    }
});
