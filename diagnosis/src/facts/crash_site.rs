//! Where in a captured stack the fault was, and whose code that is.

use firstfault_record::{CodeOwner, Crash, Frame, Record, hostlist};

use crate::signals::SIGABRT;

/// Libraries that an abort passes through on its way out, by the start of their names.
const ABORT_RUNTIMES: &str = "libc.so libc-2. libpthread libstdc++ libc++ libgcc_s libunwind libgfortran \
    libifcore libasan libubsan ld-linux";
/// The same for a program that is linked statically, by the start of the function's name.
const ABORT_FUNCTIONS: &str = "__pthread_kill __GI_ __assert __libc_message __cxa_ __cxxabiv1:: __gnu_cxx::__verbose \
    std::terminate std::__throw_ _Unwind_ _gfortran_ __stack_chk_fail __fortify_fail __chk_fail malloc_printerr \
    _int_free _int_malloc std::sys:: std::process::abort std::panicking:: core::panicking::";
/// What MPICH and Open MPI run once a call has failed, by the start of the function's name.
const MPI_ERROR_HANDLERS: &str = "MPIR_Err_return_ MPIR_Handle_fatal_error ompi_errhandler_invoke \
    ompi_errhandler_request_invoke ompi_mpi_errors_are_fatal_ ompi_mpi_errors_abort_";

fn starts(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|start| name.starts_with(start))
}

/// The stack from the fault itself outwards. For an abort, that is the first frame that is not part of aborting.
pub fn frames(crash: &Crash) -> &[Frame] {
    let is_machinery = |frame: &Frame| {
        let function = frame.function.as_deref().unwrap_or_default();
        starts(module_name(frame), ABORT_RUNTIMES)
            || starts(function, ABORT_FUNCTIONS)
            // The C++ library's templates are compiled into the program: `vector::at` throws from there.
            || frame.file.as_ref().is_some_and(|path| path.contains("/include/c++/"))
            || matches!(function, "raise" | "gsignal" | "abort" | "pthread_kill")
    };
    let site = crash.frames.iter().position(|frame| crash.signal != SIGABRT || !is_machinery(frame));
    &crash.frames[site.unwrap_or(0)..]
}

/// Whether MPI crashed while it was ending the rank for an error, as MPICH 4.2 does. The error came first.
pub fn follows_mpi_error(crash: &Crash) -> bool {
    let mut names = split_at_application(&crash.frames).0.iter().filter_map(|frame| frame.function.as_ref());
    names.any(|name| starts(name, MPI_ERROR_HANDLERS))
}

pub fn module_name(frame: &Frame) -> &str {
    frame.module.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

/// The ranks that crashed with the same stack, as ranges.
pub fn ranks_alike(record: &Record, crash: &Crash) -> Option<String> {
    // Nodes with different CPUs run different variants of memcpy, so offsets count only without a line.
    let same = |(a, b): (&Frame, &Frame)| {
        (&a.function, a.line, module_name(a)) == (&b.function, b.line, module_name(b))
            && (a.line.is_some() || a.offset == b.offset)
    };
    let alike = |other: &Crash| {
        other.signal == crash.signal
            && other.frames.len() == crash.frames.len()
            && other.frames.iter().zip(&crash.frames).all(same)
    };
    let ranks = record.observers.iter().flat_map(|observer| &observer.ranks);
    let numbers = ranks.filter(|rank| rank.crash.as_ref().is_some_and(alike)).filter_map(|rank| rank.rank);
    Some(hostlist::ranges(numbers)).filter(|ranges| !ranges.is_empty())
}

/// The frames inside libraries, and the application's frame that called them.
pub fn split_at_application(frames: &[Frame]) -> (&[Frame], Option<&Frame>) {
    let own = frames.iter().position(|frame| frame.owner == CodeOwner::Application);
    (&frames[..own.unwrap_or(frames.len())], own.map(|index| &frames[index]))
}

pub fn has_mpi(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| frame.owner == CodeOwner::Mpi)
}

pub fn is_python(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| file.ends_with(".py"))
}
