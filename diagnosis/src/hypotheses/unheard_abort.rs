//! An `MPI_Abort` whose message never arrived. Hydra can kill the caller before it has read its words, and
//! Open MPI 5 under `srun` prints none.

use std::ops::RangeInclusive;

use firstfault_record::{Cause, SenderRole};

use super::hypothesis::{Basis, Event, Hypothesis, Tier};
use crate::facts::{Facts, Watched};
use crate::signals::SIGKILL;

/// MPICH ends a fatal error with its class as the code. This is `MPI_ERR_TRUNCATE`, which programs seldom pass.
const TRUNCATED: i32 = 14;
/// Open MPI's error classes from `MPI_ERR_UNKNOWN` to `MPI_ERR_IN_STATUS`, which programs seldom pass either.
pub(super) const OPEN_MPI_CLASSES: RangeInclusive<i32> = 14..=18;

/// A launcher that stops every rank unasked, and returns a code that no rank did, was told to abort.
pub fn find<'a>(facts: &Facts, messages: &[Hypothesis]) -> Option<Hypothesis<'a>> {
    let launcher = facts.script.filter(Watched::is_launcher)?.rank;
    let code = launcher.exit_code.filter(|&code| code != 0)?;
    let all_stopped_by = |role: SenderRole| {
        let was_stopped = |Watched { rank, .. }: &Watched| {
            rank.uses_mpi && rank.told_to_stop.as_ref().is_some_and(|sent| sent.role == role)
        };
        facts.sees_every_end && !facts.ranks.is_empty() && facts.ranks.iter().all(was_stopped)
    };
    let mut stops = facts.watchers.iter().flat_map(|observer| &observer.stops);
    let unasked = stops.all(|stop| stop.sent.role == SenderRole::Launcher);
    let by_launcher = all_stopped_by(SenderRole::Launcher) && messages.is_empty();
    // Slurm carries an abort out as a cancel of the step, but `srun` then returns its code and not the signal's.
    let by_slurm = all_stopped_by(SenderRole::Scheduler)
        && launcher.command.as_deref() == Some("srun")
        && facts.ranks.iter().all(|process| process.rank.signal == Some(SIGKILL))
        && code < 128
        && messages.iter().all(|message| message.tier >= Tier::Cancelled);

    let is_open_mpi = facts.record.launch.mpi.as_ref().is_some_and(|name| name.starts_with("Open MPI"));
    let is_class = code == TRUNCATED || is_open_mpi && OPEN_MPI_CLASSES.contains(&code);
    let cause = if is_class { Cause::MpiError } else { Cause::MpiAbort };
    let tier = if by_slurm { Tier::Cancelled } else { Tier::LastResort };
    (unasked && (by_launcher || by_slurm))
        .then(|| Hypothesis::new(cause, tier, Basis::Circumstantial, Event::UnheardAbort { code }))
}
