//! Whose job it was, and how it was started.

use crate::macros::{open_enum, record_struct};

open_enum! {
    /// A batch system.
    Scheduler {
        #[default]
        Slurm = "slurm",
        Lsf = "lsf",
        Sge = "sge",
        Pbs = "pbs",
    }
}

open_enum! {
    /// What a record is about.
    LaunchKind {
        /// One run of a launcher: an `srun` step or an `mpirun`.
        #[default]
        Launcher = "launcher",
        /// The job's script, or a command under the prefix that is no launcher.
        Script = "script",
    }
}

open_enum! {
    /// What became of the script that ran a failed launch.
    JobOutcome {
        /// It started another launch, or returned 0: this launch did not fail the job.
        #[default]
        WentOn = "went_on",
        /// It failed, and this was its last launch.
        Failed = "failed",
    }
}

record_struct! {
    /// One run of a scheduler's job. Outside a scheduler only the user is known.
    pub struct Job {
        pub scheduler: Option<Scheduler>,
        pub cluster: Option<String>,
        pub id: Option<String>,
        /// The array that this task belongs to, where it has an id of its own (Slurm).
        pub array_job: Option<String>,
        pub array_task: Option<u32>,
        /// How often the job had been requeued before this run.
        pub attempt: u32,
        pub user: Option<String>,
        pub uid: Option<u32>,
        pub name: Option<String>,
        /// The account or project that is charged.
        pub account: Option<String>,
        /// The partition or queue.
        pub partition: Option<String>,
        /// What the job was allocated, over all of its hosts.
        pub cores: Option<u32>,
        pub gpus: Option<u32>,
        /// All of the job's hosts. Only observers on the first host fill this in.
        pub hosts: Vec<String>,
        pub limits: Limits,
        /// The id and the user come from the kernel or the scheduler, not from the job's own claims.
        pub proven: bool,
    }

    /// What the job was allowed.
    pub struct Limits {
        /// Memory on each node.
        pub memory_bytes: Option<u64>,
        /// Address space of each process (`ulimit -v`, `h_vmem`).
        pub address_space_bytes: Option<u64>,
        pub stack_bytes: Option<u64>,
        pub wall_seconds: Option<u64>,
        /// When the wall-clock limit runs out.
        pub deadline_us: Option<i64>,
    }

    /// One run of a launcher, or the script around such runs.
    pub struct Launch {
        pub kind: LaunchKind,
        /// The scheduler's step, as in `4182.0`.
        pub step: Option<String>,
        /// The hosts of this launch, where the scheduler names them. Otherwise it may use all of the job's.
        pub hosts: Vec<String>,
        /// The cores of this launch, where the scheduler gave it a part of the job's.
        pub cores: Option<u32>,
        /// The application: for an interpreter, its script or module.
        pub program: Option<String>,
        /// Null until the script around the launch has gone on or ended, and where nobody watched it.
        pub job_outcome: Option<JobOutcome>,
        /// The command line, with secrets masked.
        pub command: Vec<String>,
        pub directory: Option<String>,
        /// The MPI library and its version, such as `Open MPI 4.1.4`.
        pub mpi: Option<String>,
        pub world_size: Option<u32>,
        /// How the command ended: one of these two, or neither if nobody saw it end.
        pub exit_code: Option<i32>,
        pub signal: Option<i32>,
        pub ended_us: Option<i64>,
        /// Why the command could not be started.
        pub start_error: Option<String>,
    }
}
