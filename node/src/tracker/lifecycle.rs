//! Moves each launch through its phases: running, settling, asking, ended, and then forgotten.

use super::effect::{News, Notice};
use super::failure::{self, is_stray_step};
use super::launch::{Health, Launch, Link, Name, Phase, Report};
use super::state::{Scope, State};
use super::tree::Tree;
use super::{finalize, prefixes, publishing, questions, sampling, scripts, stacks, unwinding};
use crate::clock::{MILLISECOND, SECOND};

/// Lets the kernel's log, and ranks that start late, catch up with a launch's last death.
const SETTLE_US: i64 = 40 * MILLISECOND;
/// How long processes may linger once their launcher or script has ended.
const LINGER_US: i64 = 400 * MILLISECOND;
/// A prefix connects within this time of its command's end, and an `srun` ends within it of its last task's.
const LATECOMER_US: i64 = 2 * SECOND;
/// A failed launch whose launcher is not here is over this long after its last rank.
const AFTERMATH_US: i64 = 5 * SECOND;
/// How long the last snapshot waits for answers, and a script for its launches.
const PATIENCE_US: i64 = 25 * SECOND;
/// How long an ended launch waits for LSF's report.
const LAST_ANSWER_US: i64 = 90 * SECOND;
/// How long, and how many, healthy launches are kept in case they have failed elsewhere.
const KEEP_US: i64 = 900 * SECOND;
const MOST_KEPT: usize = 64;
const MOST_KEPT_RANKS: usize = 1024;
const MOST_CLOSED_IDS: usize = 64;

/// Does what is due for one launch, and returns when more will be.
pub(super) fn review(state: &mut State, key: u64) -> i64 {
    let Some(launch) = state.launches.get(&key) else { return i64::MAX };
    let undecided =
        launch.trees.values().filter_map(Tree::decides_at).filter(|&at_us| at_us > state.now).min();
    if !launch.has_failed() && !launch.has_ended() && failure::shows(state, launch) {
        failure::fail(state, key);
    }
    unwinding::ask(state, key);
    let next_us = match state.launches[&key].phase {
        Phase::Running => run(state, key),
        Phase::Settling { since_us } => settle(state, key, since_us),
        Phase::Asking { since_us } => await_answers(state, key, since_us),
        Phase::Ended { since_us } => return linger(state, key, since_us),
    };
    [next_us, undecided.unwrap_or(i64::MAX), publish_news(state, key), prefixes::answer(state, key)]
        .into_iter()
        .min()
        .unwrap_or(i64::MAX)
}

fn enter(state: &mut State, key: u64, phase: Phase) -> i64 {
    state.launches.entry(key).and_modify(|launch| launch.phase = phase);
    state.now
}

fn run(state: &mut State, key: u64) -> i64 {
    let over_us = over_at(state, key);
    if over_us <= state.now {
        return enter(state, key, Phase::Settling { since_us: state.now });
    }
    let others = [
        sampling::sample(state, key),
        finalize::check(state, key),
        questions::ask_for_step(state, key),
        prefixes::report_stuck(state, key),
    ];
    others.into_iter().fold(over_us, i64::min)
}

/// When the launch will be over if nothing more happens.
fn over_at(state: &State, key: u64) -> i64 {
    let (launch, now) = (&state.launches[&key], state.now);
    // A prefix waits for the record with a copy of itself beside it.
    let is_prefix = |pid: &u32| {
        let (process, prefix) =
            (state.table.processes.get(pid), launch.prefix.as_ref().map(|prefix| prefix.pid));
        let is_copy =
            process.is_some_and(|process| Some(process.parent) == prefix && process.execed_us.is_none());
        launch.closed_us.is_some()
            && (prefix == Some(*pid) || is_copy || state.table.name_of(*pid) == Some("firstfault"))
    };
    let last_rank = || launch.ranks().try_fold(None, |last, tree| Some(last.max(Some(tree.end(now)?.at_us))));
    let is_led_here = launch.connected_prefix().is_some() || launch.script().is_some_and(Tree::is_running);
    let own_us = match launch.closed_us {
        // A script's root goes with the launcher that it hands over to.
        _ if launch.members.iter().all(is_prefix) && (launch.closed_us.is_some() || !is_led_here) => now,
        Some(closed_us) => closed_us + if state.watches_one_rank() { 0 } else { LINGER_US },
        None if !is_led_here && scripts::went_wrong(launch) => last_rank()
            .and_then(|last| last.or(launch.command_ended_us()))
            .map_or(i64::MAX, |at_us| at_us + AFTERMATH_US),
        None => i64::MAX,
    };
    // A script waits for the launches that have ended or are dying with it, and not for one that it leaves running.
    let ended_us = launch.command_ended_us().unwrap_or(now);
    let awaited = state.launches.values().filter(|other| {
        !other.has_ended()
            && (other.parent == Some(key) || (launch.is_script() && is_stray_step(other, launch)))
    });
    let is_ending = |child: &Launch| {
        !child.is_open()
            || child.command_ended_us().is_some()
            || child.stopped_us().is_some()
            || child.script().is_none()
    };
    awaited
        .map(|child| ended_us + if is_ending(child) { PATIENCE_US } else { LINGER_US })
        .fold(own_us, i64::max)
}

fn settle(state: &mut State, key: u64, since_us: i64) -> i64 {
    if over_at(state, key) > state.now {
        return enter(state, key, Phase::Running);
    }
    let settled_us = since_us + settling_time(state, &state.launches[&key]);
    if settled_us > state.now {
        return settled_us;
    }
    if state.launches[&key].launches.latest.is_some() || state.launches[&key].is_script() {
        scripts::judge(state, key);
    }
    let launch = &state.launches[&key];
    let (has_failed, has_culprit) = (launch.has_failed(), launch.launches.culprit.is_some());
    let is_suspect = launch.command_failed() && !has_culprit && publishing::is_watched(state, launch);
    if has_failed || is_suspect {
        questions::ask_for_output(state, key);
    }
    if has_failed || has_culprit {
        questions::ask_scheduler(state, key);
    }
    if has_failed {
        questions::ask_for_leftovers(state, key);
    }
    enter(state, key, Phase::Asking { since_us })
}

fn settling_time(state: &State, launch: &Launch) -> i64 {
    let lacks_prefix = launch.is_prefixs()
        && launch.prefix.is_none()
        && launch.script().is_some()
        && launch.command_failed();
    let has_unnamed_srun = |other: &Launch| {
        other.name == Name::Unnamed && other.is_open() && other.is_in_job(launch.uid, &launch.job)
    };
    let lacks_srun = matches!(launch.name, Name::Step(_))
        && launch.script().is_none()
        && state.launches.values().any(has_unnamed_srun);
    // A per-rank prefix holds up its launcher, and a prefix whose command went well holds up its job.
    if state.watches_one_rank() || (launch.exit_code() == Some(0) && !launch.has_failed()) {
        0
    } else if state.setup.scope == Scope::Node && (lacks_prefix || lacks_srun) {
        LATECOMER_US
    } else {
        SETTLE_US
    }
}

fn await_answers(state: &mut State, key: u64, since_us: i64) -> i64 {
    let launch = &state.launches[&key];
    let awaits_culprit = launch
        .launches
        .culprit
        .and_then(|culprit| state.launches.get(&culprit))
        .is_some_and(|culprit| !culprit.has_ended());
    let limit_us = since_us.max(launch.published.next_us) + PATIENCE_US;
    if (launch.questions > 0 || awaits_culprit) && limit_us > state.now {
        return limit_us;
    }
    scripts::judge_by_output(state, key);
    // If that has made it a failure, there is more to ask.
    if state.launches[&key].is_open() {
        return state.now;
    }
    enter(state, key, Phase::Ended { since_us });
    end(state, key);
    state.now
}

/// Lets go of a launch's processes, and tells its script and its launches.
fn end(state: &mut State, key: u64) {
    scripts::settle(state, key);
    // The launches that the script has outlived are reported before its own prefix is answered.
    for child in state
        .children(key)
        .filter(|(_, child)| child.has_ended())
        .map(|(child, _)| child)
        .collect::<Vec<u64>>()
    {
        review(state, child);
    }
    let Some(launch) = state.launches.get_mut(&key) else { return };
    launch.published.is_stale = true;
    let (members, has_failed, output) =
        (std::mem::take(&mut launch.members), launch.has_failed(), std::mem::take(&mut launch.output));
    let script = launch.parent.and_then(|parent| state.launches.get_mut(&parent));
    script.into_iter().for_each(|script| script.output.skip(&output));
    state.launches.entry(key).and_modify(|launch| launch.output = output);
    members.into_iter().for_each(|pid| state.place(pid, None));
    if has_failed {
        questions::ask_for_lsf_report(state, key);
        let id = state.launches[&key].id().to_owned();
        state.closed_ids.push_back(id);
        state.closed_ids.drain(..state.closed_ids.len().saturating_sub(MOST_CLOSED_IDS));
    }
    state.announce(News::LaunchesChanged);
}

/// Sends a failed launch's snapshot if it has news and the last was long enough ago. Returns when that is.
fn publish_news(state: &mut State, key: u64) -> i64 {
    let launch = state
        .launches
        .get(&key)
        .filter(|launch| launch.has_failed() || stacks::is_under_suspicion(launch, state.now))
        .filter(|launch| launch.published.is_stale && !launch.has_ended());
    match launch.map(|launch| {
        (launch.published.next_us, launch.published.count == 0 && launch.phase == Phase::Running)
    }) {
        Some((next_us, _)) if next_us > state.now => return next_us,
        Some((_, is_first)) => {
            publishing::store(state, key);
            // Its ranks may hang for hours, so the record cannot wait for their end to give the reason.
            if is_first {
                questions::ask_for_output(state, key);
            }
        }
        None => {}
    }
    i64::MAX
}

/// An ended launch stays until its script's outcome is known and its report has been given.
fn linger(state: &mut State, key: u64, since_us: i64) -> i64 {
    let follow_us =
        if scripts::went_wrong(&state.launches[&key]) { scripts::follow(state, key) } else { i64::MAX };
    let launch = &state.launches[&key];
    let is_new = launch.published.is_stale && (launch.has_failed() || launch.published.id.is_some());
    if is_new && stacks::was_only_looked_at(launch, state.now) {
        state.announce(News::Close(publishing::name(state, key, launch)));
        state.launches.entry(key).and_modify(|launch| launch.published.is_stale = false);
    } else if let Some(part) = is_new.then(|| publishing::store(state, key)).flatten() {
        state.announce(News::Close(part.name.clone()));
        // The copy in the user's home is brought up to date too.
        if part.failed && state.launches[&key].report == Report::Given {
            state.announce(News::Leave { part, report_in: None });
        }
    }
    give_report(state, key);
    prefixes::answer(state, key);

    let launch = &state.launches[&key];
    let is_culprit = state.launches.values().any(|script| {
        script.launches.culprit == Some(key)
            && script
                .prefix
                .as_ref()
                .is_some_and(|prefix| matches!(prefix.link, Link::Open | Link::Waiting { .. }))
    });
    let is_held = scripts::is_held(state, key) || launch.connected_prefix().is_some() || is_culprit;
    if is_held || matches!(launch.report, Report::With(_)) {
        follow_us
    } else if launch.questions > 0 && since_us + LAST_ANSWER_US > state.now {
        since_us + LAST_ANSWER_US
    } else {
        forget(state, key);
        i64::MAX
    }
}

/// Gives the report of a failed launch that no prefix is about to ask for.
fn give_report(state: &mut State, key: u64) -> Option<()> {
    let launch =
        state.launches.get(&key).filter(|launch| launch.has_failed() && launch.report == Report::Owed)?;
    let is_wanted = |other: &Launch| {
        other.prefix.as_ref().is_some_and(|prefix| matches!(prefix.link, Link::Open | Link::Waiting { .. }))
    };
    let is_awaited = is_wanted(launch)
        || state.launches.values().any(|script| script.launches.culprit == Some(key) && is_wanted(script));
    if is_awaited || (launch.outcome.is_none() && scripts::is_held(state, key)) {
        return None;
    }
    // A job that did not ask for the prefix gets a record, and its output is left alone.
    let report_in = launch.home.clone();
    let (is_first_host, has_prefix) =
        (launch.script().is_some() || launch.prefix.is_some(), launch.is_prefixed);
    let prefix = state
        .lineage(key)
        .find(|(_, script)| is_wanted(script))
        .and_then(|(_, script)| script.connected_prefix());
    let part = publishing::part(state, key)?;
    state.launches.get_mut(&key)?.report = Report::Given;
    if let Some(prefix) = prefix {
        state.tell(prefix, Notice::WentOn(part.clone()));
    }
    if is_first_host {
        state
            .announce(News::Leave { part, report_in: (has_prefix && prefix.is_none()).then_some(report_in) });
    }
    Some(())
}

fn forget(state: &mut State, key: u64) {
    let Some(mut launch) = state.launches.remove(&key) else { return };
    let has_ranks = launch.ranks().next().is_some() || (!launch.is_script() && launch.script().is_some());
    if launch.health != Health::Sound || !has_ranks || !publishing::is_watched(state, &launch) {
        return;
    }
    // Ranks of one launch that came and went in turns all count; an earlier run's under the same id do not.
    let ended_us = |launch: &Launch| if let Phase::Ended { since_us } = launch.phase { since_us } else { 0 };
    let (now, since_us) = (state.now, launch.started_us - 2 * SECOND);
    state.kept.retain(|(_, old)| {
        ended_us(old) > now - KEEP_US && (old.id() != launch.id() || ended_us(old) >= since_us)
    });
    launch.prefix = launch.prefix.filter(|prefix| prefix.observer.is_some());
    launch.trees.values_mut().flat_map(Tree::ends_mut).for_each(|end| end.capture = None);
    state.kept.push_back((key, launch));
    let ranks = |state: &State| state.kept.iter().map(|(_, launch)| launch.trees.len()).sum::<usize>();
    while state.kept.len() > MOST_KEPT || (state.kept.len() > 1 && ranks(state) > MOST_KEPT_RANKS) {
        state.kept.pop_front();
    }
}

/// The ids of the healthy launches that have lately ended here.
pub(super) fn kept_ids(state: &State, now: i64) -> impl Iterator<Item = &str> {
    let is_recent =
        move |launch: &&Launch| matches!(launch.phase, Phase::Ended { since_us } if since_us > now - KEEP_US);
    state.kept.iter().map(|(_, launch)| launch).filter(is_recent).map(Launch::id)
}
