//! Recognises a Grid Engine job, which often has no cgroup.
//!
//! The proof is the shepherd: root starts one above each job, in a spool directory that only the
//! scheduler can write and whose `config` file names the job.

use std::fs;
use std::path::{Path, PathBuf};

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd};

use super::clues::{Clues, host_names};
use super::environment::{Environment, label};
use super::membership::Membership;

/// The shepherd's `config`.
struct Config(String);

impl Config {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

fn spool_directory(shepherd: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{shepherd}/cwd")).ok()
}

/// The job id in a cgroup of Open Cluster Scheduler, Son of Grid Engine or Univa Grid Engine, and
/// how many of the path's components lead to the job's cgroup.
fn in_cgroup(path: &str) -> Option<(String, usize)> {
    let parts: Vec<&str> = path.strip_prefix('/')?.split('/').take(12).collect();
    let (name, depth) = match parts[..] {
        ["UGE" | "sge", job, ..] => (job, 2),
        ["system.slice", unit, ..] => (unit.strip_prefix("sge-")?, 2),
        _ => {
            let jobs = parts.iter().position(|part| part.ends_with("-jobs.slice"))?;
            let top = parts[jobs].strip_suffix("-jobs.slice")?;
            // systemd nests a slice once for each dash in its name.
            let above = top.match_indices('-').map(|(at, _)| &top[..at]).chain([top]).map(Some);
            let is_from_root = above.eq(parts[..jobs].iter().map(|part| part.strip_suffix(".slice")));
            let rest = parts
                .get(jobs + 1)?
                .strip_prefix(top)
                .filter(|_| is_from_root && parts[0] != "user.slice")?;
            (rest.strip_prefix("-jobs-").or_else(|| rest.strip_prefix('.'))?, jobs + 2)
        }
    };
    Some((name.split(['.', '-']).next()?.parse::<u32>().ok()?.to_string(), depth))
}

/// `h_rt` in execd's copy of a job, where each request is its name and then its value as the user typed it.
/// Neither the environment nor the shepherd's `config` has it.
fn wall_seconds(job_file: &[u8]) -> Option<u64> {
    let request = &job_file[memchr::memmem::find(job_file, b"h_rt\0")? + 5..];
    let is_time =
        |text: &&[u8]| !text.is_empty() && text.iter().all(|byte| byte.is_ascii_digit() || *byte == b':');
    let typed = request[..request.len().min(48)].split(|byte| !byte.is_ascii_graphic()).find(is_time)?;
    let mut fields = str::from_utf8(typed)
        .ok()?
        .split(':')
        .map(|field| if field.is_empty() { Some(0) } else { field.parse().ok() });
    fields.try_fold(0_u64, |seconds, field| seconds.checked_mul(60)?.checked_add(field?))
}

/// execd keeps job 12345678, task 1, as `jobs/00/1234/5678.1`.
fn job_file(active_jobs: &Path, id: &str, task: Option<u32>) -> Option<Vec<u8>> {
    let id: u32 = id.parse().ok()?;
    let name = format!(
        "jobs/{:02}/{:04}/{:04}.{}",
        id / 100_000_000,
        id / 10_000 % 10_000,
        id % 10_000,
        task.unwrap_or(1)
    );
    let path = active_jobs.with_file_name(name);
    fs::read(&path).or_else(|_| fs::read(path.join("common"))).ok()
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
    let (environment, is_shepherd) = (clues.environment, |name: &str| name.starts_with("sge_shepherd"));
    let cgroup = clues.cgroups().find_map(in_cgroup);
    let claimed = environment.get("SGE_JOB_SPOOL_DIR").or(environment.get("SGE_TASK_ID"));
    if cgroup.is_none() && claimed.is_none() && !is_shepherd(clues.parent_name) {
        return None;
    }
    let shepherd = clues.ancestors().find(|(_, status)| is_shepherd(&status.name) && status.uid == 0);
    let mut membership =
        describe(shepherd.and_then(|(pid, _)| spool_directory(pid)), environment, cgroup, clues.wants_hosts)?;
    membership.is_job_script &= is_shepherd(clues.parent_name);
    Some(membership)
}

/// The job's script that root's shepherd starts, which can end before it could be asked.
pub(super) fn started_by(shepherd: u32) -> Option<Membership> {
    describe(spool_directory(shepherd), &Environment::default(), None, true)
        .filter(|membership| membership.is_job_script)
}

fn describe(
    spool: Option<PathBuf>,
    environment: &Environment,
    cgroup: Option<(String, usize)>,
    wants_hosts: bool,
) -> Option<Membership> {
    let read = |name: &str| fs::read_to_string(spool.as_ref()?.join(name)).ok();
    let config = Config(read("config").unwrap_or_default());
    let proven = config.get("job_id").map(label).or_else(|| Some(cgroup.as_ref()?.0.clone()));
    let task = config.get("ja_task_id").or(environment.get("SGE_TASK_ID"));
    // A task that qrsh started has a directory below its job's, and a name and a slot count of its own.
    let is_master =
        spool.as_deref().and_then(Path::parent).is_some_and(|above| above.ends_with("active_jobs"));
    let of_master = |name: &str| config.get(name).filter(|value| is_master && *value != "none").map(label);
    let mut job = Job {
        scheduler: Some(Scheduler::Sge),
        cluster: environment.label("SGE_CELL").filter(|cell| cell != "default"),
        proven: proven.is_some(),
        id: Some(proven.or_else(|| environment.number::<u32>("JOB_ID").map(|id| id.to_string()))?),
        array_task: task.and_then(|task| task.parse().ok()).filter(|&task| task > 0),
        attempt: environment.number::<u32>("RESTARTED").unwrap_or(0).min(1),
        name: of_master("job_name").or_else(|| environment.label("JOB_NAME").filter(|name| name != "petask")),
        account: of_master("acct_project")
            .or_else(|| of_master("account").filter(|account| account != "sge")),
        partition: of_master("queue"),
        cores: is_master.then(|| config.get("pe_slots").and_then(|slots| slots.parse().ok()).unwrap_or(1)),
        ..Job::default()
    };
    let active_jobs =
        spool.as_ref().and_then(|spool| spool.ancestors().find(|path| path.ends_with("active_jobs")));
    if wants_hosts {
        job.hosts = host_names(
            read("pe_hostfile").unwrap_or_default().lines().filter_map(|line| line.split(' ').next()),
        );
        let file = active_jobs
            .zip(job.id.as_deref())
            .and_then(|(active_jobs, id)| job_file(active_jobs, id, job.array_task));
        job.limits.wall_seconds = file.as_deref().and_then(wall_seconds);
    }
    job.limits.memory_bytes = config.get("h_rss").and_then(size);
    // A parallel job's remote tasks each carry the time of their own qrsh, and its hosts must agree.
    let submitted = config.get("submission_time").filter(|_| is_master && config.get("pe") == Some("none"));
    Some(Membership {
        job,
        run: submitted.unwrap_or_default().to_owned(),
        is_job_script: is_master,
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
            "/ocs.slice/ocs-east.slice/ocs-east-jobs.slice/ocs-east-jobs-41.slice/ocs-east.41-1.n2.scope",
            "/ocs.slice/ocs-jobs.slice/ocs-jobs-41.3.slice/ocs.41.3.master.scope",
        ] {
            assert_eq!(in_cgroup(path).unwrap().0, "41", "{path}");
        }
        assert_eq!(in_cgroup("/user.slice/user-5.slice/UGE/41.1"), None);
        assert_eq!(
            in_cgroup("/user.slice/user-5.slice/user@5.service/a.slice/a-jobs.slice/a.41.scope"),
            None
        );
    }

    #[test]
    fn the_run_time_limit_is_read_as_it_was_typed() {
        let limit = |typed: &str| wall_seconds(format!("mem\0h_rt\0\0\0\0\x03{typed}\0@N").as_bytes());
        assert_eq!(["90", "2:00:30", ":5:", "INFINITY"].map(limit), [Some(90), Some(7230), Some(300), None]);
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
