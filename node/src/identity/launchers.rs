//! How each launcher tells a process its rank, what it calls a run, and what its own processes are called.

use super::environment::{Environment, label};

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

/// The commands that users type to start a launch, beside `mpirun` and `mpiexec`.
const COMMANDS: &[&str] = &["aprun", "jsrun", "orterun", "prterun", "prun", "srun", "torchrun"];

/// The launchers' other processes, which carry rank variables without being ranks. The kernel cuts
/// names at 15 bytes.
const DAEMONS: &[&str] = &[
    "blaunch",
    "firstfault",
    "hydra_bstrap_pr",
    "hydra_pmi_proxy",
    "jsmd",
    "mpispawn",
    "orted",
    "palsd",
    "pmi_proxy",
    "prte",
    "prted",
    "pt_elastic",
    "qrsh",
    "TaskStarter",
];

/// Where a rank finds its launcher's name for the run.
const RUN_VARIABLES: &[&str] = &["OMPI_MCA_orte_hnp_uri", "I_MPI_HYDRA_UUID", "PALS_APID", "PMIX_NAMESPACE"];
/// The options that give the same to a daemon. Hydra's ranks are not told, and go by their proxy's.
const RUN_OPTIONS: &[&str] = &["orte_hnp_uri", "ess_base_nspace", "--control-port"];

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

impl RankId {
    /// A task of `srun` that is known only by its number.
    pub fn of_task(rank: u32) -> Self {
        Self { rank, world_size: None, depth: VARIABLES.len() }
    }
}

/// The run's name in a rank's environment. What Slurm's own plug-ins set only repeats the step.
pub(super) fn run_in_environment(environment: &Environment) -> Option<String> {
    let is_slurms = |name: &str, value: &str| {
        value.starts_with("slurm.") || (name == "PALS_APID" && environment.get("SLURM_STEP_ID").is_some())
    };
    RUN_VARIABLES
        .iter()
        .find_map(|name| environment.get(name).filter(|value| !is_slurms(name, value)))
        .map(run_name)
}

/// The run's name in the arguments of a daemon, or of the `srun` or `ssh` that starts one.
pub(super) fn run_in_arguments(arguments: &[String]) -> Option<String> {
    let mut words = arguments.iter().flat_map(|argument| argument.split(' '));
    words.find(|word| RUN_OPTIONS.contains(word))?;
    words.next().map(run_name)
}

/// Open MPI quotes the name for a shell, and version 5 numbers its daemons' job `@0` and its ranks' `@1`.
fn run_name(text: &str) -> String {
    let text = text.trim_matches(['"', '\'', '\\']);
    label(text.rsplit_once('@').filter(|_| text.starts_with("prterun-")).map_or(text, |(run, _)| run))
}

/// Whether running `name` starts a launch.
pub fn is_command(name: &str) -> bool {
    COMMANDS.contains(&name) || matches!(name.split('.').next(), Some("mpirun" | "mpiexec" | "mpirun_rsh"))
}

pub fn is_launcher(name: &str) -> bool {
    DAEMONS.contains(&name) || is_command(name)
}

/// The prefix counts as a launcher, but starts no launch of its own below a script.
pub fn is_launcher_but_not_prefix(name: &str) -> bool {
    is_launcher(name) && name != "firstfault"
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
    fn ranks_and_daemons_agree_on_the_runs_name() {
        for (variables, command) in [
            (
                "OMPI_MCA_orte_hnp_uri=38.0;tcp://a:40 PMIX_NAMESPACE=39",
                r#"orted -mca orte_hnp_uri "38.0;tcp://a:40""#,
            ),
            (
                "PMIX_NAMESPACE=prterun-n1-37@1",
                r#"ssh n2 prted --prtemca ess_base_nspace "prterun-n1-37@0" -x"#,
            ),
        ] {
            let of_rank = run_in_environment(&Environment::from_words(variables));
            assert!(of_rank.is_some());
            assert_eq!(of_rank, run_in_arguments(&[command.to_owned()]));
        }
        assert_eq!(run_in_environment(&Environment::from_words("PMIX_NAMESPACE=slurm.pmix.7.0")), None);
    }

    #[test]
    fn a_batch_shell_and_a_stray_variable_are_no_ranks() {
        assert_eq!(rank_in("SLURM_PROCID=0 RANK=3 WORLD_SIZE=4 PMI_RANK=-1", false), None);
    }
}
