//! The messages that firstfault knows: one table for each outside system, one row for each message.

mod expression;
mod pattern;
mod table;
pub mod topic;
mod xid;

mod applications;
mod cp2k;
mod cray;
mod cuda;
mod cxx;
mod environment;
mod errno;
mod flux;
mod fortran;
mod fujitsu;
mod glibc;
mod grid_engine;
mod gromacs;
mod hdf5;
mod hydra;
mod ibm;
mod intel;
mod java;
mod julia;
mod lammps;
mod libfabric;
mod linux;
mod lsf;
mod mpd;
mod mpich;
mod mvapich;
mod namd;
mod nccl;
mod nvidia_driver;
mod open_mpi;
mod open_mpi_launcher;
mod open_mpi_transport;
mod openfoam;
mod pbs;
mod petsc;
mod pgas;
mod pmix;
mod program;
mod python;
mod pytorch;
mod quantum_espresso;
mod r_language;
mod scripting;
mod shell;
mod slurm;
mod slurm_accounting;
mod slurm_banner;
mod ssh;
mod torchrun;
mod ucx;
mod unknown_error;
mod vasp;
mod wrf;

use std::sync::LazyLock;

use firstfault_record::{Scheduler, Speaker};

pub use expression::{Expression, Fields};
pub use pattern::{Body, Pattern, row};
pub use slurm_banner::slurm_job_end;
pub use xid::{Blame, Xid};

/// Every built-in row. No regular expression is compiled until its key is first seen.
pub fn built_in() -> &'static [Pattern] {
    static ROWS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let tables = [
            of_library("Open MPI", open_mpi::rows()),
            of_library("Open MPI", spoken_by(Speaker::Mpirun, open_mpi_launcher::rows())),
            of_library("Open MPI", open_mpi_transport::rows()),
            of_library("MPICH", mpich::rows()),
            of_library("MPICH", spoken_by(Speaker::Hydra, hydra::rows())),
            of_library("MPICH", mpd::rows()),
            of_library("MVAPICH", mvapich::rows()),
            intel::rows(),
            cray::rows(),
            ibm::rows(),
            fujitsu::rows(),
            ucx::rows(),
            libfabric::rows(),
            pmix::rows(),
            pgas::rows(),
            of_scheduler(Scheduler::Slurm, slurm::rows()),
            of_scheduler(Scheduler::Slurm, slurm_banner::rows()),
            of_scheduler(Scheduler::Slurm, spoken_by(Speaker::Accounting, slurm_accounting::rows())),
            of_scheduler(Scheduler::Lsf, lsf::rows()),
            of_scheduler(Scheduler::Sge, grid_engine::rows()),
            of_scheduler(Scheduler::Pbs, pbs::rows()),
            spoken_by(Speaker::Torchrun, torchrun::rows()),
            spoken_by(Speaker::Shell, shell::rows()),
            flux::rows(),
            fortran::rows(),
            glibc::rows(),
            cxx::rows(),
            python::rows(),
            java::rows(),
            julia::rows(),
            r_language::rows(),
            scripting::rows(),
            petsc::rows(),
            hdf5::rows(),
            cuda::rows(),
            nccl::rows(),
            pytorch::rows(),
            linux::rows(),
            nvidia_driver::rows(),
            ssh::rows(),
            environment::rows(),
            errno::rows(),
            lammps::rows(),
            gromacs::rows(),
            quantum_espresso::rows(),
            openfoam::rows(),
            cp2k::rows(),
            vasp::rows(),
            wrf::rows(),
            namd::rows(),
            applications::rows(),
            program::rows(),
            unknown_error::rows(),
        ];
        tables.into_iter().flatten().collect()
    });
    &ROWS
}

fn of_library(library: &'static str, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.mpi = row.mpi.or(Some(library)));
    rows
}

fn of_scheduler(scheduler: Scheduler, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.scheduler = Some(scheduler.clone()));
    rows
}

fn spoken_by(speaker: Speaker, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.speaker = speaker.clone());
    rows
}
