//! Filesystems that back shared memory: how full they are, and with whose files.
//!
//! Totals come from `statvfs`, since MPI libraries unlink their segments and a listing misses them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::clock;

pub const DEV_SHM: &str = "/dev/shm";
const MAX_ENTRIES: usize = 10_000;
const MAX_NAMES: usize = 16;

/// A filesystem's size and use, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub size: u64,
    pub used: u64,
}

pub fn fill(path: &Path) -> Option<Fill> {
    let stat = rustix::fs::statvfs(path).ok().filter(|stat| stat.f_blocks > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stat.f_frsize);
    Some(Fill { size: bytes(stat.f_blocks), used: bytes(stat.f_blocks.saturating_sub(stat.f_bavail)) })
}

/// `path` as a process sees it, in its own mount namespace.
pub fn seen_by(pid: u32, path: &str) -> PathBuf {
    format!("/proc/{pid}/root{path}").into()
}

/// The mount point of the filesystem that holds `file`, which need not exist any more. Both are
/// paths below `root`.
pub fn mount_point(root: &Path, file: &str) -> Option<String> {
    let device = |path: &Path| Some(fs::metadata(root.join(path.strip_prefix("/").ok()?)).ok()?.dev());
    let mut known =
        Path::new(file).ancestors().skip(1).filter_map(|path| Some((path, device(path)?))).peekable();
    let own = known.peek()?.1;
    Some(known.take_while(|&(_, device)| device == own).last()?.0.to_string_lossy().into_owned())
}

/// What lies in a shared-memory directory.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Bytes in files from before the launch, whose owners have no other job running.
    pub leftover_bytes: u64,
    /// The user's files from during the launch.
    pub left_behind: Vec<String>,
}

/// Lists `directory` for a launch of `uid` that began at `since_us`, while `busy` users run other jobs.
pub fn contents(directory: &Path, uid: u32, since_us: i64, busy: &[u32]) -> Contents {
    let (mut contents, mut queue, mut budget) =
        (Contents::default(), vec![directory.to_owned()], MAX_ENTRIES);
    while let Some(next) = queue.pop() {
        for entry in fs::read_dir(next).into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            let Ok(file) = entry.metadata() else { continue };
            let made = file.created().or_else(|_| file.modified()).map_or(0, clock::microseconds);
            if file.is_dir() {
                queue.push(entry.path());
            } else if busy.contains(&file.uid()) {
                continue;
            } else if made < since_us {
                contents.leftover_bytes += file.blocks() * 512;
            } else if file.uid() == uid && contents.left_behind.len() < MAX_NAMES {
                contents.left_behind.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
    }
    contents.left_behind.sort();
    contents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_leftovers_only_if_old_and_their_owner_is_gone() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("segment"), [1; 8192]).unwrap();
        let (uid, now) = (rustix::process::getuid().as_raw(), clock::wall_us());
        let list = |since, busy: &[u32]| contents(directory.path(), uid, since, busy);
        assert_eq!(list(now + clock::SECOND, &[]), Contents { leftover_bytes: 8192, left_behind: vec![] });
        assert_eq!(list(now + clock::SECOND, &[uid]), Contents::default());
        assert_eq!(list(now - 60 * clock::SECOND, &[]).left_behind, ["segment"]);
    }

    #[test]
    fn an_unlinked_segment_leads_to_its_mount_point() {
        assert_eq!(mount_point(Path::new("/"), "/dev/shm/gone/segment (deleted)").as_deref(), Some(DEV_SHM));
    }
}
