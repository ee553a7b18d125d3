//! `/dev/shm` as a launch sees it, and the filesystems behind a SIGBUS.

use firstfault_record::Filesystem;

use super::series;
use crate::sources::shm::{Contents, DEV_SHM, Fill};

pub const MOST_FILESYSTEMS: usize = 8;

/// What a reading is good for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// A first reading shows what was there before the launch.
    Sample,
    /// The launch was running before the first reading.
    LateSample,
    Fault,
}

#[derive(Default)]
pub struct ShmProbe {
    /// `/dev/shm` first.
    pub filesystems: Vec<Filesystem>,
    /// The launch has mounts of its own, so reading `/dev/shm` needs a live rank and can hang.
    pub has_other_mounts: bool,
    /// Such a reading is under way.
    pub is_reading: bool,
}

impl ShmProbe {
    pub fn note(&mut self, path: &str, fill: Fill, at_ms: u64, moment: Moment) {
        let known = &mut self.filesystems;
        if known.iter().all(|known| known.path != path) && known.len() < MOST_FILESYSTEMS {
            let before_bytes = (moment == Moment::Sample).then_some(fill.used);
            let at = if path == DEV_SHM { 0 } else { known.len() };
            known.insert(at, Filesystem { path: path.to_owned(), before_bytes, ..Filesystem::default() });
        }
        let Some(filesystem) = known.iter_mut().find(|known| known.path == path) else { return };
        (filesystem.size_bytes, filesystem.peak_bytes) = (fill.size, filesystem.peak_bytes.max(fill.used));
        if moment == Moment::Fault {
            filesystem.at_fault_bytes = filesystem.at_fault_bytes.max(Some(fill.used));
        }
        let at_ms = filesystem.usage.points.last().map_or(at_ms, |&(last, _)| at_ms.max(last));
        series::push(&mut filesystem.usage, at_ms, fill.used);
    }

    pub fn note_contents(&mut self, contents: Contents) {
        if let Some(filesystem) = self.filesystems.iter_mut().find(|known| known.path == DEV_SHM) {
            (filesystem.leftover_bytes, filesystem.left_behind) =
                (Some(contents.leftover_bytes), contents.left_behind);
        }
    }
}
