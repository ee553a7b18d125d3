//! Has the faults that ended a launch's ranks turned into backtraces.

use firstfault_record::Crash;

use super::effect::Question;
use super::launch::Launch;
use super::state::State;
use super::tree::Tree;
use crate::unwind::CrashInput;

const MOST_UNWOUND: usize = 256;

/// Sends captured faults to a child that runs as the user and reads the job's binaries.
pub(super) fn ask(state: &mut State, key: u64) {
    let Some(launch) =
        state.launches.get_mut(&key).filter(|launch| launch.has_failed() && !launch.is_unwinding)
    else {
        return;
    };
    let mut inputs: Vec<CrashInput> = Vec::new();
    for tree in launch.trees.values_mut() {
        let decisive = tree.end(state.now).filter(|end| end.capture.is_some()).map(|end| end.pid);
        inputs.extend(
            tree.ends_mut().filter(|end| Some(end.pid) == decisive).filter_map(|end| end.capture.take()),
        );
    }
    inputs.truncate(MOST_UNWOUND);
    if !inputs.is_empty() && state.setup.settings.crash_sites {
        launch.is_unwinding = true;
        let uid = launch.uid;
        state.ask(key, Question::Unwind { uid, inputs });
    }
}

pub(super) fn on_answer(launch: &mut Launch, pids: &[u32], crashes: &Result<Vec<Crash>, String>) {
    launch.is_unwinding = false;
    for end in launch.trees.values_mut().flat_map(Tree::ends_mut) {
        let Some((index, crash)) = pids.iter().position(|&pid| pid == end.pid).zip(end.crash.as_mut()) else {
            continue;
        };
        match crashes.as_ref().map(|crashes| crashes.get(index)) {
            // The child is the user's, so what the kernel said is not taken from it.
            Ok(Some(full)) => {
                *crash = Crash { at_us: crash.at_us, signal: crash.signal, code: crash.code, ..full.clone() }
            }
            Ok(None) => {}
            Err(error) => crash.note = Some(format!("the binaries could not be read: {error}")),
        }
    }
}
