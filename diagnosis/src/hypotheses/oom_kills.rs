//! The OOM killer's victims: ranks, their workers and the launch's daemons.

use std::collections::{HashMap, HashSet};

use firstfault_record::{Cause, Origin};

use super::hypothesis::{Basis, Event, Hypothesis, Tier};
use crate::facts::{Facts, Moment, Watched};
use crate::signals::SIGKILL;
use crate::thresholds::{OOM_AFTERMATH_US, SIGNAL_SLACK_US};

pub fn all<'a>(facts: &'a Facts) -> Vec<Hypothesis<'a>> {
    let failed = facts.ranks.iter().chain(&facts.script).filter(|process| process.rank.failed());
    let mut failures: Vec<Moment> = failed.filter_map(|process| facts.end_of(process)).collect();
    failures.sort_by_key(|moment| moment.at_us);
    let mut known = HashSet::new();
    let mut all = Vec::new();
    for &observer in facts.watchers.iter().filter(|observer| !observer.oom_kills.is_empty()) {
        let processes =
            || observer.ranks.iter().chain(&observer.script).map(|rank| Watched { observer, rank });
        let by_pid: HashMap<u32, Watched> = processes().map(|process| (process.rank.pid, process)).collect();
        let by_number: HashMap<u32, Watched> =
            processes().filter_map(|process| Some((process.rank.rank?, process))).collect();
        // An agent and a per-rank prefix can both have seen a kill.
        for kill in observer.oom_kills.iter().filter(|kill| known.insert((&observer.host, kill.pid))) {
            let victim = kill.pid.and_then(|pid| by_pid.get(&pid));
            let process = victim.or_else(|| by_number.get(&kill.rank?)).copied();
            let moment = facts.moment(observer, kill.at_us);
            let next = failures.partition_point(|failure| failure.at_us < moment.at_us);
            let failure_follows = failures.iter().skip(next.saturating_sub(1)).take(2).any(|failure| {
                !failure.surely_before(&moment, SIGNAL_SLACK_US)
                    && !moment.surely_before(failure, OOM_AFTERMATH_US)
            });
            let is_certain = kill.named || process.is_some_and(|process| process.rank.killed_by.is_some());
            // A rank can replace a lost worker, or wait for it for ever.
            let carried_on = victim.is_none()
                && process.is_some_and(|rank| rank.teardown().is_some() || !rank.rank.failed());
            let tier = if victim.is_some() || failure_follows { Tier::Struck } else { Tier::Stalled };
            let is_stated = is_certain && tier == Tier::Struck && !carried_on;
            let on_host = Origin { host: observer.host.clone(), pid: kill.pid, ..Origin::default() };
            let mut origin = process.map_or(on_host, |process| process.origin());
            origin.signal = if origin.pid == kill.pid { Some(SIGKILL) } else { origin.signal };
            let basis = if is_stated { Basis::Stated } else { Basis::Inferred };
            all.push(Hypothesis {
                origin,
                process,
                moment: Some(moment),
                slack_us: if kill.named { 0 } else { SIGNAL_SLACK_US },
                ..Hypothesis::new(Cause::OutOfMemory, tier, basis, Event::OomKill { observer, kill })
            });
        }
    }
    all
}
