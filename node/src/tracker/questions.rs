//! What is asked about a launch that has gone wrong, and what is done with the answers.

use firstfault_record::{Scheduler, SenderRole, Sent};

use super::effect::{Question, Task};
use super::event::Answer;
use super::launch::{Launch, Link, Prefix};
use super::state::{Scope, State};
use super::tree::Tree;
use super::{naming, sampling, unwinding};
use crate::clock::SECOND;
use crate::output_file::{MOST_FILES, OutputFile};
use crate::probes::shm::Moment;

/// An `srun` is asked for its step at doubling intervals up to this one.
const LONGEST_STEP_PAUSE_US: i64 = SECOND;
const MOST_LEFT_RUNNING: usize = 16;

/// Asks an `srun` for its step if that is due, and returns when it next is.
pub(super) fn ask_for_step(state: &mut State, key: u64) -> i64 {
    let Some(launch) = state.launches.get_mut(&key) else { return i64::MAX };
    let Some(((due_us, pause_us), srun)) =
        launch.next_step_question.zip(launch.script().map(|tree| tree.root))
    else {
        return i64::MAX;
    };
    if due_us > state.now {
        return due_us;
    }
    launch.next_step_question =
        (pause_us < LONGEST_STEP_PAUSE_US).then_some((state.now + 2 * pause_us, 2 * pause_us));
    state.ask(key, Question::Step { srun });
    state.now + 2 * pause_us
}

/// Has the files read that the launch wrote to, and that no prefix reads.
pub(super) fn ask_for_output(state: &mut State, key: u64) {
    let Some(launch) = state.launches.get(&key).filter(|_| !state.watches_one_rank()) else { return };
    let has_finished = |prefix: &Prefix| prefix.observer.as_ref().is_some_and(|observer| observer.finished);
    let prefix_reads = launch.launches.latest.is_none()
        && launch.prefix.as_ref().is_some_and(|prefix| prefix.link != Link::Gone || has_finished(prefix));
    let mut files: Vec<OutputFile> =
        launch.output.streams.iter().filter(|_| !prefix_reads).cloned().collect();
    let redirected = launch.fatal_command().into_iter().flat_map(|command| &command.outputs);
    for file in redirected.chain(launch.output.opened()).cloned().chain(ranks_files(launch, state.now)) {
        let is_stream = launch.output.streams.iter().any(|stream| stream.path == file.path);
        if !is_stream && files.len() < MOST_FILES && files.iter().all(|known| known.path != file.path) {
            files.push(file);
        }
    }
    if !files.is_empty() {
        let uid = launch.uid;
        state.ask(key, Question::Output { uid, files });
    }
}

/// The files that ranks write to directly, those of failed ranks first.
fn ranks_files(launch: &Launch, now: i64) -> Vec<OutputFile> {
    let has_failed = |tree: &Tree| tree.end(now).is_some_and(|end| end.failed() && !end.was_stopped());
    let mut ranks: Vec<&Tree> = launch.ranks().filter(|tree| !tree.outputs.is_empty()).collect();
    ranks.sort_by_key(|tree| !has_failed(tree));
    let files_of = |tree: &&Tree| -> Vec<OutputFile> {
        let rank = tree.rank.map(|id| id.rank);
        let is_own = |file: &OutputFile| {
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            let is_numbered = name
                .split(|c: char| !c.is_ascii_digit())
                .any(|digits| rank.is_some() && digits.parse().ok() == rank);
            is_numbered
                && ranks
                    .iter()
                    .filter(|other| other.outputs.iter().any(|theirs| theirs.path == file.path))
                    .count()
                    == 1
        };
        // A file that all ranks share must not be read by every node of a large job.
        let owned = tree
            .outputs
            .iter()
            .map(|file| OutputFile { rank: rank.filter(|_| is_own(file)), ..file.clone() });
        owned.filter(|file| file.rank.is_some() || has_failed(tree) || rank == Some(0)).collect()
    };
    ranks.iter().take(MOST_FILES).flat_map(files_of).collect()
}

/// Asks why the scheduler ended a launch, if it may have had a hand in that.
pub(super) fn ask_scheduler(state: &mut State, key: u64) {
    let Some(launch) = state.launches.get(&key).filter(|_| !state.watches_one_rank()) else { return };
    let by_scheduler = |sent: &Sent| sent.role == SenderRole::Scheduler;
    let was_stopped =
        |tree: &Tree| tree.end(state.now).is_some_and(|end| end.told_to_stop.iter().any(by_scheduler));
    let may_have = launch.ranks().any(was_stopped)
        || !launch.stops.is_empty()
        || state.setup.sources.no_signals.is_some();
    if may_have && launch.job.scheduler.as_ref().is_some_and(|scheduler| *scheduler != Scheduler::Lsf) {
        let (job, uid, log, outputs) =
            (launch.job.clone().into(), launch.uid, launch.log.clone(), launch.home.outputs.clone());
        state.ask(
            key,
            Question::SchedulerEnd { job, uid, log, outputs, surely: was_killed_by_scheduler(launch) },
        );
    }
}

fn was_killed_by_scheduler(launch: &Launch) -> bool {
    launch.stops.iter().any(|stop| stop.head && stop.sent.role == SenderRole::Scheduler)
}

/// LSF gives its reason only in the report that it writes after the job, so that comes as one more snapshot.
pub(super) fn ask_for_lsf_report(state: &mut State, key: u64) {
    let Some(launch) = state.launches.get_mut(&key).filter(|_| state.setup.scope == Scope::Node) else {
        return;
    };
    let is_due = was_killed_by_scheduler(launch) && launch.job.scheduler == Some(Scheduler::Lsf);
    if let Some(path) = launch.report_file.take_if(|_| is_due) {
        launch.questions += 1;
        // It waits for up to a minute, so it has a lane of its own.
        let question = Question::LsfReport { job: launch.job.clone().into(), uid: launch.uid, path };
        let lane = state.next_serial();
        state.task(lane, Task::Ask { launch: key, question });
    }
}

/// Notes the processes that a failed launch leaves running, and asks what it leaves in `/dev/shm`.
pub(super) fn ask_for_leftovers(state: &mut State, key: u64) {
    let Some(launch) = state.launches.get(&key).filter(|_| !state.watches_one_rank()) else { return };
    let names = launch.members.iter().filter_map(|&pid| Some((state.table.name_of(pid)?, pid)));
    let others = names.filter(|(name, _)| *name != "firstfault" && launch.closed_us.is_some());
    let left_running = others.map(|(name, pid)| format!("{name} ({pid})")).take(MOST_LEFT_RUNNING).collect();
    let top = |key: u64| state.lineage(key).last().map(|(top, _)| top);
    let (fellows, strangers): (Vec<_>, Vec<_>) = state
        .launches
        .iter()
        .partition(|&(&other, theirs)| top(other) == top(key) || theirs.is_in_job(launch.uid, &launch.job));
    // The job's own earlier steps are not strangers, and a start time is known only to a tick.
    let since_us = fellows.iter().map(|(_, fellow)| fellow.started_us - 20_000).min().unwrap_or(0);
    let busy = strangers.iter().filter(|(_, other)| !other.has_ended()).map(|(_, other)| other.uid).collect();
    if !launch.shm.has_other_mounts {
        state.ask(key, Question::ShmContents { uid: launch.uid, since_us, busy });
    }
    state.launches.entry(key).and_modify(|launch| launch.left_running = left_running);
}

pub(super) fn on_answer(state: &mut State, key: u64, answer: Answer) {
    let Some(launch) = state.launches.get_mut(&key) else { return };
    if !matches!(answer, Answer::Shm(..)) {
        launch.questions = launch.questions.saturating_sub(1);
        launch.published.is_stale |= !matches!(answer, Answer::SchedulerEnd(None) | Answer::Step(None));
    }
    match answer {
        Answer::Shm(at_us, fill) => {
            launch.shm.is_reading = false;
            fill.into_iter().for_each(|fill| sampling::on_shm(launch, at_us, fill, false));
        }
        Answer::FilesystemsAtFault(at_us, fills) => {
            let at_ms = launch.elapsed_ms(at_us);
            fills.into_iter().for_each(|(path, fill)| launch.shm.note(&path, fill, at_ms, Moment::Fault));
        }
        Answer::ShmContents(contents) => {
            contents.into_iter().for_each(|contents| launch.shm.note_contents(contents))
        }
        Answer::Unwound(pids, crashes) => unwinding::on_answer(launch, &pids, &crashes),
        Answer::StillInMpi(tree, in_mpi) => {
            _ = launch.trees.entry(tree).and_modify(|tree| tree.left_early = Some(in_mpi))
        }
        Answer::SchedulerEnd(end) => launch.scheduler_end = end.or(launch.scheduler_end.take()),
        Answer::Output(output) => output.into_iter().for_each(|output| launch.output.set_scanned(output)),
        Answer::Step(step) => step.iter().for_each(|step| naming::name_step(state, key, step)),
    }
}
