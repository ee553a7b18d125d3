//! PMIx, and Slurm's plug-ins for PMIx and PMI-2.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // Slurm names the rank whose connection closed first, whatever became of it.
        row("pmix.connection_lost", "Error handler invoked: status")
            .regex(concat!(
                r"_errhandler: {host} \[\d+\]: .*status = -\d+.*source = \[slurm\.pmix\.[\d.]+:",
                r"{rank}\]",
            ))
            .fatal(MissingFinalize)
            .unsure()
            .by(Launcher)
            .says("{who} left without MPI_Finalize")
            .matches(
                "mpi/pmix_v4: _errhandler: n2 [1]: pmixp_client_v2.c:211: Error handler invoked: status \
                 = -61, source = [slurm.pmix.4182.0:3]",
            ),
        row("pmix.unreachable", "PMIX ERROR: UNREACHABLE|PMIX ERROR: PMIX_ERR_UNREACH|PMIX ERROR: LOST")
            .clue(Unknown)
            .by(Peer)
            .says("PMIx errors")
            .matches("[n1:00077] PMIX ERROR: UNREACHABLE in file server/pmix_server.c at line 2198"),
        row(
            "pmix.start",
            "OPAL ERROR: Not initialized|OPAL ERROR: Unreachable in file|PMIx_Init failed\
             |PMI2_Init failed to intialize|PMIX ERROR: NO-PERMISSIONS|PMIX ERROR: INIT",
        )
        .clue(LaunchFailure)
        .says("{who} could not reach a PMI server")
        .advice("the launcher and the MPI library must speak the same PMI: see `srun --mpi=list`")
        .matches("[n1:04100] OPAL ERROR: Unreachable in file ext3x_client.c at line 111"),
        row("pmix.out_of_resource", "PMIX ERROR: OUT-OF-RESOURCE|PMIX ERROR: PMIX_ERR_OUT_OF_RESOURCE")
            .clue(ResourceLimit)
            .matches("[n1:04100] PMIX ERROR: OUT-OF-RESOURCE in file dstore_segment.c at line 208"),
        row("pmix.collective_timeout", "collective timeout|Cannot send message to")
            .regex(r"pmixp_\S+.*(?:collective timeout|Cannot send message)")
            .error(LaunchFailure)
            .by(Peer)
            .says("the ranks did not all reach MPI_Init in time")
            .matches(
                "mpi/pmix: pmixp_coll_ring_reset_if_to: n1 [0]: pmixp_coll_ring.c:742: collective \
                 timeout seq=0",
            ),
        row(
            "pmix.plugin",
            "pmixp_stepd_init() failed|pmixp_libpmix_job_set() failed|mpi_g_slurmstepd_prefork\
             |mpi_hook_slurmstepd_prefork|PMK_KVS_Barrier duplicate request\
             |PMK_KVS_Barrier task count",
        )
        .unless(r"debug")
        .error(LaunchFailure)
        .by(Launcher)
        .says("Slurm's PMI could not start the ranks")
        .advice("the launcher and the MPI library must speak the same PMI: see `srun --mpi=list`")
        .matches("slurmstepd: error: mpi/pmix: ERROR: pmixp_stepd_init() failed"),
    ]
}
