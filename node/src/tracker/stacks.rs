//! What the agent's hang monitors are told of running launches, and what becomes of the stacks that they take.
//!
//! Stacks never fail a launch here: a stall may end, and is a hang only if every node has it.

use firstfault_record::{Job, Stacks, StacksReason, Weight};

use super::launch::Launch;
use super::state::State;
use super::tree::Tree;
use super::{publishing, questions, scripts};
use crate::clock::SECOND;
use crate::stacks::RunningRank;

/// A scheduler kills a job within this time of telling it to stop.
const TEARDOWN_US: i64 = 120 * SECOND;
/// What is learnt of a launch within this time of its stacks is published too, such as the error that it printed.
const SEQUEL_US: i64 = 30 * SECOND;
/// A monitor's clock that is further from the tracker's was set after a step of the wall clock.
const CLOCK_STEP_US: i64 = SECOND;
const MOST_COMMANDS: usize = 64;

/// A launch that has ranks or its launcher on this node now.
#[derive(Clone, Debug)]
pub struct Running {
    /// Names it on this node.
    pub key: u64,
    pub id: String,
    pub uid: u32,
    pub job: Job,
    /// The connected prefix that speaks for it.
    pub prefix: Option<u64>,
    /// Its launcher or its script runs here.
    pub is_led_here: bool,
    /// The launcher, if that is not the prefix's command.
    pub launcher: Option<u32>,
    /// Its live ranks. For a script that runs no launch, the commands that it is running.
    pub ranks: Vec<RunningRank>,
    /// A rank that has MPI loaded.
    pub mpi_pid: Option<u32>,
    /// Changes when an error is found in its output, or a process of it is OOM-killed.
    pub troubles: u64,
    pub has_failed: bool,
    /// How long until its time limit, where that is known.
    pub time_left_us: Option<i64>,
}

/// `None` once the launch has ended.
pub(super) fn describe(state: &State, key: u64) -> Option<Running> {
    let launch = state.launches.get(&key).filter(|launch| launch.is_open())?;
    let live = || launch.ranks().filter(|tree| tree.is_running());
    let rank = |tree: &Tree| RunningRank { rank: tree.rank.map(|id| id.rank), pid: tree.principal() };
    let is_serial =
        launch.is_script() && launch.ranks().next().is_none() && publishing::has_a_say(state, key);
    Some(Running {
        key,
        id: launch.id().to_owned(),
        uid: launch.uid,
        job: launch.job.clone(),
        prefix: state.prefix_over(key),
        is_led_here: launch.script().is_some(),
        launcher: launch
            .script()
            .filter(|_| !launch.is_prefixs() && !launch.is_script())
            .map(|tree| tree.root),
        ranks: if is_serial { commands(state, launch) } else { live().map(rank).collect() },
        mpi_pid: live().find(|tree| tree.has_program()).map(Tree::principal),
        troubles: troubles(launch),
        has_failed: launch.has_failed(),
        time_left_us: deadline_us(state, key).map(|at_us| at_us - state.now),
    })
}

/// A script's processes that have no children: a shell only waits for those.
fn commands(state: &State, script: &Launch) -> Vec<RunningRank> {
    let parent = |pid: &u32| Some(state.table.processes.get(pid)?.parent);
    let parents: std::collections::HashSet<u32> = script.members.iter().filter_map(parent).collect();
    let is_command = |pid: &&u32| !parents.contains(pid) && state.table.name_of(**pid) != Some("firstfault");
    let commands = script.members.iter().filter(is_command).take(MOST_COMMANDS);
    commands.map(|&pid| RunningRank { rank: None, pid }).collect()
}

fn troubles(launch: &Launch) -> u64 {
    let of_prefix = launch.prefix.as_ref().and_then(|prefix| prefix.observer.as_ref()?.output.as_ref());
    let read = launch.output.found();
    let findings = of_prefix.into_iter().chain(&read).flat_map(|output| &output.findings);
    let errors = findings.filter(|finding| matches!(finding.weight, Weight::Fatal | Weight::Error));
    // A message grows while it is being printed.
    let ends = errors.map(|finding| finding.offset.wrapping_add(finding.length.into()));
    ends.fold(launch.oom_kills.len() as u64, u64::wrapping_add)
}

/// Grid Engine gives only the limit's length, which counts from the start of the job's script.
fn deadline_us(state: &State, key: u64) -> Option<i64> {
    let from_script = |(_, script): (u64, &Launch)| {
        let seconds = u32::try_from(script.job.limits.wall_seconds.filter(|_| script.is_job_script)?).ok()?;
        Some(script.started_us + i64::from(seconds) * SECOND)
    };
    state.launches.get(&key)?.job.limits.deadline_us.or_else(|| state.lineage(key).find_map(from_script))
}

/// Publishes stacks. `sent_us` is the time of their sending, on the clock of their own times.
pub(super) fn on_stacks(state: &mut State, key: u64, mut stacks: Stacks, sent_us: i64) {
    let now = state.now;
    let Some(launch) = state.launches.get_mut(&key).filter(|launch| !launch.has_ended()) else { return };
    if (now - sent_us).abs() > CLOCK_STEP_US {
        let times = [&mut stacks.progress_us, &mut stacks.quiet_since_us, &mut stacks.moved_us];
        times.into_iter().flatten().chain([&mut stacks.at_us]).for_each(|at_us| *at_us += now - sent_us);
    }
    // Ranks move as they are torn down, and the stall that they were in must outlast that.
    let was_ended_in_stall = |stall: &Stacks| {
        let is_near =
            |at_us: i64| stall.moved_us.is_some_and(|moved_us| (moved_us - at_us).abs() < TEARDOWN_US);
        let deaths = launch.ranks().filter_map(|tree| tree.end(now)).filter(|end| end.failed());
        let mut ends = launch.stops.iter().map(|stop| stop.sent.at_us).chain(deaths.map(|end| end.at_us));
        stall.stalled && ends.any(|at_us| is_near(at_us) && now - at_us < TEARDOWN_US)
    };
    if launch.stacks.as_ref().is_some_and(was_ended_in_stall) {
        return;
    }
    let is_first_of_stall = |old: &Stacks| old.reason != StacksReason::Stall || old.stalled != stacks.stalled;
    let wants_output = stacks.reason == StacksReason::Stall
        && launch.script().is_some()
        && launch.stacks.as_ref().is_none_or(is_first_of_stall);
    launch.stacks = Some(stacks);
    publishing::store(state, key);
    if wants_output {
        questions::ask_for_output(state, key);
    }
}

/// Whether news of a launch that has not failed is published all the same.
pub(super) fn is_under_suspicion(launch: &Launch, now: i64) -> bool {
    launch.stacks.as_ref().is_some_and(|stacks| {
        let is_recent = now - stacks.moved_us.unwrap_or(stacks.at_us) < SEQUEL_US;
        (stacks.stalled && (is_recent || stacks.moved_us.is_none()))
            || (is_recent && matches!(stacks.reason, StacksReason::Stall | StacksReason::Error))
    })
}

/// Whether a launch's last snapshot would show an end that was judged no failure, and is due only
/// because its stacks were once asked for. Being looked at must not give a launch a failure record.
pub(super) fn was_only_looked_at(launch: &Launch, now: i64) -> bool {
    let has_bad_end = launch.ranks().filter_map(|tree| tree.end(now)).any(|end| end.failed());
    !launch.has_failed()
        && launch.warnings.is_empty()
        && launch.stacks.as_ref().is_some_and(|stacks| !stacks.stalled)
        && (has_bad_end || scripts::went_wrong(launch))
}
