//! Where this node has an agent that did not answer: says so, and leaves the record for it.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use firstfault_config::{Agent, MAX_HANDOFF_BYTES};
use firstfault_diagnosis::conclude;
use firstfault_node::folder::write_atomically;
use firstfault_record::{Coverage, ObserverKind, Record, Source, SourceKind};

/// A disk that hangs must not hold up the end of the job.
const PATIENCE: Duration = Duration::from_secs(2);
const NOTE: &str = "the agent was not running or did not answer, so ranks may have gone unwatched";

/// Gives the record as it is to be reported. On a node that has never had an agent, that is as it was.
pub(super) fn leave(settings: &Agent, record: Record) -> Record {
    let (folders, mut noted, (tell, told)) = (settings.handoff_folders(), record.clone(), mpsc::channel());
    let work = move || {
        if !folders.iter().any(|folder| folder.is_dir()) {
            return;
        }
        for prefix in noted.observers.iter_mut().filter(|observer| observer.kind == ObserverKind::Prefix) {
            let (kind, coverage, note) = (SourceKind::Exits, Coverage::Missing, Some(NOTE.to_owned()));
            prefix.sources.push(Source { kind, coverage, note, ..Source::default() });
        }
        conclude(&mut noted);
        let (name, json) = (format!("{}.json", noted.id), fitted(&noted));
        // The second folder is in memory, and serves when the disk is full.
        folders.iter().any(|folder| write_atomically(&folder.join(&name), &json, false).is_ok());
        let _ = tell.send(noted);
    };
    let _ = thread::Builder::new().name("handoff".into()).spawn(work);
    told.recv_timeout(PATIENCE).unwrap_or(record)
}

/// The observers, within the size that the agent reads. It derives the rest again.
fn fitted(record: &Record) -> Vec<u8> {
    let mut bare = Record { id: record.id.clone(), observers: record.observers.clone(), ..Record::default() };
    let json = |record: &Record| serde_json::to_vec(record).unwrap_or_default();
    let whole = json(&bare);
    if whole.len() <= MAX_HANDOFF_BYTES {
        return whole;
    }
    // `firstfault rank` leaves one observer for each rank.
    let first_fault = record.verdict.origin.rank;
    bare.observers.sort_by_key(|observer| {
        (
            observer.kind == ObserverKind::RankPrefix,
            observer.ranks.iter().all(|rank| rank.rank != first_fault),
        )
    });
    bare.observers.truncate(64);
    bare.observers.iter_mut().for_each(|observer| observer.trim_to(MAX_HANDOFF_BYTES / 128));
    json(&bare)
}
