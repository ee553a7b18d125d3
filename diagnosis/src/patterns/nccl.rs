//! NCCL and RCCL.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("nccl.completion", "Got completion from peer|Got completion with error")
            .regex(r"NET/(?:IB|OFI) ?: Got completion")
            .error(NetworkError)
            .by(Peer)
            .says("{who} got no answer over InfiniBand")
            .matches(
                "n1:4100:4200 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<4411> with error \
                 12",
            ),
        row("nccl.async_event", "Got async event|Got async error event|async fatal event")
            .regex(r"NET/IB ?: .*(?:port error|fatal|catastrophic)")
            .clue(NetworkError)
            .admin()
            .says("an InfiniBand port on {host} reported an error")
            .matches("n1:4100:4200 [0] NCCL WARN NET/IB : mlx5_0:1 Got async event : port error"),
        row(
            "nccl.peer_closed",
            "Connection closed by remote peer|remote process exited or there was a network error\
             |ncclRemoteError",
        )
        .regex(concat!(
            r"Connection closed by remote peer(?: {peer_host})?|remote process exited or",
            r"|ncclRemoteError",
        ))
        .error(Unknown)
        .by(Peer)
        .matches("NCCL WARN socketProgress: Connection closed by remote peer n2<4411>"),
        row(
            "nccl.no_connection",
            "socketStartConnect: |socketPollConnect: |Call to connect returned\
             |no socket interface found|Call to ibv_modify_qp failed|NCCL WARN Connect to",
        )
        .error(NetworkError)
        .by(Peer)
        .says("{who} could not connect to another rank")
        .advice(
            "name the interface that joins the nodes with NCCL_SOCKET_IFNAME, and rerun with \
                 NCCL_DEBUG=INFO",
        )
        .matches(
            "NCCL WARN socketStartConnect: Connect to 10.0.0.2<4411> failed : Software caused \
                 connection abort",
        ),
        row(
            "nccl.shm",
            "Error while creating shared memory segment|failed to extend /dev/shm\
             |Call to posix_fallocate failed|posix_fallocate failed",
        )
        .error(SharedMemoryExhausted)
        .matches("NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a1B2c3 (size 9637888)"),
        row(
            "nccl.locked_memory",
            "Call to ibv_reg_mr|Call to ibv_create_qp failed|Call to ibv_create_cq failed",
        )
        .error(ResourceLimit)
        .says("{who} could not register memory with InfiniBand")
        .advice("check that `ulimit -l` is unlimited inside the job")
        .matches("NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"),
        row("nccl.duplicate_gpu", "Duplicate GPU detected")
            .error(GpuError)
            .says("two ranks were given the same GPU")
            .advice(
                "select the device by local rank before creating the communicator, and start no more \
                 ranks per node than GPUs",
            )
            .matches("Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 3b000"),
        row(
            "nccl.system_error",
            "ncclSystemError|unhandled system error|ncclInternalError\
             |report this issue to the NCCL developers",
        )
        .error(NetworkError)
        .by(Peer)
        .unsure()
        .says("{who} met a system error in NCCL")
        .advice("rerun with NCCL_DEBUG=INFO, whose first WARN line names the call that failed")
        .matches("ncclSystemError: System call (e.g. socket, malloc) or external library call failed"),
        row("nccl.no_network", "NCCL WARN Error: network")
            .regex(r"Error: network .* not found")
            .error(LaunchFailure)
            .says("{who} could not load the network that NCCL_NET names")
            .matches("NCCL WARN Error: network IB not found."),
        row("nccl.test_process", ": Test failure ")
            .regex(r"\.\. {host} pid {pid}: Test failure")
            .matches(" .. n1 pid 4100: Test failure common.cu:891"),
        row("nccl.misuse", "ncclInvalidUsage|ncclInvalidArgument|invalid usage")
            .regex(r"ncclInvalid(?:Usage|Argument): |NCCL.*invalid usage")
            .error(ApplicationError)
            .unsure()
            .body(Body::Follows(300))
            .says("{who} called NCCL wrongly")
            .advice("rerun with NCCL_DEBUG=WARN, which says what was wrong")
            .matches("ncclInvalidUsage: This usually reflects invalid usage of NCCL library.")
            .rejects("invalid usage of --mesh"),
    ]
}
