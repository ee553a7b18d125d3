//! Everything that may have been the first fault, with one file for each source of evidence.
//!
//! A source says what a hypothesis proves (its [`Tier`]) and how it is known (its [`Basis`]). It
//! does not choose, sets no confidence and writes no prose.

mod exits;
mod hang;
mod hypothesis;
mod lost_node;
mod oom_kills;
mod output;
mod refine;
mod stalled;
mod stop;
mod unheard_abort;

use firstfault_record::Cause;
pub use hypothesis::{
    Basis, Event, Hypothesis, Memory, Note, Printed, RankMemory, Role, Stop, Tier, is_vague,
};
pub use output::messages;
pub use refine::refine;
pub use stalled::wants_stacks;

use crate::facts::Facts;

/// The output's hypotheses come first, strongest first.
pub fn all<'a>(facts: &'a Facts) -> Vec<Hypothesis<'a>> {
    let mut all = output::all(facts);
    let messages = messages(&all);
    let mut watched = oom_kills::all(facts);
    watched.extend(exits::of_ranks(facts, messages));
    let stop = stop::of_job(facts, &watched);
    watched.extend(lost_node::find(facts, messages, stop.as_ref()));
    let hang = hang::find(facts);
    watched.extend(stalled::find(facts, messages, stop.is_some() && hang.is_none()));
    watched.extend(hang);
    watched.extend(stop);
    watched.extend(stop::of_step(facts));
    watched.extend(exits::of_script(facts, messages));
    watched.extend(unheard_abort::find(facts, messages));
    if facts.any_rank_failed() {
        // Often one node's share of a record: its ranks were stopped for something that happened elsewhere.
        watched.push(Hypothesis::new(
            Cause::Unknown,
            Tier::Unexplained,
            Basis::Circumstantial,
            Event::Nothing,
        ));
    }
    all.extend(watched);
    all
}
