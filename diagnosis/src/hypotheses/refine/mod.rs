//! A closer look at the hypothesis that came first: its most specific cause, and further evidence.
//!
//! Some of these steps compare it with every rank, so they are taken for one hypothesis only.

mod crash;
mod hardware;
mod memory;
mod message;
mod reason;
mod shared_memory;

use firstfault_record::Cause;

use super::hypothesis::{Event, Hypothesis};
use crate::facts::Facts;

pub fn refine<'a>(facts: &'a Facts, messages: &[Hypothesis<'a>], first: &mut Hypothesis<'a>) {
    match (first.event.clone(), first.process) {
        (Event::End { .. }, Some(process)) => {
            if first.cause == Cause::BusError {
                shared_memory::explain(messages, process, first);
            }
            message::join(facts, messages, process, first);
            crash::describe(facts, process, first);
            hardware::explain(facts, process, first);
        }
        (Event::OomKill { observer, kill }, _) => memory::explain_kill(facts, observer, kill, first),
        (Event::Stop(_), _) if first.cause == Cause::OutOfMemory => memory::explain_polled(facts, first),
        (Event::Printed(_), process) => {
            if let Some(process) = process.or_else(|| facts.find(&first.origin)) {
                first.origin.rank = process.rank.rank.or(first.origin.rank);
                first.origin.host.clone_from(&process.observer.host);
                first.origin.pid = Some(process.rank.pid);
            }
        }
        _ => {}
    }
    if matches!(first.event, Event::End { .. } | Event::Printed(_) | Event::UnheardAbort { .. }) {
        reason::add(&facts.log, first);
    }
}
