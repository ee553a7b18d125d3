//! glibc: its heap and stack checks, `assert`, the dynamic loader; and threads that cannot start.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "glibc.heap",
            "double free or corruption|free(): |malloc(): |realloc(): |munmap_chunk(): \
             |corrupted size vs. prev_size|corrupted double-linked list|malloc_consolidate(): \
             |mremap_chunk(): |tcache_thread_shutdown(): |*** glibc detected ***\
             |pointer being freed was not allocated",
        )
        .regex(concat!(
            r"(?P<what>double free or corruption(?: \(|:|$)|\b(?:free|malloc|realloc|munmap_chunk",
            r"|mremap_chunk|malloc_consolidate|tcache_thread_shutdown)\(\): (?:invalid|corrupt",
            r"|double|unaligned|unsorted|memory corr|smallbin|mismatch|too many)[a-z -]*?(?:$",
            r"|[:(\[])|corrupted (?:size vs. prev_size|double-linked list)(?: while|: |$| \()",
            r"|glibc detected \*\*\*|: pointer being freed was not allocated)",
        ))
        .fatal(Abort)
        .signal(SIGABRT)
        .sure()
        .body(Body::Backtrace)
        .says("{who} was aborted by libc, which found its heap corrupted")
        .advice(
            "the damage was done earlier than it was found: run a small case under valgrind, or \
                 build with -fsanitize=address (Fortran: -fcheck=bounds)",
        )
        .matches("free(): invalid next size (fast)")
        .matches("double free or corruption (!prev)")
        .rejects("version 2.1 mends a double free or corruption in the mesher"),
        row("glibc.overflow", "stack smashing detected|buffer overflow detected")
            .regex(concat!(
                r"\*\*\* (?:stack smashing|buffer overflow) detected|detected \*\*\*",
                r"|(?:smashing|overflow) detected ?: (?:\S+ )?terminated",
            ))
            .fatal(Abort)
            .signal(SIGABRT)
            .sure()
            .body(Body::Backtrace)
            .says("{who} was aborted by libc for overrunning a buffer")
            .advice("build with -g -fsanitize=address to find the write")
            .matches("*** stack smashing detected ***: terminated")
            .rejects("no buffer overflow detected"),
        row("glibc.assertion", "Assertion `|Assertion '|Assertion failed: |Assertion \"")
            .regex(concat!(
                r#"Assertion [`'"](?P<what>(?s:.){1,300}?)['"] failed"#,
                r"|Assertion failed: (?P<what>.*), (?:function|file) ",
            ))
            .unless(r"block: \[|CRITICAL")
            .fatal(Abort)
            .signal(SIGABRT)
            .says("{who} failed the assertion `{what}`")
            .advice("the assertion names its file and line: find out what made that condition false")
            .matches("ocean: halo.c:40: exchange: Assertion `width > 0' failed."),
        // What is left of a backtrace whose first lines are missing.
        row("glibc.abort_frame", "(abort+0x|(gsignal+0x")
            .regex(r"\S+\((?:abort|gsignal)\+0x")
            .signal(SIGABRT)
            .crash()
            .unsure()
            .matches("[n1:04100] [ 2] /lib64/libc.so.6(abort+0x127)[0x7f0000001050]"),
        row("loader.library", "error while loading shared libraries")
            .regex(r"error while loading shared libraries: {word}")
            .error(LaunchFailure)
            .sure()
            .labelled()
            .says("{who} could not load {what}")
            .advice(
                "load the modules that the program was built with in the job script, and check `ldd` of \
                 it on a compute node",
            )
            .detail(Detail::Environment)
            .matches(
                "./ocean: error while loading shared libraries: libhdf5.so.200: cannot open shared \
                 object file",
            ),
        row("loader.symbol", "symbol lookup error: |relocation error: ")
            .regex(r"(?:symbol lookup|relocation) error: (?:.*undefined symbol: {word})?")
            .fatal(LaunchFailure)
            .says("{who} needs the symbol {what}, which its libraries lack")
            .advice(
                "the libraries found at run time are not those that it was built with: compare `ldd` in \
                 the job with the build",
            )
            .detail(Detail::Environment)
            .matches("./ocean: symbol lookup error: ./libtide.so: undefined symbol: mpi_send_"),
        row("loader.version", "not found (required by")
            .regex(r"version [`']{word}' not found \(required by")
            .error(LaunchFailure)
            .says("{who} needs {what}, which its libraries lack")
            .advice("load the compiler's module in the job, or rebuild on the compute nodes' system")
            .detail(Detail::Environment)
            .matches(
                "./ocean: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by ./ocean)",
            ),
        row("loader.macos", "Library not loaded: ")
            .error(LaunchFailure)
            .says("{who} could not load a library")
            .detail(Detail::Environment)
            .matches("dyld[4100]: Library not loaded: @rpath/libmpi.40.dylib"),
        row(
            "loader.isa_level",
            "CPU ISA level is lower than required|Fatal glibc error: CPU does not support\
             |This program can only be run on AMD64 processors with",
        )
        .fatal(IllegalInstruction)
        .detail(Detail::MissingInstruction)
        .says("{who} was built for a newer CPU than it ran on")
        .matches("./ocean: CPU ISA level is lower than required"),
        row(
            "threads.refused",
            "pthread_create failed|Thread creation failed|can't start new thread\
             |unable to create new native thread|unable to create native thread|OMP: Error #34\
             |fork: retry: |fork: Resource temporarily|RLIMIT_NPROC",
        )
        .error(ResourceLimit)
        .says("{who} could not start another thread or process")
        .advice(
            "set OMP_NUM_THREADS (and OPENBLAS_NUM_THREADS) to the cores of one rank, and check \
                 `ulimit -u` and `ulimit -v`",
        )
        .matches("libgomp: Thread creation failed: Resource temporarily unavailable"),
        row("openmp.twice", "OMP: Error #15")
            .fatal(Abort)
            .says("{who} had two OpenMP runtimes loaded")
            .advice("link one OpenMP runtime only: `ldd` shows which libraries bring in the second")
            .matches("OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."),
        row(
            "glibc.fatal",
            "Fatal glibc error: |longjmp causes uninitialized|must be installed for pthread_\
             |futex facility returned an unexpected",
        )
        .unless(r"CPU does not")
        .fatal(Abort)
        .signal(SIGABRT)
        .body(Body::Backtrace)
        .says("{who} was aborted by libc")
        .matches("The futex facility returned an unexpected error code."),
        row(
            "loader.unfit",
            "FATAL: kernel too old|Inconsistency detected by ld.so\
             |allocate memory in static TLS block",
        )
        .unless(r"warn|ignored")
        .error(LaunchFailure)
        .says("{who} could not be loaded on this system")
        .advice("rebuild it on the compute nodes' system, or load the modules that it was built with")
        .matches("FATAL: kernel too old"),
        row("openmp.shared_memory", "OMP: Error #178|OMP: Error #179")
            .fatal(SharedMemoryExhausted)
            .says("{who} could not create the OpenMP runtime's file in /dev/shm")
            .matches("OMP: Error #179: Function Can't open SHM2 failed:"),
        row("openmp.error", "OMP: Error #")
            .regex(r"OMP: Error #\d+: {reason}")
            .unless(r"#(?:15|34|17[89]):")
            .fatal(Abort)
            .body(Body::Follows(200))
            .says("{who} was aborted by the OpenMP runtime: {reason}")
            .matches("OMP: Error #13: Assertion failure at kmp_affinity.cpp(3523)."),
    ]
}
