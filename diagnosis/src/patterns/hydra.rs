//! Hydra, the `mpiexec` of MPICH and of Intel MPI.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // It names a node's first signalled process in rank order, which can be one that it killed itself.
        row("hydra.banner", "EXIT CODE: ")
            .regex(r"(?:PID {pid} RUNNING AT {host}\W{1,9})?= EXIT CODE: (?P<status>-?\d+)")
            .weight(Weight::Fatal)
            .by(Launcher)
            .matches("=   PID 2436 RUNNING AT n2\n=   EXIT CODE: 11")
            .rejects("last exit code: 11"),
        row("hydra.bad_termination", "BAD TERMINATION OF ONE")
            .teardown(Unknown)
            .by(Launcher)
            .matches("=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES"),
        row("hydra.exit_string", "TERMINATED WITH THE EXIT STRING")
            .regex(r"TERMINATED WITH THE EXIT STRING: [^(]*\(signal {signal}\)")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Killed (signal 9)"),
        row("hydra.ctrl_c", "Sending Ctrl-C to processes")
            .fatal(Cancelled)
            .by(Scheduler)
            .says("mpiexec was interrupted")
            .matches("[mpiexec@n1] Sending Ctrl-C to processes as requested"),
        row(
            "hydra.timeout",
            "APPLICATION TIMED OUT|job ending due to application timeout|job ending due to timeout",
        )
        .regex(r"(?-i:APPLICATION TIMED OUT)|job ending due to (?:application )?timeout")
        .fatal(TimeLimit)
        .by(Scheduler)
        .says("mpiexec's own time limit ran out")
        .advice(
            "raise or unset MPIEXEC_TIMEOUT or I_MPI_JOB_TIMEOUT; if the run should have ended by \
                 then, it hung",
        )
        .matches("[mpiexec@n1] APPLICATION TIMED OUT")
        .rejects("a request from the application timed out, retrying"),
        row("hydra.no_program", "execvp error")
            .regex(r"(?:@{host}\] .*)?execvp error (?:on file (?P<what>\S+)|\()")
            .fatal(LaunchFailure)
            .sure()
            .by(Launcher)
            .says("mpiexec could not start {what}")
            .advice("check the program's path and permissions on that node, and the working directory")
            .matches(
                "[proxy:0:0@n1] HYDU_create_process (launch.c:73): execvp error on file ./ocean (No \
                 such file or directory)",
            ),
        row(
            "hydra.bad_request",
            "unrecognized argument|error parsing parameters|unable to open host file\
             |no executable specified|unable to change wdir|unable to initialize the bootstrap\
             |launcher init returned error|unable to find an RMK|error launching proxies\
             |unable to launch|error setting up the boo|unable to create process\
             |create process returned error|Launch proxy failed|error parsing config\
             |error parsing host|unable to parse host|unable to process host",
        )
        .regex(concat!(
            r"(?:proxy[\d:]*@{host}|(?:mpiexec|proxy)[^\]\s]*)\] .*(?:Launch proxy failed",
            r"|error parsing (?:config|host) ?file|unable to (?:parse|process) host",
            r"|unrecognized argument|error parsing parameters|unable to (?:open host file",
            r"|change wdir|initialize the bootstrap|find an RMK|launch|create process)",
            r"|no executable specified|(?:launcher init|create process) returned error",
            r"|error launching proxies|error setting up the boot?strap proxies)",
        ))
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("mpiexec could not start the ranks")
        .matches("[mpiexec@n1] match_arg (args.c:163): unrecognized argument hostfil")
        .rejects("plot.py: unrecognized argument -x"),
        row("hydra.no_proxy", "unable to run bstrap_proxy|unable to run proxy")
            .regex(r"unable to run (?:bstrap_)?proxy(?: on {host})?")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("mpiexec could not start its proxy on {host}")
            .advice(
                "check that the nodes can reach each other, and that I_MPI_HYDRA_BOOTSTRAP or -launcher \
                 suits the scheduler",
            )
            .matches(
                "[mpiexec@n1] check_exit_codes (hydra_demux_poll.c:117): unable to run bstrap_proxy on n2",
            ),
        row("hydra.proxy_lost", "connection to proxy ")
            .regex(r"connection to proxy \d+ at host {host} failed")
            .fatal(NodeFailure)
            .by(Launcher)
            .says("mpiexec lost its proxy on {host}")
            .matches("[mpiexec@n1] control_cb (pmiserv_cb.c:864): connection to proxy 1 at host n2 failed"),
        row("hydra.downstream_signal", "downstream from host")
            .regex(concat!(
                r"downstream from host {host} (?:was killed by signal {signal}",
                r"|exited with status {exit})",
            ))
            .ending()
            .unsure()
            .by(Launcher)
            .matches(
                "[mpiexec@n1] main (mpiexec.c:2076): downstream from host n2 was killed by signal 9 \
                 (Killed)",
            ),
        row(
            "hydra.no_connection",
            "unable to connect from|unable to get host address|unable to connect to server",
        )
        .regex(concat!(
            r#"unable to connect from "{host}" to"#,
            r"|(?:\[proxy[\d:]*@{host}\] [^\[]{0,160}?)?(?:unable to get host address",
            r"|unable to connect to server \S+ at port)",
        ))
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("a proxy on {host} could not reach mpiexec")
        .advice(
            "check that the first node's name resolves on the others and that no firewall is in the \
                 way; -iface picks the network",
        )
        .matches(
            "[proxy:0:1@n2] HYDU_sock_connect (sock.c:145): unable to connect from \"n2\" to \"n1\" \
                 (No route to host)",
        ),
        // The tag names the proxy that lost its connection, which is every proxy but the culprit.
        row(
            "hydra.connection_closed",
            "assert (!closed) failed|one of the processes terminated badly\
             |error waiting for completion|assert (proxy->|assert (exitcodes",
        )
        .teardown(Unknown)
        .by(Launcher)
        .says("errors from Hydra's proxies")
        .matches("[proxy:0:0@n1] HYD_pmcd_pmip_control_cmd_cb (pmip_cb.c:899): assert (!closed) failed"),
        // Whatever else it prints from its error stack shows that the job did not end well.
        row(
            "hydra.error_stack",
            "demux engine error|callback returned error status|proxy is closed\
             |error waiting for event|downstream exited abnormally|HYD_sock_write (|HYDU_sock_write (",
        )
        .teardown(Unknown)
        .by(Launcher)
        .says("errors from Hydra's proxies")
        .matches(
            "[mpiexec@n1] HYDT_dmxu_poll_wait_for_event (demux_poll.c:76): callback returned error \
                 status",
        ),
    ]
}
