//! Recognises MPI libraries by their file names and paths.

use super::mappings::Mappings;

/// How the files of MPI libraries, and of the transports beneath them, begin.
const FILE_PREFIXES: &str = "libmpi. libmpi_ libmpich libmpifort libmpicxx libopen-pal libopen-rte mca_ \
    libmca_ libpmi libucp. libucs. libuct libucm. libucc. libfabric. libpsm libhcoll.";
/// How their functions begin, for programs that are linked statically.
const FUNCTION_PREFIXES: &str = "PMPI_ MPIR_ MPID_ MPIDI_ MPIC_ ompi_ opal_ mca_btl_ mca_pml_ mca_coll_";

/// What installations call their directories, and the library's name. The first match counts.
const DIRECTORIES: [(&str, &str); 9] = [
    ("cray/pe/mpich", "Cray MPICH"),
    ("oneapi/mpi", "Intel MPI"),
    ("intel-oneapi-mpi", "Intel MPI"),
    ("/impi", "Intel MPI"),
    ("mvapich2", "MVAPICH2"),
    ("mvapich", "MVAPICH"),
    ("spectrum_mpi", "Spectrum MPI"),
    ("openmpi", "Open MPI"),
    ("mpich", "MPICH"),
];

/// File names, by their start, that tell a release or a series. The first match counts.
const FILES: [(&str, &str, Option<&str>); 9] = [
    ("libmpi.so.40.30.4.", "Open MPI", Some("4.1.4")),
    ("libmpi.so.40.20.", "Open MPI", Some("4.0")),
    ("libmpi.so.40.30.", "Open MPI", Some("4.1")),
    ("libmpi.so.40.40.", "Open MPI", Some("5.0")),
    ("libmpi.so.40.", "Open MPI", None),
    ("libmpich.so.12.2.2.", "MPICH", Some("4.0.2")),
    ("libmpich.so.", "MPICH", None),
    ("libmpi_ibm.so.", "Spectrum MPI", None),
    // Intel MPI, MVAPICH and MPICH share this name, so only the directory can tell.
    ("libmpi.so.", "", None),
];

pub fn is_mpi_file(name: &str) -> bool {
    FILE_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

pub(super) fn is_mpi_function(name: &str) -> bool {
    FUNCTION_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

/// The process's MPI library, such as `Open MPI 4.1.4`, with as much of its version as is certain.
pub fn mpi_library(mappings: &Mappings) -> Option<String> {
    mappings.iter().filter(|mapping| mapping.executable).find_map(|mapping| library_at(&mapping.path))
}

fn library_at(path: &str) -> Option<String> {
    let (directory, file) = path.rsplit_once('/')?;
    if !file.starts_with("libmpi") {
        return None;
    }
    let file = format!("{file}.");
    let by_file = FILES.iter().find(|(start, ..)| file.starts_with(start));
    let by_file = by_file.filter(|(_, name, _)| !name.is_empty()).map(|&(_, name, version)| (name, version));
    let directory = directory.to_ascii_lowercase();
    let by_directory =
        DIRECTORIES.iter().find_map(|(word, name)| Some((*name, version_at(directory.rsplit_once(word)?.1))));
    let (name, version) = match (by_file, by_directory) {
        (Some((name, series)), Some((same, Some(version))))
            if name == same && series.is_none_or(|series| version.starts_with(series)) =>
        {
            (name, Some(version))
        }
        // MPICH's descendants keep its file name.
        (Some(("MPICH", _)), Some(found)) if !matches!(found.0, "MPICH" | "Open MPI") => found,
        (Some(found), _) => found,
        (None, found) => found.filter(|_| file.starts_with("libmpi.") || directory.contains("cray/pe/"))?,
    };
    Some(version.map_or_else(|| name.to_owned(), |version| format!("{name} {version}")))
}

/// The version in `-4.1.5-gcc/lib` or `/4.1.5/lib`.
fn version_at(text: &str) -> Option<&str> {
    let text = text.strip_prefix(['-', '/'])?;
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some(text[..end].trim_end_matches('.')).filter(|version| version.contains('.') && version.len() < 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_gets_only_the_version_that_is_certain() {
        for (path, expected) in [
            ("/usr/lib/x86_64-linux-gnu/libmpi.so.40.30.4", Some("Open MPI 4.1.4")),
            ("/usr/lib/x86_64-linux-gnu/libmpich.so.12.2.2", Some("MPICH 4.0.2")),
            ("/opt/openmpi5/lib/libmpi.so.40.40.8", Some("Open MPI 5.0")),
            ("/apps/OpenMPI/4.1.5-GCC-12.3.0/lib/libmpi.so.40.30.5", Some("Open MPI 4.1.5")),
            ("/apps/openmpi-3.1.6/lib/libmpi.so.40.30.5", Some("Open MPI 4.1")),
            ("/spack/gcc-12.2.0/mpich-4.1.2-abcdef/lib/libmpi.so.12.3.2", Some("MPICH 4.1.2")),
            ("/opt/intel/oneapi/mpi/2021.9.0/lib/release/libmpi.so.12.0.0", Some("Intel MPI 2021.9.0")),
            ("/opt/cray/pe/mpich/8.1.25/ofi/gnu/9.1/lib/libmpi_gnu_91.so.12.0.0", Some("Cray MPICH 8.1.25")),
            ("/opt/mvapich2/gnu/lib/libmpi.so.12.1.1", Some("MVAPICH2")),
            ("/usr/local/lib/libmpi.so.12.0.0", None),
            ("/home/a/openmpi-4.1.1/libmpiP.so", None),
        ] {
            assert_eq!(library_at(path).as_deref(), expected, "{path}");
        }
    }
}
