//! Births, execs and exits.
//!
//! A child belongs to its parent's launch and rank from the moment of the fork. After an exec it is
//! identified anew, since that is when a launcher's child becomes a rank.

use super::deaths::bury;
use super::placement::STEP_QUESTION_US;
use super::process::{Inquiry, Process, Role};
use super::state::{Scope, State};
use crate::clock::MILLISECOND;
use crate::identity::launchers;
use crate::sources::taskstats::ExitStats;

/// A rank's helper is identified only if it lives this long.
const PROBATION_US: i64 = 40 * MILLISECOND;

pub(super) fn on_fork(state: &mut State, at_us: i64, parent: u32, pid: u32) {
    state.pace.count_fork();
    match state.table.processes.get(&pid) {
        // A look at /proc found it before this event was read.
        Some(known) if known.started_us >= at_us => return,
        Some(_) => bury(state, pid),
        None => {}
    }
    let serial = state.next_serial();
    let mut process = Process { serial, parent, started_us: at_us, ..Process::default() };
    let Some(above) = state.table.processes.get(&parent) else {
        if !matches!(state.setup.scope, Scope::Prefix(root) | Scope::Rank(root) if pid != root) {
            state.table.processes.insert(pid, process);
        }
        return;
    };
    (process.mappings, process.root) = (above.mappings.clone(), above.root.clone());
    let (place, is_srun) = (above.place, above.name.as_deref() == Some("srun"));
    if let Role::Daemon { starts, first_task_us } = &above.role {
        process.role =
            if first_task_us.is_some_and(|first_us| first_us < at_us) { Role::Other } else { Role::Started };
        // It has its title by now, and will outlive the child.
        if starts.is_none() {
            state.table.plan_inquiry(parent, 0);
        }
    } else if matches!(above.role, Role::Started) && above.execed_us.is_none() {
        // A daemon forks to detach itself, and the copy that goes on is the daemon now.
        process.role = Role::Started;
        state.table.plan_inquiry(parent, 0);
    }
    state.table.processes.insert(pid, process);
    state.place(pid, place);
    // srun forks once when its step has been granted.
    let launch = place.filter(|_| is_srun).and_then(|place| state.launches.get_mut(&place.launch));
    if let Some(launch) = launch
        .filter(|launch| launch.step.is_none() && launch.script().is_some_and(|tree| tree.root == parent))
    {
        launch.next_step_question = Some((state.now + STEP_QUESTION_US, STEP_QUESTION_US));
    }
}

/// Enters a process that was running before the watch could see it start.
pub(super) fn enter(state: &mut State, pid: u32, parent: u32) {
    if !state.table.processes.contains_key(&pid) {
        on_fork(state, state.now, parent, pid);
    }
}

pub(super) fn on_found(state: &mut State, pid: u32, parent: u32, threads: &[u32]) {
    enter(state, pid, parent);
    state.table.forget_threads(pid);
    threads.iter().for_each(|&tid| state.table.add_thread(pid, tid));
    let process = state.table.processes.get_mut(&pid);
    if let Some(process) =
        process.filter(|process| process.name.is_none() && matches!(process.inquiry, Inquiry::Idle))
    {
        process.execed_us.get_or_insert(process.started_us);
        state.table.plan_inquiry(pid, 0);
    }
}

pub(super) fn on_user(state: &mut State, pid: u32, new: u32) {
    state.table.processes.entry(pid).and_modify(|process| process.new_uid = Some(new));
}

pub(super) fn on_exec(state: &mut State, at_us: i64, pid: u32) {
    // A thread that calls exec takes over its process's id, and its own never has an exit.
    state.table.forget_threads(pid);
    let Some(process) = state.table.processes.get_mut(&pid) else { return };
    if !state.setup.sources.polls() {
        process.mappings = std::mem::take(&mut process.latest_mappings).into();
    }
    (process.execed_us, process.leader_gone, process.end) = (Some(at_us), false, None);
    let is_daemons = matches!(process.role, Role::Started);
    let (parent, place, is_task) = (process.parent, process.place, matches!(process.new_uid, Some(1..)));
    if is_task {
        state.table.note_task(pid);
    }
    let in_rank = place.and_then(|place| state.tree(place)).is_some_and(|tree| tree.rank.is_some());
    let is_launchers = state.table.name_of(parent).is_some_and(launchers::is_launcher);
    let is_urgent = is_daemons || is_task || is_launchers || (!in_rank && state.pace.affords_one(at_us));
    state.table.plan_inquiry(pid, if is_urgent { 0 } else { at_us + PROBATION_US });
}

pub(super) fn on_exit(
    state: &mut State,
    at_us: i64,
    pid: u32,
    tid: u32,
    status: Option<i32>,
    stats: Option<ExitStats>,
) {
    let was_counted = state.table.threads.remove(&tid).is_some();
    // A per-rank prefix knows its own child's end better than the poller.
    let Some(process) = state.table.processes.get_mut(&pid).filter(|_| state.setup.scope != Scope::Rank(pid))
    else {
        return;
    };
    process.threads = process.threads.saturating_sub(u32::from(was_counted));
    process.leader_gone |= tid == pid;
    if let Some(stats) = stats {
        process.peak_rss_bytes = process.peak_rss_bytes.max(Some(stats.peak_rss_bytes));
        process.name = if tid == pid { Some(stats.name) } else { process.name.take() };
    }
    // A thread that returns on its own has status 0, whatever becomes of its process.
    if !process.failed() && (status.is_some_and(|status| status != 0) || tid == pid) {
        process.end = Some((status, at_us));
    }
    // What a daemon has started is still asked, so that its death waits for the daemon's answer.
    let may_be_daemons = matches!(process.role, Role::Started) || process.new_uid.is_some();
    let awaits_daemon = may_be_daemons && matches!(process.inquiry, Inquiry::Due(_));
    if process.is_over() && matches!(process.inquiry, Inquiry::Idle | Inquiry::Due(_)) && !awaits_daemon {
        bury(state, pid);
    }
}

pub(super) fn on_child_ended(state: &mut State, pid: u32, status: i32, peak_rss_bytes: u64) {
    if let Some(process) = state.table.processes.get_mut(&pid) {
        process.end = Some((Some(status), process.end.map_or(state.now, |(_, at_us)| at_us)));
        process.peak_rss_bytes = Some(peak_rss_bytes);
        bury(state, pid);
    }
}
