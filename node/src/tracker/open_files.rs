//! Notes the files that a launch opens for its output once it runs, since they are closed by the time that it fails.

use super::effect::Read;
use super::launch::Launch;
use super::state::State;
use super::tree::Tree;
use crate::identity::launchers;
use crate::output_file::OutputFile;

const MOST_FOR_A_RANK: usize = 6;

/// Called at each sample. It looks each time while the launch is young, and then ever more seldom.
pub(super) fn look(state: &mut State, key: u64) -> Option<()> {
    let (now, launch) = (state.now, state.launches.get_mut(&key)?);
    let (is_young, is_due) = (launch.memory.is_young(now), launch.output.next_look_us <= now);
    if is_due {
        launch.output.next_look_us = now + (now - launch.started_us) / 2;
    }
    // Programs leave their log to rank 0. The others are asked only where their streams lead by now.
    let ask = |(&key, tree): (&u64, &Tree)| {
        let is_first = tree.rank.is_some_and(|id| id.rank == 0);
        (!tree.is_script && tree.is_running() && (is_due || (is_first && is_young)))
            .then(|| (key, tree.principal(), is_first))
    };
    let ranks: Vec<(u64, u32, bool)> = launch.trees.iter().filter_map(ask).collect();
    if !ranks.is_empty() {
        state.read(key, Read::Logs { ranks });
    }
    let launcher = writer_of_ranks_files(state, &state.launches[&key]).filter(|_| is_young)?;
    let parent = state.table.processes.get(&launcher)?.parent;
    state.read(key, Read::OpenedFiles { launcher, parent });
    Some(())
}

/// With `mpirun --output-filename`, the launcher or its daemon on each node writes the ranks' files.
fn writer_of_ranks_files(state: &State, launch: &Launch) -> Option<u32> {
    let daemon = || {
        let parent = state.table.processes.get(&launch.ranks().find(|tree| tree.is_running())?.root)?.parent;
        state.table.name_of(parent).is_some_and(launchers::is_parent_of_ranks).then_some(parent)
    };
    let launcher = launch.script().filter(|tree| tree.is_running() && !launch.is_script());
    launcher.map(|tree| tree.root).or_else(daemon)
}

pub(super) fn on_logs(launch: &mut Launch, logs: Vec<(u64, OutputFile)>) {
    for (key, file) in logs {
        let is_new = |known: &&mut Vec<OutputFile>| known.iter().all(|known| known.path != file.path);
        let outputs = launch.trees.get_mut(&key).map(|tree| &mut tree.outputs).filter(is_new);
        if let Some(outputs) = outputs.filter(|outputs| outputs.len() < MOST_FOR_A_RANK) {
            outputs.push(file);
        }
    }
}
