//! Open MPI's `mpirun`: ORTE up to version 4, and PRRTE in version 5.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("mpirun.signal", "noticed that process rank")
            .regex(concat!(
                r"\S+ noticed that process rank {rank} with PID (?:{pid}|\S+) on node (?:{host}",
                r"|\S+) exited on ?signal {signal}(?: \([^)]*\))?",
            ))
            .ending()
            .by(Launcher)
            .matches(
                "mpirun noticed that process rank 5 with PID 4100 on node n2 exited on signal 11 \
                 (Segmentation fault).",
            )
            .rejects("I noticed that process rank 5 is slow"),
        // Version 1.2 names its own host when it does not know the pid.
        row("mpirun.signal_1_2", "noticed that job rank")
            .regex(concat!(
                r"\S+ noticed that job rank {rank} with PID (?:0 on node \S+",
                r"|{pid} on node {host}) exited on signal {signal}",
            ))
            .ending()
            .by(Launcher)
            .matches(
                "mpirun noticed that job rank 5 with PID 4100 on node n2 exited on signal 11 \
                 (Segmentation fault).",
            ),
        row("mpirun.exit", "Process name: [")
            .regex(r"Process name: \[\S+,{rank}\] Exit code: {exit}")
            .ending()
            .by(Launcher)
            .matches("Process name: [[7001,1],4]\n  Exit code:    3"),
        row("mpirun.exit_unnamed", "processes exited with non-zero status|terminated normally, but")
            .regex(r"processes exited with non-zero status|terminated normally, but \d+ process")
            .teardown(ApplicationError)
            .by(Launcher)
            .matches("Primary job  terminated normally, but 1 process returned")
            .rejects("the solve terminated normally, but slowly"),
        row("mpirun.no_finalize", "has exited due to process rank")
            .regex(concat!(
                r"\S+ has exited due to process rank {rank} with PID (?:{pid}|\S+) on node (?:{host}",
                r#"|\S+) exiting (?:improperly|without calling "finalize")"#,
            ))
            .fatal(MissingFinalize)
            .by(Launcher)
            .matches("mpirun has exited due to process rank 0 with PID 207 on\nnode n1 exiting improperly."),
        // It names whichever abort reached it first, and ranks abort when a peer dies.
        row("mpirun.called_abort", "has exited due to process rank")
            .regex(concat!(
                r"\S+ has exited due to process rank {rank} with PID {pid} on node {host} calling ",
                r#""abort""#,
            ))
            .fatal(MpiAbort)
            .unsure()
            .by(Launcher)
            .matches("prterun has exited due to process rank 1 with PID 0 on node n1 calling\n\"abort\"."),
        row(
            "mpirun.no_culprit",
            "but has no info as to the process|aborted by user request|total processes killed\
             |total process killed|additional processes aborted",
        )
        .teardown(Unknown)
        .by(Launcher)
        .matches("mpirun noticed that the job aborted, but has no info as to the process"),
        row("mpirun.lost_daemon", "has lost communication with")
            .regex(concat!(
                r"\w+ has lost communication with ",
                r"(?:a remote daemon\.(?:{gap}Remote daemon ?: \S+ on node {host})?",
                r"|its daemon located on node:(?: hostname: {host})?)",
            ))
            .reach(400)
            .fatal(NodeFailure)
            .by(Launcher)
            .says("mpirun lost its daemon on {host}")
            .matches(
                "ORTE has lost communication with a remote daemon.\n  Remote daemon: [[7001,0],6] on \
                 node n7",
            )
            .rejects("the logger has lost communication with its server"),
        row(
            "mpirun.daemon_failed",
            "daemon has unexpectedly failed after launch\
             |unable to reliably start one or more daemons|died unexpectedly with status\
             |died unexpectedly on signal|daemon did not report back",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("mpirun could not start its daemons on the other nodes")
        .advice(
            "check that the same Open MPI is on PATH and LD_LIBRARY_PATH of every node (or use \
                 --prefix), and that nodes can reach each other",
        )
        .matches("ORTE was unable to reliably start one or more daemons."),
        row("mpirun.no_route", "does not know how to route a message")
            .regex(r"does not know how to route a message(?:{gap}target node: {host})?")
            .reach(300)
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("mpirun could not reach its daemon on {host}")
            .matches("ORTE does not know how to route a message to the specified daemon\n  target node:  n2"),
        row("mpirun.daemon_connection", "unable to complete a TCP connection")
            .regex(r"unable to complete a TCP connection(?:{gap}Remote host: {peer_host})?")
            .reach(300)
            .error(NetworkError)
            .by(Peer)
            .matches("A process or daemon was unable to complete a TCP connection\n  Remote host:   n1"),
        row(
            "mpirun.slots",
            "not enough slots available|nodes which are allocated for this job are already\
             |more processes than the ppr|no nodes allocated to this job\
             |more processes on a node than|requested more processes than",
        )
        .regex(concat!(
            r"not enough slots available in the system|allocated for this job are already filled",
            r"|more processes than the ppr for|There are no nodes allocated to this job",
            r"|more processes on a node than there|You requested more processes than",
        ))
        .fatal(LaunchFailure)
        .sure()
        .by(Launcher)
        .says("more ranks were asked for than there are slots")
        .advice(
            "ask the scheduler for as many tasks as -np, or lower -np; --oversubscribe lets ranks \
                 share cores",
        )
        .matches("There are not enough slots available in the system to satisfy the 96")
        .matches("All nodes which are allocated for this job are already filled.")
        .rejects("the halo buffers are already filled")
        .rejects("not enough slots available in the hash table"),
        row("mpirun.binding", "would result in binding more|tried to bind a new process")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("mpirun could not place or bind the ranks")
            .advice("make --map-by and --bind-to fit the cores that the job was given, or try --bind-to none")
            .matches(
                "A request was made to bind to that would result in binding more\n\
                 processes than cpus on a resource:",
            ),
        row(
            "mpirun.no_program",
            "was unable to launch the specified|was unable to find the specified executable\
             |was unable to start the specified|could not find anything to do\
             |No executable was specified",
        )
        .regex(concat!(
            r"(?:was unable to (?:launch|find|start) the specified|could not find anything to do",
            r"|No executable was specified)",
            r"(?:(?:{gap}(?:for|start) process rank {rank})?{gap}Node: {host})?",
            r"(?:{gap}to start process rank {rank})?",
        ))
        .reach(600)
        .fatal(LaunchFailure)
        .by(Launcher)
        .body(Body::Follows(500))
        .says("mpirun could not start the program")
        .advice("check the program's path and permissions on that node, and the working directory")
        .matches("mpirun was unable to find the specified executable file, and therefore"),
        row("mpirun.as_root", "has detected an attempt to run as root")
            .regex(r"(?:run|exec|prte)\S* has detected an attempt to run as root")
            .fatal(LaunchFailure)
            .sure()
            .by(Launcher)
            .says("mpirun refused to run as root")
            .advice("run as an ordinary user; in a container, add --allow-run-as-root")
            .matches("mpirun has detected an attempt to run as root."),
        row("mpirun.recursive", "does not support recursive calls")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("mpirun was started from inside mpirun")
            .advice("use one launcher only: the script or program that it starts must not call mpirun again")
            .matches("Open MPI does not support recursive calls of mpirun"),
        row(
            "mpirun.bad_request",
            "unable to open the hostfile|parse error in the hostfile|not present in the allocation\
             |not in the current allocation|no allocated resources for the application\
             |Error: unknown option|unrecognized option was included\
             |does not match the expected format|could not be found. Please either unset",
        )
        .regex(concat!(
            r"unable to open the hostfile|parse error in the hostfile",
            r"|not present in the allocation|not in the current allocation",
            r"|no allocated resources for|(?:mpirun|mpiexec|orterun",
            r"|prterun)\S*: Error: unknown option|unrecognized option was included",
            r"|option does not match the expected format|Please either unset",
        ))
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("mpirun refused its options or its host list")
        .matches("Open RTE was unable to open the hostfile:")
        .rejects("the date does not match the expected format"),
        row("mpirun.system_limit", "The system limit on number of|system limit exceeded on number")
            .error(ResourceLimit)
            .says("mpirun ran into a limit on open files or processes")
            .matches("The system limit on number of files a process can open was reached"),
        row("mpirun.timeout", "user-provided time limit for job")
            .regex(r"user-provided time limit for job execution has been")
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .says("mpirun's own time limit ran out")
            .advice(
                "raise or remove --timeout or MPIEXEC_TIMEOUT; if the run should have ended by then, it \
                 hung",
            )
            .matches("The user-provided time limit for job execution has been reached:")
            .rejects("the user-provided time limit for job 7 is 2 h"),
        row(
            "mpirun.interrupted",
            "Abort is in progress...hit ctrl-c|abort is already in progress...hit ctrl-c\
             |: killing job...",
        )
        .teardown(Cancelled)
        .by(Launcher)
        .matches("Abort is in progress...hit ctrl-c again within 5 seconds to forcibly terminate"),
        row("mpirun.forwarding", "Forwarding signal")
            .regex(r"Forwarding signal (?P<signal>10|12|24) to job")
            .teardown(Killed)
            .by(Launcher)
            .matches("mpirun: Forwarding signal 12 to job")
            .rejects("mpirun: Forwarding signal 18 to job"),
        row("mpirun.daemon_error", "ORTE_ERROR_LOG: |PRTE_ERROR_LOG: |PRTE ERROR: ")
            .regex(r"RTE.ERROR(?:_LOG)?: (?:Timeout|Unreachable|A message is attempting)")
            .clue(Unknown)
            .by(Peer)
            .says("daemon errors")
            .matches(
                "[n1:04100] [[7001,0],0] ORTE_ERROR_LOG: Timeout in file base/plm_base_orted_cmds.c at \
                 line 90",
            ),
        row(
            "mpirun.cannot_map",
            "we are unable to launch it at this time|No nodes are available for this job\
             |no available nodes allocated|not included in the current allocation\
             |exceeds the allocated number of slots|we found no available cpus\
             |Conflicting directives for|The mapping request contains|policy is not recognized\
             |No objects of the specified type were found|conflicting number of processes\
             |A request for multiple cpus-per-proc|more cpus per process|Your job failed to map\
             |rankfile that was used claimed|unable to allocate enough resources to start\
             |appropriate target could not be found",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("mpirun could not fit the ranks to the nodes and cores")
        .advice(
            "make -np, --host, --map-by and --bind-to fit what the job was given; \
                 --display-allocation shows that",
        )
        .matches("Your job failed to map because the resulting process placement"),
        row(
            "mpirun.cannot_fork",
            "tried to fork a new process via|tried to launch a child process but\
             |Unable to open the appfile|could not find an agent|plm_rsh_agent\" was set to a path\
             |plm_ssh_agent\" was set to a path|SLURM process starter for\
             |TM (PBS / Torque) process starter failed|LSF process starter",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .body(Body::Follows(700))
        .says("mpirun could not start a process")
        .matches("The SLURM process starter for OpenMPI was unable to locate a"),
        row(
            "mpirun.no_network",
            "No sockets were able to be opened|No usable network interfaces were found\
             |No network interfaces were found for out-of-band|None of the TCP networks specified\
             |unable to establish a communication connection",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("mpirun found no network to reach its daemons by")
        .matches("No network interfaces were found for out-of-band communications."),
        row(
            "mpirun.daemon_ended",
            "a required daemon terminated during|critical communication path was lost\
             |failed to receive scheduled heartbeat",
        )
        .regex(concat!(
            r"(?:a required daemon terminated during|communication path was lost",
            r"|to receive scheduled heartbeat)(?:{gap}Node: {host})?",
        ))
        .reach(300)
        .fatal(NodeFailure)
        .by(Launcher)
        .says("mpirun lost its daemon on {host}")
        .matches("A critical communication path was lost to:\n  Node:  n2"),
        row("mpirun.lifeline", "Connection to lifeline")
            .error(Unknown)
            .by(Peer)
            .says("daemon errors")
            .matches("[n2:04100] [[7001,0],1] routed:binomial: Connection to lifeline [[7001,0],0] lost"),
        row("mpirun.internal_error", "An internal error has occurred in")
            .regex(r"internal error has occurred in [OP]RTE")
            .teardown(Unknown)
            .by(Launcher)
            .matches("An internal error has occurred in ORTE:")
            .rejects("An internal error has occurred in the mesher"),
        row(
            "mpirun.garbled",
            "Data unpack would read past end|Data unpack had inadequate space|Pack data mismatch\
             |UNPACK-PAST-END",
        )
        .unless(r"show_help\.c")
        .clue(LaunchFailure)
        .says("Open MPI's daemons could not read each other's messages")
        .advice("make the same installation come first on PATH and LD_LIBRARY_PATH on every node")
        .rejects("ORTE_ERROR_LOG: Data unpack had inadequate space in file util/show_help.c at line 513")
        .matches(
            "ORTE_ERROR_LOG: Data unpack would read past end of buffer in file util/nidmap.c at \
                 line 90",
        ),
        // Open MPI 4.1 can garble what a rank sends it to print, which is most often the notice of an abort.
        row("mpirun.message_lost", "show_help.c at line")
            .regex(concat!(
                r"ORTE_ERROR_LOG: (?:Out of resource|Data unpack)[^\[]{0,60} in file \S*show_help\.c ",
                r"at line \d+",
            ))
            .context(MpiAbort)
            .by(Launcher)
            .matches(
                "[n1:04100] [[7001,0],0] ORTE_ERROR_LOG: Out of resource in file util/show_help.c at \
                 line 501",
            ),
    ]
}
