//! Intel MPI's additions to Hydra and MPICH, and the checks that Intel's compilers and MKL build in.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
// There is one banner for each rank, in rank order, and the ranks that Hydra killed show signal 9.
row("intel.killed", "KILLED BY SIGNAL: 9", r"RANK {rank} PID {pid} RUNNING AT (?:{host}|\S+)\W{1,9}= KILLED BY SIGNAL: (?P<signal>9)\b").ending().unsure().by(Launcher).mpi("Intel MPI").speaker(Speaker::Hydra),
row("intel.banner", "KILLED BY SIGNAL: |= EXIT STATUS: ", r"RANK {rank} PID {pid} RUNNING AT (?:{host}|\S+)\W{1,9}= (?:KILLED BY SIGNAL: (?P<signal>[1-8]\d?)|EXIT STATUS: {exit})").ending().by(Launcher).mpi("Intel MPI").speaker(Speaker::Hydra),
row("intel.startup_timeout", "job ending due to startup timeout", "").fatal(LaunchFailure).by(Launcher).mpi("Intel MPI").says("the ranks did not start in time"),
row("intel.no_fabric", "fabric is not available and fallback|dapl fabric is not available", "").error(LaunchFailure).mpi("Intel MPI").says("the fabric that I_MPI_FABRICS names is not available"),
row("intel.dapl", "unexpected DAPL event|unexpected DAPL connection event|unexpected disconnect completion event|DTO completion ERR", r"(?:\[{rank}:{host}\]\S* )?(?:unexpected DAPL (?:connection )?event|unexpected disconnect completion event(?: from \[{peer_rank}:{peer_host}\])?|DTO completion ERR)").error(NetworkError).by(Peer).mpi("Intel MPI"),
row("intel.cpu_check", "the processor support Intel", r"processor support (?P<what>Intel.*?) instructions|processor support Intel").fatal(IllegalInstruction).sure().detail(Detail::MissingInstruction).says("{who} needs {what}, which its CPU lacks"),
row("intel.cpu_check_old", "was not built to run on the processor|was not built to run in your system|This system does not meet the minimum requirements for use", "").fatal(IllegalInstruction).detail(Detail::MissingInstruction).says("{who} was built for another CPU"),
row("intel.mkl_library", "MKL FATAL ERROR: Cannot load|MKL FATAL ERROR: Error on loading", "").fatal(LaunchFailure).says("{who} could not load a part of MKL"),
row("intel.version", "MPI Library, Version|MPI Library for Linux", r"Intel\(R\) MPI Library.{0,20}Version (?P<version>\d[\d.]*)").mpi("Intel MPI").informs(),
row("intel.banner_foot", "Intel(R) MPI Library troubleshooting", "").mpi("Intel MPI").informs(),
    ]
}
