//! Recognises a Grid Engine job, which often has no cgroup.
//!
//! The proof is the shepherd: root starts one above each job, in a spool directory that only the
//! scheduler can write and whose `config` file names the job.

use std::fs;
use std::path::{Path, PathBuf};

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd};

use super::{Clues, Membership, environment::label, host_names};

/// The shepherd's `config`.
struct Config(String);

impl Config {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

fn spool_directory(clues: &Clues) -> Option<PathBuf> {
    let shepherd = |name: &str| name.starts_with("sge_shepherd");
    let (pid, _) = clues.ancestors().find(|(_, status)| shepherd(&status.name) && status.uid == 0)?;
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// The job id in a cgroup of Open Cluster Scheduler, Son of Grid Engine or Univa Grid Engine, and
/// how many of the path's components lead to the job's cgroup.
fn in_cgroup(path: &str) -> Option<(String, usize)> {
    let parts: Vec<&str> = path.strip_prefix('/')?.split('/').take(3).collect();
    let (name, depth) = match parts[..] {
        ["UGE" | "sge", job, ..] => (job, 2),
        ["system.slice", unit, ..] => (unit.strip_prefix("sge-")?, 2),
        [top, jobs, unit] => {
            let top = top
                .strip_suffix(".slice")
                .filter(|top| *top != "user" && jobs == format!("{top}-jobs.slice"))?;
            let rest = unit.strip_prefix(top)?;
            (rest.strip_prefix("-jobs-").or_else(|| rest.strip_prefix('.'))?, 3)
        }
        _ => return None,
    };
    Some((name.split(['.', '-']).next()?.parse::<u32>().ok()?.to_string(), depth))
}

/// A size as Grid Engine writes it: capitals count in 1024s, small letters in 1000s.
fn size(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |letters: &str| letters.find(&text[number.len()..]).map(|at| at as i32 + 1);
    let unit = match number.len() == text.len() {
        true => 1.0,
        false => {
            power("KMGT").map(|n| 1024_f64.powi(n)).or_else(|| power("kmgt").map(|n| 1000_f64.powi(n)))?
        }
    };
    Some((number.parse::<f64>().ok()? * unit) as u64)
}

pub(super) fn recognise(clues: &Clues) -> Option<Membership> {
    let environment = clues.environment;
    let cgroup = clues.cgroups().find_map(in_cgroup);
    if cgroup.is_none() && environment.get("SGE_JOB_SPOOL_DIR").or(environment.get("SGE_TASK_ID")).is_none() {
        return None;
    }
    let spool = spool_directory(clues);
    let read = |name: &str| fs::read_to_string(spool.as_ref()?.join(name)).ok();
    let config = Config(read("config").unwrap_or_default());
    let proven = config.get("job_id").map(label).or_else(|| Some(cgroup.as_ref()?.0.clone()));
    let task = config.get("ja_task_id").or(environment.get("SGE_TASK_ID"));
    let mut job = Job {
        scheduler: Some(Scheduler::Sge),
        cluster: environment.label("SGE_CELL").filter(|cell| cell != "default"),
        proven: proven.is_some(),
        id: Some(proven.or_else(|| environment.number::<u32>("JOB_ID").map(|id| id.to_string()))?),
        array_task: task.and_then(|task| task.parse().ok()).filter(|&task| task > 0),
        attempt: environment.number::<u32>("RESTARTED").unwrap_or(0).min(1),
        name: environment.label("JOB_NAME"),
        ..Job::default()
    };
    if clues.wants_hosts {
        job.hosts = host_names(
            read("pe_hostfile").unwrap_or_default().lines().filter_map(|line| line.split(' ').next()),
        );
    }
    job.limits.memory_bytes = config.get("h_rss").and_then(size);
    // A task that qrsh started has a directory below its job's.
    let in_job_directory = |spool: &Path| spool.parent().is_some_and(|above| above.ends_with("active_jobs"));
    let active_jobs =
        spool.as_ref().and_then(|spool| spool.ancestors().find(|path| path.ends_with("active_jobs")));
    // A parallel job's remote tasks each carry the time of their own qrsh, and its hosts must agree.
    let is_serial = config.get("pe") == Some("none") && spool.as_deref().is_some_and(in_job_directory);
    let submitted = config.get("submission_time").filter(|_| is_serial);
    Some(Membership {
        job,
        run: submitted.unwrap_or_default().to_owned(),
        on_first_host: clues.parent_name.starts_with("sge_shepherd")
            && spool.as_deref().is_some_and(in_job_directory),
        cgroup_depth: cgroup.map(|(_, depth)| depth),
        log: active_jobs.map(|path| path.with_file_name("messages")),
        ..Membership::default()
    })
}

/// Reads a line of execd's log for a limit that `job` broke. A `qdel` leaves no such line.
pub(super) fn end_in(line: &str, job: &Job) -> Option<SchedulerEnd> {
    let (_, message) = line.rsplit_once('|')?;
    let (name, what) = message.strip_prefix("job ")?.split_once(' ')?;
    let (id, task) = name.split_once('.').map_or((name, None), |(id, task)| (id, task.parse().ok()));
    if job.id.as_deref() != Some(id)
        || job.array_task.zip(task).is_some_and(|(own, named): (u32, u32)| own != named)
    {
        return None;
    }
    let limit = what.strip_prefix("exceeds job ").and_then(|rest| rest.split('"').nth(1));
    let reason = match limit {
        Some(limit) if limit.ends_with("_vmem") || limit.ends_with("_rss") => EndReason::MemoryLimit,
        Some(limit) if limit.ends_with("_cpu") || limit.ends_with("_rt") => EndReason::TimeLimit,
        _ if what.starts_with("exceeded ") && what.contains(" wallclock time") => EndReason::TimeLimit,
        _ => return None,
    };
    Some(SchedulerEnd { reason, text: message.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_descendants_cgroup_gives_the_job() {
        for path in [
            "/UGE/41.1",
            "/system.slice/sge-41.1.scope",
            "/ocs.slice/ocs-jobs.slice/ocs.41.scope",
            "/ocs.slice/ocs-jobs.slice/ocs-jobs-41.3.slice/ocs.41.3.master.scope",
        ] {
            assert_eq!(in_cgroup(path).unwrap().0, "41", "{path}");
        }
        assert_eq!(in_cgroup("/user.slice/user-5.slice/UGE/41.1"), None);
    }

    #[test]
    fn sizes_count_in_both_bases() {
        assert_eq!(
            ["2M", "2m", "1.5K", "77", "INFINITY"].map(size),
            [Some(2 << 20), Some(2_000_000), Some(1536), Some(77), None]
        );
    }

    #[test]
    fn execds_log_tells_time_from_memory() {
        let job = Job { id: Some("41".into()), array_task: Some(3), ..Job::default() };
        let reason = |message| end_in(&format!("today|main|n1|W|{message}"), &job).map(|end| end.reason);
        assert_eq!(
            reason("job 41.3 exceeded hard wallclock time - initiate terminate method"),
            Some(EndReason::TimeLimit)
        );
        assert_eq!(reason("job 41.4 exceeded hard wallclock time - initiate terminate method"), None);
        assert_eq!(
            reason(r#"job 41 exceeds job hard limit "h_vmem" of queue "q" (2 > limit:1)"#),
            Some(EndReason::MemoryLimit)
        );
    }
}
