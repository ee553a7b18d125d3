//! The tracker: turns events into effects, with no I/O and no clock.
//!
//! It follows processes ([`processes`]), puts each into its launch ([`placement`], [`naming`]), decides
//! when a launch has failed ([`failure`]) and what its script made of that ([`scripts`]), and takes it
//! through its phases ([`lifecycle`]) to a record ([`publishing`]). The `watcher` feeds it.

mod deaths;
mod effect;
mod event;
mod failure;
mod finalize;
mod inquiry;
mod kernel_log;
mod launch;
mod lifecycle;
mod mappings;
mod naming;
mod open_files;
mod pace;
mod placement;
mod prefixes;
mod process;
mod processes;
mod publishing;
mod questions;
mod sampling;
mod scripts;
mod signals;
mod stacks;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod unwinding;

use firstfault_record::{Clock, Record, Scheduler, Source};

pub use self::effect::{Effect, News, Notice, Part, Question, Read, Task, Wait};
pub use self::event::{Answer, Death, Event, FromPrefix, ProcessSize, Reading};
use self::pace::Pace;
pub use self::stacks::Running;
use self::state::State;
pub use self::state::{Scope, Setup};
use crate::probes::coverage::Losses;
use crate::sources::cgroup::Cgroup;

pub struct Tracker(State);

/// What a heartbeat says of the node's launches.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// Running and lately ended launches that are not known to have failed.
    pub launches: Vec<String>,
    /// Those of them that have ended.
    pub ended: Vec<String>,
    /// Those whose prefix runs here, and has not been told of another node's warning.
    pub unwarned: Vec<String>,
    pub jobs_seen: u64,
    pub scheduler: Option<Scheduler>,
}

impl Tracker {
    pub fn new(setup: Setup, now: i64) -> Self {
        Self(State::new(setup, now))
    }

    pub fn handle(&mut self, event: Event, now: i64) -> Vec<Effect> {
        let state = &mut self.0;
        state.now = now;
        match event {
            Event::Tick => tick(state),
            Event::Fork { at_us, parent, pid } => processes::on_fork(state, at_us, parent, pid),
            Event::Thread { pid, tid } => state.table.add_thread(pid, tid),
            Event::Exec { at_us, pid } => processes::on_exec(state, at_us, pid),
            Event::User { pid, uid } => processes::on_user(state, pid, uid),
            Event::Exit { at_us, pid, tid, status, stats } => {
                processes::on_exit(state, at_us, pid, tid, status, stats)
            }
            Event::Found { pid, parent, threads } => processes::on_found(state, pid, parent, &threads),
            Event::Gone { pid } => deaths::bury(state, pid),
            Event::Signal { at_us, signal, sender } => signals::on_signal(state, at_us, *signal, sender),
            Event::Muted { tid } => signals::on_muted(state, tid),
            Event::Mapping { pid, mapping } => mappings::on_mapping(state, pid, *mapping),
            Event::OomKill { at_us, kill, usage } => {
                _ = kernel_log::on_oom_kill(state, at_us, *kill, usage.unwrap_or_default())
            }
            Event::Machine(event) => kernel_log::on_machine_event(state, event),
            Event::Reception(reception) => {
                let before = std::mem::replace(&mut state.setup.sources.reception, reception);
                if reception.follows_mappings && !before.follows_mappings {
                    mappings::catch_up(state);
                }
            }
            Event::Identified { pid, serial, identity } => inquiry::on_answer(state, pid, serial, identity),
            Event::Mappings { pid, serial, mappings, root } => {
                mappings::on_read(state, pid, serial, mappings, root)
            }
            Event::UserName { uid, name } => naming::on_user_name(state, uid, name),
            Event::Answer { launch, answer } => questions::on_answer(state, launch, answer),
            Event::Reading { launch, reading } => on_reading(state, launch, reading),
            Event::PrefixAttached { prefix, pid, identity } => {
                prefixes::attach(state, prefix, pid, &identity)
            }
            Event::Prefix { prefix, message } => prefixes::on_message(state, prefix, message),
            Event::ChildStarted { pid, identity } => {
                processes::enter(state, pid, 0);
                placement::join(state, pid, *identity);
            }
            Event::ChildEnded { pid, status, peak_rss_bytes } => {
                processes::on_child_ended(state, pid, status, peak_rss_bytes);
                state.launches.values_mut().for_each(|launch| launch.closed_us = Some(now));
            }
            Event::Stacks { launch, stacks, sent_us } => stacks::on_stacks(state, launch, *stacks, sent_us),
            Event::OutputWanted { launch } => questions::ask_for_output(state, launch),
            Event::FailedElsewhere(id) => failure::on_failed_elsewhere(state, &id),
            Event::WarnedElsewhere(id, warning) => prefixes::on_warned_elsewhere(state, &id, warning),
            Event::CollectorClock { offset_us, error_us } => {
                state.collector_clock = Some(Clock { offset_us, error_us })
            }
            Event::ClockStepped(step_us) => {
                (state.began_us, state.pace) = (state.began_us + step_us, Pace::new(state.setup.node.cpus));
                state.collector_clock.iter_mut().for_each(|clock| clock.offset_us += step_us);
            }
            Event::Settings(settings) => state.setup.settings = settings.agent,
            Event::Stopping => {
                let failed: Vec<u64> = state
                    .launches
                    .iter()
                    .filter(|(_, launch)| launch.has_failed() && !launch.has_ended())
                    .map(|(&key, _)| key)
                    .collect();
                failed.into_iter().for_each(|key| drop(publishing::store(state, key)));
            }
        }
        std::mem::take(&mut state.effects)
    }

    pub fn overview(&self) -> Overview {
        let state = &self.0;
        let mut overview = Overview {
            jobs_seen: state.jobs_seen,
            scheduler: state.scheduler.clone(),
            ..Overview::default()
        };
        // Where no launcher tells one run from the next, later runs must not be added to a failed one's record.
        let is_news = |id: &str| state.closed_ids.iter().all(|closed| closed != id);
        let sound = state
            .launches
            .iter()
            .filter(|&(&key, launch)| !launch.has_failed() && publishing::has_a_say(state, key));
        for (&key, launch) in sound.filter(|(_, launch)| {
            !matches!(launch.name, launch::Name::Unnamed | launch::Name::Job) || is_news(launch.id())
        }) {
            let id = launch.id().to_owned();
            overview.unwarned.extend(
                (!launch.is_warned && !launch.has_ended() && state.prefix_over(key).is_some())
                    .then(|| id.clone()),
            );
            if launch.has_ended() { &mut overview.ended } else { &mut overview.launches }.push(id);
        }
        overview.ended.extend(lifecycle::kept_ids(state, state.now).map(str::to_owned));
        overview.ended.retain(|id| !overview.launches.contains(id));
        overview.launches.extend(overview.ended.iter().cloned());
        for ids in [&mut overview.launches, &mut overview.ended] {
            ids.sort();
            ids.dedup();
        }
        overview
    }

    /// The launches that this node can be asked about.
    pub fn running(&self) -> Vec<Running> {
        let keys = self.0.launches.keys().filter(|&&key| publishing::has_a_say(&self.0, key));
        keys.filter_map(|&key| stacks::describe(&self.0, key)).collect()
    }

    /// `None` once it has ended.
    pub fn running_launch(&self, key: u64) -> Option<Running> {
        stacks::describe(&self.0, key)
    }

    /// This node's part of a launch's record as it stands, with no verdict yet.
    pub fn so_far(&self, key: u64) -> Option<Record> {
        Some(publishing::record(&self.0, key, self.0.launches.get(&key)?))
    }

    pub fn sources(&self) -> Vec<Source> {
        self.0.setup.sources.since(Losses::default())
    }

    /// Whether nothing is in flight, so that the clock may be stepped.
    pub fn is_idle(&self) -> bool {
        self.0.launches.is_empty() && self.0.table.pending.is_empty()
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.0.table.processes.keys().copied()
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.0.table.processes.contains_key(&pid)
    }

    /// Whether a thread belongs to a launch.
    pub fn follows(&self, tid: u32) -> bool {
        self.0.table.place_of(self.0.table.process_of(tid)).is_some()
    }

    /// Whether a thread belongs to a launch, or may turn out to.
    pub fn may_follow(&self, tid: u32) -> bool {
        self.follows(tid) || self.0.table.pending.contains(&self.0.table.process_of(tid))
    }

    /// The cgroup that is measured for a thread's launch.
    pub fn cgroup_of(&self, tid: u32) -> Option<&Cgroup> {
        self.0.launches.get(&kernel_log::place_of(&self.0, tid)?.launch)?.memory.measured.as_ref()
    }
}

fn tick(state: &mut State) {
    let (now, mut until_us) = (state.now, inquiry::advance_all(state));
    // A launch that moves on can free its script, so all are reviewed until none does.
    loop {
        let phases = |state: &State| {
            state.launches.iter().map(|(&key, launch)| (key, launch.phase)).collect::<Vec<_>>()
        };
        let before = phases(state);
        let next_us =
            before.iter().rev().map(|&(key, _)| lifecycle::review(state, key)).min().unwrap_or(i64::MAX);
        if before == phases(state) {
            until_us = until_us.min(next_us);
            break;
        }
    }
    let (storm_until_us, pause_us) = (state.pace.storm_until(now), state.pace.pause(now));
    let wants_peaks = state.launches.values().any(|launch| !launch.has_ended()) && storm_until_us.is_none();
    let until_us =
        storm_until_us.into_iter().chain(pause_us.map(|pause_us| now + pause_us)).fold(until_us, i64::min);
    let wants_mappings = wants_peaks && state.setup.settings.crash_sites;
    state.effects.push(Effect::Wait(Wait {
        until_us,
        batches: pause_us.is_some(),
        wants_peaks,
        wants_mappings,
    }));
}

fn on_reading(state: &mut State, key: u64, reading: Reading) {
    let Some(launch) = state.launches.get_mut(&key) else { return };
    match reading {
        Reading::Usage { cgroup, node_available_bytes } => {
            sampling::on_usage(state, key, cgroup, node_available_bytes)
        }
        Reading::Processes { sizes, cgroup, node_available_bytes } => {
            sampling::on_processes(state, key, sizes, cgroup, node_available_bytes)
        }
        Reading::Shm { fill, at_fault } => sampling::on_shm(launch, state.now, fill, at_fault),
        Reading::OomKills { death, counts, usage } => {
            _ = kernel_log::on_oom_counts(state, key, *death, &counts, &usage)
        }
        Reading::Positions(positions) => launch.output.end_at(&positions),
        Reading::Logs(logs) => open_files::on_logs(launch, logs),
        Reading::OpenedFiles(files) => launch.output.add_opened(files),
    }
}
