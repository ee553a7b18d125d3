//! The evidence about memory and shared memory.

use firstfault_record::{Cause, Filesystem, MemoryLimit, MemoryUse, OomKill};

use super::phrases;
use crate::hypotheses::{Event, Hypothesis, Memory, Note, RankMemory};
use crate::signals::SIGBUS;
use crate::thresholds::GROWTH_SAMPLES;
use crate::units::{self, bytes};

pub fn kill(kill: &OomKill) -> String {
    let victim =
        kill.pid.map_or_else(|| "a process".to_owned(), |pid| phrases::process(pid, kill.command.as_deref()));
    let limit = match (&kill.limit, kill.limit_bytes.map(bytes)) {
        (MemoryLimit::Numa, _) => ", its NUMA nodes were full".to_owned(),
        (MemoryLimit::Node, Some(size)) => format!(", the node's {size} ran out"),
        (MemoryLimit::Unknown, _) | (_, None) => String::new(),
        (whose, Some(size)) => format!(", {whose} limit {size}"),
    };
    match kill.named {
        true => format!("OOM kill of {victim}{limit}"),
        false => format!("{victim} died of SIGKILL as its cgroup counted an OOM kill{limit}"),
    }
}

pub fn remarks(first: &Hypothesis) -> Vec<String> {
    let crash = first.crash().filter(|crash| crash.signal == SIGBUS && first.cause != Cause::HardwareError);
    let mut all = Vec::from_iter(crash.and_then(|crash| crash.mapping.as_ref()).map(|mapping| {
        format!("the fault was {} into a mapping of {}", bytes(mapping.offset_bytes), mapping.path)
    }));
    for note in &first.notes {
        match *note {
            Note::Memory(Memory::OtherJobs { own_bytes, others_bytes }) => {
                all.push(format!(
                    "this job held {} there; other processes held about {}",
                    bytes(own_bytes),
                    bytes(others_bytes)
                ));
            }
            Note::Memory(Memory::Tmpfs { own_bytes, shared_bytes }) => {
                all.push(format!(
                    "{} of the job's {} was files in tmpfs or shared memory",
                    bytes(shared_bytes),
                    bytes(own_bytes)
                ));
            }
            Note::Memory(Memory::Ranks(ref ranks)) => {
                all.push(largest(ranks));
                all.extend(
                    ranks.needed_bytes.map(|floor| {
                        format!("at that size, the node's ranks need at least {}", bytes(floor))
                    }),
                );
            }
            Note::Filled { filesystem, measured } => all.extend(filled(filesystem, measured)),
            Note::HadRoom { filesystem: Filesystem { path, size_bytes, .. }, used_bytes } => {
                all.push(format!("{path} had room: {} of {} in use", bytes(used_bytes), bytes(*size_bytes)));
            }
            _ => {}
        }
    }
    if let Event::OomKill { kill, .. } = first.event {
        all.extend(by_kind(&kill.charged));
    }
    all
}

fn by_kind(usage: &MemoryUse) -> Option<String> {
    let [anonymous, shared, cache] =
        [usage.anonymous_bytes?, usage.shared_bytes?, usage.cache_bytes?].map(bytes);
    Some(format!("in all {anonymous} anonymous, {shared} shared or in tmpfs, {cache} cache"))
}

fn largest(memory: &RankMemory) -> String {
    let rank = memory.largest;
    let name = rank
        .rank
        .map_or_else(|| phrases::process(rank.pid, rank.command.as_deref()), |rank| format!("rank {rank}"));
    let mut text = format!("{name} held {}", bytes(memory.bytes));
    text.extend(memory.ratio.map(|ratio| format!(", {ratio:.1}x the median rank")));
    text.extend(memory.growth.map(|growth| format!(", growing {}/s", bytes(growth.bytes_per_second))));
    let history: Vec<u64> = rank.rss.points.iter().map(|&(_, held)| held).chain([memory.bytes]).collect();
    if history.len() > GROWTH_SAMPLES {
        text += &format!("    {}", units::sparkline(&history, 8));
    }
    let Some(here) = memory.here else { return text };
    let against =
        memory.usual.map(|usual| format!(", against {usual} on the other nodes")).unwrap_or_default();
    format!("no rank stands out: {} here{against}; {text}", units::count(here, "rank"))
}

fn filled(filesystem: &Filesystem, measured: bool) -> Vec<String> {
    let (path, size) = (&filesystem.path, filesystem.size_bytes);
    let used = filesystem.at_fault_bytes.filter(|_| measured);
    let mut text = match used {
        Some(used) => format!("{path} was full: {} of {}", bytes(used), bytes(size)),
        None => {
            format!("{path} holds {}, and the rank had just touched about as much as was free", bytes(size))
        }
    };
    if let Some(before) = filesystem.before_bytes {
        let own = used.unwrap_or(size).saturating_sub(before.max(filesystem.leftover_bytes.unwrap_or(0)));
        text += &format!("; {} came with this job, unlinked segments included", bytes(own));
    }
    let leftovers = filesystem.leftover_bytes.filter(|&leftovers| leftovers > size / 100);
    [text]
        .into_iter()
        .chain(leftovers.map(|size| format!("{} of it was left behind by earlier jobs", bytes(size))))
        .collect()
}
