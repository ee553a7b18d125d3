//! What a library is for, by how its file's name begins.

use crate::unwind::is_mpi_file;

const SYSTEM: &[&str] =
    &["libc.so", "libc-2.", "libpthread", "librt", "libdl", "ld-linux", "ld-2.", "ld-musl", "[vdso]"];
/// What MPI libraries stand on, beyond the transports that count as their own.
const BENEATH_MPI: &[&str] =
    &["libevent", "libibverbs", "libmlx", "librdmacm", "libefa", "libcxi", "libhwloc", "libnuma", "libxpmem"];
const OPENMP: &[&str] = &["libgomp", "libomp", "libiomp", "libnvomp", "libcraymp"];
/// These start threads of their own, which sleep until the program has work for them.
const THREAD_POOLS: &[&str] = &["libopenblas", "libscipy_openblas", "libblis", "libmkl_", "libtbb"];
const GPU: &[&str] = &["libcuda", "libnccl", "libamdhip", "libhsa-runtime", "librccl", "libze_", "libOpenCL"];
const PYTHON: &[&str] = &["python", "libpython", "MPI.cpython-", "MPI.abi3", "MPI.openmpi.", "MPI.mpich."];

fn is_among(list: &[&str], file: &str) -> bool {
    list.iter().any(|start| file.starts_with(start))
}

pub fn is_system(file: &str) -> bool {
    is_among(SYSTEM, file)
}

/// Whether a rank that waits in MPI may be found running in this file.
pub fn serves_mpi(file: &str) -> bool {
    is_system(file) || is_mpi_file(file) || is_among(BENEATH_MPI, file)
}

pub fn is_openmp(file: &str) -> bool {
    is_among(OPENMP, file)
}

pub fn has_thread_pool(file: &str) -> bool {
    is_among(THREAD_POOLS, file)
}

pub fn is_gpu(file: &str) -> bool {
    is_among(GPU, file)
}

/// The interpreter or mpi4py, whose own frames say nothing to the author of a script.
pub fn is_python(file: &str) -> bool {
    is_among(PYTHON, file)
}
