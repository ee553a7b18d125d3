//! Ties the kernel's OOM kills and hardware errors to launches and ranks.

use firstfault_record::{MachineEvent, MemoryUse, OomKill};

use super::effect::News;
use super::event::Death;
use super::process::Place;
use super::state::State;
use crate::probes::memory::held;
use crate::probes::oom;
use crate::probes::signals::blame_oom_killer;
use crate::sources::kmsg::Kill;

const MOST_MACHINE_EVENTS: usize = 256;

/// Where a thread's process is, or was: the log can be slower than the death.
pub(super) fn place_of(state: &State, tid: u32) -> Option<Place> {
    let pid = state.table.process_of(tid);
    let buried = || {
        state.launches.iter().rev().find_map(|(&launch, own)| {
            let (&tree, _) = own.trees.iter().rev().find(|(_, tree)| tree.has_pid(pid))?;
            Some(Place { launch, tree: Some(tree) })
        })
    };
    state.table.processes.get(&pid).map_or_else(buried, |process| process.place)
}

pub(super) fn on_machine_event(state: &mut State, event: MachineEvent) {
    let named = event.pid.and_then(|pid| place_of(state, pid)).map(|place| place.launch);
    for (&key, launch) in state.launches.iter_mut().filter(|(_, launch)| !launch.has_ended()) {
        // A line that names another job's process is not this user's to read.
        if (named == Some(key) || event.pid.is_none()) && launch.machine_events.len() < MOST_MACHINE_EVENTS {
            launch.machine_events.push(event.clone());
            launch.published.is_stale = true;
        }
    }
    state.announce(News::Machine(event));
}

pub(super) fn on_oom_kill(state: &mut State, at_us: i64, kill: Kill, usage: MemoryUse) -> Option<()> {
    let (pid, place) = (state.table.process_of(kill.pid), place_of(state, kill.pid)?);
    let victim_bytes = state.tree(place).and_then(|tree| tree.rss.last()).unwrap_or(0);
    let kill = oom::logged(
        &state.launches.get(&place.launch)?.memory,
        kill,
        usage,
        victim_bytes,
        state.setup.node.memory_bytes,
    );
    add(state, place, pid, OomKill { at_us, ..kill })
}

pub(super) fn on_oom_counts(
    state: &mut State,
    key: u64,
    death: Death,
    counts: &[Option<u64>],
    usage: &MemoryUse,
) -> Option<()> {
    let launch = state.launches.get_mut(&key)?;
    let kill = oom::counted(&mut launch.memory, counts, usage)?;
    launch.oom_kills.iter().all(|kill| kill.pid != Some(death.pid)).then_some(())?;
    add(
        state,
        Place { launch: key, tree: death.tree },
        death.pid,
        OomKill { at_us: death.at_us, command: death.name, ..kill },
    )
}

fn add(state: &mut State, place: Place, pid: u32, mut kill: OomKill) -> Option<()> {
    let mut sent = None;
    if let Some(process) = state.table.processes.get_mut(&pid) {
        process.received.blame_oom_killer();
        sent = process.received.sender_of(Some(libc::SIGKILL));
    }
    if let Some(tree) = state.tree_mut(place) {
        kill.rank = tree.rank.map(|id| id.rank);
        tree.note_peak(
            Some(held(&kill.victim) + kill.victim.cache_bytes.unwrap_or(0)).filter(|&bytes| bytes > 0),
        );
        for end in tree.ends_mut().filter(|end| end.pid == pid) {
            end.killed_by.iter_mut().for_each(blame_oom_killer);
            sent = end.killed_by.clone();
        }
    }
    (kill.pid, kill.at_us) = (Some(pid), sent.map_or(kill.at_us, |sent| sent.at_us));
    let launch = state.launches.get_mut(&place.launch)?;
    oom::enter(&mut launch.oom_kills, kill);
    launch.published.is_stale = true;
    Some(())
}
