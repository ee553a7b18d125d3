//! From evidence to a verdict, and from a verdict to a report. No I/O and no clock.
//!
//! The prefix, the agent, the collector and `firstfault explain` all call [`diagnose`], so one
//! record always has one verdict. Each of its stages has a folder, and reads only earlier ones:
//!
//! ```text
//! facts -> hypotheses -> precedence -> confidence -> advice -> prose
//! ```

mod advice;
mod confidence;
pub mod demangle;
pub mod escape;
mod facts;
pub mod hang;
mod hypotheses;
mod patterns;
mod precedence;
mod prose;
mod ranks;
pub mod report;
pub mod scan;
pub mod signals;
pub mod site;
#[cfg(test)]
mod tests;
mod thresholds;
pub mod units;

use firstfault_record::{Record, Verdict};

use crate::facts::Facts;

/// What the record's evidence says.
pub fn diagnose(record: &Record) -> Verdict {
    let facts = Facts::of(record);
    let hypotheses = hypotheses::all(&facts);
    let Some(ranking) = precedence::rank(&facts, &hypotheses) else { return prose::no_failure(&facts) };
    let confidence = confidence::of(&facts, &ranking);
    let advice = advice::of(&facts, &ranking, &confidence);
    prose::verdict(&facts, &ranking, confidence, advice)
}

/// Brings a record's verdict up to date. A record without observers keeps the one that it came with.
pub fn conclude(record: &mut Record) {
    if !record.observers.is_empty() {
        record.verdict = diagnose(record);
    }
}

/// Whether a running launch has printed an error or lost a worker, so that its ranks' stacks would
/// tell if it has failed.
pub fn wants_stacks(record: &Record) -> bool {
    let facts = Facts::of(record);
    hypotheses::wants_stacks(&facts, hypotheses::messages(&hypotheses::all(&facts)))
}
