//! Quantum ESPRESSO.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.espresso", "Error in routine ")
            .regex(r"(?:task # {rank} )?(?-i:Error in routine) (?P<what>\S+) ?\( ?-?\d+\):")
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped in Quantum ESPRESSO's {what}: {reason}")
            .matches("     Error in routine cdiaghg (9):\n     problems computing cholesky")
            .rejects("the error in routine runs is small"),
        // The file CRASH.
        row("application.espresso_crash", ": error #")
            .regex(r"(?:task # {rank} )?from (?P<what>\S+) ?: error # -?\d+")
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped in Quantum ESPRESSO's {what}: {reason}")
            .matches(
                "     task #         2\n     from read_namelists : error #         1\n      bad line in \
                 namelist &system",
            ),
        // It goes on to print JOB DONE, and exits with 2.
        row("application.espresso_scf", "convergence NOT achieved")
            .regex(r"(?P<reason>convergence NOT achieved after \d+ iterations): stopping")
            .fatal(ApplicationError)
            .detail(Detail::Diverged)
            .says("Quantum ESPRESSO stopped: {reason}")
            .advice(NOT_CONVERGED)
            .matches("     convergence NOT achieved after 100 iterations: stopping"),
        row("application.iotk", "UNRECOVERABLE ERROR (ierr")
            .regex(r"UNRECOVERABLE ERROR \(ierr=-?\d+\)(?: # ERROR IN: \S+ \S+ # CVS Revision: \S+)?")
            .error(ApplicationError)
            .body(Body::Message)
            .topics(&ERRORS)
            .says("{who} stopped in Quantum ESPRESSO's file library: {reason}")
            .matches(
                "# UNRECOVERABLE ERROR (ierr=1)\n# ERROR IN: iotk_scan (iotk_scan.f90:12)\n\
                 # CVS Revision: 1.23\n# end of file",
            ),
    ]
}

const NOT_CONVERGED: &str =
    "lower mixing_beta, use smearing for a metal, check the geometry, or raise electron_maxstep";

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"error (?:while )?writing")
            .cause(StorageError)
            .advice(
                "check the space and the quota where outdir lies; if there is room, tell the \
                 administrators",
            )
            .matches("error while writing from file \"./tmp/si.wfc1\""),
        topic(concat!(
            r"cholesky|not positive definite|too many bands are not converged|failed to converge",
            r"|not converged|dE0s is positive",
        ))
        .detail(Detail::Diverged)
        .advice(
            "check the geometry for atoms that overlap, and the pseudopotentials; then try \
                 diagonalization='cg'",
        )
        .matches("problems computing cholesky"),
        topic(r"not found|error opening|could not (?:find (?:[^n]|n[^a])|open)|cannot open")
            .detail(Detail::BadInput)
            .advice("check pseudo_dir, outdir and prefix, and that the run before this one finished")
            .matches("file ./Si.UPF not found"),
        topic(r"no (?:plane waves|planes|k-points)|some (?:nodes|processors) have no")
            .detail(Detail::BadInput)
            .advice("the system is too small for so many ranks or pools: use fewer")
            .matches("some nodes have no k-points"),
        topic(concat!(
            r"namelist|card|bad line|wrong|not allowed|out of range|invalid|is needed|incompatible",
            r"|not implemented|overlap|unknown",
        ))
        .detail(Detail::BadInput)
        .advice("correct that part of the input file")
        .matches("bad line in namelist &system"),
    ]
});
