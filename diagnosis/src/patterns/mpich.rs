//! MPICH, and the libraries made from it: Intel MPI, Cray MPICH and MVAPICH.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("mpich.abort", "application called MPI_Abort")
            .regex(concat!(
                r"(?:\(rank {rank} in comm 0\): |\) on node {rank}(?: \([^)]*\))?: ",
                r"|\[cli_{rank}\]: aborting job: )?application called MPI_Abort\(",
                r"(?:MPI_COMM_WORLD, {exit}\)(?: - process {rank})?|[^,)]*, {exit}\))",
            ))
            .fatal(MpiAbort)
            .matches("application called MPI_Abort(MPI_COMM_WORLD, 1) - process 12"),
        row("mpich.misuse", "Fatal error in ")
            .regex(fatal(concat!(
                r"(?P<what>Message truncated|Invalid [a-z_]+(?: argument| pointer| handle)?",
                r"|Wrong synchronization|Too many communicators|See the MPI_ERROR field)",
            )))
            .fatal(MpiError)
            .sure()
            .body(Body::ErrorStack)
            .says("{who} made an MPI call that failed: {what}")
            .matches(
                "Abort(1007) on node 3 (rank 1 in comm 132): Fatal error in PMPI_Send: Invalid count, \
                 error stack:",
            )
            .rejects("Fatal error in read_mesh: Invalid cell"),
        row("mpich.error_in_init", "Fatal error in ")
            .regex(format!(r"{ABORT}Fatal error in {CALL}Init(?:_thread)?:"))
            .fatal(LaunchFailure)
            .unsure()
            .body(Body::ErrorStack)
            .says("{who} failed in MPI_Init")
            .advice(
                "the innermost line of the error stack is the reason; check that the launcher and the \
                 library speak the same PMI, and that the fabric is up",
            )
            .matches("Fatal error in PMPI_Init_thread: Other MPI error, error stack:")
            .rejects("Fatal error in grid_init: no cells"),
        // The class says nothing. The last frames of the error stack hold the reason.
        row("mpich.other_error", "Fatal error in ")
            .regex(fatal(concat!(
                r"(?:Other MPI error|Unknown error|Internal MPI error|Other I/O error|Unknown",
                r"|Pending request|Unsupported|File |Access denied|Permission denied|Not enough space",
                r"|Quota|Read.only|Error in spawn|Conflicting|Unable to attach|Attempt to lookup)",
            )))
            .fatal(MpiError)
            .unsure()
            .body(Body::ErrorStack)
            .says("{who} met a fatal error inside MPI")
            .advice(INSIDE_MPI)
            .matches("Fatal error in PMPI_Wait: Other MPI error, error stack:")
            .rejects("Fatal error in read_mesh: Unknown element"),
        // An error stack that the program printed itself, or whose first line is missing.
        row("mpich.error_stack", ", error stack:")
            .regex(concat!(
                r"(?:Other MPI error|(?:Internal MPI|Other I/O|Unknown) error(?: class)?|Invalid \w+",
                r"|Message truncated), error stack:",
            ))
            .unless(r"Fatal error in")
            .error(MpiError)
            .unsure()
            .body(Body::ErrorStack)
            .says("{who} made an MPI call that failed")
            .fallback()
            .matches("ocean: Invalid datatype, error stack:"),
        row("mpich.peer_failed", "Fatal error in ")
            .regex(fatal("(?:A process has failed|Process failed)"))
            .fatal(Unknown)
            .by(Peer)
            .body(Body::ErrorStack)
            .matches("Fatal error in PMPI_Bcast: A process has failed, error stack:"),
        row("mpich.no_memory", "Fatal error in ")
            .regex(fatal("(?:Unable to allocate|Out of memory)"))
            .fatal(AllocationFailed)
            .matches(
                "Fatal error in PMPI_Alloc_mem: Unable to allocate memory for MPI_Alloc_mem, error stack:",
            ),
        row("mpich.truncated", "truncated; |but expected|Message from rank ")
            .regex(concat!(
                r"truncated; \d+ bytes received but buffer size|Received \d+ but expected",
                r"|Message from rank \d+ and tag \d+ truncated",
            ))
            .clue(MpiError)
            .says("{who} received a message larger than its buffer")
            .matches("do_cts(490): Message truncated; 800 bytes received but buffer size is 80")
            .rejects("found 3 columns but expected 4"),
        row("mpich.communicators", "Too many communicators")
            .error(MpiError)
            .says("{who} ran out of communicators")
            .advice(
                "free communicators, windows and files when done with them: each holds one of a few \
                 thousand context ids",
            )
            .matches(
                "MPIR_Get_contextid_sparse_group(615): Too many communicators (0/2048 free on this \
                 process)",
            ),
        row("mpich.outside_init", "Attempting to use an MPI routine")
            .regex(concat!(
                r"Attempting to use an MPI routine (?:\(\w+\) )?(?P<what>before initializing",
                r"|after finalizing)",
            ))
            .fatal(MpiError)
            .says("{who} called MPI {what} it")
            .advice(
                "make every MPI call between MPI_Init and MPI_Finalize; destructors of global objects \
                 often run too late",
            )
            .matches("Attempting to use an MPI routine before initializing MPICH"),
        // Ranks that each believe that they are alone.
        row("mpich.singleton", "nonnegative and less than 1")
            .regex(r"Invalid rank has value \d+ but must be nonnegative and less than 1\b")
            .error(LaunchFailure)
            .says("{who} was alone in MPI_COMM_WORLD")
            .advice(
                "start the program with the launcher of the MPI library that it was built with, and \
                 with more than one rank",
            )
            .matches("Invalid rank has value 1 but must be nonnegative and less than 1")
            .rejects("Invalid rank has value 17 but must be nonnegative and less than 16"),
        row("mpich.assertion", "Assertion failed in file")
            .regex(concat!(
                r"(?:rank = {rank}, revents = \d+, state = \d+ )?Assertion failed in file ",
                r"(?P<what>\S+ at line(?: \d+)?)",
            ))
            .fatal(Abort)
            .body(Body::Backtrace)
            .says("{who} failed an assertion inside MPI, in {what}")
            .matches("Assertion failed in file src/mpid/ch4/src/ch4_shm.c at line 90: node_info != NULL"),
        row("mpich.internal_abort", "internal ABORT - process")
            .regex(r"internal ABORT - process {rank}")
            .fatal(Abort)
            .unsure()
            .matches("internal ABORT - process 3"),
        row("mpich.peer_gone", "Communication error with rank|Communication error")
            .regex(r"Communication error(?: with rank {peer_rank})?(?:: Connection reset|: Broken pipe|$)")
            .clue(Unknown)
            .by(Peer)
            .says("communication errors")
            .matches("dequeue_and_set_error(888): Communication error with rank 3"),
        row("mpich.no_connection", "Communication error with rank")
            .regex(concat!(
                r"Communication error with rank {peer_rank}: (?P<what>Connection (?:refused|timed out)",
                r"|No route to host|Network is unreachable)",
            ))
            .error(NetworkError)
            .by(Peer)
            .says("{who} could not connect to another rank: {what}")
            .advice(
                "check that every node's name resolves to an address that the others can reach, and \
                 that no firewall is in the way",
            )
            .matches("MPID_nem_tcp_connpoll(1835): Communication error with rank 3: Connection refused"),
        row("mpich.socket_closed", "socket closed|Failure during collective|connection closed by peer")
            .regex(r"\): (?:socket closed|Failure during collective|connection closed by peer)")
            .clue(Unknown)
            .by(Peer)
            .matches("MPID_nem_tcp_recv_handler(1602): socket closed"),
        row("mpich.host_name", "gethostbyname failed|GetSockInterfaceAddr")
            .error(LaunchFailure)
            .says("{who} could not resolve its own host's name")
            .advice("add the host's name to /etc/hosts or to DNS")
            .matches("MPID_nem_tcp_init(379): gethostbyname failed, n1 (errno 1)"),
        row(
            "mpich.shared_memory",
            "unable to allocate shared memory|Not enough shared memory|cannot create shared memory",
        )
        .error(SharedMemoryExhausted)
        .matches("MPIDU_shm_seg_commit(290): unable to allocate shared memory"),
        row(
            "mpich.pmi_write",
            "write_line error|PMIU_write error|readline failed|PMI_Init returned|PMI2_Init failed\
             |PMI2_Job_GetId returned",
        )
        .clue(Unknown)
        .by(Peer)
        .says("PMI errors")
        .matches("[cli_3]: write_line error; fd=9 buf=:cmd=abort exitcode=1"),
        row("mpich.version", "MPICH Version")
            .regex(r"MPICH Version ?: {version}")
            .informs()
            .matches("MPICH Version:    4.0.2"),
        row("mpich.internal_error", ": Internal error")
            .regex(r"Abort\(\d+\) on node {rank}: Internal error")
            .fatal(Abort)
            .unsure()
            .matches("Abort(1) on node 3: Internal error"),
        row("mpich.aliased", "memory ranges overlap|Buffers must not be aliased")
            .error(MpiError)
            .says("{who} gave MPI buffers that overlap")
            .advice("use separate send and receive buffers, or MPI_IN_PLACE")
            .matches("MPIR_Localcopy(110): memcpy arguments alias each other, memory ranges overlap"),
        row(
            "mpich.pmi_version",
            "unsupported PMI version|Unable to get my PMI|PMI_Init failed|PMIX_Init returned",
        )
        .error(LaunchFailure)
        .says("{who} and its launcher do not speak the same PMI")
        .advice(
            "start the program with the launcher of the MPI library that it was built with, or see \
                 `srun --mpi=list`",
        )
        .matches("Abort(1): PMI_Init failed: unsupported PMI version"),
        row("romio.lock", "locking failed in ADIOI_|This requires fcntl(2) to be implemented")
            .error(StorageError)
            .admin()
            .says("{who} could not lock a file for MPI-IO")
            .advice(
                "have the filesystem mounted with locks (Lustre: flock), or turn off ROMIO's data sieving",
            )
            .matches("File locking failed in ADIOI_Set_lock(fd 9,cmd F_SETLKW/7,type F_WRLCK/1,whence 0)"),
        row("p4.error", "p4_error: ")
            .regex(r"p{rank}_{pid}: (?:\(\S+\) )?p4_error: {reason}")
            .unless(r"interrupt")
            .error(Unknown)
            .unsure()
            .says("{who} failed in MPICH: {reason}")
            .matches("p3_4100:  p4_error: net_recv read:  probable EOF on socket: 1"),
        // A class that is rare, or was cut off.
        row("mpich.any_error", "Fatal error in ")
            .regex(format!(r"{ABORT}Fatal error in {CALL}\w+:"))
            .unless(concat!(
                r"_Init(?:_thread)?:|: (?:Message trunc|Invalid|Wrong sync|Too many comm|See the MPI",
                r"|Other |Unknown|Internal MPI|A process|Process failed|Unable to al|Out of memory)",
            ))
            .teardown(MpiError)
            .fallback()
            .matches("Abort(7) on node 2 (rank 2 in comm 0): Fatal error in PMPI_Put: Conversion failed"),
    ]
}

/// An MPI function. Programs also write "Fatal error in", of their own routines.
const CALL: &str = r"(?:P?MPI[A-Z]*|internalX?)_";

const INSIDE_MPI: &str = "the innermost line of the error stack is the reason; if it names no argument of the call, \
    look for a rank that died first, and try another fabric or release of the library";

/// What stands before "Fatal error". The rank in parentheses is a world rank only in communicator 0.
const ABORT: &str = concat!(
    r"(?:MPICH ERROR \[Rank {rank}\] (?:\[[^\]]*\] )*?\[{host}\] - )?",
    r"(?:Abort\(-?\d+\)(?: on node {rank})?(?: \([^)]*\))?: |\[cli_{rank}\]: aborting job: )?",
);

fn fatal(class: &str) -> String {
    format!(r"{ABORT}Fatal error in {CALL}\w+: {class}")
}
