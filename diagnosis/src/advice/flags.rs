//! How each scheduler is asked for things.

use firstfault_record::Scheduler;

pub struct Flags {
    pub memory: &'static str,
    pub time: &'static str,
    pub ranks_per_node: &'static str,
    pub exclusive: &'static str,
    pub exclude: &'static str,
    pub requeue: &'static str,
}

impl Flags {
    pub fn of(scheduler: Option<&Scheduler>) -> Self {
        let [memory, time, ranks_per_node, exclusive, exclude, requeue] = match scheduler {
            Some(Scheduler::Slurm) => {
                ["--mem", "--time", "--ntasks-per-node", "--exclusive", "--exclude", "--requeue"]
            }
            Some(Scheduler::Lsf) => {
                ["-M and -R rusage[mem=]", "-W", "-R span[ptile=]", "-x", "-R select[hname!=HOST]", "-r"]
            }
            Some(Scheduler::Sge) => {
                ["-l h_vmem", "-l h_rt", "the parallel environment", "-l exclusive", "-l h=!HOST", "-r y"]
            }
            Some(Scheduler::Pbs) => [
                "-l select=...:mem=",
                "-l walltime",
                "-l select=...:mpiprocs=",
                "-l place=excl",
                "a select= that leaves it out",
                "-r y",
            ],
            _ => [
                "the memory request",
                "the time limit",
                "the ranks per node",
                "an exclusive node",
                "a host list without it",
                "automatic requeueing",
            ],
        };
        Self { memory, time, ranks_per_node, exclusive, exclude, requeue }
    }
}
