//! Puts an identified process into its launch, and decides whether it starts a rank.

use super::effect::News;
use super::launch::{Launch, Name};
use super::process::{Command, Place, Process, Role};
use super::state::State;
use super::tree::Tree;
use super::{mappings, naming};
use crate::clock::MILLISECOND;
use crate::identity::{self, Identity, launchers};
use crate::tag::Around;

/// How soon an `srun` is asked for its step, after it has started or forked.
pub(super) const STEP_QUESTION_US: i64 = 4 * MILLISECOND;

pub(super) fn join(state: &mut State, pid: u32, mut identity: Identity) {
    let Some(process) = state.table.processes.get_mut(&pid) else { return };
    let is_daemon = identity::is_scheduler_daemon(&identity.name);
    // A daemon's copy that has become the user is a task that had not called exec yet.
    if is_daemon && matches!((&process.role, process.new_uid), (Role::Started, Some(1..))) {
        return;
    }
    process.name = Some(identity.name.clone());
    process.started_us = process.started_us.min(state.now - identity.age_us + 10_000);
    if is_daemon {
        let first_task_us =
            if let Role::Daemon { first_task_us, .. } = process.role { first_task_us } else { None };
        process.role = Role::Daemon { starts: identity.starts.take(), first_task_us };
        return;
    }
    (process.role, process.new_uid) = (Role::Other, None);
    let inherited = process.place;
    // A prefix has no tag of its own, and must not fall back into its script.
    let is_prefix = |launch: &Launch| {
        launch.prefix.as_ref().is_some_and(|prefix| prefix.pid == pid) && launch.members.contains(&pid)
    };
    if identity.membership.is_task_hook || state.launches.values().any(is_prefix) {
        return;
    }
    if identity.uid != 0 {
        state.table.note_task(pid);
    }
    // The script that was submitted is no rank, even with the variables of one that submitted it.
    identity.rank = identity
        .rank
        .filter(|_| !launchers::is_launcher(&identity.name) && !identity.membership.is_job_script);
    let Some(key) = launch_for(state, pid, &identity, inherited) else { return };
    leave_script(state, pid, key);
    let inherited =
        state.table.place_of(pid).filter(|place| place.launch == key).and_then(|place| place.tree);
    let place = Place { launch: key, tree: tree_for(state, key, inherited, pid, &identity) };
    place_family(state, pid, place);
    if let Some(tree) = state.tree_mut(place) {
        tree.note_process(pid, &identity.name, identity.script.as_ref());
        if !tree.is_script
            && !identity.outputs.is_empty()
            && (tree.outputs.is_empty() || pid == tree.principal())
        {
            tree.outputs.clone_from(&identity.outputs);
        }
        if tree.is_script {
            let application = Some(identity.script.unwrap_or(identity.name));
            let command = Command { application, outputs: identity.outputs };
            state.table.processes.entry(pid).and_modify(|process| process.command = Some(command.into()));
        }
        mappings::notice_mpi(state, pid);
        mappings::read(state, pid);
    }
}

/// A script that moves to launch `key` leads no launch but those above that, since no other would hear of its end.
fn leave_script(state: &mut State, pid: u32, key: u64) -> Option<()> {
    let old = state.table.place_of(pid)?.launch;
    state.lineage(key).all(|(above, _)| above != old).then_some(())?;
    state.launches.get_mut(&old)?.trees.retain(|_, tree| !tree.is_script || tree.root != pid);
    Some(())
}

/// Moves a process, and the descendants that inherited its old place while it was being asked.
fn place_family(state: &mut State, pid: u32, place: Place) {
    let old = state.table.place_of(pid);
    let mut family = vec![pid];
    while let Some(member) = family.pop().filter(|_| old != Some(place)) {
        state.place(member, Some(place));
        adopt_prefixes(state, member, place.launch);
        let inherited = |process: &Process| process.parent == member && process.place == old;
        family
            .extend(state.table.processes.iter().filter(|(_, child)| inherited(child)).map(|(&pid, _)| pid));
    }
}

/// A script's first prefix can connect before the script has been identified.
fn adopt_prefixes(state: &mut State, pid: u32, script: u64) {
    let is_orphan = |launch: &Launch| {
        let process = launch.prefix.as_ref().and_then(|prefix| state.table.processes.get(&prefix.pid));
        // A script that was first identified while it was still root's has left that launch since.
        let script = launch.parent.and_then(|parent| state.launches.get(&parent));
        script.is_none_or(|script| script.uid == 0 && launch.uid != 0)
            && !launch.is_job_script
            && process.is_some_and(|process| process.parent == pid)
    };
    let orphans = state.launches.iter().filter(|(_, launch)| is_orphan(launch)).map(|(&key, _)| key);
    orphans.collect::<Vec<u64>>().into_iter().for_each(|key| naming::set_parent(state, key, script));
}

/// The launch of a process. One that names none, as after emptying its environment, stays where it was born.
fn launch_for(state: &mut State, pid: u32, identity: &Identity, inherited: Option<Place>) -> Option<u64> {
    // What root has started for a user is that user's.
    let is_own = |key: &u64| {
        state.launches.get(key).is_some_and(|launch| {
            launch.uid != 0 || identity.uid == 0 || identity.membership.job.id.is_none()
        })
    };
    let born_in = inherited.map(|place| place.launch).filter(is_own);
    let script = script_of(state, pid, identity, born_in);
    let Some(home) = script.or(born_in) else { return launch_of_stranger(state, pid, identity) };
    let launch = &state.launches[&home];
    let in_rank = inherited.and_then(|place| state.tree(place)).is_some_and(|tree| !tree.is_script);
    let own_name = identity.run.clone().map(Name::Run);
    if launch.is_prefixs() && !launch.is_script() {
        return Some(home);
    }
    if launch.is_script() && !in_rank {
        return launch_of_script(state, pid, identity, home).or(Some(home));
    }
    // A task such as `srun --pty bash` runs launchers as a script does. torchrun only adds ranks to its step.
    if in_rank && launchers::is_command(&identity.name) && identity.name != "torchrun" {
        let script = state.lineage(home).find(|(_, launch)| launch.is_script()).map(|(key, _)| key);
        return naming::find_or_make(state, Name::Unnamed, pid, identity, script).or(Some(home));
    }
    let key = match own_name {
        Some(name) if launch.name == Name::Unnamed => naming::name_run(state, home, name, identity),
        // A daemon that lacks the prefix's tag has made another id than its ranks do.
        Some(name) if identity.rank.is_some() && !in_rank => {
            naming::find_or_make(state, name, pid, identity, None).unwrap_or(home)
        }
        _ => home,
    };
    state.launches.get_mut(&key)?.learn(identity);
    Some(key)
}

/// The prefix or the job's script that a process starts or has just come under. `None` if it stays below the one that it was born under.
fn script_of(state: &mut State, pid: u32, identity: &Identity, born_in: Option<u64>) -> Option<u64> {
    let Some(tag) = &identity.tag else {
        let is_new_job = identity.membership.is_job_script && born_in.is_none();
        return is_new_job.then(|| naming::find_or_make(state, Name::Job, pid, identity, None)).flatten();
    };
    let name = Name::Prefix(tag.clone());
    let is_below = born_in.is_some_and(|key| state.lineage(key).any(|(_, launch)| launch.name == name));
    let is_command = identity.parent_name == "firstfault" && identity.rank.is_none();
    // Elsewhere, the ranks and daemons of a script's launch have the tag but are no part of the script.
    let stands_here = tag.around == Around::Launcher
        || is_command
        || born_in.is_some_and(|key| state.launches[&key].is_script());
    (stands_here && !is_below).then(|| naming::find_or_make(state, name, pid, identity, born_in)).flatten()
}

/// The launch that a process of `script` starts, if it starts one.
fn launch_of_script(state: &mut State, pid: u32, identity: &Identity, script: u64) -> Option<u64> {
    let is_launcher = launchers::is_launcher_but_not_prefix(&identity.name);
    let name = identity.run.clone().map(Name::Run).or(is_launcher.then_some(Name::Unnamed))?;
    // A script that has handed over to its launcher before it could be asked still needs a tree of its own.
    if state.launches[&script].script().is_none() && is_first_of_script(&state.launches[&script], identity) {
        add_tree(state, script, pid, &Identity { rank: None, ..identity.clone() }, true);
    }
    naming::find_or_make(state, name, pid, identity, Some(script))
}

/// The launch of a process that the scheduler or `ssh` has started on this node.
fn launch_of_stranger(state: &mut State, pid: u32, identity: &Identity) -> Option<u64> {
    let is_launcher = launchers::is_launcher_but_not_prefix(&identity.name);
    let name = match (&identity.run, &identity.membership.step) {
        (Some(run), _) => Name::Run(run.clone()),
        _ if launchers::is_command(&identity.name) && identity.name != "torchrun" => Name::Unnamed,
        (None, Some(step)) => Name::Step(step.number),
        _ if is_launcher => Name::Unnamed,
        _ => identity.rank.map(|_| identity.tag.clone().map_or(Name::Job, Name::Prefix))?,
    };
    naming::find_or_make(state, name, pid, identity, None)
}

fn is_first_of_script(launch: &Launch, identity: &Identity) -> bool {
    match launch.name {
        Name::Prefix(_) => identity.parent_name == "firstfault" && identity.name != "firstfault",
        Name::Job => identity.membership.is_job_script,
        _ => {
            launchers::is_launcher(&identity.name)
                && (launch.parent.is_some() || launchers::is_command(&identity.name))
        }
    }
}

/// The tree that a process of launch `key` belongs to, made if it starts one.
fn tree_for(
    state: &mut State,
    key: u64,
    inherited: Option<u64>,
    pid: u32,
    identity: &Identity,
) -> Option<u64> {
    let launch = state.launches.get_mut(&key)?;
    let (rank, is_launcher) = (identity.rank, launchers::is_launcher(&identity.name));
    let around = inherited.and_then(|tree| Some((tree, launch.trees.get(&tree)?)));
    match around.map(|(key, tree)| (key, tree.rank, tree.has_program())) {
        // What looked like a rank has started a launcher, so it was only a script around one.
        Some((outer, Some(own), false)) if is_launcher || rank.is_some_and(|rank| rank.depth < own.depth) => {
            launch.trees.remove(&outer);
        }
        Some((tree, Some(_), _)) => return Some(tree),
        // A task that began with no environment may get one.
        Some((tree, None, _)) if !launch.trees[&tree].is_script => {
            launch.trees.entry(tree).and_modify(|tree| tree.rank = rank);
            note_step(state, key, identity);
            return Some(tree);
        }
        // The prefix's command can hand over to the program itself.
        Some((tree, None, _)) if rank.is_none() || launch.trees[&tree].root == pid => return Some(tree),
        _ => {}
    }
    // With no number left in its environment, a task is still its daemon's child.
    let is_task = identity.membership.step.is_some() && identity.parent_name == "slurmstepd" && !is_launcher;
    if rank.is_some() || is_task {
        return add_rank(state, key, pid, identity);
    }
    // Grid Engine's shepherd runs a job's prolog before its script.
    if launch.name == Name::Job && identity.membership.is_job_script {
        launch.trees.retain(|_, tree| {
            !tree.is_script || tree.is_running() || tree.root_end().is_some_and(|end| end.failed())
        });
    }
    (launch.script().is_none() && is_first_of_script(launch, identity))
        .then(|| add_tree(state, key, pid, identity, true))
        .flatten()
}

fn add_rank(state: &mut State, key: u64, pid: u32, identity: &Identity) -> Option<u64> {
    let launch = state.launches.get_mut(&key)?;
    launch.make_room(identity.rank.map(|id| id.rank)).then_some(())?;
    launch.learn(identity);
    note_step(state, key, identity);
    add_tree(state, key, pid, identity, false)
}

fn note_step(state: &mut State, key: u64, rank: &Identity) {
    // mpirun's daemons run in a step, which is not the launch.
    if let Some(step) = rank.membership.step.as_ref().filter(|_| rank.run.is_none()) {
        naming::learn_step(state, key, step);
    }
}

fn add_tree(state: &mut State, key: u64, pid: u32, identity: &Identity, is_script: bool) -> Option<u64> {
    let (tree, now, started_us) =
        (state.next_serial(), state.now, state.table.processes.get(&pid)?.started_us);
    let launch = state.launches.get_mut(&key)?;
    let step = identity.membership.step.as_ref().map(|step| step.number.to_string());
    launch.trees.insert(tree, Tree::new(pid, identity.rank, is_script, step, started_us));
    launch.memory.begin(identity, now);
    launch.shm.has_other_mounts = identity.has_other_mounts;
    if is_script {
        launch.closed_us = launch.closed_us.filter(|_| launch.is_prefixs());
        if launch.prefix.is_none() {
            (launch.output.streams, launch.output.is_piped) =
                (identity.outputs.clone(), identity.has_piped_output);
        }
        if launch.name == Name::Job {
            launch.home.outputs = identity.outputs.iter().take(1).cloned().collect();
        }
        if identity.name == "srun" && !launch.is_script() {
            launch.next_step_question = Some((now + STEP_QUESTION_US, STEP_QUESTION_US));
        }
    }
    // The launch has something to say now, so the next heartbeat must list it.
    state.announce(News::LaunchesChanged);
    Some(tree)
}
