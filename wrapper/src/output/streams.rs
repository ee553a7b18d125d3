//! Chooses which of the command's output descriptors to stand in for, and with what.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::thread::JoinHandle;
use std::time::Instant;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use nix::unistd::{dup2_stderr, dup2_stdout, pipe2};

use super::buffer::PIPE_BYTES;
use super::file::OutputFile;
use super::relay::{Order, Relay, Report};
use super::relays::Relays;
use super::scanning::Sources;
use super::stream::{Carries, Destination, Stream};
use super::tap::Tap;
use super::terminal;
use crate::process::link::{self, Link};
use crate::process::was_closed;

const NULL_DEVICE: u64 = libc::makedev(1, 3);

struct Prepared {
    carries: Carries,
    /// The end that the command writes to.
    inlet: Option<OwnedFd>,
    stream: Stream,
    orders: Link<Order, Report>,
    reports: Link<Report, Order>,
}

/// The streams before the forks, after which each process takes its own part.
#[derive(Default)]
pub struct Streams(Vec<Prepared>);

impl Streams {
    /// Prepares a stream for each destination that can be relayed to without a difference.
    pub fn open(command: &[OsString]) -> io::Result<(Self, Sources)> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let wanted = match (scannable(stdout.as_fd(), command)?, scannable(stderr.as_fd(), command)?) {
            (Some((first, out)), Some((second, err))) if (out.dev(), out.ino()) == (err.dev(), err.ino()) => {
                [Some((vec![first, second], out, Carries::Both)), None]
            }
            (out, err) => [(out, Carries::Stdout), (err, Carries::Stderr)]
                .map(|(found, carries)| found.map(|(file, metadata)| (vec![file], metadata, carries))),
        };
        let (mut streams, mut sources) = (Self::default(), Sources::default());
        for (number, (mut descriptors, metadata, carries)) in wanted.into_iter().flatten().enumerate() {
            if metadata.is_file() {
                sources.files.push(OutputFile::new(number, descriptors, metadata.len()));
                continue;
            }
            let destination = descriptors.swap_remove(0);
            let is_terminal = destination.is_terminal();
            let (source, inlet) =
                if is_terminal { terminal::stand_in(destination.as_fd())? } else { pipe(0)? };
            fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            let (outlet, tap) = pipe(libc::O_NONBLOCK)?;
            let tap = Tap::new(tap);
            let leads_to = match metadata.file_type() {
                kind if kind.is_fifo() => Destination::Pipe,
                _ if is_terminal => Destination::Terminal,
                _ => Destination::Other,
            };
            let (orders, reports) = link::pair()?;
            let stream = Stream { source, destination: destination.into(), tap, leads_to };
            streams.0.push(Prepared { carries, inlet: Some(inlet), stream, orders, reports });
            sources.taps.push((number, outlet.into()));
        }
        Ok((streams, sources))
    }

    /// In the command's process: puts the streams in place of the real descriptors.
    pub fn redirect(&self) {
        for Prepared { carries, inlet, .. } in &self.0 {
            let Some(inlet) = inlet else { continue };
            if *carries != Carries::Stderr {
                let _ = dup2_stdout(inlet);
            }
            if *carries != Carries::Stdout {
                let _ = dup2_stderr(inlet);
            }
        }
    }

    /// Leaves the command as the only writer, so that its end is the end of each stream.
    pub fn close_inlets(&mut self) {
        self.0.iter_mut().for_each(|prepared| prepared.inlet = None);
    }

    /// The descriptors that `start_relays` goes on using.
    pub fn relay_descriptors(&self) -> Vec<RawFd> {
        let of = |Prepared { stream, reports, .. }: &Prepared| {
            [stream.source.as_fd(), stream.destination.as_fd(), stream.tap.as_fd(), reports.as_fd()]
                .map(|descriptor| descriptor.as_raw_fd())
        };
        self.0.iter().flat_map(of).collect()
    }

    /// In the witness: one thread for each stream, so that a stalled one does not hold up the other.
    pub fn start_relays(self) -> io::Result<Vec<JoinHandle<()>>> {
        self.0.into_iter().map(|prepared| Relay::start(prepared.stream, prepared.reports)).collect()
    }

    /// In the prefix: keeps the streams in reserve, in case the witness is killed.
    pub fn supervise(self) -> Relays {
        Relays::new(self.0.into_iter().map(|prepared| (prepared.carries, prepared.stream, prepared.orders)))
    }
}

/// A copy of `descriptor`, unless its output is better left unread: because writing to it fails,
/// which the command must see for itself, or because it is neither a file nor a stream of bytes.
fn scannable(descriptor: BorrowedFd, command: &[OsString]) -> io::Result<Option<(File, Metadata)>> {
    let is_read_only = fcntl(descriptor, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY;
    let is_broken = link::wait_for(&mut [PollFd::new(descriptor, PollFlags::empty())], Some(Instant::now()));
    if was_closed(descriptor.as_raw_fd()) || is_read_only || is_broken {
        return Ok(None);
    }
    let file = File::from(descriptor.try_clone_to_owned()?);
    let metadata = file.metadata()?;
    let is_stream = match metadata.file_type() {
        kind if kind.is_socket() => getsockopt(&file, sockopt::SockType) == Ok(SockType::Stream),
        kind if kind.is_char_device() && file.is_terminal() => terminal::only_prints(command),
        kind if kind.is_char_device() => metadata.rdev() == NULL_DEVICE,
        kind => kind.is_file() || kind.is_fifo(),
    };
    Ok(is_stream.then_some((file, metadata)))
}

fn pipe(flags: i32) -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = pipe2(OFlag::O_CLOEXEC | OFlag::from_bits_retain(flags))?;
    // A pipe of the usual size works too.
    let _ = fcntl(&read, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
    Ok((read, write))
}
