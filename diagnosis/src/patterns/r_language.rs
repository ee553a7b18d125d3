//! R, which says `Execution halted` after the error that ends a script.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("r.error", "Execution halted")
            .regex(concat!(
                r"(?:(?P<reason>(?-i:^Error)(?: in |: )(?s:.){1,400}?)(?: (?:Calls:|In addition:",
                r"|Backtrace:){gap})? )?Execution halted",
            ))
            .reach(900)
            .fatal(ApplicationError)
            .topics(&ERRORS)
            .says("{who} stopped: {reason}")
            .matches("Error in library(tides) : there is no package called 'tides'\nExecution halted"),
        row("r.memory", "cannot allocate vector of size|cannot allocate memory block of size")
            .regex(r"(?P<reason>cannot allocate (?:vector|memory block) of size.*)")
            .error(AllocationFailed)
            .matches("Error: cannot allocate vector of size 74.5 Gb"),
        row("r.vector_limit", "vector memory exhausted|vector memory limit of")
            .error(AllocationFailed)
            .detail(Detail::RuntimeLimit)
            .says("{who} reached R's own memory limit")
            .advice("raise R_MAX_VSIZE, which limits R whatever memory the job has")
            .matches("Error: vector memory exhausted (limit reached?)"),
        row("r.segfault", "*** caught segfault ***")
            .signal(SIGSEGV)
            .ending()
            .advice(
                "the top of R's traceback names the package whose compiled code crashed: reinstall it \
                 with the job's modules loaded",
            )
            .matches(" *** caught segfault ***"),
        row("r.illegal", "*** caught illegal operation ***")
            .signal(SIGILL)
            .ending()
            .matches(" *** caught illegal operation ***"),
        row("r.bus", "*** caught bus error ***").signal(SIGBUS).ending().matches(" *** caught bus error ***"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(concat!(
            r"no package called|namespace load failed|unable to load shared object",
            r"|could not find function",
        ))
        .detail(Detail::Environment)
        .advice(
            "install the package for the R that the job loads, and check R_LIBS_USER in the job \
                 script",
        )
        .matches("there is no package called 'tides'"),
        topic(r"cannot open (?:the connection|file|compressed file)")
            .detail(Detail::BadInput)
            .advice("check the file's path from the job's directory; the warning after the error names it")
            .matches("cannot open the connection"),
        topic(r"C stack usage")
            .detail(Detail::RuntimeLimit)
            .advice("look for endless recursion, or raise `ulimit -s`")
            .matches("C stack usage 7971092 is too close to the limit"),
    ]
});
