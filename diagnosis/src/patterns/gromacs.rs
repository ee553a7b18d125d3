//! GROMACS.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.gromacs", "Source file: |Source code file: |MPI rank: |Error in user input:")
            .regex(concat!(
                r"(?:Source (?:code )?file: \S+ (?:\(line|line:) \d+\)? (?:Function: {gap})?",
                r"(?:MPI rank: {rank} \(out of \d+\) )?|MPI rank: {rank} \(out of \d+\) )",
                r"(?:Fatal error|\w+ in user input|Assertion failed|Feature not implemented",
                r"|(?:[\w/]+ ){1,3}error(?: \([^)]*\))?):|(?-i:^Error in user input:)",
            ))
            .reach(600)
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped with a GROMACS error: {reason}")
            .matches(
                "Source file: src/gromacs/mdlib/constr.cpp (line 225)\nMPI rank:    2 (out of 8)\n\n\
                 Fatal error:\nToo many LINCS warnings (1000)",
            )
            .rejects("MPI rank: 2 (out of 8) running on: n1"),
        // The fatal error that follows only counts these.
        row("application.gromacs_input", " [file ")
            .regex(r"(?-i:ERROR) \d+ \[file (?P<what>[^\]]+)\]:")
            .error(ApplicationError)
            .detail(Detail::BadInput)
            .body(Body::Paragraph)
            .says("{who} stopped with a GROMACS error in {what}: {reason}")
            .matches("ERROR 1 [file run.mdp, line 3]:\n  Invalid enum 'mdd' for variable integrator"),
        row("application.gromacs_unstable", "LINCS WARNING|can not be settled")
            .regex(r"(?P<reason>LINCS WARNING|water molecules?.{0,40} can not be settled)")
            .clue(ApplicationError)
            .detail(Detail::Diverged)
            .advice(UNSTABLE)
            .matches("Step 90, time 0.18 (ps)  LINCS WARNING"),
    ]
}

const UNSTABLE: &str =
    "the system blew up: minimise and equilibrate further, check the topology, or shorten dt";

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(concat!(
            r"LINCS|settled|blowing up|not finite|not well equilibrated",
            r"|moved (?:too far|more than)|particles communicated to PME|could not be calculated",
            r"|cut-off length is longer",
        ))
        .detail(Detail::Diverged)
        .advice(UNSTABLE)
        .matches("Too many LINCS warnings (1000)"),
        topic(r"no (?:compatible )?GPUs? (?:is|are|were|was)|0 (?:compatible )?(?:GPUs )?detected")
            .cause(GpuError)
            .advice(
                "check that the job asked for GPUs and that this build supports them; if `nvidia-smi` \
                 shows none on that node, tell the administrators",
            )
            .matches("Cannot run PME on a GPU because no GPU is detected."),
        topic(r"no domain decomposition|large prime factor|box size in direction|cell size")
            .detail(Detail::BadInput)
            .advice("the system is too small for so many ranks: use fewer, with more OpenMP threads each")
            .matches("There is no domain decomposition for 96 ranks that is compatible with the given box"),
        topic(r"reading tpx file|was not compiled|not configured with|compiled without")
            .detail(Detail::Environment)
            .advice("load the GROMACS build that made the input, or one that has this feature")
            .matches("reading tpx file (md.tpr) version 133 with version 127 program"),
        topic(concat!(
            r"Invalid|Unknown|does not (?:exist|match)|not found|No such|Too many warnings",
            r"|errors? in input",
        ))
        .detail(Detail::BadInput)
        .advice("correct the option or input file that the message names")
        .matches("Invalid command-line options"),
    ]
});
