//! Recognises a Slurm job: by its cgroup where there is one, else by its environment.

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd, hostlist};

use super::{Clues, Membership};
use crate::clock::SECOND;

/// Step ids from here up stand for the batch, extern and interactive steps.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// What a cgroup path says.
#[derive(Debug, PartialEq, Eq)]
struct Layout<'a> {
    /// `job_<id>`, or a SLUID.
    job: &'a str,
    step: &'a str,
    /// How many of the path's components lead to the job's cgroup.
    depth: usize,
}

/// Matches from the root only, since users can name cgroups as they like further down.
fn layout(path: &str) -> Option<Layout<'_>> {
    let parts: Vec<&str> = path.strip_prefix('/')?.split('/').take(5).collect();
    let v1 =
        |top: &str, user: &str| (top == "slurm" || top.starts_with("slurm_")) && user.starts_with("uid_");
    let v2 = |slice: &str, scope: &str| {
        slice.ends_with(".slice") && slice != "user.slice" && scope.ends_with("slurmstepd.scope")
    };
    let [top, second, job, step, ..] = parts[..] else { return None };
    let sluid =
        job.len() == 14 && job.starts_with('s') && job.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ((v1(top, second) || v2(top, second)) && (job.starts_with("job_") || sluid)).then_some(Layout {
        job,
        step: step.strip_prefix("step_")?,
        depth: 3,
    })
}

/// The job id in the title of a `slurmstepd: [4182.0]` that root runs above the process.
fn id_from_stepd(clues: &Clues) -> Option<String> {
    let (pid, _) = clues.ancestors().find(|(_, status)| status.name == "slurmstepd" && status.uid == 0)?;
    let title = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let id = String::from_utf8_lossy(&title).strip_prefix("slurmstepd: [")?.split('.').next()?.to_owned();
    id.parse::<u32>().is_ok().then_some(id)
}

pub(super) fn recognise(clues: &Clues) -> Option<Membership> {
    let environment = clues.environment;
    let layout = clues.cgroups().find_map(layout);
    let claimed = environment.number::<u32>("SLURM_JOB_ID").map(|id| id.to_string());
    if layout.is_none() && claimed.is_none() {
        return None;
    }
    let in_path = layout.as_ref().and_then(|layout| layout.job.strip_prefix("job_")).map(str::to_owned);
    let proven = in_path.or_else(|| id_from_stepd(clues));
    let srun_step = environment.number::<u32>("SLURM_STEP_ID").filter(|&step| step < FIRST_SPECIAL_STEP);
    let step =
        layout.as_ref().map(|layout| layout.step.to_owned()).or(srun_step.map(|step| step.to_string()));
    let mut job = Job {
        scheduler: Some(Scheduler::Slurm),
        cluster: environment.label("SLURM_CLUSTER_NAME"),
        proven: proven.is_some(),
        id: proven.or(claimed),
        array_job: environment.label("SLURM_ARRAY_JOB_ID"),
        array_task: environment.number("SLURM_ARRAY_TASK_ID"),
        attempt: environment.number("SLURM_RESTART_COUNT").unwrap_or(0),
        name: environment.label("SLURM_JOB_NAME"),
        ..Job::default()
    };
    if clues.wants_hosts {
        job.hosts = environment.get("SLURM_JOB_NODELIST").and_then(hostlist::expand).unwrap_or_default();
    }
    let per_cpu = || {
        environment.number::<u64>("SLURM_MEM_PER_CPU")?.checked_mul(environment.number("SLURM_CPUS_ON_NODE")?)
    };
    let megabytes = environment.number("SLURM_MEM_PER_NODE").or_else(per_cpu).filter(|&size| size > 0);
    job.limits.memory_bytes = megabytes.and_then(|size| size.checked_mul(1 << 20));
    let [start, end] =
        ["SLURM_JOB_START_TIME", "SLURM_JOB_END_TIME"].map(|name| environment.number::<u32>(name));
    job.limits.deadline_us = end.map(|end| i64::from(end) * SECOND);
    job.limits.wall_seconds = end.zip(start).and_then(|(end, start)| end.checked_sub(start)).map(u64::from);
    Some(Membership {
        job,
        run: start.map(|start| start.to_string()).unwrap_or_default(),
        in_srun_step: step.as_ref().is_some_and(|step| step.starts_with(|c: char| c.is_ascii_digit())),
        on_first_host: step.as_ref().is_none_or(|step| step == "batch") && clues.parent_name == "slurmstepd",
        step,
        cgroup_depth: layout.map(|layout| layout.depth),
        ..Membership::default()
    })
}

/// Reads a line of a job's output for slurmstepd's word on why job `id` ends. A `STEP` banner does
/// not count: it also follows a rank's failure.
pub(super) fn end_in(line: &str, id: &str) -> Option<SchedulerEnd> {
    let reason = if let Some((_, rest)) = line.split_once(&format!("*** JOB {id} ON ")) {
        let (_, why) = rest.split_once(" CANCELLED AT ")?;
        let reasons = [
            ("TIME LIMIT", EndReason::TimeLimit),
            ("PREEMPTION", EndReason::Preempted),
            ("JOB REQUEUE", EndReason::Preempted),
            ("NODE FAILURE", EndReason::NodeFailure),
        ];
        reasons
            .into_iter()
            .find(|(words, _)| why.contains(words))
            .map_or(EndReason::Cancelled, |(_, reason)| reason)
    } else if line.contains("error: Exceeded job memory limit")
        || (line.contains(id) && line.contains(" exceeded memory limit (") && line.contains("being killed"))
    {
        EndReason::MemoryLimit
    } else {
        return None;
    };
    Some(SchedulerEnd { reason, text: line.trim().to_owned() })
}

#[cfg(test)]
mod tests {
    use super::super::tests::membership;
    use super::*;

    #[test]
    fn every_cgroup_layout_is_recognised() {
        for (path, job, step) in [
            ("/slurm/uid_5/job_12/step_0/task_1", "job_12", "0"),
            ("/slurm_n1/uid_5/job_12/step_batch", "job_12", "batch"),
            ("/system.slice/slurmstepd.scope/job_12/step_3/user/task_0", "job_12", "3"),
            (
                "/hpc.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_extern/user/task_special",
                "sEKNKTV3WPV500",
                "extern",
            ),
        ] {
            assert_eq!(layout(path), Some(Layout { job, step, depth: 3 }));
        }
    }

    #[test]
    fn a_users_own_cgroup_and_another_containers_prove_nothing() {
        assert_eq!(layout("/user.slice/user-5.slice/slurm/uid_5/job_12/step_0"), None);
        assert_eq!(layout("/../n2/slurm/uid_5/job_12/step_0"), None);
    }

    #[test]
    fn the_cgroup_overrules_a_forged_job_id() {
        let job =
            membership("SLURM_JOB_ID=99 SLURM_MEM_PER_NODE=128", "4:memory:/slurm/uid_5/job_12/step_0").job;
        assert_eq!(
            (job.id.as_deref(), job.proven, job.limits.memory_bytes),
            (Some("12"), true, Some(128 << 20))
        );
        assert!(!membership("SLURM_JOB_ID=99", "0::/").job.proven);
    }

    #[test]
    fn only_this_jobs_own_banner_says_why_it_ended() {
        let reason = |line| end_in(line, "12").map(|end| end.reason);
        assert_eq!(
            reason("error: *** JOB 12 ON n1 CANCELLED AT T DUE TO TIME LIMIT ***"),
            Some(EndReason::TimeLimit)
        );
        assert_eq!(
            reason("error: *** JOB 12 ON n1 CANCELLED AT T DUE to SIGNAL Terminated ***"),
            Some(EndReason::Cancelled)
        );
        assert_eq!(reason("error: *** JOB 121 ON n1 CANCELLED AT T ***"), None);
        assert_eq!(reason("error: *** STEP 12.0 ON n1 CANCELLED AT T ***"), None);
    }
}
