//! Keeps the watcher cheap beside a job that forks without pause.

use crate::clock::{MILLISECOND, SECOND};

const WINDOW_US: i64 = 500 * MILLISECOND;
/// From this many new processes in a window, their events are read in batches.
const BRISK: u32 = 100;
const BATCH_US: i64 = 20 * MILLISECOND;
/// A process that ends within this time was no rank, and the evidence on it was wasted.
const FLEETING_US: i64 = 100 * MILLISECOND;
/// Following a process's mappings and peak costs about 50 µs, so this rate costs 1% of a CPU.
const FLEETING_PER_SECOND: i64 = 200;
/// What the scripts around each CPU's rank may start at once, beyond that rate.
const FLEETING_PER_CPU: i64 = 50;
/// Processes that may be examined at once, in a burst and each second. The rest must first prove
/// to be long-lived.
const EXAMINED_AT_ONCE: i64 = 600;
const EXAMINED_PER_SECOND: i64 = 40;

/// A steady rate, and a burst beyond it.
struct Allowance {
    cost_us: i64,
    burst: i64,
    /// The time by which all that was taken so far is paid for.
    paid_until_us: i64,
}

impl Allowance {
    fn new(per_second: i64, burst: i64) -> Self {
        Self { cost_us: SECOND / per_second, burst, paid_until_us: 0 }
    }

    fn take(&mut self, now: i64) -> bool {
        let paid_until_us = self.paid_until_us.max(now) + self.cost_us;
        let affordable = paid_until_us - now <= self.burst * self.cost_us;
        if affordable {
            self.paid_until_us = paid_until_us;
        }
        affordable
    }
}

/// How fast processes are starting.
pub(crate) struct Pace {
    window_began_us: i64,
    forks: u32,
    forks_before: u32,
    fleeting: Allowance,
    storm_until_us: i64,
    examinations: Allowance,
}

impl Pace {
    pub(crate) fn new(cpus: Option<u32>) -> Self {
        Self {
            window_began_us: 0,
            forks: 0,
            forks_before: 0,
            fleeting: Allowance::new(FLEETING_PER_SECOND, FLEETING_PER_CPU * i64::from(cpus.unwrap_or(1))),
            storm_until_us: 0,
            examinations: Allowance::new(EXAMINED_PER_SECOND, EXAMINED_AT_ONCE),
        }
    }

    pub(crate) fn count_fork(&mut self) {
        self.forks += 1;
    }

    /// Counts the end of a launch's process.
    pub(crate) fn count_end(&mut self, started_us: i64, at_us: i64) {
        if at_us - started_us < FLEETING_US && !self.fleeting.take(at_us) {
            self.storm_until_us = at_us + WINDOW_US;
        }
    }

    /// How long to leave process events waiting, if they come fast.
    pub(crate) fn pause(&mut self, now: i64) -> Option<i64> {
        let elapsed = now - self.window_began_us;
        if elapsed >= WINDOW_US {
            self.forks_before = (i64::from(self.forks) * WINDOW_US / elapsed) as u32;
            (self.window_began_us, self.forks) = (now, 0);
        }
        (self.forks.max(self.forks_before) >= BRISK).then_some(BATCH_US)
    }

    /// When the storm ends, if jobs are starting short-lived processes too fast to follow each in full.
    pub(crate) fn storm_until(&self, now: i64) -> Option<i64> {
        Some(self.storm_until_us).filter(|&until_us| until_us > now)
    }

    /// Whether one more process can be examined at once.
    pub(crate) fn affords_one(&mut self, now: i64) -> bool {
        self.examinations.take(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether there is a storm on 128 CPUs after `count` processes have ended, `gap_us` apart.
    fn storms(count: i64, gap_us: i64, life_us: i64) -> bool {
        let mut pace = Pace::new(Some(128));
        (1..=count).map(|n| SECOND + n * gap_us).for_each(|at_us| pace.count_end(at_us - life_us, at_us));
        let last_us = SECOND + count * gap_us;
        assert_eq!(pace.storm_until(last_us + WINDOW_US), None);
        pace.storm_until(last_us).is_some()
    }

    #[test]
    fn steady_forking_is_a_storm_until_it_stops() {
        assert!(storms(20_000, MILLISECOND, MILLISECOND));
    }

    #[test]
    fn a_teardown_the_ranks_start_up_scripts_and_slow_forking_are_no_storms() {
        assert!(!storms(20_000, 0, 60 * SECOND));
        assert!(!storms(128 * 30, 0, MILLISECOND));
        assert!(!storms(20_000, 10 * MILLISECOND, MILLISECOND));
    }
}
