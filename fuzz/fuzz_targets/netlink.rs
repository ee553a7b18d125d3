//! Datagrams of the process connector and of taskstats.
#![no_main]

use firstfault_node::sources::{connector, taskstats};

libfuzzer_sys::fuzz_target!(|datagram: &[u8]| {
    connector::parse(datagram);
    taskstats::parse(datagram);
});
