//! Asks a process who it is, on another thread, and takes the answers in the order of descent.

use super::Watcher;
use crate::clock::SECOND;
use crate::identity::{self, Identity};

/// How long a death, or a child's identity, waits for an answer that may never come.
const PATIENCE_US: i64 = SECOND;
/// Lanes for processes that belong to no launch yet lie above those of launches.
const STRANGERS: u64 = 1 << 48;

#[derive(Default)]
pub(super) enum Inquiry {
    #[default]
    Idle,
    Due(i64),
    /// `again` after a further exec.
    Asked {
        at_us: i64,
        again: bool,
    },
    /// A child's answer waits for its parent's, which decides whether it starts a tree.
    Answered {
        at_us: i64,
        again: bool,
        identity: Option<Box<Identity>>,
    },
}

impl Watcher {
    /// Moves each inquiry on, and returns when the next is due.
    pub(super) fn inquire(&mut self, now: i64) -> i64 {
        let mut wake_us = i64::MAX;
        for pid in self.table.pending.clone() {
            let Some(process) = self.table.processes.get(&pid) else { continue };
            let due_us = match process.inquiry {
                Inquiry::Due(at_us) => at_us,
                Inquiry::Asked { at_us, .. } if process.is_over() => at_us + PATIENCE_US,
                Inquiry::Answered { at_us, .. } if self.table.is_pending(process.parent) => {
                    at_us + PATIENCE_US
                }
                Inquiry::Answered { .. } => 0,
                Inquiry::Asked { .. } | Inquiry::Idle => continue,
            };
            if due_us > now {
                wake_us = wake_us.min(due_us);
            } else if self.advance(pid, now) {
                wake_us = now;
            }
        }
        wake_us
    }

    /// Asks, or acts on the answer. True if that may have freed another inquiry.
    fn advance(&mut self, pid: u32, now: i64) -> bool {
        let Some(process) = self.table.processes.get_mut(&pid) else { return false };
        let (again, identity) = match std::mem::take(&mut process.inquiry) {
            Inquiry::Due(_) => {
                process.inquiry = Inquiry::Asked { at_us: now, again: false };
                let lane = process.place.map_or(STRANGERS + u64::from(process.parent), |place| place.launch);
                let (serial, site) = (process.serial, self.site.clone());
                let ask = move || identity::identify(pid, &site, None);
                self.errand(lane, ask, move |watcher, identity| watcher.on_answer(pid, serial, identity));
                return false;
            }
            Inquiry::Answered { again, identity, .. } => (again, identity),
            Inquiry::Asked { .. } | Inquiry::Idle => (false, None),
        };
        let over = process.is_over();
        if again && !over {
            process.inquiry = Inquiry::Due(0);
        } else {
            self.table.pending.remove(&pid);
        }
        if let Some(identity) = identity {
            self.join(pid, *identity);
        }
        if over {
            self.bury(pid);
        }
        true
    }

    fn on_answer(&mut self, pid: u32, serial: u64, identity: Option<Identity>) {
        let at_us = self.clock.now();
        if let Some(process) = self.table.processes.get_mut(&pid).filter(|process| process.serial == serial)
            && let Inquiry::Asked { again, .. } = process.inquiry
        {
            process.inquiry = Inquiry::Answered { at_us, again, identity: identity.map(Box::new) };
        }
    }
}
