//! Each scheduler's command for taking a node out of service. It is shown, and never run.

use anyhow::Result;
use firstfault_record::hostlist::short_name;
use firstfault_record::{Scheduler, is_valid_id};

use crate::database::Sql;
use crate::store::search::{self, Filter};
use crate::store::{host_key, nodes};

/// The command for `host`. An agent knows its scheduler only once it has seen a job, so failing `known`
/// and the agent, the node's past failures tell it, and then the rest of its cluster if they all agree.
pub fn find(sql: &mut Sql, host: &str, known: Option<Scheduler>) -> Result<Option<String>> {
    let heartbeat = nodes::find(sql, host)?.map(|node| node.heartbeat).unwrap_or_default();
    let past =
        search::list(sql, &Filter { node: Some(host.into()), limit: Some(10), ..Filter::default() })?.records;
    // Schedulers mind the case of a name, and the key has lost it.
    let spellings = past.iter().filter_map(|listing| listing.verdict.origin.host.as_ref());
    let mut spellings = std::iter::once(&heartbeat.host).chain(spellings).map(|name| short_name(name));
    let name = spellings.find(|name| host_key(name) == host).unwrap_or(host);
    let of_past_jobs = || past.iter().find_map(|listing| listing.job.scheduler.clone());
    if let Some(scheduler) = known.or(heartbeat.scheduler.clone()).or_else(of_past_jobs) {
        return Ok(command(&scheduler, name));
    }
    let neighbours = nodes::all(sql)?.into_iter().filter(|node| node.heartbeat.cluster == heartbeat.cluster);
    let mut schedulers: Vec<_> = neighbours.filter_map(|node| node.heartbeat.scheduler).collect();
    schedulers.dedup();
    Ok(if let [only] = &schedulers[..] { command(only, name) } else { None })
}

/// None for an unknown scheduler, and for a name that would not be safe to paste into a shell.
fn command(scheduler: &Scheduler, host: &str) -> Option<String> {
    if !is_valid_id(host) || host.starts_with('-') {
        return None;
    }
    let reason = "'firstfault: suspect node'";
    match scheduler {
        Scheduler::Slurm => Some(format!("scontrol update NodeName={host} State=DRAIN Reason={reason}")),
        Scheduler::Lsf => Some(format!("badmin hclose -C {reason} {host}")),
        Scheduler::Sge => Some(format!("qmod -d '*@{host}'")),
        Scheduler::Pbs => Some(format!("pbsnodes -o {host}")),
        Scheduler::Other(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_shell_would_act_on_gets_no_command() {
        for host in ["n1;reboot", "$(id)", "n 1", "-a", ""] {
            assert_eq!(command(&Scheduler::Slurm, host), None, "{host}");
        }
    }
}
