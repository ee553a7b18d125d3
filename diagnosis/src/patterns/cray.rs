//! HPE Cray: Cray MPICH, its PMI, the launchers PALS and `aprun`, and HPE MPT.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("pals.ending", "died from signal|exited with code")
            .regex(concat!(
                r"(?:{host}(?:\]\(\S+\))?)?: rank {rank} (?:died from signal {signal}",
                r"|exited with code {exit})",
            ))
            .ending()
            .by(Launcher)
            .matches("x1c0s9: rank 3 died from signal 11")
            .rejects("the helper exited with code 1"),
        row("pals.launch", "launch failed on |Couldn't send RPC launch|Couldn't forward RPC launch")
            .regex(r"launch failed on {host}:|RPC launch")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("PALS could not start the ranks on {host}")
            .matches("launch failed on x1c0s9: Couldn't exec ocean"),
        row("pals.node_lost", "ping failed on |ping RPC timeout from")
            .regex(r"(?:No reply from|ping RPC timeout from) {host}|ping failed on")
            .fatal(NodeFailure)
            .by(Launcher)
            .says("PALS lost {host}")
            .matches("ping failed on x1c0s2: No reply from x1c0s9 after 97s"),
        row("aprun.oom", "OOM killer terminated this process")
            .regex(r"(?:\[NID (?P<nid>\d+)\].*)?OOM killer terminated this process")
            .fatal(OutOfMemory)
            .sure()
            .by(Kernel)
            .matches("[NID 00015] 2026-03-01 14:02:11 Apid 4182: OOM killer terminated this process."),
        row("aprun.signal", " exit signal ")
            .regex(concat!(
                r"(?:\[NID (?P<nid>\d+)\] (?:\[[^\]]*\] )*)?PE (?:RANK )?{rank} exit signal ",
                r"{signal_words}",
            ))
            .ending()
            .by(Launcher)
            .matches("_pmiu_daemon(SIGCHLD): [NID 00015] [c0-0c0s7n1] PE RANK 51 exit signal Bus error"),
        row("aprun.summary", " exit signals: | exit codes: ")
            .regex(r"Application \d+ exit (?:signals: {signal_words}|codes: {exit})")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("Application 4182 exit signals: Killed"),
        row("aprun.termination", "initiated application termination")
            .teardown(Unknown)
            .by(Launcher)
            .matches("[NID 00007] 2026-03-01 14:02:11 Apid 4182: initiated application termination"),
        row("aprun.node_failed", "Received node event ec_node|Received node failed or halted event")
            .regex(r"Received node (?:event ec_node_\w+|failed or halted event) for nid (?P<nid>\d+)")
            .fatal(NodeFailure)
            .sure()
            .by(Launcher)
            .matches("aprun: Apid 4182 killed. Received node event ec_node_failed for nid 15"),
        row("aprun.claim", "claim exceeds reservation's|apsched: request exceeds")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("aprun asked for more than the job was given")
            .matches("apsched: claim exceeds reservation's node-count"),
        row(
            "cray.pmi_peer",
            "unexpected socket EOF|_pmi_inet_recv from target|_pmi_network_barrier\
             |_pmi_network_allgather",
        )
        .regex(r"unexpected socket EOF on \S+ from {peer_host}|_pmi_\w+ (?:from target \d+ )?failed")
        .clue(Unknown)
        .by(Peer)
        .says("PMI errors")
        .matches("[PE_8]:inet_recv:inet_recv: unexpected socket EOF on x1c0s2 from x1c0s9"),
        row(
            "cray.pmi_start",
            "_pmi_mmap_tmp: Warning bootstrap barrier failed|_pmi_init:|_pmi_inet_listen_socket_setup",
        )
        .regex(concat!(
            r"bootstrap barrier failed|_pmi_init:.*(?:returned -1|failed)",
            r"|_pmi_inet_listen_socket_setup.*failed",
        ))
        .error(LaunchFailure)
        .says("{who} could not join the other ranks at start-up")
        .matches("[PE_0]:_pmi_mmap_tmp: Warning bootstrap barrier failed: num_syncd=3, pes_this_node=4"),
        row("cray.gni", "GNI_CqGetEvent|MPID_nem_gni_check_localCQ|SOURCE_SSID")
            .clue(NetworkError)
            .by(Peer)
            .matches(
                "MPID_nem_gni_check_localCQ(): GNI_CQ_EVENT_TYPE_POST had error (SOURCE_SSID:AT_MDD_INV)",
            ),
        row("cray.no_gtl", "but GTL library is not linked")
            .fatal(LaunchFailure)
            .says("GPU support was asked for, but the GTL library is not linked")
            .advice("link with the craype-accel module loaded, or unset MPICH_GPU_SUPPORT_ENABLED")
            .matches("MPIDI_CRAY_init: GPU_SUPPORT_ENABLED is requested, but GTL library is not linked"),
        row("cray.banner", "MPICH ERROR [Rank")
            .regex(r"MPICH ERROR \[Rank \d+\] \[job id")
            .mpi("Cray MPICH")
            .informs()
            .matches("MPICH ERROR [Rank 70] [job id 11.0] [Mon Mar  2 10:00:00 2026] [c12] - Abort(15)"),
        row("cray.version", "CRAY MPICH version")
            .regex(r"CRAY MPICH version {version}")
            .mpi("Cray MPICH")
            .informs()
            .matches("MPI VERSION    : CRAY MPICH version 8.1.25.17 (ANL base 3.4a2)"),
        row("cray.fortran", " : UNRECOVERABLE library error")
            .fatal(ApplicationError)
            .says("{who} met a Fortran runtime error")
            .body(Body::Paragraph)
            .matches(
                "lib-4001 : UNRECOVERABLE library error\n  A READ operation tried to read past the \
                 end-of-file.",
            ),
        row("mpt.signal", "MPT ERROR: Rank ")
            .regex(concat!(
                r"MPT ERROR: Rank \d+\(g:{rank}\) received signal {signal}",
                r"(?:.*\sProcess ID: {pid}, Host: {host})?",
            ))
            .crash()
            .mpi("HPE MPT")
            .matches(
                "MPT ERROR: Rank 4(g:4) received signal SIGSEGV(11).\n\
                 \tProcess ID: 4100, Host: n1, Program: ocean",
            ),
        row("mpt.abort", "is aborting with error code")
            .regex(concat!(
                r"Rank \d+\(g:{rank}\) is aborting with error code {exit}",
                r"(?:\. Process ID: {pid}, Host: {host})?",
            ))
            .fatal(MpiAbort)
            .mpi("HPE MPT")
            .matches("MPT ERROR: Rank 4(g:4) is aborting with error code 1."),
        row("mpt.no_finalize", "has terminated without calling MPI_Finalize")
            .regex(r"MPI_COMM_WORLD rank {rank} has terminated without calling MPI_Finalize")
            .fatal(MissingFinalize)
            .unsure()
            .by(Launcher)
            .mpi("HPE MPT")
            .matches("MPT ERROR: MPI_COMM_WORLD rank 12 has terminated without calling MPI_Finalize()"),
        row("mpt.ending", "MPT: Received signal")
            .regex(concat!(
                r"(?:MPI_COMM_WORLD rank {rank} has terminated without calling MPI_Finalize\(\) \S* ",
                r"?aborting job )?MPT: Received signal {signal}",
            ))
            .ending()
            .by(Launcher)
            .mpi("HPE MPT")
            .matches("MPT: Received signal 7"),
        row("mpt.shepherd", "MPT: shepherd terminated")
            .regex(r"shepherd terminated: {host}")
            .fatal(NodeFailure)
            .by(Launcher)
            .mpi("HPE MPT")
            .says("MPT lost its daemon on {host}")
            .matches("MPT: shepherd terminated: n2.ib0 - job aborting"),
        row("mpt.fabric", "MPT ERROR: |MPT Warning: ")
            .regex(concat!(
                r"MPT ERROR: ib\w+\.c|MPT (?:ERROR|Warning): .*(?:IB (?:failure|timeout|Failure)",
                r"|Extracting flags from IB packet)",
            ))
            .error(NetworkError)
            .by(Peer)
            .mpi("HPE MPT")
            .matches("MPT Warning: Rank 4: n1 HCA mlx5_0 port 1 had an IB failure communicating with n2"),
        row("mpt.launch", "MPT ERROR: ")
            .regex(concat!(
                r"MPT ERROR: (?:could not run executable|Launch|Unrecognized|PMI2_Init",
                r"|mpiexec_mpt must)",
            ))
            .fatal(LaunchFailure)
            .by(Launcher)
            .mpi("HPE MPT")
            .matches("MPT ERROR: could not run executable."),
        row("cray.abort", "MPICH ERROR [Rank|MPICH2 ERROR [Rank")
            .regex(r"MPICH2? ERROR \[Rank {rank}\] \[job id(?:[^\]]*\] \[)*?{host}\] - (?:Abort\(.*|\w.*)")
            .unless(r"Fatal error in|MPI_Abort")
            .fatal(MpiError)
            .unsure()
            .body(Body::Follows(1400))
            .mpi("Cray MPICH")
            .matches("MPICH2 ERROR [Rank 16] [job id 4182] [c0-0c0s1n1] [nid00040] - attach(): no segment"),
        row("aprun.told_to_stop", "Caught signal Terminated, sending to application")
            .teardown(Killed)
            .by(Launcher)
            .matches("aprun: Apid 4182: Caught signal Terminated, sending to application"),
        row("aprun.cpu_limit", "Cpu limit exceeded")
            .regex(r"(?-i:Cpu limit exceeded)")
            .fatal(TimeLimit)
            .by(Launcher)
            .matches("[NID 00015] 2026-03-01 14:02:11 Apid 4182: Cpu limit exceeded")
            .rejects("soft CPU limit exceeded, writing a checkpoint"),
        row("aprun.not_started", "aprun: file |aprun: Apid ")
            .regex(concat!(
                r"aprun: file \S+ not found",
                r"|aprun: Apid \d+: close of the compute node connection before app startup",
            ))
            .fatal(LaunchFailure)
            .by(Launcher)
            .matches("aprun: file ./ocean not found"),
        row("atp.signal", "Process died with signal")
            .regex(r"Process died with signal {signal}(?:.*\sForcing core dumps? of ranks? {rank})?")
            .ending()
            .matches("Process died with signal 11: 'Segmentation fault'"),
        // The node on which the first rank ended.
        row("aprun.first_node", "initiated application termination")
            .regex(r"\[NID (?P<nid>\d+)\] [\d :-]*Apid \d+: initiated application termination")
            .by(Scheduler)
            .matches("[NID 00007] 2026-03-01 14:02:11 Apid 4182: initiated application termination"),
        row("cray.gtl", "(GTL DEBUG: ")
            .regex(r"\(GTL DEBUG: {rank}\) (?P<what>(?:cu|hip|hsa|ze)\w+: .*)")
            .error(GpuError)
            .says("{who} could not pass GPU memory to MPI: {what}")
            .advice(
                "let the ranks of a node see each other's GPUs (Slurm: --gpu-bind=none), and pass MPI \
                 only live device buffers",
            )
            .matches(
                "(GTL DEBUG: 3) cuIpcOpenMemHandle: invalid argument, CUDA_ERROR_INVALID_VALUE, line no \
                 300",
            ),
        row("cray.huge_pages", "MPIU_nem_gni_get_hugepages|unable to request more memory space")
            .regex(r"get_hugepages\(\): Unable to mmap|unable to request more memory space")
            .error(AllocationFailed)
            .matches("MPIU_nem_gni_get_hugepages(): Unable to mmap 4194304 bytes for file"),
        row(
            "cray.unexpected_messages",
            "out of unexpected buffer space|PTL_EQ_DROPPED|ran out of request entries\
             |MPI has run out of",
        )
        .regex(concat!(
            r"out of unexpected buffer space|PTL_EQ_DROPPED|ran out of request entries",
            r"|MPI has run out of \w+",
        ))
        .error(ResourceLimit)
        .says("{who} exhausted a queue of the MPI library")
        .advice(
            "post receives before their sends and complete requests sooner, or raise the limit that \
                 the message names",
        )
        .matches("MPI has run out of PER_PROC message headers."),
        row("pals.not_started", "Cannot place all ranks|aprun: error|apsched: the confirmed user ID")
            .regex(r"Cannot place all ranks|^aprun: error|confirmed user ID")
            .error(LaunchFailure)
            .by(Launcher)
            .says("the launcher could not start the ranks")
            .matches("Cannot place all ranks on node list"),
    ]
}
