//! The one-sided runtimes that run beside MPI: GASNet, Legion's Realm, and ARMCI under Global Arrays.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("gasnet.signal", "Caught a fatal signal")
            .regex(GASNET_SIGNAL)
            .ending()
            .matches("*** Caught a fatal signal (proc 3): SIGSEGV(11)"),
        row("gasnet.fatal", "*** FATAL ERROR")
            .regex(r"\*\*\* FATAL ERROR ?\((?:proc|node) {rank}\): {reason}")
            .fatal(Abort)
            .unsure()
            .body(Body::Follows(300))
            .says("{who} was aborted by GASNet: {reason}")
            .matches("*** FATAL ERROR (proc 33): in attach() at segment.c:15: bad length"),
        row("gasnet.undelivered", "message was returned to sender")
            .clue(NetworkError)
            .matches("An active message was returned to sender,"),
        row("realm.signal", " received by node ")
            .regex(r"Signal {signal} received by node {rank}, process {pid}")
            .ending()
            .matches("Signal 6 received by node 5, process 4100 (thread 7f00) - obtaining backtrace"),
        row("realm.frozen", " is frozen!")
            .regex(r"Process {pid} on node {host} is frozen")
            .matches("Process 4100 on node n2 is frozen!"),
        row("armci.error", "ARMCI assert fail|ARMCI DASSERT fail|ARMCI Error: ")
            .regex(ARMCI)
            .fatal(Abort)
            .unsure()
            .body(Body::Follows(200))
            .says("{who} was aborted by ARMCI: {reason}")
            .matches("(rank:4 hostname:n2 pid:4100):ARMCI DASSERT fail. memory.c:attach():90 cond:0"),
    ]
}

const GASNET_SIGNAL: &str =
    r"Caught a fatal signal(?: \(proc {rank}\))?: {signal}(?:\(\d+\) on node {rank}/)?";
const ARMCI: &str =
    r"(?:\(rank:{rank} hostname:{host} pid:{pid}\):)?ARMCI (?P<reason>(?:D?assert fail|Error: ).*)";
