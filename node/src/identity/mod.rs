//! Who a process is: its user, its scheduler's job, its launch and its rank.
//!
//! The user always comes from the kernel, and so does the job wherever the scheduler leaves proof.
//! Everything here can hang on a stuck process, so it runs on the blocking pool.

mod clues;
mod environment;
pub mod launchers;
mod lsf;
mod membership;
mod pbs;
mod program;
mod sge;
mod slurm;
pub mod srun;

use std::fs;
use std::path::PathBuf;

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd};
use procfs::process::LimitValue;

use self::clues::Clues;
pub use self::environment::Environment;
use self::environment::label;
use self::launchers::RankId;
pub use self::lsf::reports as lsf_reports;
pub use self::membership::{Membership, Step};
use crate::output_file::OutputFile;
use crate::sources::cgroup::{Cgroup, Hierarchy};
use crate::sources::proc;
use crate::tag::{self, Tag};

/// The schedulers' own processes. They start and signal jobs, and are never part of one.
const SCHEDULER_DAEMONS: [&str; 9] =
    ["slurmd", "slurmstepd", "sge_execd", "sge_shepherd", "qrsh_starter", "sbatchd", "res", "pam", "pbs_mom"];

pub fn is_scheduler_daemon(name: &str) -> bool {
    SCHEDULER_DAEMONS.contains(&name.split('-').next().unwrap_or(name))
}

/// What identifying any process needs to know about this node.
#[derive(Clone, Debug)]
pub struct Site {
    pub host: String,
    pub cluster: Option<String>,
    pub lsf_cgroup: String,
    pub hierarchy: Option<Hierarchy>,
    mount_namespace: Option<PathBuf>,
}

impl Site {
    pub fn new(settings: &firstfault_config::Settings) -> Self {
        Self {
            host: crate::sources::node::host(&settings.agent),
            cluster: settings.cluster.clone(),
            lsf_cgroup: settings.agent.lsf_cgroup.clone(),
            hierarchy: Hierarchy::find(),
            mount_namespace: proc::namespace(std::process::id(), "mnt"),
        }
    }
}

/// All that is known of one process.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    /// The script that it runs, if it is an interpreter.
    pub script: Option<String>,
    pub parent_name: String,
    pub uid: u32,
    pub tag: Option<Tag>,
    pub rank: Option<RankId>,
    /// Its launcher's own name for the run.
    pub run: Option<String>,
    /// Outside a scheduler, only the user and the limits are filled in.
    pub membership: Membership,
    /// Set for a scheduler's daemon that starts a job's script or a step's tasks: what those will be.
    pub starts: Option<Box<Membership>>,
    pub cgroup: Option<Cgroup>,
    /// The smallest memory limit above it, and the cgroup that sets it.
    pub memory_limit: Option<(Cgroup, u64)>,
    /// The cgroup's count of OOM kills when the process was found.
    pub oom_kills: Option<u64>,
    /// It has a mount namespace of its own, and so perhaps its own `/dev/shm`.
    pub has_other_mounts: bool,
    pub directory: Option<PathBuf>,
    /// Its standard error and then its standard output, where they are files.
    pub outputs: Vec<OutputFile>,
    /// One of the two is a pipe or a terminal instead.
    pub has_piped_output: bool,
    /// How long the process had been running.
    pub age_us: i64,
}

fn recognise(clues: &Clues) -> Option<Membership> {
    let found =
        [slurm::recognise, lsf::recognise, sge::recognise, pbs::recognise].map(|recognise| recognise(clues));
    // One scheduler's variables can leak into another's job, or be set for compatibility.
    found.into_iter().flatten().min_by_key(|membership| (!membership.job.proven, !membership.is_job_script))
}

/// The tag of the prefix above a process. A job that was only submitted below a prefix has none.
fn own_tag(environment: &Environment, membership: Option<&Membership>) -> Option<Tag> {
    let inherited = tag::inherited(|name| environment.get(name))?;
    let is_own = membership.zip(inherited.jobs).is_none_or(|(membership, jobs)| {
        // A prefix on a login node is above the job that its `srun` or `salloc` asks for.
        membership.job.id.as_ref().is_some_and(|id| jobs.contains(id))
            || (jobs.is_empty() && membership.is_interactive)
    });
    is_own.then_some(inherited.tag)
}

/// Identifies a process; `None` if it is gone. `known_tag` is for a prefix, which exports its tag
/// without having it.
pub fn identify(pid: u32, site: &Site, known_tag: Option<&Tag>) -> Option<Identity> {
    let environment = Environment::of(pid)?;
    let status = proc::status(pid).filter(|_| !environment.is_empty() || Environment::is_truly_empty(pid))?;
    let mut identity = Identity { name: label(&status.name), uid: status.uid, ..Identity::default() };
    if is_scheduler_daemon(&status.name) {
        let starts = if status.name == "slurmstepd" { slurm::started_by } else { sge::started_by };
        identity.starts = (status.uid == 0).then(|| starts(pid)).flatten().map(Box::new);
        identity.starts.iter_mut().for_each(|starts| starts.job.cluster.clone_from(&site.cluster));
        return Some(identity);
    }
    let parent_name = proc::status(status.parent).map(|parent| parent.name).unwrap_or_default();
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let mut clues = Clues {
        name: &status.name,
        parent: status.parent,
        parent_name: &parent_name,
        uid: status.uid,
        environment: &environment,
        cgroups: &cgroups,
        host: &site.host,
        lsf_cgroup: &site.lsf_cgroup,
        wants_hosts: known_tag.is_some(),
    };
    let mut membership = recognise(&clues);
    if !clues.wants_hosts && membership.as_ref().is_some_and(|membership| membership.is_job_script) {
        clues.wants_hosts = true;
        membership = recognise(&clues);
    }
    identity.tag = known_tag.cloned().or_else(|| own_tag(&environment, membership.as_ref()));
    if membership.is_some() || identity.tag.is_some() {
        identity.membership = membership.unwrap_or_default();
        identity.rank = launchers::rank(&environment, identity.membership.step.is_some())
            .or(identity.membership.task.map(RankId::of_task));
        identity.run = run_name(pid, &clues, identity.rank.is_some());
        identity.cgroup = site.hierarchy.as_ref().and_then(|hierarchy| hierarchy.cgroup_of(&cgroups));
        identity.parent_name = parent_name;
        add_outputs(&mut identity, pid, status.parent);
        add_details(&mut identity, pid, site);
    }
    Some(identity)
}

/// A launcher's processes go by their arguments, as their environment may be an outer launch's.
fn run_name(pid: u32, clues: &Clues, is_rank: bool) -> Option<String> {
    let in_arguments = |pid: u32| launchers::run_in_arguments(&environment::arguments(pid));
    // A per-rank prefix stands in for its rank.
    let is_launcher = launchers::is_launcher_but_not_prefix(clues.name);
    if is_launcher || !is_rank {
        // The arguments of the command that the user typed are the application's.
        let is_daemon = is_launcher && !launchers::is_command(clues.name);
        return (is_daemon || launchers::is_command(clues.parent_name)).then(|| in_arguments(pid)).flatten();
    }
    let proxy = || clues.ancestors().take(8).find(|(_, status)| status.name == "hydra_pmi_proxy");
    let of_proxy = || {
        in_arguments(
            clues.environment.get("PMI_RANK").or(clues.environment.get("PMI_ID")).and_then(|_| proxy())?.0,
        )
    };
    launchers::run_in_environment(clues.environment).or_else(of_proxy)
}

fn add_outputs(identity: &mut Identity, pid: u32, parent: u32) {
    for descriptor in [2, 1] {
        let own = OutputFile::from_now(pid, descriptor);
        // In `mpirun app 2>&1 | tee log`, the output goes on to where the script's does.
        let of_script =
            || launchers::is_command(&identity.name).then(|| OutputFile::at(parent, descriptor)).flatten();
        let file = own.or_else(of_script);
        identity.has_piped_output |= file.is_none();
        identity
            .outputs
            .extend(file.filter(|file| identity.outputs.iter().all(|known| known.path != file.path)));
    }
}

/// What matters only for a process that belongs to a launch.
fn add_details(identity: &mut Identity, pid: u32, site: &Site) {
    let job = &mut identity.membership.job;
    job.uid = Some(identity.uid);
    job.cluster = site.cluster.clone().or(job.cluster.take());
    identity.oom_kills = identity.cgroup.as_ref().and_then(Cgroup::oom_kills);
    identity.memory_limit = identity.cgroup.as_ref().and_then(Cgroup::tightest);
    identity.has_other_mounts =
        proc::namespace(pid, "mnt").is_some_and(|own| Some(own) != site.mount_namespace);
    if program::is_interpreter(&identity.name) {
        identity.script = program::script(&environment::arguments(pid));
    }
    let Ok(process) = procfs::process::Process::new(pid as i32) else { return };
    identity.directory = process.cwd().ok();
    if let Ok(limits) = process.limits() {
        let soft = |limit: procfs::process::Limit| match limit.soft_limit {
            LimitValue::Value(bytes) => Some(bytes),
            LimitValue::Unlimited => None,
        };
        job.limits.address_space_bytes = soft(limits.max_address_space);
        job.limits.stack_bytes = soft(limits.max_stack_size);
    }
    if let Ok(stat) = process.stat() {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let started_us = (stat.starttime * 1_000_000 / procfs::ticks_per_second()) as i64;
        identity.age_us = (now.tv_sec * 1_000_000 + now.tv_nsec / 1_000 - started_us).max(0);
    }
}

/// Whether a uid is root's or a service's, rather than a person's.
pub fn is_system_account(uid: u32) -> bool {
    uid < 1000
}

/// A user's name. A directory service can make this hang.
pub fn user_name(uid: u32) -> Option<String> {
    Some(nix::unistd::User::from_uid(uid.into()).ok()??.name)
}

/// The scheduler's last word on `job` in `text`, which is the end of its output or of the
/// scheduler's log.
pub fn scheduler_end(job: &Job, text: &str) -> Option<SchedulerEnd> {
    let ends = text.lines().filter_map(|line| match job.scheduler.as_ref()? {
        Scheduler::Slurm => slurm::end_in(line, job.id.as_deref()?),
        Scheduler::Sge => sge::end_in(line, job),
        Scheduler::Pbs => pbs::end_in(line),
        Scheduler::Lsf => lsf::end_in(line),
        Scheduler::Other(_) => None,
    });
    // Slurm follows a polled memory limit with the banner of a plain cancel.
    let mut end = ends.reduce(|earlier, later| match (&earlier.reason, &later.reason) {
        (EndReason::MemoryLimit, EndReason::Cancelled) => earlier,
        _ => later,
    })?;
    end.text = end.text.chars().take(300).collect();
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(variables: &str, cgroups: &str) -> Membership {
        Clues::sample(variables, cgroups, recognise)
    }

    #[test]
    fn a_job_that_was_submitted_below_a_prefix_is_not_that_prefixs() {
        let has_tag = |prefixs_job: &str, variables: &str| {
            let variables = format!(
                "FIRSTFAULT_LAUNCH=12345678 FIRSTFAULT_AROUND=script:{prefixs_job} SLURM_STEP_ID=0 {variables}"
            );
            own_tag(&Environment::from_words(&variables), Some(&membership(&variables, ""))).is_some()
        };
        assert!(has_tag("7", "SLURM_JOB_ID=7 ENVIRONMENT=BATCH") && has_tag("", "SLURM_JOB_ID=8"));
        assert!(
            !has_tag("7", "SLURM_JOB_ID=8 ENVIRONMENT=BATCH")
                && !has_tag("", "SLURM_JOB_ID=8 ENVIRONMENT=BATCH")
        );
    }

    #[test]
    fn proof_outranks_another_schedulers_variables() {
        let job = membership("SLURM_JOB_ID=9 PBS_JOBID=9.x", "4:memory:/lsf/east/job.41.1.2").job;
        assert_eq!((job.scheduler, job.id.as_deref()), (Some(Scheduler::Lsf), Some("41")));
    }

    #[test]
    fn a_polled_memory_limit_outlasts_the_cancel_that_follows() {
        let job = membership("SLURM_JOB_ID=9", "").job;
        let text = "slurmstepd: error: Exceeded job memory limit\nslurmstepd: error: *** JOB 9 ON n1 CANCELLED AT T ***\n";
        assert_eq!(scheduler_end(&job, text).unwrap().reason, EndReason::MemoryLimit);
    }
}
