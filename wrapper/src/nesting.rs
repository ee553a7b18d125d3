//! Tells whether another prefix already speaks for this command, so that a failure is reported once.
//!
//! That happens when a user types `firstfault mpirun` at a site whose `mpirun` adds the prefix itself,
//! or whose hook puts every script under it.

use std::io::{self, IsTerminal};
use std::{env, iter};

use firstfault_node::sources::proc;
use firstfault_node::tag::{self, Around};
use nix::unistd::{Pid, getpgid, getpgrp};

/// Holds the pid of the prefix that started the command.
const OUTER_PREFIX: &str = "FIRSTFAULT_PID";
/// Holds it too if that prefix ends stuck launches.
const OUTER_ENDS: &str = "FIRSTFAULT_ENDS_ON_FAULT";
/// A launcher sets one of these for each rank, and none is set for a batch script.
const RANK_VARIABLES: &[&str] = &["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_STEP_ID"];

/// The variables by which a prefix further in will know of this one.
pub fn marks(end_on_fault: bool) -> impl Iterator<Item = (&'static str, String)> {
    [(OUTER_PREFIX, Pid::this().to_string())]
        .into_iter()
        .chain(end_on_fault.then(|| (OUTER_ENDS, Pid::this().to_string())))
}

/// Whether the prefix above this process was given `--end-on-fault`.
pub fn outer_ends_on_fault() -> bool {
    env::var_os(OUTER_ENDS).is_some_and(|pid| Some(pid) == env::var_os(OUTER_PREFIX))
}

/// What the prefix above this process stands before, if there is one. Within a rank, that is a launcher.
///
/// The variables alone prove nothing: `firstfault sbatch` hands them to a job that runs days later.
pub fn outer_prefix() -> Option<Around> {
    let variable = |name: &str| env::var(name).ok();
    let (outer, inherited) = (variable(OUTER_PREFIX)?.parse().ok()?, tag::inherited(variable)?);
    if io::stderr().is_terminal() {
        // What is typed into a shell under a prefix gets a group of its own, and a report of its own.
        return (getpgid(Some(Pid::from_raw(outer))) == Ok(getpgrp())).then_some(inherited.tag.around);
    }
    let is_same_job = inherited
        .jobs
        .is_none_or(|jobs| jobs == tag::job_ids(variable) || env::var_os("ENVIRONMENT").is_none());
    if is_same_job && RANK_VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
        return Some(Around::Launcher);
    }
    let mut ancestors =
        iter::successors(Some(std::os::unix::process::parent_id()), |&pid| Some(proc::status(pid)?.parent));
    ancestors.any(|ancestor| ancestor as i32 == outer).then_some(inherited.tag.around)
}
