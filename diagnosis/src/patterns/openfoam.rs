//! OpenFOAM.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.foam_input", "FOAM FATAL IO ERROR")
            .regex(r"FOAM FATAL IO ERROR ?:?(?: \(openfoam[^)]*\))?")
            .error(ApplicationError)
            .detail(Detail::BadInput)
            .body(Body::Paragraph)
            .says("{who} stopped with an OpenFOAM input error: {reason}")
            .advice("correct that entry in the file that the message names")
            .matches(
                "--> FOAM FATAL IO ERROR: (openfoam-2406)\n\
                 Entry 'p' not found in dictionary \"system/fvSolution/solvers\"",
            ),
        row("application.foam", "FOAM FATAL ERROR")
            .regex(r"FOAM FATAL ERROR ?:?(?: \(openfoam[^)]*\))?")
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped with an OpenFOAM error: {reason}")
            .matches("[3] --> FOAM FATAL ERROR:\n[3] Maximum number of iterations exceeded: 100"),
        // OpenFOAM prints this whichever way it crashed.
        row("application.foam_stack", "Foam::error::printStack")
            .teardown(Unknown)
            .matches("#0  Foam::error::printStack(Foam::Ostream&) at ??:?"),
        row("application.foam_fpe", "sigFpe::sigHandler")
            .signal(SIGFPE)
            .ending()
            .detail(Detail::Diverged)
            .advice(UNSTABLE)
            .matches("#1  Foam::sigFpe::sigHandler(int) at ??:?"),
        row("application.foam_segv", "sigSegv::sigHandler")
            .signal(SIGSEGV)
            .ending()
            .matches("#1  Foam::sigSegv::sigHandler(int) at ??:?"),
    ]
}

const UNSTABLE: &str = "the solution most likely diverged, or a field starts at zero: look at the residuals and the \
    Courant number, run checkMesh, and check the initial and boundary values";

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(concat!(
            r"Maximum number of iterations|Negative initial temperature",
            r"|out of (?:temperature )?range",
        ))
        .detail(Detail::Diverged)
        .advice(UNSTABLE)
        .matches("Negative initial temperature T0: -12"),
        topic(concat!(
            r"number of processor|processor directories|numberOfSubdomains",
            r"|was started with \d+ processors|parallel on 1 processor",
        ))
        .detail(Detail::BadInput)
        .advice(
            "start as many ranks as decomposeParDict has subdomains, and run decomposePar again \
                 after changing it",
        )
        .matches("number of processor directories = 4 is not equal to the number of processors = 8"),
        topic(r"does not match neighbour|face ordering|inside-out|negative.*volume")
            .detail(Detail::BadInput)
            .advice("the mesh is at fault: run checkMesh, and decompose it again")
            .matches("face 7 area does not match neighbour by 0.2%"),
        topic(r"cannot find|not found|unknown|dimensions|request for .* failed")
            .detail(Detail::BadInput)
            .advice("correct the case's file or entry that the message names")
            .matches("cannot find file \"0/p\""),
    ]
});
