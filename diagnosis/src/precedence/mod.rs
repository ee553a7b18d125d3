//! Which hypothesis was the first fault.
//!
//! Watched processes are put in order by their [`clocks`], and messages by their tier and the order of
//! printing. The first of each then meets the other hypotheses in one [`order`].

mod clocks;
mod order;
mod placement;
mod rivals;

pub use placement::{Placement, Who};
pub use rivals::Rival;

use crate::facts::Facts;
use crate::hypotheses::{self, Hypothesis};

pub struct Ranking<'h, 'a> {
    /// The first fault, with its most specific cause.
    pub first: Hypothesis<'a>,
    pub placement: Placement,
    /// What could as well have been first, or been the reason.
    pub rivals: Vec<Rival<'a>>,
    pub all: &'h [Hypothesis<'a>],
}

/// `None` if no failure shows.
pub fn rank<'h, 'a>(facts: &'a Facts, all: &'h [Hypothesis<'a>]) -> Option<Ranking<'h, 'a>> {
    let group = order::first(facts, all)?;
    let mut first = group.first.clone();
    hypotheses::refine(facts, hypotheses::messages(all), &mut first);
    let placement = placement::of(facts, &group, &first);
    let rivals = rivals::of(facts, all, &group, &first);
    Some(Ranking { first, placement, rivals, all })
}
