//! The matrix's rows: every fault, what it needs, and the verdict that it should get.

use firstfault_record::Cause;
use firstfault_tests::{Batch, Launcher, Submission};

/// What a fault needs of the cluster. Scenarios of one stage run together, but for `Alone`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Shared,
    /// It uses up something that a node's jobs share: this much `/dev/shm`, this much memory, or else the CPUs.
    Alone {
        shm: Option<&'static str>,
        memory: Option<&'static str>,
    },
    PolledMemory,
    Preemption,
    LostNode {
        silent: bool,
    },
}

/// What ends the job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    /// The chosen rank's own doing.
    Own,
    /// A limit of the whole job, or the stage's event: no rank is to blame.
    Scheduler,
    Cancel,
    Kill9,
    /// The chosen rank holds up the others, and the job is cancelled once it has been told so.
    Stall,
    /// This program cannot start.
    Unstartable(&'static str),
}

pub struct Fault {
    pub name: &'static str,
    mode: &'static str,
    pub blow: Blow,
    pub cause: Cause,
}

const fn fault(name: &'static str, mode: &'static str, blow: Blow, cause: Cause) -> Fault {
    Fault { name, mode, blow, cause }
}

const fn own(mode: &'static str, cause: Cause) -> Fault {
    fault(mode, mode, Blow::Own, cause)
}

const fn stall(mode: &'static str) -> Fault {
    fault(mode, mode, Blow::Stall, Cause::Hang)
}

/// Time limits come first, because they take longest.
static FAULTS: [Fault; 30] = [
    fault("time-limit", "hang", Blow::Scheduler, Cause::TimeLimit),
    own("segv", Cause::SegmentationFault),
    own("stack", Cause::SegmentationFault),
    own("illegal", Cause::IllegalInstruction),
    own("fpe", Cause::ArithmeticError),
    own("abort", Cause::Abort),
    own("oom", Cause::OutOfMemory),
    own("oom-burst", Cause::OutOfMemory),
    own("alloc", Cause::AllocationFailed),
    own("shm", Cause::SharedMemoryExhausted),
    own("shm-mpi", Cause::SharedMemoryExhausted),
    own("truncate", Cause::MpiError),
    own("mpi-abort", Cause::MpiAbort),
    own("no-finalize", Cause::MissingFinalize),
    own("exit3", Cause::ApplicationError),
    fault("h_vmem", "oom", Blow::Own, Cause::AllocationFailed),
    fault("h_vmem-burst", "oom-burst", Blow::Own, Cause::AllocationFailed),
    fault("no-program", "", Blow::Unstartable("/srv/bin/absent"), Cause::LaunchFailure),
    fault("no-library", "", Blow::Unstartable("/srv/bin/needs-library"), Cause::LaunchFailure),
    fault("kill9", "hang", Blow::Kill9, Cause::Killed),
    fault("cancel", "hang", Blow::Cancel, Cause::Cancelled),
    fault("polled-memory", "hoard", Blow::Scheduler, Cause::OutOfMemory),
    fault("preempt", "hang", Blow::Scheduler, Cause::Preempted),
    fault("node-lost", "hang", Blow::Scheduler, Cause::NodeFailure),
    fault("node-lost-silent", "hang", Blow::Scheduler, Cause::NodeFailure),
    stall("stall-deadlock"),
    stall("stall-mismatch"),
    stall("stall-fifo"),
    stall("stall-stop"),
    stall("stall-serial"),
];

static HEALTHY: Fault = own("ok", Cause::None);
const HEALTHY_JOBS: usize = 50;

/// The part that CI runs: each scheduler and launcher, and the faults that the cluster tests lack.
const QUICK: [&str; 23] = [
    "slurm/ompi4/abort",
    "slurm/ompi4/cancel",
    "slurm/ompi4/no-finalize",
    "slurm/ompi5/oom-burst",
    "slurm/ompi5/stack",
    "slurm/srun-pmi2/mpi-abort",
    "slurm/hydra/kill9",
    "slurm/srun-pmix/truncate",
    "slurm/srun-pmix/no-library",
    "slurm/srun-pmix/preempt",
    "slurm/srun-pmi2/fpe",
    "slurm/srun-pmix/stall-mismatch",
    "sge/ompi4/h_vmem",
    "sge/ompi4/cancel",
    "sge/hydra/segv",
    "lsf/ompi4/oom",
    "lsf/ompi4/time-limit",
    "lsf/hydra/cancel",
    "pbs/ompi4/exit3",
    "slurm/ompi5/ok-1",
    "sge/ompi4/ok-5",
    "lsf/hydra/ok-10",
    "pbs/ompi4/ok-11",
];

/// One job of the matrix.
pub struct Scenario {
    pub name: String,
    pub batch: Batch,
    pub launcher: Launcher,
    pub fault: &'static Fault,
    pub stage: Stage,
    rank: u32,
}

/// Every scenario. A seed gives a scenario the same guilty rank whichever others run.
pub fn all(seed: u64) -> Vec<Scenario> {
    let is_srun = |launcher| matches!(launcher, Launcher::SrunPmix | Launcher::SrunPmi2);
    let pairs: Vec<_> = Batch::ALL
        .into_iter()
        .flat_map(|batch| Launcher::ALL.map(|launcher| (batch, launcher)))
        .filter(|&(batch, launcher)| batch == Batch::Slurm || !is_srun(launcher))
        .collect();
    let failing = FAULTS.iter().flat_map(|fault| pairs.iter().map(move |pair| (pair, fault, String::new())));
    let healthy =
        pairs.iter().cycle().zip(0..HEALTHY_JOBS).map(|(pair, n)| (pair, &HEALTHY, format!("-{n}")));
    let mut random = fastrand::Rng::with_seed(seed);
    failing
        .chain(healthy)
        .filter_map(|(&(batch, launcher), fault, number)| {
            let name = format!("{}/{}/{}{number}", batch.name(), launcher.name(), fault.name);
            let stage = stage(batch, launcher, fault)?;
            Some(Scenario { name, batch, launcher, fault, stage, rank: random.u32(0..6) })
        })
        .collect()
}

/// `None` where the fault does not exist under this scheduler or launcher.
fn stage(batch: Batch, launcher: Launcher, fault: &Fault) -> Option<Stage> {
    let shm = |size| Stage::Alone { shm: Some(size), memory: None };
    Some(match (fault.name, batch, launcher) {
        _ if fault.blow == Blow::Stall => Stage::Alone { shm: None, memory: None },
        ("shm", ..) => shm("48M"),
        // Just over one segment, so that the library's check at start-up passes.
        ("shm-mpi", _, Launcher::SrunPmix) if !Launcher::OpenMpi4.is_installed() => shm("18M"),
        ("shm-mpi", _, Launcher::OpenMpi4 | Launcher::SrunPmix) => shm("4480K"),
        ("shm-mpi", _, Launcher::OpenMpi5) => shm("18M"),
        ("oom" | "oom-burst", Batch::Sge, _) => Stage::Alone { shm: None, memory: Some("512M") },
        ("h_vmem" | "h_vmem-burst", Batch::Sge, _) => Stage::Shared,
        ("polled-memory", Batch::Slurm, _) => Stage::PolledMemory,
        ("preempt", Batch::Slurm | Batch::Lsf, _) => Stage::Preemption,
        ("shm-mpi" | "h_vmem" | "h_vmem-burst" | "preempt", ..) | ("polled-memory", Batch::Sge, _) => {
            return None;
        }
        ("node-lost", ..) => Stage::LostNode { silent: false },
        ("node-lost-silent", ..) => Stage::LostNode { silent: true },
        _ => Stage::Shared,
    })
}

impl Scenario {
    pub fn is_quick(&self) -> bool {
        QUICK.contains(&self.name.as_str())
    }

    /// The scheduler or launcher that this machine lacks for it.
    pub fn missing_tool(&self) -> Option<&'static str> {
        let batch = (!self.batch.is_installed()).then_some(self.batch.name());
        batch.or((!self.launcher.is_installed()).then_some(self.launcher.name()))
    }

    pub fn submission(&self) -> Submission {
        let script = match self.fault.blow {
            Blow::Unstartable(program) => format!("firstfault {} {program}", self.launcher.command()),
            Blow::Stall => {
                self.launcher.fault(self.fault.mode, self.rank).replacen(' ', " --hang-after 3s ", 1)
            }
            _ => self.launcher.fault(self.fault.mode, self.rank),
        };
        let job = Submission::new(self.batch, script);
        match (self.fault.name, self.batch) {
            ("time-limit", Batch::Slurm) => Submission { wall_seconds: 60, ..job },
            ("time-limit", _) => Submission { wall_seconds: 25, ..job },
            // Grid Engine lets a job that has lost a node run into its limit.
            ("node-lost" | "node-lost-silent", Batch::Sge) => Submission { wall_seconds: 70, ..job },
            ("h_vmem" | "h_vmem-burst", _) => job.options("-l h_vmem=450M"),
            ("polled-memory", _) => Submission { polled_memory: true, ..job },
            ("preempt", Batch::Slurm) => job.options("-p scavenger"),
            // The receiver's buffers must fit.
            ("shm-mpi", _) => Submission { memory_mib: 256, ..job },
            _ => job,
        }
    }
}
