//! What `/proc` says of one thread. Any of these reads can hang.

use std::fs;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// On a CPU, or waiting for one.
    Running,
    Asleep,
    /// State D: usually waiting for a disk or a file server.
    Uninterruptible,
    Stopped,
    /// Stopped by a debugger.
    Traced,
    /// Its cgroup is frozen, as some schedulers suspend a job.
    Frozen,
}

/// From a thread's `stat`.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    /// Never `Frozen`, which looks like sleep here.
    pub state: State,
    pub major_faults: u64,
    pub cpu_us: i64,
    /// The whole process's.
    pub rss_bytes: u64,
}

impl State {
    pub fn is_halted(self) -> bool {
        matches!(self, Self::Stopped | Self::Traced | Self::Frozen)
    }
}

impl Thread {
    pub fn main(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    pub fn read(self, file: &str) -> Option<String> {
        // A thread's name need not be UTF-8.
        let bytes = fs::read(format!("/proc/{}/task/{}/{file}", self.pid, self.tid)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// `None` once it has ended.
    pub fn stat(self) -> Option<Stat> {
        let text = self.read("stat")?;
        // These begin with the third field of proc_pid_stat(5).
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let state = match *fields.first()? {
            "R" => State::Running,
            "S" => State::Asleep,
            "D" | "I" => State::Uninterruptible,
            "T" => State::Stopped,
            "t" => State::Traced,
            _ => return None,
        };
        let cpu_us = ((number(14)? + number(15)?) * (1_000_000 / procfs::ticks_per_second())) as i64;
        Some(Stat { state, major_faults: number(12)?, cpu_us, rss_bytes: number(24)? * procfs::page_size() })
    }

    pub fn state(self) -> Option<State> {
        let state = self.stat()?.state;
        let sleeps = matches!(state, State::Asleep | State::Uninterruptible);
        Some(if sleeps && self.is_frozen() { State::Frozen } else { state })
    }

    /// How often it has left a CPU. A sleeping thread with the same count has not woken.
    pub fn switches(self) -> Option<u64> {
        let text = self.read("status")?;
        let counts = text.lines().filter_map(|line| line.split_once("voluntary_ctxt_switches:"));
        counts.map(|(_, count)| count.trim().parse::<u64>().ok()).sum()
    }

    fn is_frozen(self) -> bool {
        let cgroups = self.read("cgroup").unwrap_or_default();
        let says = |file: String, word: &str| fs::read_to_string(file).is_ok_and(|text| text.contains(word));
        cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).any(|line| match line {
            ("freezer", path) => says(format!("/sys/fs/cgroup/freezer{path}/freezer.state"), "FR"),
            ("", path) => ["", "/unified"]
                .iter()
                .any(|mount| says(format!("/sys/fs/cgroup{mount}{path}/cgroup.events"), "frozen 1")),
            _ => false,
        })
    }
}
