//! Memory cgroups, v1 and v2: where a process is, its limit, its use and its OOM kills.

use std::fs;
use std::path::{Path, PathBuf};

use firstfault_record::MemoryUse;

/// cgroup v1 writes "no limit" as a number just under 2^63.
const NO_LIMIT: u64 = 1 << 62;

/// The memory controller's hierarchy, as this process has it mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hierarchy {
    pub version: u8,
    mount: PathBuf,
    /// The cgroup that the mount point shows; containers are often given a subtree.
    root: PathBuf,
}

/// One cgroup of that hierarchy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    pub version: u8,
    /// As `/proc/PID/cgroup` gives it.
    pub path: PathBuf,
    directory: PathBuf,
    /// How many of its ancestors are mounted.
    depth: usize,
}

impl Hierarchy {
    pub fn find() -> Option<Self> {
        let mounts = procfs::process::Process::myself().ok()?.mountinfo().ok()?.0;
        let v1 = mounts
            .iter()
            .rfind(|mount| mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"));
        let mount = v1.or_else(|| mounts.iter().rfind(|mount| mount.fs_type == "cgroup2"))?;
        Some(Self::at(if v1.is_some() { 1 } else { 2 }, &mount.mount_point, Path::new(&mount.root)))
    }

    pub fn at(version: u8, mount: &Path, root: &Path) -> Self {
        Self { version, mount: mount.into(), root: root.into() }
    }

    /// The memory cgroup that the text of a `/proc/PID/cgroup` names.
    pub fn cgroup_of(&self, listing: &str) -> Option<Cgroup> {
        let wanted = if self.version == 1 { "memory" } else { "" };
        let (_, path) =
            memberships(listing).find(|(names, _)| names.split(',').any(|name| name == wanted))?;
        let below = Path::new(path).strip_prefix(&self.root).ok().filter(|below| !below.starts_with(".."))?;
        let (directory, depth) = (self.mount.join(below), below.components().count());
        Some(Cgroup { version: self.version, path: path.into(), directory, depth })
    }
}

/// The controllers and the path on each line of a `/proc/PID/cgroup`.
pub fn memberships(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

impl Cgroup {
    /// This cgroup, and then each one above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Cgroup> + use<> {
        std::iter::successors(Some(self.clone()), |below| {
            Some(Cgroup {
                version: below.version,
                path: below.path.parent()?.into(),
                directory: below.directory.parent()?.into(),
                depth: below.depth.checked_sub(1)?,
            })
        })
    }

    fn read(&self, v1: &str, v2: &str) -> Option<String> {
        fs::read_to_string(self.directory.join(if self.version == 1 { v1 } else { v2 })).ok()
    }

    /// The smallest limit on this cgroup or above it, and the highest cgroup that sets it.
    pub fn tightest(&self) -> Option<(Cgroup, u64)> {
        let limits = self.ancestors().filter_map(|cgroup| {
            let limit: u64 = cgroup.read("memory.limit_in_bytes", "memory.max")?.trim().parse().ok()?;
            (limit < NO_LIMIT).then_some((cgroup, limit))
        });
        limits.min_by_key(|(cgroup, limit)| (*limit, cgroup.depth))
    }

    pub fn usage(&self) -> Option<MemoryUse> {
        self.read("memory.stat", "memory.stat").map(|text| parse_stat(&text))
    }

    /// Processes of this very cgroup that the OOM killer has killed, for whatever limit.
    pub fn oom_kills(&self) -> Option<u64> {
        figure(&self.read("memory.oom_control", "memory.events")?, "oom_kill")
    }
}

fn figure(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
}

/// Reads a `memory.stat` of either version. Both count shared memory as cache too.
pub fn parse_stat(text: &str) -> MemoryUse {
    let either = |v1: &str, v2: &str| figure(text, v1).or_else(|| figure(text, v2));
    let shared_bytes = either("total_shmem", "shmem");
    MemoryUse {
        anonymous_bytes: either("total_rss", "anon"),
        shared_bytes,
        cache_bytes: either("total_cache", "file").map(|all| all.saturating_sub(shared_bytes.unwrap_or(0))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn v2_finds_the_limit_above_the_task() {
        let root = tree(&[
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 600\nfile 300\nshmem 200\nanon_thp 9\n"),
            ("job/step/memory.max", "1000\n"),
            ("job/step/task/memory.max", "max\n"),
            ("job/step/task/memory.events", "oom 0\noom_kill 2\n"),
        ]);
        let task = Hierarchy::at(2, root.path(), Path::new("/")).cgroup_of("0::/job/step/task\n").unwrap();
        let (job, limit) = task.tightest().unwrap();
        assert_eq!((job.path.to_str(), limit, task.oom_kills()), (Some("/job"), 1000, Some(2)));
        let usage = job.usage().unwrap();
        assert_eq!(
            [usage.anonymous_bytes, usage.shared_bytes, usage.cache_bytes],
            [Some(600), Some(200), Some(100)]
        );
    }

    #[test]
    fn v1_knows_no_limit_and_another_containers_cgroup() {
        let root = tree(&[("a/memory.limit_in_bytes", "9223372036854771712\n")]);
        let hierarchy = Hierarchy::at(1, root.path(), Path::new("/"));
        assert_eq!(hierarchy.cgroup_of("5:cpu:/b\n4:memory:/a\n0::/\n").unwrap().tightest(), None);
        assert_eq!(hierarchy.cgroup_of("4:memory:/../other/a\n"), None);
    }
}
