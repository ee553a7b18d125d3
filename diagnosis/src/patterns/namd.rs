//! NAMD, and Charm++ under it.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "application.namd_unstable",
            "Atoms moving too fast|Constraint failure|Bad global exclusion count\
             |Low global exclusion count|exclusion count error",
        )
        .regex(concat!(
            r"ERROR: (?P<reason>(?:Atoms moving too fast|Constraint failure",
            r"|(?:Bad|Low) global (?:CUDA )?exclusion count).*)",
        ))
        .error(ApplicationError)
        .detail(Detail::Diverged)
        .says("{who} stopped with a NAMD error: {reason}")
        .advice(
            "the system blew up: minimise for longer, look for atoms that overlap and at the \
                 periodic cell's size, or shorten the timestep",
        )
        .matches("ERROR: Atoms moving too fast; simulation has become unstable (3 atoms on patch 9 pe 2)."),
        row("application.namd_cell", "Periodic cell has become too small")
            .regex(r"(?P<reason>Periodic cell has become too small.*)")
            .fatal(ApplicationError)
            .says("{who} stopped with a NAMD error: {reason}")
            .advice("restart from the last checkpoint, which makes a new patch grid, or raise `margin`")
            .matches("FATAL ERROR: Periodic cell has become too small for original patch grid!"),
        row(
            "application.namd_input",
            "DIDN'T FIND vdW|UNABLE TO FIND |IN THE CONFIGURATION FILE|UNABLE TO OPEN ",
        )
        .regex(concat!(
            r"FATAL ERROR: (?P<reason>(?:DIDN'T FIND vdW|UNABLE TO FIND \w+ PARAMETERS",
            r"|ERROR\(S\) IN THE CONFIG|UNABLE TO OPEN \S+ (?:PARAMETER )?FILE).*)",
        ))
        .fatal(ApplicationError)
        .detail(Detail::BadInput)
        .says("{who} stopped with a NAMD error: {reason}")
        .advice(
            "check the configuration file, and that its parameter files cover every atom type of \
                 the structure",
        )
        .matches("FATAL ERROR: DIDN'T FIND vdW PARAMETER FOR ATOM TYPE OT"),
        // Its processors are threads, not ranks.
        row("application.charm", "Called CmiAbort")
            .regex(r"Processor \d+ Exiting: Called CmiAbort(?: ---)?(?: Reason:)?")
            .error(ApplicationError)
            .body(Body::Message)
            .says("{who} stopped with an error: {reason}")
            .matches(
                "------------- Processor 4 Exiting: Called CmiAbort ------------\n\
                 Reason: the patch map is empty",
            ),
    ]
}
