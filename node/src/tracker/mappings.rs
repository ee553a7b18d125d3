//! Keeps each process's mappings up to date, since they must be known before it faults.

use super::effect::Task;
use super::process::{Place, Process};
use super::state::State;
use crate::identity::launchers;
use crate::unwind::{self, Mapping, Mappings, Root};

/// An exec maps the program and its loader before it is reported, so that many mappings survive it.
const MAPPED_BY_EXEC: usize = 5;

pub(super) fn on_mapping(state: &mut State, pid: u32, mapping: Mapping) {
    let Some(process) = state.table.processes.get_mut(&pid) else { return };
    let is_mpi = mapping.executable && launchers::is_mpi_library(&mapping.path);
    if process.latest_mappings.len() == MAPPED_BY_EXEC {
        process.latest_mappings.remove(0);
    }
    process.latest_mappings.push(mapping.clone());
    process.mappings.insert(mapping);
    if is_mpi {
        notice_mpi(state, pid);
    }
}

/// Has a process's mappings read, for those that the kernel's events did not bring.
pub(super) fn read(state: &mut State, pid: u32) {
    if let Some(&Process { serial, place: Some(place), .. }) = state.table.processes.get(&pid) {
        state.task(place.launch, Task::ReadMappings { pid, serial });
    }
}

pub(super) fn on_read(
    state: &mut State,
    pid: u32,
    serial: u64,
    mappings: Option<Mappings>,
    root: Option<Root>,
) {
    let process = state.table.processes.get_mut(&pid).filter(|process| process.serial == serial);
    if let Some((process, mut mappings)) = process.zip(mappings) {
        mappings.fill_from(&process.mappings);
        (process.mappings, process.root) = (mappings, root.or(process.root.take()));
        notice_mpi(state, pid);
    }
}

/// Reads what ranks have mapped while the kernel's events were off.
pub(super) fn catch_up(state: &mut State) {
    let is_in_tree =
        |process: &Process| process.name.is_some() && process.place.is_some_and(|place| place.tree.is_some());
    let pids: Vec<u32> = state
        .table
        .processes
        .iter()
        .filter(|(_, process)| is_in_tree(process))
        .map(|(&pid, _)| pid)
        .collect();
    pids.into_iter().for_each(|pid| read(state, pid));
}

/// If `pid` has an MPI library loaded, it is its rank's program rather than a script or a helper.
pub(super) fn notice_mpi(state: &mut State, pid: u32) {
    let Some(process) = state.table.processes.get_mut(&pid).filter(|process| process.execed_us.is_some())
    else {
        return;
    };
    let is_mpi = |mapping: &Mapping| mapping.executable && launchers::is_mpi_library(&mapping.path);
    process.uses_mpi = process.uses_mpi || process.mappings.iter().any(|mapping| is_mpi(&mapping));
    let Some(Place { launch, tree: Some(tree) }) = process.place.filter(|_| process.uses_mpi) else { return };
    let Some(launch) = state.launches.get_mut(&launch) else { return };
    // Until it has been identified, a script's child may yet turn out to be a rank of its own.
    if let Some(tree) = launch.trees.get_mut(&tree).filter(|tree| !tree.is_script || tree.root == pid) {
        tree.set_program(pid);
        launch.mpi = launch.mpi.take().or_else(|| unwind::mpi_library(&process.mappings));
    }
}
