//! Writes down what has been seen of a launch, and how well it could be seen.

use firstfault_record::{
    self as record, Coverage, LaunchKind, Observer, ObserverKind, Rank, Record, Source, SourceKind,
};

use super::effect::{News, Part};
use super::launch::{Launch, Link, Name, Phase};
use super::state::{Scope, State};
use crate::clock::{MILLISECOND, SECOND};
use crate::probes::series;

const BETWEEN_SNAPSHOTS_US: i64 = 400 * MILLISECOND;
/// Points of memory history for a rank that nothing singles out.
const FEW_POINTS: usize = 8;

/// Whether the node would have anything to add if the launch failed elsewhere, or were lost with this node.
pub(super) fn has_a_say(state: &State, key: u64) -> bool {
    state.launches.get(&key).is_some_and(|launch| {
        // While a script's launch runs, that launch speaks for it.
        let is_spoken_for =
            launch.ranks().next().is_none() && state.children(key).any(|(_, child)| !child.has_ended());
        is_watched(state, launch) && !is_spoken_for && (launch.is_prefixs() || !launch.trees.is_empty())
    })
}

pub(super) fn is_watched(state: &State, launch: &Launch) -> bool {
    launch.is_prefixed || state.setup.settings.unprefixed_jobs
}

/// Has the launch's part of its record stored and delivered.
pub(super) fn store(state: &mut State, key: u64) -> Option<Box<Part>> {
    let launch = state.launches.get_mut(&key)?;
    let id = launch.id().to_owned();
    let published = &mut launch.published;
    (published.id, published.is_stale, published.next_us) =
        (Some(id), false, state.now + BETWEEN_SNAPSHOTS_US);
    let part = part(state, key)?;
    state.announce(News::Store(part.clone()));
    Some(part)
}

/// This node's observers of a launch, as of now.
pub(super) fn part(state: &mut State, key: u64) -> Option<Box<Part>> {
    state.launches.get_mut(&key)?.published.count += 1;
    let launch = &state.launches[&key];
    let record = record(state, key, launch);
    Some(Box::new(Part {
        name: name(state, key, launch),
        uid: launch.uid,
        failed: launch.has_failed(),
        record,
    }))
}

/// The name of a launch's part on the disk.
pub(super) fn name(state: &State, key: u64, launch: &Launch) -> String {
    format!("{}.{}.{key}", launch.id(), state.began_us)
}

pub(super) fn record(state: &State, key: u64, launch: &Launch) -> Record {
    let own = observer(state, key, launch);
    // The output is the user's claim, so it does not go under the agent's name.
    let of_output = launch.output.found().map(|output| Observer {
        id: format!("output:{}", own.id),
        kind: ObserverKind::Log,
        snapshot: own.snapshot,
        host: own.host.clone(),
        finished: own.finished,
        output: Some(output),
        ..Observer::default()
    });
    let of_prefix = prefixs_observer(state, launch, own.at_us);
    Record::new(launch.id(), [own].into_iter().chain(of_output).chain(of_prefix))
}

fn observer(state: &State, key: u64, launch: &Launch) -> Observer {
    let (now, setup) = (state.now, &state.setup);
    let kind = match setup.scope {
        Scope::Node => ObserverKind::Agent,
        Scope::Prefix(_) => ObserverKind::Local,
        Scope::Rank(_) => ObserverKind::RankPrefix,
    };
    let mut ranks: Vec<Rank> = launch.ranks().map(|tree| tree.to_rank(now)).collect();
    let largest = ranks.iter().filter_map(|rank| rank.peak_rss_bytes).max();
    let is_lone_task = ranks.len() == 1 && launch.step.as_ref().is_some_and(|step| step.tasks == Some(1));
    for rank in &mut ranks {
        // A task that died before it could be asked has no number, but in a step of one it needs none.
        rank.rank = rank.rank.or(is_lone_task.then_some(0));
        let stands_out = rank.peak_rss_bytes == largest || (rank.failed() && rank.told_to_stop.is_none());
        if !stands_out {
            series::thin(&mut rank.rss, FEW_POINTS);
        }
    }
    let at_us = match launch.phase {
        Phase::Running => now,
        Phase::Settling { since_us } | Phase::Asking { since_us } | Phase::Ended { since_us } => since_us,
    };
    Observer {
        id: format!("{kind}:{}:{}.{}.{key}", setup.host, setup.pid, state.began_us / SECOND),
        kind,
        snapshot: launch.published.count,
        host: Some(setup.host.clone()),
        finished: launch.has_ended(),
        started_us: Some(launch.started_us),
        at_us: Some(at_us),
        clock: state.collector_clock.clone(),
        job: launch.job.clone(),
        launch: describe(launch, now),
        node: Some(setup.node.clone()),
        sources: sources(state, launch),
        ranks,
        script: launch.script().map(|tree| tree.to_rank(now)),
        stops: launch.stops.clone(),
        scheduler_end: launch.scheduler_end.clone(),
        memory: launch.memory.seen.clone(),
        oom_kills: launch.oom_kills.clone(),
        filesystems: launch.shm.filesystems.clone(),
        machine_events: launch.machine_events.clone(),
        warnings: launch.warnings.clone(),
        left_running: launch.left_running.clone(),
        stacks: launch.stacks.clone(),
        ..Observer::default()
    }
}

fn describe(launch: &Launch, now: i64) -> record::Launch {
    let is_script = launch.is_script() && launch.ranks().next().is_none();
    // A prefix gives its command's end itself, and a script's is that of its tree.
    let launcher_end = launch
        .script()
        .and_then(|tree| tree.root_end())
        .filter(|_| !launch.is_prefixs() && launch.name != Name::Job);
    let mut speakers = launch.ranks().chain(launch.script().filter(|_| is_script));
    let step = launch.step.as_ref();
    record::Launch {
        kind: if is_script { LaunchKind::Script } else { LaunchKind::Launcher },
        step: step.map(|step| format!("{}.{}", step.job, step.number)),
        hosts: step.map(|step| step.hosts.clone()).unwrap_or_default(),
        cores: step.and_then(|step| step.cores),
        program: launch
            .fatal_command()
            .and_then(|command| command.application.clone())
            .filter(|_| is_script)
            .or_else(|| speakers.find_map(|tree| tree.application(now)))
            .filter(|name| !name.is_empty()),
        job_outcome: launch.outcome.clone(),
        directory: launch
            .home
            .directory
            .as_ref()
            .filter(|_| launch.prefix.is_none())
            .map(|path| path.to_string_lossy().into_owned()),
        mpi: launch.mpi.clone(),
        world_size: launch.world_size(),
        exit_code: launcher_end.and_then(|end| end.exit_code()),
        signal: launcher_end.and_then(|end| end.signal()),
        ended_us: launcher_end.map(|end| end.at_us),
        ..record::Launch::default()
    }
}

/// The prefix's snapshot, less what it found in the output of the launches below it.
fn prefixs_observer(state: &State, launch: &Launch, at_us: Option<i64>) -> Option<Observer> {
    let prefix = launch.prefix.as_ref()?;
    let mut observer = Observer { clock: state.collector_clock.clone(), ..prefix.observer.clone()? };
    if let Some(output) = observer.output.as_mut().filter(|_| launch.launches.latest.is_some()) {
        // The script's own part of its files has been read apart.
        let reads_files = !launch.output.streams.is_empty();
        output
            .findings
            .retain(|finding| !reads_files && !prefix.assigned.contains(&(finding.stream, finding.offset)));
    }
    // A prefix that was killed cannot close its own account.
    if prefix.link == Link::Gone && launch.has_ended() && !observer.finished {
        (observer.finished, observer.snapshot, observer.at_us) = (true, observer.snapshot + 1, at_us);
    }
    Some(observer)
}

fn sources(state: &State, launch: &Launch) -> Vec<Source> {
    let mut sources = state.setup.sources.since(launch.losses_before);
    let has_cgroup = launch.memory.seen.as_ref().is_some_and(|memory| memory.cgroup.is_some());
    for (kind, had) in
        [(SourceKind::Cgroup, has_cgroup), (SourceKind::SharedMemory, !launch.shm.filesystems.is_empty())]
    {
        let coverage = if had { Coverage::Full } else { Coverage::Missing };
        sources.push(Source { kind, coverage, ..Source::default() });
    }
    for source in sources.iter_mut().filter(|source| source.coverage == Coverage::Full) {
        if let Some(why) = launch.lapses.iter().find_map(|lapse| lapse.explains(&source.kind)) {
            (source.coverage, source.note) = (Coverage::Partial, Some(why.to_owned()));
        }
    }
    sources
}
