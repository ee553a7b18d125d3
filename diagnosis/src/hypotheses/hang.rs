//! Ranks that make no progress, as their stacks show it.

use firstfault_record::{Cause, Confidence};

use super::hypothesis::{Basis, Event, Hypothesis, Tier};
use crate::facts::Facts;

pub fn find<'a>(facts: &Facts) -> Option<Hypothesis<'a>> {
    let hang = crate::hang::find(facts.record)?;
    let basis = match hang.confidence {
        Confidence::Confirmed => Basis::Stated,
        Confidence::Likely => Basis::Inferred,
        _ => Basis::Circumstantial,
    };
    Some(Hypothesis {
        detail: hang.detail.clone(),
        origin: hang.culprits.first().cloned().unwrap_or_default(),
        stack: hang.stack.clone(),
        ..Hypothesis::new(Cause::Hang, Tier::Hang, basis, Event::Hang(Box::new(hang)))
    })
}
