//! Finds or makes the launch that goes by a name, and gives it the id that other nodes will give it.

use firstfault_record::{Job, Scheduler};

use super::effect::{News, Task};
use super::launch::{Launch, Name, Phase};
use super::process::Place;
use super::state::{Scope, State};
use crate::identity::{Identity, Step};
use crate::probes::coverage::Lapse;
use crate::record_id;

const MOST_LAUNCHES_PER_USER: usize = 1024;

/// The id that `name` has within the job or below the prefix of `identity`.
fn shared_id(name: &Name, identity: &Identity) -> Option<String> {
    let (uid, membership) = (identity.uid, &identity.membership);
    let job = &membership.job;
    match (name, &identity.tag) {
        (Name::Step(_), _) => step_id(uid, membership.step.as_ref()?),
        (Name::Prefix(tag), _) | (Name::Unnamed, Some(tag)) => Some(record_id::of_tag(uid, &tag.text)),
        // A rank that `ssh` started has the tag, and perhaps nothing of the job.
        (Name::Run(run), Some(tag)) => Some(record_id::within_tag(uid, &tag.text, run)),
        (Name::Run(run), None) => record_id::within_job(uid, job, run),
        (Name::Job | Name::Unnamed, _) => {
            let run = format!("{:?} {:?} {} {}", job.cluster, job.array_task, job.attempt, membership.run);
            record_id::within_job(uid, job, &run)
        }
    }
}

fn step_id(uid: u32, step: &Step) -> Option<String> {
    let job = Job { scheduler: Some(Scheduler::Slurm), id: Some(step.job.clone()), ..Job::default() };
    record_id::within_job(uid, &job, &format!("step {} {}", step.number, step.run))
}

fn is_step(launch: &Launch, uid: u32, step: &Step) -> bool {
    // A task that has emptied its environment has lost the tag of the prefix before its `srun`.
    launch.uid == uid
        && (matches!(launch.name, Name::Step(_)) || (launch.is_prefixs() && !launch.is_script()))
        && launch.step.as_ref().is_some_and(|own| (&own.job, own.number) == (&step.job, step.number))
}

/// The open launch that goes by `name`.
pub(super) fn find(state: &State, name: &Name, identity: &Identity) -> Option<u64> {
    let (uid, membership, id) = (identity.uid, &identity.membership, shared_id(name, identity)?);
    let is_it = |launch: &Launch| match name {
        // A process with an emptied environment knows less than its job's id is made from.
        Name::Job => launch.name == Name::Job && launch.is_in_job(uid, &membership.job),
        Name::Step(_) => membership.step.as_ref().is_some_and(|step| is_step(launch, uid, step)),
        Name::Prefix(_) | Name::Run(_) => launch.shared_id == id && launch.name != Name::Unnamed,
        Name::Unnamed => false,
    };
    state.launches.iter().find(|(_, launch)| launch.is_open() && is_it(launch)).map(|(&key, _)| key)
}

/// The launch that goes by `name`. If it is new, process `pid` is its first, and `parent` the script that started it.
pub(super) fn find_or_make(
    state: &mut State,
    name: Name,
    pid: u32,
    identity: &Identity,
    parent: Option<u64>,
) -> Option<u64> {
    let key = find(state, &name, identity).or_else(|| make(state, name, pid, identity, parent))?;
    state.launches.get_mut(&key)?.learn(identity);
    Some(key)
}

fn make(state: &mut State, name: Name, pid: u32, identity: &Identity, parent: Option<u64>) -> Option<u64> {
    let (uid, membership, shared_id) = (identity.uid, &identity.membership, shared_id(&name, identity)?);
    if state.launches.values().filter(|launch| launch.uid == uid).count() >= MOST_LAUNCHES_PER_USER {
        return None;
    }
    let (key, started_us, setup) = (state.next_serial(), state.now - identity.age_us, &state.setup);
    let here = format!("{} {:?} {pid}", setup.host, setup.node.boot_id);
    let local_id = match (&name, &identity.tag) {
        (Name::Unnamed, Some(tag)) => Some(record_id::within_tag(uid, &tag.text, &here)),
        (Name::Unnamed | Name::Job, _) => record_id::within_job(uid, &membership.job, &here),
        _ => None,
    };
    // A step's bare number would be another job's too, once the job ids have wrapped.
    let is_bare =
        matches!(name, Name::Step(_)) && membership.step.as_ref().is_some_and(|step| step.run.is_empty());
    let shared_id =
        record_id::within_job(uid, &membership.job, &here).filter(|_| is_bare).unwrap_or(shared_id);
    // The job's script has the fullest account of it, and the only sure one of its array.
    let fellow = state.launches.values().find(|launch| launch.is_in_job(uid, &membership.job));
    let mut launch = Launch {
        step: membership.step.clone().filter(|_| matches!(name, Name::Step(_))),
        name,
        shared_id,
        local_id,
        uid,
        job: Job { uid: Some(uid), ..fellow.map_or(&membership.job, |fellow| &fellow.job).clone() },
        is_prefixed: identity.tag.is_some(),
        is_job_script: membership.is_job_script && parent.is_none(),
        is_unattended: membership.is_interactive && identity.tag.is_none(),
        started_us,
        losses_before: setup.sources.reception.losses,
        ..Launch::default()
    };
    if setup.scope == Scope::Node && started_us < state.began_us {
        launch.lapses.insert(Lapse::PickedUpLate);
    }
    // A job's script and its launches are one piece of the node's work.
    state.jobs_seen += u64::from(fellow.is_none() && parent.is_none());
    state.scheduler = membership.job.scheduler.clone().or(state.scheduler.take());
    launch.job.user = state.user_names.get(&uid).cloned();
    if launch.job.user.is_none() && !state.watches_one_rank() {
        state.task(key, Task::NameUser { uid });
    }
    state.launches.insert(key, launch);
    parent.into_iter().for_each(|parent| set_parent(state, key, parent));
    state.announce(News::LaunchesChanged);
    Some(key)
}

pub(super) fn set_parent(state: &mut State, key: u64, parent: u64) {
    // A task such as `srun --pty bash` can start a launch, but only a script or a prefix can outlive one.
    let can_outlive = |(_, launch): &(u64, &Launch)| launch.is_script() || launch.is_prefixs();
    let parent = state.lineage(parent).find(can_outlive).map(|(parent, _)| parent);
    let Some(parent) = parent.filter(|&parent| state.lineage(parent).all(|(above, _)| above != key)) else {
        return;
    };
    let Some(script) = state.launches.get_mut(&parent) else { return };
    script.launches.latest = Some(key);
    let (stops, outputs, is_prefixed) =
        (script.stops.clone(), script.home.outputs.clone(), script.is_prefixed);
    let Some(launch) = state.launches.get_mut(&key) else { return };
    (launch.parent, launch.is_unattended, launch.is_prefixed) =
        (Some(parent), false, launch.is_prefixed || is_prefixed);
    launch.home.outputs.extend(outputs);
    // The script may have been told to stop while its launcher was being identified.
    let since_us = launch.started_us;
    stops
        .into_iter()
        .filter(|stop| stop.head && stop.sent.at_us >= since_us)
        .for_each(|stop| launch.add_stop(stop));
}

/// An unnamed launcher turns out to run `name`. Returns the launch that its processes are in now.
pub(super) fn name_run(state: &mut State, key: u64, name: Name, identity: &Identity) -> u64 {
    match (find(state, &name, identity), shared_id(&name, identity)) {
        (Some(named), _) => absorb(state, key, named),
        (None, Some(id)) => rename(state, key, name, id),
        (None, None) => key,
    }
}

/// Takes a description of a launch's step, unless it has a fuller one.
pub(super) fn learn_step(state: &mut State, key: u64, step: &Step) {
    let Some(launch) = state.launches.get_mut(&key) else { return };
    if launch.step.as_ref().is_none_or(|known| known.hosts.is_empty() && !step.run.is_empty()) {
        launch.step = Some(step.clone());
        if let Some(id) = step_id(launch.uid, step)
            .filter(|id| matches!(launch.name, Name::Step(_)) && *id != launch.shared_id)
        {
            launch.shared_id = id;
            state.announce(News::LaunchesChanged);
        }
    }
}

/// An `srun` turns out to run `step`.
pub(super) fn name_step(state: &mut State, key: u64, step: &Step) {
    learn_step(state, key, step);
    let Some(launch) = state.launches.get_mut(&key) else { return };
    launch.next_step_question = None;
    let (uid, is_unnamed) = (launch.uid, launch.name == Name::Unnamed);
    if launch.job.id.is_none() {
        (launch.job.scheduler, launch.job.id) = (Some(Scheduler::Slurm), Some(step.job.clone()));
    }
    let is_tasks =
        |other: u64, launch: &Launch| other != key && launch.is_open() && is_step(launch, uid, step);
    let tasks =
        state.launches.iter().find(|&(&other, launch)| is_tasks(other, launch)).map(|(&tasks, _)| tasks);
    match (tasks, step_id(uid, step)) {
        (Some(tasks), _) if is_unnamed => _ = absorb(state, key, tasks),
        (None, Some(id)) if is_unnamed => _ = rename(state, key, Name::Step(step.number), id),
        (Some(tasks), _) => _ = adopt_tasks(state, tasks, key),
        (None, _) => {}
    }
}

/// Moves the tasks that have lost their tag into their prefix's launch, unless they have a record already.
pub(super) fn adopt_tasks(state: &mut State, tasks: u64, prefix: u64) -> Option<()> {
    state.launches.get(&prefix).filter(|launch| launch.is_prefixs())?;
    state.launches.get(&tasks).filter(|launch| launch.published.count == 0 && launch.script().is_none())?;
    let from = state.launches.remove(&tasks)?;
    move_members(state, &from, prefix);
    let launch = state.launches.get_mut(&prefix)?;
    launch.trees.extend(from.trees);
    launch.oom_kills.extend(from.oom_kills);
    launch.step = launch.step.take().or(from.step);
    Some(())
}

fn move_members(state: &mut State, from: &Launch, into: u64) {
    for &pid in &from.members {
        let tree = state.table.place_of(pid).and_then(|place| place.tree);
        state.place(pid, Some(Place { launch: into, tree }));
    }
}

fn rename(state: &mut State, key: u64, name: Name, id: String) -> u64 {
    if let Some(launch) = state.launches.get_mut(&key) {
        (launch.name, launch.shared_id, launch.local_id) = (name, id, None);
        state.announce(News::LaunchesChanged);
    }
    key
}

/// Joins a launcher to the launch that its ranks or daemons have formed before it was named.
pub(super) fn absorb(state: &mut State, launcher: u64, into: u64) -> u64 {
    if !state.launches.contains_key(&into) {
        return launcher;
    }
    let Some(from) = state.launches.remove(&launcher) else { return into };
    move_members(state, &from, into);
    state
        .launches
        .values_mut()
        .filter(|child| child.parent == Some(launcher))
        .for_each(|child| child.parent = Some(into));
    let Some(launch) = state.launches.get_mut(&into) else { return into };
    launch.trees.extend(from.trees);
    from.stops.into_iter().for_each(|stop| launch.add_stop(stop));
    (launch.output.streams, launch.output.is_piped) = (from.output.streams, from.output.is_piped);
    launch.job = Job { limits: std::mem::take(&mut launch.job.limits), ..from.job };
    (launch.closed_us, launch.phase, launch.published.is_stale) = (from.closed_us, Phase::Running, true);
    from.step.iter().for_each(|step| learn_step(state, into, step));
    from.parent.into_iter().for_each(|parent| set_parent(state, into, parent));
    into
}

pub(super) fn on_user_name(state: &mut State, uid: u32, name: Option<String>) {
    for launch in state.launches.values_mut().filter(|launch| launch.uid == uid) {
        launch.job.user.clone_from(&name);
    }
    state.user_names.extend(name.map(|name| (uid, name)));
}
