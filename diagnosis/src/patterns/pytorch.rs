//! PyTorch: `torchrun`, its process groups and its data loader.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
// `local_rank` is not a world rank. Only this summary gives one.
row("torchrun.root_cause", "Root Cause (first observed failure)", r"first observed failure\):{gap}host ?: {host} rank ?: {rank} \(local_rank: \d+\) exitcode ?: {exit} \(pid: {pid}\)").reach(400).ending().by(Launcher).speaker(Speaker::Torchrun),
row("torchrun.failed", "failed (exitcode: ", r"failed \(exitcode: {exit}\) local_rank: \d+ \(pid: {pid}\)").ending().by(Launcher).speaker(Speaker::Torchrun),
// The launcher's own traceback only passes on that a worker ended.
row("torchrun.passed_on", "ChildFailedError|ProcessExitedException|SignalException: |CalledProcessError: |/bin/torchrun\"|distributed/launch.py\"|distributed/run.py\"", "").teardown(Unknown).by(Launcher).speaker(Speaker::Torchrun),
row("torchrun.closing", " closing signal SIG", r"Sending process \d+ closing signal").signal(SIGTERM).teardown(Killed).by(Launcher).speaker(Speaker::Torchrun),
row("torchrun.told_to_stop", "death signal, shutting down workers| got signal: ", r"Received (?:Signals\.)?{signal} death signal|Process \d+ got signal: {signal}").ending().unsure().by(Launcher).speaker(Speaker::Torchrun),
row("torchrun.spawned", "terminated with signal SIG", r"process \d+ terminated with signal {signal}").ending().by(Launcher).speaker(Speaker::Torchrun),
row("torchrun.rendezvous", "RendezvousTimeoutError|RendezvousConnectionError|client socket has timed out|server socket has failed to listen|Timed out initializing process group|DistStoreError|EADDRINUSE", "").unless(r"\[W").error(LaunchFailure).says("the ranks could not find each other at start-up").advice("check that MASTER_ADDR and MASTER_PORT are the same on every node, reachable and free").speaker(Speaker::Torchrun),
// The ranks that time out are the ones that were waiting.
row("torch.watchdog", "collective operation timeout|Timed out waiting|Some NCCL operations have failed or timed out|watchdog got stuck|NCCL communicator was aborted", r"collective operation timeout|Timed out waiting \d+ms for|Some NCCL operations have failed|watchdog got stuck|NCCL communicator was aborted").error(Unknown).by(Peer).says("collective time-outs").advice("the ranks that timed out were waiting: find the one that did not, with TORCH_NCCL_TRACE_BUFFER_SIZE or `py-spy dump`"),
row("torch.peer_closed", "Connection closed by peer|failed to recv, got 0 bytes", "").clue(Unknown).by(Peer).says("closed connections"),
row("torch.loader_shm", "insufficient shared memory (shm)|out of shared memory|unable to write to file </torch_|unable to allocate shared memory(shm)", "").error(SharedMemoryExhausted).says("a data loader of {who} ran out of shared memory"),
row("torch.loader_killed", ") is killed by signal: ", r"DataLoader worker \(pid \d+\) is killed by signal: {signal_words}").ending().by(Launcher),
row("torch.cpu_memory", "DefaultCPUAllocator: ", r"DefaultCPUAllocator: (?:can't allocate|not enough) memory").error(AllocationFailed),
row("deepspeed.failed", "exits with return code = ", r"\] exits with return code = {exit}").ending().by(Launcher),
row("horovod.shut_down", "Horovod has been shut down", "").error(Unknown).by(Peer),
        row("torch.barrier", "reached monitoredBarrier|failed to pass monitoredBarrier", r"monitoredBarrier, but received errors while waiting .{0,30}from rank {peer_rank}|Ranks? {peer_rank} failed to pass monitoredBarrier|pass monitoredBarrier").error(Unknown).by(Peer).says("collective time-outs"),
        row("gloo.no_connection", "connectFullMesh failed|Unable to find address for|Unable to find interface for", "").error(NetworkError).says("{who} could not connect to the other ranks through Gloo").advice("name the interface that joins the nodes with GLOO_SOCKET_IFNAME"),
        row("deepspeed.killing", "] Killing subprocess ", "").teardown(Unknown).by(Launcher),
    ]
}
