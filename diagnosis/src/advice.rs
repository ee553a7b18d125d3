//! The next step after a failure, and whose it is to take.

use firstfault_record::{
    Cause, CodeOwner, Detail, Finding, Output, Owner, Record, Scheduler, Verdict, hostlist,
};

use crate::report;
use crate::scan::backtrace::is_runtime;

/// Fills in the verdict's owner and next step where they are missing, and adds the site's advice.
pub fn complete(record: &Record, verdict: &mut Verdict) {
    if verdict.cause == Cause::None {
        return;
    }
    let outputs = || record.observers.iter().filter_map(|observer| observer.output.as_ref());
    let quoted = |finding: &&Finding| {
        finding.cause == verdict.cause
            && verdict.evidence.iter().any(|fact| fact.text.contains(&finding.text))
    };
    let proof: Vec<&Finding> = outputs().flat_map(|output| &output.findings).filter(quoted).collect();
    if verdict.owner == Owner::Unknown {
        let stated = proof.iter().map(|finding| finding.owner.clone()).find(|owner| *owner != Owner::Unknown);
        verdict.owner = stated.unwrap_or_else(|| owner(verdict));
    }
    let from_site = proof
        .iter()
        .filter(|finding| finding.pattern.starts_with("site."))
        .find_map(|finding| finding.advice.clone());
    if verdict.advice.is_empty() {
        let scheduler = record
            .job
            .scheduler
            .clone()
            .or_else(|| outputs().find_map(|output: &Output| output.scheduler.clone()));
        let specific = from_site.clone().or_else(|| proof.iter().find_map(|finding| finding.advice.clone()));
        verdict.advice = specific
            .map_or_else(|| next_steps(verdict, &Flags::of(scheduler.as_ref())), |advice| vec![advice]);
    }
    let for_cause = outputs()
        .flat_map(|output| &output.site_advice)
        .filter(|advice| advice.cause.as_ref().is_none_or(|cause| *cause == verdict.cause))
        .filter(|advice| advice.detail.is_none() || advice.detail == verdict.detail)
        .filter(|advice| advice.pattern.iter().all(|name| proof.iter().any(|found| found.pattern == *name)));
    let mut for_cause: Vec<_> = for_cause.collect();
    for_cause
        .sort_by_key(|advice| (advice.pattern.is_none(), advice.detail.is_none(), advice.cause.is_none()));
    for text in from_site.into_iter().chain(for_cause.into_iter().map(|advice| advice.text.clone())) {
        if !verdict.advice.contains(&text) {
            verdict.advice.push(text);
        }
    }
}

fn owner(verdict: &Verdict) -> Owner {
    match (&verdict.cause, &verdict.detail) {
        (_, Some(Detail::OtherJob | Detail::Leftovers)) => Owner::Admin,
        (Cause::NodeFailure | Cause::NetworkError | Cause::HardwareError, _) => Owner::Admin,
        (Cause::Killed | Cause::Unknown | Cause::BusError | Cause::Preempted | Cause::Other(_), _) => {
            Owner::Unknown
        }
        (Cause::SharedMemoryExhausted | Cause::StorageError, _) => Owner::Unknown,
        _ => Owner::User,
    }
}

/// How each scheduler is asked for things.
struct Flags {
    memory: &'static str,
    time: &'static str,
    ranks_per_node: &'static str,
    exclusive: &'static str,
    exclude: &'static str,
    requeue: &'static str,
}

impl Flags {
    fn of(scheduler: Option<&Scheduler>) -> Self {
        let [memory, time, ranks_per_node, exclusive, exclude, requeue] = match scheduler {
            Some(Scheduler::Slurm) => {
                ["--mem", "--time", "--ntasks-per-node", "--exclusive", "--exclude", "--requeue"]
            }
            Some(Scheduler::Lsf) => {
                ["-M and -R rusage[mem=]", "-W", "-R span[ptile=]", "-x", "-R select[hname!=HOST]", "-r"]
            }
            Some(Scheduler::Sge) => {
                ["-l h_vmem", "-l h_rt", "the parallel environment", "-l exclusive", "-l h=!HOST", "-r y"]
            }
            Some(Scheduler::Pbs) => [
                "-l select=...:mem=",
                "-l walltime",
                "-l select=...:mpiprocs=",
                "-l place=excl",
                "a select= that leaves it out",
                "-r y",
            ],
            _ => [
                "the memory request",
                "the time limit",
                "the ranks per node",
                "an exclusive node",
                "a host list without it",
                "automatic requeueing",
            ],
        };
        Self { memory, time, ranks_per_node, exclusive, exclude, requeue }
    }
}

fn next_steps(verdict: &Verdict, flags: &Flags) -> Vec<String> {
    let Flags { memory, time, ranks_per_node, exclusive, exclude, requeue } = flags;
    let host = verdict.origin.host.as_deref().map_or("that node", hostlist::short_name);
    let exclude =
        exclude.replace("HOST", verdict.origin.host.as_deref().map_or("HOST", hostlist::short_name));
    let rank = verdict.origin.rank.map_or_else(|| "the rank".to_owned(), |rank| format!("rank {rank}"));
    let step = match (&verdict.cause, &verdict.detail) {
        (Cause::OutOfMemory, Some(Detail::LeakingRank)) => format!("one rank grows while the rest are flat: look for a leak there before raising {memory}"),
        (Cause::OutOfMemory, Some(Detail::LargeRank)) => format!("one rank holds far more than the rest: spread its data, give it a node of its own, or raise {memory}"),
        (Cause::OutOfMemory, Some(Detail::UnevenPlacement)) => format!("{host} had more ranks than the other nodes: even them out with {ranks_per_node}"),
        (Cause::OutOfMemory, Some(Detail::TmpfsFiles)) => format!("files in tmpfs count as the job's memory: write them to a disk, or raise {memory}"),
        (Cause::OutOfMemory, Some(Detail::OtherJob)) => format!("this job was within its share: resubmit it, with {exclusive} if need be, and tell the administrators about {host}"),
        (Cause::OutOfMemory, _) => format!("raise {memory}, or put fewer ranks on each node; if memory use grew steadily, look for a leak first"),
        (Cause::AllocationFailed, _) => format!("check the size that was asked for, since an overflowed count looks the same; if it is right, raise {memory} or `ulimit -v`, or use more nodes"),
        (Cause::SharedMemoryExhausted, Some(Detail::Leftovers)) => format!("earlier jobs' files take the room on {host}: ask the administrators to remove them"),
        (Cause::SharedMemoryExhausted, _) => return shared_memory(verdict, host),
        (Cause::IllegalInstruction, Some(Detail::Trap)) => "the compiler put a trap where the code's behaviour is undefined, such as a missing return: build with -Wall -fsanitize=undefined".into(),
        (Cause::IllegalInstruction, _) => format!("the program or a library was probably built for a newer CPU than that of {host}: compare `lscpu` there with the build host, and rebuild without -march=native or -xHost"),
        (Cause::SegmentationFault, Some(Detail::StackOverflow)) => "raise `ulimit -s` (OMP_STACKSIZE for threads), move large arrays to the heap, or look for endless recursion".into(),
        (Cause::SegmentationFault, _) => return segmentation_fault(verdict),
        (Cause::BusError, _) => format!("check the free space in /dev/shm and /tmp on {host}, and that the program was not rebuilt while it ran"),
        (Cause::ArithmeticError, _) => "look for a division by zero, an overflow or an uninitialised value there; a build with -g gives the line".into(),
        (Cause::Abort, _) => format!("the program gave up by itself: read what {rank} printed just before, or get a backtrace from a build with -g"),
        (Cause::MpiError, _) if mentions(verdict, "runcat") || mentions(verdict, "TRUNCATE") => MISMATCH.into(),
        (Cause::MpiError, _) => "check that call's arguments on that rank, and that the program runs with the MPI library whose headers it was built with".into(),
        (Cause::MpiAbort, _) => format!("the program chose to stop: read what {rank} printed just before, in its own log file if it has one"),
        (Cause::MissingFinalize, _) => format!("find the path on which {rank} returns, exits or stops early, and make it call MPI_Finalize or MPI_Abort"),
        (Cause::ApplicationError, _) => "this is the program's own error, not MPI's or the cluster's: start from its last message and its input".into(),
        (Cause::TimeLimit, _) => format!("if the output was still advancing, raise {time} or restart from a checkpoint; if it had stopped, the job hung and more time will not help"),
        (Cause::Cancelled, _) => "if nobody meant to cancel it, the scheduler's accounting shows who did".into(),
        (Cause::Preempted, _) => format!("nothing is wrong with the job: write checkpoints and submit with {requeue}, or use a queue that is not preempted"),
        (Cause::Killed, _) => format!("find out who sent the signal before changing anything; if it was the OOM killer, raise {memory}"),
        (Cause::NodeFailure, _) => format!("resubmit, avoiding {host} with {exclude}, and tell the administrators the node and the time"),
        (Cause::NetworkError, _) => "make sure that no rank died first; then give the administrators the hosts and the time, and resubmit".into(),
        (Cause::LaunchFailure, _) => "try the same launch with `hostname` and then with a minimal MPI program; check the modules, and that launcher and library belong together".into(),
        (Cause::ResourceLimit, _) => "print `ulimit -a` from inside the job, where limits differ from a login shell's, and raise the one that was reached".into(),
        (Cause::StorageError, _) => "check free space, inodes and quota where the job writes (`df -h`, `df -i`, `quota -s`); if there is room, tell the administrators".into(),
        (Cause::GpuError, _) => format!("rerun a small case with CUDA_LAUNCH_BLOCKING=1; if it fails only on {host}, have that GPU checked"),
        (Cause::HardwareError, _) => format!("the job did nothing wrong: tell the administrators, and resubmit, avoiding {host} with {exclude}"),
        (Cause::Unknown | Cause::Hang | Cause::None | Cause::Other(_), _) => "the first failure left no message here: look in the job's other output files, and at the scheduler's record".into(),
    };
    vec![step]
}

const MISMATCH: &str = "a message was larger than the buffer that received it: make sure that sender and receiver agree on count and datatype, and that tags keep different messages apart";

fn mentions(verdict: &Verdict, words: &str) -> bool {
    verdict.evidence.iter().any(|fact| fact.text.contains(words))
}

fn shared_memory(verdict: &Verdict, host: &str) -> Vec<String> {
    let mut steps = vec![format!(
        "make room for the shared-memory files on {host}: remove what dead jobs left, enlarge /dev/shm (--shm-size in a container), or run fewer ranks per node"
    )];
    if verdict
        .stack
        .iter()
        .any(|frame| frame.module.as_deref().is_some_and(|module| module.contains("mca_btl_")))
    {
        steps.push("Open MPI before 3.1 keeps these files under $TMPDIR or /tmp: point TMPDIR at a local filesystem with room".into());
    }
    steps
}

fn segmentation_fault(verdict: &Verdict) -> Vec<String> {
    let mut steps = Vec::new();
    if verdict
        .alternatives
        .iter()
        .any(|other| other.cause == Cause::MpiError && other.why.to_lowercase().contains("truncat"))
    {
        steps.push(format!("start with the truncation, which can also cause the crash: {MISMATCH}"));
    }
    let in_mpi = verdict
        .stack
        .iter()
        .find(|frame| !is_runtime(frame))
        .is_some_and(|frame| frame.owner == CodeOwner::Mpi);
    let caller = verdict
        .stack
        .iter()
        .find(|frame| frame.owner == CodeOwner::Application)
        .and_then(|frame| frame.function.as_deref());
    if let Some(caller) = caller.filter(|_| in_mpi) {
        steps.push(format!("a crash inside MPI is most often a bad buffer, count or datatype: check what {} passes to it; if that is sound, try a current release of the library", report::short_name(caller)));
    }
    steps.push(match &verdict.origin.line {
        _ if verdict.stack.is_empty() => "the output has no backtrace of the crash: build with -g (Intel Fortran: -traceback), and rerun under firstfault or with core files on; rule out a small stack with `ulimit -s unlimited`",
        Some(_) => "check the pointers and indices on that line; -fsanitize=address (Fortran: -fcheck=bounds) finds the first bad access",
        None => "build with -g to get the line, and with -fsanitize=address (Fortran: -fcheck=bounds) to find the first bad access",
    }.into());
    steps
}
