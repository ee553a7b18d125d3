//! Where a rank crashed. Raw stack bytes never enter a record.

use crate::macros::{open_enum, record_struct};

open_enum! {
    /// Whose code a frame is.
    CodeOwner {
        Application = "application",
        Mpi = "mpi",
        Library = "library",
        #[default]
        Unknown = "unknown",
    }
}

open_enum! {
    /// What kind of fault it was, where that can be told.
    CrashKind {
        NullDereference = "null_dereference",
        StackOverflow = "stack_overflow",
        /// A call through a pointer to no code. The first frame is the caller.
        BadCall = "bad_call",
        /// An instruction of an extension that not every CPU has.
        MissingInstruction = "missing_instruction",
        /// A compiler's deliberate trap, such as `ud2`.
        Trap = "trap",
        #[default]
        Unclassified = "unclassified",
    }
}

record_struct! {
    /// The fault that a rank died of.
    pub struct Crash {
        pub at_us: i64,
        pub signal: i32,
        /// The kernel's `si_code`.
        pub code: i32,
        pub kind: CrashKind,
        /// The address that was accessed, in hexadecimal.
        pub address: Option<String>,
        /// The file mapping that holds that address.
        pub mapping: Option<FaultMapping>,
        pub instruction: Option<Instruction>,
        /// Innermost first.
        pub frames: Vec<Frame>,
        /// For a stack overflow, the main thread's limit.
        pub stack_limit_bytes: Option<u64>,
        /// The core file's path, or the program that took it.
        pub core_file: Option<String>,
        /// Why the backtrace is short or missing.
        pub note: Option<String>,
    }

    /// A mapped file that a fault was in.
    pub struct FaultMapping {
        pub path: String,
        pub length_bytes: u64,
        /// How far into the file the fault was.
        pub offset_bytes: u64,
        pub shared: bool,
    }

    /// The instruction that faulted.
    pub struct Instruction {
        pub text: String,
        /// The CPU extensions that it needs, as their makers name them.
        pub needs: Vec<String>,
        /// The same, as `/proc/cpuinfo` names them.
        pub flags: Vec<String>,
    }

    /// One call on a stack.
    pub struct Frame {
        /// Demangled.
        pub function: Option<String>,
        pub file: Option<String>,
        pub line: Option<u32>,
        pub inlined: bool,
        /// The executable or library.
        pub module: Option<String>,
        /// The address within the module, in hexadecimal.
        pub offset: Option<String>,
        pub build_id: Option<String>,
        pub owner: CodeOwner,
    }
}
