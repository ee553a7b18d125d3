//! The files that a job's output goes to. Root only notes where they are; they are read with the user's rights.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use firstfault_diagnosis::scan::{Scanner, ranks_from_paths};
use firstfault_diagnosis::site::Site;
use firstfault_record::{Output, Wording};
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;
use crate::sources::shm::DEV_SHM;

/// How much of a file's end is read for a scheduler's word.
const END_BYTES: u64 = 256 << 10;
/// How much is scanned for one launch on one node. Its files share this, and their ends count.
const SCANNED_BYTES: u64 = 32 << 20;
/// The most files that are scanned for one launch on one node.
pub const MOST_FILES: usize = 256;

/// A file that a process writes to, and the part of it that is that process's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    pub path: PathBuf,
    pub offset: u64,
    /// Where later writers begin, once that is known.
    pub end: Option<u64>,
    /// The rank whose own file it is.
    pub rank: Option<u32>,
    /// The program opened it beside its standard streams, so its last line need be no message.
    pub is_side_log: bool,
}

/// Where a launch's user will look for its report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Home {
    /// The prefix's standard error, then the job script's, if they are files.
    pub outputs: Vec<OutputFile>,
    pub directory: Option<PathBuf>,
}

impl OutputFile {
    pub fn whole(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Where a process's descriptor leads and stands, if that is a file open for writing. This never waits.
    pub fn at(pid: u32, descriptor: u32) -> Option<Self> {
        Some(describe(pid, descriptor)?.0)
    }

    /// The same for a process that has just started. A file that it appends to may hold older
    /// output, and asking for its size can hang.
    pub fn from_now(pid: u32, descriptor: u32) -> Option<Self> {
        let (mut file, appends) = describe(pid, descriptor)?;
        if appends && file.offset == 0 {
            file.offset =
                fs::metadata(format!("/proc/{pid}/fd/{descriptor}")).map_or(0, |found| found.size());
        }
        Some(file)
    }

    /// The files that a launcher has opened for its ranks' output, as `mpirun --output-filename` does.
    pub fn opened_by(pid: u32, parent: u32) -> Vec<Self> {
        let all = |pid: u32| descriptors(pid).filter_map(move |descriptor| Self::at(pid, descriptor));
        let streams = [1, 2].into_iter().filter_map(|descriptor| Self::at(pid, descriptor));
        let inherited: Vec<PathBuf> = all(parent).chain(streams).map(|file| file.path).collect();
        let own = all(pid).filter(|file| !inherited.contains(&file.path));
        own.map(|file| Self::whole(file.path)).take(MOST_FILES).collect()
    }

    /// Where a running rank's streams lead now, as WRF points them at `rsl.error.0003`. With `all`, also
    /// the logs that it has opened itself, as for `cp2k -o run.out`. Each counts from here on. This never waits.
    pub fn logs_of(pid: u32, all: bool) -> impl Iterator<Item = Self> {
        let others = all.then(|| descriptors(pid)).into_iter().flatten().take(MOST_FILES);
        [2, 1].into_iter().chain(others.filter(|&descriptor| descriptor > 2)).filter_map(move |descriptor| {
            let (file, appends) = describe(pid, descriptor)?;
            // Until its first write, a descriptor for appending does not say where an earlier run's output ends.
            let is_placed = !appends || file.offset > 0;
            let is_side_log = descriptor > 2;
            (is_placed && (!is_side_log || is_named_as_a_log(&file.path)))
                .then_some(Self { is_side_log, ..file })
        })
    }

    /// The last `most` bytes of its part.
    fn open(&self, most: u64) -> io::Result<impl Read + use<>> {
        let mut opened = open_regular(&self.path, File::options().read(true))?;
        let size = opened.metadata()?.size();
        let end = self.end.map_or(size, |end| end.min(size));
        // A file that has been truncated since starts again.
        let from = end.saturating_sub(most).max(if self.offset > size { 0 } else { self.offset });
        opened.seek(SeekFrom::Start(from))?;
        Ok(opened.take(end.saturating_sub(from)))
    }

    /// The end of the file, read with this process's own rights.
    pub fn read_end(&self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.open(END_BYTES)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn descriptors(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn is_named_as_a_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_logs = |word| matches!(word, "log" | "out" | "output" | "err" | "error" | "stdout" | "stderr");
    name.split(['.', '_', '-']).any(is_logs)
}

/// The file, and whether it is open for appending.
fn describe(pid: u32, descriptor: u32) -> Option<(OutputFile, bool)> {
    let path = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    let is_device = ["/dev", "/proc", "/sys"].iter().any(|top| path.starts_with(top));
    if !path.is_absolute() || (is_device && !path.starts_with(DEV_SHM)) {
        return None;
    }
    let state = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    let field = |name: &str| state.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let (offset, flags) = (field("pos:")?.parse().ok()?, i32::from_str_radix(field("flags:")?, 8).ok()?);
    // Open MPI and Fortran open their logs for reading too.
    let writes = match flags & libc::O_ACCMODE {
        libc::O_RDWR => descriptor <= 2 || is_named_as_a_log(&path),
        access => descriptor <= 2 || access == libc::O_WRONLY,
    };
    writes.then_some((OutputFile { path, offset, ..OutputFile::default() }, flags & libc::O_APPEND != 0))
}

/// Opens a regular file, without waiting on a FIFO that stands in its place.
pub fn open_regular(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    file.metadata()?.is_file().then_some(file).ok_or_else(|| io::Error::other("not a regular file"))
}

/// Scans files with this process's own rights, and masks the secrets in what it finds.
pub fn scan(files: &[OutputFile], site: &Site) -> Output {
    let (mut scanner, most) = (Scanner::new(site), SCANNED_BYTES / files.len().max(1) as u64);
    let named = ranks_from_paths(&files.iter().map(|file| &file.path).collect::<Vec<_>>());
    let mut buffer = vec![0; 64 << 10];
    for (stream, (file, named)) in files.iter().zip(named).enumerate() {
        let Ok(mut part) = file.open(most) else { continue };
        scanner.name(stream, &file.path.to_string_lossy());
        // `run.1.log` that the script opened is a step's file; only a launcher numbers files by rank.
        let is_launchers =
            file.path.components().any(|part| part.as_os_str().as_encoded_bytes().starts_with(b"rank."));
        if let Some(rank) = file.rank.or(named.filter(|_| is_launchers)) {
            scanner.set_rank(stream, rank);
        }
        while let Ok(count @ 1..) = part.read(&mut buffer) {
            scanner.feed(stream, &buffer[..count]);
        }
        scanner.close(stream);
    }
    let mut output = scanner.snapshot();
    let is_side_log = |stream: u32| files.get(stream as usize).is_some_and(|file| file.is_side_log);
    output.findings.retain(|finding| finding.wording != Wording::LastLine || !is_side_log(finding.stream));
    Secrets::default().mask_output(&mut output);
    output
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    const CRASH: &str = "srun: error: n2: task 5: Segmentation fault\n";

    #[test]
    fn only_a_launchs_own_part_of_a_file_is_scanned() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, [CRASH, "all is well\n", CRASH].concat()).unwrap();
        let (start, middle) = (CRASH.len() as u64, CRASH.len() as u64 + 12);
        let found = |offset, end| {
            scan(&[OutputFile { offset, end, ..OutputFile::whole(file.path()) }], &Site::default())
                .findings
                .iter()
                .filter(|finding| finding.text.contains("task 5"))
                .count()
        };
        assert_eq!([found(0, Some(start)), found(start, Some(middle)), found(middle, None)], [1, 0, 1]);
    }

    #[test]
    fn a_programs_logs_count_from_where_they_stand_and_its_data_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let mut open =
            ["run.out", "log.lammps", "traj.xyz"].map(|name| File::create(folder.path().join(name)).unwrap());
        open[0].write_all(CRASH.as_bytes()).unwrap();
        let _appending =
            File::options().append(true).create(true).open(folder.path().join("old.log")).unwrap();
        let logs = OutputFile::logs_of(std::process::id(), true);
        let mut found: Vec<(PathBuf, u64)> = logs
            .filter_map(|file| Some((file.path.strip_prefix(folder.path()).ok()?.into(), file.offset)))
            .collect();
        found.sort();
        assert_eq!(found, [("log.lammps".into(), 0), ("run.out".into(), CRASH.len() as u64)]);
    }

    #[test]
    fn a_file_that_is_appended_to_begins_after_its_older_output() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(CRASH.as_bytes()).unwrap();
        let again = File::options().append(true).open(file.path()).unwrap();
        let found = OutputFile::from_now(std::process::id(), again.as_raw_fd() as u32).unwrap();
        assert_eq!((found.path.as_path(), found.offset), (file.path(), CRASH.len() as u64));
    }
}
