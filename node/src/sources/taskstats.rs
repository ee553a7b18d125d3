//! Taskstats: each thread's name, user and true peak memory, sent as it exits.
//!
//! It needs `CAP_NET_ADMIN` and the first PID and user namespaces.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::netlink::{self, Socket, attributes, u16_at, u32_at, u64_at};

const REQUEST: u16 = 1;
const ACKNOWLEDGE: u16 = 4;
const NLMSG_ERROR: u16 = 2;
const CONTROLLER: u16 = 16;
const GET_FAMILY: u8 = 3;
const FAMILY_ID: u16 = 1;
const FAMILY_NAME: u16 = 2;
const GET: u8 = 1;
const REGISTER_CPUS: u16 = 3;
const STATS: u16 = 3;
const THREAD_AGGREGATE: u16 = 4;
/// This one version moved the fields; the next put them back.
const SHUFFLED_VERSION: u16 = 15;

/// What the kernel says of a thread at its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExitStats {
    pub tid: u32,
    pub uid: u32,
    pub name: String,
    pub peak_rss_bytes: u64,
}

/// Reads a datagram that holds a `struct taskstats`.
pub fn parse(datagram: &[u8]) -> Option<ExitStats> {
    let (_, payload) = netlink::message(datagram)?;
    let (_, thread) = attributes(payload.get(4..)?).find(|(kind, _)| *kind == THREAD_AGGREGATE)?;
    let (_, stats) = attributes(thread).find(|(kind, _)| *kind == STATS)?;
    if u16_at(stats, 0)? == SHUFFLED_VERSION {
        return None;
    }
    let name = stats.get(80..112)?.split(|&byte| byte == 0).next()?;
    Some(ExitStats {
        tid: u32_at(stats, 128)?,
        uid: u32_at(stats, 120)?,
        name: String::from_utf8_lossy(name).into_owned(),
        peak_rss_bytes: u64_at(stats, 200)?.saturating_mul(1024),
    })
}

/// A registration for every CPU's exits. The kernel forgets it when the socket closes.
pub struct Taskstats(Socket);

impl Taskstats {
    pub fn open() -> io::Result<Self> {
        let taskstats = Self(Socket::open(rustix::net::netlink::GENERIC, 0)?);
        let reply = taskstats.ask(CONTROLLER, REQUEST, GET_FAMILY, FAMILY_NAME, "TASKSTATS")?;
        let family = attributes(reply.get(4..).unwrap_or_default())
            .find_map(|(kind, value)| u16_at(value, 0).filter(|_| kind == FAMILY_ID))
            .ok_or_else(|| io::Error::other("the kernel has no taskstats"))?;
        let cpus = std::fs::read_to_string("/sys/devices/system/cpu/possible")?;
        taskstats.ask(family, REQUEST | ACKNOWLEDGE, GET, REGISTER_CPUS, cpus.trim())?;
        Ok(taskstats)
    }

    /// Sends a command with one text attribute, and returns the first reply's payload.
    fn ask(&self, family: u16, flags: u16, command: u8, attribute: u16, text: &str) -> io::Result<Vec<u8>> {
        let length = text.len() as u16 + 5;
        let mut payload =
            [&[command, 1, 0, 0][..], &length.to_ne_bytes(), &attribute.to_ne_bytes(), text.as_bytes()]
                .concat();
        payload.resize((payload.len() + 1).next_multiple_of(4), 0);
        self.0.send(family, flags, &payload)?;
        let mut reply = None;
        if self.0.wait(Duration::from_millis(200)) {
            self.0.drain(1, |datagram| {
                reply = netlink::message(datagram).map(|(kind, body)| (kind, body.to_vec()))
            });
        }
        let (kind, body) = reply.ok_or(io::ErrorKind::TimedOut)?;
        match u32_at(&body, 0) {
            Some(error) if kind == NLMSG_ERROR && error != 0 => {
                Err(io::Error::from_raw_os_error((error as i32).wrapping_neg()))
            }
            _ => Ok(body),
        }
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.fd()
    }

    /// Hands over what is waiting. True if the kernel had dropped some.
    pub fn drain(&self, mut each: impl FnMut(ExitStats)) -> bool {
        self.0.drain(8192, |datagram| parse(datagram).into_iter().for_each(&mut each))
    }
}
