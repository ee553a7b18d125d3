//! Wording that many programs and language runtimes share.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "program.no_memory",
            "out of memory|failed to allocate|unable to allocate|cannot allocate|could not allocate\
             |can't allocate|couldn't allocate|allocation failed|allocation failure|malloc failed\
             |not enough memory|insufficient memory|insufficient virtual memory|OutOfMemoryError\
             |memory allocation of|could not malloc|unable to malloc|out of dynamic memory\
             |allocation error|error allocating|memory exhausted",
        )
        .regex(concat!(
            r"(?:error|fatal|abort|fail).{0,100}(?:out of memory",
            r"|(?:not enough|insufficient) (?:virtual )?memory|memory exhausted)",
            r"|^out of memory(?:[!.,:]|$| (?:\(|in |trying|allocating|while|when))",
            r"|(?:failed to|unable to|cannot|could ?n.t|can't) allocate (?:\d|vector",
            r"|(?:enough |requested |the )?(?:memory for|array|buffer|space))",
            r"|(?:memory allocation|malloc)(?: of \d+ bytes)? fail(?:ed|ure)|\bOutOfMemoryError\b",
            r"|(?:could not|unable to) malloc|out of dynamic memory|memory allocation error",
            r"|error allocating (?:memory|array|space)|failed: Out of memory",
        ))
        .unless(concat!(
            r"warn|UCX|cuda|\bhip|GPU|device|tasks? [\d,-]+: |Kill(?:ed)? |kernel|shared|retry",
            r"|\bif\b",
        ))
        .error(AllocationFailed)
        .unsure()
        .prose()
        .matches("ERROR: failed to allocate 80000 bytes for the halo")
        .rejects("Out of memory handling: on."),
        row("program.segv", "segmentation fault|segmentation violation|SIGSEGV|Segfault")
            .regex(concat!(
                r"(?:caught|received|got|gets?|getting|fatal|signal|error",
                r"|(?:die[ds]|crashe[ds]|fail(?:s|ed)) with)\b.{0,40}(?:segmentation (?:fault",
                r"|violation)|SIGSEGV|segfault)|SIGSEGV \(0xb\)|^Segfault\b|\*\*\* SIGSEGV",
            ))
            .unless(HELP)
            .error(SegmentationFault)
            .signal(SIGSEGV)
            .prose()
            .fallback()
            .matches("ocean caught a segmentation fault in step 12")
            .matches("My job dies with a segmentation fault.")
            .rejects("installed a signal handler for SIGSEGV"),
        row(
            "program.arithmetic",
            "floating point exception|floating-point exception|Erroneous arithmetic operation| SIGFPE",
        )
        .regex(concat!(
            r"(?:caught|received|got|gets?|getting|fatal|signal|error",
            r"|(?:die[ds]|crashe[ds]|fail(?:s|ed)) with)\b.{0,40}(?:floating.point exception\b",
            r"|SIGFPE)|^Floating.point exception\b|Floating.point exception!|Erroneous arithmetic operation",
        ))
        .unless(HELP)
        .error(ArithmeticError)
        .signal(SIGFPE)
        .prose()
        .fallback()
        .matches("ocean caught a floating point exception in step 12")
        .rejects("trapFpe: Floating point exception trapping enabled (FOAM_SIGFPE)."),
        row("program.illegal", "illegal instruction| SIGILL")
            .regex(concat!(
                r"(?:caught|received|got|gets?|getting|fatal|signal|error",
                r"|(?:die[ds]|crashe[ds]|fail(?:s|ed)) with)\b.{0,40}(?:illegal instruction|SIGILL)",
                r"|SIGILL \(0x4\)",
            ))
            .unless(HELP)
            .error(IllegalInstruction)
            .signal(SIGILL)
            .prose()
            .fallback()
            .matches("ocean got an illegal instruction in step 12")
            .rejects("this error can be an illegal instruction"),
        row("program.bus", "bus error| SIGBUS")
            .regex(r"(?:caught|received|got|fatal|signal)\b.{0,40}(?:bus error|SIGBUS)|SIGBUS \(0x7\)")
            .unless(HELP)
            .error(BusError)
            .signal(SIGBUS)
            .prose()
            .fallback()
            .matches("ocean caught a bus error in step 12")
            .rejects("pcieport 0000:00:02.0: PCIe Bus Error: severity=Corrected"),
        row(
            "program.cpu_check",
            "instructions, but these aren't available|CPU does not support\
             |processor does not support|not supported by this CPU|which this CPU does not",
        )
        .unless(r"warn")
        .clue(IllegalInstruction)
        .detail(Detail::MissingInstruction)
        .says("{who} was built for instructions that its CPU lacks")
        .prose()
        .matches("This CPU does not support AVX2"),
        row("program.mpi_class", "MPI_ERR_")
            .regex(concat!(
                r"(?P<what>MPI_ERR_(?:TRUNCATE|RANK|COUNT|TYPE|TAG|COMM|ROOT|ARG|BUFFER|OP|REQUEST)): ",
                r"(?:message trunc|invalid)",
            ))
            .unless(r"\*\*\* MPI_ERR")
            .error(MpiError)
            .says("{who} made an MPI call that failed with {what}")
            .matches("halo exchange: MPI_ERR_TRUNCATE: message truncated"),
        // firstfault's own report repeats the evidence, and names causes that it has ruled out.
        row("program.own_report", "firstfault: ")
            .regex(r"firstfault: .*\((?:confirmed|likely|possible)\)\n{gap}^record .*")
            .reach(6000)
            .weight(Weight::Quote)
            .matches(
                "firstfault: job 4182 failed: rank 5 crashed (confirmed)\n  record     firstfault show \
                 4182",
            ),
        row("program.fatal_signal", "p4_error: interrupt|due to signal ")
            .regex(concat!(
                r"p4_error: interrupt {signal}",
                r"|PID {pid} failed on node \S+ \({host}\) due to signal {signal}",
            ))
            .ending()
            .matches("p3_4100:  p4_error: interrupt SIGSEGV: 11"),
        row("program.stack_overflow", "stack overflow")
            .regex(r"(?:error|fatal)\b.{0,40}stack overflow|^stack overflow")
            .unless(HELP)
            .error(SegmentationFault)
            .detail(Detail::StackOverflow)
            .prose()
            .matches("fatal error: stack overflow")
            .rejects("this error can be a stack overflow"),
        row("program.signal_code", "(Address not mapped to object|(Invalid permissions for mapped object")
            .regex(r"Segmentation fault \((?:Address not mapped|Invalid permissions)")
            .signal(SIGSEGV)
            .ending()
            .matches("Segmentation fault (Address not mapped to object [(nil)])"),
        row(
            "container.not_started",
            "container creation failed|could not open image|OCI runtime create failed\
             |pyxis: failed to|Failed to create user namespace",
        )
        .unless(r"warn")
        .error(LaunchFailure)
        .says("the container could not be started")
        .advice("check the image's path and its bind mounts on a compute node")
        .body(Body::Message)
        .matches("FATAL:   could not open image /images/ocean.sif: failed to retrieve path"),
        row(
            "program.numbered_signal",
            " signal 4| signal 6| signal 7| signal 8| signal 9| signal 11| signal (| signal: \
             | signal SIG| by SIG",
        )
        .regex(NUMBERED_SIGNAL)
        .unless(OWN_SIGNAL_ROW)
        .weight(Weight::Error)
        .prose()
        .fallback()
        .matches("ocean on rank 7 received signal 7")
        .rejects("A dump is written if the run is killed by signal 11."),
        row(
            "program.assertion",
            "assert fail|assertion fail|assertion error|Check failed: |failed assertion",
        )
        .regex(r"\bassert(?:ion)? fail(?:ed|ure)?\b|failed assertion|\] Check failed: ")
        .unless(concat!(
            r"warn|ARMCI|failed in file|, (?:function|file) |block: \[|CRITICAL|\bif\b",
            r"|\b(?:no|0) assert",
        ))
        .error(Abort)
        .unsure()
        .prose()
        .body(Body::Message)
        .matches("[rank 3] halo.c:40: assert failed: width > 0")
        .rejects("0 assertion failures"),
        row(
            "program.not_executed",
            "Failed to execv|execvp failed|execvp() failed|execv failed|execve failed|could not exec ",
        )
        .unless(r"warn")
        .error(LaunchFailure)
        .says("the launcher could not start the program")
        .advice("check the program's path and permissions on that node, and the working directory")
        .prose()
        .matches("[n2:mpispawn_0][spawn_processes] Failed to execvp() 'ocean': (2)"),
        row("program.signature", ", hostname=")
            .regex(r"\brank={rank}, hostname={host}")
            .matches("--> rank=9, hostname=n5"),
        // The heading of a crash handler's backtrace, when the line that names the signal is missing.
        row(
            "program.backtrace",
            "Stack trace (most recent call last)|STACK TRACE FOR DEBUGGING|=== Backtrace: ===",
        )
        .teardown(Unknown)
        .matches("Stack trace (most recent call last) in thread 4100:"),
        row("rust.panic", "' panicked at |) panicked at ")
            .regex(r"thread '[^'\n]*'(?: \(\d+\))? panicked at (?:'(?P<reason>.*)', )?\S+")
            .error(ApplicationError)
            .body(Body::Message)
            .says("{who} panicked: {reason}")
            .matches("thread 'main' panicked at src/main.rs:4:5:\nthe mesh has no cells"),
    ]
}

/// Lines that mention a signal without reporting one, and those that a more exact pattern reads.
const HELP: &str = concat!(
    r"\bhandler|sighandler|install|trap(?:ping|ped)|enabl|\b(?:if|may|might|can|could|will|avoid",
    r"|fix(?:e[sd])?)\b|warn|\] Signal|Caught signal|exited on|tasks? [\d,-]+: |BY SIGNAL",
    r"|EXIT STRING|Program received|forrtl|encountered",
);

/// A deadly signal in the words of a program's own handler, or of a script that ran it.
const NUMBERED_SIGNAL: &str = concat!(
    r"(?:(?:received|caught|got|(?:killed|terminated|died|exited|aborted|crashed) (?:by|with|on|from))",
    r" (?:fatal )?(?:signal:? |(?-i:SIG))|^signal \()(?P<signal>(?:[46-9]|11|(?:SIG)?(?:ILL|ABRT|BUS|FPE|KILL|SEGV))\b)",
    r"|\] \w+ signal (?P<signal>[478]|11) \(",
);

/// Lines that only mention a signal, and the launchers' and handlers' that have rows of their own.
const OWN_SIGNAL_ROW: &str = concat!(
    r"\b(?:if|may|might|can|could|will|when)\b|warn|handler|\] Caught signal|exited on signal|EXIT STRING",
    r"|BY SIGNAL: |(?:Program|Thread.*|MPT.*) (?:received|terminated with) signal|MPT: |: rank \d+ died|of rank \d",
    r"|(?:process|pid) ?\d+ terminated|:\d+ terminated|rank:? \d+.*\) terminated|downstream from|Process died",
    r"|Command terminated|DataLoader|Exited (?:by|with)|fatal signal ?[(:]|^Killed by signal|Caught signal number",
);
