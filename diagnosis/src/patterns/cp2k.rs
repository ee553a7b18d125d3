//! CP2K, which draws a figure beside its reason.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.cp2k", "[ABORT]")
            .regex(r"\* \[ABORT\]")
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped with a CP2K error: {reason}")
            .matches(" * [ABORT]          *\n *  \\___/    SCF run NOT converged.   *\n *    |             *")
            .rejects("press [ABORT] to leave"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"SCF run NOT converged|Cholesky decompos|abnormal value|GEOMETRY wrong|EMAX_SPLINE")
            .detail(Detail::Diverged)
            .advice(
                "check the geometry and the cell for atoms that overlap; then tighten EPS_DEFAULT, or \
                 change the SCF method",
            )
            .matches("Cholesky decompose failed: the matrix is not positive definite"),
        topic(concat!(
            r"unknown (?:keyword|subsection)|not found|cannot be opened|does not exist",
            r"|invalid value|was expected|odd number of electrons",
        ))
        .detail(Detail::BadInput)
        .advice(
            "correct that part of the input; `cp2k --check` tests it, and CP2K_DATA_DIR says where \
                 basis sets are",
        )
        .matches("found an unknown keyword CUTOF in section MGRID"),
    ]
});
