//! The kernel's process connector: every fork, exec and exit on the machine, thread by thread.
//!
//! It answers only in the first network, PID and user namespaces, and before Linux 6.6 only with
//! `CAP_NET_ADMIN`.

use std::collections::HashMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::netlink::{self, Socket, u32_at, u64_at};

const PROC_GROUP: u32 = 1;
const NLMSG_DONE: u16 = 3;
const LISTEN: u32 = 1;
const IGNORE: u32 = 2;
/// Bounds one drain, so that a fork storm cannot keep the loop from its other work.
const BATCH: usize = 8192;

/// A change in the process table. `pid` is a process's id and `tid` a thread's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Fork {
        parent: u32,
        pid: u32,
    },
    Thread {
        pid: u32,
        tid: u32,
    },
    Exec {
        pid: u32,
    },
    /// A process's real user changed.
    User {
        pid: u32,
        uid: u32,
    },
    /// One thread's end, with its wait status if that is known.
    Exit {
        pid: u32,
        tid: u32,
        status: Option<i32>,
    },
}

/// One message of the connector.
#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub cpu: u32,
    /// Counts each CPU's messages, so a gap is a loss.
    pub sequence: u32,
    pub at_ns: u64,
    pub change: Option<Change>,
    /// The kernel's answer to a subscription: 0 or an error number.
    pub answer: Option<u32>,
}

/// Reads a datagram: a netlink header, a `cn_msg` and a `proc_event`.
pub fn parse(datagram: &[u8]) -> Option<Message> {
    let (_, payload) = netlink::message(datagram)?;
    let event = payload.get(20..)?;
    let (what, field) = (u32_at(event, 0)?, |index: usize| u32_at(event, 16 + 4 * index));
    let change = match what {
        1 if field(2)? == field(3)? => Some(Change::Fork { parent: field(1)?, pid: field(3)? }),
        1 => Some(Change::Thread { pid: field(3)?, tid: field(2)? }),
        2 => Some(Change::Exec { pid: field(1)? }),
        4 => Some(Change::User { pid: field(1)?, uid: field(2)? }),
        0x8000_0000 => Some(Change::Exit { pid: field(1)?, tid: field(0)?, status: Some(field(2)? as i32) }),
        _ => None,
    };
    let answer = field(0).filter(|_| what == 0);
    Some(Message {
        cpu: u32_at(event, 4)?,
        sequence: u32_at(payload, 8)?,
        at_ns: u64_at(event, 8)?,
        change,
        answer,
    })
}

/// A subscription.
pub struct Connector {
    socket: Socket,
    sequences: HashMap<u32, u32>,
}

impl Connector {
    pub fn open() -> io::Result<Self> {
        let socket = Socket::open(rustix::net::netlink::CONNECTOR, PROC_GROUP)?;
        let connector = Self { socket, sequences: HashMap::new() };
        connector.request(LISTEN)?;
        // A request from another namespace is ignored with no error: only the answer proves it.
        let (deadline, mut answer) = (Instant::now() + Duration::from_millis(200), None);
        while answer.is_none()
            && Instant::now() < deadline
            && connector.socket.wait(Duration::from_millis(50))
        {
            connector.socket.drain(1, |datagram| answer = parse(datagram).and_then(|message| message.answer));
        }
        match answer {
            Some(0) => Ok(connector),
            Some(error) => Err(io::Error::from_raw_os_error(error as i32)),
            None => Err(io::Error::other("the kernel did not answer the subscription")),
        }
    }

    fn request(&self, operation: u32) -> io::Result<()> {
        let header = [PROC_GROUP, PROC_GROUP, 0, 0].map(u32::to_ne_bytes).concat();
        let payload = [&header[..], &4_u16.to_ne_bytes(), &[0; 2], &operation.to_ne_bytes()].concat();
        self.socket.send(NLMSG_DONE, 0, &payload)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.fd()
    }

    /// Hands over each waiting change with its monotonic time, and returns how many were lost.
    pub fn drain(&mut self, mut each: impl FnMut(u64, Change)) -> u64 {
        let mut lost = 0;
        let overflowed = self.socket.drain(BATCH, |datagram| {
            let Some(message) =
                parse(datagram).filter(|message| message.answer.is_none() || message.cpu != u32::MAX)
            else {
                return;
            };
            if let Some(last) = self.sequences.insert(message.cpu, message.sequence) {
                lost +=
                    u64::try_from(message.sequence.wrapping_sub(last).wrapping_sub(1) as i32).unwrap_or(0);
            }
            if let Some(change) = message.change {
                each(message.at_ns, change);
            }
        });
        lost.max(u64::from(overflowed))
    }
}

impl Drop for Connector {
    /// Older kernels count listeners, and go on building events until each has said goodbye.
    fn drop(&mut self) {
        let _ = self.request(IGNORE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn datagram(what: u32, fields: [u32; 4]) -> Vec<u8> {
        let words = [&[68, 3, 0, 0, 1, 1, 9, 0, 32, what, 1, 5, 0][..], &fields].concat();
        words.into_iter().flat_map(u32::to_ne_bytes).collect()
    }

    #[test]
    fn threads_are_told_from_processes() {
        let change = |what, fields| parse(&datagram(what, fields)).unwrap().change.unwrap();
        assert_eq!(change(1, [11, 10, 20, 20]), Change::Fork { parent: 10, pid: 20 });
        assert_eq!(change(1, [11, 10, 21, 20]), Change::Thread { pid: 20, tid: 21 });
        assert_eq!(change(1 << 31, [21, 20, 139, 17]), Change::Exit { pid: 20, tid: 21, status: Some(139) });
    }

    #[test]
    fn a_cut_datagram_is_no_event() {
        let whole = datagram(1, [11, 10, 20, 20]);
        assert!((0..whole.len()).all(|length| parse(&whole[..length]).is_none()));
    }
}
