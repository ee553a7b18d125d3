//! A job that was ended from outside: by its scheduler, from its terminal, or by a signal to its launcher.

use firstfault_record::{Cause, EndReason, Scheduler, SenderRole};

use super::exits::outlived;
use super::hypothesis::{Basis, Event, Hypothesis, Signal, Stop, Tier};
use crate::facts::Facts;
use crate::signals::{SIGINT, SIGKILL, SIGUSR1, SIGUSR2, SIGXCPU};
use crate::thresholds::{LONGEST_GRACE_US, NEAR_DEADLINE_US, ONE_ACTION_US, OUTLIVED_US};

pub fn of_job<'a>(facts: &'a Facts, faults: &[Hypothesis]) -> Option<Hypothesis<'a>> {
    let statement =
        facts.watchers.iter().find_map(|&observer| Some((observer, observer.scheduler_end.as_ref()?)));
    let signal = to_head(facts, faults).or_else(|| {
        let last = from_scheduler(facts).max_by_key(|signal| signal.moment.at_us);
        last.filter(|_| statement.is_some() || polled_limit_exceeded(facts).is_some())
    });
    let mut stop = match statement {
        Some((_, end)) => {
            let event = Event::Stop(Stop { signal, statement, exceeded_bytes: None });
            Hypothesis::new(cause(&end.reason), Tier::Stopped, Basis::Stated, event)
        }
        None => from_signal(facts, signal?),
    };
    stop.moment = signal.and_then(|head| {
        let same_action =
            from_scheduler(facts).filter(|other| !other.moment.surely_before(&head.moment, ONE_ACTION_US));
        same_action.chain([head]).map(|signal| signal.moment).min_by_key(|moment| moment.at_us)
    });
    Some(stop)
}

/// Ranks that the scheduler stopped, unasked by any failure and without the job's script, were cancelled as a step.
pub fn of_step<'a>(facts: &'a Facts) -> Option<Hypothesis<'a>> {
    let signal = from_scheduler(facts).min_by_key(|signal| signal.moment.at_us)?;
    // A launcher that tears down its own job has the scheduler kill its step, but only afterwards.
    let came_first = facts.ranks.iter().all(|process| {
        let by_launcher = process.rank.told_to_stop.as_ref().filter(|sent| sent.role == SenderRole::Launcher);
        by_launcher
            .is_none_or(|sent| signal.moment.surely_before(&facts.moment(process.observer, sent.at_us), 0))
    });
    (came_first && facts.sees_every_end && facts.any_rank_failed()).then(|| Hypothesis {
        tier: Tier::LastResort,
        basis: Basis::Circumstantial,
        moment: Some(signal.moment),
        ..from_signal(facts, signal)
    })
}

fn cause(reason: &EndReason) -> Cause {
    match reason {
        EndReason::TimeLimit => Cause::TimeLimit,
        EndReason::MemoryLimit => Cause::OutOfMemory,
        EndReason::Preempted => Cause::Preempted,
        EndReason::NodeFailure => Cause::NodeFailure,
        EndReason::Cancelled => Cause::Cancelled,
        EndReason::Other(_) => Cause::Unknown,
    }
}

/// The signals to the processes that are not ranks, each with whether it went to the job's head.
fn to_others<'a>(facts: &'a Facts) -> impl Iterator<Item = (Signal<'a>, bool)> {
    let stops =
        facts.watchers.iter().flat_map(|&observer| observer.stops.iter().map(move |stop| (observer, stop)));
    stops.map(|(observer, stop)| {
        let moment = facts.moment(observer, stop.sent.at_us);
        (Signal { observer, target: Some(&stop.target), sent: &stop.sent, moment }, stop.head)
    })
}

/// What the scheduler sent to ranks and daemons.
fn from_scheduler<'a>(facts: &'a Facts) -> impl Iterator<Item = Signal<'a>> {
    let to_ranks = facts.ranks.iter().flat_map(move |process| {
        let observer = process.observer;
        let all = process.rank.told_to_stop.iter().chain(&process.rank.killed_by);
        all.map(move |sent| Signal {
            observer,
            target: None,
            sent,
            moment: facts.moment(observer, sent.at_us),
        })
    });
    let all = to_ranks.chain(to_others(facts).map(|(signal, _)| signal));
    all.filter(|signal| signal.sent.role == SenderRole::Scheduler)
}

/// The first signal to the script, the prefix or the launcher that the job did not outlive.
fn to_head<'a>(facts: &'a Facts, faults: &[Hypothesis]) -> Option<Signal<'a>> {
    let ran_on = faults.iter().any(|fault| fault.tier == Tier::Struck && fault.cause != Cause::Killed);
    // Only these two announce a limit with a user signal; Slurm's are the user's own request.
    let announces = matches!(facts.record.job.scheduler, Some(Scheduler::Lsf | Scheduler::Sge));
    let ranks_stopped =
        facts.ranks.iter().filter_map(|rank| Some(facts.moment(rank.observer, rank.teardown()?.at_us)));
    let ranks_stopped = ranks_stopped.min_by_key(|moment| moment.at_us);
    let is_fatal = |Signal { observer, target, sent, moment }: &Signal| {
        let by_outsider = sent.role == SenderRole::Outside;
        // The prefix cannot pass SIGKILL on, so the ranks ran on until a fault of their own.
        let missed_the_job = by_outsider && sent.signal == SIGKILL && *target == Some("firstfault") && ran_on;
        let was_handled = by_outsider
            && sent.signal != SIGKILL
            && facts.script.is_some_and(|script| outlived(script.rank, sent))
            && ranks_stopped.is_none_or(|stopped| moment.surely_before(&stopped, OUTLIVED_US));
        matches!(sent.role, SenderRole::Scheduler | SenderRole::Terminal | SenderRole::Outside)
            && !missed_the_job
            && !was_handled
            && (announces || !matches!(sent.signal, SIGUSR1 | SIGUSR2))
            && observer.at_us.is_none_or(|at_us| at_us.saturating_sub(sent.at_us) < LONGEST_GRACE_US)
    };
    let to_head = to_others(facts).filter_map(|(signal, head)| head.then_some(signal));
    to_head.filter(is_fatal).min_by_key(|signal| signal.moment.at_us)
}

/// The reason, as far as a signal and the job's state can give it.
fn from_signal<'a>(facts: &Facts, signal: Signal<'a>) -> Hypothesis<'a> {
    let (job, sent) = (&facts.record.job, signal.sent);
    let warns_of_time = match job.scheduler {
        Some(Scheduler::Lsf) => sent.signal == SIGUSR2,
        Some(Scheduler::Sge) => sent.signal == SIGUSR1,
        _ => false,
    };
    let deadline_us = job.limits.deadline_us;
    let past_deadline = deadline_us.is_some_and(|at_us| sent.at_us > at_us.saturating_sub(NEAR_DEADLINE_US));
    let may_be_time =
        matches!(job.scheduler, Some(Scheduler::Slurm | Scheduler::Pbs)) && deadline_us.is_none();
    let exceeded_bytes = polled_limit_exceeded(facts);
    let (cause, basis) = match sent.signal {
        SIGINT if sent.role != SenderRole::Scheduler => (Cause::Cancelled, Basis::Stated),
        _ if sent.role != SenderRole::Scheduler => (Cause::Killed, Basis::Stated),
        _ if warns_of_time || past_deadline || sent.signal == SIGXCPU => (Cause::TimeLimit, Basis::Inferred),
        // LSF ends a job that it finds over its memory with the very signals of a bkill.
        _ if exceeded_bytes.is_some() => (Cause::OutOfMemory, Basis::Inferred),
        _ if may_be_time => (Cause::Cancelled, Basis::Circumstantial),
        _ => (Cause::Cancelled, Basis::Inferred),
    };
    let exceeded_bytes = exceeded_bytes.filter(|_| cause == Cause::OutOfMemory);
    let stop = Stop { signal: Some(signal), statement: None, exceeded_bytes };
    Hypothesis::new(cause, Tier::Stopped, basis, Event::Stop(stop))
}

/// The job's memory limit, if a node's ranks were over it and the kernel was not enforcing it.
fn polled_limit_exceeded(facts: &Facts) -> Option<u64> {
    facts.watchers.iter().find_map(|observer| {
        let (memory, limit) = (observer.memory.as_ref()?, observer.job.limits.memory_bytes?);
        let resident = observer.ranks.iter().filter_map(|rank| rank.rss.last()).fold(0, u64::saturating_add);
        let peaks = observer.ranks.iter().filter_map(|rank| rank.peak_rss_bytes).max();
        let used = memory.usage.last().max(peaks).unwrap_or(0).max(resident);
        (used > limit && memory.limit_bytes.is_none_or(|hard| hard > limit)).then_some(limit)
    })
}
