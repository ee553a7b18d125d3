//! Copies threads' registers and stacks while they go on: a sleeping one's from `/proc`, a running
//! one's by perf. No file of the job is opened.

use std::fs;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::perf::Sampler;
use super::syscall::Syscall;
use super::thread::{State, Thread};
use crate::clock;
use crate::sources::proc;
use crate::unwind::{Architecture, Capture, Mappings, Root};

const MOST_THREADS: usize = 64;
/// Each thread that is being sampled takes a descriptor and 36 KiB of locked memory.
const MOST_AT_ONCE: usize = 256;
const GPU_DEVICES: [&str; 3] = ["/dev/nvidia", "/dev/kfd", "/dev/dri/render"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadSample {
    pub thread: Thread,
    pub state: State,
    /// The error says why there is none.
    pub capture: Result<Capture, String>,
    pub waits_for: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankSample {
    pub pid: u32,
    pub at_us: i64,
    pub mappings: Mappings,
    pub root: Option<Root>,
    /// The main thread first.
    pub threads: Vec<ThreadSample>,
    pub has_more_threads: bool,
}

/// Samples these processes. One that has ended has no threads.
pub fn ranks(pids: &[u32], patience: Duration) -> Vec<RankSample> {
    let tids: Vec<Vec<u32>> = pids.iter().map(|&pid| proc::threads(pid)).collect();
    let first_ones = pids
        .iter()
        .zip(&tids)
        .flat_map(|(&pid, tids)| tids.iter().take(MOST_THREADS).map(move |&tid| Thread { pid, tid }));
    let mut sampled = threads(&first_ones.collect::<Vec<Thread>>(), patience).into_iter().peekable();
    let rank = |(&pid, tids): (&u32, &Vec<u32>)| RankSample {
        pid,
        at_us: clock::wall_us(),
        mappings: Mappings::from_proc(pid).unwrap_or_default(),
        root: Root::of(pid),
        threads: std::iter::from_fn(|| sampled.next_if(|sample| sample.thread.pid == pid)).collect(),
        has_more_threads: tids.len() > MOST_THREADS,
    };
    pids.iter().zip(&tids).map(rank).collect()
}

/// Samples threads, in order, leaving out those that have ended. One that waits for a CPU gets
/// `patience` to find one.
pub fn threads(threads: &[Thread], patience: Duration) -> Vec<ThreadSample> {
    threads.chunks(MOST_AT_ONCE).flat_map(|some| at_once(some, Instant::now() + patience)).collect()
}

fn at_once(threads: &[Thread], deadline: Instant) -> Vec<ThreadSample> {
    let mut samples: Vec<Option<ThreadSample>> = threads.iter().map(|&thread| asleep(thread)).collect();
    let running = (0..threads.len()).filter(|&index| samples[index].is_none());
    let mut pending: Vec<_> = running.map(|index| (index, Sampler::start(threads[index].tid))).collect();
    let mut pause = Duration::from_micros(200);
    while !pending.is_empty() {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(20));
        let is_late = Instant::now() > deadline;
        pending.retain(|(index, sampler)| {
            let thread = threads[*index];
            let running = |capture| ThreadSample { thread, state: State::Running, capture, waits_for: None };
            let taken = sampler.as_ref().ok().and_then(Sampler::taken).map(|mut capture| {
                capture.read_outer_stack(thread.tid);
                running(Ok(capture))
            });
            samples[*index] = match (taken.or_else(|| asleep(thread)), sampler) {
                (Some(sample), _) => Some(sample),
                _ if thread.stat().is_none() => return false,
                (None, Err(error)) => Some(running(Err(format!("perf cannot sample it: {error}")))),
                (None, Ok(_)) => is_late.then(|| running(Err("it got no CPU in time".to_owned()))),
            };
            samples[*index].is_none()
        });
    }
    samples.into_iter().flatten().collect()
}

/// `None` if the thread runs, or woke while it was read: its stack might then show a false frame.
fn asleep(thread: Thread) -> Option<ThreadSample> {
    let (call, switches) = Syscall::of(thread).and_then(|_| {
        let switches = thread.switches()?;
        Some((Syscall::of(thread)?, switches))
    })?;
    let mut capture = Capture {
        architecture: Architecture::NATIVE,
        instruction_pointer: call.instruction_pointer,
        stack_pointer: call.stack_pointer,
        ..Capture::default()
    };
    capture.read_outer_stack(thread.tid);
    if Syscall::of(thread)? != call || thread.switches()? != switches {
        return None;
    }
    let state = thread.state().filter(|state| *state != State::Running)?;
    Some(ThreadSample { thread, state, capture: Ok(capture), waits_for: call.waits_for(thread) })
}

/// Whether the process has a GPU's device open.
pub fn uses_gpu(pid: u32) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.any(|target| GPU_DEVICES.iter().any(|device| target.to_string_lossy().starts_with(device)))
}
