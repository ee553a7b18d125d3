//! Keeps each process's mappings up to date, since they must be known before it faults.

use super::Watcher;
use super::table::Process;
use crate::identity::launchers;
use crate::unwind::{Mapping, Mappings};

/// An exec maps the program and its loader before it is reported, so that many mappings survive it.
const MAPPED_BY_EXEC: usize = 5;

impl Watcher {
    pub(super) fn on_mapping(&mut self, pid: u32, mapping: Mapping) {
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        let is_mpi = mapping.executable && launchers::is_mpi_library(&mapping.path);
        if process.latest_mappings.len() == MAPPED_BY_EXEC {
            process.latest_mappings.remove(0);
        }
        process.latest_mappings.push(mapping.clone());
        process.mappings.insert(mapping);
        if is_mpi {
            self.notice_mpi(pid);
        }
    }

    /// Reads a process's mappings, for those that the kernel's events did not bring.
    pub(super) fn read_mappings(&mut self, pid: u32) {
        let Some(Process { serial, place: Some(place), .. }) = self.table.processes.get(&pid) else { return };
        let serial = *serial;
        self.errand(
            place.launch,
            move || Mappings::from_proc(pid),
            move |watcher, read| {
                let process =
                    watcher.table.processes.get_mut(&pid).filter(|process| process.serial == serial);
                if let (Some(process), Ok(mut mappings)) = (process, read) {
                    mappings.fill_from(&process.mappings);
                    process.mappings = mappings;
                    watcher.notice_mpi(pid);
                }
            },
        );
    }

    /// Reads what ranks have mapped while the kernel's events were off.
    pub(super) fn catch_up_on_mappings(&mut self) {
        let in_tree = |process: &Process| process.place.is_some_and(|place| place.tree.is_some());
        let known =
            self.table.processes.iter().filter(|(_, process)| process.name.is_some() && in_tree(process));
        for pid in known.map(|(&pid, _)| pid).collect::<Vec<u32>>() {
            self.read_mappings(pid);
        }
    }
}
