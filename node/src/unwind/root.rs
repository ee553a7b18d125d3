//! The files of a process in a container, or in any other mount namespace.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A process's root directory, held open so that its files can be read after it has gone. It
/// grants no rights: whoever opens a path below it is checked as usual.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    /// The holder's descriptor, in `/proc`.
    path: PathBuf,
    /// The directory, and the namespace: without that, its mounts would go with its last process.
    #[serde(skip)]
    _held: Option<Arc<[File]>>,
}

impl Root {
    /// `None` if the process sees this process's own files, or has gone. This can hang.
    pub fn of(pid: u32) -> Option<Self> {
        let namespace = format!("/proc/{pid}/ns/mnt");
        if fs::read_link(&namespace).ok()? == fs::read_link("/proc/self/ns/mnt").ok()? {
            return None;
        }
        let namespace = File::open(namespace).ok()?;
        let directory = open_directory(Path::new(&format!("/proc/{pid}/root")))?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), directory.as_raw_fd());
        Some(Self { path: path.into(), _held: Some([directory, namespace].into()) })
    }

    /// Takes a descriptor of this process's own. The agent's child does so before it becomes the
    /// user, who may not use the agent's.
    pub fn take_over(&mut self) {
        if let Some(directory) = open_directory(&self.path) {
            self.path = format!("/proc/self/fd/{}", directory.as_raw_fd()).into();
            self._held = Some([directory].into());
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

fn open_directory(path: &Path) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_PATH | libc::O_DIRECTORY).open(path).ok()
}
