//! `plexec`, the launcher of Fujitsu's MPI.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("plexec.abort", "plexec One of MPI processes was aborted")
            .regex(r"plexec One of MPI processes was aborted\.\(rank={rank}\)")
            .fatal(MpiAbort)
            .by(Launcher)
            .matches("[WARN] PLE 0608 plexec One of MPI processes was aborted.(rank=3)(nid=0x01010004)"),
        row("plexec.signal", "plexec The process terminated with the signal")
            .regex(r"terminated with the signal\.\(rank={rank}\)\S*?\(sig={signal}\)")
            .ending()
            .by(Launcher)
            .matches("[WARN] PLE 0610 plexec The process terminated with the signal.(rank=3)(nid=0x01010004)(sig=11)"),
    ]
}
