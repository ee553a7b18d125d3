//! Whether one launch is making progress on this node. No I/O and no clock.
//!
//! A healthy job must cost next to nothing, so the effort rises in steps:
//!
//! 1. While it moves, one breakpoint on one rank says so at each look.
//! 2. When that is not hit, one rank is *scouted*: if it is in an MPI call, its return is watched.
//! 3. When that call has not returned by the next look, every rank is *surveyed* in the same way.
//! 4. When none has returned for `hang_after`, the stall is *confirmed* with named stacks.

use crate::clock::{MILLISECOND, SECOND};

/// A hang can begin four looks before its time starts to count, and must be told within 30 s.
const LONGEST_LOOK_US: i64 = 7 * SECOND;
const SHORTEST_LOOK_US: i64 = 250 * MILLISECOND;
/// The end of a stall is timed this closely, to tell a job that went on from one that was torn down.
const STALLED_LOOK_US: i64 = SECOND;

/// What a look at the watched ranks found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// A call returned, data moved, or a rank was stopped, continued or ended.
    Moved,
    /// A scouted rank has stayed in its call since the last look.
    NewWaiter,
    /// Nothing has changed, but some rank has had too little CPU time to get anywhere.
    Starved,
    Still {
        has_waiters: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Rest,
    Scout,
    /// Follow with [`Progress::restart`].
    Survey,
    /// Follow with [`Progress::confirm`], or with [`Progress::restart`] if the ranks are elsewhere now.
    Confirm,
    /// A confirmed stall is over.
    Withdraw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Moving,
    Quiet { since_us: i64 },
    Stalled { since_us: i64 },
}

#[derive(Debug)]
pub struct Progress {
    hang_after_us: i64,
    phase: Phase,
    /// Another node has stalled. Ranks that only compute or sleep are then worth a report too.
    involved: bool,
    next_scout_us: i64,
}

impl Progress {
    pub fn new(hang_after_us: i64) -> Self {
        Self { hang_after_us, phase: Phase::Moving, involved: false, next_scout_us: 0 }
    }

    pub fn look(&mut self, sight: Sight, now: i64) -> Action {
        match (sight, self.phase) {
            (Sight::Moved | Sight::NewWaiter, Phase::Stalled { .. }) => {
                self.phase = Phase::Moving;
                Action::Withdraw
            }
            (Sight::Moved, _) => {
                self.phase = Phase::Moving;
                Action::Rest
            }
            (Sight::NewWaiter, _) => Action::Survey,
            (_, Phase::Moving) => {
                self.restart(now);
                self.scout(now)
            }
            (Sight::Still { has_waiters }, Phase::Quiet { since_us })
                if now - since_us >= self.hang_after_us && (has_waiters || self.involved) =>
            {
                Action::Confirm
            }
            (_, Phase::Stalled { .. }) if now < self.next_scout_us => Action::Rest,
            _ => self.scout(now),
        }
    }

    fn scout(&mut self, now: i64) -> Action {
        self.next_scout_us = now + self.interval_us();
        Action::Scout
    }

    /// The quiet counts from `now`, when the last breakpoint was set.
    pub fn restart(&mut self, now: i64) {
        self.phase = Phase::Quiet { since_us: now };
    }

    pub fn confirm(&mut self) {
        if let Phase::Quiet { since_us } = self.phase {
            self.phase = Phase::Stalled { since_us };
        }
    }

    pub fn involve(&mut self) {
        self.involved = true;
    }

    pub fn hang_after_us(&self) -> i64 {
        self.hang_after_us
    }

    pub fn quiet_since_us(&self) -> Option<i64> {
        match self.phase {
            Phase::Moving => None,
            Phase::Quiet { since_us } | Phase::Stalled { since_us } => Some(since_us),
        }
    }

    pub fn is_stalled(&self) -> bool {
        matches!(self.phase, Phase::Stalled { .. })
    }

    pub fn interval_us(&self) -> i64 {
        (self.hang_after_us / 8).clamp(SHORTEST_LOOK_US, LONGEST_LOOK_US)
    }

    pub fn next_look_us(&self, now: i64) -> i64 {
        let next = now + self.interval_us();
        match self.phase {
            Phase::Quiet { since_us } if since_us + self.hang_after_us > now => {
                next.min(since_us + self.hang_after_us)
            }
            Phase::Stalled { .. } => next.min(now + STALLED_LOOK_US),
            _ => next,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HANG_AFTER: i64 = 600 * SECOND;
    const WAITING: Sight = Sight::Still { has_waiters: true };
    const NO_WAITERS: Sight = Sight::Still { has_waiters: false };

    /// Looks on schedule from `now` for an hour. Gives the time of the first look that confirms.
    fn confirmed_at(progress: &mut Progress, mut now: i64, sight: Sight) -> Option<i64> {
        let end = now + 3600 * SECOND;
        while now < end {
            now = progress.next_look_us(now);
            if progress.look(sight, now) == Action::Confirm {
                progress.confirm();
                return Some(now);
            }
        }
        None
    }

    fn surveyed_at(now: i64) -> Progress {
        let mut progress = Progress::new(HANG_AFTER);
        progress.restart(now);
        progress
    }

    #[test]
    fn a_hang_is_confirmed_within_30_s_of_hang_after_even_if_the_first_scout_misses() {
        let (mut progress, mut now) = (Progress::new(HANG_AFTER), 0);
        let sights = [Sight::Moved, NO_WAITERS, NO_WAITERS, Sight::NewWaiter];
        let actions = sights.map(|sight| {
            now = progress.next_look_us(now);
            progress.look(sight, now)
        });
        assert_eq!(actions, [Action::Rest, Action::Scout, Action::Scout, Action::Survey]);
        progress.restart(now);
        assert_eq!(confirmed_at(&mut progress, now, WAITING), Some(now + HANG_AFTER));
        assert!(now < 30 * SECOND);
    }

    #[test]
    fn any_movement_starts_the_time_again() {
        let mut progress = surveyed_at(0);
        assert_eq!(progress.look(Sight::Moved, HANG_AFTER), Action::Rest);
        assert!(confirmed_at(&mut progress, HANG_AFTER, WAITING).unwrap() >= 2 * HANG_AFTER);
    }

    #[test]
    fn starved_ranks_are_not_hung() {
        assert_eq!(confirmed_at(&mut surveyed_at(0), 0, Sight::Starved), None);
    }

    #[test]
    fn a_node_that_only_computes_speaks_only_once_another_has_stalled() {
        let mut progress = surveyed_at(0);
        assert_eq!(confirmed_at(&mut progress, 0, NO_WAITERS), None);
        progress.involve();
        assert_eq!(progress.look(NO_WAITERS, 3700 * SECOND), Action::Confirm);
    }

    #[test]
    fn a_stall_is_withdrawn_once() {
        for sight in [Sight::Moved, Sight::NewWaiter] {
            let mut progress = surveyed_at(0);
            let now = confirmed_at(&mut progress, 0, WAITING).unwrap();
            assert_eq!(progress.look(sight, now + 1), Action::Withdraw);
            assert_eq!((progress.look(Sight::Moved, now + 2), progress.is_stalled()), (Action::Rest, false));
        }
    }
}
