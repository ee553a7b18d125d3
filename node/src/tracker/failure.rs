//! When a launch counts as failed, and so has a record.
//!
//! A healthy launch sends nothing. The first snapshot of a failed one follows the first fault
//! closely, since survivors often hang.

use super::effect::Notice;
use super::launch::{Health, Launch, Phase};
use super::publishing::is_watched;
use super::state::State;
use super::tree::{End, Tree};
use crate::clock::{MILLISECOND, SECOND};

/// Lets the kernel's log, and ranks that fail together, catch up with the first death.
const FIRST_SNAPSHOT_US: i64 = 120 * MILLISECOND;
/// Launchers tear a job down within this time, if they are going to.
const TEARDOWN_US: i64 = 5 * SECOND;

/// Whether what this node has seen makes a failure, whatever the script does next.
pub(super) fn shows(state: &State, launch: &Launch) -> bool {
    let now = state.now;
    let is_fault = |tree: &Tree| {
        let counts = |end: &End| {
            // Scripts try commands and end monitors on purpose, so without MPI an exit code alone is no fault.
            let is_struck = end.signal().is_some_and(|signal| signal != libc::SIGPIPE) || end.crash.is_some();
            launch.is_prefixs()
                || (!end.was_stopped() && (is_struck || tree.has_program() || launch.is_unattended))
        };
        tree.left_early == Some(true) || tree.end(now).is_some_and(|end| end.failed() && counts(end))
    };
    let command_fails = launch.script().and_then(|tree| tree.end(now)).is_some_and(End::failed)
        && match launch.is_prefixs() || launch.is_script() {
            // A script that has run launches is judged once they have ended.
            true => launch.launches.latest.is_none() && !may_own_a_step(state, launch),
            false => launch.ranks().any(Tree::has_program) && !is_abandoned(state, launch),
        };
    is_watched(state, launch) && (command_fails || launch.ranks().any(is_fault))
}

/// Whether a failed step of the script's job is here without its `srun`, which was too brief to be identified.
fn may_own_a_step(state: &State, script: &Launch) -> bool {
    script.is_script() && state.launches.values().any(|launch| is_stray_step(launch, script))
}

pub(super) fn is_stray_step(launch: &Launch, script: &Launch) -> bool {
    let is_stray = || {
        launch.parent.is_none() && launch.script().is_none() && !launch.is_script() && !launch.is_prefixs()
    };
    launch.has_failed() && is_stray() && launch.is_in_job(script.uid, &script.job)
}

/// Whether its script had returned 0 before its launcher ended, as when it leaves a monitor running.
pub(super) fn is_abandoned(state: &State, launch: &Launch) -> bool {
    launch.parent.is_some_and(|parent| {
        let is_done = |script: &Launch| {
            script.exit_code() == Some(0) && script.command_ended_us() < launch.command_ended_us()
        };
        state.launches.get(&parent).is_none_or(is_done)
    })
}

pub(super) fn fail(state: &mut State, key: u64) {
    let now = state.now;
    let Some(launch) = state.launches.get_mut(&key).filter(|launch| !launch.has_failed()) else { return };
    launch.health = Health::Failed { stuck_us: now + TEARDOWN_US };
    launch.published.id = Some(launch.id().to_owned());
    (launch.published.is_stale, launch.published.next_us) = (true, now + FIRST_SNAPSHOT_US);
    // A launch that had seemed healthy has had none of its last questions asked.
    if let Phase::Asking { since_us } | Phase::Ended { since_us } = launch.phase {
        launch.phase = Phase::Settling { since_us };
    }
    if let Some(prefix) = state.prefix_over(key) {
        state.tell(prefix, Notice::Failed);
    }
}

/// Has this node say what it saw of a launch that has failed on another.
pub(super) fn on_failed_elsewhere(state: &mut State, id: &str) {
    let (revived, kept) =
        std::mem::take(&mut state.kept).into_iter().partition(|(_, launch)| launch.id() == id);
    state.kept = kept;
    state.launches.extend::<std::collections::VecDeque<_>>(revived);
    let keys: Vec<u64> =
        state.launches.iter().filter(|(_, launch)| launch.id() == id).map(|(&key, _)| key).collect();
    keys.into_iter().for_each(|key| fail(state, key));
}
