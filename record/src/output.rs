//! What the scanner kept of a job's output.
//!
//! A finding carries all that the reasoning needs, so a reader that lacks the pattern, because it is
//! a site's own or from a later release, still reaches the same verdict.

use serde::{Deserialize, Deserializer};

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

open_enum! {
    /// How a message was recognised, surest first.
    Wording {
        /// A system's own format, which prose does not produce by chance. Only this can confirm a cause.
        #[default]
        Format = "format",
        /// Words that any program or person can write, such as `out of memory`.
        Prose = "prose",
        /// No table knows it, but it has the shape of an error. Programs survive those too.
        Shape = "shape",
        /// It is only the last thing that the program said before a failure.
        LastLine = "last_line",
    }
}

open_enum! {
    /// The systems whose messages are read with care.
    Speaker {
        /// srun's report of a task. Under another launcher its tasks are daemons, not ranks.
        Srun = "srun",
        /// Open MPI's launcher, which can blame a victim.
        Mpirun = "mpirun",
        /// The launcher of MPICH and Intel MPI, which exits 0 after some failures.
        Hydra = "hydra",
        Torchrun = "torchrun",
        /// A script may run commands that it expects to fail.
        Shell = "shell",
        /// A scheduler's records, which can be another job's.
        Accounting = "accounting",
        /// A site's own pattern, whose advice is always given.
        Site = "site",
        #[default]
        General = "general",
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
        #[serde(deserialize_with = "migrated")]
        pub findings: Vec<Finding>,
        pub site_advice: Vec<SiteAdvice>,
    }

    /// A message that bears on the failure.
    pub struct Finding {
        /// The pattern that matched, as `system.name`. The other fields say what it means.
        pub pattern: String,
        pub cause: Cause,
        pub detail: Option<Detail>,
        pub voice: Voice,
        pub weight: Weight,
        pub wording: Wording,
        pub speaker: Speaker,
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
        /// The message on one line. Of a block, the heading and the reason without the frame around them.
        pub text: String,
        /// The words that say why, without a heading: `Lost atoms: original 432 current 17`.
        pub reason: Option<String>,
        /// How many later messages of the same kind were counted and not kept.
        pub repeats: u64,
        /// Part of a flood was skipped, so there were at least `repeats`.
        pub at_least: bool,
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

/// Findings of the first release have no `wording` or `speaker`: the pattern's name stood for both.
fn migrated<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Finding>, D::Error> {
    #[derive(Deserialize)]
    struct Stored {
        wording: Option<Wording>,
        #[serde(flatten)]
        finding: Finding,
    }
    const SPEAKERS: [(&str, Speaker); 9] = [
        ("slurm.task", Speaker::Srun),
        ("mpirun.", Speaker::Mpirun),
        ("hydra.", Speaker::Hydra),
        ("intel.banner", Speaker::Hydra),
        ("intel.killed", Speaker::Hydra),
        ("torchrun.", Speaker::Torchrun),
        ("shell.", Speaker::Shell),
        ("slurm.state", Speaker::Accounting),
        ("site.", Speaker::Site),
    ];
    let migrate = |Stored { wording, finding }| {
        if let Some(wording) = wording {
            return Finding { wording, ..finding };
        }
        let speaker = SPEAKERS.into_iter().find(|(start, _)| finding.pattern.starts_with(start));
        let wording = match finding.pattern.split('.').next() {
            Some("last_words") => Wording::Shape,
            Some("program") => Wording::Prose,
            _ => Wording::Format,
        };
        Finding { wording, speaker: speaker.map(|(_, speaker)| speaker).unwrap_or_default(), ..finding }
    };
    Ok(Vec::<Stored>::deserialize(deserializer)?.into_iter().map(migrate).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(finding: serde_json::Value) -> (Wording, Speaker) {
        let output: Output = serde_json::from_value(json!({ "findings": [finding] })).unwrap();
        (output.findings[0].wording.clone(), output.findings[0].speaker.clone())
    }

    #[test]
    fn a_finding_of_the_first_release_gets_its_wording_and_speaker_from_its_name() {
        assert_eq!(read(json!({ "pattern": "last_words.error" })), (Wording::Shape, Speaker::General));
        assert_eq!(read(json!({ "pattern": "slurm.task_oom" })), (Wording::Format, Speaker::Srun));
    }

    #[test]
    fn the_name_of_a_later_finding_means_nothing() {
        let finding = json!({ "pattern": "hydra.banner", "wording": "prose", "speaker": "shell" });
        assert_eq!(read(finding), (Wording::Prose, Speaker::Shell));
    }
}
