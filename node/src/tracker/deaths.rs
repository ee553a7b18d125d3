//! Puts the end of a process down to its rank or its script.

use super::effect::Read;
use super::event::Death;
use super::launch::{FailedCommand, Launch, Name};
use super::process::{Place, Process, Role};
use super::state::State;
use super::tree::{End, Tree, shell_code};
use super::{naming, placement};
use crate::identity::{Identity, launchers};
use crate::probes::coverage::Lapse;

/// Takes a process out of the table.
pub(super) fn bury(state: &mut State, pid: u32) {
    adopt_unidentified(state, pid);
    // Grid Engine's shepherd ends with its job, whose death may still be waiting for an answer.
    if matches!(state.table.processes.get(&pid), Some(Process { role: Role::Daemon { .. }, .. })) {
        let is_child =
            |child: &&u32| state.table.processes.get(child).is_some_and(|child| child.parent == pid);
        for child in state.table.pending.iter().filter(is_child).copied().collect::<Vec<u32>>() {
            adopt_unidentified(state, child);
        }
    }
    state.table.pending.remove(&pid);
    state.table.forget_threads(pid);
    if let Some(process) = state.table.processes.remove(&pid) {
        on_death(state, pid, process);
    }
}

/// A job's script or a task can fail before it could be asked who it is. Its daemon knows.
fn adopt_unidentified(state: &mut State, pid: u32) -> Option<()> {
    let process =
        state.table.processes.get(&pid).filter(|process| process.failed() && process.execed_us.is_some())?;
    // The daemon may itself have been identified only after the fork.
    let uid = process.new_uid.filter(|_| process.place.is_none())?;
    let daemon = state.table.processes.get(&process.parent)?;
    let Role::Daemon { starts: Some(membership), first_task_us } = &daemon.role else { return None };
    first_task_us.is_none_or(|first_us| process.started_us <= first_us).then_some(())?;
    let identity = Identity {
        name: process.name.clone().unwrap_or_default(),
        parent_name: daemon.name.clone()?,
        uid,
        membership: (**membership).clone(),
        age_us: state.now - process.started_us,
        ..Identity::default()
    };
    placement::join(state, pid, identity);
    Some(())
}

fn on_death(state: &mut State, pid: u32, process: Process) {
    let Some(mut place) = process.place else { return };
    let (now, key, sources) = (state.now, state.next_serial(), &state.setup.sources);
    let (has_log, lacks_peaks) = (sources.no_log.is_none(), sources.reception.peaks_are_off);
    let (parent, parent_name) = (process.parent, state.table.name_of(process.parent));
    let in_rank = state.tree(place).is_some_and(|tree| !tree.is_script);
    // A rank that dies at once has no environment left to read, and is kept without a number.
    let is_unnumbered_rank = !in_rank
        && process.execed_us.is_some()
        && parent_name.is_some_and(launchers::is_parent_of_ranks)
        && process.end.is_some_and(|(status, _)| status != Some(0))
        && process.name.as_deref().is_none_or(|name| !launchers::is_launcher(name) && !name.ends_with("sh"));
    let Some(launch) = state.launches.get_mut(&place.launch) else { return };
    launch.members.remove(&pid);
    state.pace.count_end(process.started_us, process.end.map_or(now, |(_, at_us)| at_us));
    if is_unnumbered_rank && launch.make_room(None) {
        launch.trees.insert(key, Tree::new(pid, None, false, None, process.started_us));
        place.tree = Some(key);
    } else if !in_rank {
        note_own_error(launch, &process);
    }
    let Some(tree) = place.tree.and_then(|tree| launch.trees.get_mut(&tree)) else { return };
    let is_principal = tree.is_principal(pid);
    if !is_principal && process.end.is_some_and(|(status, _)| status.is_some_and(|status| status & 0x7f == 0))
    {
        return tree.note_peak(process.peak_rss_bytes);
    }
    if is_principal && process.peak_rss_bytes.is_none() && lacks_peaks {
        launch.lapses.insert(Lapse::ForkStorm);
    }
    let end = End::new(pid, process, now, launch.job.limits.stack_bytes, launch.home.directory.as_deref());
    let command_end = (tree.is_script && tree.root == pid).then(|| end.without_capture());
    let death = end.may_be_oom_kill(has_log).then(|| Death {
        pid,
        tree: place.tree,
        name: end.name.clone(),
        at_us: end.at_us,
    });
    launch.published.is_stale |= is_principal;
    tree.on_end(end);
    if let Some(death) = death {
        let leaves = launch.memory.leaves.iter().map(|(leaf, _)| leaf.clone()).collect();
        let read = Read::OomKills { death: death.into(), leaves, measured: launch.memory.measured.clone() };
        state.read(place.launch, read);
    }
    if let Some(end) = command_end {
        on_command_end(state, place, parent, &end);
    }
}

/// Remembers a script's latest failed command, which can be why the script fails after a launch has.
fn note_own_error(launch: &mut Launch, process: &Process) {
    let began_us = process.execed_us.unwrap_or(process.started_us);
    if let Some((Some(status @ 1..), ended_us)) = process.end
        && launch.launches.own_error.as_ref().is_none_or(|known| known.began_us <= began_us)
    {
        let command = process.command.as_deref().cloned().unwrap_or_default();
        launch.launches.own_error =
            Some(FailedCommand { command, began_us, ended_us, code: shell_code(status) });
    }
}

/// A launcher, a prefix's command or a job's script has ended.
fn on_command_end(state: &mut State, place: Place, parent: u32, end: &End) {
    // A script that ends in `exec mpirun` has ended with it.
    for key in state.lineage(place.launch).map(|(key, _)| key).collect::<Vec<u64>>() {
        let Some(launch) = state.launches.get_mut(&key) else { continue };
        let Some(tree) = launch.trees.values_mut().find(|tree| tree.is_script && tree.root == end.pid) else {
            continue;
        };
        if tree.root_end().is_none() {
            tree.on_end(end.clone());
        }
        // A launcher that was killed leaves its ranks to end in their own time, and a prefix says when it is done.
        if launch.name == Name::Job || (!launch.is_prefixs() && end.signal().is_none()) {
            launch.closed_us.get_or_insert(end.at_us);
        }
    }
    let key = join_lone_step(state, place.launch).unwrap_or(place.launch);
    let Some(launch) = state.launches.get_mut(&key) else { return };
    launch.next_step_question = None;
    if launch.parent.is_some() && !launch.is_prefixs() && !launch.output.streams.is_empty() {
        state.read(key, Read::Positions { script: parent });
    }
}

/// An `srun` that never gave its step away still ran the one step of its job that has no `srun`, and began after it.
fn join_lone_step(state: &mut State, key: u64) -> Option<u64> {
    let srun = state
        .launches
        .get(&key)
        .filter(|launch| launch.name == Name::Unnamed || (launch.is_prefixs() && launch.step.is_none()))
        .filter(|launch| launch.ranks().next().is_none())?;
    srun.script()?.root_end()?.name.as_deref().filter(|name| *name == "srun")?;
    let is_lone = |launch: &Launch| {
        let is_step = matches!(launch.name, Name::Step(_)) && launch.is_in_job(srun.uid, &srun.job);
        is_step && launch.is_open() && launch.script().is_none() && launch.started_us >= srun.started_us
    };
    let steps: Vec<u64> =
        state.launches.iter().filter(|(_, launch)| is_lone(launch)).map(|(&key, _)| key).collect();
    let [step] = steps[..] else { return None };
    match srun.is_prefixs() {
        true => naming::adopt_tasks(state, step, key).map(|()| key),
        false => Some(naming::absorb(state, key, step)),
    }
}
