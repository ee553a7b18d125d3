//! Does the tracker's reads: of the files in `/proc` and `/sys` that never wait for anything.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use crate::output_file::OutputFile;
use crate::sources::cgroup::Cgroup;
use crate::sources::proc::{self, Statm};
use crate::sources::{node, shm};
use crate::tracker::{ProcessSize, Read, Reading};

#[derive(Default)]
pub(super) struct Reader {
    node_memory: node::Memory,
    open: HashMap<u32, Statm>,
}

impl Reader {
    /// Closes what is open for a process that has ended or called exec.
    pub(super) fn forget(&mut self, pid: u32) {
        self.open.remove(&pid);
    }

    pub(super) fn read(&mut self, read: Read) -> Option<Reading> {
        Some(match read {
            Read::Usage { cgroup } => {
                let cgroup = cgroup.as_ref().and_then(Cgroup::usage);
                Reading::Usage {
                    node_available_bytes: cgroup.is_none().then(|| self.node_memory.read().1),
                    cgroup,
                }
            }
            Read::Processes { pids, cgroup } => {
                let sizes =
                    pids.into_iter().filter_map(|(pid, wants_peak)| self.size(pid, wants_peak)).collect();
                Reading::Processes { sizes, cgroup, node_available_bytes: self.node_memory.read().1 }
            }
            Read::Shm { at_fault } => Reading::Shm { fill: shm::fill(Path::new(shm::DEV_SHM))?, at_fault },
            Read::OomKills { death, leaves, measured } => {
                let usage = measured.as_ref().and_then(Cgroup::usage).unwrap_or_default();
                Reading::OomKills { death, counts: leaves.iter().map(Cgroup::oom_kills).collect(), usage }
            }
            Read::Positions { script } => Reading::Positions(
                [1, 2].into_iter().filter_map(|descriptor| OutputFile::at(script, descriptor)).collect(),
            ),
            Read::Logs { ranks } => {
                let logs = |(key, pid, all)| OutputFile::logs_of(pid, all).map(move |file| (key, file));
                Reading::Logs(ranks.into_iter().flat_map(logs).collect())
            }
            Read::OpenedFiles { launcher, parent } => {
                Reading::OpenedFiles(OutputFile::opened_by(launcher, parent))
            }
        })
    }

    fn size(&mut self, pid: u32, wants_peak: bool) -> Option<ProcessSize> {
        let statm = match self.open.entry(pid) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(Statm::open(pid)?),
        };
        let Some((virtual_bytes, resident_bytes)) = statm.read() else {
            self.forget(pid);
            return None;
        };
        let peak_bytes = wants_peak.then(|| proc::status(pid)?.peak_rss_bytes).flatten();
        Some(ProcessSize { pid, virtual_bytes, resident_bytes, peak_bytes })
    }
}
