//! PyTorch's launchers: `torchrun` and `torch.multiprocessing.spawn`.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // `local_rank` is not a world rank. Only this summary gives one.
        row("torchrun.root_cause", "Root Cause (first observed failure)")
            .regex(concat!(
                r"first observed failure\):{gap}host ?: {host} rank ?: {rank} \(local_rank: \d+\) ",
                r"exitcode ?: {exit} \(pid: {pid}\)",
            ))
            .reach(400)
            .ending()
            .by(Launcher)
            .matches(
                "Root Cause (first observed failure):\n\
                 [0]:\n  host      : g7\n  rank      : 1 (local_rank: 1)\n  exitcode  : 1 (pid: 3305)",
            ),
        row("torchrun.failed", "failed (exitcode: ")
            .regex(r"failed \(exitcode: {exit}\) local_rank: \d+ \(pid: {pid}\)")
            .ending()
            .by(Launcher)
            .matches("failed (exitcode: -9) local_rank: 3 (pid: 3305) of binary: python"),
        // The launcher's own traceback only passes on that a worker ended.
        row(
            "torchrun.passed_on",
            "ChildFailedError|ProcessExitedException|SignalException: |CalledProcessError: \
             |/bin/torchrun\"|distributed/launch.py\"|distributed/run.py\"",
        )
        .teardown(Unknown)
        .by(Launcher)
        .matches("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"),
        row("torchrun.closing", " closing signal SIG")
            .regex(r"Sending process \d+ closing signal")
            .signal(SIGTERM)
            .teardown(Killed)
            .by(Launcher)
            .matches("Sending process 3305 closing signal SIGTERM"),
        row("torchrun.told_to_stop", "death signal, shutting down workers| got signal: ")
            .regex(r"Received (?:Signals\.)?{signal} death signal|Process \d+ got signal: {signal}")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("Received Signals.SIGTERM death signal, shutting down workers"),
        row("torchrun.spawned", "terminated with signal SIG")
            .regex(r"process \d+ terminated with signal {signal}")
            .ending()
            .by(Launcher)
            .matches("ProcessExitedException: process 1 terminated with signal SIGSEGV"),
        row(
            "torchrun.rendezvous",
            "RendezvousTimeoutError|RendezvousConnectionError|client socket has timed out\
             |server socket has failed to listen|Timed out initializing process group|DistStoreError\
             |EADDRINUSE",
        )
        .unless(r"\[W")
        .error(LaunchFailure)
        .says("the ranks could not find each other at start-up")
        .advice("check that MASTER_ADDR and MASTER_PORT are the same on every node, reachable and free")
        .matches("RuntimeError: The server socket has failed to listen on any local network address."),
    ]
}
