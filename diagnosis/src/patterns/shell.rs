//! What a shell says when the command that it ran dies, or cannot be run.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
row("shell.signal", SIGNAL_KEYS, r"(?:/{host}/job_scripts/\d+: line \d+: |: line \d+: |\[\d+\][+-]? |: \d+: |\bzsh: )(?:{pid}:? )?{signal_words}\b|(?-i:^{signal_words}(?: ?\(core ?dumped\)|: \d+)?(?: \(core dumped\))?$)|{signal_words} \(core dumped\)").unless(r"tasks? [\d,-]+: |\bTerminated").ending().by(Launcher).labelled().speaker(Speaker::Shell),
row("shell.not_found", "command not found|: not found", r"(?:line \d+|sh(?:: \d+)?): (?P<what>[^\s:]+): (?:command )?not found|(?P<what>[^\s:]+): Command not found\.").clue(LaunchFailure).says("the shell could not find {what}").advice("load the module that provides it in the job script, or give its full path").speaker(Speaker::Shell),
row("shell.launcher_not_found", "command not found|: not found|No such file or directory", r"\b(?P<what>mpirun|mpiexec\S*|srun|orted|prted|hydra_\w+|aprun|jsrun|torchrun): (?:command )?not found|(?:sh|line \d+): (?:\S*/)?(?P<what>mpirun|mpiexec\S*|orted|prted|hydra_\w+|pmi_proxy|mpispawn): No such file").error(LaunchFailure).says("the shell could not find {what}").advice("load the MPI module in the job script, and make sure that non-interactive shells on the other nodes find it too").speaker(Speaker::Shell),
row("shell.cannot_run", "cannot execute binary file|Exec format error|bad interpreter|cannot execute: required file", "").error(LaunchFailure).says("the program cannot be run on this node").advice("check `file` of it against the node's architecture, and a script's first line and line endings").speaker(Speaker::Shell),
row("shell.no_program", "No such file or directory|Permission denied", r"(?:: line \d+|^-?(?:/bin/)?(?:ba)?sh): (?P<what>[^\s:]+): (?:No such file or directory|Permission denied)").clue(LaunchFailure).says("the shell could not run {what}").speaker(Speaker::Shell),
row("shell.time", "Command terminated by signal|Command exited with non-zero status", "Command (?:terminated by signal {signal}|exited with non-zero status {exit})").ending().by(Launcher).labelled().speaker(Speaker::Shell),
// Healthy scripts end their background helpers so.
row("shell.terminated", "Terminated", r"(?-i:(?:: line \d+: {pid} |^)Terminated(?:$|: 15| [./\w]+\b))").unless("^Terminated [a-z]").signal(SIGTERM).weight(Weight::Error).by(Launcher).labelled().speaker(Speaker::Shell),
    ]
}

const SIGNAL_KEYS: &str = "Segmentation fault|Memory fault|Bus error|Illegal instruction|Floating point exception\
    |Floating exception|Aborted|Abort trap| Killed|CPU time limit exceeded|File size limit exceeded\
    |User defined signal|Trace/breakpoint trap|Bad system call";
