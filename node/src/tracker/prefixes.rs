//! What a prefix says, and what it is told.

use std::collections::BTreeSet;

use firstfault_record::{Finding, Observer, Warning};

use super::effect::Notice;
use super::event::FromPrefix;
use super::failure::fail;
use super::launch::{Health, Launch, Link, Name, Phase, Prefix, Report};
use super::process::Place;
use super::state::State;
use super::{naming, processes, publishing};
use crate::clock::SECOND;
use crate::identity::Identity;

/// A stuck launch whose verdict was still open is put to its prefix again after this time.
const STUCK_AGAIN_US: i64 = 30 * SECOND;

/// Ties a prefix, identified with its tag, to its launch.
pub(super) fn attach(state: &mut State, number: u64, pid: u32, identity: &Identity) {
    let Some(name) = identity.tag.clone().map(Name::Prefix) else { return };
    // Its command may have ended before it could connect.
    let known =
        state.launches.iter_mut().find(|(_, launch)| launch.uid == identity.uid && launch.name == name);
    if let Some((_, launch)) = known {
        if launch.connected_prefix().is_some() {
            return state.tell(number, Notice::Refused("this launch has a prefix already"));
        }
        launch.phase = Phase::Running;
    }
    let script = state.table.place_of(pid).map(|place| place.launch);
    let Some(key) = naming::find_or_make(state, name, pid, identity, None) else {
        return state.tell(number, Notice::Refused("you have too many launches"));
    };
    if let Some(script) = script.filter(|&script| script != key && state.launches[&key].parent.is_none()) {
        naming::set_parent(state, key, script);
    }
    take_over_script(state, key, pid, identity.membership.is_job_script);
    processes::enter(state, pid, 0);
    state.place(pid, Some(Place { launch: key, tree: None }));
    state
        .table
        .processes
        .entry(pid)
        .and_modify(|process| (process.name, process.new_uid) = (Some(identity.name.clone()), None));
    let Some(launch) = state.launches.get_mut(&key) else { return };
    let (observer, seen) =
        launch.prefix.take().map(|earlier| (earlier.observer, earlier.seen)).unwrap_or_default();
    launch.prefix = Some(Prefix { number, pid, link: Link::Open, observer, assigned: BTreeSet::new(), seen });
    launch.home.outputs.splice(..0, identity.outputs.iter().take(1).cloned());
    launch.home.directory.clone_from(&identity.directory);
    if launch.script().is_none() {
        (launch.output.streams, launch.output.is_piped) =
            (identity.outputs.clone(), identity.has_piped_output);
    }
    if state
        .launches
        .iter()
        .any(|(&below, launch)| launch.has_failed() && state.prefix_over(below) == Some(number))
    {
        state.tell(number, Notice::Failed);
    }
}

/// A job's script that has called `exec firstfault` is the prefix now, and has nothing of its own left to say.
fn take_over_script(state: &mut State, key: u64, pid: u32, is_job_script: bool) {
    let parent = state.launches[&key].parent.and_then(|parent| state.launches.get_mut(&parent));
    let was_script =
        parent.filter(|job| job.name == Name::Job && job.script().is_some_and(|tree| tree.root == pid));
    let taken = was_script.map(|job| {
        job.trees.retain(|_, tree| !tree.is_script);
        job.closed_us = Some(state.now);
    });
    if taken.is_some() || is_job_script {
        state.launches.entry(key).and_modify(|launch| (launch.parent, launch.is_job_script) = (None, true));
    }
}

pub(super) fn on_message(state: &mut State, number: u64, message: FromPrefix) {
    let now = state.now;
    let found = state.launches.iter_mut().find(|(_, launch)| launch.connected_prefix() == Some(number));
    let Some((key, launch)) = found.map(|(&key, launch)| (key, launch)) else { return };
    let set_link = |launch: &mut Launch, link| launch.prefix.iter_mut().for_each(|prefix| prefix.link = link);
    let hand_back = |state: &mut State, report| {
        let given = state.launches.values_mut().filter(|launch| launch.report == Report::With(number));
        given.for_each(|launch| launch.report = report);
    };
    match message {
        FromPrefix::Progress(observer) => on_progress(state, key, *observer),
        FromPrefix::Peek => {
            publishing::part(state, key).into_iter().for_each(|part| state.tell(number, Notice::SoFar(part)))
        }
        FromPrefix::Finish { failed, wait_us } => {
            set_link(launch, Link::Waiting { until_us: now.saturating_add(wait_us) });
            launch.closed_us.get_or_insert(now);
            // A script that has run launches is judged once they have ended.
            if failed && launch.launches.latest.is_none() && (!launch.is_script() || !launch.command_failed())
            {
                fail(state, key);
            }
        }
        FromPrefix::Reported => hand_back(state, Report::Given),
        FromPrefix::Gone => {
            let is_unfinished =
                |prefix: &Prefix| prefix.observer.as_ref().is_some_and(|observer| !observer.finished);
            launch.published.is_stale |= launch.prefix.as_ref().is_some_and(is_unfinished);
            set_link(launch, Link::Gone);
            hand_back(state, Report::Owed);
        }
    }
}

/// What a prefix around a script finds in its pipes is the latest launch's, while that is running or has just ended.
fn on_progress(state: &mut State, key: u64, observer: Observer) {
    let latest =
        state.launches[&key].launches.latest.and_then(|latest| Some((latest, state.launches.get(&latest)?)));
    let writer = latest
        .filter(|(_, launch)| launch.output.is_piped && !launch.is_prefixs() && launch.outcome.is_none())
        .map(|(key, _)| key);
    let has_own_prefix = latest.is_some_and(|(_, launch)| launch.is_prefixs());
    let Some(launch) = state.launches.get_mut(&key) else { return };
    let Some(prefix) = &mut launch.prefix else { return };
    let findings = observer.output.iter().flat_map(|output| &output.findings);
    let place = |finding: &Finding| (finding.stream, finding.offset);
    let fresh: Vec<Finding> =
        findings.clone().filter(|finding| !prefix.seen.contains(&place(finding))).cloned().collect();
    prefix.seen = findings.map(place).collect();
    prefix.assigned.extend(fresh.iter().map(place).filter(|_| writer.is_some() || has_own_prefix));
    prefix.assigned.retain(|place| prefix.seen.contains(place));
    (prefix.observer, launch.published.is_stale) = (Some(observer), true);
    if let Some(writer) =
        writer.filter(|_| !fresh.is_empty()).and_then(|writer| state.launches.get_mut(&writer))
    {
        writer.output.add_relayed(fresh);
        writer.published.is_stale = true;
    }
}

/// Gives a waiting prefix its record, once that is whole or the prefix can wait no longer. Returns when that is.
pub(super) fn answer(state: &mut State, key: u64) -> i64 {
    let Some(launch) = state.launches.get_mut(&key) else { return i64::MAX };
    let (has_ended, subject) = (launch.has_ended(), launch.launches.culprit.unwrap_or(key));
    let Some(prefix) = &mut launch.prefix else { return i64::MAX };
    match prefix.link {
        Link::Waiting { until_us } if until_us > state.now && !has_ended => return until_us,
        Link::Waiting { .. } => prefix.link = Link::Answered,
        _ => return i64::MAX,
    }
    let number = prefix.number;
    // Out of time, the latest launch that is known to have failed says more than a script that has not been judged.
    let unjudged = !has_ended && state.launches[&key].command_failed() && !state.launches[&key].has_failed();
    let failed = state
        .children(key)
        .filter(|(_, child)| unjudged && child.has_failed() && child.outcome.is_none())
        .last();
    let subject = failed
        .map(|(child, _)| child)
        .or(state.launches.contains_key(&subject).then_some(subject))
        .unwrap_or(key);
    let Some(launch) = state.launches.get_mut(&subject) else { return i64::MAX };
    // A launch that seemed to be outlived has been reported as that, and must now be reported as the job's end.
    let (reported, has_failed) =
        (launch.report == Report::Given && launch.prefix.is_some(), launch.has_failed());
    if has_failed && !reported {
        launch.report = Report::With(number);
    }
    let is_new = has_failed && launch.published.is_stale && !launch.has_ended();
    let part = if is_new { publishing::store(state, subject) } else { publishing::part(state, subject) };
    part.into_iter().for_each(|part| state.tell(number, Notice::Final { part, reported }));
    i64::MAX
}

/// Tells the prefix of a launcher that outlives a failure. Returns when to look again.
pub(super) fn report_stuck(state: &mut State, key: u64) -> i64 {
    let now = state.now;
    let Some(launch) = state.launches.get_mut(&key) else { return i64::MAX };
    let Health::Failed { stuck_us } = launch.health else { return i64::MAX };
    if stuck_us > now {
        return stuck_us;
    }
    launch.health = Health::Failed { stuck_us: now + STUCK_AGAIN_US };
    let first_death_us =
        launch.ranks().filter_map(|tree| tree.end(now).filter(|end| end.failed())).map(|end| end.at_us).min();
    let has_survivor = launch.ranks().any(|tree| tree.is_running() && Some(tree.started_us) < first_death_us);
    // A script that is still running after its ranks have gone is not stuck: it has gone on.
    let is_stuck = launch.command_ended_us().is_none() && (!launch.is_script() || has_survivor);
    let launcher = launch.script().filter(|_| !launch.is_prefixs()).map(|tree| tree.root);
    if let Some((prefix, part)) = state
        .prefix_over(key)
        .filter(|_| is_stuck)
        .and_then(|prefix| Some((prefix, publishing::part(state, key)?)))
    {
        state.tell(prefix, Notice::Stuck { part, launcher });
    }
    now + STUCK_AGAIN_US
}

/// Passes another node's warning on to the prefix.
pub(super) fn on_warned_elsewhere(state: &mut State, id: &str, warning: Option<(String, Warning)>) {
    let Some((&key, launch)) = state.launches.iter_mut().find(|(_, launch)| launch.id() == id) else {
        return;
    };
    launch.is_warned = true;
    if let Some((prefix, (host, warning))) = state.prefix_over(key).zip(warning) {
        state.tell(prefix, Notice::Warning { host, warning });
    }
}
