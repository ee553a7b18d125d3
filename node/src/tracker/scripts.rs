//! What a script's end says about its launches: which of them failed the job, and which it outlived.
//!
//! A script holds on to its few latest launches that went wrong, even silently, until it ends.

use firstfault_record::JobOutcome;

use super::failure::{self, fail, is_stray_step};
use super::launch::{Launch, Name};
use super::publishing::is_watched;
use super::state::State;
use crate::clock::SECOND;

/// A script that fails within this time of a launch has failed of it. One that is still running has gone on.
const SOON_US: i64 = 5 * SECOND;
/// A scheduler stops a job's steps and its script within this time of each other.
const ONE_STOP_US: i64 = 2 * SECOND;
/// A start time is known only this well.
const CLOCK_TICK_US: i64 = SECOND / 50;
const MOST_HELD: usize = 4;

/// Whether a launch that has ended could be why its script fails.
pub(super) fn went_wrong(launch: &Launch) -> bool {
    launch.has_failed() || launch.command_failed() || launch.stopped_us().is_some()
}

fn ended_us(launch: &Launch, now: i64) -> i64 {
    let last_rank = || launch.ranks().filter_map(|tree| Some(tree.end(now)?.at_us)).max();
    launch.command_ended_us().or_else(last_rank).unwrap_or(now)
}

/// Whether a script failed because launch `key` did.
fn explains(key: u64, launch: &Launch, script: &Launch, now: i64) -> bool {
    let (ended_us, script_ended_us) = (ended_us(launch, now), self::ended_us(script, now));
    let root = script.script().and_then(|tree| tree.root_end());
    if ended_us >= script_ended_us {
        return true;
    }
    if let Some(stopped_us) = script
        .stopped_us()
        .filter(|_| root.is_none_or(|root| root.told_to_stop.is_some() || root.signal().is_some()))
    {
        return ended_us > stopped_us - ONE_STOP_US;
    }
    let code = script.exit_code();
    let has_own_error = script
        .launches
        .own_error
        .as_ref()
        .is_some_and(|own| own.began_us > ended_us && Some(own.code) == code);
    let is_latest = script.launches.latest.is_none_or(|latest| latest == key);
    let (is_same_code, is_soon) = (launch.exit_code() == code, script_ended_us - ended_us < SOON_US);
    // Nearly everything fails with 1, so that code alone ties nothing together.
    let passes_it_on = is_same_code && (code != Some(1) || (is_latest && (is_soon || launch.has_failed())));
    !has_own_error
        && root.is_none_or(|root| root.signal().is_none())
        && (passes_it_on || (is_latest && is_soon && launch.has_failed()))
}

/// Decides whether a script that has ended failed by itself or by one of its launches, all of which have ended.
pub(super) fn judge(state: &mut State, key: u64) {
    let Some(script) =
        state.launches.get(&key).filter(|script| script.command_failed() && !script.has_failed())
    else {
        return;
    };
    let own = state
        .launches
        .iter()
        .filter(|(_, launch)| launch.parent == Some(key) || is_stray_step(launch, script));
    let culprits = own.filter(|&(&child, launch)| {
        launch.has_ended() && went_wrong(launch) && explains(child, launch, script, state.now)
    });
    match culprits
        .max_by_key(|(_, launch)| (launch.has_failed(), ended_us(launch, state.now)))
        .map(|(&child, _)| child)
    {
        Some(culprit) => {
            state.launches.entry(key).and_modify(|script| script.launches.culprit = Some(culprit));
            state.launches.entry(culprit).and_modify(|launch| launch.parent = Some(key));
            fail(state, culprit);
        }
        None if script.is_prefixs() || state.setup.settings.unprefixed_jobs => fail(state, key),
        None => {}
    }
}

/// Whether nothing runs after this command, so that its failure is the job's.
fn ends_the_job(launch: &Launch) -> bool {
    launch.parent.is_none()
        && (launch.is_job_script
            || launch.name == Name::Job
            || (launch.is_prefixs() && launch.job.id.is_none()))
}

/// Tells the launches of a script that has ended what became of it, and hands them to the script around it.
pub(super) fn settle(state: &mut State, key: u64) {
    let now = state.now;
    let Some(script) = state.launches.get_mut(&key) else { return };
    let (is_last, has_failed) = (ends_the_job(script), script.command_failed());
    if is_last && script.has_failed() && (has_failed || script.is_script()) && script.exit_code().is_some() {
        script.outcome = Some(if has_failed { JobOutcome::Failed } else { JobOutcome::WentOn });
    }
    let (culprit, above, reason) = (script.launches.culprit, script.parent, script.scheduler_end.clone());
    let (stops, struck_us) =
        (script.stops.clone(), script.stopped_us().unwrap_or(i64::MAX).min(ended_us(script, now)));
    for (&child, launch) in
        state.launches.iter_mut().filter(|(_, launch)| launch.parent == Some(key) && launch.has_ended())
    {
        let fell_with_it = culprit == Some(child) || (has_failed && ended_us(launch, now) >= struck_us);
        if fell_with_it {
            stops.iter().filter(|stop| stop.head).for_each(|stop| launch.add_stop(stop.clone()));
            launch.scheduler_end = launch.scheduler_end.take().or_else(|| reason.clone());
        }
        launch.parent = above.filter(|_| fell_with_it).or(Some(key));
        set_outcome(
            launch,
            if fell_with_it { is_last.then_some(JobOutcome::Failed) } else { Some(JobOutcome::WentOn) },
        );
    }
    if let Some((outer, culprit)) = above.and_then(|above| state.launches.get_mut(&above)).zip(culprit) {
        outer.launches.latest =
            outer.launches.latest.map(|latest| if latest == key { culprit } else { latest });
    }
}

fn set_outcome(launch: &mut Launch, outcome: Option<JobOutcome>) {
    launch.published.is_stale |= launch.outcome != outcome;
    launch.outcome = outcome;
}

/// Whether a launch that has ended is among the few that its running script holds on to.
pub(super) fn is_held(state: &State, key: u64) -> bool {
    let mut lineage = state.lineage(key);
    lineage.next().zip(lineage.next()).is_some_and(|((_, launch), (parent, script))| {
        let newer = state
            .children(parent)
            .filter(|&(other, theirs)| other > key && theirs.has_ended() && went_wrong(theirs));
        // A script that is ending has the last word on all that fall with it.
        let is_ending = script.command_ended_us().is_some() || is_being_stopped(script, state.now);
        went_wrong(launch) && !script.has_ended() && (is_ending || newer.count() < MOST_HELD)
    })
}

fn is_being_stopped(script: &Launch, now: i64) -> bool {
    script.stopped_us().is_some_and(|at_us| now - at_us < SOON_US)
}

/// Notes when the script of a launch that has ended goes on. Returns when to look again.
pub(super) fn follow(state: &mut State, key: u64) -> i64 {
    let (now, launch) = (state.now, &state.launches[&key]);
    let script = launch.parent.and_then(|parent| state.launches.get(&parent));
    let Some(script) = script
        .filter(|script| script.is_open() && script.command_ended_us().is_none() && launch.outcome.is_none())
    else {
        return i64::MAX;
    };
    if is_being_stopped(script, now) {
        return now + SECOND;
    }
    let ended_us = ended_us(launch, now);
    let latest = script.launches.latest.filter(|&latest| latest > key);
    let has_next = latest.is_some_and(|latest| {
        state.launches.get(&latest).is_none_or(|next| next.started_us >= ended_us - CLOCK_TICK_US)
    });
    if !has_next && is_held(state, key) && ended_us + SOON_US > now {
        return ended_us + SOON_US;
    }
    state.launches.entry(key).and_modify(|launch| set_outcome(launch, Some(JobOutcome::WentOn)));
    i64::MAX
}

/// Decides on a launch that has ended with an exit code and nothing worse: it has failed if it said why.
pub(super) fn judge_by_output(state: &mut State, key: u64) {
    let Some(launch) = state.launches.get(&key).filter(|launch| went_wrong(launch)) else { return };
    let overlaps = |other: &Launch| {
        other.started_us < ended_us(launch, state.now) - CLOCK_TICK_US
            && launch.started_us < ended_us(other, state.now) - CLOCK_TICK_US
    };
    // Steps of one script can share a file, and so can the tasks of an array.
    let is_kin = |other: u64| {
        state.lineage(key).any(|(above, _)| above == other)
            || state.lineage(other).any(|(above, _)| above == key)
    };
    let is_contested = state.launches.iter().any(|(&key, other)| {
        !is_kin(key)
            && went_wrong(other)
            && overlaps(other)
            && other.output.shares_a_file_with(&launch.output)
    });
    let may_fail = launch.command_failed()
        && !launch.is_script()
        && !failure::is_abandoned(state, launch)
        && is_watched(state, launch);
    let Some(launch) = state.launches.get_mut(&key) else { return };
    launch.output.is_contested = is_contested;
    if may_fail && (launch.output.states_an_error() || launch.is_unattended) {
        fail(state, key);
    }
}
