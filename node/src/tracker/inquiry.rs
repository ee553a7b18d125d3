//! Has each new program asked who it is, and takes the answers in the order of descent.

use super::effect::Task;
use super::process::Inquiry;
use super::state::State;
use super::{deaths, placement};
use crate::clock::SECOND;
use crate::identity::Identity;

/// How long a death, or a child's identity, waits for an answer that may never come.
const PATIENCE_US: i64 = SECOND;
/// Lanes for processes that belong to no launch yet lie above those of launches.
const STRANGERS: u64 = 1 << 48;

/// Moves each inquiry on, and returns when the next is due.
pub(super) fn advance_all(state: &mut State) -> i64 {
    loop {
        let (mut wake_us, mut freed_one) = (i64::MAX, false);
        for pid in state.table.pending.clone() {
            let Some(process) = state.table.processes.get(&pid) else { continue };
            let due_us = match process.inquiry {
                Inquiry::Due(at_us) => at_us,
                Inquiry::Asked { at_us, .. } if process.is_over() => at_us + PATIENCE_US,
                Inquiry::Answered { at_us, .. } if state.table.pending.contains(&process.parent) => {
                    at_us + PATIENCE_US
                }
                Inquiry::Answered { .. } => 0,
                Inquiry::Asked { .. } | Inquiry::Idle => continue,
            };
            if due_us > state.now {
                wake_us = wake_us.min(due_us);
            } else {
                advance(state, pid);
                freed_one = true;
            }
        }
        if !freed_one {
            return wake_us;
        }
    }
}

/// Asks, or acts on the answer.
fn advance(state: &mut State, pid: u32) {
    let Some(process) = state.table.processes.get_mut(&pid) else { return };
    let (again, identity) = match std::mem::take(&mut process.inquiry) {
        Inquiry::Due(_) => {
            process.inquiry = Inquiry::Asked { at_us: state.now, again: false };
            let lane = process.place.map_or(STRANGERS + u64::from(process.parent), |place| place.launch);
            let serial = process.serial;
            return state.task(lane, Task::Identify { pid, serial });
        }
        Inquiry::Answered { again, identity, .. } => (again, identity),
        Inquiry::Asked { .. } | Inquiry::Idle => (false, None),
    };
    let is_over = process.is_over();
    if again && !is_over {
        process.inquiry = Inquiry::Due(0);
    } else {
        state.table.pending.remove(&pid);
    }
    if let Some(identity) = identity {
        placement::join(state, pid, *identity);
    }
    if is_over {
        deaths::bury(state, pid);
    }
}

pub(super) fn on_answer(state: &mut State, pid: u32, serial: u64, identity: Option<Box<Identity>>) {
    if let Some(process) = state.table.processes.get_mut(&pid).filter(|process| process.serial == serial)
        && let Inquiry::Asked { again, .. } = process.inquiry
    {
        process.inquiry = Inquiry::Answered { at_us: state.now, again, identity };
    }
}
