//! Finds the application's MPI call on a stack, and names it as the C binding does.

use crate::unwind::{Architecture, Place};

/// What the Fortran bindings, and MPI 4's large counts, add to a name.
const ENDINGS: [&str; 6] = ["_f08ts", "_f08", "_fts", "_cptr", "_f", "_c"];
/// Calls that return at once whatever the other ranks do, by how their names begin. A loop around
/// one of them is neither waiting nor progress.
const POLLING: [&str; 8] = [
    "MPI_Test",
    "MPI_Iprobe",
    "MPI_Improbe",
    "MPI_Request_get_status",
    "MPI_Win_test",
    "MPI_Parrived",
    "MPI_Wtime",
    "MPI_Comm_rank",
];

pub struct MpiCall {
    /// Its place on the stack. The next is its caller's.
    pub index: usize,
    pub name: Option<String>,
}

impl MpiCall {
    /// The outermost call into MPI. Programs name their own functions `mpi_...` and their libraries
    /// `libmpi_...`, so only the profiling interface's `PMPI_` marks the real thing.
    pub fn find(places: &[Place], architecture: Architecture) -> Option<Self> {
        let index = places.iter().rposition(|place| {
            let is_library = place.mapping.is_library() && place.binary.iter().any(|file| file.defines_mpi());
            is_library || place.symbols().iter().any(|symbol| is_profiling_name(symbol))
        })?;
        let named = |place: &Place| place.symbols().iter().find_map(|symbol| fold(symbol));
        // A tail call takes the function off the stack, and leaves only the caller's instruction to name it.
        let by_caller = || fold(&places.get(index + 1)?.imported_callee(architecture)?);
        Some(Self { index, name: named(&places[index]).or_else(by_caller) })
    }

    pub fn is_polling(&self) -> bool {
        self.name.as_ref().is_some_and(|name| POLLING.iter().any(|start| name.starts_with(start)))
    }

    pub fn is_file_access(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.starts_with("MPI_File_"))
    }
}

fn is_profiling_name(symbol: &str) -> bool {
    symbol.starts_with("PMPI_") || symbol.starts_with("pmpi_")
}

/// `MPI_Allreduce` from `PMPI_Allreduce`, `mpi_allreduce_` or `mpi_allreduce_f08ts_`.
fn fold(symbol: &str) -> Option<String> {
    if symbol == "ompi_mpi_finalize" {
        return Some("MPI_Finalize".to_owned());
    }
    let lower = symbol.to_ascii_lowercase();
    let name = lower.strip_prefix('p').unwrap_or(&lower).strip_prefix("mpi_")?.trim_end_matches('_');
    let name = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let (first, rest) = name.split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_gives_the_same_name() {
        for symbol in
            ["PMPI_Comm_dup", "MPI_COMM_DUP", "pmpi_comm_dup__", "mpi_comm_dup_f08_", "PMPI_Comm_dup_c"]
        {
            assert_eq!(fold(symbol).as_deref(), Some("MPI_Comm_dup"), "{symbol}");
        }
        assert_eq!(["MPIR_Barrier", "mpi_", "opal_progress"].map(fold), [None, None, None]);
    }
}
