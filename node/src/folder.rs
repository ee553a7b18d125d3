//! A folder of one user's records: the agent's copy on a node, or the user's own at home.
//!
//! Each record is a JSON file named `ID~JOB~ARRAY.json`, so that a job's records can be found
//! without reading the rest. Saving merges with what is there.
//! Its size is capped, since it counts against a quota.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use firstfault_diagnosis::{conclude, units};
use firstfault_record::{JobName, Record};

use crate::query::{Filter, digest};

/// The oldest go when a folder has more than either of these.
const MOST_RECORDS: usize = 1000;
const MOST_BYTES: u64 = 64 << 20;
/// Of a larger record, only the digest is kept.
const MOST_RECORD_BYTES: usize = 4 << 20;

pub struct Folder(PathBuf);

/// Writes a file whole or not at all, for its owner's eyes only.
pub fn write_atomically(path: &Path, bytes: &[u8], durable: bool) -> io::Result<()> {
    let draft = path.with_extension(format!("{:08x}.draft", fastrand::u32(..)));
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        if durable {
            file.sync_all()?;
        }
        fs::rename(&draft, path)?;
        path.parent().filter(|_| durable).map_or(Ok(()), |directory| File::open(directory)?.sync_all())
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

pub fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The JSON files in a directory, newest first.
pub fn json_files(directory: &Path) -> Vec<(SystemTime, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let json = entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "json"));
    let mut files: Vec<_> =
        json.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    files.sort_by(|a, b| b.cmp(a));
    files
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Merges records that share an id.
pub fn merged(mut records: Vec<Record>) -> Vec<Record> {
    records.sort_by(|a, b| a.id.cmp(&b.id));
    records.dedup_by(|later, kept| {
        let same = later.id == kept.id;
        // A digest cannot be merged. It stands for a record that was too large to keep, so only a
        // complete record knows more.
        let worth = |record: &Record| match (record.complete, record.observers.is_empty()) {
            (false, false) => 0,
            (false, true) => 1,
            (true, true) => 2,
            (true, false) => 3,
        };
        if same && !later.observers.is_empty() && !kept.observers.is_empty() {
            kept.merge(std::mem::take(later));
            conclude(kept);
        } else if same && worth(later) > worth(kept) {
            std::mem::swap(later, kept);
        }
        same
    });
    records
}

/// The JSON of a record, or of its digest if that is too large.
fn to_keep(record: &Record) -> io::Result<Vec<u8>> {
    let mut room = io::Cursor::new(vec![0; MOST_RECORD_BYTES].into_boxed_slice());
    if serde_json::to_writer(&mut room, record).is_ok() {
        return Ok(room.get_ref()[..room.position() as usize].to_vec());
    }
    let mut digest = digest(record);
    let limit = units::bytes(MOST_RECORD_BYTES as u64);
    digest.verdict.gaps.push(format!("this copy has the verdict alone, since the evidence is over {limit}"));
    Ok(serde_json::to_vec(&digest)?)
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// The files that were named here, so that nothing else in the folder is read or removed.
    fn files(&self) -> impl Iterator<Item = (SystemTime, PathBuf, Vec<String>)> {
        json_files(&self.0).into_iter().filter_map(|(time, path)| {
            let parts: Vec<String> = path.file_stem()?.to_str()?.split('~').map(str::to_owned).collect();
            (parts.len() == 3).then_some((time, path, parts))
        })
    }

    pub fn save(&self, record: &Record) -> io::Result<PathBuf> {
        let part = |name: &Option<String>| {
            name.clone().filter(|name| firstfault_record::is_valid_id(name)).unwrap_or_default()
        };
        let [id, job, array] = [&Some(record.id.clone()), &record.job.id, &record.job.array_job].map(part);
        let path = self.0.join(format!("{id}~{job}~{array}.json"));
        make_private_directory(&self.0)?;
        let whole = read_json(&path).and_then(|earlier| merged(vec![record.clone(), earlier]).pop());
        let bytes = to_keep(whole.as_ref().unwrap_or(record))?;
        write_atomically(&path, &bytes, false)?;
        // Listing a folder is dear on a parallel filesystem, and the limits need not be exact.
        if fastrand::u8(..) < 8 || bytes.len() as u64 > MOST_BYTES / MOST_RECORDS as u64 {
            self.prune(Duration::MAX);
        }
        Ok(path)
    }

    /// Removes records past the folder's size or older than `age`.
    pub fn prune(&self, age: Duration) {
        let mut bytes = 0;
        for (index, (time, path, _)) in self.files().enumerate() {
            bytes += path.metadata().map_or(0, |metadata| metadata.len());
            if index >= MOST_RECORDS
                || bytes > MOST_BYTES
                || time.elapsed().is_ok_and(|elapsed| elapsed > age)
            {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// The digests of the records that `filter` wants.
    pub fn list(&self, filter: &Filter) -> Vec<Record> {
        let name = filter.job.as_deref().map(JobName::parse);
        let may_match = |parts: &[String]| {
            name.as_ref().is_none_or(|name| name.ids().any(|id| parts.iter().any(|part| part == id)))
        };
        let records =
            self.files().filter(|(.., parts)| may_match(parts)).filter_map(|(_, path, _)| read_json(&path));
        records.filter(|record| filter.matches(record)).map(|record| digest(&record)).collect()
    }

    /// The record with this id. It has a second file if it was saved before its job was known.
    pub fn get(&self, id: &str) -> Option<Record> {
        let files = self.files().filter(|(.., parts)| parts[0] == id);
        merged(files.filter_map(|(_, path, _)| read_json(&path)).collect()).pop()
    }
}

#[cfg(test)]
mod tests {
    use firstfault_record::{Job, Observer};

    use super::*;

    #[test]
    fn saving_merges_and_pruning_spares_strangers() {
        let directory = tempfile::tempdir().unwrap();
        let folder = Folder::new(directory.path().into());
        let job = Job {
            id: Some("12".into()),
            array_job: Some("10".into()),
            array_task: Some(2),
            ..Job::default()
        };
        for id in ["a", "b"] {
            folder
                .save(&Record::new(
                    "5-x",
                    [Observer { id: id.into(), job: job.clone(), ..Observer::default() }],
                ))
                .unwrap();
        }
        let found = |name: &str| folder.list(&Filter { job: Some(name.into()), ..Filter::default() }).len();
        assert_eq!(["5-x", "12", "10_2.batch", "10_3", "1"].map(found), [1, 1, 1, 0, 0]);
        assert_eq!(folder.get("5-x").unwrap().observers.len(), 2);

        fs::write(directory.path().join("results.json"), "{}").unwrap();
        folder.prune(Duration::ZERO);
        assert_eq!((folder.list(&Filter::default()).len(), json_files(directory.path()).len()), (0, 1));
    }

    #[test]
    fn a_huge_record_keeps_its_verdict_against_a_later_part_of_it() {
        let directory = tempfile::tempdir().unwrap();
        let folder = Folder::new(directory.path().into());
        let mut huge =
            Record::new("5-x", [Observer { id: "x".repeat(MOST_RECORD_BYTES), ..Observer::default() }]);
        huge.verdict.summary = "the whole story".into();
        folder.save(&huge).unwrap();
        let path = folder.save(&Record::new("5-x", [Observer::default()])).unwrap();
        let kept = folder.get("5-x").unwrap().verdict;
        assert_eq!((kept.summary.as_str(), kept.gaps.len()), ("the whole story", 1));
        assert!(path.metadata().unwrap().len() < 10_000);
    }

    #[test]
    fn the_oldest_records_go_when_the_folder_is_too_large() {
        let directory = tempfile::tempdir().unwrap();
        for age in 0..20 {
            let file = File::create(directory.path().join(format!("5-{age}~~.json"))).unwrap();
            file.set_len(MOST_BYTES / 10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60 + age)).unwrap();
        }
        let folder = Folder::new(directory.path().into());
        folder
            .save(&Record::new("5-new", [Observer { id: "x".repeat(100_000), ..Observer::default() }]))
            .unwrap();
        let left: Vec<String> = folder.files().map(|(.., parts)| parts[0].clone()).collect();
        assert_eq!(left, ["5-new", "5-0", "5-1", "5-2", "5-3", "5-4", "5-5", "5-6", "5-7", "5-8"]);
    }
}
