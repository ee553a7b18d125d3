//! IBM: Spectrum MPI's `jsrun`, Platform MPI and POE. Spectrum MPI otherwise speaks as Open MPI.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("jsrun.signal", "terminated with signal")
            .regex(r"One or more process \(first noticed rank {rank}\) terminated with signal {signal}")
            .ending()
            .by(Launcher)
            .mpi("Spectrum MPI")
            .matches("ERROR:  One or more process (first noticed rank 17) terminated with signal 11"),
        row("jsrun.shutdown", "because of a received shutdown signal")
            .teardown(Killed)
            .by(Launcher)
            .mpi("Spectrum MPI")
            .matches("Could not read jskill result from pmix server because of a received shutdown signal"),
        row(
            "jsrun.daemon",
            "Remote JSM server is not responding|JSM daemon died|JSM daemons failed to start\
             |Error initializing RM connection",
        )
        .regex(concat!(
            r"Remote JSM server is not responding on host {host}|JSM daemon",
            r"|Error initializing RM connection",
        ))
        .fatal(LaunchFailure)
        .by(Launcher)
        .mpi("Spectrum MPI")
        .says("jsrun could not reach its daemons")
        .matches("Error: Remote JSM server is not responding on host n2"),
        row("jsrun.resources", "Requested job constraints cannot be met|Error: Request for ")
            .regex(r"Requested job constraints cannot be met|Error: Request for \d+ ")
            .fatal(LaunchFailure)
            .by(Launcher)
            .mpi("Spectrum MPI")
            .says("jsrun's resource sets do not fit the allocation")
            .matches("Error: Request for 48 cpus exceeds what a host has"),
        row("jsrun.execve", "execve() failed for")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("the launcher could not start the program")
            .matches("[n1:04100] Error: execve() failed for ./ocean"),
        row("pami.client", "Unable to create PAMI client|Unable to create 1 PAMI communication context")
            .error(LaunchFailure)
            .mpi("Spectrum MPI")
            .says("{who} could not set up PAMI")
            .matches(
                "Error: common_pami.c:1019 - ompi_common_pami_init() Unable to create PAMI client (rc=1)",
            ),
        row("pami.ipc", "CUDA level IPC failure")
            .error(GpuError)
            .mpi("Spectrum MPI")
            .says("{who} could not open another rank's GPU memory")
            .advice("let the ranks of a node see each other's GPUs, or set PAMI_DISABLE_IPC=1")
            .matches(
                "CUDA level IPC failure: this has been observed in environments where cgroups separate \
                 the GPUs",
            ),
        row("platform_mpi.signal", "MPI Application rank")
            .regex(r"MPI Application rank {rank} killed before MPI_Finalize\(\) with signal {signal}")
            .ending()
            .by(Launcher)
            .mpi("Platform MPI")
            .matches("MPI Application rank 3 killed before MPI_Finalize() with signal 11"),
        row("platform_mpi.exit", "MPI Application rank")
            .regex(concat!(
                r"MPI Application rank {rank} exited before MPI_Finalize\(\) with status ",
                r"(?P<exit>-?[1-9]\d*)",
            ))
            .ending()
            .by(Launcher)
            .mpi("Platform MPI")
            .matches("MPI Application rank 3 exited before MPI_Finalize() with status 2"),
        row("platform_mpi.no_finalize", "MPI Application rank")
            .regex(r"MPI Application rank {rank} exited before MPI_Finalize\(\) with status 0")
            .fatal(MissingFinalize)
            .by(Launcher)
            .mpi("Platform MPI")
            .matches("MPI Application rank 3 exited before MPI_Finalize() with status 0"),
        row("poe.signal", "0031-250")
            .regex(r"0031-250 task {rank}: {signal_words}")
            .ending()
            .by(Launcher)
            .matches("ERROR: 0031-250  task 3: Segmentation fault"),
        row("poe.abort", "0031-300")
            .teardown(Unknown)
            .by(Launcher)
            .matches("ERROR: 0031-300  Forcing all remote tasks to exit due to exit code 1 in task 3"),
    ]
}
