//! A handle on a process that is not our child: readable when it ends, and on Linux 6.15 and later
//! able to say how.

// The exit status comes from an ioctl that no safe wrapper offers yet.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// `PIDFD_GET_INFO` for the 64-byte first version of `struct pidfd_info`.
const GET_INFO: libc::c_ulong = 0xc040_ff0b;
const INFO_EXIT: u64 = 1 << 3;

#[repr(C)]
#[derive(Default)]
struct Info {
    mask: u64,
    cgroup: u64,
    ids: [u32; 11],
    status: i32,
}

pub struct Pidfd(OwnedFd);

impl Pidfd {
    pub fn open(pid: u32) -> Option<Self> {
        pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok().map(Self)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default()))
            .is_ok_and(|ready| ready > 0)
    }

    /// The wait status, once the parent has collected it.
    pub fn status(&self) -> Option<i32> {
        let mut info = Info { mask: INFO_EXIT, ..Info::default() };
        // SAFETY: the request's size is that of `Info`, which has the kernel's layout and outlives the call.
        let answered = unsafe { libc::ioctl(self.0.as_raw_fd(), GET_INFO as _, &raw mut info) } == 0;
        (answered && info.mask & INFO_EXIT != 0).then_some(info.status)
    }
}
