//! Open MPI 1.x to 5, and Spectrum MPI: what the library prints inside a rank.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("open_mpi.signal", "] Signal: ")
            .regex(r"\[{host}:{pid}\] Signal: [^(\[]*\({signal}\)")
            .crash()
            .matches("[n2:04100] Signal: Segmentation fault (11)")
            .rejects("Signal: noise ratio (11)"),
        // Ranks that crash together can tear the line above, and excerpts often start below it.
        row("open_mpi.fault_address", "Signal code: Address not mapped|Signal code: Invalid permissions")
            .signal(SIGSEGV)
            .crash()
            .unsure()
            .matches("[n2:04100] Signal code: Address not mapped (1)"),
        row("open_mpi.unnamed_signal", "Process received signal|*** End of error message")
            .teardown(Unknown)
            .matches("[n2:04100] *** Process received signal ***"),
        row("open_mpi.abort", "MPI_ABORT was invoked")
            .regex(concat!(
                r"MPI_ABORT was invoked on rank {rank} in communicator MPI.COMM(?:_WORLD",
                r"|UNICATOR \d+ DUP FROM 0\b)(?:[^a-z]*(?:Proc: \S+ )?(?:with )?errorcode:? {exit})?",
            ))
            .fatal(MpiAbort)
            .matches("MPI_ABORT was invoked on rank 4 in communicator MPI_COMM_WORLD\nwith errorcode 42."),
        // In another communicator the rank is not a world rank.
        row("open_mpi.abort_in_group", "MPI_ABORT was invoked")
            .regex(concat!(
                r"MPI_ABORT was invoked on rank \d+ in communicator \S+(?:.*\s(?:Proc: \S+,{rank}\] )?",
                r"(?:with )?errorcode:? {exit})?",
            ))
            .unless(r"MPI_COMM_WORLD|DUP FROM 0\b")
            .fatal(MpiAbort)
            .matches(
                "MPI_ABORT was invoked on rank 1 in communicator MPI COMMUNICATOR 4 SPLIT FROM 0\n\
                 with errorcode 2.",
            ),
        row("open_mpi.misuse", "*** MPI_ERR_")
            .regex(error_block(concat!(
                r"(?P<what>MPI_ERR_(?:TRUNCATE|RANK|COUNT|TYPE|TAG|COMM|REQUEST|ROOT|GROUP|OP|TOPOLOGY",
                r"|DIMS|ARG|BUFFER|WIN|RMA_\w+|KEYVAL|INFO\w*|DISP|SIZE|BASE|AMODE|FILE|LOCKTYPE",
                r"|ASSERT|IN_STATUS|PORT|NAME|SERVICE|NOT_SAME|UNSUPPORTED_\w+))\b",
            )))
            .fatal(MpiError)
            .sure()
            .says("{who} made an MPI call that failed with {what}")
            .matches("[n2:311] *** MPI_ERR_TRUNCATE: message truncated"),
        row("open_mpi.internal_error", "*** MPI_ERR_")
            .regex(error_block(r"(?P<what>MPI_ERR_(?:INTERN|OTHER|UNKNOWN|PENDING|IO))\b"))
            .fatal(MpiError)
            .unsure()
            .says("{who} made an MPI call that failed with {what}")
            .advice(INSIDE_MPI)
            .matches("[n2:311] *** MPI_ERR_INTERN: internal error"),
        row("open_mpi.no_memory", "*** MPI_ERR_")
            .regex(error_block("MPI_ERR_NO_MEM"))
            .fatal(AllocationFailed)
            .matches("[n2:311] *** MPI_ERR_NO_MEM: out of memory"),
        row("open_mpi.spawn", "*** MPI_ERR_")
            .regex(error_block("MPI_ERR_SPAWN"))
            .fatal(LaunchFailure)
            .says("{who} could not spawn processes")
            .matches("[n2:311] *** MPI_ERR_SPAWN: could not spawn processes"),
        row("open_mpi.peer_failed", "*** MPI_ERR_")
            .regex(error_block("MPI_ERR_(?:PROC_FAILED|PROC_ABORTED|REVOKED)"))
            .fatal(Unknown)
            .by(Peer)
            .matches("[n2:311] *** MPI_ERR_PROC_FAILED: Process Failure"),
        // Open MPI 5 raises this in every rank that was talking to one that died.
        row("open_mpi.socket_closed", "occurred in Socket closed")
            .regex(concat!(
                r"An error occurred in Socket closed",
                r"(?:[^*]*\*\*\* reported by process \[[\d,]*,{rank}\])?",
            ))
            .fatal(Unknown)
            .by(Peer)
            .matches("[n1:00000] *** An error occurred in Socket closed"),
        row("open_mpi.error_in_call", "*** An error occurred in MPI_")
            .regex(r"An error occurred in (?P<what>MPI_(?:[^I]|I[^n]|In[^i])\w*)")
            .fatal(MpiError)
            .unsure()
            .says("{who} met a fatal error in {what}")
            .matches("[n2:311] *** An error occurred in MPI_Recv"),
        row(
            "open_mpi.error_in_init",
            "*** An error occurred in MPI_Init|It looks like MPI_INIT failed\
             |It looks like orte_init failed|It looks like opal_init failed\
             |It looks like MPI runtime init|It looks like prte_init failed\
             |It looks like pmix_init failed|It looks like SHMEM_INIT failed",
        )
        .fatal(LaunchFailure)
        .unsure()
        .body(Body::Follows(700))
        .says("{who} failed in MPI_Init")
        .matches("*** An error occurred in MPI_Init"),
        row(
            "open_mpi.outside_init",
            "function was called before MPI_INIT|function was called after MPI_FINALIZE",
        )
        .regex(r"The (?P<what>MPI_\w+\(\) function was called \w+ MPI_\w+)")
        .fatal(MpiError)
        .sure()
        .says("{who} misused MPI: the {what}")
        .advice(
            "make every MPI call between MPI_Init and MPI_Finalize; destructors of global objects \
                 often run too late",
        )
        .matches("*** The MPI_Comm_rank() function was called before MPI_INIT was invoked."),
        row(
            "open_mpi.init_twice",
            "MPI_INIT or MPI_INIT_THREAD twice|attempted to initialize MPI more than once\
             |attempted to re-initialize MPI",
        )
        .fatal(MpiError)
        .says("{who} initialised MPI twice")
        .matches("Calling MPI_INIT or MPI_INIT_THREAD twice is erroneous."),
        row("open_mpi.no_room_for_segment", "It appears as if there is not enough space")
            .regex(r"not enough space for (?P<what>\S+)(?:{gap}Local host: {host})?")
            .clue(SharedMemoryExhausted)
            .reach(500)
            .says("{who} found no room for the shared-memory file {what}")
            .matches("It appears as if there is not enough space for /dev/shm/vader_segment.n1.1 (the"),
        row("open_mpi.segment_call", "system call failed during ")
            .regex(concat!(
                r"system call failed during (?:\w+ )?shared memory{gap}Local host: {host}{gap}Error: ",
                r"(?:No space|Cannot allocate)",
            ))
            .reach(500)
            .clue(SharedMemoryExhausted)
            .matches(
                "A system call failed during shared memory initialization that should\n\
                 not have.\n  Local host:  n1\n  System call: ftruncate(2)\n  Error:       No space \
                 left on device (errno 28)",
            ),
        row("open_mpi.no_pmi", "OMPI was not built with|appears to have been direct launched")
            .regex(r"OMPI was not built with (?:SLURM|PMI)|appears to have been direct launched using")
            .fatal(LaunchFailure)
            .sure()
            .says("Open MPI could not use the scheduler's PMI")
            .advice(
                "start it with `srun --mpi=pmix` (see `srun --mpi=list`), or with mpirun inside the \
                 allocation",
            )
            .matches("The application appears to have been direct launched using \"srun\",")
            .rejects("this copy of OMPI was not built with CUDA"),
        row(
            "open_mpi.no_component",
            "A requested component was not found|No components were able to be opened\
             |cannot be selected",
        )
        .regex(concat!(
            r"A requested component was not found(?:{gap}Host: {host})?",
            r"|No components were able to be opened(?:{gap}Host: {host})?",
            r"|PML \w+ cannot be selected",
        ))
        .reach(500)
        .error(LaunchFailure)
        .says("{who} could not load a component of Open MPI")
        .advice("compare the --mca and OMPI_MCA_ settings with what `ompi_info` lists on that node")
        .matches("A requested component was not found, or was unable to be opened.")
        .rejects("cell 7 cannot be selected"),
        row("open_mpi.pml_mismatch", "selected pml")
            .regex(r"selected pml \w+, but peer")
            .error(LaunchFailure)
            .says("ranks chose different transports")
            .advice(
                "name one that every node has, such as `--mca pml ob1`, and check the fabric on the odd \
                 node",
            )
            .matches(
                "[n1:04100] [[7001,1],0] selected pml ucx, but peer [[7001,1],4] on n2 selected pml ob1",
            ),
        row(
            "open_mpi.session_directory",
            "A call to mkdir was unable|unable to create the desired directory",
        )
        .clue(StorageError)
        .says("Open MPI could not create its session directory")
        .advice("point TMPDIR at a local directory that exists, is writable and has room")
        .matches("A call to mkdir was unable to create the desired directory:"),
        // What is left where standard output has the notice itself.
        row("open_mpi.more_aborts", "help-mpi-api.txt / mpi-abort")
            .teardown(MpiAbort)
            .by(Launcher)
            .matches("11 more processes have sent help message help-mpi-api.txt / mpi-abort"),
        row("open_mpi.version", "Open MPI v|(Open MPI) ")
            .regex(r"Open MPI\)? v?{version}")
            .informs()
            .matches("mpirun (Open MPI) 4.1.4"),
        row("open_mpi.local_abort", "Local abort before MPI_INIT|Local abort after MPI_FINALIZE")
            .fatal(MpiAbort)
            .unsure()
            .matches("[n1:04100] Local abort before MPI_INIT completed completed successfully"),
        row("open_mpi.finalize_misuse", "MPI_FINALIZE was invoked before|MPI_FINALIZE was invoked multiple")
            .regex(r"MPI_FINALIZE was invoked (?:before|multiple)(?:{gap}on host {host}, PID {pid})?")
            .reach(200)
            .fatal(MpiError)
            .says("{who} called MPI_Finalize twice, or before MPI_Init")
            .matches(
                "The function MPI_FINALIZE was invoked multiple times in a single\n\
                 process on host n1, PID 4100.",
            ),
        row("open_mpi.version_mismatch", "detected a mismatch in versions")
            .fatal(LaunchFailure)
            .says("the nodes have different versions of Open MPI")
            .advice("make the same installation come first on PATH and LD_LIBRARY_PATH on every node")
            .matches("Open MPI detected a mismatch in versions between two processes."),
        row(
            "open_mpi.no_runtime",
            "Unable to start a daemon on the local node|singleton application was not able\
             |was unable to initialize properly|call to pmix_init_server() failed\
             |Error obtaining unique transport key|MPI_INIT has failed because",
        )
        .fatal(LaunchFailure)
        .says("{who} could not start Open MPI's runtime")
        .matches(
            "--> Returned value Unable to start a daemon on the local node (-127) instead of \
                 ORTE_SUCCESS",
        ),
        // It joins a rank to the host and pid in its tag, whatever the error was.
        row("open_mpi.reporter", "*** reported by process")
            .regex(r"reported by process \[+[\d,\]]*,{rank}\]")
            .matches("[n2:311] *** reported by process [7001,2]"),
        row("open_mpi.no_space", "*** MPI_ERR_")
            .regex(error_block("MPI_ERR_(?:NO_SPACE|QUOTA|READ_ONLY)"))
            .fatal(StorageError)
            .says("{who} could not write a file through MPI-IO")
            .matches("[n2:311] *** MPI_ERR_NO_SPACE: no space on device"),
        // What is left of the default error handler's block when its class is missing or torn.
        row("open_mpi.errors_are_fatal", "MPI_ERRORS_ARE_FATAL (|MPI_ERRORS_ARE_FATAL(")
            .regex(r"MPI_ERRORS_ARE_FATAL ?\((?:process|your MPI job|goodbye)")
            .teardown(MpiError)
            .matches("*** MPI_ERRORS_ARE_FATAL (processes in this communicator will now abort,")
            .rejects("handler: MPI_ERRORS_ARE_FATAL (default)"),
        row(
            "open_mpi.undeliverable",
            "not able to find endpoint information|could not be delivered, and we\
             |Unable to post application receive",
        )
        .error(NetworkError)
        .unsure()
        .by(Peer)
        .matches("Unable to post application receive buffer (psm2_mq_irecv)."),
    ]
}

const INSIDE_MPI: &str = "the library failed inside, most often for a transport or a rank that had died: \
    look for an earlier message, and try `--mca pml ob1`";

/// The block that the default error handler prints, as far as it has survived, up to its error class.
fn error_block(class: &str) -> String {
    let call = r"(?:An error occurred in [^*]*\*\*\* )?";
    let process = r"(?:reported by process \[+[\d,\]]*,{rank}\][^*]*\*\*\* )?";
    format!(r"{call}{process}(?:on [^*]*\*\*\* )?{class}")
}
