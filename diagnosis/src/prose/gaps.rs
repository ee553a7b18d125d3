//! What could not be watched, and what would decide an open question.

use std::collections::{BTreeMap, HashSet};

use firstfault_record::{
    Cause, Confidence, Coverage, CrashKind, ObserverKind, Origin, Scheduler, SourceKind, hostlist,
};

use super::phrases::MAX_RANGES_CHARS;
use crate::facts::Facts;
use crate::hypotheses::{Basis, Event, Hypothesis};
use crate::precedence::Ranking;
use crate::signals::SIGPIPE;
use crate::thresholds::MAX_FINDINGS;
use crate::units;

const MAX_SOURCES: usize = 3;

pub fn all(facts: &Facts, ranking: &Ranking, confidence: &Confidence) -> Vec<String> {
    let (first, is_open) = (&ranking.first, *confidence != Confidence::Confirmed);
    let mut lines = Vec::from_iter(match &first.event {
        Event::Printed(_) if is_open => what_would_decide(facts, &first.cause, &ranking.placement.origin),
        Event::LostNode { stop: None, .. } if first.basis == Basis::Circumstantial => {
            Some("a dead agent looks the same: ask the scheduler for the node's state".to_owned())
        }
        _ => short_backtrace(first),
    });
    if let Event::Hang(hang) = &first.event {
        lines.extend(hang.gaps.iter().cloned());
    }
    let is_alone = !facts.watchers.is_empty() && facts.prefix_watched_alone();
    if is_alone && is_open && !facts.sees_every_end && facts.record.job.hosts.len() > 1 {
        lines.push(
            "no agent watched the other nodes; `firstfault mpirun firstfault rank PROGRAM` needs none"
                .to_owned(),
        );
    } else if !facts.watchers.is_empty()
        && !is_alone
        && !matches!(first.cause, Cause::NodeFailure | Cause::LaunchFailure | Cause::Hang)
    {
        lines.extend(unwatched_ranks(facts));
    }
    lines.extend(flawed_sources(facts));
    if facts.log.left_out > 0 {
        let left_out = units::count(facts.log.left_out as u64, "message");
        lines.push(format!(
            "{left_out} of the commonest kinds, past the limit of {MAX_FINDINGS} for one verdict"
        ));
    }
    lines
}

fn short_backtrace(first: &Hypothesis) -> Option<String> {
    // A stack overflow never leaves callers to capture, which is no gap worth a line.
    let crash =
        first.crash().filter(|crash| crash.kind != CrashKind::StackOverflow || crash.frames.is_empty())?;
    let extent = if crash.frames.is_empty() { "no backtrace" } else { "the backtrace is short" };
    Some(format!("{extent}: {}", crash.note.as_ref()?))
}

/// The ranks that no observer saw, or whose end none did.
fn unwatched_ranks(facts: &Facts) -> Option<String> {
    let lost =
        facts.ranks.iter().filter(|process| process.rank.ended_us.is_some() && !process.end_is_known());
    let count = facts.unwatched_ranks() + lost.clone().count();
    let size = facts.record.launch.world_size.map_or(facts.ranks.len(), |size| size as usize);
    let seen: HashSet<u32> = facts.ranks.iter().filter_map(|process| process.rank.rank).collect();
    // The size is anyone's claim, so only a launch that was mostly seen is gone through.
    let listed = (count <= seen.len() && seen.len() == facts.ranks.len()).then(|| {
        let absent = (0..size as u32).filter(|rank| !seen.contains(rank));
        hostlist::ranges(absent.chain(lost.filter_map(|process| process.rank.rank)))
    });
    let which = listed.filter(|ranges| ranges.len() <= MAX_RANGES_CHARS).map(|ranges| format!(" ({ranges})"));
    (count > 0)
        .then(|| format!("nobody saw how {count} of the {size} ranks ended{}", which.unwrap_or_default()))
}

/// What an agent lacked or lost. A prefix on its own lacks nearly everything, and that is said once.
fn flawed_sources(facts: &Facts) -> Vec<String> {
    let mut hosts: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for observer in facts.watchers.iter().filter(|observer| observer.kind == ObserverKind::Agent) {
        let host = observer.host.as_deref().unwrap_or("a node");
        let flawed = observer
            .sources
            .iter()
            .filter(|source| source.coverage != Coverage::Full && source.kind != SourceKind::Peaks);
        for note in flawed.filter_map(|source| source.note.as_deref()) {
            let hosts = hosts.entry(note).or_default();
            if hosts.last() != Some(&host) {
                hosts.push(host);
            }
        }
    }
    let line = |(note, hosts): (&str, Vec<&str>)| match hosts[..] {
        [host] => format!("on {host}, {note}"),
        _ => format!("on {} nodes, {note}", hosts.len()),
    };
    hosts.into_iter().take(MAX_SOURCES).map(line).collect()
}

fn what_would_decide(facts: &Facts, cause: &Cause, origin: &Origin) -> Option<String> {
    let host = origin.host.as_deref().map_or("the job's nodes", hostlist::short_name);
    let job = facts.log.job.as_deref().unwrap_or("JOB");
    let account = match facts.log.scheduler {
        Some(Scheduler::Slurm) => format!("`sacct -j {job} -o JobID,State,ExitCode,MaxRSS`"),
        Some(Scheduler::Lsf) => format!("`bhist -l {job}`"),
        Some(Scheduler::Sge) => format!("`qacct -j {job}`, the execd's messages file"),
        Some(Scheduler::Pbs) => format!("`qstat -xf {job}`"),
        _ => "the scheduler's record of the job".to_owned(),
    };
    match cause {
        Cause::Killed if origin.signal == Some(SIGPIPE) => None,
        Cause::Killed | Cause::Unknown | Cause::NodeFailure => Some(format!(
            "{account} and `dmesg -T` on {host} would decide; `firstfault explain` reads them with this output"
        )),
        Cause::BusError | Cause::SharedMemoryExhausted => Some(format!(
            "how full the filesystem was: `df -h /dev/shm /tmp` on {host} during a run would show"
        )),
        _ => None,
    }
}
