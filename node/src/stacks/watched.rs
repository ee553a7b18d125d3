//! One rank under watch: what it was like when the quiet began, and whether it still is.

use std::time::Duration;

use firstfault_record::Activity;

use super::locate::Location;
use super::perf::Breakpoint;
use super::sample::{self, RankSample};
use super::thread::{Stat, State, Thread};
use super::traffic;
use crate::unwind::read_words;

/// What a waiting thread may read and write without that being traffic: MPI polls descriptors.
const WAITING_NOISE_BYTES: u64 = 4 << 10;
/// The same for a whole process, whose libraries have threads that keep connections alive.
const PROCESS_NOISE_BYTES: u64 = 64 << 10;
/// A waiting rank whose memory grows by this much is receiving.
const GROWTH_BYTES: u64 = 4 << 20;
/// A running rank must have had a CPU for one part in this many of `hang_after`.
const FAIR_SHARE: i64 = 20;
/// A waiting rank that yields its CPU gets little time, but this many turns show that it keeps looking.
const FAIR_TURNS: u64 = 100;
/// How much of the caller's frame is compared where there is no breakpoint.
const CALLER_WORDS: usize = 32;

pub struct Watched {
    thread: Thread,
    stat: Stat,
    is_halted: bool,
    switches: u64,
    thread_bytes: u64,
    process_bytes: u64,
    pub wait: Option<Wait>,
}

/// An MPI call that has not been seen to return.
pub struct Wait {
    pub return_address: u64,
    breakpoint: Option<Breakpoint>,
    /// Where the return address is on the stack, and the words from there up.
    caller: Option<(u64, Vec<u64>)>,
}

impl Watched {
    /// `None` if the thread has ended.
    pub fn new(thread: Thread) -> Option<Self> {
        let stat = thread.stat()?;
        Some(Self {
            thread,
            stat,
            is_halted: stat.state.is_halted(),
            switches: thread.switches()?,
            thread_bytes: traffic::thread_bytes(thread),
            process_bytes: traffic::process_bytes(thread.pid),
            wait: None,
        })
    }

    /// Watches the thread that speaks for a rank, with a breakpoint if it waits in MPI.
    pub fn at(sample: &RankSample, location: &Location) -> Option<Self> {
        let thread = sample.threads.get(location.thread)?.thread;
        // The address comes from the user's process, and must not lead a breakpoint anywhere else.
        let is_code = |address: &u64| sample.mappings.find(*address).is_some_and(|found| found.executable);
        let wait = location.return_address.filter(is_code).map(|return_address| Wait {
            return_address,
            breakpoint: location.saved_at.and_then(|_| Breakpoint::set(thread.tid, return_address).ok()),
            caller: location.saved_at.map(|slot| (slot, read_words(thread.tid, slot, CALLER_WORDS))),
        });
        Some(Self { wait, ..Self::new(thread)? })
    }

    /// Whether these waiters are all still in their calls. One may have returned between its sample
    /// and its breakpoint, which would then never be hit.
    pub fn are_in_place(waiters: &[&Self], patience: Duration) -> bool {
        let threads: Vec<Thread> = waiters.iter().map(|waiter| waiter.thread).collect();
        let samples = sample::threads(&threads, patience);
        samples.len() == waiters.len()
            && waiters.iter().zip(samples).all(|(waiter, sample)| match &waiter.wait {
                Some(Wait { return_address, caller: Some((slot, _)), .. }) => {
                    // The upper bits may hold a signature.
                    let saved = sample.capture.ok().and_then(|capture| capture.stack_word(*slot));
                    saved.is_some_and(|saved| saved << 16 == return_address << 16)
                }
                _ => true,
            })
    }

    pub fn thread(&self) -> Thread {
        self.thread
    }

    pub fn has_returned(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| match (&wait.breakpoint, &wait.caller) {
            (Some(breakpoint), _) => breakpoint.was_hit(),
            (None, Some((slot, words))) => read_words(self.thread.tid, *slot, CALLER_WORDS) != *words,
            (None, None) => false,
        })
    }

    /// Whether it has moved data, ended, or been stopped or continued.
    pub fn has_changed(&self) -> bool {
        let Some(stat) = self.thread.stat() else { return true };
        let is_waiting = self.wait.is_some();
        let noise = if is_waiting { WAITING_NOISE_BYTES } else { 0 };
        stat.state.is_halted() != self.is_halted
            || stat.major_faults != self.stat.major_faults
            || traffic::thread_bytes(self.thread).abs_diff(self.thread_bytes) > noise
            || traffic::process_bytes(self.thread.pid).abs_diff(self.process_bytes) > PROCESS_NOISE_BYTES
            || is_waiting && stat.rss_bytes > self.stat.rss_bytes + GROWTH_BYTES
            || is_waiting && stat.state != State::Running && self.thread.state() == Some(State::Frozen)
    }

    /// Whether it wants a CPU and has hardly had one.
    pub fn is_starved(&self, hang_after_us: i64) -> bool {
        let has_had_turns = || self.thread.switches().is_some_and(|now| now - self.switches >= FAIR_TURNS);
        self.thread.stat().is_some_and(|stat| {
            stat.state == State::Running
                && stat.cpu_us - self.stat.cpu_us < hang_after_us / FAIR_SHARE
                && !(self.wait.is_some() && has_had_turns())
        })
    }

    /// Whether it cannot have left the place where it is doing `activity`.
    pub fn is_proven(&self, activity: &Activity) -> bool {
        let has_breakpoint = self.wait.as_ref().is_some_and(|wait| wait.breakpoint.is_some());
        let has_slept = || self.stat.state != State::Running && self.thread.switches() == Some(self.switches);
        match activity {
            Activity::Waiting if has_breakpoint => !self.has_returned(),
            Activity::Waiting | Activity::Blocked | Activity::Stopped => has_slept(),
            _ => false,
        }
    }
}
