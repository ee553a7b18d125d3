//! The messages that firstfault knows: one table for each outside system, one row for each message.

mod expression;
mod pattern;

mod applications;
mod cray;
mod cuda;
mod cxx;
mod errno;
mod flux;
mod fortran;
mod glibc;
mod grid_engine;
mod hdf5;
mod hydra;
mod ibm;
mod intel;
mod last_words;
mod libfabric;
mod linux;
mod lsf;
mod mpich;
mod mvapich;
mod nccl;
mod open_mpi;
mod open_mpi_launcher;
mod open_mpi_transport;
mod pbs;
mod petsc;
mod pgas;
mod pmix;
mod program;
mod python;
mod pytorch;
mod shell;
mod slurm;
mod ssh;
mod ucx;

use std::sync::LazyLock;

use firstfault_record::{Scheduler, Wording};

pub use expression::{Expression, Fields};
pub use pattern::{Body, Pattern, row};

/// What every table needs in scope.
mod table {
    pub use firstfault_record::Cause::{
        Abort, AllocationFailed, ApplicationError, ArithmeticError, BusError, Cancelled, GpuError,
        HardwareError, IllegalInstruction, Killed, LaunchFailure, MissingFinalize, MpiAbort, MpiError,
        NetworkError, NodeFailure, OutOfMemory, Preempted, ResourceLimit, SegmentationFault,
        SharedMemoryExhausted, StorageError, TimeLimit, Unknown,
    };
    pub use firstfault_record::Voice::{Kernel, Launcher, Peer, Scheduler};
    pub use firstfault_record::{Detail, Speaker, Weight};

    pub use super::{Body, Pattern, row};
    pub use crate::signals::*;
}

/// Every built-in row. No regular expression is compiled until its key is first seen.
pub fn built_in() -> &'static [Pattern] {
    static ROWS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let tables = [
            of_library("Open MPI", open_mpi::rows()),
            of_library("Open MPI", open_mpi_launcher::rows()),
            of_library("Open MPI", open_mpi_transport::rows()),
            of_library("MPICH", mpich::rows()),
            of_library("MPICH", hydra::rows()),
            of_library("MVAPICH", mvapich::rows()),
            intel::rows(),
            cray::rows(),
            ibm::rows(),
            ucx::rows(),
            libfabric::rows(),
            pmix::rows(),
            pgas::rows(),
            of_scheduler(Scheduler::Slurm, slurm::rows()),
            of_scheduler(Scheduler::Lsf, lsf::rows()),
            of_scheduler(Scheduler::Sge, grid_engine::rows()),
            of_scheduler(Scheduler::Pbs, pbs::rows()),
            flux::rows(),
            fortran::rows(),
            glibc::rows(),
            cxx::rows(),
            python::rows(),
            petsc::rows(),
            hdf5::rows(),
            cuda::rows(),
            nccl::rows(),
            pytorch::rows(),
            linux::rows(),
            shell::rows(),
            ssh::rows(),
            errno::rows(),
            applications::rows(),
            worded(Wording::Prose, program::rows()),
            worded(Wording::Shape, last_words::rows()),
        ];
        tables.into_iter().flatten().collect()
    });
    &ROWS
}

fn of_library(library: &'static str, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.mpi = row.mpi.or(Some(library)));
    rows
}

fn worded(wording: Wording, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.wording = wording.clone());
    rows
}

fn of_scheduler(scheduler: Scheduler, mut rows: Vec<Pattern>) -> Vec<Pattern> {
    rows.iter_mut().for_each(|row| row.scheduler = Some(scheduler.clone()));
    rows
}
