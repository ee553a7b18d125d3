//! Julia.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // The number in brackets is a pid.
        row("julia.signal", "signal (|] signal ")
            .regex(r"(?:\[{pid}\] |^)signal (?:\({signal}(?:\.-?\d+)?\)|{signal} \(-?\d+\)): (?-i:[A-Z])")
            .ending()
            .body(Body::JuliaStack)
            .matches("[4100] signal 11 (1): Segmentation fault")
            .rejects("signal (2): channel 4"),
        row("julia.error", "ERROR: LoadError: ")
            .regex(r"ERROR: (?:LoadError: )+{reason}")
            .error(ApplicationError)
            .body(Body::JuliaStack)
            .topics(&ERRORS)
            .says("{who} raised {reason}")
            .matches("ERROR: LoadError: UndefVarError: `depth` not defined"),
        row("julia.exception", "Stacktrace:")
            .regex(r"(?-i:ERROR): (?P<reason>(?:On worker \d+:\n)?.+)(?:\n.*){0,8}?\nStacktrace:")
            .unless(r"LoadError")
            .error(ApplicationError)
            .body(Body::JuliaStack)
            .topics(&ERRORS)
            .says("{who} raised {reason}")
            .matches(
                "ERROR: BoundsError: attempt to access 3-element Vector{Int64} at index [4]\nStacktrace:",
            ),
        row("julia.memory", "OutOfMemoryError()")
            .error(AllocationFailed)
            .matches("ERROR: LoadError: OutOfMemoryError()"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"Package .* (?:not found|is required but)|Failed to precompile|could not load library")
            .detail(Detail::Environment)
            .advice(
                "start Julia with --project, and run Pkg.instantiate() and precompile once before the \
                 ranks start",
            )
            .matches("ArgumentError: Package MPI not found in current path."),
    ]
});
