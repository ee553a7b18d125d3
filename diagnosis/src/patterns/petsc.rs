//! PETSc, which catches signals and turns them into `MPI_Abort` with code 59.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("petsc.signal", "Caught signal number")
            .regex(concat!(
                r"(?:PETSC ERROR: |^)Caught signal number {signal}",
                r"|Caught signal number {signal} (?-i:[A-Z])",
            ))
            .crash()
            .matches("[6]PETSC ERROR: Caught signal number 11 SEGV: Segmentation Violation")
            .rejects("the driver caught signal number 10 and wrote a checkpoint"),
        row("petsc.memory", "PETSC ERROR: Out of memory|PETSC ERROR: Memory requested")
            .error(AllocationFailed)
            .body(Body::Backtrace)
            .matches("[6]PETSC ERROR: Out of memory. This could be due to allocating"),
        // It joins the rank in its tag to a host.
        row("petsc.host", "PETSC ERROR: ")
            .regex(r"PETSC ERROR: .*(?: named| and PETSC_ARCH \S* ?on) {host} by ")
            .matches("[5]PETSC ERROR: ./ocean on a opt named n2 by ada Sun Mar  1 14:02:11 2026"),
        row("petsc.error", "Error Message ---|PETSC ERROR: #1 ")
            .regex(concat!(
                r"Error Message --- (?:\[\d+\] ?)?PETSC ERROR: ",
                r"(?P<reason>.+(?:\n(?:\[\d+\] ?)?PETSC ERROR: .+)?)",
                r"|PETSC ERROR: #1 (?P<reason>\w+\(\))",
            ))
            .unless(r"Signal|User provided function")
            .error(ApplicationError)
            .body(Body::Backtrace)
            .says("{who} met a PETSc error: {reason}")
            .topics(&ERRORS)
            .matches("[5]PETSC ERROR: ------ Error Message ------\n[5]PETSC ERROR: Argument out of range"),
        // What is left of a signal's report when its first lines are missing.
        row("petsc.signal_help", "PETSC ERROR: Try option -start_in_debugger")
            .teardown(Unknown)
            .matches("[6]PETSC ERROR: Try option -start_in_debugger or -on_error_attach_debugger"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"has not converged|DIVERGED_|zero pivot|not.a.number|infinite or")
            .detail(Detail::Diverged)
            .advice(
                "rerun with -ksp_converged_reason and -snes_converged_reason; check the matrix for \
                 singularity, and try a direct solver on a small case",
            )
            .matches("KSPSolve has not converged, reason DIVERGED_ITS"),
        topic(r"Unknown type|locate a solver (?:type|package)|missing package")
            .detail(Detail::Environment)
            .advice("check the option's spelling, and that this PETSc was configured with that package")
            .matches("Unknown type. Check for miss-spelling or missing package"),
        topic(r"New nonzero at")
            .advice("preallocate that entry, or turn MAT_NEW_NONZERO_ALLOCATION_ERR off")
            .matches("Argument out of range New nonzero at (3,9) caused a malloc"),
    ]
});
