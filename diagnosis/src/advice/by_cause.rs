//! The usual next step for each cause, when neither a captured crash nor the message knows a better one.

use firstfault_record::{Cause, CodeOwner, Detail, MemoryLimit, Owner, Voice, Wording, hostlist};

use super::flags::Flags;
use crate::facts::{Facts, crash_site};
use crate::hypotheses::{Event, Hypothesis, Note};
use crate::precedence::{Ranking, Rival};
use crate::scan::backtrace::is_runtime;
use crate::signals::{SIGKILL, SIGPIPE};
use crate::{escape, report, units};

const MISMATCH: &str = "a message was larger than the buffer that received it: make sure that sender and receiver \
    agree on count and datatype, and that tags keep different messages apart";
const DIVERGED: &str = "the solution blew up or did not converge: check the initial state and the parameters, and try \
    a smaller step";
const ENVIRONMENT: &str = "something that the program needs is missing on the compute node: load its module, or \
    activate its environment, in the job script";

/// What the steps are filled in from.
struct Case<'r, 'a> {
    facts: &'r Facts<'a>,
    first: &'r Hypothesis<'a>,
    flags: Flags,
    /// The origin's host and rank, or words that stand for them.
    host: &'r str,
    rank: String,
}

pub fn steps<'a>(facts: &Facts<'a>, ranking: &Ranking<'_, 'a>, owner: &Owner) -> Vec<String> {
    let (first, origin) = (&ranking.first, &ranking.placement.origin);
    let known_host = origin.host.as_deref().map(hostlist::short_name);
    let rank = origin.rank.map_or_else(|| "the program".to_owned(), |rank| format!("rank {rank}"));
    let flags = Flags::of(facts.log.scheduler.as_ref());
    let case = Case { facts, first, flags, host: known_host.unwrap_or("that node"), rank };
    let Case { host, flags: Flags { memory, time, exclude, requeue, .. }, .. } = &case;
    let exclude = exclude.replace("HOST", known_host.unwrap_or("HOST"));
    let step = match &first.cause {
        Cause::SharedMemoryExhausted => return case.shared_memory(),
        Cause::SegmentationFault => return case.segmentation_fault(&ranking.rivals),
        Cause::ApplicationError | Cause::Abort | Cause::MpiAbort | Cause::MissingFinalize => return Vec::from_iter(case.gave_up()),
        Cause::LaunchFailure => return Vec::from_iter(case.launch_failure(owner)),
        Cause::MpiError => return Vec::from_iter(case.mpi_error()),
        Cause::Killed => case.killed(),
        Cause::OutOfMemory => case.out_of_memory(),
        Cause::AllocationFailed if first.detail == Some(Detail::RuntimeLimit) => {
            "the limit is the program's own, not the job's: raise it in the program's options".into()
        }
        Cause::AllocationFailed => format!(
            "check the size that was asked for, since an overflowed count looks the same; if it is right, raise \
             {memory} or `ulimit -v`, or use more nodes"
        ),
        Cause::IllegalInstruction if first.detail == Some(Detail::Trap) => {
            "the compiler put a trap where the code's behaviour is undefined, such as a missing return: build with \
             -Wall -fsanitize=undefined"
                .into()
        }
        Cause::IllegalInstruction => format!(
            "the program or a library was probably built for a newer CPU than {host} has: compare `lscpu` there \
             with the build host, and rebuild without -march=native or -xHost"
        ),
        Cause::BusError if first.notes.iter().any(|note| matches!(note, Note::HadRoom { .. })) => {
            "the mapping reaches past the file's end: check that the file is sized before it is mapped, and that \
             nothing truncates it"
                .into()
        }
        Cause::BusError => {
            format!("check the free space in /dev/shm and /tmp on {host}, and that the program was not rebuilt while it ran")
        }
        Cause::ArithmeticError if first.detail == Some(Detail::Diverged) => DIVERGED.into(),
        Cause::ArithmeticError if origin.line.is_some() => {
            "look for a division by zero, an overflow or an uninitialised value there".into()
        }
        Cause::ArithmeticError => {
            "look for a division by zero, an overflow or an uninitialised value there; a build with -g gives the line".into()
        }
        Cause::Hang => "look for a branch or a loop count that differs between ranks, so that one skips a call".into(),
        Cause::TimeLimit if crate::hang::was_moving(facts.record) => format!("raise {time}, or restart from a checkpoint"),
        Cause::TimeLimit => format!(
            "if the output was still advancing, raise {time} or restart from a checkpoint; if it had stopped, the \
             job hung and more time will not help"
        ),
        Cause::Cancelled if facts.log.scheduler.is_none() && origin.signal.is_some() => return Vec::new(),
        Cause::Cancelled => "if nobody meant to cancel it, the scheduler's accounting shows who did".into(),
        Cause::Preempted => format!(
            "nothing is wrong with the job: write checkpoints and submit with {requeue}, or use a queue that is not preempted"
        ),
        Cause::NodeFailure => format!("resubmit, avoiding {host} with {exclude}, and tell the administrators the node and the time"),
        Cause::NetworkError => {
            "make sure that no rank died first; then give the administrators the hosts and the time, and resubmit".into()
        }
        Cause::ResourceLimit => {
            "print `ulimit -a` from inside the job, where limits differ from a login shell's, and raise the one that \
             was reached"
                .into()
        }
        Cause::StorageError => {
            "check free space, inodes and quota where the job writes (`df -h`, `df -i`, `quota -s`); if there is \
             room, tell the administrators"
                .into()
        }
        Cause::GpuError if first.detail == Some(Detail::RuntimeLimit) => {
            format!("put less on each GPU, or use more of them: {memory} gives no GPU memory")
        }
        Cause::GpuError if *owner != Owner::Admin => {
            format!("rerun a small case with CUDA_LAUNCH_BLOCKING=1; if it fails only on {host}, have that GPU checked")
        }
        Cause::GpuError | Cause::HardwareError => {
            format!("the job did nothing wrong: tell the administrators, and resubmit, avoiding {host} with {exclude}")
        }
        Cause::Unknown | Cause::None | Cause::Other(_) => {
            "the first failure left no message here: look in the job's other output files, and at the scheduler's record".into()
        }
    };
    vec![step]
}

fn shows_truncation(text: &str) -> bool {
    text.to_lowercase().contains("truncat")
}

impl Case<'_, '_> {
    fn out_of_memory(&self) -> String {
        let (Flags { memory, ranks_per_node, exclusive, .. }, host) = (&self.flags, self.host);
        if matches!(self.first.event, Event::OomKill { kill, .. } if kill.limit == MemoryLimit::Numa) {
            return "the ranks are bound to too few NUMA nodes for their data: spread them, or loosen the memory binding".into();
        }
        match self.first.detail {
            Some(Detail::LeakingRank) => {
                format!(
                    "one rank grows while the rest are flat: look for a leak there before raising {memory}"
                )
            }
            Some(Detail::LargeRank) => {
                format!(
                    "one rank holds far more than the rest: spread its data, give it a node of its own, or raise {memory}"
                )
            }
            Some(Detail::UnevenPlacement) => {
                format!("{host} had more ranks than the other nodes: even them out with {ranks_per_node}")
            }
            Some(Detail::TmpfsFiles) => {
                format!("files in tmpfs count as the job's memory: write them to a disk, or raise {memory}")
            }
            Some(Detail::OtherJob) => format!(
                "this job was within its share: resubmit it, with {exclusive} if need be, and tell the administrators about {host}"
            ),
            _ if self.first.rank_memory().is_some_and(|ranks| ranks.may_leak()) => {
                format!(
                    "memory use grew slowly and steadily until the end: look for a leak before raising {memory}"
                )
            }
            _ => format!(
                "raise {memory}, or put fewer ranks on each node; if memory use grew steadily, look for a leak first"
            ),
        }
    }

    fn shared_memory(&self) -> Vec<String> {
        let host = self.host;
        let filled = self.first.notes.iter().find_map(|note| match note {
            Note::Filled { filesystem, .. } => Some(filesystem),
            _ => None,
        });
        let mut steps = vec![match filled {
            _ if self.first.detail == Some(Detail::Leftovers) => {
                format!("earlier jobs' files take the room on {host}: ask the administrators to remove them")
            }
            Some(filesystem) => format!(
                "the job needs more than the {} of {} on {host}: have it enlarged (--shm-size in a container), run \
                 fewer ranks per node, or keep less there",
                units::bytes(filesystem.size_bytes),
                filesystem.path
            ),
            None => format!(
                "make room for the shared-memory files on {host}: remove what dead jobs left, enlarge /dev/shm \
                 (--shm-size in a container), or run fewer ranks per node"
            ),
        }];
        let mut modules = self.first.stack.iter().filter_map(|frame| frame.module.as_deref());
        if filled.is_none() && modules.any(|module| module.contains("mca_btl_")) {
            steps.push("Open MPI before 3.1 keeps these files under $TMPDIR or /tmp: point TMPDIR at a local filesystem with room".into());
        }
        steps
    }

    fn segmentation_fault(&self, rivals: &[Rival]) -> Vec<String> {
        let Hypothesis { stack, origin, detail, .. } = self.first;
        match detail {
            Some(Detail::StackOverflow) => {
                let step = "raise `ulimit -s` (OMP_STACKSIZE for threads), move large arrays to the heap, or look for endless recursion";
                return vec![step.into()];
            }
            Some(Detail::Diverged) => return vec![DIVERGED.into()],
            _ => {}
        }
        let mut steps = Vec::new();
        if rivals
            .iter()
            .any(|rival| matches!(rival, Rival::Line(Cause::MpiError, line) if shows_truncation(&line.text)))
        {
            steps.push(format!("start with the truncation, which can also cause the crash: {MISMATCH}"));
        }
        let in_mpi =
            stack.iter().find(|frame| !is_runtime(frame)).is_some_and(|frame| frame.owner == CodeOwner::Mpi);
        let caller = stack.iter().find(|frame| frame.owner == CodeOwner::Application);
        if let Some(caller) = caller.and_then(|frame| frame.function.as_deref()).filter(|_| in_mpi) {
            steps.push(format!(
                "a crash inside MPI is most often a bad buffer, count or datatype: check what {} passes to it; if \
                 that is sound, try a current release of the library",
                report::short_name(caller)
            ));
        }
        let step = match origin.line {
            _ if stack.iter().any(crash_site::is_python) => {
                "the crash is in compiled code that this line calls: check the arrays that it passes, and that the \
                 packages were built for each other"
            }
            _ if stack.is_empty() && self.first.process.is_some() => {
                "no backtrace could be taken: build with -g (Intel Fortran: -traceback), and rerun with core files \
                 on; rule out a small stack with `ulimit -s unlimited`"
            }
            _ if stack.is_empty() => {
                "the output has no backtrace of the crash: build with -g (Intel Fortran: -traceback), and rerun \
                 under firstfault or with core files on; rule out a small stack with `ulimit -s unlimited`"
            }
            Some(_) => {
                "check the pointers and indices on that line; -fsanitize=address (Fortran: -fcheck=bounds) finds the \
                 first bad access"
            }
            None => {
                "build with -g to get the line, and with -fsanitize=address (Fortran: -fcheck=bounds) to find the \
                 first bad access"
            }
        };
        steps.push(step.into());
        steps
    }

    /// A program that has said why it stopped needs no more said, unless the kind of error is known.
    fn gave_up(&self) -> Option<String> {
        let (first, rank) = (self.first, &self.rank);
        let said_why = first.reason.is_some()
            || first.words.is_some_and(|words| words.voice == Voice::Process && words.says.is_some());
        let waits = first.notes.iter().any(|note| matches!(note, Note::InFinalize(_)));
        Some(match (&first.detail, &first.cause, &first.event) {
            (Some(Detail::Diverged), ..) => DIVERGED.into(),
            (Some(Detail::BadInput), ..) => "correct the input that the message names, or its path".into(),
            (Some(Detail::Environment), ..) => ENVIRONMENT.into(),
            _ if waits => {
                "make an error on one rank end the job: call MPI_Abort, or run Python with `-m mpi4py`".into()
            }
            (_, _, Event::UnheardAbort { code }) => {
                format!(
                    "look for where the program passes {code} to MPI_Abort, or for that error class in mpi.h"
                )
            }
            (_, Cause::MissingFinalize, _) => format!(
                "find the path on which {rank} returns, exits or stops early, and make it call MPI_Finalize or MPI_Abort"
            ),
            _ if said_why => return None,
            (_, Cause::Abort, _) => match &first.origin.function {
                Some(function) => format!(
                    "a check failed in or below {}: start from what the rank printed just before",
                    escape::clip(function, 80)
                ),
                None => format!(
                    "the program gave up by itself: read what {rank} printed just before, or get a backtrace from a build with -g"
                ),
            },
            // That line may be the reason, in words that show no complaint.
            _ if first.lines.iter().any(|line| line.wording == Wording::LastLine) => return None,
            _ => match first
                .words
                .and_then(|words| words.exit_code)
                .or(first.origin.exit_code)
                .filter(|code| !matches!(code, -1..=1 | 255))
            {
                Some(code) => format!(
                    "no reason shows here: look in the program's own log file, or for code {code} in its manual"
                ),
                None => "no reason shows here: look in the program's own log file, if it has one".into(),
            },
        })
    }

    fn mpi_error(&self) -> Option<String> {
        let first = self.first;
        let code = match first.event {
            Event::UnheardAbort { code } => Some(code),
            _ => first
                .origin
                .exit_code
                .filter(|_| first.notes.iter().any(|note| matches!(note, Note::LostMessage))),
        };
        let is_misuse =
            |text: &str| ["invalid", "mpi_err_"].iter().any(|word| text.to_lowercase().contains(word));
        match code {
            Some(code) => Some(format!("look up error class {code} in mpi.h, and run again to get the message")),
            None if first.lines.iter().any(|line| shows_truncation(&line.text)) => Some(MISMATCH.into()),
            None if first.words.is_none() && first.crash().is_some() => {
                let caller = report::brief_frame(crash_site::split_at_application(&first.stack).1?);
                Some(format!("MPI crashed while it reported an error: check the MPI call in {caller}, and its peer's"))
            }
            None => first.lines.iter().any(|line| is_misuse(&line.text)).then(|| {
                "check that call's arguments on that rank, and that the program runs with the MPI library whose \
                 headers it was built with"
                    .into()
            }),
        }
    }

    fn launch_failure(&self, owner: &Owner) -> Option<String> {
        let first = self.first;
        let by_scheduler = first.words.is_some_and(|words| words.voice == Voice::Scheduler);
        Some(match first.origin.exit_code {
            _ if *owner == Owner::Admin => "give the administrators the job's id and this message, and resubmit".into(),
            _ if first.detail == Some(Detail::Environment) => ENVIRONMENT.into(),
            Some(127) => "a command or a library was not found: check its path, and that the job script sets it up".into(),
            Some(126) => "a command could not be run: check its permissions, and that it was built for this node".into(),
            _ if self.facts.log.shows_mpi && !by_scheduler => {
                "try the same launch with `hostname` and then with a minimal MPI program; check that launcher and \
                 library belong together"
                    .into()
            }
            _ => return None,
        })
    }

    fn killed(&self) -> String {
        let sender = match &self.first.event {
            Event::End { sender, .. } => *sender,
            Event::Stop(stop) => stop.signal.map(|signal| signal.sent),
            _ => None,
        };
        match self.first.origin.signal {
            _ if sender.is_some() => {
                "the signal came from outside the job: ask the sender's owner, or read that program's log"
                    .into()
            }
            Some(SIGPIPE) => {
                "`head` and pagers end a pipeline this way; to let the job finish, send its output to a file"
                    .into()
            }
            Some(SIGKILL) => format!(
                "find out who sent the signal before changing anything; if it was the OOM killer, raise {}",
                self.flags.memory
            ),
            _ => "find out who sent the signal before changing anything".into(),
        }
    }
}
