//! The MPI launchers, and the build of the fault program that suits each.

use std::path::{Path, PathBuf};

use crate::machine::WORK_DIR;

/// A way to start ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi4,
    OpenMpi5,
    /// MPICH's `mpirun`.
    Hydra,
    /// `srun` with the system's Open MPI.
    SrunPmix,
    /// `srun` with MPICH.
    SrunPmi2,
}

impl Launcher {
    pub const ALL: [Self; 5] = [Self::OpenMpi4, Self::OpenMpi5, Self::Hydra, Self::SrunPmix, Self::SrunPmi2];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi4 => "ompi4",
            Self::OpenMpi5 => "ompi5",
            Self::Hydra => "hydra",
            Self::SrunPmix => "srun-pmix",
            Self::SrunPmi2 => "srun-pmi2",
        }
    }

    /// The command that starts a rank on each of a job's slots.
    pub fn command(self) -> &'static str {
        match self {
            // The nodes claim more cores than the machine has.
            Self::OpenMpi4 => "mpirun.openmpi --bind-to none",
            Self::OpenMpi5 => "/opt/openmpi5/bin/mpirun --bind-to none",
            Self::Hydra => "mpirun.mpich",
            Self::SrunPmix => "srun --mpi=pmix",
            Self::SrunPmi2 => "srun --mpi=pmi2",
        }
    }

    /// `programs/faults.c`, built with this launcher's MPI.
    pub fn program(self) -> &'static str {
        match self {
            Self::OpenMpi4 | Self::SrunPmix => "/srv/bin/faults-ompi4",
            Self::OpenMpi5 => "/srv/bin/faults-ompi5",
            Self::Hydra | Self::SrunPmi2 => "/srv/bin/faults-mpich",
        }
    }

    /// The line of a job script that makes `rank` fail in `mode`, under the prefix.
    pub fn fault(self, mode: &str, rank: u32) -> String {
        format!("firstfault {} {} {mode} {rank}", self.command(), self.program())
    }

    /// Debian 12 has only Open MPI 4, and later ones only Open MPI 5.
    pub fn is_installed(self) -> bool {
        match self {
            Self::OpenMpi4 => Path::new("/usr/bin/orted").exists(),
            Self::OpenMpi5 => open_mpi_5().is_some(),
            _ => true,
        }
    }
}

pub(crate) fn open_mpi_5() -> Option<PathBuf> {
    let tree = std::env::var_os("LAB_OMPI5").map_or(PathBuf::from(WORK_DIR).join("openmpi5"), PathBuf::from);
    tree.join("bin/mpirun").exists().then_some(tree)
}
