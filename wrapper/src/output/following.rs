//! Reads the output files on a thread of their own, so that one that hangs holds nothing up.
//!
//! A healthy job must not pay for this. While it runs, only the end of new output is read, when the
//! job falls quiet or twice a minute: that is enough to see the traceback of a rank that then hangs.
//! All of the launch's output is read only after a failure.
//!
//! A file that other processes write to may hold another launch's errors. It is read only after this
//! launch has failed, and what is found there is never `confirmed`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use firstfault_diagnosis::scan::Scanner;
use firstfault_diagnosis::site::Site;
use firstfault_record::{Cause, Confidence, Output};

use super::file::OutputFile;
use super::other_writers;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// How often a job that never falls quiet has its output read.
const READ_EVERY: Duration = Duration::from_secs(30);
/// The most that is read at once, and all that is read at a time while there is no failure.
const PIECE_BYTES: u64 = 256 << 10;
/// After a failure a file is read from the launch's start, for this many bytes and then for as long
/// as `READING_TIME` allows. Past that, only its last `TAIL_BYTES` are.
const HEAD_BYTES: u64 = 16 << 20;
const READING_TIME: Duration = Duration::from_secs(1);
const TAIL_BYTES: u64 = 4 << 20;
/// How long one call to the filesystem may take once the command has ended.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const PATIENCE_AFTER_SUCCESS: Duration = Duration::from_millis(500);

pub struct Following {
    /// Takes whether the launch failed.
    ended: mpsc::Sender<bool>,
    /// Gives what could not be read.
    troubles: mpsc::Receiver<Vec<String>>,
    calls: Calls,
}

/// When the filesystem call that the thread is in began.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Option<Instant>>>);

impl Calls {
    fn make<T>(&self, call: impl FnOnce() -> T) -> T {
        let note = |since| *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
        note(Some(Instant::now()));
        (call(), note(None)).0
    }

    fn is_stuck(&self, patience: Duration) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|since| since.elapsed() > patience)
    }
}

impl Following {
    /// `publish` gets a file's stream number and all that has been found in it.
    pub fn start(
        site: &Site,
        files: Vec<OutputFile>,
        publish: impl Fn(usize, Output) + Send + 'static,
    ) -> io::Result<Self> {
        let ((ended, end), (done, troubles), calls) = (mpsc::channel(), mpsc::channel(), Calls::default());
        let readers = files.into_iter().map(|file| Reader::new(file, site, &calls)).collect();
        thread::Builder::new()
            .name("files".into())
            .spawn(move || done.send(follow(readers, &end, publish)))?;
        Ok(Self { ended, troubles, calls })
    }

    /// Waits for the last reading, and says what could not be read.
    pub fn finish(self, failed: bool) -> Vec<String> {
        let _ = self.ended.send(failed);
        let patience = if failed { PATIENCE_AFTER_FAILURE } else { PATIENCE_AFTER_SUCCESS };
        loop {
            match self.troubles.recv_timeout(patience / 10) {
                Err(RecvTimeoutError::Timeout) if self.calls.is_stuck(patience) => {
                    return vec!["the job's output file was not read: its filesystem does not answer".into()];
                }
                Err(RecvTimeoutError::Timeout) => {}
                troubles => return troubles.unwrap_or_default(),
            }
        }
    }
}

fn follow(
    mut readers: Vec<Reader>,
    end: &mpsc::Receiver<bool>,
    publish: impl Fn(usize, Output),
) -> Vec<String> {
    // Now, while the command runs, so that its end does not wait for it.
    readers.iter_mut().for_each(|reader| reader.scanner.prepare());
    let failed = loop {
        for reader in &mut readers {
            reader.look().into_iter().for_each(|found| publish(reader.file.stream, found));
        }
        match end.recv_timeout(LOOK_EVERY) {
            Err(RecvTimeoutError::Timeout) => {}
            failed => break failed.unwrap_or(false),
        }
    };
    // Standard error first, in case the other file hangs.
    let finish = |reader: &mut Reader| match reader.finish(failed) {
        Ok(found) => {
            publish(reader.file.stream, found);
            None
        }
        Err(error) => {
            Some(format!("the job's output in {} was not read: {error}", reader.file.path.display()))
        }
    };
    readers.iter_mut().rev().filter_map(finish).collect()
}

struct Reader {
    file: OutputFile,
    site: Site,
    calls: Calls,
    opened: Option<Arc<File>>,
    scanner: Scanner,
    /// The offset of the next byte for the scanner.
    cursor: u64,
    has_skipped: bool,
    is_shared: bool,
    /// The command's offsets at the last look, and at the last reading.
    offsets_seen: Vec<u64>,
    offsets_read: Vec<u64>,
    read_at: Instant,
}

impl Reader {
    fn new(file: OutputFile, site: &Site, calls: &Calls) -> Self {
        Self {
            cursor: file.start,
            file,
            site: site.clone(),
            calls: calls.clone(),
            opened: None,
            scanner: Scanner::new(site),
            has_skipped: false,
            is_shared: false,
            offsets_seen: Vec::new(),
            offsets_read: Vec::new(),
            read_at: Instant::now(),
        }
    }

    /// The findings, if they have changed.
    fn look(&mut self) -> Option<Output> {
        if self.is_shared {
            return None;
        }
        let revision = self.scanner.revision();
        self.is_shared = other_writers::exist(&self.file.path);
        let (offsets, was_written) = self.calls.make(|| (self.file.offsets(), self.file.was_written()));
        let is_due = offsets == self.offsets_seen || self.read_at.elapsed() >= READ_EVERY;
        if is_due && was_written && offsets != self.offsets_read && !self.is_shared {
            (self.offsets_read, self.read_at) = (offsets.clone(), Instant::now());
            // It is tried again at the end, when there is someone to tell.
            let _ = self.tail().map(|tail| self.scanner.feed(self.file.stream, &tail));
        }
        self.offsets_seen = offsets;
        match self.is_shared {
            true => (revision > 0).then(Output::default),
            false => (self.scanner.revision() != revision).then(|| self.scanner.snapshot()),
        }
    }

    fn finish(&mut self, failed: bool) -> io::Result<Output> {
        self.is_shared = self.is_shared || other_writers::exist(&self.file.path);
        if !failed {
            // Hydra returns 0 after some crashes, and says so in its last lines.
            if self.is_shared || !self.calls.make(|| self.file.was_written()) {
                return Ok(Output::default());
            }
            let tail = self.tail()?;
            if self.is_shared || (self.scanner.revision() == 0 && !self.scanner.has_key_in(&tail)) {
                return Ok(Output::default());
            }
            self.scanner.feed(self.file.stream, &tail);
            return Ok(self.scanner.snapshot());
        }
        self.read_all()?;
        let mut found = self.scanner.snapshot();
        let lines_before = if found.findings.is_empty() { None } else { self.lines_before() };
        for finding in &mut found.findings {
            if let Some(lines) = lines_before {
                finding.line += lines;
                finding.file = Some(self.file.path.to_string_lossy().into_owned());
            }
            let ends_every_launch = matches!(finding.cause, Cause::TimeLimit | Cause::Preempted);
            if self.is_shared && !ends_every_launch {
                finding.confidence = finding.confidence.clone().min(Confidence::Likely);
            }
        }
        Ok(found)
    }

    /// The end of what has not been read yet.
    fn tail(&mut self) -> io::Result<Vec<u8>> {
        let (file, end) = self.measure()?;
        self.skip_to(end.saturating_sub(PIECE_BYTES));
        self.read_piece(&file, end)
    }

    fn read_all(&mut self) -> io::Result<()> {
        let ((file, end), began) = (self.measure()?, Instant::now());
        if self.has_skipped {
            self.start_again();
        }
        while self.cursor < end {
            if self.cursor >= self.file.start + HEAD_BYTES && began.elapsed() > READING_TIME {
                self.skip_to(end.saturating_sub(TAIL_BYTES));
            }
            let piece = self.read_piece(&file, end)?;
            self.scanner.feed(self.file.stream, &piece);
        }
        Ok(())
    }

    /// The file, and where the launch's output in it ends.
    fn measure(&mut self) -> io::Result<(Arc<File>, u64)> {
        let file = match &self.opened {
            Some(file) => file.clone(),
            None => self.opened.insert(self.calls.make(|| self.file.reopen())?.into()).clone(),
        };
        let size = self.calls.make(|| file.metadata())?.len();
        let written = self.calls.make(|| self.file.offsets()).into_iter().max().unwrap_or(0);
        if size < self.cursor.max(self.file.size_at_start) {
            // It has been truncated, as by `echo failed >/dev/stderr`.
            (self.file.start, self.file.size_at_start) = (0, 0);
            self.start_again();
        }
        // Whoever appends through a descriptor of their own, from another node perhaps, leaves the
        // command's offsets behind. The size was taken first, so the command itself cannot.
        self.is_shared |= size > written.max(self.file.size_at_start) && written > 0;
        // A file that has not grown was written over, and what lies further on is old.
        Ok((file, if size == self.file.size_at_start { written.min(size) } else { size }))
    }

    fn start_again(&mut self) {
        (self.scanner, self.cursor, self.has_skipped) = (Scanner::new(&self.site), self.file.start, false);
    }

    fn skip_to(&mut self, offset: u64) {
        if offset > self.cursor {
            (self.cursor, self.has_skipped) = (offset, true);
            self.scanner.feed(self.file.stream, b"\n");
        }
    }

    fn read_piece(&mut self, file: &File, end: u64) -> io::Result<Vec<u8>> {
        let mut piece = vec![0; end.saturating_sub(self.cursor).min(PIECE_BYTES) as usize];
        self.calls.make(|| file.read_exact_at(&mut piece, self.cursor))?;
        self.cursor += piece.len() as u64;
        Ok(piece)
    }

    /// What turns the scanner's line numbers into the file's, where that is cheap to know.
    fn lines_before(&self) -> Option<u64> {
        let file = self.opened.as_ref().filter(|_| !self.has_skipped && self.file.start <= HEAD_BYTES)?;
        let mut before = vec![0; self.file.start as usize];
        self.calls.make(|| file.read_exact_at(&mut before, 0)).ok()?;
        Some(before.iter().filter(|&&byte| byte == b'\n').count() as u64)
    }
}
