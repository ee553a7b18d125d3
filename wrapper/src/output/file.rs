//! An output stream that is a regular file. The command keeps it, and the prefix reads it on the side.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::fstat;

pub struct OutputFile {
    /// The number under which it is scanned.
    pub(super) stream: usize,
    pub(super) path: PathBuf,
    /// Copies of the command's descriptors, which share their offsets. `>log 2>>log` gives two.
    descriptors: Vec<File>,
    /// Where the launch's output begins.
    pub(super) start: u64,
    pub(super) size_at_start: u64,
    offsets_at_start: Vec<u64>,
}

impl OutputFile {
    /// Call this before the command starts.
    pub(super) fn new(stream: usize, descriptors: Vec<File>, size: u64) -> Self {
        let path = fs::read_link(in_proc(descriptors[0].as_fd())).unwrap_or_default();
        let first_write = |mut descriptor: &File| match fcntl(descriptor, FcntlArg::F_GETFL) {
            Ok(flags) if flags & libc::O_APPEND == 0 => descriptor.stream_position().unwrap_or(size),
            _ => size,
        };
        let start = descriptors.iter().map(first_write).min().unwrap_or(size);
        let mut file =
            Self { stream, path, descriptors, start, size_at_start: size, offsets_at_start: Vec::new() };
        file.offsets_at_start = file.offsets();
        file
    }

    /// Where the command's last writes ended. The kernel knows that without asking a file server.
    pub(super) fn offsets(&self) -> Vec<u64> {
        self.descriptors.iter().map(|mut descriptor| descriptor.stream_position().unwrap_or(0)).collect()
    }

    pub(super) fn was_written(&self) -> bool {
        self.offsets() != self.offsets_at_start
    }

    /// The same file, for reading, even if it has been renamed or removed.
    pub(super) fn reopen(&self) -> io::Result<File> {
        File::open(in_proc(self.descriptors[0].as_fd()))
    }
}

fn in_proc(descriptor: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

pub fn stderr_is_a_file() -> bool {
    fstat(io::stderr()).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)
}

/// Whether standard error is a file whose last line is unfinished. This may wait for a file server.
pub fn stderr_file_is_mid_line() -> bool {
    let last_byte = || {
        let (file, mut last) = (File::open(in_proc(io::stderr().as_fd())).ok()?, [0]);
        file.read_exact_at(&mut last, file.metadata().ok()?.len().checked_sub(1)?).ok().map(|()| last[0])
    };
    stderr_is_a_file() && last_byte().is_some_and(|last| last != b'\n')
}
