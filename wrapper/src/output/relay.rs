//! Passes one stream on to its destination, and puts the prefix's notices between its lines.

use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags};
use nix::unistd::read;
use serde::{Deserialize, Serialize};

use super::buffer::{Buffer, PIPE_BYTES};
use super::stream::{Destination, Stream};
use super::tap::Tap;
use crate::messages;
use crate::process::link::{self, Link, Received};

/// How long a notice waits for the job to finish its line. A hung job never will.
pub const LINE_WAIT: Duration = Duration::from_secs(2);
/// Smaller pieces are copied: each splice takes one of the destination's few slots, however short it is.
const SPLICE_FROM: usize = 32 << 10;

#[derive(Deserialize, Serialize)]
pub enum Order {
    /// Write these whole lines between two of the job's.
    Insert(String),
    /// The command has ended: pass on what it left, and say `Drained`.
    Drain,
}

#[derive(Deserialize, Serialize)]
pub enum Report {
    /// Something else still holds the stream open, and the relay goes on.
    Drained { mid_line: bool },
    /// The last writer or the reader has gone, and the relay with it.
    Closed { mid_line: bool },
    /// The first failure to write, as an error number.
    Lost(i32),
}

pub struct Relay {
    source: OwnedFd,
    destination: OwnedFd,
    leads_to: Destination,
    tap: Tap,
    /// `None` once the prefix is gone.
    prefix: Option<Link<Report, Order>>,
    mid_line: bool,
    has_lost: bool,
    notices: String,
    notices_due: Option<Instant>,
    /// While draining, the most that the command can have left. A daemon may write for ever.
    left_to_drain: Option<usize>,
}

impl Relay {
    pub fn start(stream: Stream, prefix: Link<Report, Order>) -> io::Result<JoinHandle<()>> {
        let relay = Self {
            source: stream.source,
            destination: stream.destination,
            leads_to: stream.leads_to,
            tap: stream.tap,
            prefix: Some(prefix),
            mid_line: false,
            has_lost: false,
            notices: String::new(),
            notices_due: None,
            left_to_drain: None,
        };
        thread::Builder::new().spawn(move || relay.run())
    }

    /// Returning closes the source, so that a command whose reader has gone gets its SIGPIPE.
    fn run(mut self) {
        let mut buffer = Buffer::new();
        while self.step(buffer.bytes()).is_continue() {}
        self.take_orders();
        let _ = self.write_notices();
        self.report(&Report::Closed { mid_line: self.mid_line });
    }

    fn step(&mut self, buffer: &mut [u8]) -> ControlFlow<()> {
        let is_draining = self.left_to_drain.is_some();
        let [has_output, reader_left, has_orders] =
            self.wait(if is_draining { Some(Instant::now()) } else { self.notices_due });
        if reader_left {
            return Break(());
        }
        if has_orders {
            self.take_orders();
        }
        let passed = if has_output { self.pass(buffer)? } else { 0 };
        if !self.mid_line || link::has_passed(self.notices_due) {
            self.write_notices()?;
        }
        if is_draining {
            self.left_to_drain =
                self.left_to_drain.and_then(|left| left.checked_sub(passed)).filter(|_| has_output);
            if self.left_to_drain.is_none() {
                self.write_notices()?;
                self.report(&Report::Drained { mid_line: self.mid_line });
            }
        }
        Continue(())
    }

    fn wait(&self, deadline: Option<Instant>) -> [bool; 3] {
        let mut watched = [
            PollFd::new(self.source.as_fd(), PollFlags::POLLIN),
            PollFd::new(self.destination.as_fd(), PollFlags::empty()),
            PollFd::new(self.prefix.as_ref().map_or(self.source.as_fd(), Link::as_fd), PollFlags::POLLIN),
        ];
        link::wait_for(&mut watched, deadline);
        watched.map(|descriptor| descriptor.any().unwrap_or(true))
    }

    /// Passes on what is waiting, and says how much that was.
    fn pass(&mut self, buffer: &mut [u8]) -> ControlFlow<(), usize> {
        let is_terminal = self.leads_to == Destination::Terminal;
        let shared = if is_terminal { None } else { self.tap.share(self.source.as_fd(), buffer.len()) };
        if let Some(count @ SPLICE_FROM..) = shared
            && self.leads_to == Destination::Pipe
            && self.notices_due.is_none()
        {
            return self.splice(count);
        }
        let most = shared.unwrap_or(buffer.len());
        let bytes = match read(&self.source, &mut buffer[..most]) {
            Err(Errno::EAGAIN | Errno::EINTR) => return Continue(0),
            // A pseudo-terminal ends with EIO.
            Ok(0) | Err(_) => return Break(()),
            Ok(count) => &buffer[..count],
        };
        let line_end = self.notices_due.and_then(|_| bytes.iter().rposition(|byte| *byte == b'\n'));
        let (lines, rest) = bytes.split_at(line_end.map_or(0, |index| index + 1));
        if !lines.is_empty() {
            self.write(lines)?;
            self.write_notices()?;
        }
        self.write(rest)?;
        if is_terminal {
            self.tap.copy(bytes);
        }
        Continue(bytes.len())
    }

    /// Moves bytes from pipe to pipe without copying them.
    fn splice(&mut self, count: usize) -> ControlFlow<(), usize> {
        // The bytes go unseen. At worst this guess costs an empty line before a notice.
        self.mid_line = true;
        let mut left = count;
        while left > 0 {
            match splice(&self.source, None, &self.destination, None, left, SpliceFFlags::SPLICE_F_NONBLOCK) {
                Ok(0) | Err(Errno::EPIPE) => return Break(()),
                Ok(moved) => left -= moved,
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    link::wait_for(&mut [PollFd::new(self.destination.as_fd(), PollFlags::POLLOUT)], None);
                }
                Err(_) => {
                    self.leads_to = Destination::Other;
                    break;
                }
            }
        }
        Continue(count - left)
    }

    fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.mid_line = bytes.last().map_or(self.mid_line, |last| *last != b'\n');
        match messages::write_all(&self.destination, bytes) {
            Err(Errno::EPIPE | Errno::ECONNRESET) => return Break(()),
            // A terminal that has hung up loses these bytes, as it would without the prefix.
            // Closing the source would kill the job with SIGPIPE.
            Err(error) if !mem::replace(&mut self.has_lost, true) => self.report(&Report::Lost(error as i32)),
            Ok(()) | Err(_) => {}
        }
        Continue(())
    }

    fn write_notices(&mut self) -> ControlFlow<()> {
        if self.notices_due.take().is_none() {
            return Continue(());
        }
        let text = format!("{}{}", if self.mid_line { "\n" } else { "" }, mem::take(&mut self.notices));
        self.write(text.as_bytes())
    }

    fn take_orders(&mut self) {
        while let Some(prefix) = &self.prefix {
            match prefix.receive() {
                Received::Message(Order::Insert(text)) => {
                    self.notices.push_str(&text);
                    self.notices_due.get_or_insert_with(|| Instant::now() + LINE_WAIT);
                }
                Received::Message(Order::Drain) => self.left_to_drain = Some(self.capacity()),
                Received::Nothing => break,
                Received::Gone => self.prefix = None,
            }
        }
    }

    /// The command may have resized its pipe. A pseudo-terminal holds less than our pipes do.
    fn capacity(&self) -> usize {
        fcntl(&self.source, FcntlArg::F_GETPIPE_SZ).map_or(PIPE_BYTES, |size| size as usize)
    }

    fn report(&self, report: &Report) {
        if let Some(prefix) = &self.prefix {
            prefix.offer(report);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{PipeReader, PipeWriter, Read, Write};

    use super::*;

    /// A relay in the middle of a line, whose scanner has died.
    fn mid_line() -> (PipeWriter, PipeReader, Link<Order, Report>) {
        let [(source, mut job), (mut reader, destination), (_, tap)] = [(); 3].map(|()| io::pipe().unwrap());
        let (orders, reports) = link::pair().unwrap();
        let (source, destination, tap) = (source.into(), destination.into(), Tap::new(tap.into()));
        Relay::start(Stream { source, destination, tap, leads_to: Destination::Pipe }, reports).unwrap();
        job.write_all(b"half ").unwrap();
        reader.read_exact(&mut [0; 5]).unwrap();
        orders.send(&Order::Insert("notice\n".into()));
        (job, reader, orders)
    }

    #[test]
    fn a_notice_waits_for_the_end_of_the_jobs_line() {
        let (mut job, reader, _orders) = mid_line();
        job.write_all(b"a line\nthe next").unwrap();
        drop(job);
        assert_eq!(io::read_to_string(reader).unwrap(), "a line\nnotice\nthe next");
    }

    #[test]
    fn a_notice_gets_a_line_of_its_own_if_the_job_never_ends_its_line() {
        let (_job, mut reader, _orders) = mid_line();
        let mut notice = [0; 8];
        reader.read_exact(&mut notice).unwrap();
        assert_eq!(&notice, b"\nnotice\n");
    }
}
