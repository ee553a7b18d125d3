//! Who a process is: its user, its scheduler's job, its launch and its rank.
//!
//! The user always comes from the kernel, and so does the job wherever the scheduler leaves proof.
//! Everything here can hang on a stuck process, so it runs as an errand.

mod environment;
pub mod launchers;
mod lsf;
mod pbs;
mod sge;
mod slurm;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use firstfault_record::{EndReason, Job, Scheduler, SchedulerEnd, hostlist};
use procfs::process::LimitValue;
use serde::{Deserialize, Serialize};

pub use self::environment::Environment;
use self::environment::label;
use self::launchers::RankId;
pub use self::lsf::reports as lsf_reports;
use crate::sources::cgroup::{self, Cgroup, Hierarchy};
use crate::sources::proc::{self, Status};
use crate::tag;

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
}

impl Site {
    pub fn new(settings: &firstfault_config::Settings) -> Self {
        Self {
            host: crate::sources::node::host(&settings.agent),
            cluster: settings.cluster.clone(),
            lsf_cgroup: settings.agent.lsf_cgroup.clone(),
            hierarchy: Hierarchy::find(),
        }
    }
}

/// A process's place in a scheduler's job.
#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub job: Job,
    /// Differs between two jobs that got the same id, where the scheduler offers such a thing.
    pub run: String,
    pub step: Option<String>,
    pub in_srun_step: bool,
    /// The scheduler started this very process as the job's script.
    pub on_first_host: bool,
    /// How many components of the cgroup's path lead to the job's cgroup.
    pub cgroup_depth: Option<usize>,
    /// The scheduler's log on this node, if it says why jobs are killed.
    pub log: Option<PathBuf>,
    /// The user's file in which the scheduler will report on the job, once that has ended.
    pub report_file: Option<PathBuf>,
}

/// A file that a process's errors go to, and how much of it had been written when it was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    pub path: PathBuf,
    pub offset: u64,
}

/// All that is known of one process.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    pub parent_name: String,
    pub uid: u32,
    pub tag: Option<String>,
    pub rank: Option<RankId>,
    /// Outside a scheduler, only the user and the limits are filled in.
    pub membership: Membership,
    pub cgroup: Option<Cgroup>,
    /// The cgroup's count of OOM kills when the process was found.
    pub oom_kills: Option<u64>,
    pub mount_namespace: Option<PathBuf>,
    pub directory: Option<PathBuf>,
    pub output: Option<OutputFile>,
    /// How long the process had been running.
    pub age_us: i64,
}

/// What a scheduler's job is recognised from.
struct Clues<'a> {
    parent: u32,
    parent_name: &'a str,
    uid: u32,
    environment: &'a Environment,
    listing: &'a str,
    host: &'a str,
    lsf_cgroup: &'a str,
    /// Only a launch's first process needs the host list, which can be long.
    wants_hosts: bool,
}

impl Clues<'_> {
    fn cgroups(&self) -> impl Iterator<Item = &str> {
        cgroup::memberships(self.listing).map(|(_, path)| path)
    }

    fn ancestors(&self) -> impl Iterator<Item = (u32, Status)> {
        let with_status = |pid: u32| Some((pid, proc::status(pid)?));
        std::iter::successors(with_status(self.parent), move |(_, status)| with_status(status.parent))
            .take(64)
    }

    /// A file that the environment names. Root never opens one for a user.
    fn read_as_user(&self, path: &str) -> Option<String> {
        crate::as_user::read_end(self.uid, &OutputFile { path: path.into(), offset: 0 })
    }
}

fn recognise(clues: &Clues) -> Option<Membership> {
    let found =
        [slurm::recognise, lsf::recognise, sge::recognise, pbs::recognise].map(|recognise| recognise(clues));
    // One scheduler's variables can leak into another's job, or be set for compatibility.
    found.into_iter().flatten().min_by_key(|membership| !membership.job.proven)
}

/// Each host once, in order.
fn host_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    let fresh = names.map(str::trim).filter(|name| !name.is_empty() && seen.insert(*name));
    fresh.map(label).take(hostlist::MAX_HOSTS).collect()
}

/// Identifies a process; `None` if it is gone. `known_tag` is for a prefix, which exports its tag
/// without having it.
pub fn identify(pid: u32, site: &Site, known_tag: Option<&str>) -> Option<Identity> {
    let environment = Environment::of(pid)?;
    // A process that has ended shows an empty environment, and no memory.
    let status =
        proc::status(pid).filter(|status| !environment.is_empty() || status.peak_rss_bytes.is_some())?;
    let parent_name = proc::status(status.parent).map(|parent| parent.name).unwrap_or_default();
    let exported = || tag::VARIABLES.iter().find_map(|name| environment.get(name));
    let tag = known_tag.or_else(exported).filter(|tag| tag::is_valid(tag)).map(str::to_owned);
    let listing = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let mut clues = Clues {
        parent: status.parent,
        parent_name: &parent_name,
        uid: status.uid,
        environment: &environment,
        listing: &listing,
        host: &site.host,
        lsf_cgroup: &site.lsf_cgroup,
        wants_hosts: known_tag.is_some(),
    };
    let mut membership = recognise(&clues);
    if !clues.wants_hosts && membership.as_ref().is_some_and(|membership| membership.on_first_host) {
        clues.wants_hosts = true;
        membership = recognise(&clues);
    }
    let mut identity = Identity { name: label(&status.name), uid: status.uid, tag, ..Identity::default() };
    if membership.is_some() || identity.tag.is_some() {
        identity.membership = membership.unwrap_or_default();
        identity.rank = launchers::rank(&environment, identity.membership.in_srun_step);
        identity.cgroup = site.hierarchy.as_ref().and_then(|hierarchy| hierarchy.cgroup_of(&listing));
        identity.parent_name = parent_name;
        add_details(&mut identity, pid, site);
    }
    Some(identity)
}

/// What matters only for a process that belongs to a launch.
fn add_details(identity: &mut Identity, pid: u32, site: &Site) {
    let job = &mut identity.membership.job;
    job.uid = Some(identity.uid);
    job.cluster = site.cluster.clone().or(job.cluster.take());
    identity.oom_kills = identity.cgroup.as_ref().and_then(Cgroup::oom_kills);
    identity.mount_namespace = proc::namespace(pid, "mnt");
    let Ok(process) = procfs::process::Process::new(pid as i32) else { return };
    identity.directory = process.cwd().ok();
    identity.output = output_file(pid);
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

fn output_file(pid: u32) -> Option<OutputFile> {
    let path = fs::read_link(format!("/proc/{pid}/fd/2")).ok()?;
    let position = fs::read_to_string(format!("/proc/{pid}/fdinfo/2")).ok()?;
    let offset = position.lines().next()?.strip_prefix("pos:")?.trim().parse().ok()?;
    let device = path.starts_with("/dev") && !path.starts_with(crate::sources::shm::DEV_SHM);
    (path.is_absolute() && !device).then_some(OutputFile { path, offset })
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

    pub(super) fn membership(variables: &str, listing: &str) -> Membership {
        let clues = Clues {
            parent: 0,
            parent_name: "",
            uid: 5,
            environment: &Environment::from_words(variables),
            listing,
            host: "n1",
            lsf_cgroup: "/lsf/*/job.{job}.*",
            wants_hosts: true,
        };
        recognise(&clues).unwrap()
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
