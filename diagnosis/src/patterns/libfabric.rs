//! libfabric, with its PSM2 and Slingshot providers, as MPI libraries report it.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("libfabric.poll", "OFI poll failed|OFI tagged |OFI send failed|fi_cq_read|cq_readerr|OFI rdma ")
            .regex(concat!(
                r"OFI (?:poll|tagged \w+|send|rdma \w+)(?: \w+)? failed(?:[^)\n]*\))?",
                r"|fi_cq_read\w*.*(?:err|fail)",
            ))
            .error(NetworkError)
            .by(Peer)
            .says("{who} met an error on the fabric")
            .matches(
                "MPIDI_OFI_handle_cq_error(1062): OFI poll failed (ofi_events.c:1064:Input/output error)",
            ),
        row(
            "libfabric.set_up",
            "OFI addrinfo() failed|OFI fi_getinfo() failed|OFI endpoint open failed\
             |OFI get address vector map failed|OFI EP enable failed|OFI fi_open domain failed\
             |OFI call failed|OFI resource bind failed",
        )
        .error(LaunchFailure)
        .says("{who} could not set up the fabric")
        .advice("see which providers `fi_info` finds on that node, and name one with FI_PROVIDER")
        .matches("MPIDI_OFI_mpi_init_hook(1334): OFI addrinfo() failed (ofi_init.c:1334:No data available)"),
        row("libfabric.match_entries", "LE resources not recovered")
            .error(NetworkError)
            .says("{who} ran out of Slingshot's match entries")
            .advice("set FI_CXI_RX_MATCH_MODE=hybrid")
            .matches("libfabric:4100:cxi:core: LE resources not recovered during flow control."),
        row(
            "psm.contexts",
            "can't open hfi unit|PSM2 was unable to open an endpoint\
             |PSM was unable to open an endpoint|No free InfiniPath contexts\
             |assign_context command failed|PSM3 can't open nic unit",
        )
        .regex(concat!(
            r"(?:{host}\.{pid}(?:\w+_userinit: |PSM2 )?)?(?:can't open hfi unit",
            r"|No free InfiniPath contexts|assign_context command failed)",
            r"|PSM2? was unable to open an endpoint|PSM3 can't open nic unit",
        ))
        .error(LaunchFailure)
        .says("{who} could not open a PSM endpoint")
        .advice(
            "check that the fabric's link is up, and that the node has a hardware context for every \
                 rank",
        )
        .matches("n2.4100PSM2 can't open hfi unit: -1 (err=23)"),
        row(
            "libfabric.registration",
            "Unable to register MR|Unable to write to EQ|map_hfi_mem: mmap|cxil_map: write error\
             |Failure to post internal receive",
        )
        .error(ResourceLimit)
        .says("{who} could not register memory with the fabric")
        .advice("check that `ulimit -l` is unlimited inside the job")
        .matches("cxil_map: write error"),
        row(
            "libfabric.efa",
            "EFA provider has encountered an internal error|Unreachable remote|Unresponsive receiver",
        )
        .error(NetworkError)
        .by(Peer)
        .body(Body::Follows(300))
        .matches(
            "libfabric:4100:efa:cq: Unresponsive receiver (reachable by EFA device but handshake \
                 failed)",
        ),
        row("psm.queue", "Unable to create send CQ|Unable to create recv CQ|Unable to alloc send buffer MR")
            .clue(ResourceLimit)
            .says("{who} could not lock enough memory for the fabric")
            .advice("check that `ulimit -l` is unlimited inside the job")
            .matches(
                "n1:rank3.ocean: Unable to create send CQ of size 5080 on mlx5_0: Cannot allocate memory",
            ),
        row("libfabric.call", " failed (ofi_")
            .regex(r"OFI [\w ]{1,40} failed \(ofi_(?:[^)\n]*\))?")
            .unless(concat!(
                r"OFI (?:poll|tagged|send|rdma|endpoint open|get address|EP enable|fi_open|call",
                r"|resource bind)|ofi_init",
            ))
            .error(NetworkError)
            .by(Peer)
            .unsure()
            .says("{who} met an error on the fabric")
            .matches("MPIDI_OFI_do_iprobe(85): OFI peek failed (ofi_probe.h:85:Invalid argument)"),
        // PSM installs a crash handler of its own.
        row("psm.signal", "terminated with signal")
            .regex(r"(?::|pid){pid} terminated with signal {signal} at PC=")
            .crash()
            .matches("ocean:4100 terminated with signal 11 at PC=4013bf SP=7ffc0000."),
        row(
            "psm.no_connection",
            "PSM2 EP connect error|PSM EP connect error|Detected connection timeout\
             |from an unknown process (err=",
        )
        .error(NetworkError)
        .by(Peer)
        .says("{who} could not reach another rank over the fabric")
        .matches("PSM2 EP connect error (Endpoint could not be reached):"),
        row("psm.descriptors", "request descriptors, which usually")
            .error(ResourceLimit)
            .says("{who} had more messages pending than PSM allows")
            .advice("complete requests sooner, or raise PSM2_MQ_RECVREQS_MAX and PSM2_MQ_SENDREQS_MAX")
            .matches(
                "Exhausted 1048576 MQ irecv request descriptors, which usually indicates a user program \
                 error",
            ),
    ]
}
