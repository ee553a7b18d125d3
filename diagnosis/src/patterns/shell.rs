//! What a shell says when the command that it ran dies, or cannot be run.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("shell.signal", SIGNAL_KEYS)
            .regex(concat!(
                r"(?:/{host}/job_scripts/\d+: line \d+: |: line \d+: |\[\d+\][+-]? |: \d+: ",
                r"|\bzsh: )(?:{pid}:? )?{signal_words}\b",
                r"|(?-i:^{signal_words}(?: ?\(core ?dumped\)|: \d+)?(?: \(core dumped\))?$)",
                r"|{signal_words} \(core dumped\)",
            ))
            .unless(r"tasks? [\d,-]+: |\bTerminated|: \d+: (?-i:[a-z])")
            .ending()
            .by(Launcher)
            .labelled()
            .matches("job.sh: line 7:  4411 Aborted                 (core dumped) ./ocean")
            .matches("Killed")
            .rejects("3 walkers were killed")
            .rejects("worker: 3: aborted a slow request"),
        row("shell.not_found", "command not found|: not found")
            .regex(concat!(
                r"(?:line \d+|sh(?:: \d+)?): (?P<what>[^\s:]+): (?:command )?not found",
                r"|(?P<what>[^\s:]+): Command not found\.",
            ))
            .clue(LaunchFailure)
            .says("the shell could not find {what}")
            .advice("load the module that provides it in the job script, or give its full path")
            .detail(Detail::Environment)
            .matches("job.sh: line 3: ocean: command not found")
            .rejects("station 12: not found"),
        row("shell.launcher_not_found", "command not found|: not found|No such file or directory")
            .regex(concat!(
                r"\b(?P<what>mpirun|mpiexec\S*|srun|orted|prted|hydra_\w+|aprun|jsrun",
                r"|torchrun): (?:command )?not found|(?:sh|line \d+): (?:\S*/)?(?P<what>mpirun",
                r"|mpiexec\S*|orted|prted|hydra_\w+|pmi_proxy|mpispawn): No such file",
            ))
            .error(LaunchFailure)
            .says("the shell could not find {what}")
            .advice(
                "load the MPI module in the job script, and make sure that non-interactive shells on \
                 the other nodes find it too",
            )
            .detail(Detail::Environment)
            .matches("job.sh: line 3: mpirun: command not found"),
        row(
            "shell.cannot_run",
            "cannot execute binary file|Exec format error|bad interpreter\
             |cannot execute: required file",
        )
        .error(LaunchFailure)
        .says("the program cannot be run on this node")
        .advice(
            "check `file` of it against the node's architecture, and a script's first line and line \
                 endings",
        )
        .matches("job.sh: line 3: ./ocean: cannot execute binary file: Exec format error"),
        row("shell.no_program", "No such file or directory|Permission denied")
            .regex(concat!(
                r"(?:: line \d+|^-?(?:/bin/)?(?:ba)?sh): (?P<what>[^\s:]+): ",
                r"(?:No such file or directory|Permission denied)",
            ))
            .clue(LaunchFailure)
            .says("the shell could not run {what}")
            .matches("job.sh: line 3: ./ocean: No such file or directory"),
        row("shell.script_error", ": unbound variable|syntax error near unexpected|syntax error: unexpected end|unexpected EOF while looking|: bad substitution")
            .regex(r"^\S+: (?P<reason>line \d+: .+)")
            .error(ApplicationError)
            .says("the job script has an error: {reason}")
            .matches("job.sh: line 7: OUTDIR: unbound variable"),
        row("shell.time", "Command terminated by signal|Command exited with non-zero status")
            .regex(r"Command (?:terminated by signal {signal}|exited with non-zero status {exit})")
            .ending()
            .by(Launcher)
            .labelled()
            .matches("Command terminated by signal 11"),
        // Healthy scripts end their background helpers so.
        row("shell.terminated", "Terminated")
            .regex(r"(?-i:(?:: line \d+: {pid} |^)Terminated(?:$|: 15| [./\w]+\b))")
            .unless(r"^Terminated [a-z]")
            .signal(SIGTERM)
            .weight(Weight::Error)
            .by(Launcher)
            .labelled()
            .matches("job.sh: line 7:  4411 Terminated              ./monitor")
            .rejects("Terminated at step 500."),
    ]
}

const SIGNAL_KEYS: &str = "Segmentation fault|Memory fault|Bus error|Illegal instruction|Floating point exception\
    |Floating exception|Aborted|Abort trap| Killed|CPU time limit exceeded|File size limit exceeded\
    |User defined signal|Trace/breakpoint trap|Bad system call";
