//! Says who sent each signal to a launch's processes, and keeps those that ask a launch to stop.

use std::collections::BTreeSet;
use std::path::Path;

use firstfault_diagnosis::signals::is_crash;
use firstfault_record::{SenderRole, Sent, Stop};
use libc::{SIGABRT, SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};

use super::effect::{Question, Read};
use super::launch::Name;
use super::process::Place;
use super::state::State;
use super::{mappings, sampling};
use crate::identity::{self, launchers};
use crate::probes::coverage::Lapse;
use crate::probes::shm::MOST_FILESYSTEMS;
use crate::probes::signals::{Fault, SI_KERNEL, is_request_to_stop};
use crate::sources::shm::DEV_SHM;
use crate::sources::signals::SignalEvent;

pub(super) fn on_signal(state: &mut State, at_us: i64, event: SignalEvent, sender: Option<(String, u32)>) {
    let pid = state.table.process_of(event.target_tid);
    let place = state.table.place_of(pid);
    if !event.delivered || (place.is_none() && !state.table.pending.contains(&pid)) {
        return;
    }
    let sent = describe_sender(state, at_us, &event, sender, pid);
    place.into_iter().for_each(|place| note_stop(state, pid, place, &sent));
    let Some(process) = state.table.processes.get_mut(&pid) else { return };
    let fault = Fault { at_us, signal: event.signal, code: event.code, capture: event.capture };
    let is_fault = event.code > 0 && is_crash(event.signal);
    if is_fault {
        process.received.add_fault(fault);
    } else if event.signal == SIGABRT && event.sender_pid == pid {
        process.received.add_abort(fault);
    }
    process.received.add(sent);
    if is_fault && !process.received.faults_on_purpose() {
        if let Some(place) = place.filter(|_| event.signal == SIGBUS) {
            measure_filesystems(state, place.launch, pid);
        }
        let reception = state.setup.sources.reception;
        if !reception.follows_mappings || reception.losses.mappings > 0 {
            mappings::read(state, pid);
        }
    }
}

pub(super) fn on_muted(state: &mut State, tid: u32) {
    let place = state.table.place_of(state.table.process_of(tid));
    if let Some(launch) = place.and_then(|place| state.launches.get_mut(&place.launch)) {
        launch.lapses.insert(Lapse::SignalFlood);
    }
}

/// Measures at once, since unlinked segments vanish with the process that has just faulted.
fn measure_filesystems(state: &mut State, key: u64, pid: u32) {
    let Some(launch) = state.launches.get(&key) else { return };
    let mappings = state.table.processes.get(&pid).into_iter().flat_map(|process| process.mappings.iter());
    let shared =
        mappings.filter(|mapping| mapping.shared && mapping.is_file() && !mapping.path.starts_with("/dev/"));
    let beside = |path: &str| Some(format!("{}/segment", Path::new(path).parent()?.to_str()?));
    let others: BTreeSet<String> = shared.filter_map(|mapping| beside(&mapping.path)).collect();
    let files = [format!("{DEV_SHM}/segment")].into_iter().chain(others).take(MOST_FILESYSTEMS).collect();
    let through = launch.shm.has_other_mounts.then(|| sampling::windows_into(launch));
    if through.is_none() {
        state.read(key, Read::Shm { at_fault: true });
    }
    state.ask(key, Question::FilesystemsAtFault { at_us: state.now, through, files });
}

fn describe_sender(
    state: &State,
    at_us: i64,
    event: &SignalEvent,
    sender: Option<(String, u32)>,
    target: u32,
) -> Sent {
    let mut sent = Sent { at_us, signal: event.signal, ..Sent::default() };
    if event.code > 0 {
        let from_terminal = event.code == SI_KERNEL && matches!(event.signal, SIGINT | SIGQUIT | SIGHUP);
        sent.role = if from_terminal { SenderRole::Terminal } else { SenderRole::Kernel };
        return sent;
    }
    let (pid, place) = (event.sender_pid, state.table.place_of(target));
    let ((name, uid), own_place) = (sender.filter(|_| pid != target).unzip(), state.table.place_of(pid));
    let name = name.or_else(|| state.table.name_of(pid).map(str::to_owned));
    let is_named = |test: fn(&str) -> bool| name.as_deref().is_some_and(test);
    let in_rank = own_place.filter(|&place| state.tree(place).is_some_and(|tree| !tree.is_script));
    let is_peer = in_rank.zip(place).is_some_and(|(own, other)| own.launch == other.launch && own != other);
    sent.role = if pid == target {
        SenderRole::Itself
    } else if is_named(identity::is_scheduler_daemon) {
        SenderRole::Scheduler
    } else if is_named(launchers::is_launcher) || is_peer {
        SenderRole::Launcher
    } else if place.is_some() && own_place == place && !is_named(|name| name == "timeout") {
        SenderRole::Itself
    } else {
        SenderRole::Outside
    };
    let owner = place.and_then(|place| state.launches.get(&place.launch));
    let is_owner = owner.is_some_and(|launch| Some(launch.uid) == uid);
    if is_owner || uid.is_none_or(identity::is_system_account) {
        sent.user = match uid {
            Some(0) => Some("root".to_owned()),
            _ if is_owner => owner.and_then(|launch| launch.job.user.clone()),
            other => other.map(|uid| format!("uid {uid}")),
        };
        (sent.pid, sent.command) = (Some(pid), name);
    }
    sent
}

/// Keeps a terminating signal to the launcher's side of a launch.
fn note_stop(state: &mut State, pid: u32, place: Place, sent: &Sent) {
    let warns = sent.role == SenderRole::Scheduler && matches!(sent.signal, SIGUSR1 | SIGUSR2);
    if !(is_request_to_stop(sent.signal) || warns) || sent.role == SenderRole::Itself {
        return;
    }
    // One process can be a script and, after an exec, that script's launcher.
    let heads = state.lineage(place.launch).filter(|(_, launch)| {
        launch.prefix.as_ref().is_some_and(|prefix| prefix.pid == pid)
            || launch.script().is_some_and(|tree| tree.root == pid)
    });
    let (head, target) = (heads.last(), state.table.name_of(pid).unwrap_or_default().to_owned());
    if head.is_none() && !launchers::is_launcher(&target) {
        return;
    }
    // What is done to a script is done to the launches that it is running, and to its job's steps.
    let is_struck = |key: u64| match head {
        Some((head, script)) => {
            let in_job = (script.name == Name::Job || script.is_job_script)
                && state.launches[&key].is_in_job(script.uid, &script.job);
            in_job || state.lineage(key).any(|(above, _)| above == head)
        }
        None => key == place.launch,
    };
    let running = state.launches.iter().filter(|(_, launch)| !launch.has_ended());
    let (struck, head): (Vec<u64>, bool) =
        (running.map(|(&key, _)| key).filter(|&key| is_struck(key)).collect(), head.is_some());
    for key in struck {
        state
            .launches
            .entry(key)
            .and_modify(|launch| launch.add_stop(Stop { target: target.clone(), head, sent: sent.clone() }));
    }
}
