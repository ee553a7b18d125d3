//! A process's place in a scheduler's job.

use std::path::PathBuf;

use firstfault_record::Job;

#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub job: Job,
    /// Differs between two jobs that got the same id, where the scheduler offers such a thing.
    pub run: String,
    /// Set in a task that `srun` started.
    pub step: Option<Step>,
    /// The task's number, where its cgroup gives it. An emptied environment leaves only this.
    pub task: Option<u32>,
    /// The scheduler started this very process as the job's script.
    pub is_job_script: bool,
    /// The scheduler runs this process beside a task, as its prolog or epilog.
    pub is_task_hook: bool,
    /// The job has no script: `salloc`, or an `srun` that asked for its own nodes.
    pub is_interactive: bool,
    /// How many components of the cgroup's path lead to the job's cgroup.
    pub cgroup_depth: Option<usize>,
    /// The scheduler's log on this node, if it says why jobs are killed.
    pub log: Option<PathBuf>,
    /// The user's file in which the scheduler will report on the job, once that has ended.
    pub report_file: Option<PathBuf>,
}

/// One run of `srun`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub job: String,
    pub number: u32,
    /// Tells it from the step with these numbers in another cluster, or before the job ids wrapped.
    pub run: String,
    /// Known only to `srun` and its first task, since the list can be long.
    pub hosts: Vec<String>,
    pub tasks: Option<u32>,
    pub cores: Option<u32>,
}
