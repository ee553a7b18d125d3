//! The runtimes of Intel, GNU and NVIDIA Fortran.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("forrtl.segv", "forrtl: severe (174)")
            .signal(SIGSEGV)
            .crash()
            .matches("forrtl: severe (174): SIGSEGV, segmentation fault occurred"),
        row("forrtl.stack", "forrtl: severe (170)")
            .signal(SIGSEGV)
            .crash()
            .detail(Detail::StackOverflow)
            .matches("forrtl: severe (170): Program Exception - stack overflow"),
        row("forrtl.access", "forrtl: severe (157)|forrtl: severe (154)")
            .fatal(SegmentationFault)
            .body(Body::Backtrace)
            .matches("forrtl: severe (154): array index out of bounds"),
        row("forrtl.illegal", "forrtl: severe (168)")
            .signal(SIGILL)
            .crash()
            .matches("forrtl: severe (168): Program Exception - illegal instruction"),
        row("forrtl.bus", "forrtl: severe (180)")
            .signal(SIGBUS)
            .crash()
            .matches("forrtl: severe (180): SIGBUS, bus error occurred"),
        row("forrtl.arithmetic", "forrtl: ")
            .regex(r"forrtl: \w+ \((?:65|7[0-5]|140|16[2-6]|182)\): {what}")
            .signal(SIGFPE)
            .crash()
            .says("{who} hit an arithmetic trap: {what}")
            .matches("forrtl: error (73): floating divide by zero"),
        row("forrtl.memory", "forrtl: severe (41)|forrtl: severe (179)")
            .fatal(AllocationFailed)
            .sure()
            .body(Body::Backtrace)
            .matches("forrtl: severe (41): insufficient virtual memory"),
        row("forrtl.abort", "forrtl: error (76)")
            .signal(SIGABRT)
            .crash()
            .matches("forrtl: error (76): Abort trap signal"),
        // Every surviving rank prints this, with a backtrace of wherever it was waiting.
        row("forrtl.terminated", "forrtl: error (78)|forrtl: error (79)")
            .signal(SIGTERM)
            .teardown(Killed)
            .matches("forrtl: error (78): process killed (SIGTERM)"),
        row("forrtl.interrupted", "forrtl: error (69)|forrtl: error (200)")
            .signal(SIGINT)
            .teardown(Cancelled)
            .matches("forrtl: error (69): process interrupted (SIGINT)"),
        row("forrtl.io", "forrtl: severe (")
            .regex(r"forrtl: severe \((?:28|38|39)\): {reason}")
            .fatal(StorageError)
            .unsure()
            .body(Body::Backtrace)
            .says("{who} failed in Fortran I/O: {reason}")
            .matches("forrtl: severe (38): error during write, unit 10, file /run/restart"),
        row("forrtl.error", "forrtl: severe (")
            .regex(r"forrtl: severe \(\d+\): {reason}")
            .unless(r"\((?:28|38|39|41|7[0-5]|154|157|16[2-68]|170|174|179|180|182)\)")
            .fatal(ApplicationError)
            .body(Body::Backtrace)
            .says("{who} met a Fortran runtime error: {reason}")
            .topics(&INPUT_OUTPUT)
            .matches("forrtl: severe (29): file not found, unit 10, file /run/tides.in"),
        row("gfortran.signal", "Program received signal|Program terminated with signal|received signal SIG")
            .regex(concat!(
                r"(?:Program|Thread \S+(?: \S+)?) (?:received|terminated with) signal ",
                r"(?P<signal>SIG\w+|\d+)",
            ))
            .crash()
            .matches(
                "Program received signal SIGFPE: Floating-point exception - erroneous arithmetic \
                 operation.",
            )
            .rejects("the program received signal data from 12 stations"),
        row("gfortran.error", "Fortran runtime error: ")
            .regex(r"(?:At line \d+ of file .*\s)?Fortran runtime error: {reason}")
            .fatal(ApplicationError)
            .body(Body::Backtrace)
            .says("{who} met a Fortran runtime error: {reason}")
            .topics(&INPUT_OUTPUT)
            .matches(
                "At line 12 of file tide.f90 (unit = 10, file = 'tides.in')\n\
                 Fortran runtime error: End of file",
            ),
        row(
            "gfortran.memory",
            "Allocation would exceed memory limit|Error allocating |Memory allocation failed",
        )
        .regex(concat!(
            r"Allocation would exceed memory limit|Error allocating \d+ bytes",
            r"|Memory allocation failed",
        ))
        .error(AllocationFailed)
        .body(Body::Backtrace)
        .matches("Error allocating 80000000000 bytes: Cannot allocate memory"),
        row("gfortran.stop", "ERROR STOP|Error termination")
            .regex(r"(?-i:ERROR STOP\b(?:\x20(?P<reason>[A-Za-z].*))?|Error termination\b)")
            .unless(r"Error termination via")
            .error(ApplicationError)
            .body(Body::Backtrace)
            .says("{who} stopped itself with an error")
            .matches("ERROR STOP the mesh has no cells")
            .rejects("on error stop early: no"),
        row("gfortran.stop_code", " STOP 1| STOP 2| STOP 3| STOP 4| STOP 5| STOP 6| STOP 7| STOP 8| STOP 9")
            .regex(r"(?-i:^STOP) (?P<exit>\d+)$")
            .error(ApplicationError)
            .says("{who} stopped itself with an error code")
            .matches("STOP 2")
            .rejects("BUS STOP 2"),
        row("gfortran.abort", "Program aborted. Backtrace")
            .fatal(Abort)
            .body(Body::Backtrace)
            .matches("Program aborted. Backtrace:"),
        row("nvfortran.memory", "bytes requested; not enough memory")
            .fatal(AllocationFailed)
            .matches("0: ALLOCATE: 80000000000 bytes requested; not enough memory"),
        row("nvfortran.io", "FIO-F-1|FIO-F-2|FIO-F-/")
            .regex(r"FIO-F-\d*/{reason}")
            .fatal(ApplicationError)
            .says("{who} failed in Fortran I/O")
            .matches("FIO-F-217/list-directed read/unit=10/attempt to read past end of file."),
        row("xlf.memory", "1525-108|1525-109").fatal(AllocationFailed).matches(
            "\"tide.f90\", line 12: 1525-108 Error encountered while attempting to allocate a data \
                 object.",
        ),
        row("xlf.signal", "Signal received: SIG")
            .regex(r"Signal received: {signal}")
            .crash()
            .matches("  Signal received: SIGSEGV - Segmentation violation"),
        row("gfortran.system_error", "Operating system error: ")
            .regex(r"Operating system error: {reason}")
            .fatal(ApplicationError)
            .body(Body::Follows(200))
            .says("{who} met a system error: {reason}")
            .matches("Operating system error: Cannot allocate memory"),
        row("nag.error", "Program terminated by fatal")
            .fatal(ApplicationError)
            .says("{who} met a Fortran runtime error")
            .matches("Program terminated by fatal error"),
        row("flang.error", "Fortran runtime error(")
            .regex(r"fatal Fortran runtime error\([^)]*\): {reason}")
            .fatal(ApplicationError)
            .says("{who} met a Fortran runtime error: {reason}")
            .topics(&INPUT_OUTPUT)
            .matches("fatal Fortran runtime error(tide.f90:12): End of file during input"),
        row(
            "nvfortran.error",
            "Subscript out of range for array|DEALLOCATE: memory at\
             |ALLOCATE: array already allocated|Null pointer for ",
        )
        .regex(concat!(
            r"(?:^|\d: )(?P<reason>(?:Subscript out of range for array|DEALLOCATE: memory at",
            r"|ALLOCATE: array already|Null pointer for ).*)",
        ))
        .fatal(ApplicationError)
        .says("{who} met a Fortran runtime error: {reason}")
        .matches("0: Subscript out of range for array depth (tide.f90: 12)"),
        row("gfortran.size_overflow", "calculating the amount of memory to allocate")
            .error(AllocationFailed)
            .says("{who} asked for an array whose size overflows")
            .matches(
                "Fortran runtime error: Integer overflow when calculating the amount of memory to \
                 allocate",
            ),
        row("lapack.argument", "had an illegal value|was incorrect on entry to")
            .regex(concat!(
                r"On entry to {word} ?,? parameter number ?-?\d+ had an illegal value",
                r"|Parameter \d+ was incorrect on entry to {word}",
            ))
            .clue(ApplicationError)
            .says("{who} passed a bad argument to {what}")
            .matches(" ** On entry to DGEMM  parameter number  8 had an illegal value"),
        // What is left of a crash whose first lines are missing.
        row("gfortran.backtrace", "Backtrace for this error:")
            .teardown(Unknown)
            .matches("Backtrace for this error:"),
    ]
}

static INPUT_OUTPUT: Topics = LazyLock::new(|| {
    vec![
        topic(concat!(
            r"end.of.file|bad (?:real|integer|logical|value)|namelist|input conversion",
            r"|syntax error|too many values",
        ))
        .detail(Detail::BadInput)
        .advice(
            "the file that it read is shorter than, or differs from, what the program expects: \
                 compare the two at that READ",
        )
        .matches("Bad real number in item 1 of list input"),
        topic(r"above upper bound|below lower bound|subscript #|bounds? mismatch")
            .advice("an index left its array: find out why it is that large, or the array that small")
            .matches("Index '9' of dimension 1 of array 'depth' above upper bound of 8"),
    ]
});
