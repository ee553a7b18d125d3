//! Picks up the records that prefixes left while they could not reach this agent.
//!
//! Any user can write to these folders. So a file counts only as the claim of the user who owns it,
//! about a launch of their own, and nothing in it passes for the agent's or the collector's word.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use firstfault_diagnosis::conclude;
use firstfault_node::identity::{Site, user_name};
use firstfault_node::{clock, record_id};
use firstfault_record::{Cause, Observer, ObserverKind, Record};
use nix::fcntl::OFlag;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tracing::{info, warn};

use super::agent::Agent;
use super::store::is_foreign;

/// The least time between two rounds, so that no user can keep the agent busy.
const PAUSE: Duration = Duration::from_secs(10);
/// Files taken from one folder in one round. The rest wait for the next.
const BATCH: usize = 100;
/// How many names are looked at, so that junk cannot keep the agent busy.
const MOST_ENTRIES: usize = 10_000;

/// Makes the folders, in which users can add files but neither list nor remove those of others.
pub(super) fn prepare(settings: &firstfault_config::Agent) {
    for folder in settings.handoff_folders() {
        let _ = fs::create_dir(&folder);
        if is_foreign(&folder) || fs::set_permissions(&folder, Permissions::from_mode(0o1733)).is_err() {
            warn!("cannot use {} for the records that prefixes leave", folder.display());
        }
    }
}

/// A prefix also leaves its record while this agent runs, if that is slow to answer or turns it away.
pub(super) async fn run(agent: Rc<Agent>) {
    let folders = agent.settings().agent.handoff_folders();
    // Users can exhaust the kernel's watches. Then every pause is followed by a round.
    let mut arrivals = watch(&folders).ok();
    loop {
        let mut were_empty = true;
        for folder in &folders {
            were_empty &= take_from(&agent, folder).await == 0;
        }
        tokio::time::sleep(PAUSE).await;
        if let Some(arrivals) = arrivals.as_mut().filter(|_| were_empty) {
            let _ = arrivals.read(&mut [0; 4096]).await;
        }
    }
}

/// Becomes readable when a file is put into one of the folders.
fn watch(folders: &[PathBuf]) -> io::Result<Receiver> {
    let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
    for folder in folders {
        inotify::add_watch(&events, folder, WatchFlags::MOVED_TO | WatchFlags::CLOSE_WRITE)?;
    }
    Receiver::from_owned_fd_unchecked(events)
}

/// Says how many files were waiting.
async fn take_from(agent: &Agent, folder: &Path) -> usize {
    let folder = folder.to_owned();
    let list = move || {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
        let records = files
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        records.take(if is_foreign(&folder) { 0 } else { BATCH }).collect::<Vec<_>>()
    };
    let paths = tokio::task::spawn_blocking(list).await.unwrap_or_default();
    let waiting = paths.len();
    for path in paths {
        // Claims must not push what the agent saw itself out of the spool.
        if !agent.store.with(|disk| disk.spool.is_under_half()).await {
            break;
        }
        let (site, file) = (agent.site(), path.clone());
        let Ok(claim) = tokio::task::spawn_blocking(move || read(&file, &site)).await else { continue };
        let deliver = agent.endpoint().exists().await;
        let keep = move |disk: &mut super::store::Disk| {
            match claim {
                Ok((uid, record)) => {
                    let name = format!("{}.{}", record.id, clock::wall_us());
                    disk.put(&name, &record, deliver);
                    disk.close(&name, uid, &record);
                    info!("picked up {}, which its prefix had left", record.id);
                }
                Err(error) => warn!("threw away {path:?}: {:?}", error.to_string()),
            }
            let _ = fs::remove_file(path);
        };
        agent.store.with(keep).await;
        agent.spooled.notify_one();
    }
    waiting
}

/// The record in `file` as far as it can be believed, and whose it is.
fn read(file: &Path, site: &Site) -> Result<(u32, Record)> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let open = File::options().read(true).custom_flags(flags.bits()).open(file)?;
    let found = open.metadata()?;
    // A second name could be one user's link to another's file.
    ensure!(found.is_file() && found.nlink() == 1, "it is not a plain file");
    let text = io::read_to_string(open.take(firstfault_config::MAX_HANDOFF_BYTES as u64))?;
    let (uid, Record { id, observers, .. }) = (found.uid(), serde_json::from_str(&text)?);
    ensure!(record_id::belongs_to(&id, uid), "the record is not of the file's owner, user {uid}");
    let user = user_name(uid);
    let claims = observers.into_iter().filter_map(|observer| as_claim(observer, uid, &user, site));
    let mut record = Record::new(id, claims);
    conclude(&mut record);
    ensure!(!record.observers.is_empty() && record.verdict.cause != Cause::None, "it shows no failure");
    Ok((uid, record))
}

fn as_claim(mut observer: Observer, uid: u32, user: &Option<String>, site: &Site) -> Option<Observer> {
    match observer.kind {
        ObserverKind::Prefix | ObserverKind::Local | ObserverKind::Log => {
            observer.host = Some(site.host.clone())
        }
        ObserverKind::RankPrefix => {}
        _ => return None,
    }
    // Under an agent's id it would replace that agent's evidence.
    if observer.id != "prefix" {
        observer.id.insert_str(0, "left:");
    }
    let job = &mut observer.job;
    (job.uid, job.user, job.proven) = (Some(uid), user.clone(), false);
    job.cluster = site.cluster.clone().or(job.cluster.take());
    (observer.machine_events, observer.peers, observer.unknown) = Default::default();
    Some(observer)
}

#[cfg(test)]
mod tests {
    use firstfault_record::{Job, Launch, MachineEvent};

    use super::*;

    fn left_as(uid: u32) -> Record {
        let observer = |id: &str, kind| Observer {
            id: id.into(),
            kind,
            finished: true,
            host: Some("elsewhere".into()),
            job: Job { user: Some("someone else".into()), uid: Some(7), proven: true, ..Job::default() },
            launch: Launch { exit_code: Some(3), ..Launch::default() },
            machine_events: vec![MachineEvent { severe: true, ..MachineEvent::default() }],
            ..Observer::default()
        };
        let kinds = [
            ("prefix", ObserverKind::Prefix),
            ("agent:n2:1", ObserverKind::Agent),
            ("collector", ObserverKind::Local),
        ];
        Record::new(format!("{uid}-a"), kinds.map(|(id, kind)| observer(id, kind)))
    }

    #[test]
    fn a_left_record_speaks_only_for_its_owner_and_never_as_a_witness() {
        let (folder, own) = (tempfile::tempdir().unwrap(), rustix::process::geteuid().as_raw());
        let (file, site) = (folder.path().join("a.json"), Site::new(&Default::default()));
        fs::write(&file, serde_json::to_vec(&left_as(own)).unwrap()).unwrap();
        let (uid, record) = read(&file, &site).unwrap();
        assert_eq!((uid, record.job.uid, &record.job.user), (own, Some(own), &user_name(own)));
        assert_eq!(
            record.observers.iter().map(|observer| &*observer.id).collect::<Vec<_>>(),
            ["left:collector", "prefix"]
        );
        assert!(!record.job.proven && !record.verdict.witnessed);
        assert!(record.observers.iter().all(|observer| observer.machine_events.is_empty()));

        let link = folder.path().join("link.json");
        std::os::unix::fs::symlink(&file, &link).unwrap();
        assert!(read(&link, &site).is_err());
        fs::hard_link(&file, folder.path().join("twin.json")).unwrap();
        assert!(read(&file, &site).is_err());
        let other = folder.path().join("other.json");
        fs::write(&other, serde_json::to_vec(&left_as(own + 1)).unwrap()).unwrap();
        assert!(read(&other, &site).unwrap_err().to_string().contains("not of the file's owner"));
    }
}
