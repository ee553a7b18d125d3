//! Whether jobs run on this machine, which decides what it needs.

use std::os::unix::fs::MetadataExt;
use std::{env, fs};

use firstfault_node::identity::is_scheduler_daemon;
use firstfault_node::sources::proc;

/// Set only on the hosts that run a job, unlike `SLURM_JOB_ID`, which `salloc` sets on a login node.
const IN_A_JOB: [&str; 4] = ["SLURMD_NODENAME", "LSB_JOBID", "SGE_JOB_SPOOL_DIR", "PBS_JOBID"];
const SUBMIT_COMMANDS: [&str; 3] = ["sbatch", "bsub", "qsub"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A scheduler runs jobs here.
    Compute,
    /// Jobs are submitted here, and run elsewhere.
    Login,
    /// There is no scheduler, so whatever is launched runs here.
    Standalone,
}

impl Role {
    pub fn find() -> Self {
        let is_daemon =
            |pid: &u32| proc::status(*pid).is_some_and(|process| is_scheduler_daemon(&process.name));
        let mut daemons = proc::processes().into_iter().filter(is_daemon);
        let path = env::var_os("PATH").unwrap_or_default();
        let can_submit = || {
            env::split_paths(&path)
                .any(|folder| SUBMIT_COMMANDS.iter().any(|name| folder.join(name).is_file()))
        };
        if IN_A_JOB.iter().any(|name| env::var_os(name).is_some())
            || daemons.any(|pid| network(pid) == network(std::process::id()))
        {
            Self::Compute
        } else if can_submit() {
            Self::Login
        } else {
            Self::Standalone
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Compute => "a compute node",
            Self::Login => "a login node, so the kernel's evidence is not checked: run this in a job too",
            Self::Standalone => "no scheduler was found, so ranks run here",
        }
    }
}

/// Stands for a process's network namespace, whose own link only root may read. A daemon in a
/// container with another network is another node.
fn network(pid: u32) -> Option<u64> {
    fs::metadata(format!("/proc/{pid}/net/dev")).ok().map(|file| file.ino())
}
