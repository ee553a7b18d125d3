//! The files of `/proc` that never wait for a process, and so are safe to read in the event loop.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// The top of `/proc/PID/status`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    pub parent: u32,
    /// The real user.
    pub uid: u32,
    pub peak_rss_bytes: Option<u64>,
}

pub fn status(pid: u32) -> Option<Status> {
    // A process's name need not be UTF-8.
    let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let number = |name: &str| field(name)?.split_whitespace().next()?.parse::<u64>().ok();
    Some(Status {
        name: field("Name:")?.to_owned(),
        parent: number("PPid:")? as u32,
        uid: number("Uid:")? as u32,
        peak_rss_bytes: number("VmHWM:").map(|kilobytes| kilobytes * 1024),
    })
}

fn numbered(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn processes() -> Vec<u32> {
    numbered("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// A process and all below it, parents first.
pub fn family(root: u32) -> Vec<u32> {
    let (mut family, mut next) = (vec![root], 0);
    while let Some(&pid) = family.get(next) {
        for tid in threads(pid) {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    family
}

/// Names one of a process's namespaces, such as `uts` or `mnt`.
pub fn namespace(pid: u32, kind: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok()
}

/// A process's `statm`, kept open: that makes a sweep four times as fast, and immune to pid reuse.
pub struct Statm(File);

impl Statm {
    pub fn open(pid: u32) -> Option<Self> {
        File::open(format!("/proc/{pid}/statm")).ok().map(Self)
    }

    /// Virtual and resident bytes; `None` once the process has released its memory.
    pub fn read(&self) -> Option<(u64, u64)> {
        let mut buffer = [0; 128];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        let mut pages = str::from_utf8(&buffer[..length]).ok()?.split(' ').map(str::parse::<u64>);
        let (size, resident, page) = (pages.next()?.ok()?, pages.next()?.ok()?, procfs::page_size());
        (size > 0).then_some((size * page, resident * page))
    }
}
