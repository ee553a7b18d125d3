//! Recognises a PBS job: by the cgroup hook's directory, else by its environment.

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd};

use super::clues::{Clues, host_names};
use super::environment::label;
use super::membership::Membership;

fn in_cgroup(path: &str) -> Option<&str> {
    path.strip_prefix("/pbs_jobs.service/jobid/")?.split('/').next().filter(|id| !id.is_empty())
}

pub(super) fn recognise(clues: &Clues) -> Option<Membership> {
    let environment = clues.environment;
    let proven = clues.cgroups().find_map(in_cgroup);
    // `41.server`, or `41[3].server` in an array.
    let whole = proven.or(environment.get("PBS_JOBID"))?;
    let (local, server) = whole.split_once('.').unzip();
    let mut parts = local.unwrap_or(whole).split(['[', ']']);
    let mut job = Job {
        scheduler: Some(Scheduler::Pbs),
        cluster: server.map(label),
        id: Some(parts.next()?.parse::<u64>().ok()?.to_string()),
        proven: proven.is_some(),
        array_task: parts
            .next()
            .and_then(|index| index.parse().ok())
            .or(environment.number("PBS_ARRAY_INDEX")),
        name: environment.label("PBS_JOBNAME"),
        account: environment.label("PBS_ACCOUNT"),
        partition: environment.label("PBS_QUEUE"),
        ..Job::default()
    };
    if clues.wants_hosts {
        let listed = environment.get("PBS_NODEFILE").and_then(|path| clues.read_as_user(path));
        job.hosts = host_names(listed.iter().flat_map(|listed| listed.lines()));
        // The file has a line for each rank, and a chunk without `mpiprocs` counts as one.
        let (slots, threads) =
            (listed.map(|listed| listed.lines().count() as u32), environment.number::<u32>("NCPUS"));
        job.cores = slots.map(|slots| slots.saturating_mul(threads.unwrap_or(1)));
    }
    Some(Membership {
        job,
        run: environment.label("PBS_JOBCOOKIE").unwrap_or_default(),
        is_job_script: clues.parent_name == "pbs_mom" && environment.number::<u32>("PBS_NODENUM") == Some(0),
        cgroup_depth: proven.map(|_| 3),
        ..Membership::default()
    })
}

/// Reads a line of a job's output for the limit that it broke.
pub(super) fn end_in(line: &str) -> Option<SchedulerEnd> {
    let reason = match line.split_once("PBS: job killed: ")?.1.split(' ').next()? {
        "walltime" | "cput" => EndReason::TimeLimit,
        "mem" | "vmem" => EndReason::MemoryLimit,
        _ => return None,
    };
    Some(SchedulerEnd { reason, text: line.trim().to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_tasks_cgroup_gives_job_index_and_server() {
        let job =
            Clues::sample("PBS_JOBID=9.other", "4:memory:/pbs_jobs.service/jobid/41[3].east", recognise).job;
        assert_eq!(
            (job.id.as_deref(), job.array_task, job.cluster.as_deref()),
            (Some("41"), Some(3), Some("east"))
        );
        assert!(job.proven);
    }
}
