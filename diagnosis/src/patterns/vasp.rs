//! VASP. Version 6 puts its reason in a box, above its refusal.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.vasp", "I REFUSE TO CONTINUE")
            .regex(r"(?:OOOOOOO R R ### ### ###(?P<reason>(?s:.)*?)--+> )?I REFUSE TO CONTINUE")
            .reach(1500)
            .fatal(ApplicationError)
            .topics(&ERRORS)
            .says("{who} stopped with a VASP error: {reason}")
            .matches(
                "|  EEEEEEE  R     R  R     R  OOOOOOO  R     R     ###     ###     ###  |\n\
                 |  No INCAR found, STOPPING  |\n\
                 |  ---->  I REFUSE TO CONTINUE WITH THIS SICK JOB ... BYE!!! <----  |",
            ),
        row(
            "application.vasp_5",
            "ZBRENT: fatal|VERY BAD NEWS|Error EDDDAV|Routine ZPOTRF failed|ERROR FEXCP|ERROR FEXCF\
             |internal error in subroutine",
        )
        .regex(concat!(
            r"(?P<reason>(?:ZBRENT: fatal|VERY BAD NEWS|Error EDDDAV|LAPACK: Routine ZPOTRF",
            r"|ERROR FEXC[PF]|(?-i:internal error in subroutine [A-Z])).*)",
        ))
        .error(ApplicationError)
        .body(Body::Message)
        .topics(&ERRORS)
        .says("{who} stopped with a VASP error: {reason}")
        .matches("Error EDDDAV: Call to ZHEGV failed. Returncode =   7 1   8"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(r"ZBRENT")
            .detail(Detail::Diverged)
            .advice(
                "the line search lost its way, often close to the minimum: copy CONTCAR to POSCAR and \
                 restart with a smaller EDIFF, or with IBRION=1",
            )
            .matches("ZBRENT: fatal error in bracketing"),
        topic(r"EDDDAV|EDDRMM|ZHEGV|ZPOTRF|FEXC[PF]|BRMIX|not hermitian")
            .detail(Detail::Diverged)
            .advice(
                "check the geometry for atoms that overlap, remove WAVECAR and CHGCAR, and try another \
                 ALGO or a smaller POTIM",
            )
            .matches("LAPACK: Routine ZPOTRF failed!"),
        topic(r"IBZKPT|SGRCON|INVGRP|PRICEL|POSMAP|Bravais|SYMPREC")
            .detail(Detail::BadInput)
            .advice(
                "VASP could not settle the symmetry: make the structure exactly symmetric, change \
                 SYMPREC, or set ISYM=0",
            )
            .matches("Inconsistent Bravais lattice types found"),
        topic(r"INCAR|POSCAR|POTCAR|KPOINTS|WAVECAR|CHGCAR")
            .detail(Detail::BadInput)
            .advice("correct the input file that the message names")
            .matches("No INCAR found, STOPPING"),
    ]
});
