//! Two perf events on one thread, each of which fires once: a sample of its registers and stack,
//! and a hardware breakpoint. Either costs the thread about 40 µs, and neither interrupts a system call.

// perf_event_open has no safe wrapper, and the ring is memory shared with the kernel.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

use crate::unwind::Capture;

/// The part of the stack that is copied at the very moment of the sample.
const STACK_BYTES: u32 = 24 << 10;
const RING_BYTES: usize = 32 << 10;
/// The thread is sampled once it has run for this long.
const PERIOD_NS: u64 = 50_000;

/// Counts whether a thread has reached an address. The code there is not changed.
pub struct Breakpoint(File);

impl Breakpoint {
    /// Fails where the thread's debug registers are taken, or a hypervisor offers none.
    pub fn set(tid: u32, address: u64) -> io::Result<Self> {
        let mut attributes = attributes(perf::PERF_TYPE_BREAKPOINT, 1);
        attributes.bp_type = perf::HW_BREAKPOINT_X;
        attributes.bp_addr = address;
        attributes.bp_len = if cfg!(target_arch = "aarch64") { 4 } else { 8 };
        attributes.set_exclude_kernel(1);
        let event = open(&mut attributes, tid)?;
        arm(&event).map(|()| Self(event))
    }

    /// A count that cannot be read proves nothing, and so stands for a hit.
    pub fn was_hit(&self) -> bool {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count).is_err() || count != [0; 8]
    }
}

/// A sample that has been asked for.
pub struct Sampler {
    /// One page of header, then the data.
    memory: NonNull<c_void>,
    page_bytes: usize,
    length: usize,
    event: File,
}

impl Sampler {
    pub fn start(tid: u32) -> io::Result<Self> {
        let mut attributes = attributes(perf::PERF_TYPE_SOFTWARE, PERIOD_NS);
        attributes.config = perf::PERF_COUNT_SW_CPU_CLOCK.into();
        attributes.sample_type = (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER) as u64;
        attributes.sample_regs_user = Capture::PERF_REGISTERS;
        attributes.sample_stack_user = STACK_BYTES;
        let event = open(&mut attributes, tid)?;
        let page_bytes = procfs::page_size() as usize;
        let length = NonZeroUsize::MIN.saturating_add(page_bytes + RING_BYTES.max(page_bytes) - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let memory = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, &event, 0) }?;
        let sampler = Self { memory, page_bytes, length: length.get(), event };
        arm(&sampler.event).map(|()| sampler)
    }

    /// The sample, once the thread has run.
    pub fn taken(&self) -> Option<Capture> {
        let header = self.memory.as_ptr().cast::<perf::perf_event_mmap_page>();
        // SAFETY: the field is aligned, lives as long as the mapping, and is only used atomically.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*header).data_head) }.load(Ordering::Acquire);
        let written = (head as usize).min(self.length - self.page_bytes) / 8;
        // SAFETY: the tail is never moved, so the kernel does not write again below the head.
        parse(unsafe {
            std::slice::from_raw_parts(self.memory.as_ptr().byte_add(self.page_bytes).cast::<u64>(), written)
        })
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `start`, and no reference into it outlives `taken`.
        let _ = unsafe { munmap(self.memory, self.length) };
    }
}

/// The first sample among the ring's records, as perf_event_open(2) lays them out.
fn parse(mut words: &[u64]) -> Option<Capture> {
    while *words.first()? as u32 != perf::PERF_RECORD_SAMPLE {
        words = words.get((words[0] >> 48).div_ceil(8).max(1) as usize..)?;
    }
    let abi = *words.get(1).filter(|abi| **abi != perf::PERF_SAMPLE_REGS_ABI_NONE as u64)?;
    let (registers, rest) = words[2..].split_at_checked(Capture::PERF_REGISTERS.count_ones() as usize)?;
    let (reserved, rest) = rest.split_first()?;
    let (stack, rest) = rest.split_at_checked(*reserved as usize / 8)?;
    let copied = stack.get(..rest.first().map_or(0, |bytes| *bytes as usize / 8))?;
    Capture::from_perf(registers, abi == perf::PERF_SAMPLE_REGS_ABI_64 as u64, copied.to_vec())
}

fn attributes(kind: u32, period: u64) -> perf::perf_event_attr {
    let size = size_of::<perf::perf_event_attr>() as u32;
    let mut attributes = perf::perf_event_attr { size, type_: kind, ..Default::default() };
    attributes.sample_period = period;
    attributes.set_disabled(1);
    attributes.set_exclude_hv(1);
    attributes
}

fn open(attributes: &mut perf::perf_event_attr, tid: u32) -> io::Result<File> {
    // SAFETY: `attributes` is initialised, and states its own size.
    match unsafe { perf_event_open(attributes, tid as i32, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into()) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}

/// Turns the event on until it has fired once.
fn arm(event: &File) -> io::Result<()> {
    // SAFETY: the request takes no pointer.
    if unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) } < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
