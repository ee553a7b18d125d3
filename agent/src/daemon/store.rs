//! The agent's state directory, and the one thread at a time that touches it.
//!
//! Beside the spool, `open/` holds this node's part of each failed launch that is still going on,
//! and `records/UID/` the finished ones, for `firstfault show`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::ensure;
use firstfault_diagnosis::conclude;
use firstfault_record::{Coverage, Observer, Record};
use tracing::warn;

use super::spool::{Counts, Spool};
use firstfault_node::folder::{self, Folder};

const FOLDERS: [&str; 4] = ["spool", "refused", "open", "records"];

pub(super) struct Disk {
    state_dir: PathBuf,
    pub spool: Spool,
}

/// The disk, for tasks that must not block.
#[derive(Clone)]
pub(super) struct Store {
    disk: Arc<tokio::sync::Mutex<Disk>>,
    counts: Arc<Mutex<Counts>>,
}

impl Store {
    pub(super) fn open(settings: &firstfault_config::Agent) -> anyhow::Result<Self> {
        let state_dir = &*settings.state_dir;
        // A disk that is full or read-only must not keep the agent from watching.
        let _ = fs::create_dir_all(state_dir);
        for path in FOLDERS.map(|name| state_dir.join(name)) {
            if let Err(error) = folder::make_private_directory(&path) {
                warn!("cannot make {}: {error}", path.display());
            }
            // The collector may share the state directory, and root must not follow its links.
            ensure!(!is_foreign(&path), "{} is a link, or another user's", path.display());
        }
        let reserve = Some(settings.socket.with_extension("spool"))
            .filter(|path| folder::make_private_directory(path).is_ok() && !is_foreign(path));
        let spool = Spool::open(state_dir, reserve, settings.spool_limit.0);
        let counts = Arc::new(Mutex::new(spool.counts()));
        Ok(Self { disk: Arc::new(Disk { state_dir: state_dir.to_owned(), spool }.into()), counts })
    }

    /// Runs `work` on a blocking thread. Calls take their turns in order.
    pub(super) async fn with<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Disk) -> T + Send + 'static,
    ) -> T {
        let (mut disk, counts) = (self.disk.clone().lock_owned().await, self.counts.clone());
        let run = move || {
            let result = work(&mut disk);
            *counts.lock().unwrap_or_else(PoisonError::into_inner) = disk.spool.counts();
            result
        };
        tokio::task::spawn_blocking(run).await.unwrap_or_default()
    }

    /// The spool in figures, without waiting for the disk.
    pub(super) fn counts(&self) -> Counts {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Disk {
    pub(super) fn records_of(&self, uid: u32) -> Folder {
        Folder::new(self.state_dir.join("records").join(uid.to_string()))
    }

    fn open_path(&self, name: &str) -> PathBuf {
        self.state_dir.join("open").join(format!("{name}.json"))
    }

    /// Keeps the latest of a launch that is going on, and queues it if there is anywhere to send it.
    pub(super) fn put(&mut self, name: &str, record: &Record, deliver: bool) {
        let Ok(body) = serde_json::to_vec(record) else { return };
        // The spool says so if the disk fails.
        let _ = folder::write_atomically(&self.open_path(name), &body, false);
        if deliver {
            self.spool.put(name, body);
        }
    }

    /// Files a launch that is over.
    pub(super) fn close(&mut self, name: &str, uid: u32, record: &Record) {
        match self.records_of(uid).save(record) {
            Ok(_) => drop(fs::remove_file(self.open_path(name))),
            Err(error) => warn!("cannot keep the record {} on this node: {error}", record.id),
        }
    }

    /// Ends the accounts that an earlier run left open, or their records would never be complete.
    pub(super) fn close_abandoned(&mut self, deliver: bool) {
        for (_, path) in folder::json_files(&self.state_dir.join("open")) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let uid = name.split('-').next().and_then(|uid| uid.parse().ok());
            let Some((record, uid)) = folder::read_json::<Record>(&path).zip(uid) else {
                let _ = fs::remove_file(path);
                continue;
            };
            let mut record = Record::new(record.id, record.observers.into_iter().map(cut_short));
            conclude(&mut record);
            self.put(&name, &record, deliver);
            self.close(&name, uid, &record);
        }
    }

    pub(super) fn prune(&self, age: Duration) {
        for entry in fs::read_dir(self.state_dir.join("records")).into_iter().flatten().flatten() {
            Folder::new(entry.path()).prune(age);
        }
    }
}

pub(super) fn is_foreign(path: &Path) -> bool {
    let own = rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|found| found.is_symlink() || found.uid() != own)
}

/// The last snapshot of an observer that will send no more.
fn cut_short(mut observer: Observer) -> Observer {
    if !observer.finished {
        (observer.finished, observer.snapshot) = (true, observer.snapshot + 1);
        // Nobody would withdraw a stall. If it lasts, the next run finds it again.
        observer.stacks.take_if(|stacks| stacks.stalled);
        for source in observer.sources.iter_mut().filter(|source| source.coverage == Coverage::Full) {
            (source.coverage, source.note) =
                (Coverage::Partial, Some("the agent stopped during the launch".to_owned()));
        }
    }
    observer
}
