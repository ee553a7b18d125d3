//! Hydra, the `mpiexec` of MPICH and of Intel MPI, and MPD before it.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
// It names a node's first signalled process in rank order, which can be one that it killed itself.
row("hydra.banner", "= EXIT CODE: ", r"(?:PID {pid} RUNNING AT {host}\W{1,9})?= EXIT CODE: (?P<status>-?\d+)").weight(Weight::Fatal).by(Launcher).speaker(Speaker::Hydra),
row("hydra.bad_termination", "BAD TERMINATION OF ONE", "").teardown(Unknown).by(Launcher).speaker(Speaker::Hydra),
row("hydra.exit_string", "TERMINATED WITH THE EXIT STRING", r"TERMINATED WITH THE EXIT STRING: [^(]*\(signal {signal}\)").ending().unsure().by(Launcher).speaker(Speaker::Hydra),
row("hydra.ctrl_c", "Sending Ctrl-C to processes", "").fatal(Cancelled).by(Scheduler).says("mpiexec was interrupted").speaker(Speaker::Hydra),
row("hydra.timeout", "APPLICATION TIMED OUT|job ending due to application timeout|job ending due to timeout", "").fatal(TimeLimit).by(Scheduler).says("mpiexec's own time limit ran out").advice("raise or unset MPIEXEC_TIMEOUT or I_MPI_JOB_TIMEOUT; if the run should have ended by then, it hung").speaker(Speaker::Hydra),
row("hydra.no_program", "execvp error", r"(?:@{host}\] .*)?execvp error (?:on file (?P<what>\S+)|\()").fatal(LaunchFailure).sure().by(Launcher).says("mpiexec could not start {what}").advice("check the program's path and permissions on that node, and the working directory").speaker(Speaker::Hydra),
row("hydra.bad_request", "unrecognized argument|error parsing parameters|unable to open host file|no executable specified|unable to change wdir|unable to initialize the bootstrap|launcher init returned error|unable to find an RMK|error launching proxies|unable to launch|error setting up the boo|unable to create process|create process returned error|Launch proxy failed|error parsing config|error parsing host|unable to parse host|unable to process host", r"(?:proxy[\d:]*@{host}|(?:mpiexec|proxy)[^\]\s]*)\] .*(?:Launch proxy failed|error parsing (?:config|host) ?file|unable to (?:parse|process) host|unrecognized argument|error parsing parameters|unable to (?:open host file|change wdir|initialize the bootstrap|find an RMK|launch|create process)|no executable specified|(?:launcher init|create process) returned error|error launching proxies|error setting up the boot?strap proxies)").fatal(LaunchFailure).by(Launcher).says("mpiexec could not start the ranks").speaker(Speaker::Hydra),
row("hydra.no_proxy", "unable to run bstrap_proxy|unable to run proxy", r"unable to run (?:bstrap_)?proxy(?: on {host})?").fatal(LaunchFailure).by(Launcher).says("mpiexec could not start its proxy on {host}").advice("check that the nodes can reach each other, and that I_MPI_HYDRA_BOOTSTRAP or -launcher suits the scheduler").speaker(Speaker::Hydra),
row("hydra.proxy_lost", "connection to proxy ", r"connection to proxy \d+ at host {host} failed").fatal(NodeFailure).by(Launcher).says("mpiexec lost its proxy on {host}").speaker(Speaker::Hydra),
row("hydra.downstream_signal", "downstream from host", r"downstream from host {host} (?:was killed by signal {signal}|exited with status {exit})").ending().unsure().by(Launcher).speaker(Speaker::Hydra),
row("hydra.no_connection", "unable to connect from|unable to get host address|unable to connect to server", r#"unable to connect from "{host}" to|(?:\[proxy[\d:]*@{host}\] [^\[]{0,160}?)?(?:unable to get host address|unable to connect to server \S+ at port)"#).fatal(LaunchFailure).by(Launcher).says("a proxy on {host} could not reach mpiexec").advice("check that the first node's name resolves on the others and that no firewall is in the way; -iface picks the network").speaker(Speaker::Hydra),
// The tag names the proxy that lost its connection, which is every proxy but the culprit.
row("hydra.connection_closed", "assert (!closed) failed|one of the processes terminated badly|error waiting for completion|assert (proxy->|assert (exitcodes", "").teardown(Unknown).by(Launcher).says("errors from Hydra's proxies").speaker(Speaker::Hydra),
row("mpd.killed", "exit status of rank", r"exit status of rank {rank}: killed by signal (?P<signal>9)").ending().unsure().by(Launcher),
row("mpd.ending", "exit status of rank", r"exit status of rank {rank}: (?:killed by signal (?P<signal>[1-8]\d?)|return code {exit})").ending().by(Launcher),
row("mpd.not_running", "cannot connect to local mpd|no mpd is running on this host", "").fatal(LaunchFailure).by(Launcher).says("no MPD daemon was running"),
row("mpd.no_program", "problem with execution of", r"problem with execution of (?P<what>\S+) on {host}:").fatal(LaunchFailure).by(Launcher).says("mpiexec could not start {what}"),
row("mpd.collective_abort", "caused collective abort", "").teardown(Unknown).by(Launcher),
// Whatever else it prints from its error stack shows that the job did not end well.
row("hydra.error_stack", "demux engine error|callback returned error status|proxy is closed|error waiting for event|downstream exited abnormally|HYD_sock_write (|HYDU_sock_write (", "").teardown(Unknown).by(Launcher).says("errors from Hydra's proxies").speaker(Speaker::Hydra),
    ]
}
