//! Has each launch's memory and `/dev/shm` read in turn, and warns of a steady climb to a limit.

use std::collections::BTreeMap;

use firstfault_record::{MemoryUse, Resource, Series, Warning};

use super::effect::{Notice, Question, Read, Task};
use super::event::ProcessSize;
use super::launch::Launch;
use super::state::State;
use super::{mappings, open_files, publishing};
use crate::probes::coverage::Lapse;
use crate::probes::memory::held;
use crate::probes::shm::Moment;
use crate::probes::{series, trend};
use crate::sources::shm::{DEV_SHM, Fill};

/// Starts a sample if one is due, and returns when the next is.
pub(super) fn sample(state: &mut State, key: u64) -> i64 {
    let (now, longest_us) = (state.now, state.setup.settings.sample_interval.0.as_micros() as i64);
    let Some(launch) = state.launches.get_mut(&key) else { return i64::MAX };
    let is_due = launch.memory.take_turn(now, longest_us);
    let next_us = launch.memory.next_sample_us();
    // The picture at the moment of an OOM kill is the one worth keeping.
    if !is_due || !launch.oom_kills.is_empty() || launch.trees.values().all(|tree| !tree.is_running()) {
        return next_us;
    }
    let cgroup = launch.memory.measured.clone();
    if !launch.shm.has_other_mounts {
        state.read(key, Read::Shm { at_fault: false });
    } else if !std::mem::replace(&mut launch.shm.is_reading, true) {
        // No snapshot waits for this one: it would wait for every hung mount.
        let question = Question::Shm { at_us: now, through: windows_into(launch) };
        state.task(key, Task::Ask { launch: key, question });
    }
    state.read(key, Read::Usage { cgroup });
    open_files::look(state, key);
    next_us
}

/// Processes through which a launch's own mounts may be reached, the likeliest first.
pub(super) fn windows_into(launch: &Launch) -> Vec<u32> {
    launch
        .trees
        .values()
        .rev()
        .filter(|tree| tree.is_running())
        .map(|tree| tree.principal())
        .take(4)
        .collect()
}

pub(super) fn on_shm(launch: &mut Launch, at_us: i64, fill: Fill, at_fault: bool) {
    let sample =
        if launch.lapses.contains(&Lapse::PickedUpLate) { Moment::LateSample } else { Moment::Sample };
    launch.shm.note(DEV_SHM, fill, launch.elapsed_ms(at_us), if at_fault { Moment::Fault } else { sample });
}

pub(super) fn on_usage(
    state: &mut State,
    key: u64,
    cgroup: Option<MemoryUse>,
    node_available_bytes: Option<u64>,
) {
    let Some(launch) = state.launches.get_mut(&key) else { return };
    let gauge = cgroup.as_ref().map(held).or(node_available_bytes).unwrap_or(0);
    if !launch.memory.wants_sweep(gauge, state.now) {
        return note(state, key, cgroup, node_available_bytes);
    }
    let lacks_peaks = state.setup.sources.reception.peaks_are_off;
    let in_trees = launch.members.iter().filter_map(|&pid| {
        let process = state.table.processes.get(&pid)?;
        let tree = launch.trees.get(&process.place?.tree?)?;
        // A copy that has not called exec shares its parent's pages. Without taskstats, a peak must be read in time.
        (process.execed_us.is_some() || tree.root == pid)
            .then_some((pid, lacks_peaks && tree.principal() == pid))
    });
    let pids = in_trees.collect();
    state.read(key, Read::Processes { pids, cgroup });
}

pub(super) fn on_processes(
    state: &mut State,
    key: u64,
    sizes: Vec<ProcessSize>,
    cgroup: Option<MemoryUse>,
    available: u64,
) {
    let Some(launch) = state.launches.get_mut(&key) else { return };
    let (sources, at_ms) = (&state.setup.sources, launch.elapsed_ms(state.now));
    let needs_maps = !sources.reception.follows_mappings
        && (launch.memory.is_young(state.now) || sources.no_signals.is_none());
    let (mut sums, mut remapped) = (BTreeMap::<u64, (u64, Option<u64>)>::new(), Vec::new());
    for size in sizes {
        let Some(process) = state.table.processes.get_mut(&size.pid) else { continue };
        let Some(tree) = process.place.and_then(|place| place.tree) else { continue };
        let (resident, peak) = sums.entry(tree).or_default();
        (*resident, *peak) = (*resident + size.resident_bytes, size.peak_bytes.max(*peak));
        let has_grown =
            std::mem::replace(&mut process.virtual_bytes, size.virtual_bytes) != size.virtual_bytes;
        remapped.extend((has_grown && needs_maps && process.name.is_some()).then_some(size.pid));
    }
    for (tree, &(resident, peak)) in &sums {
        launch.trees.entry(*tree).and_modify(|tree| {
            series::push(&mut tree.rss, at_ms, resident);
            tree.note_peak(peak.max(Some(resident)));
        });
    }
    remapped.into_iter().for_each(|pid| mappings::read(state, pid));
    let sum: u64 = sums.values().map(|(resident, _)| resident).sum();
    let of_ranks = (sum > 0).then(|| MemoryUse { anonymous_bytes: Some(sum), ..MemoryUse::default() });
    note(state, key, cgroup.or(of_ranks), Some(available));
}

fn note(state: &mut State, key: u64, usage: Option<MemoryUse>, node_available_bytes: Option<u64>) {
    if let Some((launch, usage)) = state.launches.get_mut(&key).zip(usage) {
        launch.memory.note(launch.elapsed_ms(state.now), usage, node_available_bytes);
    }
    warn(state, key);
}

/// Gives each launch one warning for each resource that it is about to run out of.
fn warn(state: &mut State, key: u64) -> Option<()> {
    let speaks =
        state.setup.settings.warnings && !state.watches_one_rank() && publishing::has_a_say(state, key);
    let launch = state.launches.get(&key).filter(|launch| speaks && !launch.has_failed())?;
    let memory = launch.memory.seen.as_ref().and_then(|seen| {
        let room = seen.usage.last()? + seen.node_available_bytes?;
        let limit = seen.limit_bytes.into_iter().chain(launch.job.limits.memory_bytes).fold(room, u64::min);
        Some((Resource::Memory, &seen.usage, limit))
    });
    let shm = launch.shm.filesystems.first().map(|shm| (Resource::SharedMemory, &shm.usage, shm.size_bytes));
    let is_fresh = |resource: &Resource| launch.warnings.iter().all(|given| given.resource != *resource);
    let mut fresh = memory.into_iter().chain(shm).filter(|(resource, ..)| is_fresh(resource));
    let warning =
        fresh.find_map(|(resource, usage, limit)| warning(launch, resource, usage, limit, state.now))?;
    if let Some(prefix) = state.prefix_over(key) {
        state.tell(prefix, Notice::Warning { host: state.setup.host.clone(), warning: warning.clone() });
    }
    state.launches.get_mut(&key)?.warnings.push(warning);
    publishing::store(state, key).map(drop)
}

fn warning(
    launch: &Launch,
    resource: Resource,
    usage: &Series,
    limit_bytes: u64,
    at_us: i64,
) -> Option<Warning> {
    let (since_ms, bytes_per_second) = trend::climb(usage, limit_bytes)?;
    let rise = trend::rise_since(usage, since_ms);
    let grower = launch.ranks().find(|tree| trend::rise_since(&tree.rss, since_ms) * 3 > rise * 2);
    let rank = grower.and_then(|tree| Some(tree.rank?.rank));
    Some(Warning { at_us, resource, used_bytes: usage.last()?, limit_bytes, bytes_per_second, rank })
}
