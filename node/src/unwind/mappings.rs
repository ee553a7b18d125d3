//! Which files a process has mapped: its code, and what it shares with others.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// The most mappings kept for one process. Beyond that, the smallest data mapping makes room.
const MOST_MAPPINGS: usize = 2048;

/// One range of addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Where `start` is in the file.
    pub offset: u64,
    pub executable: bool,
    pub shared: bool,
    /// As the process sees it, without the kernel's ` (deleted)`.
    pub path: String,
    /// Tells the mapped file from a later one of the same name. 0 if there is no file.
    pub inode: u64,
}

impl Mapping {
    /// An empty mapping of the file that the kernel calls `name`.
    pub(crate) fn named(name: &[u8]) -> Self {
        let path = String::from_utf8_lossy(name.strip_suffix(b" (deleted)").unwrap_or(name));
        Self { path: path.into_owned(), ..Self::default() }
    }

    /// Whether `path` names a file, rather than `[vdso]` or anonymous memory.
    pub fn is_file(&self) -> bool {
        self.path.starts_with('/') && !self.path.starts_with("//")
    }

    /// The name of the file, without its folder.
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether this is a shared library or the kernel's vDSO, and not the program itself.
    pub fn is_library(&self) -> bool {
        !self.is_file() || self.file_name().ends_with(".so") || self.file_name().contains(".so.")
    }

    /// Where `address` is in the file.
    pub(super) fn file_offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }

    /// One line of `/proc/PID/maps`. `None` unless it is of code or of something shared.
    pub fn from_maps_line(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), access) = (text()?.split_once('-')?, text()?);
        let (executable, shared) = (access.contains('x'), access.ends_with('s'));
        if !executable && !shared {
            return None;
        }
        let (offset, _device, inode) = (hex(text()?)?, text()?, text()?.parse().ok()?);
        let named = Self::named(fields.next().unwrap_or_default().trim_ascii_start());
        Some(Self { start: hex(start)?, end: hex(end)?, offset, executable, shared, inode, ..named })
    }
}

/// One process's mappings, in order of address. A clone shares the table until either changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Mapping>", into = "Vec<Mapping>")]
pub struct Mappings(Arc<Vec<Range>>);

#[derive(Clone, Debug)]
struct Range {
    start: u64,
    end: u64,
    offset: u64,
    backing: Arc<Backing>,
}

/// The part of a mapping that is the same in every rank, and so is stored once.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Backing {
    inode: u64,
    executable: bool,
    shared: bool,
    path: String,
}

impl Mappings {
    /// Reads `/proc/PID/maps`, which can hang for as long as the process holds its memory lock.
    pub fn from_proc(pid: u32) -> io::Result<Self> {
        let mut mappings = Self::default();
        for line in BufReader::new(std::fs::File::open(format!("/proc/{pid}/maps"))?).split(b'\n') {
            if let Some(mapping) = Mapping::from_maps_line(&line?) {
                mappings.insert(mapping);
            }
        }
        Arc::make_mut(&mut mappings.0).shrink_to_fit();
        Ok(mappings)
    }

    /// Adds a mapping in place of whatever it overlaps, as `mmap` does.
    pub fn insert(&mut self, mapping: Mapping) {
        let Mapping { start, end, offset, executable, shared, path, inode } = mapping;
        if start < end {
            self.put(Range {
                start,
                end,
                offset,
                backing: intern(Backing { inode, executable, shared, path }),
            });
        }
    }

    /// Adds what `older` knows about addresses that this table does not.
    pub fn fill_from(&mut self, older: &Self) {
        let newer = std::mem::replace(self, older.clone());
        for range in newer.0.iter() {
            self.put(range.clone());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Mapping> + '_ {
        self.0.iter().map(Range::to_mapping)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The mapping that holds `address`.
    pub fn find(&self, address: u64) -> Option<Mapping> {
        let range = self.0.get(self.0.partition_point(|range| range.end <= address))?;
        (range.start <= address).then(|| range.to_mapping())
    }

    fn put(&mut self, new: Range) {
        let ranges = Arc::make_mut(&mut self.0);
        let first = ranges.partition_point(|range| range.end <= new.start);
        let last = ranges.partition_point(|range| range.start < new.end);
        let overlapped = &ranges[first..last];
        let below = overlapped.first().filter(|old| old.start < new.start);
        let below = below.map(|old| Range { end: new.start, ..old.clone() });
        let above = overlapped.last().filter(|old| old.end > new.end).map(|old| Range {
            start: new.end,
            offset: old.offset.wrapping_add(new.end - old.start),
            ..old.clone()
        });
        ranges.splice(first..last, [below, Some(new), above].into_iter().flatten());
        while ranges.len() > MOST_MAPPINGS {
            let worth = |range: &Range| {
                (range.backing.executable && range.backing.inode != 0, range.end - range.start)
            };
            let least = (0..ranges.len()).min_by_key(|&index| worth(&ranges[index]));
            ranges.remove(least.unwrap_or(0));
        }
    }
}

impl Range {
    fn to_mapping(&self) -> Mapping {
        let Backing { inode, executable, shared, ref path } = *self.backing;
        let (start, end, offset) = (self.start, self.end, self.offset);
        Mapping { start, end, offset, executable, shared, path: path.clone(), inode }
    }
}

impl From<Vec<Mapping>> for Mappings {
    fn from(list: Vec<Mapping>) -> Self {
        let mut mappings = Self::default();
        list.into_iter().for_each(|mapping| mappings.insert(mapping));
        mappings
    }
}

impl From<Mappings> for Vec<Mapping> {
    fn from(mappings: Mappings) -> Self {
        mappings.iter().collect()
    }
}

fn intern(backing: Backing) -> Arc<Backing> {
    /// Every backing in use, and the size at which those no longer in use are dropped.
    static KNOWN: Mutex<(BTreeSet<Arc<Backing>>, usize)> = Mutex::new((BTreeSet::new(), 0));
    let (known, sweep_at) = &mut *KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(found) = known.get(&backing) {
        return Arc::clone(found);
    }
    if known.len() >= *sweep_at {
        known.retain(|backing| Arc::strong_count(backing) > 1);
        *sweep_at = 2 * known.len() + 256;
    }
    let backing = Arc::new(backing);
    known.insert(Arc::clone(&backing));
    backing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(start: u64, end: u64, path: &str) -> Mapping {
        Mapping { start, end, shared: true, inode: 1, path: path.into(), ..Mapping::default() }
    }

    #[test]
    fn every_address_belongs_to_the_newest_mapping_over_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut older, mut newer, mut model) =
                (Mappings::default(), Mappings::default(), vec![None; 64]);
            for step in 0..12 {
                let start = random.u64(..64);
                let mapping = shared(start, random.u64(start..=64), &format!("/{step}"));
                for address in start..mapping.end {
                    model[address as usize] = Some((mapping.path.clone(), address - start));
                }
                if step < 6 { &mut older } else { &mut newer }.insert(mapping);
            }
            newer.fill_from(&older);
            let found =
                |address| newer.find(address).map(|found| (found.path.clone(), found.file_offset(address)));
            assert_eq!((0..64).map(found).collect::<Vec<_>>(), model);
        }
    }

    #[test]
    fn a_full_table_keeps_its_code() {
        let mut mappings = Mappings::from(vec![Mapping { executable: true, ..shared(0, 1, "/app") }]);
        (1..2100).for_each(|index| mappings.insert(shared(index * 10, index * 10 + 5, "/dev/shm/segment")));
        assert_eq!(mappings.iter().count(), MOST_MAPPINGS);
        assert_eq!(mappings.find(0).unwrap().path, "/app");
    }

    #[test]
    fn a_deleted_file_with_spaces_keeps_its_name() {
        let line = b"7f00-7f80 rw-s 00001000 00:19 42                         /dev/shm/a b (deleted)";
        let expected = Mapping { offset: 0x1000, inode: 42, ..shared(0x7f00, 0x7f80, "/dev/shm/a b") };
        assert_eq!(Mapping::from_maps_line(line), Some(expected));
    }
}
