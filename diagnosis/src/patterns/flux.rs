//! Flux: the exceptions that `flux run` and `flux job attach` print.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("flux.task", "flux-job: task(s) ")
            .regex(r"flux-job: task\(s\) (?:exited with exit code {exit}|{signal_words})")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("flux-job: task(s) exited with exit code 3"),
        row("flux.timeout", "type=timeout severity=0")
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("60.002s: job.exception type=timeout severity=0 resource allocation expired"),
        row("flux.cancel", "type=cancel severity=0")
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("3.210s: job.exception type=cancel severity=0 interrupted by ctrl-C"),
        row("flux.node", "type=node-failure")
            .regex(r"type=node-failure(?:.*node failure on {host})?")
            .fatal(NodeFailure)
            .by(Scheduler)
            .matches("9.100s: job.exception type=node-failure severity=0 node failure on n2 (shell rank 1)"),
        row("flux.refused", "type=alloc severity=0")
            .fatal(LaunchFailure)
            .by(Scheduler)
            .says("Flux could not satisfy the request")
            .matches("0.020s: job.exception type=alloc severity=0 unsatisfiable request"),
        row("flux.oom", "memory cgroup out of memory: killed ")
            .regex(r"out of memory: killed \d+ tasks? on {host}")
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .matches("flux-shell[0]: ERROR: oom: Memory cgroup out of memory: killed 1 task on n2."),
    ]
}
