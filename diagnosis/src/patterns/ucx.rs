//! UCX, the transport under Open MPI and MPICH on InfiniBand.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("ucx.signal", "Caught signal ")
            .regex(r"\] Caught signal {signal} \(")
            .crash()
            .matches("[n2:4100 :0:4100] Caught signal 11 (Segmentation fault: address not mapped to object)"),
        row("ucx.shm_full", "Not enough memory to write total|shmget(size=")
            .regex(r"Not enough memory to write total|ERROR shmget\(size=[^)]*\).*failed")
            .error(SharedMemoryExhausted)
            .says("{who} could not get a shared-memory segment")
            .matches("mm_posix.c:206  UCX  ERROR Not enough memory to write total of 4292720 bytes."),
        // UCX falls back to another transport, so healthy runs print these.
        row("ucx.locked_memory", "Please set max locked memory|ibv_reg_mr(|ibv_create_cq(|ibv_exp_reg_mr(")
            .regex(r"Please set max locked memory|ibv_\w+\([^)]*\) failed: Cannot allocate")
            .clue(ResourceLimit)
            .admin()
            .says("{who} could not lock enough memory for InfiniBand")
            .advice("have `ulimit -l` set to unlimited for the scheduler's daemon on every node")
            .matches("ib_log.c:246  UCX  ERROR ibv_create_cq(cqe=4096) failed: Cannot allocate memory"),
        row(
            "ucx.retry_exceeded",
            "Transport retry count exceeded|Endpoint timeout|UD endpoint|RNR retry count exceeded\
             |send completion with error",
        )
        .regex(concat!(
            r"retry count exceeded|Endpoint timeout|UD endpoint \S+ to .*timeout",
            r"|send completion with error",
        ))
        .error(NetworkError)
        .by(Peer)
        .says("{who} got no answer over the fabric")
        .matches("ib_mlx5_log.c:171  Transport retry count exceeded on mlx5_0:1/IB (synd 0x15)"),
        row(
            "ucx.remote_error",
            "Remote access on mlx|Remote OP on mlx|Remote operation error|Remote access error\
             |Local protection on mlx|Local QP operation on mlx|Local length on mlx\
             |Remote invalid request on mlx|Bad response on mlx",
        )
        .error(NetworkError)
        .by(Peer)
        .unsure()
        .matches("ib_mlx5_log.c:171  Remote access on mlx5_0:1/IB (synd 0x13)"),
        row("ucx.unreachable", "Destination is unreachable|no active messages transport to")
            .error(NetworkError)
            .says("{who} has no transport to another rank")
            .advice("check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d` on both nodes")
            .matches("select.c:630  UCX  ERROR no active messages transport to n2:4100"),
        row("ucx.peer_reset", "Connection reset by remote peer")
            .clue(Unknown)
            .by(Peer)
            .says("connection resets")
            .matches("UCX  ERROR ep 0x7f00: error 'Connection reset by remote peer'"),
        row("ucx.port_event", "IB Async event on|IBV_EVENT_PORT_ERR|IBV_EVENT_DEVICE_FATAL")
            .regex(r"IB Async event on \S+ (?:port error|device fatal)|IBV_EVENT_")
            .clue(NetworkError)
            .admin()
            .says("an InfiniBand port on {host} reported an error")
            .matches("ib_device.c:475  UCX  WARN  IB Async event on mlx5_0: port error"),
        row("ucx.fatal", " Fatal: ")
            .regex(r"\] \w+\.\w+:\d+ Fatal: {reason}")
            .fatal(Abort)
            .unsure()
            .body(Body::Backtrace)
            .says("{who} was aborted by UCX: {reason}")
            .matches("[n2:4100:0:4100] rc_verbs_iface.c:69   Fatal: bad completion"),
        // The same words after "UCX ERROR" are survived.
        row("ucx.copy_failed", "process_vm_readv(pid|process_vm_writev(pid")
            .regex(concat!(
                r"\.c:\d+ (?P<what>process_vm_\w+)\(pid[^)]*\) returned -1: (?:Bad address",
                r"|Operation not)",
            ))
            .fatal(Abort)
            .body(Body::Backtrace)
            .says("{who} was aborted by UCX: {what} failed")
            .advice(
                "check the buffers that were given to MPI; in containers, share one user namespace \
                 among the ranks or set UCX_TLS=^cma",
            )
            .matches(
                "[n2:4100:0:4100] cma_ep.c:88 process_vm_readv(pid=4101 {0x1000,64}) returned -1: Bad \
                 address",
            ),
        row("ucx.copy_peer_gone", "returned -1: No such process")
            .error(Unknown)
            .by(Peer)
            .matches("cma_ep.c:88 process_vm_readv(pid=4101 {0x1000,64}) returned -1: No such process"),
        row("ucx.no_transport", "no usable transports/devices")
            .clue(LaunchFailure)
            .says("{who} found no transport that UCX may use")
            .advice("check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d` on that node")
            .matches(
                "ucp_context.c:1230 UCX  ERROR no usable transports/devices (asked rc on network:mlx5_9)",
            ),
        // What is left of a crash whose first lines are missing.
        row("ucx.backtrace", "=== backtrace").teardown(Unknown).matches("==== backtrace (tid:   4100) ===="),
    ]
}
