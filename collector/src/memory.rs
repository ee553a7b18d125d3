//! How much memory the collector may use, and the part of it that each large thing gets.

use std::path::Path;
use std::sync::LazyLock;

/// The smallest limit of its cgroup and those above, or a quarter of the machine's memory if that is less.
static LIMIT_BYTES: LazyLock<u64> = LazyLock::new(|| {
    let machine = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |machine| machine.ram_total() / 4);
    let cgroups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroups.lines().filter_map(cgroup_limit).fold(machine, u64::min)
});

/// `line` is `ID:CONTROLLERS:PATH`, with no controllers in version 2.
fn cgroup_limit(line: &str) -> Option<u64> {
    let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
    let (root, file) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit =
        |cgroup| std::fs::read_to_string(Path::new(root).join(cgroup).join(file)).ok()?.trim().parse().ok();
    Path::new(path).ancestors().filter_map(limit).min()
}

/// The most JSON of one launch that is read at once. Parsed and concluded it takes up to three times
/// as much, and each of the four readers may be busy with one.
pub fn launch_bytes() -> u64 {
    *LIMIT_BYTES / 16
}

/// What all posts in progress may hold.
pub fn posts_bytes() -> u64 {
    (*LIMIT_BYTES / 8).min(256 << 20)
}

/// The cache of each connection to SQLite.
pub fn cache_bytes() -> u64 {
    (*LIMIT_BYTES / 128).min(16 << 20)
}
