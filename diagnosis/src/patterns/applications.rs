//! The abort routines of simulation codes and frameworks that have no table of their own.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // CESM and E3SM, NEMO, MPAS, IFS and GEOS-Chem.
        row(
            "application.weather",
            "ENDRUN:|(shr_sys_abort)|: E R R O R|CRITICAL ERROR: |ABOR1 CALLED|GEOS-CHEM ERROR:",
        )
        .error(ApplicationError)
        .body(Body::Message)
        .says(STOPPED)
        .matches("ENDRUN: the surface data set is missing"),
        // ORCA, Gaussian, NWChem and QMCPACK.
        row(
            "application.materials",
            "finished by error termination|Error termination via|Received an Error in Communication\
             |Fatal Error. Aborting at",
        )
        .error(ApplicationError)
        .body(Body::Follows(300))
        .says(STOPPED)
        .matches("ORCA finished by error termination in SCF"),
        row("application.nwchem", "current input line :")
            .regex(r"--- (?P<reason>[^\n]*?)(?: -?\d+)? --- --- current input line :")
            .error(ApplicationError)
            .body(Body::Follows(1000))
            .says(STOPPED)
            .matches("-----\n scf: no. of electrons is odd     9\n-----\n-----\n  current input line :"),
        row("application.abinit", "--- !ERROR|--- !BUG")
            .regex(r"--- !(?:ERROR|BUG)(?:{gap}(?:mpi_rank: {rank} )?message: \|)?")
            .reach(200)
            .error(ApplicationError)
            .body(Body::Paragraph)
            .says(STOPPED)
            .matches("--- !ERROR\nmpi_rank: 3\nmessage: |\n    ecut must be positive"),
        // MOOSE, MFEM, Trilinos, Kokkos, SU2 and FLASH.
        row(
            "application.solver",
            "*** ERROR ***|MFEM abort:|Verification failed: (|Throw test that evaluated to true\
             |Kokkos::abort|- Error Exit -|DRIVER_ABORT:",
        )
        .error(ApplicationError)
        .body(Body::Message)
        .says(STOPPED)
        .matches("*** ERROR ***\nThe mesh has no boundary named inlet"),
        row("application.deal_ii_check", "An error occurred in line <")
            .regex(r"An error occurred in line <\d+>(?:{gap}Additional information:)?")
            .reach(900)
            .error(ApplicationError)
            .body(Body::Paragraph)
            .says(STOPPED)
            .matches(
                "An error occurred in line <61> of file <tides.cc> in function\n\
                 Additional information:\n    The grid is empty",
            ),
        row("application.deal_ii", "Exception on MPI process|Exception on processing")
            .regex(r"Exception on (?:MPI process <{rank}>|processing)")
            .error(ApplicationError)
            .body(Body::Follows(300))
            .says(STOPPED)
            .matches("Exception on MPI process <9> while writing:"),
        row("application.amrex", "amrex::Abort::|amrex::Error::|amrex::Assert")
            .regex(r"amrex::\w+::{rank}::")
            .error(ApplicationError)
            .body(Body::Message)
            .says(STOPPED)
            .matches("amrex::Abort::3::MLMG failed to converge !!!"),
        row("application.fms", "FATAL from PE")
            .regex(r"FATAL from PE {rank}:")
            .error(ApplicationError)
            .body(Body::Message)
            .says(STOPPED)
            .matches("FATAL from PE    40: tides: no constituents were given"),
        row("application.mapl", " FAIL at line=")
            .regex(r"pe={rank} FAIL at line=")
            .error(ApplicationError)
            .body(Body::Follows(300))
            .says(STOPPED)
            .matches("pe=00006 FAIL at line=00120    Tides.F90    <status=1>"),
        row("application.siesta", "Stopping Program from Node")
            .regex(r"(?:^{reason}\n)?Stopping Program from Node: {rank}")
            .error(ApplicationError)
            .says(STOPPED)
            .matches("Cholesky factorisation failed\nStopping Program from Node:    3"),
        row("application.icon", "FINISH PE:|FINISH called from PE")
            .regex(r"FINISH (?:called from )?PE: {rank}")
            .error(ApplicationError)
            .body(Body::Message)
            .says(STOPPED)
            .matches("FINISH PE:    12 read_grid: the file is missing"),
        row("application.unified_model", "Error from processor:")
            .regex(r"(?:\? Error message: (?P<reason>(?s:.){1,400}?) )?\? Error from processor: {rank}")
            .error(ApplicationError)
            .says(STOPPED)
            .matches("?  Error message: Convergence failure in BiCGstab\n?  Error from processor: 12"),
        row("application.cactus", "ERROR from host |level 0 from host ")
            .regex(r"from host {host} process {rank}(?:{gap} ->)?")
            .reach(300)
            .error(ApplicationError)
            .body(Body::Message)
            .says(STOPPED)
            .matches("ERROR from host n2 process 3\n  -> the horizon was not found"),
    ]
}

const STOPPED: &str = "{who} stopped with an error: {reason}";
