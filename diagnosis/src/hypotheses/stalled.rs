//! A rank that printed an error and then did not end: Python with mpi4py goes from an uncaught
//! exception into `MPI_Finalize`, and waits there for ranks that are waiting for it.

use firstfault_record::{Cause, Origin, StacksReason, Voice, Weight};

use super::hypothesis::{Basis, Hypothesis, Note, Tier};
use crate::facts::log::{Run, precedes};
use crate::facts::{Facts, Watched, crash_site};
use crate::hang;

/// Programs also print errors that they have handled, so the message alone is not enough: the ranks'
/// stacks must show the wait, or the job must have got no further until it was stopped.
pub fn find<'a>(facts: &'a Facts, messages: &[Hypothesis<'a>], was_stopped: bool) -> Option<Hypothesis<'a>> {
    let message = last_error(facts, messages).filter(|message| ended_the_program(message))?;
    let find = |rank| facts.find(&Origin { rank: Some(rank), ..Origin::default() });
    let mut waiting: Vec<Watched> = hang::in_finalize(facts.record).into_iter().filter_map(find).collect();
    if let Some(process) = message.process {
        waiting.retain(|rank| rank.is(&process));
    }
    let holds = !waiting.is_empty() || (was_stopped && came_before_stop(facts, message));
    let mut stalled = holds.then(|| Hypothesis { tier: Tier::Stalled, ..message.clone() })?;
    stalled.basis = Basis::Inferred;
    if let [process] = waiting[..] {
        let Origin { rank, host, pid, .. } = process.origin();
        stalled.origin = Origin { rank, host, pid, ..stalled.origin };
        stalled.process = Some(process);
    }
    stalled.notes.extend((!waiting.is_empty()).then_some(Note::InFinalize(waiting)));
    Some(stalled)
}

/// Whether a running launch has met something that it may not get over, so that stacks would tell.
pub fn wants_stacks(facts: &Facts, messages: &[Hypothesis]) -> bool {
    let lost_a_worker = facts.watchers.iter().any(|observer| !observer.oom_kills.is_empty());
    facts.log.run == Run::Running
        && (lost_a_worker || last_error(facts, messages).is_some_and(ended_the_program))
}

/// The strongest message, if it is the fault of a process that was not seen to end by itself.
fn last_error<'h, 'a>(facts: &Facts, messages: &'h [Hypothesis<'a>]) -> Option<&'h Hypothesis<'a>> {
    let message = messages.first().filter(|message| message.tier <= Tier::Fault)?;
    let printed = message.printed()?;
    let did_not_end = |process: Watched| !process.end_is_known() || process.teardown().is_some();
    let is_a_ranks = printed.voice == Voice::Process || facts.is_unwatched(&message.origin);
    (is_a_ranks && message.cause != Cause::Cancelled && message.process.is_none_or(did_not_end))
        .then_some(message)
}

/// A handled exception's traceback begins where it was caught, an uncaught one's at the top.
fn ended_the_program(message: &Hypothesis) -> bool {
    let is_traceback = message.stack.iter().any(crash_site::is_python);
    let outermost = message.stack.last().and_then(|frame| frame.function.as_deref());
    message.basis != Basis::Circumstantial
        && (!is_traceback || matches!(outermost, Some("<module>" | "_run_module_as_main")))
}

/// Whether the message is neither an answer to the stop, nor one that the job is known to have got past.
fn came_before_stop(facts: &Facts, message: &Hypothesis) -> bool {
    let Some(printed) = message.printed() else { return false };
    let banner_follows = facts.log.findings.iter().any(|banner| {
        banner.voice == Voice::Scheduler
            && banner.weight == Weight::Fatal
            && precedes(printed.finding, banner)
    });
    let reacted = |Watched { rank, .. }: &Watched| rank.crash.is_some() || rank.exit_code.is_some();
    let mut stacks = facts.watchers.iter().filter_map(|observer| observer.stacks.as_ref());
    let was_working =
        stacks.any(|stacks| stacks.reason == StacksReason::TimeLimit && stacks.quiet_since_us.is_none());
    // Only other ranks can keep a process from ending.
    let has_peers = facts.ranks.iter().any(|process| process.rank.uses_mpi) || !facts.sees_every_end;
    has_peers
        && !was_working
        && (banner_follows || (facts.sees_every_end && !facts.ranks.iter().any(reacted)))
}
