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
/// And if it ends hung ones.
const OUTER_ENDS_HUNG: &str = "FIRSTFAULT_ENDS_ON_HANG";
/// A launcher sets one of these for each rank, and none is set for a batch script.
const RANK_VARIABLES: &[&str] = &["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_STEP_ID"];

/// The launches that a prefix ends.
#[derive(Clone, Copy)]
pub struct Ends {
    pub on_fault: bool,
    pub on_hang: bool,
}

impl Ends {
    /// The variables by which a prefix further in will know of this one.
    pub fn marks(self) -> impl Iterator<Item = (&'static str, String)> {
        let names = [(true, OUTER_PREFIX), (self.on_fault, OUTER_ENDS), (self.on_hang, OUTER_ENDS_HUNG)];
        names.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| (name, Pid::this().to_string()))
    }

    /// Adds those that the prefix above this process ends.
    pub fn or_outer(self) -> Self {
        let is_set = |name| env::var_os(name).is_some_and(|pid| Some(pid) == env::var_os(OUTER_PREFIX));
        Self {
            on_fault: self.on_fault || is_set(OUTER_ENDS),
            on_hang: self.on_hang || is_set(OUTER_ENDS_HUNG),
        }
    }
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
