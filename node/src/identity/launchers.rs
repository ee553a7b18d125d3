//! How each launcher tells a process its rank, and what its own processes are called.

use super::Environment;

/// The most ranks that a launch is believed to have.
const MAX_WORLD_SIZE: u32 = 1 << 24;

/// One launcher's variables.
struct Variables {
    rank: &'static str,
    size: &'static [&'static str],
    /// Must be set too, where `rank` alone is too common a name.
    needs: Option<&'static str>,
}

const fn variables(rank: &'static str, size: &'static [&'static str]) -> Variables {
    Variables { rank, size, needs: None }
}

/// Innermost launcher first: mpirun's ranks inherit `SLURM_PROCID` from the daemon that srun started.
const VARIABLES: &[Variables] = &[
    Variables { rank: "RANK", size: &["WORLD_SIZE"], needs: Some("TORCHELASTIC_RUN_ID") },
    variables("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    variables("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
    variables("JSM_NAMESPACE_RANK", &["JSM_NAMESPACE_SIZE"]),
    variables("PALS_RANKID", &["PMI_SIZE"]),
    variables("PMI_RANK", &["PMI_SIZE"]),
    variables("PMI_ID", &[]),
    variables("PMIX_RANK", &["SLURM_STEP_NUM_TASKS"]),
    variables("ALPS_APP_PE", &[]),
];

/// A launcher's own processes, which carry rank variables without being ranks. The kernel cuts
/// names at 15 bytes.
const NAMES: &[&str] = &[
    "aprun",
    "blaunch",
    "firstfault",
    "hydra_bstrap_pr",
    "hydra_pmi_proxy",
    "jsmd",
    "jsrun",
    "mpispawn",
    "orted",
    "orterun",
    "palsd",
    "pmi_proxy",
    "prte",
    "prted",
    "prterun",
    "prun",
    "pt_elastic",
    "qrsh",
    "srun",
    "TaskStarter",
    "torchrun",
];

/// Those of them whose children are ranks, even if a child dies before it can be asked.
const PARENTS_OF_RANKS: &[&str] = &["hydra_pmi_proxy", "mpispawn", "orted", "pmi_proxy", "prted"];

/// A process's place in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankId {
    pub rank: u32,
    pub world_size: Option<u32>,
    /// The launcher that gave it: the lower, the further inside.
    pub depth: usize,
}

/// The rank that the environment gives. Slurm's own number counts only in a task that srun started.
pub fn rank(environment: &Environment, in_srun_step: bool) -> Option<RankId> {
    let srun = in_srun_step.then_some(&Variables {
        rank: "SLURM_PROCID",
        size: &["SLURM_STEP_NUM_TASKS"],
        needs: None,
    });
    VARIABLES.iter().chain(srun).enumerate().find_map(|(depth, variables)| {
        let rank = environment.number(variables.rank).filter(|&rank| rank < MAX_WORLD_SIZE)?;
        let size = variables.size.iter().find_map(|name| environment.number(name));
        let world_size = size.filter(|size| (rank + 1..=MAX_WORLD_SIZE).contains(size));
        variables.needs.is_none_or(|name| environment.get(name).is_some()).then_some(RankId {
            rank,
            world_size,
            depth,
        })
    })
}

fn is_mpirun(name: &str) -> bool {
    matches!(name.split('.').next(), Some("mpirun" | "mpiexec" | "mpirun_rsh"))
}

pub fn is_launcher(name: &str) -> bool {
    NAMES.contains(&name) || is_mpirun(name)
}

pub fn is_parent_of_ranks(name: &str) -> bool {
    PARENTS_OF_RANKS.contains(&name)
}

/// Whether a mapped file is an MPI library.
pub fn is_mpi_library(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    ["libmpi.so", "libmpi_", "libmpich"].iter().any(|start| name.starts_with(start))
}

/// Whether a mapped file is a segment that `MPI_Init` attaches and `MPI_Finalize` lets go.
pub fn is_mpi_segment(path: &str) -> bool {
    ["mpich_sh", "vader_segment", "sm_segment", "Intel_MPI_", "ib_shmem", "ucx_shm"]
        .iter()
        .any(|name| path.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank_in(words: &str, in_srun_step: bool) -> Option<(u32, Option<u32>)> {
        rank(&Environment::from_words(words), in_srun_step).map(|id| (id.rank, id.world_size))
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3";
        for inner in [
            "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_RANK=2",
            "PMI_RANK=5 PMI_SIZE=8",
            "MV2_COMM_WORLD_RANK=5 MV2_COMM_WORLD_SIZE=8",
            "PALS_RANKID=5 PMI_SIZE=8",
            "JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=8",
            "TORCHELASTIC_RUN_ID=x RANK=5 WORLD_SIZE=8 PMI_RANK=1",
        ] {
            assert_eq!(rank_in(&format!("{srun} {inner}"), true), Some((5, Some(8))), "{inner}");
        }
        assert_eq!(rank_in(srun, true), Some((1, Some(3))));
    }

    #[test]
    fn a_batch_shell_and_a_stray_variable_are_no_ranks() {
        assert_eq!(rank_in("SLURM_PROCID=0 RANK=3 WORLD_SIZE=4 PMI_RANK=-1", false), None);
    }
}
