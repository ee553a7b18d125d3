//! A folder of one user's records: the agent's copy on a node, or the user's own at home.
//!
//! Each record is a JSON file named `ID~JOB~ARRAY.json`, so that a job's records can be found
//! without reading the rest. Saving merges with what is there.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use firstfault_diagnosis::conclude;
use firstfault_record::Record;

/// The oldest go when a folder has more than this.
const MOST_RECORDS: usize = 1000;
/// The most that one question is answered with.
const MOST_SHOWN: usize = 20;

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
        if same && !later.observers.is_empty() {
            kept.merge(std::mem::take(later));
            conclude(kept);
        }
        same
    });
    records
}

/// Whether a user who says `name` means this record.
pub fn is_called(record: &Record, name: &str) -> bool {
    record.id == name || record.job.is_called(name)
}

/// A record without its evidence, for lists.
pub fn brief(record: Record) -> Record {
    Record { observers: Vec::new(), ranks: Vec::new(), ..record }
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
        let bytes = match read_json(&path) {
            Some(earlier) => serde_json::to_vec(&merged(vec![earlier, record.clone()]).pop())?,
            None => serde_json::to_vec(record)?,
        };
        write_atomically(&path, &bytes, false)?;
        // Listing a folder is dear on a parallel filesystem, and the limit need not be exact.
        if fastrand::u8(..) < 8 {
            self.prune(Duration::MAX);
        }
        Ok(path)
    }

    /// Removes records past the folder's size or older than `age`.
    pub fn prune(&self, age: Duration) {
        for (index, (time, path, _)) in self.files().enumerate() {
            if index >= MOST_RECORDS || time.elapsed().is_ok_and(|elapsed| elapsed > age) {
                let _ = fs::remove_file(path);
            }
        }
    }

    pub fn list(&self) -> Vec<Record> {
        self.files().take(MOST_RECORDS).filter_map(|(_, path, _)| read_json(&path).map(brief)).collect()
    }

    pub fn find(&self, name: &str) -> Vec<Record> {
        let job = name.split(['_', '.', '[']).next().unwrap_or(name);
        let named = self.files().filter(|(.., parts)| parts.iter().any(|part| part == name || part == job));
        let records = named.filter_map(|(_, path, _)| read_json(&path));
        records.filter(|record| is_called(record, name)).take(MOST_SHOWN).collect()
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
        let found = |name| folder.find(name).iter().map(|record| record.observers.len()).collect::<Vec<_>>();
        assert_eq!(
            ["5-x", "12", "10_2", "10_3", "1"].map(found),
            [vec![2], vec![2], vec![2], vec![], vec![]]
        );

        fs::write(directory.path().join("results.json"), "{}").unwrap();
        folder.prune(Duration::ZERO);
        assert_eq!((folder.list().len(), json_files(directory.path()).len()), (0, 1));
    }
}
