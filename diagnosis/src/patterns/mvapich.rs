//! MVAPICH, and its launcher `mpirun_rsh`.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("mvapich.signal", "Caught error: ")
            .regex(r"\[error_sighandler\] Caught error: [^(]*\(signal {signal}\)")
            .crash()
            .matches("[n7:mpi_rank_24][error_sighandler] Caught error: Segmentation fault (signal 11)"),
        row("mvapich.child", "MPI process (rank: ")
            .regex(concat!(
                r"(?:\[{host}:mpispawn_\d+\]\S* )?MPI process \(rank: {rank}, pid: {pid}\) ",
                r"(?:terminated with signal {signal}|exited with status {exit})",
            ))
            .ending()
            .by(Launcher)
            .matches("[n2:mpispawn_0][child_handler] MPI process (rank: 0, pid: 4100) exited with status 1"),
        row("mvapich.child_gone", "MPI process died?|Error while reading PMI socket")
            .teardown(Unknown)
            .by(Launcher)
            .matches(
                "[n7:mpispawn_1][readline] Unexpected End-Of-File on file descriptor 5. MPI process died?",
            ),
        row("mvapich.abort", "MPI Abort by user")
            .fatal(MpiAbort)
            .matches("[3] [MPI Abort by user] Aborting Program!"),
        row("mvapich.completion", "Got completion with error|Send desc error in msg to|Got FATAL event")
            .regex(concat!(
                r"Got completion with error(?:.*dest rank={peer_rank})?",
                r"|Send desc error in msg to {peer_rank}|Got FATAL event",
            ))
            .error(NetworkError)
            .by(Peer)
            .says("{who} got an InfiniBand error")
            .matches(
                "[n1:mpi_rank_0][handle_cqe] Got completion with error 12, vendor code=0x81, dest rank=4",
            ),
        row(
            "mvapich.registration",
            "Cannot register vbuf region|cannot create cq|Failed to create qp\
             |Unable to register memory",
        )
        .error(ResourceLimit)
        .says("{who} could not register memory with InfiniBand")
        .advice("check that `ulimit -l` is unlimited inside the job")
        .matches("[n1:mpi_rank_0][allocate_vbuf_region] Cannot register vbuf region"),
        row("mvapich.version", "MVAPICH2 Version|MVAPICH Version")
            .regex(r"MVAPICH2? Version ?: {version}")
            .informs()
            .matches("MVAPICH2 Version:     2.3.7"),
        row(
            "mvapich.not_started",
            "Error in init phase|No active HCAs found|No IB device found|Failed to open HCA",
        )
        .unless(r"NCCL|warn")
        .error(LaunchFailure)
        .says("the ranks could not set up MVAPICH")
        .matches("[n1:mpirun_rsh][child_handler] Error in init phase, aborting! (1/2 mpispawn connections)"),
        row("mvapich.node", "aborted: MPI process error|aborted: Error while reading a PMI")
            .regex(r"from node {host} aborted: (?:MPI process error|Error while reading a PMI)")
            .teardown(Unknown)
            .by(Launcher)
            .matches(
                "[n1:mpirun_rsh][process_mpispawn_connection] mpispawn_1 from node n2 aborted: MPI \
                 process error (1)",
            ),
        // What is left of a crash whose first line is missing.
        row("mvapich.backtrace", "[print_backtrace]")
            .teardown(Unknown)
            .matches("[n7:mpi_rank_24][print_backtrace]   0: libmpi.so.12(print_backtrace+0x1c)"),
    ]
}
