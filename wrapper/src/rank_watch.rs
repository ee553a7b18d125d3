//! The per-rank prefix's watch over its one rank, and the shared directory for its snapshot.
//!
//! A rank that succeeds writes nothing. One that fails writes `.firstfault-TAG/HOST-PID.json`, which
//! the launcher's prefix collects and removes.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use firstfault_config::Settings;
use firstfault_record::{Observer, Sent};

use firstfault_node::folder;
use firstfault_node::identity::{self, Site};
use firstfault_node::sources::proc;
use firstfault_node::tag::Around;
use firstfault_node::tracker::{Event, News, Scope};
use firstfault_node::watcher::{self, Handle};

/// Under three names for the same reason as the tag.
const VARIABLES: [&str; 3] = ["FIRSTFAULT_RANK_DIR", "OMPI_FIRSTFAULT_RANK_DIR", "SLURM_FIRSTFAULT_RANK_DIR"];
const PATIENCE: Duration = Duration::from_secs(2);

/// Where the ranks of a launch leave their snapshots.
pub(crate) fn directory(settings: &Settings, tag: &str) -> Option<PathBuf> {
    let shared = std::path::absolute(settings.prefix.rank_dir.as_deref().unwrap_or(Path::new("."))).ok()?;
    Some(shared.join(format!(".firstfault-{tag}")))
}

pub(crate) fn environment(settings: &Settings, tag: &str) -> Vec<(&'static str, String)> {
    let directory = directory(settings, tag).and_then(|path| path.into_os_string().into_string().ok());
    directory.into_iter().flat_map(|path| VARIABLES.map(|name| (name, path.clone()))).collect()
}

/// The snapshots in a launch's directory.
pub(crate) fn collect(directory: &Path) -> Vec<Observer> {
    folder::json_files(directory).iter().filter_map(|(_, path)| folder::read_json(path)).collect()
}

struct Watching {
    handle: Handle,
    last: mpsc::Receiver<Observer>,
    directory: PathBuf,
}

/// Watches nothing if no launcher's prefix is there to read the snapshot.
pub struct RankWatch {
    child: u32,
    watching: Option<Watching>,
}

impl RankWatch {
    pub fn start(settings: &Settings, child: u32) -> Self {
        Self { child, watching: Self::watch(settings, child) }
    }

    fn watch(settings: &Settings, child: u32) -> Option<Watching> {
        let directory = VARIABLES.iter().find_map(std::env::var_os)?.into();
        // The child has this process's environment and cgroup, and may be dead already.
        let mut identity = identity::identify(std::process::id(), &Site::new(settings), None)?;
        // The rank is all that is watched here, whatever the outer prefix stands before.
        identity.tag.as_mut()?.around = Around::Launcher;
        let name = proc::status(child).map(|status| status.name).filter(|name| *name != identity.name);
        identity.parent_name = std::mem::replace(&mut identity.name, name.unwrap_or_default());
        let (sender, last) = mpsc::channel();
        let announce = move |news| {
            if let News::Store(part) = news {
                part.record
                    .observers
                    .into_iter()
                    .filter(|observer| observer.finished)
                    .for_each(|observer| drop(sender.send(observer)));
            }
        };
        let handle = watcher::start(Scope::Rank(child), settings, announce).ok()?;
        handle.send(Event::ChildStarted { pid: child, identity: identity.into() });
        Some(Watching { handle, last, directory })
    }

    /// Writes the snapshot if the rank failed. A failure to write costs evidence, never the job.
    pub fn finish(self, wait_status: i32, peak_rss_bytes: u64, told_to_stop: Option<Sent>) {
        let Some(Watching { handle, last, directory }) = self.watching else { return };
        handle.send(Event::ChildEnded { pid: self.child, status: wait_status, peak_rss_bytes });
        await_idle(&handle);
        let Ok(mut observer) = last.try_recv() else { return };
        for rank in &mut observer.ranks {
            rank.told_to_stop.clone_from(&told_to_stop);
        }
        if observer.ranks.iter().chain(&observer.script).any(|rank| rank.failed()) {
            let name = format!("{}-{}.json", observer.host.as_deref().unwrap_or_default(), self.child);
            let write =
                || folder::write_atomically(&directory.join(name), &serde_json::to_vec(&observer)?, false);
            let _ = folder::make_private_directory(&directory).and_then(|()| write());
        }
    }
}

/// Waits until the tracker has said all that it has to say. Of a healthy rank, that is nothing.
fn await_idle(handle: &Handle) {
    let limit = Instant::now() + PATIENCE;
    while Instant::now() < limit {
        let (answer, answered) = mpsc::channel();
        handle.look(move |tracker| _ = answer.send(tracker.is_idle()));
        if answered.recv_timeout(PATIENCE) != Ok(false) {
            return;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}
