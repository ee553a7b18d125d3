//! The C++ runtimes libstdc++ and libc++, and the sanitizers.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "cxx.uncaught",
            "terminate called after throwing|terminating with uncaught exception\
             |terminating due to uncaught exception",
        )
        .regex(concat!(
            r"terminate called after throwing an instance of '(?P<what>[^'\n]*)'?",
            r"(?: what\(\): {reason})?|uncaught exception of type (?P<what>\S*\w)(?:: {reason})?",
            r"|terminate called after throwing",
        ))
        .fatal(Abort)
        .signal(SIGABRT)
        .body(Body::Message)
        .says("{who} did not catch a {what}")
        .advice(
            "if its message and the stack do not show where it was thrown, run that rank under gdb \
                 with `catch throw`",
        )
        .matches(
            "terminate called after throwing an instance of 'std::runtime_error'\n  what():  the \
                 mesh has no cells",
        ),
        row(
            "cxx.terminate",
            "terminate called without an active|terminate called recursively\
             |pure virtual method called",
        )
        .fatal(Abort)
        .signal(SIGABRT)
        .unsure()
        .matches("terminate called without an active exception"),
        // What std::thread throws when no thread can be started.
        row("cxx.no_thread", "Resource temporarily unavailable")
            .regex(r"what\(\): Resource temporarily unavailable")
            .clue(ResourceLimit)
            .says("{who} could not start another thread")
            .advice("set OMP_NUM_THREADS to the cores of one rank, and check `ulimit -u` and `ulimit -v`")
            .rejects("read: Resource temporarily unavailable")
            .matches("  what():  Resource temporarily unavailable"),
        row("cxx.bad_alloc", "bad_alloc|bad_array_new_length")
            .regex(r"(?:std::|St9)bad_alloc|std::bad_array_new_length")
            .error(AllocationFailed)
            .says("{who} was refused memory (std::bad_alloc)")
            .matches("  what():  std::bad_alloc"),
        row("sanitizer.segv", "Sanitizer: SEGV|Sanitizer: stack-overflow")
            .regex(r"(?:=={pid}== ?ERROR: \w+)?Sanitizer: (?:SEGV|stack-overflow)")
            .signal(SIGSEGV)
            .crash()
            .matches("==4100==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000000"),
        row("sanitizer.error", "ERROR: AddressSanitizer: ")
            .regex(concat!(
                r"=={pid}== ?ERROR: AddressSanitizer: (?P<what>(?:heap|global|attempting|alloc",
                r"|stack-[bu])[\w-]*)",
            ))
            .fatal(Abort)
            .body(Body::Backtrace)
            .says("{who} was stopped by AddressSanitizer: {what}")
            .matches("==4100==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000014"),
    ]
}
