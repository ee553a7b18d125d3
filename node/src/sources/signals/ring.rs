//! One perf event on one CPU, and the ring that the kernel writes its records to.

// perf_event_open has no safe wrapper, and the ring is memory shared with the kernel.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

use super::{Layout, RingKind, TraceEvent, parse_records};
use crate::unwind::Capture;

/// How much of a faulting thread's stack is copied. Three such records fit the smallest ring.
const STACK_BYTES: u32 = 20 << 10;

pub struct Ring {
    pub kind: RingKind,
    pub cpu: u32,
    fd: OwnedFd,
    /// One page of header, then the data.
    memory: NonNull<c_void>,
    page_bytes: usize,
    data_bytes: usize,
}

// SAFETY: the mapping belongs to this value alone, and is tied to no thread.
unsafe impl Send for Ring {}

impl Ring {
    pub fn open(
        kind: RingKind,
        cpu: u32,
        cpus: usize,
        tracepoint: u64,
        filter: Option<&str>,
    ) -> io::Result<Self> {
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as usize;
        let data_bytes = data_bytes(kind, cpus).max(page_bytes);
        let mut attributes = attributes(kind, tracepoint, data_bytes);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` is initialised, and states its own size.
        let fd = check(unsafe { perf_event_open(&mut attributes, -1, cpu as i32, -1, flags) })
            .map_err(explain_refusal)?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
        if let Some(filter) = filter {
            let filter = CString::new(filter)?;
            // SAFETY: the kernel only reads the string, which outlives the call.
            check(unsafe { ioctls::SET_FILTER(fd.as_raw_fd(), filter.as_ptr().cast_mut()) }).map_err(
                |error| io::Error::other(format!("the kernel refuses the signal filter: {error}")),
            )?;
        }
        let length = NonZeroUsize::MIN.saturating_add(page_bytes + data_bytes - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let memory =
            unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, &fd, 0) }.map_err(|error| {
                io::Error::other(format!("cannot map a perf ring (see kernel.perf_event_mlock_kb): {error}"))
            })?;
        let ring = Self { kind, cpu, fd, memory, page_bytes, data_bytes };
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::ENABLE(ring.fd.as_raw_fd(), 0) })?;
        Ok(ring)
    }

    /// Appends the ring's events to `out`, and gives their room back to the kernel.
    pub fn read(&mut self, layout: &Layout, out: &mut Vec<TraceEvent>) {
        let header = self.memory.as_ptr().cast::<perf::perf_event_mmap_page>();
        // SAFETY: both fields are aligned, live as long as the mapping, and are only used atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*header).data_head),
                AtomicU64::from_ptr(&raw mut (*header).data_tail),
            )
        };
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let length = (to.wrapping_sub(from) as usize).min(self.data_bytes);
        if length == 0 {
            return;
        }
        let start = from as usize % self.data_bytes;
        let before_wrap = length.min(self.data_bytes - start);
        // SAFETY: both ranges lie in the data pages, between tail and head, where the kernel does not
        // write until the tail is moved below.
        let (first, second) = unsafe {
            let data = self.memory.as_ptr().cast::<u8>().add(self.page_bytes);
            (
                std::slice::from_raw_parts(data.add(start), before_wrap),
                std::slice::from_raw_parts(data, length - before_wrap),
            )
        };
        if second.is_empty() {
            parse_records(self.kind, layout, first, out);
        } else {
            parse_records(self.kind, layout, &[first, second].concat(), out);
        }
        tail.store(to, Ordering::Release);
        // The kernel owns up to a loss only with its next record, which may come after the job.
        let largest_record = if self.kind == RingKind::Faults { STACK_BYTES as usize + 512 } else { 128 };
        if self.data_bytes - length < largest_record {
            out.push(TraceEvent::Lost { signals: self.kind != RingKind::Mappings, count: 1 });
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and no reference into it outlives `read`.
        let _ = unsafe { munmap(self.memory, self.page_bytes + self.data_bytes) };
    }
}

/// Few CPUs get larger rings, since each of them then serves more ranks.
fn data_bytes(kind: RingKind, cpus: usize) -> usize {
    let least = if kind == RingKind::Signals { 16 << 10 } else { 64 << 10 };
    least * (8 / cpus.next_power_of_two()).clamp(1, 4)
}

/// `parse.rs` reads exactly the fields that are asked for here.
fn attributes(kind: RingKind, tracepoint: u64, data_bytes: usize) -> perf::perf_event_attr {
    let mut attributes = perf::perf_event_attr {
        size: size_of::<perf::perf_event_attr>() as u32,
        sample_type: perf::PERF_SAMPLE_TIME as u64,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.set_disabled(1);
    attributes.set_use_clockid(1);
    if kind == RingKind::Mappings {
        attributes.type_ = perf::PERF_TYPE_SOFTWARE;
        attributes.config = perf::PERF_COUNT_SW_DUMMY.into();
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_mmap_data(1);
        attributes.set_sample_id_all(1);
        attributes.set_watermark(1);
        attributes.wakeup_watermark = (data_bytes / 4) as u32;
        return attributes;
    }
    attributes.type_ = perf::PERF_TYPE_TRACEPOINT;
    attributes.config = tracepoint;
    attributes.sample_period = 1;
    attributes.wakeup_events = 1;
    attributes.sample_type |= (perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_RAW) as u64;
    if kind == RingKind::Faults && Capture::PERF_REGISTERS != 0 {
        attributes.sample_type |= (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER) as u64;
        attributes.sample_regs_user = Capture::PERF_REGISTERS;
        attributes.sample_stack_user = STACK_BYTES;
    }
    attributes
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn explain_refusal(error: io::Error) -> io::Error {
    let reason = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => {
            "it takes CAP_SYS_ADMIN, or CAP_PERFMON where kernel.perf_event_paranoid is at most 2"
        }
        Some(libc::EMFILE) => "it takes three descriptors for each CPU",
        _ => "the kernel lacks perf events on tracepoints",
    };
    io::Error::new(error.kind(), format!("perf_event_open: {error}: {reason}"))
}
