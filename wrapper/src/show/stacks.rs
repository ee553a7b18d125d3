//! `firstfault show --stacks JOB`: where the ranks of a running job are now.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use firstfault_diagnosis::hang;
use firstfault_record::{JobName, Record, hostlist};

use crate::lookup::Lookup;
use crate::messages;

const MOST_HOSTS_NAMED: usize = 8;

pub fn run(lookup: &Lookup, job: &str) -> anyhow::Result<ExitCode> {
    let mut answer = lookup.stacks(job).map_err(|why| anyhow!("could not ask the nodes of {job}: {why}"))?;
    let step = JobName::parse(job).step.map(|step| format!(".{step}"));
    let is_named = |record: &Record| {
        record.launch.step.as_ref().zip(step.as_ref()).is_some_and(|(own, step)| own.ends_with(step))
    };
    if answer.records.iter().any(is_named) {
        answer.records.retain(is_named);
    }
    let listings: Vec<String> =
        answer.records.iter().filter_map(|record| hang::listing(record, answer.question)).collect();
    io::stdout().write_all(listings.join("\n").as_bytes())?;
    let silent = &answer.silent_hosts;
    let mut named: Vec<&str> =
        silent.iter().take(MOST_HOSTS_NAMED).map(|host| hostlist::short_name(host)).collect();
    let more = format!("{} more", silent.len() - named.len());
    named.extend((silent.len() > named.len()).then_some(more.as_str()));
    match (listings.is_empty(), named.join(", ")) {
        (false, hosts) if hosts.is_empty() => {}
        (false, hosts) => messages::say(&format!("no answer came in time from {hosts}")),
        (true, hosts) if !hosts.is_empty() => bail!("no answer came in time from {hosts}"),
        (true, _) => {
            messages::say(&match (answer.records.is_empty(), lookup.is_admin()) {
                (false, _) => format!("{job} has no running ranks at the moment"),
                (true, true) => format!("{job} is not running on any node that has an agent"),
                (true, false) => format!(
                    "no job {job} of yours is running on a node that has an agent. Other users' jobs need the admin token"
                ),
            });
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
