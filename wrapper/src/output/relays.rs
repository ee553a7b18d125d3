//! The prefix's hold on the relays: gives them orders, and takes over if the witness is killed.

use std::os::fd::{AsFd, BorrowedFd};
use std::thread;

use nix::errno::Errno;

use super::file::stderr_file_is_mid_line;
use super::relay::{LINE_WAIT, Order, Relay, Report};
use super::stream::{Carries, Destination, Stream};
use super::terminal;
use crate::messages;
use crate::process::link::{self, Link, Received};

struct Handle {
    carries: Carries,
    /// `None` once the relay has closed.
    link: Option<Link<Order, Report>>,
    /// A second hold on the stream. Without it the witness's death would break the command's pipe.
    reserve: Option<Stream>,
    is_draining: bool,
    mid_line: bool,
}

pub struct Relays(Vec<Handle>);

impl Relays {
    pub(super) fn new(relays: impl Iterator<Item = (Carries, Stream, Link<Order, Report>)>) -> Self {
        let handle = |(carries, stream, link)| Handle {
            carries,
            link: Some(link),
            reserve: Some(stream),
            is_draining: false,
            mid_line: false,
        };
        Self(relays.map(handle).collect())
    }

    /// One of these is readable when `attend` has work.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().filter_map(|handle| handle.link.as_ref().map(Link::as_fd))
    }

    /// What the command writes to.
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().filter_map(|handle| Some(handle.reserve.as_ref()?.source.as_fd()))
    }

    pub fn attend(&mut self) {
        let losses: Vec<Errno> = self.0.iter_mut().filter_map(Handle::attend).collect();
        for error in losses {
            let text = format!("some of the job's output could not be written: {}", error.desc());
            self.say(messages::line(&text));
        }
    }

    /// Prints the prefix's own lines without splitting one of the job's, and without waiting.
    pub fn say(&mut self, text: String) {
        let order = Order::Insert(text.clone());
        if !self.stderr().and_then(|handle| handle.link.as_ref()).is_some_and(|link| link.offer(&order)) {
            let _ = thread::Builder::new().spawn(move || say_directly(&text));
        }
    }

    pub fn ask_to_drain(&mut self) {
        for handle in &mut self.0 {
            handle.is_draining = true;
            handle.link.iter().for_each(|link| _ = link.offer(&Order::Drain));
        }
    }

    pub fn are_drained(&self) -> bool {
        self.0.iter().all(|handle| !handle.is_draining || handle.link.is_none())
    }

    pub fn are_closed(&self) -> bool {
        self.descriptors().next().is_none()
    }

    pub fn stderr_is_mid_line(&self) -> bool {
        self.stderr().is_some_and(|handle| handle.mid_line)
    }

    pub fn resize_terminals(&self) {
        for stream in self.0.iter().filter_map(|handle| handle.reserve.as_ref()) {
            if stream.leads_to == Destination::Terminal {
                terminal::copy_size(stream.destination.as_fd(), stream.source.as_fd());
            }
        }
    }

    fn stderr(&self) -> Option<&Handle> {
        self.0.iter().find(|handle| handle.carries != Carries::Stdout)
    }
}

/// Where no relay stands between: waits for the job to finish its line, as a relay would.
fn say_directly(text: &str) {
    for _ in (0..10).take_while(|_| stderr_file_is_mid_line()) {
        thread::sleep(LINE_WAIT / 10);
    }
    messages::print(&format!("{}{text}", if stderr_file_is_mid_line() { "\n" } else { "" }));
}

impl Handle {
    /// Reads the relay's reports, and returns why it lost output, if it did.
    fn attend(&mut self) -> Option<Errno> {
        let mut loss = None;
        while let Some(link) = &self.link {
            match link.receive() {
                Received::Message(Report::Lost(number)) => loss = Some(Errno::from_raw(number)),
                Received::Message(Report::Drained { mid_line }) => {
                    (self.is_draining, self.mid_line) = (false, mid_line);
                }
                Received::Message(Report::Closed { mid_line }) => {
                    (self.link, self.reserve, self.mid_line) = (None, None, mid_line);
                }
                Received::Nothing => break,
                Received::Gone => self.link = self.take_over(),
            }
        }
        loss
    }

    fn take_over(&mut self) -> Option<Link<Order, Report>> {
        let stream = self.reserve.take()?;
        let (orders, reports) = link::pair().ok()?;
        if self.is_draining {
            orders.offer(&Order::Drain);
        }
        Relay::start(stream, reports).ok().map(|_| orders)
    }
}
