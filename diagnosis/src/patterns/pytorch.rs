//! PyTorch: its process groups and its data loader; DeepSpeed and Horovod.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // The ranks that time out are the ones that were waiting.
        row(
            "torch.watchdog",
            "collective operation timeout|Timed out waiting\
             |Some NCCL operations have failed or timed out|watchdog got stuck\
             |NCCL communicator was aborted",
        )
        .regex(concat!(
            r"collective operation timeout(?:: WorkNCCL\(SeqNum=\d+, OpType=(?P<what>\w+))?",
            r"|Timed out waiting \d+ms for|Some NCCL operations have failed|watchdog got stuck",
            r"|NCCL communicator was aborted",
        ))
        .error(Unknown)
        .by(Peer)
        .says("collective time-outs")
        .advice(
            "the ranks that timed out were waiting: find the one that did not, with \
                 TORCH_NCCL_TRACE_BUFFER_SIZE or `py-spy dump`",
        )
        .matches(
            "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=15, \
                 OpType=ALLREDUCE)",
        )
        .rejects("timed out waiting for the licence, retrying"),
        row("torch.peer_closed", "Connection closed by peer|failed to recv, got 0 bytes")
            .clue(Unknown)
            .by(Peer)
            .says("closed connections")
            .matches("RuntimeError: Connection closed by peer [10.0.0.2]:4411"),
        row(
            "torch.loader_shm",
            "bus error encountered in worker|insufficient shared memory (shm)|out of shared memory\
             |unable to write to file </torch_|unable to allocate shared memory(shm)",
        )
        .error(SharedMemoryExhausted)
        .says("a data loader of {who} ran out of shared memory")
        .matches(
            "ERROR: Unexpected bus error encountered in worker. This might be caused by \
                 insufficient shared memory (shm).",
        ),
        row("torch.loader_killed", ") is killed by signal: ")
            .regex(r"DataLoader worker \(pid \d+\) is killed by signal: {signal_words}")
            .ending()
            .by(Launcher)
            .matches("RuntimeError: DataLoader worker (pid 4100) is killed by signal: Killed."),
        row("torch.cpu_memory", "DefaultCPUAllocator: ")
            .regex(r"DefaultCPUAllocator: (?:can't allocate|not enough) memory")
            .error(AllocationFailed)
            .matches("DefaultCPUAllocator: can't allocate memory: you tried to allocate 80000000000 bytes."),
        row("deepspeed.failed", "exits with return code = ")
            .regex(r"\] exits with return code = {exit}")
            .ending()
            .by(Launcher)
            .matches(
                "[ERROR] [launch.py:434:sigkill_handler] ['python', 'fit.py'] exits with return code = -9",
            ),
        row("horovod.shut_down", "Horovod has been shut down")
            .error(Unknown)
            .by(Peer)
            .matches("HorovodInternalError: Horovod has been shut down."),
        row("torch.barrier", "reached monitoredBarrier|failed to pass monitoredBarrier")
            .regex(concat!(
                r"monitoredBarrier, but received errors while waiting .{0,30}from rank {peer_rank}",
                r"|Ranks? {peer_rank} failed to pass monitoredBarrier|pass monitoredBarrier",
            ))
            .error(Unknown)
            .by(Peer)
            .says("collective time-outs")
            .matches("RuntimeError: Ranks 3 failed to pass monitoredBarrier in 2000 ms"),
        row(
            "gloo.no_connection",
            "connectFullMesh failed|Unable to find address for|Unable to find interface for",
        )
        .error(NetworkError)
        .says("{who} could not connect to the other ranks through Gloo")
        .advice("name the interface that joins the nodes with GLOO_SOCKET_IFNAME")
        .matches("RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error"),
        row("deepspeed.killing", "] Killing subprocess ")
            .teardown(Unknown)
            .by(Launcher)
            .matches("[INFO] [launch.py:428:sigkill_handler] Killing subprocess 4100"),
    ]
}
