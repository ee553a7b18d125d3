//! Scans the taps and the output files, and joins what is found in them, with its secrets masked.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use firstfault_diagnosis::scan::Scanner;
use firstfault_diagnosis::site::Site;
use firstfault_node::secrets::Secrets;
use firstfault_record::Output;

use super::buffer::Buffer;
use super::file::OutputFile;
use super::following::Following;
use crate::process::link::{self, Link, Received};

/// How often new findings are published, at most. A snapshot is not free.
const PUBLISH_EVERY: Duration = Duration::from_millis(250);
/// The part of the findings that comes from the taps. Each file's is at its stream's number.
const TAPS: usize = 2;

/// Where the command's output can be read.
#[derive(Default)]
pub struct Sources {
    /// The scanner's ends of the taps, with their streams' numbers. They do not block.
    pub(super) taps: Vec<(usize, File)>,
    pub(super) files: Vec<OutputFile>,
}

impl Sources {
    pub fn taps(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.taps.iter().map(|(_, tap)| tap.as_fd())
    }

    pub fn a_file_was_written(&self) -> bool {
        self.files.iter().any(OutputFile::was_written)
    }
}

pub struct Scanning {
    /// Closing it asks the taps' thread to finish.
    running: Link<(), ()>,
    taps: Option<JoinHandle<()>>,
    files: Option<Following>,
    findings: Findings,
}

/// What the threads have found.
#[derive(Clone)]
struct Findings(Arc<Mutex<Parts>>);

struct Parts {
    parts: [Output; 3],
    secrets: Secrets,
    /// `None` once the command has ended.
    publish: Option<Box<dyn Fn(Output) + Send>>,
}

impl Scanning {
    /// `publish` gets the findings as they grow, because a scheduler may kill the prefix at any time.
    pub fn start(
        site: &Site,
        Sources { taps, files }: Sources,
        secrets: Secrets,
        publish: impl Fn(Output) + Send + 'static,
    ) -> io::Result<Self> {
        let parts = Parts { parts: Default::default(), secrets, publish: Some(Box::new(publish)) };
        let (findings, (running, stop)) = (Findings(Arc::new(Mutex::new(parts))), link::pair()?);
        let taps = (!taps.is_empty()).then(|| {
            let (scanner, findings) = (Scanner::new(site), findings.clone());
            let work = move || scan(scanner, taps, &stop, |found| findings.set(TAPS, found));
            thread::Builder::new().name("scanner".into()).spawn(work)
        });
        let files = (!files.is_empty()).then(|| {
            let findings = findings.clone();
            Following::start(site, files, move |stream, found| findings.set(stream, found))
        });
        Ok(Self { running, taps: taps.transpose()?, files: files.transpose()?, findings })
    }

    /// Scans what is left, and says what could not be read. After a panic, gives what had been found before it.
    pub fn finish(self, failed: bool) -> (Output, Vec<String>) {
        self.findings.lock().publish = None;
        drop(self.running);
        let troubles = self.files.map(|files| files.finish(failed)).unwrap_or_default();
        let _ = self.taps.map(JoinHandle::join);
        (self.findings.lock().joined(), troubles)
    }
}

impl Findings {
    fn lock(&self) -> MutexGuard<'_, Parts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, part: usize, mut found: Output) {
        let mut all = self.lock();
        all.secrets.mask_output(&mut found);
        all.parts[part] = found;
        all.publish.iter().for_each(|publish| publish(all.joined()));
    }
}

impl Parts {
    fn joined(&self) -> Output {
        let mut whole = Output::default();
        for part in &self.parts {
            whole.lines += part.lines;
            whole.bytes += part.bytes;
            whole.stream_bytes.resize(whole.stream_bytes.len().max(part.stream_bytes.len()), 0);
            whole.stream_bytes.iter_mut().zip(&part.stream_bytes).for_each(|(sum, bytes)| *sum += bytes);
            // The longer name has the version.
            whole.mpi = whole.mpi.into_iter().chain(part.mpi.clone()).max_by_key(String::len);
            whole.scheduler = whole.scheduler.or(part.scheduler.clone());
            whole.job = whole.job.or(part.job.clone());
            whole.findings.extend_from_slice(&part.findings);
            if whole.site_advice.is_empty() {
                whole.site_advice.clone_from(&part.site_advice);
            }
        }
        whole.findings.sort_by_key(|finding| (finding.stream, finding.offset));
        whole
    }
}

fn scan(mut scanner: Scanner, mut taps: Vec<(usize, File)>, stop: &Link<(), ()>, publish: impl Fn(Output)) {
    let mut buffer = Buffer::new();
    let buffer = buffer.bytes();
    let (mut revision, mut next_publication) = (scanner.revision(), Instant::now());
    loop {
        let descriptors = taps.iter().map(|(_, tap)| tap.as_fd()).chain([stop.as_fd()]);
        link::wait_to_read(descriptors, (revision != scanner.revision()).then_some(next_publication));
        let is_last_round = matches!(stop.receive(), Received::Gone);
        // One read empties a tap, so the last round is whole even if a daemon keeps on writing.
        taps.retain_mut(|(stream, tap)| match tap.read(buffer) {
            Ok(count) => {
                scanner.feed(*stream, &buffer[..count]);
                count > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        });
        if is_last_round {
            return publish(scanner.snapshot());
        }
        if revision != scanner.revision() && next_publication <= Instant::now() {
            (revision, next_publication) = (scanner.revision(), Instant::now() + PUBLISH_EVERY);
            publish(scanner.snapshot());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;

    use super::*;

    #[test]
    fn a_panic_closes_the_tap_and_keeps_what_had_been_found() {
        let (outlet, mut tap) = io::pipe().unwrap();
        let sources = Sources { taps: vec![(0, OwnedFd::from(outlet).into())], files: Vec::new() };
        let scanning =
            Scanning::start(&Site::default(), sources, Secrets::default(), |_| panic!("a bug")).unwrap();
        while tap.write_all(b"srun: error: n2: task 5: Segmentation fault\n").is_ok() {}
        assert!(!scanning.finish(true).0.findings.is_empty());
    }
}
