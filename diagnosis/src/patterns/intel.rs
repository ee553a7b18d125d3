//! Intel MPI's additions to Hydra and MPICH, and the checks that Intel's compilers and MKL build in.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // There is one banner for each rank, in rank order, and the ranks that Hydra killed show signal 9.
        row("intel.killed", "KILLED BY SIGNAL: 9")
            .regex(concat!(
                r"RANK {rank} PID {pid} RUNNING AT (?:{host}|\S+)\W{1,9}= KILLED BY SIGNAL: ",
                r"(?P<signal>9)\b",
            ))
            .ending()
            .unsure()
            .by(Launcher)
            .mpi("Intel MPI")
            .speaker(Speaker::Hydra)
            .matches("=   RANK 0 PID 100 RUNNING AT n1\n=   KILLED BY SIGNAL: 9 (Killed)"),
        row("intel.banner", "KILLED BY SIGNAL: |EXIT STATUS: ")
            .regex(concat!(
                r"RANK {rank} PID {pid} RUNNING AT (?:{host}",
                r"|\S+)\W{1,9}= (?:KILLED BY SIGNAL: (?P<signal>[1-8]\d?)|EXIT STATUS: {exit})",
            ))
            .ending()
            .by(Launcher)
            .mpi("Intel MPI")
            .speaker(Speaker::Hydra)
            .matches("=   RANK 6 PID 206 RUNNING AT n2\n=   KILLED BY SIGNAL: 4 (Illegal instruction)")
            .matches("=   RANK 6 PID 206 RUNNING AT n2\n=   EXIT STATUS: 3"),
        row("intel.startup_timeout", "job ending due to startup timeout")
            .fatal(LaunchFailure)
            .by(Launcher)
            .mpi("Intel MPI")
            .says("the ranks did not start in time")
            .matches("[mpiexec@n1] job ending due to startup timeout = 20"),
        row("intel.no_fabric", "fabric is not available and fallback|dapl fabric is not available")
            .error(LaunchFailure)
            .mpi("Intel MPI")
            .says("the fabric that I_MPI_FABRICS names is not available")
            .matches("[0] MPI startup(): ofa fabric is not available and fallback fabric is not enabled"),
        row(
            "intel.dapl",
            "unexpected DAPL event|unexpected DAPL connection event\
             |unexpected disconnect completion event|DTO completion ERR",
        )
        .regex(concat!(
            r"(?:\[{rank}:{host}\]\S* )?(?:unexpected DAPL (?:connection )?event",
            r"|unexpected disconnect completion event(?: from \[{peer_rank}:{peer_host}\])?",
            r"|DTO completion ERR)",
        ))
        .error(NetworkError)
        .by(Peer)
        .mpi("Intel MPI")
        .matches("[3:n1] unexpected disconnect completion event from [9:n2]"),
        row("intel.cpu_check", "the processor support Intel")
            .regex(r"and the processor support (?:(?P<what>Intel.*?) instructions|Intel)")
            .fatal(IllegalInstruction)
            .sure()
            .detail(Detail::MissingInstruction)
            .says("{who} needs {what}, which its CPU lacks")
            .matches(
                "Please verify that both the operating system and the processor support Intel(R) \
                 AVX512F instructions.",
            )
            .rejects("does the processor support Intel AVX2 instructions?"),
        row(
            "intel.cpu_check_old",
            "was not built to run on the processor|was not built to run in your system\
             |This system does not meet the minimum requirements for use",
        )
        .fatal(IllegalInstruction)
        .detail(Detail::MissingInstruction)
        .says("{who} was built for another CPU")
        .matches("Fatal Error: This program was not built to run on the processor in your system."),
        row("intel.mkl_library", "MKL FATAL ERROR: Cannot load|MKL FATAL ERROR: Error on loading")
            .fatal(LaunchFailure)
            .says("{who} could not load a part of MKL")
            .detail(Detail::Environment)
            .matches("Intel MKL FATAL ERROR: Cannot load libmkl_avx2.so or libmkl_def.so."),
        row("intel.version", "MPI Library, Version|MPI Library for Linux")
            .regex(r"Intel\(R\) MPI Library.{0,20}Version (?P<version>\d[\d.]*)")
            .mpi("Intel MPI")
            .informs()
            .matches("[0] MPI startup(): Intel(R) MPI Library, Version 2021.9  Build 20230307"),
        row("intel.banner_foot", "Intel(R) MPI Library troubleshooting")
            .mpi("Intel MPI")
            .informs()
            .matches("Intel(R) MPI Library troubleshooting guide:"),
    ]
}
