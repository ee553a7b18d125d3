//! Records on their way to the endpoint.
//!
//! `spool/NAME.json` is a request's body as it will be posted, written whole and synced. A later
//! snapshot under one name replaces the earlier. What is torn, or refused for good, moves to
//! `refused/`. While the disk will not take a record, it waits in a reserve folder beside the socket,
//! which is in memory and outlives the agent, or failing that in the agent's own memory.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use tracing::{error, warn};

use firstfault_node::folder::{self, make_private_directory, write_atomically};

const MEMORY_LIMIT_BYTES: u64 = 16 << 20;
const MOST_REFUSED: usize = 100;

struct Item {
    name: String,
    /// Rises with each replacement, so that an acknowledgement of the old does not remove the new.
    version: u64,
    bytes: u64,
    place: Place,
}

#[derive(PartialEq)]
enum Place {
    Disk,
    Reserve(PathBuf),
    Memory(Vec<u8>),
}

/// A record to post.
pub(super) struct Parcel {
    name: String,
    version: u64,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    pub waiting: u64,
    pub refused: u64,
    pub dropped: u64,
    pub error: Option<String>,
}

pub(super) struct Spool {
    directory: PathBuf,
    reserve: Option<PathBuf>,
    refused: PathBuf,
    pub limit_bytes: u64,
    /// Next to go first.
    items: VecDeque<Item>,
    versions: u64,
    counts: Counts,
}

impl Spool {
    /// Picks up what an earlier run left.
    pub(super) fn open(state_dir: &Path, reserve: Option<PathBuf>, limit_bytes: u64) -> Self {
        let (directory, refused) = (state_dir.join("spool"), state_dir.join("refused"));
        let counts = Counts { refused: folder::json_files(&refused).len() as u64, ..Counts::default() };
        let folders: Vec<PathBuf> = [directory.clone()].into_iter().chain(reserve.clone()).collect();
        let mut spool =
            Self { directory, reserve, refused, limit_bytes, items: VecDeque::new(), versions: 0, counts };
        // The reserve comes last, since what it holds is newer than its namesake on the disk.
        for folder in folders {
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                if entry.path().extension().is_some_and(|extension| extension == "draft") {
                    let _ = fs::remove_file(entry.path());
                }
            }
            for (_, path) in folder::json_files(&folder).into_iter().rev() {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let bytes = path.metadata().map_or(0, |metadata| metadata.len());
                spool.note(
                    &name,
                    bytes,
                    if folder == spool.directory { Place::Disk } else { Place::Reserve(path) },
                );
            }
        }
        spool
    }

    fn note(&mut self, name: &str, bytes: u64, place: Place) {
        self.versions += 1;
        let item = Item { name: name.to_owned(), version: self.versions, bytes, place };
        match self.items.iter_mut().find(|known| known.name == name) {
            Some(known) => *known = item,
            None => self.items.push_back(item),
        }
    }

    fn reserve_path(&self, name: &str) -> Option<PathBuf> {
        Some(self.reserve.as_ref()?.join(format!("{name}.json")))
    }

    fn read(&self, item: &Item) -> std::io::Result<Vec<u8>> {
        match &item.place {
            Place::Disk => fs::read(self.path(&item.name)),
            Place::Reserve(path) => fs::read(path),
            Place::Memory(body) => Ok(body.clone()),
        }
    }

    /// If this fails the record is posted again after a restart, which is harmless.
    fn remove_files(&self, name: &str) {
        self.reserve_path(name)
            .into_iter()
            .chain([self.path(name)])
            .for_each(|path| drop(fs::remove_file(path)));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{name}.json"))
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { waiting: self.items.len() as u64, ..self.counts.clone() }
    }

    pub(super) fn is_under_half(&self) -> bool {
        let limit_bytes = if self.counts.error.is_some() {
            self.limit_bytes.min(MEMORY_LIMIT_BYTES)
        } else {
            self.limit_bytes
        };
        self.items.iter().map(|item| item.bytes).sum::<u64>() <= limit_bytes / 2
    }

    fn write_to_disk(&mut self, name: &str, body: &[u8]) -> bool {
        let written = make_private_directory(&self.directory)
            .and_then(|()| write_atomically(&self.path(name), body, true));
        let problem = written.err().map(|error| format!("{}: {error}", self.directory.display()));
        match &problem {
            None => drop(self.reserve_path(name).map(fs::remove_file)),
            Some(problem) if self.counts.error.is_none() => {
                warn!("records wait in memory, since the spool cannot be written: {problem}");
            }
            Some(_) => {}
        }
        self.counts.error = problem;
        self.counts.error.is_none()
    }

    pub(super) fn put(&mut self, name: &str, body: Vec<u8>) {
        let bytes = body.len() as u64;
        let place = if self.write_to_disk(name, &body) {
            Place::Disk
        } else {
            let reserved =
                self.reserve_path(name).filter(|path| write_atomically(path, &body, false).is_ok());
            reserved.map_or(Place::Memory(body), Place::Reserve)
        };
        self.note(name, bytes, place);
        self.trim(self.limit_bytes, |_| true);
        self.trim(MEMORY_LIMIT_BYTES, |item| item.place != Place::Disk);
    }

    /// The last try, as the agent stops, to get every record onto the disk.
    pub(super) fn flush(&mut self) {
        for mut item in std::mem::take(&mut self.items) {
            if item.place != Place::Disk
                && self.read(&item).is_ok_and(|body| self.write_to_disk(&item.name, &body))
            {
                item.place = Place::Disk;
            }
            match &item.place {
                Place::Disk => {}
                Place::Reserve(path) => {
                    warn!("{} waits for the next start; a reboot would lose it", path.display())
                }
                Place::Memory(_) => {
                    error!("lost the undelivered record {}: it can be written nowhere", item.name)
                }
            }
            self.items.push_back(item);
        }
    }

    /// Drops the oldest of some items, but never the last, until they fit.
    fn trim(&mut self, limit_bytes: u64, counts: fn(&Item) -> bool) {
        loop {
            let counted = || self.items.iter().enumerate().filter(|(_, item)| counts(item));
            if counted().count() < 2 || counted().map(|(_, item)| item.bytes).sum::<u64>() <= limit_bytes {
                return;
            }
            let oldest = counted().min_by_key(|(_, item)| item.version).map(|(index, _)| index);
            if let Some(item) = oldest.and_then(|index| self.items.remove(index)) {
                error!("the spool is full: dropped the undelivered record {}", item.name);
                self.remove_files(&item.name);
                self.counts.dropped += 1;
            }
        }
    }

    /// The next record to post. It goes to the back, so that one which always fails blocks nothing.
    pub(super) fn next(&mut self) -> Option<Parcel> {
        loop {
            let mut item = self.items.pop_front()?;
            let body = self.read(&item);
            let body = body.and_then(|body| Ok(serde_json::from_slice::<IgnoredAny>(&body).map(|_| body)?));
            match body {
                Ok(body) => {
                    if item.place != Place::Disk && self.write_to_disk(&item.name, &body) {
                        item.place = Place::Disk;
                    }
                    let parcel = Parcel { name: item.name.clone(), version: item.version, body };
                    self.items.push_back(item);
                    return Some(parcel);
                }
                Err(error) => self.set_aside(&item, &format!("it is damaged: {error}")),
            }
        }
    }

    fn take(&mut self, parcel: &Parcel) -> Option<Item> {
        let index =
            self.items.iter().position(|item| item.name == parcel.name && item.version == parcel.version)?;
        self.items.remove(index)
    }

    pub(super) fn delivered(&mut self, parcel: &Parcel) {
        if self.take(parcel).is_some() {
            self.remove_files(&parcel.name);
        }
    }

    pub(super) fn refuse(&mut self, parcel: &Parcel, why: &str) {
        if let Some(item) = self.take(parcel) {
            self.set_aside(&item, why);
        }
    }

    fn set_aside(&mut self, item: &Item, why: &str) {
        let name = &item.name;
        let place = self.refused.join(format!("{name}.json"));
        let moved = make_private_directory(&self.refused).and_then(|()| match item.place {
            Place::Disk => fs::rename(self.path(name), &place),
            _ => write_atomically(&place, &self.read(item)?, false),
        });
        if moved.is_ok() {
            self.remove_files(name);
        }
        match moved {
            Ok(()) => warn!("set aside {}: {why}", place.display()),
            Err(error) => error!("cannot deliver or set aside the record {name} ({error}): {why}"),
        }
        self.counts.refused += 1;
        for (_, path) in folder::json_files(&self.refused).into_iter().skip(MOST_REFUSED) {
            error!("too many records are set aside: dropped {}", path.display());
            self.counts.dropped += u64::from(fs::remove_file(path).is_ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(spool: &mut Spool) -> Vec<String> {
        let next = || spool.next().inspect(|parcel| spool.delivered(parcel));
        std::iter::from_fn(next).map(|parcel| String::from_utf8(parcel.body).unwrap()).collect()
    }

    #[test]
    fn records_outlive_the_agent_and_a_torn_one_blocks_nothing() {
        let state = tempfile::tempdir().unwrap();
        Spool::open(state.path(), None, 1000).put("whole", b"[1]".into());
        fs::write(state.path().join("spool/torn.json"), "{\"id\":").unwrap();
        let mut spool = Spool::open(state.path(), None, 1000);
        assert_eq!(drain(&mut spool), ["[1]"]);
        assert!(state.path().join("refused/torn.json").exists());
        assert!(drain(&mut Spool::open(state.path(), None, 1000)).is_empty());
    }

    #[test]
    fn a_spool_of_the_first_format_is_delivered_as_it_was_written() {
        let (state, record) =
            (tempfile::tempdir().unwrap(), include_str!("../../../record/tests/format-1.json"));
        fs::create_dir(state.path().join("spool")).unwrap();
        fs::write(state.path().join("spool/61001-0123456789abcdef01234567.1798207326352288.json"), record)
            .unwrap();
        assert_eq!(drain(&mut Spool::open(state.path(), None, 1 << 20)), [record]);
    }

    #[test]
    fn an_old_snapshots_acknowledgement_does_not_remove_the_new() {
        let state = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(state.path(), None, 1000);
        spool.put("a", b"[1]".into());
        let old = spool.next().unwrap();
        spool.put("a", b"[2]".into());
        spool.delivered(&old);
        assert_eq!(drain(&mut spool), ["[2]"]);
    }

    #[test]
    fn a_full_spool_drops_the_oldest_and_counts_it() {
        let state = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(state.path(), None, 7);
        (1..=3).for_each(|n| spool.put(&n.to_string(), format!("[{n}]").into()));
        assert_eq!((spool.counts().dropped, drain(&mut spool)), (1, vec!["[2]".into(), "[3]".into()]));
    }

    #[test]
    fn records_wait_in_memory_until_the_disk_is_back() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("spool"), "in the way").unwrap();
        let mut spool = Spool::open(state.path(), None, 1000);
        spool.put("a", b"[1]".into());
        assert!(spool.counts().error.is_some() && spool.next().is_some());
        fs::remove_file(state.path().join("spool")).unwrap();
        spool.next().unwrap();
        assert_eq!(drain(&mut Spool::open(state.path(), None, 1000)), ["[1]"]);
    }

    #[test]
    fn a_clean_stop_writes_what_waited_in_memory() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("spool"), "in the way").unwrap();
        let mut spool = Spool::open(state.path(), None, 1000);
        spool.put("a", b"[1]".into());
        fs::remove_file(state.path().join("spool")).unwrap();
        spool.flush();
        assert_eq!(drain(&mut Spool::open(state.path(), None, 1000)), ["[1]"]);
    }

    #[test]
    fn the_reserve_keeps_the_newest_snapshot_through_a_kill_while_the_disk_fails() {
        let (state, reserve) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let open = || Spool::open(state.path(), Some(reserve.path().into()), 1000);
        let (disk, away) = (state.path().join("spool"), state.path().join("away"));
        let mut spool = open();
        spool.put("a", b"[1]".into());
        fs::rename(&disk, &away).unwrap();
        fs::write(&disk, "in the way").unwrap();
        spool.put("a", b"[2]".into());
        fs::remove_file(&disk).unwrap();
        fs::rename(&away, &disk).unwrap();
        assert_eq!(drain(&mut open()), ["[2]"]);
        assert!(drain(&mut open()).is_empty());
    }
}
