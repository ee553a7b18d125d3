//! From output to report, on logs written for these tests in the formats of real systems.

mod damage;
mod floods;
mod live;
mod reports;
mod samples;
mod site;

use firstfault_diagnosis::scan::Scanner;
use firstfault_record::{Observer, Output, Record};

const CRASH: &str =
    "mpirun noticed that process rank 5 with PID 4100 on node n2 exited on signal 11 (Segmentation fault).\n";

fn scan(bytes: impl AsRef<[u8]>) -> Output {
    let mut scanner = Scanner::default();
    scanner.feed(0, bytes.as_ref());
    scanner.snapshot()
}

fn conclude(observers: impl IntoIterator<Item = Observer>) -> Record {
    let mut record = Record::new("test", observers);
    firstfault_diagnosis::conclude(&mut record);
    record
}

fn saved(output: Output) -> Observer {
    Observer { id: "log".into(), finished: true, output: Some(output), ..Observer::default() }
}

fn explain(bytes: impl AsRef<[u8]>) -> Record {
    conclude([saved(scan(bytes))])
}

/// At least this many bytes of a healthy solver's output.
fn progress(bytes: usize) -> String {
    const LINE: &str = "step 1200  t = 4.8000e+01  dt = 4.0e-02  residual 3.1415e-07\n";
    LINE.repeat(bytes.div_ceil(LINE.len()))
}
