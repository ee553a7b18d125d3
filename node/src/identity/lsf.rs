//! Recognises an LSF job: by its cgroup, whose pattern is a setting, else by its environment.

use std::path::Path;

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd};

use super::clues::{Clues, host_names};
use super::membership::Membership;

const DAEMONS: [&str; 2] = ["sbatchd", "res"];

/// A job as a cgroup names it.
#[derive(Debug, Default, PartialEq, Eq)]
struct Named {
    id: String,
    task: Option<u32>,
}

/// Matches one component of a path. `*` is any text; `{job}` is an id, with `[index]` in an array.
fn component(pattern: &str, text: &str, named: &mut Named) -> bool {
    if let Some(rest) = pattern.strip_prefix('*') {
        let mut tails = (0..=text.len()).filter_map(|at| text.get(at..));
        return tails.any(|tail| component(rest, tail, named));
    }
    if let Some(rest) = pattern.strip_prefix("{job}") {
        let after = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let index = after.strip_prefix('[').and_then(|index| index.split_once(']'));
        let id = text[..text.len() - after.len()].to_owned();
        *named = Named { id, task: index.and_then(|(index, _)| index.parse().ok()) };
        return !named.id.is_empty() && component(rest, index.map_or(after, |(_, after)| after), named);
    }
    match pattern.chars().next() {
        Some(c) => text.strip_prefix(c).is_some_and(|text| component(&pattern[c.len_utf8()..], text, named)),
        None => text.is_empty(),
    }
}

/// Matches `pattern` against the top of `path`, and gives the job and the pattern's depth.
fn in_cgroup(pattern: &str, path: &str) -> Option<(Named, usize)> {
    let (mut parts, mut named) = (path.strip_prefix('/')?.split('/'), Named::default());
    let wanted: Vec<&str> = pattern.trim_matches('/').split('/').collect();
    let fits =
        |wanted: &&str| parts.next().is_some_and(|part| part != ".." && component(wanted, part, &mut named));
    wanted.iter().all(fits).then_some((named, wanted.len()))
}

pub(super) fn recognise(clues: &Clues) -> Option<Membership> {
    let environment = clues.environment;
    let cgroup = clues.cgroups().find_map(|path| in_cgroup(clues.lsf_cgroup, path));
    let claimed = environment.number::<u32>("LSB_JOBID").map(|id| id.to_string());
    let id = cgroup.as_ref().map(|(named, _)| named.id.clone()).or(claimed)?;
    let task = cgroup.as_ref().and_then(|(named, _)| named.task).or(environment.number("LSB_JOBINDEX"));
    let mut job = Job {
        scheduler: Some(Scheduler::Lsf),
        id: Some(id),
        proven: cgroup.is_some(),
        array_task: task.filter(|&task| task > 0),
        attempt: u32::from(environment.get("LSB_RESTART") == Some("Y")),
        name: environment.label("LSB_JOBNAME"),
        account: environment.label("LSB_PROJECT_NAME"),
        partition: environment.label("LSB_QUEUE"),
        cores: environment.get("LSB_MCPU_HOSTS").map(|list| {
            list.split_whitespace()
                .skip(1)
                .step_by(2)
                .filter_map(|slots| slots.parse().ok())
                .fold(0, u32::saturating_add)
        }),
        ..Job::default()
    };
    // `hostA 4 hostB 2`, or each host once for each of its slots.
    let by_slots =
        environment.get("LSB_MCPU_HOSTS").map(|list| host_names(list.split_whitespace().step_by(2)));
    let hosts =
        by_slots.unwrap_or_else(|| host_names(environment.get("LSB_HOSTS").unwrap_or("").split_whitespace()));
    // `res` starts a job's remote tasks as well as its script, and `sbatchd` only the script.
    let is_here = |first: &String| firstfault_record::hostlist::same_host(first, clues.host);
    let first = hosts.first().map_or(clues.parent_name == "sbatchd", is_here)
        && environment.get("LSF_PM_TASKID").is_none();
    if clues.wants_hosts {
        job.hosts = hosts;
    }
    let limit = environment.get("LSB_CG_MEMLIMIT").map(|hex| hex.trim_start_matches("0x"));
    job.limits.memory_bytes =
        limit.and_then(|hex| u64::from_str_radix(hex, 16).ok()).filter(|&bytes| bytes > 0);
    let report_file = environment.get("LSB_OUTPUTFILE").map(|name| {
        let name = name.replace("%J", job.id.as_deref().unwrap_or_default());
        Path::new(environment.get("LS_SUBCWD").unwrap_or_default())
            .join(name.replace("%I", &job.array_task.unwrap_or(0).to_string()))
    });
    Some(Membership {
        job,
        report_file,
        // The name of the job's spool file starts with the time of submission.
        run: environment.label("LSB_JOBFILENAME").unwrap_or_default(),
        is_job_script: first && DAEMONS.contains(&clues.parent_name),
        cgroup_depth: cgroup.map(|(_, depth)| depth),
        ..Membership::default()
    })
}

/// The head of each of LSF's reports on `job` in `text`, without the job's own output below it.
pub fn reports<'a>(job: &Job, text: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let index = job.array_task.map(|task| format!("[{task}]")).unwrap_or_default();
    let name = format!("{}{index}:", job.id.as_deref().unwrap_or_default());
    let own = text.split("\nSubject: Job ").skip(1).filter(move |report| report.starts_with(&name));
    own.filter_map(|report| report.split("\nThe output (if any)").next())
}

/// Reads a line of such a report for its `TERM_` reason.
pub(super) fn end_in(line: &str) -> Option<SchedulerEnd> {
    let reason = match line.strip_prefix("TERM_")?.split_once(": ")?.0 {
        "RUNLIMIT" | "CPULIMIT" | "DEADLINE" => EndReason::TimeLimit,
        "MEMLIMIT" | "SWAP" => EndReason::MemoryLimit,
        "OWNER" | "ADMIN" | "FORCE_OWNER" | "FORCE_ADMIN" | "BUCKET_KILL" => EndReason::Cancelled,
        "PREEMPT" | "REQUEUE_OWNER" | "REQUEUE_ADMIN" | "WINDOW" | "LOAD" | "MC_RECALL" | "RC_RECLAIM" => {
            EndReason::Preempted
        }
        _ => return None,
    };
    Some(SchedulerEnd { reason, text: line.trim().to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(variables: &str, cgroups: &str) -> Membership {
        Clues::sample(variables, cgroups, recognise)
    }

    #[test]
    fn the_pattern_finds_job_and_index_from_the_root() {
        let found = |path| in_cgroup("/lsf/*/job.{job}.*", path).map(|(named, _)| (named.id, named.task));
        assert_eq!(found("/lsf/east/job.41.99.17/tsk.41.2"), Some(("41".into(), None)));
        assert_eq!(found("/lsf/east/job.41[3].99.17"), Some(("41".into(), Some(3))));
        assert_eq!(found("/user.slice/lsf/east/job.41.99.17"), None);
        assert_eq!(found("/lsf/east"), None);
    }

    #[test]
    fn only_this_jobs_report_gives_its_reason() {
        let job = membership("LSB_JOBID=41", "").job;
        let text = "\nSubject: Job 41: <a> Exited\necho TERM_OWNER: no\nTERM_PREEMPT: job killed after preemption.\n\
            The output (if any) follows:\nTERM_ADMIN: no\n\nSubject: Job 410: <b> Exited\nTERM_RUNLIMIT: another's\n";
        let reasons: Vec<_> =
            reports(&job, text).flat_map(str::lines).filter_map(end_in).map(|end| end.reason).collect();
        assert_eq!(reasons, [EndReason::Preempted]);
    }

    #[test]
    fn index_zero_is_no_array() {
        let job =
            membership("LSB_JOBID=41 LSB_JOBINDEX=0 LSB_MCPU_HOSTS=a+4+b+2 LSB_CG_MEMLIMIT=0x1000", "0::/")
                .job;
        assert_eq!((job.array_task, job.limits.memory_bytes, job.proven), (None, Some(4096), false));
        assert_eq!((job.hosts, job.cores), (vec!["a".into(), "b".into()], Some(6)));
    }
}
