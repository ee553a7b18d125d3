//! From evidence to a verdict, and from a verdict to a report. No I/O and no clock.
//!
//! The prefix, the agent, the collector and `firstfault explain` all call [`diagnose`], so one
//! record always has one verdict.

pub mod advice;
pub mod crash;
pub mod demangle;
pub mod escape;
pub mod hang;
mod kernel;
mod patterns;
mod ranks;
pub mod report;
pub mod scan;
pub mod signals;
pub mod site;
pub mod text;
pub mod units;

use firstfault_record::{Record, Verdict};

/// What the record's evidence says.
pub fn diagnose(record: &Record) -> Verdict {
    let mut verdict = kernel::verdict(record).unwrap_or_else(|| text::verdict(record));
    advice::complete(record, &mut verdict);
    verdict
}

/// Brings a record's verdict up to date. A record without observers keeps the one that it came with.
pub fn conclude(record: &mut Record) {
    if !record.observers.is_empty() {
        record.verdict = diagnose(record);
    }
}
