//! Follows `/dev/shm` as a launch sees it, and measures the filesystems behind a SIGBUS.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use firstfault_record::Filesystem;

use super::launch::Launch;
use super::{Scope, Watcher, series};
use crate::sources::shm::{self, DEV_SHM, Fill};

const MOST_FILESYSTEMS: usize = 8;

#[derive(Default)]
pub(super) struct ShmWatch {
    /// `/dev/shm` first.
    pub filesystems: Vec<Filesystem>,
    /// The launch has the watcher's own mounts, so reading `/dev/shm` cannot hang or need a live rank.
    pub is_ours: bool,
    reading: bool,
}

impl Launch {
    fn note_fill(&mut self, path: &str, fill: Fill, now: i64, at_fault: bool) {
        let (at_ms, known) = (self.elapsed_ms(now), &mut self.shm.filesystems);
        if known.iter().all(|known| known.path != path) && known.len() < MOST_FILESYSTEMS {
            let before_bytes = (!at_fault && !self.picked_up).then_some(fill.used);
            let at = if path == DEV_SHM { 0 } else { known.len() };
            known.insert(at, Filesystem { path: path.to_owned(), before_bytes, ..Filesystem::default() });
        }
        let Some(filesystem) = known.iter_mut().find(|known| known.path == path) else { return };
        (filesystem.size_bytes, filesystem.peak_bytes) = (fill.size, filesystem.peak_bytes.max(fill.used));
        if at_fault {
            filesystem.at_fault_bytes = filesystem.at_fault_bytes.max(Some(fill.used));
        }
        let at_ms = filesystem.usage.points.last().map_or(at_ms, |&(last, _)| at_ms.max(last));
        series::push(&mut filesystem.usage, at_ms, fill.used);
    }

    /// The roots through which the launch's files may be reached, the likeliest first.
    fn roots(&self) -> Vec<PathBuf> {
        let running = self.trees.values().filter(|tree| tree.is_running());
        match self.shm.is_ours {
            true => vec!["/".into()],
            false => running.map(|tree| shm::seen_by(tree.principal(), "/")).take(4).collect(),
        }
    }
}

fn below(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

impl Watcher {
    pub(super) fn sample_shm(&mut self, key: u64, now: i64) {
        let Some(launch) = self.launches.get_mut(&key) else { return };
        if launch.shm.is_ours {
            shm::fill(Path::new(DEV_SHM))
                .into_iter()
                .for_each(|fill| launch.note_fill(DEV_SHM, fill, now, false));
        } else if !std::mem::replace(&mut launch.shm.reading, true) {
            let roots = launch.roots();
            let read = move || roots.iter().find_map(|root| shm::fill(&below(root, DEV_SHM)));
            self.errand(key, read, move |watcher, fill| {
                let Some(launch) = watcher.launches.get_mut(&key) else { return };
                launch.shm.reading = false;
                fill.into_iter().for_each(|fill| launch.note_fill(DEV_SHM, fill, now, false));
            });
        }
    }

    /// Measures at once, since unlinked segments vanish with the process that has just faulted.
    pub(super) fn measure_filesystems(&mut self, key: u64, pid: u32) {
        let now = self.clock.now();
        let Some(launch) = self.launches.get_mut(&key) else { return };
        if let Some(fill) = launch.shm.is_ours.then(|| shm::fill(Path::new(DEV_SHM))).flatten() {
            launch.note_fill(DEV_SHM, fill, now, true);
        }
        let mappings = self.table.processes.get(&pid).into_iter().flat_map(|process| process.mappings.iter());
        let shared = mappings
            .filter(|mapping| mapping.shared && mapping.is_file() && !mapping.path.starts_with("/dev/"));
        let directory = |path: &str| Some(format!("{}/segment", Path::new(path).parent()?.to_str()?));
        let others: BTreeSet<String> = shared.filter_map(|mapping| directory(&mapping.path)).collect();
        let (roots, files) = (launch.roots(), [format!("{DEV_SHM}/segment")].into_iter().chain(others));
        let measure = move || -> Vec<(String, Fill)> {
            let one = |file: String| {
                roots.iter().find_map(|root| {
                    let mount = shm::mount_point(root, &file)?;
                    Some((mount.clone(), shm::fill(&below(root, &mount))?))
                })
            };
            files.take(MOST_FILESYSTEMS).filter_map(one).collect()
        };
        self.launch_errand(key, measure, move |launch, fills| {
            fills.into_iter().for_each(|(path, fill)| launch.note_fill(&path, fill, now, true));
        });
    }

    /// Finds what earlier jobs left in `/dev/shm`, and what this one leaves.
    pub(super) fn list_shared_memory(&mut self, key: u64) {
        let Some(launch) = self.launches.get(&key).filter(|launch| launch.shm.is_ours) else { return };
        if matches!(self.scope, Scope::Rank(_)) {
            return;
        }
        let is_other_job = |other: &&Launch| {
            other.id != launch.id && (other.job_id.is_none() || other.job_id != launch.job_id)
        };
        let busy: Vec<u32> = self.launches.values().filter(is_other_job).map(|other| other.uid).collect();
        // The job's own earlier steps are not strangers, and a start time is known only to a tick.
        let fellows = self.launches.values().filter(|other| !is_other_job(other));
        let (uid, since_us) = (launch.uid, fellows.map(|other| other.started_us - 20_000).min().unwrap_or(0));
        let list = move || shm::contents(Path::new(DEV_SHM), uid, since_us, &busy);
        self.launch_errand(key, list, |launch, contents| {
            if let Some(filesystem) = launch.shm.filesystems.iter_mut().find(|known| known.path == DEV_SHM) {
                (filesystem.leftover_bytes, filesystem.left_behind) =
                    (Some(contents.leftover_bytes), contents.left_behind);
            }
        });
    }
}
