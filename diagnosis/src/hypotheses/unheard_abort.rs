//! An `MPI_Abort` whose message never arrived: Hydra can kill the caller before it has read its words.

use firstfault_record::{Cause, SenderRole};

use super::hypothesis::{Basis, Event, Hypothesis, Tier};
use crate::facts::{Facts, Watched};

/// MPICH ends a fatal error with its class as the code. This is `MPI_ERR_TRUNCATE`, which programs seldom pass.
const TRUNCATED: i32 = 14;

/// A launcher that stops every rank unasked, and returns a code that no rank did, was told to abort.
pub fn find<'a>(facts: &Facts, messages: &[Hypothesis]) -> Option<Hypothesis<'a>> {
    let code = facts.script.filter(Watched::is_launcher)?.rank.exit_code.filter(|&code| code != 0)?;
    let was_stopped = |Watched { rank, .. }: &Watched| {
        rank.uses_mpi && rank.told_to_stop.as_ref().is_some_and(|sent| sent.role == SenderRole::Launcher)
    };
    let mut stops = facts.watchers.iter().flat_map(|observer| &observer.stops);
    let unasked = stops.all(|stop| stop.sent.role == SenderRole::Launcher);
    let all_stopped = facts.sees_every_end && !facts.ranks.is_empty() && facts.ranks.iter().all(was_stopped);
    let cause = if code == TRUNCATED { Cause::MpiError } else { Cause::MpiAbort };
    (unasked && all_stopped && messages.is_empty()).then(|| {
        Hypothesis::new(cause, Tier::LastResort, Basis::Circumstantial, Event::UnheardAbort { code })
    })
}
