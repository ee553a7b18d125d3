//! Finds the tracepoint's number and layout, which only tracefs tells.

use std::io;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use super::Layout;

const MOUNT_POINT: &str = "/sys/kernel/tracing";
const FORMAT: &str = "events/signal/signal_generate/format";

pub fn layout() -> io::Result<Layout> {
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mounted = mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, "tracefs", ..] => read_format(path).ok(),
        _ => None,
    });
    let format = mounted.map_or_else(read_from_private_mount, Ok).map_err(|error| {
        let reason = match error.kind() {
            io::ErrorKind::PermissionDenied => "reading tracefs takes root, and mounting it CAP_SYS_ADMIN",
            _ => "the kernel has no tracefs, or no signal:signal_generate tracepoint",
        };
        io::Error::new(error.kind(), format!("{reason}: {error}"))
    })?;
    Layout::from_format(&format)
        .ok_or_else(|| io::Error::other(format!("tracefs: {FORMAT} lacks a field that is needed")))
}

fn read_format(root: &str) -> io::Result<String> {
    std::fs::read_to_string(format!("{root}/{FORMAT}"))
}

/// Mounts tracefs in a namespace that one thread has to itself, and that ends with the thread.
fn read_from_private_mount() -> io::Result<String> {
    let read = || {
        const NONE: Option<&str> = None;
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        mount(Some("tracefs"), MOUNT_POINT, Some("tracefs"), MsFlags::empty(), NONE)?;
        read_format(MOUNT_POINT)
    };
    std::thread::Builder::new()
        .spawn(read)?
        .join()
        .map_err(|_| io::Error::other("mounting tracefs panicked"))?
}
