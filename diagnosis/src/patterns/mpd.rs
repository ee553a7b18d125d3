//! MPD, the launcher of MPICH2 before Hydra.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("mpd.killed", "exit status of rank")
            .regex(r"exit status of rank {rank}: killed by signal (?P<signal>9)")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("  exit status of rank 3: killed by signal 9"),
        row("mpd.ending", "exit status of rank")
            .regex(concat!(
                r"exit status of rank {rank}: (?:killed by signal (?P<signal>[1-8]\d?)",
                r"|return code {exit})",
            ))
            .ending()
            .by(Launcher)
            .matches("  exit status of rank 3: killed by signal 11"),
        row("mpd.not_running", "cannot connect to local mpd|no mpd is running on this host")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("no MPD daemon was running")
            .matches("mpiexec_n1: cannot connect to local mpd (/tmp/mpd2.console_ada); possible causes:"),
        row("mpd.no_program", "problem with execution of")
            .regex(r"problem with execution of (?P<what>\S+) on {host}:")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("mpiexec could not start {what}")
            .matches("problem with execution of ./ocean  on  n2:  [Errno 2] No such file or directory"),
        row("mpd.collective_abort", "caused collective abort")
            .teardown(Unknown)
            .by(Launcher)
            .matches("rank 3 in job 1  n1_4100   caused collective abort of all ranks"),
    ]
}
