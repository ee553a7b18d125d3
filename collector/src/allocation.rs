//! The nodes, cores and GPUs that one launch held, which may be a small part of its job's.

use std::collections::HashSet;

use firstfault_record::hostlist::short_name;
use firstfault_record::{LaunchKind, Record};

/// Far beyond any machine. It keeps a made-up size from overflowing the sums.
const MAX_COUNT: u64 = 1 << 24;

#[derive(Debug, PartialEq)]
pub struct Allocation {
    pub nodes: u64,
    pub ranks: u64,
    pub cores: u64,
    pub gpus: u64,
}

impl Allocation {
    /// Where the scheduler did not say, the launch has its nodes' share of the job's cores, or else one
    /// for each rank. Its share of the GPUs is that of the cores, rounded up.
    pub fn of(record: &Record) -> Self {
        let (job, launch) = (&record.job, &record.launch);
        let ranks = u64::from(launch.world_size.unwrap_or(0)).max(record.ranks.len() as u64);
        let nodes = nodes(record).clamp(1, MAX_COUNT);
        let job_nodes = (job.hosts.len() as u64).max(nodes);
        let job_cores = job.cores.map(u64::from).filter(|&cores| cores > 0);
        let share = job_cores.map(|cores| (cores * nodes).div_ceil(job_nodes));
        let cores = launch.cores.map(u64::from).or(share).unwrap_or(ranks.max(nodes)).clamp(1, MAX_COUNT);
        let (part, whole) = job_cores.map_or((nodes, job_nodes), |all| (cores.min(all), all));
        let gpus = (u64::from(job.gpus.unwrap_or(0)) * part).div_ceil(whole).min(MAX_COUNT);
        Self { nodes, ranks, cores, gpus }
    }
}

fn nodes(record: &Record) -> u64 {
    let (job, launch) = (&record.job, &record.launch);
    let seen: HashSet<_> =
        record.ranks.iter().filter_map(|rank| rank.host.as_deref()).map(short_name).collect();
    // Where no rank was seen, the script stands in for one, and its host says nothing of the size.
    let saw_ranks = match &record.observers[..] {
        [] => !seen.is_empty(),
        observers => observers.iter().any(|observer| !observer.ranks.is_empty()),
    };
    let size = launch.world_size.map_or(usize::MAX, |size| size as usize);
    let count = match launch.hosts.len() {
        0 if launch.kind == LaunchKind::Script => job.hosts.len(),
        0 if !saw_ranks => job.hosts.len().min(size),
        // Each rank that is unaccounted for may be on a host that has not reported.
        0 => seen.len() + record.missing_hosts.len().min(size.saturating_sub(record.ranks.len())),
        named => named,
    };
    count.max(seen.len()) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Nodes, cores and GPUs of a launch in a job of 100 hosts, with ranks seen on `hosts`.
    fn held(mut job: Value, launch: Value, hosts: &[&str]) -> [u64; 3] {
        job["hosts"] = (1..=100).map(|node| format!("n{node}")).collect();
        let observer = |(pid, host): (usize, &&str)| {
            let observer = json!({
                "id": pid.to_string(), "host": host, "node": {}, "job": job, "launch": launch, "ranks": [{ "pid": pid }],
            });
            serde_json::from_value(observer).unwrap()
        };
        let prefix = serde_json::from_value(json!({ "id": "prefix", "job": job, "launch": launch })).unwrap();
        let held = Allocation::of(&Record::new("1", hosts.iter().enumerate().map(observer).chain([prefix])));
        [held.nodes, held.cores, held.gpus]
    }

    #[test]
    fn a_launch_holds_its_own_part_of_the_job() {
        let job = json!({ "cores": 1600, "gpus": 400 });
        assert_eq!(held(job.clone(), json!({ "hosts": ["n7"], "cores": 2 }), &["n7"]), [1, 2, 1]);
        assert_eq!(held(job.clone(), json!({ "world_size": 2 }), &["n7", "n8"]), [2, 32, 8]);
        assert_eq!(held(job, json!({ "kind": "script" }), &[]), [100, 1600, 400]);
    }

    #[test]
    fn without_the_schedulers_word_the_ranks_tell_the_size() {
        assert_eq!(held(json!({}), json!({ "world_size": 2 }), &["n7", "n7"]), [1, 2, 0]);
        assert_eq!(held(json!({}), json!({ "world_size": 3 }), &["n7", "n7"]), [2, 3, 0]);
        assert_eq!(held(json!({}), json!({ "world_size": 1 }), &[]), [1, 1, 0]);
        assert_eq!(held(json!({}), json!({}), &[]), [100, 100, 0]);
    }
}
