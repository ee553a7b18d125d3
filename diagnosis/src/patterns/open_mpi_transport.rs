//! Open MPI's own transports: TCP, and InfiniBand through `openib`.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("btl.peer_disconnected", "peer process has unexpectedly|Peer host: ")
            .regex(concat!(
                r"(?:peer process has unexpectedly disconnected{gap})?Local host: {host} Local PID: ",
                r"{pid} Peer host: {peer_host}|peer process has unexpectedly disconnected",
            ))
            .reach(900)
            .error(Unknown)
            .by(Peer)
            .matches("An MPI communication peer process has unexpectedly disconnected."),
        row("btl.tcp_connect", "connect() to |failed to TCP connect to a peer")
            .regex(concat!(
                r"connect\(\) to \S+ failed: (?:No route|Connection (?:refused|timed)|Network is)",
                r"|failed to TCP connect to a peer MPI process(?:{gap}Local host: {host} PID: {pid})?",
            ))
            .reach(500)
            .error(NetworkError)
            .by(Peer)
            .says("{who} could not open a TCP connection to another rank")
            .advice(
                "keep Open MPI off interfaces that do not join the nodes (`--mca btl_tcp_if_include`), \
                 and check firewalls",
            )
            .matches(
                "[n1][[7001,1],0][btl_tcp_endpoint.c:638] connect() to 10.0.0.2 failed: No route to \
                 host (113)",
            ),
        row("btl.unreachable", "MPI processes are unable to reach each other")
            .regex(r"unable to reach each other(?:{gap}Process 1 \(\[\S+,{rank}\]\) is on host: {host})?")
            .reach(700)
            .error(NetworkError)
            .says("{who} has no transport to another rank")
            .advice(
                "check the `btl` and `pml` settings: the list needs `self`, and a transport that joins \
                 the nodes",
            )
            .matches("At least one pair of MPI processes are unable to reach each other for"),
        row("btl.wrong_peer", "received unexpected process identifier|inbound connection has been dropped")
            .clue(NetworkError)
            .advice(
                "name the right interface with `--mca btl_tcp_if_include`: docker0 and virbr0 have one \
                 address on every node",
            )
            .matches(
                "[n1][[7001,1],0][btl_tcp_endpoint.c:626] received unexpected process identifier \
                 [[7001,1],3]",
            ),
        row(
            "btl.retry_exceeded",
            "error polling LP CQ|error polling HP CQ|InfiniBand retry count between two",
        )
        .regex(concat!(
            r"(?:to: {peer_host} )?error polling [LH]P CQ with status [A-Z ]+",
            r"|InfiniBand retry count between two",
            r"(?:{gap}Local host: {host}{gap}Peer host: {peer_host})?",
        ))
        .error(NetworkError)
        .by(Peer)
        .says("{who} got no answer over InfiniBand")
        .matches("from n1 to: n2 error polling LP CQ with status RETRY EXCEEDED ERROR status number 12"),
        row("btl.port_event", "has reported a network error event")
            .regex(r"has reported a network error event(?:{gap}Local host: {host})?")
            .reach(300)
            .clue(NetworkError)
            .admin()
            .says("an InfiniBand port on {host} reported an error")
            .matches("The OpenFabrics stack has reported a network error event.\n  Local host:        n1"),
        row(
            "btl.queue_pair",
            "error creating qp|failed to create an internal queue|Failed to create a queue pair",
        )
        .error(ResourceLimit)
        .says("{who} could not create an InfiniBand queue")
        .advice(
            "check that `ulimit -l` is unlimited inside the job; with many ranks per node, use UCX \
                 or shared receive queues",
        )
        .matches(
            "[n1][[7001,1],0][btl_openib_connect_oob.c:867] error creating qp errno says Cannot \
                 allocate memory",
        ),
        row(
            "btl.locked_memory",
            "trying to allocate some locked memory|failed to register memory in the driver\
             |Failed to create a completion queue",
        )
        .clue(ResourceLimit)
        .admin()
        .says("{who} could not lock enough memory for InfiniBand")
        .advice("have `ulimit -l` set to unlimited for the scheduler's daemon on every node")
        .matches("The OpenFabrics (openib) BTL failed to register memory in the driver."),
        row("pml.ucx_set_up", "Failed to create UCP worker|Failed to receive UCX worker address")
            .error(LaunchFailure)
            .unsure()
            .says("{who} could not set up UCX")
            .advice(
                "check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d` on that node, or try `--mca \
                 pml ob1`",
            )
            .matches("[n1:04100] pml_ucx.c:309  Error: Failed to create UCP worker"),
        row("pml.ucx_send", "ucx send failed|ucx recv failed")
            .error(NetworkError)
            .by(Peer)
            .unsure()
            .matches("[n1:04100] pml_ucx.c:743  Error: ucx send failed: Connection reset by remote peer"),
        row("mtl.ofi_call", "failed an OFI Libfabric library call")
            .regex(r"failed an OFI Libfabric library call(?:{gap}Local host: {host})?")
            .reach(300)
            .clue(NetworkError)
            .matches("Open MPI failed an OFI Libfabric library call (fi_endpoint)."),
        row("btl.tcp_broken", "readv failed: |writev failed: |recv() failed: ")
            .regex(r"(?:readv|writev|recv\(\)) failed: (?P<what>Connection timed out|No route to host)")
            .error(NetworkError)
            .by(Peer)
            .says("{who} lost a TCP connection: {what}")
            .matches("mca_btl_tcp_frag_recv: readv failed: Connection timed out (110)")
            .rejects("mca_btl_tcp_frag_recv: readv failed: Connection reset by peer (104)"),
        // Endpoints are made on first use, so this is no failure of the launch.
        row("pml.ucx_endpoint", "Failed to resolve UCX endpoint|ucp_ep_create(proc=")
            .error(NetworkError)
            .unsure()
            .body(Body::Follows(100))
            .says("{who} could not connect to another rank through UCX")
            .advice(
                "check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d` on both nodes, or try `--mca \
                 pml ob1`",
            )
            .matches("[n2:04100] pml_ucx.c:421  Error: ucp_ep_create(proc=8) failed: Invalid parameter"),
        // EFAULT: the kernel refused the program's buffer.
        row("btl.bad_buffer", "readv error (|writev error (")
            .regex(r"(?:readv|writev) error \([^)]*\) Bad address")
            .error(MpiError)
            .says("{who} gave MPI a buffer that is not all its own memory")
            .advice(
                "check that the buffer of that send or receive is allocated, is as long as its count \
                 says, and is not GPU memory",
            )
            .matches("mca_btl_tcp_frag_send: writev error (0x1500000, 800)\n\tBad address(1)"),
        row("pml.ob1_fatal", "pml_ob1_sendreq.c|pml_ob1_recvreq.c")
            .regex(r"pml_ob1_\w+\.c:\d+ FATAL")
            .fatal(NetworkError)
            .by(Peer)
            .unsure()
            .says("{who} could not finish a transfer")
            .matches("[n2:04100] pml_ob1_sendreq.c:308 FATAL"),
    ]
}
