//! What the scanner kept of a job's output.
//!
//! A finding carries all that the reasoning needs, so a reader that lacks the pattern, because it is
//! a site's own or from a later release, still reaches the same verdict.

use crate::macros::{open_enum, record_struct};
use crate::{Cause, Confidence, Detail, Frame, Owner, Scheduler};

open_enum! {
    /// Who speaks in a message.
    Voice {
        /// The failing process itself, or its runtime.
        #[default]
        Process = "process",
        /// The launcher, or the shell that ran the program.
        Launcher = "launcher",
        Scheduler = "scheduler",
        Kernel = "kernel",
        /// A process whose trouble another's death can cause: a reset connection, a time-out.
        Peer = "peer",
    }
}

open_enum! {
    /// How much a message proves.
    Weight {
        /// A process or the job has ended.
        Fatal = "fatal",
        /// It usually ends the process, but a program can print it and carry on.
        Error = "error",
        /// It explains a failure if there is one. Healthy runs print it too.
        Clue = "clue",
        /// The job was being torn down: something failed, and this is not it.
        Teardown = "teardown",
        /// What it spans only quotes, as a job report quotes the script.
        Quote = "quote",
        /// The scheduler says that the job ended well.
        Success = "success",
        /// It ties a rank to a process, or shows what the job ran under.
        #[default]
        Context = "context",
    }
}

record_struct! {
    /// The scanned output of a launch. Its size does not depend on the output's.
    pub struct Output {
        pub lines: u64,
        pub bytes: u64,
        /// The length of each stream.
        pub stream_bytes: Vec<u64>,
        /// The MPI library, with its version where the text shows it.
        pub mpi: Option<String>,
        pub scheduler: Option<Scheduler>,
        /// The job's id as the text gives it.
        pub job: Option<String>,
        /// In order of stream and offset.
        pub findings: Vec<Finding>,
        pub site_advice: Vec<SiteAdvice>,
    }

    /// A message that bears on the failure.
    pub struct Finding {
        /// The pattern that matched, as `system.name`.
        pub pattern: String,
        pub cause: Cause,
        pub detail: Option<Detail>,
        pub voice: Voice,
        pub weight: Weight,
        /// The most that this message alone can give.
        pub confidence: Confidence,
        /// A summary, with `{who}` for the process and `{host}` for its host.
        pub says: Option<String>,
        /// The next step, where the pattern knows a better one than the cause's.
        pub advice: Option<String>,
        pub owner: Owner,
        pub rank: Option<u32>,
        /// Further ranks that it names or that repeated it, as ranges: `0-3,7`.
        pub ranks: Option<String>,
        pub host: Option<String>,
        pub pid: Option<u32>,
        pub signal: Option<i32>,
        pub exit_code: Option<i32>,
        /// The rank and the host that it names as the other end of a broken connection.
        pub peer_rank: Option<u32>,
        pub peer_host: Option<String>,
        /// Which of the scanned streams or files holds it, and that file's name.
        pub stream: u32,
        pub file: Option<String>,
        pub line: u64,
        /// The bytes that it spans, counted from the stream's start.
        pub offset: u64,
        pub length: u32,
        pub text: String,
        /// How many later messages of the same kind were counted and not kept.
        pub repeats: u64,
        /// The backtrace printed with it, innermost first.
        pub stack: Vec<Frame>,
    }

    /// A site's own next step. With no cause, detail or pattern, it follows every failure.
    pub struct SiteAdvice {
        pub cause: Option<Cause>,
        pub detail: Option<Detail>,
        /// It applies when the verdict rests on a message of this pattern.
        pub pattern: Option<String>,
        pub text: String,
    }
}
