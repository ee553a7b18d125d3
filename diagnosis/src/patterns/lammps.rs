//! LAMMPS.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("application.lammps", "ERROR on proc |ERROR: ")
            .regex(concat!(
                r"(?-i:ERROR on proc {rank}: {reason}",
                r"|ERROR: (?P<reason>.+?\(\S+:\d+\)) Last (?:command|input line): ",
                r"|ERROR: (?P<reason>.+?\((?:\S*src|\.\.)/\S+\.(?:cpp|h):\d+\)))",
            ))
            .error(ApplicationError)
            .topics(&ERRORS)
            .says("{who} stopped with a LAMMPS error: {reason}")
            .matches("ERROR: Lost atoms: original 432 current 17 (src/thermo.cpp:481)\nLast command: run 100")
            .rejects("ERROR: 1.3e-07"),
    ]
}

static ERRORS: Topics = LazyLock::new(|| {
    vec![
        topic(concat!(
            r"Lost atoms|atoms? .{0,40}missing|Out of range atoms|Non-numeric|simulation unstable",
            r"|Bad FENE|Shake determinant|bondchk|hbondchk|Too many neighbor bins",
        ))
        .detail(Detail::Diverged)
        .advice(
            "atoms moved too far in one step: shorten the timestep, remove overlaps by minimising \
                 first, and rebuild neighbour lists more often",
        )
        .matches("Bond atoms 3 4 missing on proc 0 at step 90"),
        topic(concat!(
            r"package which is not enabled|is part of the \S+ package",
            r"|without \S+ package installed",
        ))
        .detail(Detail::Environment)
        .advice("this LAMMPS was built without that package: `lmp -h` lists what it has")
        .matches("Unrecognized pair style 'reaxff' is part of the REAXFF package which is not enabled"),
        topic(r"Neighbor list overflow")
            .detail(Detail::BadInput)
            .advice("check the density and the units; if they are right, raise `neigh_modify one` and `page`")
            .matches("Neighbor list overflow, boost neigh_modify one"),
        topic(concat!(
            r"Unknown|Unrecognized|Illegal|Invalid|Incorrect|Expected|not set|before|Substitution",
            r"|does not exist|Could not find|Did not assign|requires",
        ))
        .detail(Detail::BadInput)
        .advice("correct that command of the input script, which LAMMPS prints after the error")
        .matches("Unrecognized pair style 'lj/cutt'"),
    ]
});
