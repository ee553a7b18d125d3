//! Carries `--hang-after` from the prefix to the agents of all nodes, in the ranks' environment.

use std::time::Duration;

use firstfault_config::SpanOrOff;

use crate::identity::Environment;

/// Open MPI passes on only `OMPI_*` to remote ranks, and srun under `sbatch --export` only `SLURM*`.
const VARIABLES: [&str; 3] =
    ["FIRSTFAULT_HANG_AFTER", "OMPI_FIRSTFAULT_HANG_AFTER", "SLURM_FIRSTFAULT_HANG_AFTER"];
pub const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

/// The variables to export to the launcher.
pub fn environment(hang_after: SpanOrOff) -> Vec<(&'static str, String)> {
    VARIABLES.iter().map(|&name| (name, hang_after.to_string())).collect()
}

/// What a rank's environment asks for, or else the site's setting. `None` is off. This can hang.
pub fn of(pid: u32, site: SpanOrOff) -> Option<Duration> {
    let environment = Environment::of(pid).unwrap_or_default();
    let chosen = VARIABLES.iter().find_map(|name| environment.get(name)?.parse().ok()).unwrap_or(site);
    chosen.0.map(|span| span.0.clamp(SHORTEST, LONGEST))
}
