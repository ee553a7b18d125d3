//! Records of `/dev/kmsg`, one on each line. Users choose the process names in them.
#![no_main]

use firstfault_node::sources::kmsg::Parser;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parser = Parser::default();
    for record in bytes.split(|&byte| byte == b'\n') {
        parser.feed(record);
    }
});
