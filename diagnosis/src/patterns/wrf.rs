//! WRF, which writes one `rsl.error` file for each rank.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.wrf", "- FATAL CALLED -|FATAL CALLED FROM FILE")
            .regex(r"(?:- FATAL CALLED -+ )?FATAL CALLED FROM FILE: \S+ LINE: \d+|- FATAL CALLED -+")
            .error(ApplicationError)
            .body(Body::Paragraph)
            .topics(&ERRORS)
            .says("{who} stopped with a WRF error: {reason}")
            .matches(
                "FATAL CALLED FROM FILE:  <stdin>  LINE:     313\nerror opening wrfinput_d01 for reading",
            ),
        // A run can recover from these. One that crashes soon after has blown up.
        row("application.wrf_cfl", "points exceeded ")
            .regex(r"(?P<reason>\d+ points exceeded \w*cfl\w* ?= ?\d.*)")
            .clue(ApplicationError)
            .detail(Detail::Diverged)
            .advice(UNSTABLE)
            .matches("d01 2026-03-01_00:10:00  15 points exceeded cfl=2 in domain d01")
            .rejects("3 points exceeded the threshold"),
        // The first line of each file.
        row("application.wrf_task", "taskid: ")
            .regex(r"taskid: {rank} hostname: {host}")
            .matches("taskid: 20 hostname: n7"),
    ]
}

const UNSTABLE: &str = "the run became unstable: lower time_step (at most 6 s for each km of dx), and try w_damping \
    and a larger epssm";

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"\bcfl\b|\bNaN\b|Extreme|blow|out of bounds|energy budget|water budget")
            .detail(Detail::Diverged)
            .advice(UNSTABLE)
            .matches("Energy budget problem in NOAHMP LSM"),
        topic(r"too many processors|patch size|Reduce the MPI rank count")
            .detail(Detail::BadInput)
            .advice("the domain is too small for so many ranks: leave each at least 10 by 10 cells")
            .matches("Minimum decomposed computational patch size, either x-dir or y-dir, is 10 grid cells."),
        topic(concat!(
            r"namelist|error opening|mismatch|could not find|not found|Ran out of valid boundary",
            r"|Time in file",
        ))
        .detail(Detail::BadInput)
        .advice(
            "compare namelist.input with the dates and sizes of the input files; the lines above \
                 the error give particulars",
        )
        .matches("error opening wrfinput_d01 for reading"),
    ]
});
