//! Has the faults that ended a launch's ranks turned into backtraces.

use super::Watcher;
use super::tree::Tree;
use crate::as_user;
use crate::unwind::CrashInput;

const MOST_UNWOUND: usize = 256;

impl Watcher {
    /// Sends captured faults to a child that runs as the user and reads the job's binaries.
    pub(super) fn unwind(&mut self, key: u64, now: i64) {
        let Some(launch) = self.launches.get_mut(&key).filter(|launch| launch.failed && !launch.unwinding)
        else {
            return;
        };
        let mut inputs: Vec<CrashInput> = Vec::new();
        for tree in launch.trees.values_mut() {
            let decisive = tree.end(now).filter(|end| end.capture.is_some()).map(|end| end.pid);
            inputs.extend(
                tree.ends_mut().filter(|end| Some(end.pid) == decisive).filter_map(|end| end.capture.take()),
            );
        }
        inputs.truncate(MOST_UNWOUND);
        if inputs.is_empty() || !self.settings.crash_sites {
            return;
        }
        launch.unwinding = true;
        let (uid, pids): (u32, Vec<u32>) = (launch.uid, inputs.iter().map(|input| input.pid).collect());
        self.launch_errand(
            key,
            move || as_user::describe(uid, inputs),
            move |launch, crashes| {
                launch.unwinding = false;
                for end in launch.trees.values_mut().flat_map(Tree::ends_mut) {
                    let (Some(index), Some(crash)) =
                        (pids.iter().position(|&pid| pid == end.pid), &mut end.crash)
                    else {
                        continue;
                    };
                    match crashes.as_ref().map(|crashes| crashes.get(index)) {
                        // The child is the user's, so what the kernel said is not taken from it.
                        Ok(Some(full)) => {
                            let (at_us, signal, code) = (crash.at_us, crash.signal, crash.code);
                            *crash = firstfault_record::Crash { at_us, signal, code, ..full.clone() };
                        }
                        Ok(None) => {}
                        Err(error) => crash.note = Some(format!("the binaries could not be read: {error}")),
                    }
                }
            },
        );
    }
}
