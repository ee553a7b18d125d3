//! One thing that may have been the first fault, whoever saw it.

use firstfault_record::{
    Cause, Crash, Detail, Filesystem, Finding, Frame, MachineEvent, Observer, OomKill, Origin, Peer, Rank,
    SchedulerEnd, Sent, Voice,
};

use crate::facts::{Moment, Watched, cpu};
use crate::hang::Hang;
use crate::ranks::RankSet;
use crate::thresholds::{LEAK_MS, LOADING_BYTES_PER_SECOND};

/// The order of precedence: how good a candidate for the first fault a hypothesis is, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// No other rank's death can cause it: a watched crash or outsider's signal, an OOM kill, failed hardware.
    Struck,
    /// A node is gone, and the scheduler or the launcher says so.
    NodeLost,
    /// A process said why it was giving up, or the output reports its crash.
    Fault,
    /// A rank returned 0 while its neighbours were still inside MPI.
    LeftEarly,
    /// A process ended before the teardown began, and gave no reason.
    Exit,
    /// A node's heartbeats stopped, as they also do when only its agent dies.
    NodeSilent,
    /// SIGKILL, from nobody knows whom.
    Killed,
    /// One of a few ranks returned 0, or was still handling a fault, when the rest were stopped.
    Vanished,
    /// One node alone has not reported, though it was alive a moment ago.
    NodeOverdue,
    /// A rank met an error or lost a worker, and then waited instead of ending.
    Stalled,
    /// Ranks stopped making progress, and none had died.
    Hang,
    /// The job was ended from outside.
    Stopped,
    /// The output shows a cancel, which is also how some limits and failures are carried out.
    Cancelled,
    /// The script or the launcher itself crashed.
    ScriptCrash,
    /// A message that the scheduler's stop, or what was watched, accounts for.
    Overtaken,
    /// The network failed, or a peer died.
    Network,
    /// An ending that can as well be a victim's.
    Doubtful,
    /// The record of the job script's exit status.
    Account,
    /// A peer died.
    PeerGone,
    /// No rank failed by itself, so the launcher's or the script's own conduct is all there is.
    LastResort,
    /// It shows that something failed, and that this was not it.
    Teardown,
    /// Ranks were stopped, and nothing shows why.
    Unexplained,
    /// A rank only noticed another's death. It is never the verdict.
    Following,
}

/// What part a hypothesis can play.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It can begin a failure.
    Primary,
    /// It can begin one, but more often follows one.
    Secondary,
    Teardown,
}

impl Tier {
    pub fn role(self) -> Role {
        match self {
            _ if self <= Self::ScriptCrash => Role::Primary,
            _ if self < Self::Teardown => Role::Secondary,
            _ => Role::Teardown,
        }
    }
}

/// How the cause is known, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The kernel, the scheduler or the dying process stated it in its own format.
    Stated,
    /// It follows from what was stated or seen.
    Inferred,
    /// It fits what was seen, and so would other causes.
    Circumstantial,
}

#[derive(Clone)]
pub struct Hypothesis<'a> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub tier: Tier,
    pub basis: Basis,
    pub origin: Origin,
    /// The watched process that it is known to be about.
    pub process: Option<Watched<'a>>,
    pub moment: Option<Moment<'a>>,
    /// How long before `moment` it may really have happened.
    pub slack_us: i64,
    pub event: Event<'a>,
    /// The lines of output that it cites.
    pub lines: Vec<&'a Finding>,
    /// The line that names the cause.
    pub words: Option<&'a Finding>,
    /// The program's own account, where `words` only say that it ended.
    pub reason: Option<&'a Finding>,
    pub stack: Vec<Frame>,
    pub notes: Vec<Note<'a>>,
}

/// What a hypothesis rests on.
#[derive(Clone)]
pub enum Event<'a> {
    /// The end of a watched process, with the captured fault or the outsider's signal that it died of.
    End {
        crash: Option<&'a Crash>,
        sender: Option<&'a Sent>,
    },
    OomKill {
        observer: &'a Observer,
        kill: &'a OomKill,
    },
    Stop(Stop<'a>),
    LostNode {
        hosts: Vec<&'a str>,
        gone: Vec<&'a Peer>,
        stop: Option<(Cause, Stop<'a>)>,
    },
    /// The launcher stopped every rank unasked, and returned this code.
    UnheardAbort {
        code: i32,
    },
    Hang(Box<Hang>),
    Printed(Printed<'a>),
    Nothing,
}

/// How a job was ended from outside.
#[derive(Clone, Default)]
pub struct Stop<'a> {
    pub signal: Option<Signal<'a>>,
    pub statement: Option<(&'a Observer, &'a SchedulerEnd)>,
    /// A memory limit that the job was over, and that the kernel was not enforcing.
    pub exceeded_bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Signal<'a> {
    pub observer: &'a Observer,
    /// The receiver's name. `None` for the ranks.
    pub target: Option<&'a str>,
    pub sent: &'a Sent,
    pub moment: Moment<'a>,
}

/// A failure that the output shows.
#[derive(Clone)]
pub struct Printed<'a> {
    pub finding: &'a Finding,
    pub voice: Voice,
    /// False if it names no process, so that its origin is only the one that the launcher blames.
    pub signed: bool,
    /// The output proves by itself that the launch failed.
    pub proves_failure: bool,
    /// How many processes failed alike, whether that is a lower bound, and which they are.
    pub count: u64,
    pub at_least: bool,
    pub ranks: RankSet,
    pub candidates: Vec<Origin>,
}

/// Further evidence, found on a closer look.
#[derive(Clone)]
pub enum Note<'a> {
    Memory(Memory<'a>),
    /// The filesystem behind a bus error. If it was not measured full, the rank had just touched all that was free.
    Filled {
        filesystem: &'a Filesystem,
        measured: bool,
    },
    HadRoom {
        filesystem: &'a Filesystem,
        used_bytes: u64,
    },
    Cpu(cpu::Comparison<'a>),
    /// The C library wrote to a null pointer, under this limit of the address space.
    RefusedWrite(u64),
    /// A line of the kernel's log that is the cause.
    Hardware(&'a MachineEvent),
    /// One about that time that may concern another job.
    NearbyHardware(&'a MachineEvent),
    /// A fault that the process caught, and worked on after.
    SurvivedFault(&'a Crash),
    SurvivedSignal(&'a Sent),
    /// The launcher lost the message of an `MPI_Abort` or of a fatal MPI error.
    LostMessage,
    /// The ranks that wait in `MPI_Finalize`, while the rest wait for them.
    InFinalize(Vec<Watched<'a>>),
    /// The Python stack that was printed with a native crash.
    PythonFrames(&'a [Frame]),
}

/// Who used the memory that ran out.
#[derive(Clone)]
pub enum Memory<'a> {
    OtherJobs { own_bytes: u64, others_bytes: u64 },
    Tmpfs { own_bytes: u64, shared_bytes: u64 },
    Ranks(RankMemory<'a>),
}

/// The largest rank on the node that ran out, against the rest.
#[derive(Clone)]
pub struct RankMemory<'a> {
    pub largest: &'a Rank,
    pub bytes: u64,
    /// Its size over the median rank's, if it stands out.
    pub ratio: Option<f64>,
    /// It was still growing when it was last sampled.
    pub growth: Option<Growth>,
    /// The ranks on this node, where there are others to compare with and none stands out.
    pub here: Option<u64>,
    /// The ranks on the other nodes, if this one has more.
    pub usual: Option<u64>,
    /// What the node's ranks need at least, if that is well over the limit.
    pub needed_bytes: Option<u64>,
}

impl RankMemory<'_> {
    /// Whether it grew for too long, and too slowly, to have been loading its data.
    pub fn may_leak(&self) -> bool {
        self.growth.is_some_and(|growth| {
            growth.span_ms >= LEAK_MS && growth.bytes_per_second < LOADING_BYTES_PER_SECOND
        })
    }
}

#[derive(Clone, Copy)]
pub struct Growth {
    pub bytes_per_second: u64,
    pub span_ms: u64,
}

impl<'a> Hypothesis<'a> {
    pub fn new(cause: Cause, tier: Tier, basis: Basis, event: Event<'a>) -> Self {
        Self {
            cause,
            detail: None,
            tier,
            basis,
            origin: Origin::default(),
            process: None,
            moment: None,
            slack_us: 0,
            event,
            lines: Vec::new(),
            words: None,
            reason: None,
            stack: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn printed(&self) -> Option<&Printed<'a>> {
        if let Event::Printed(printed) = &self.event { Some(printed) } else { None }
    }

    /// Whether the output alone gives it.
    pub fn is_from_output(&self) -> bool {
        self.printed().is_some() && self.tier != Tier::Stalled
    }

    /// The captured fault that its process died of.
    pub fn crash(&self) -> Option<&'a Crash> {
        if let Event::End { crash, .. } = self.event { crash } else { None }
    }

    pub fn is_stop(&self) -> bool {
        matches!(self.event, Event::Stop(_)) && self.tier == Tier::Stopped
    }

    /// Whether it is a watched process's end or OOM kill, which the clocks can put in order.
    pub fn is_timed(&self) -> bool {
        matches!(self.event, Event::End { .. } | Event::OomKill { .. }) && self.tier <= Tier::Vanished
    }

    pub fn is_about(&self, process: &Watched) -> bool {
        self.process.is_some_and(|own| own.is(process))
    }

    pub fn cites(&self, finding: &Finding) -> bool {
        self.lines.iter().any(|line| std::ptr::eq(*line, finding))
    }

    /// Adds a line of output, unless one that is cited holds the same words.
    pub fn cite(&mut self, finding: &'a Finding) {
        if !self.lines.iter().any(|line| line.text.contains(&finding.text)) {
            self.lines.retain(|line| !finding.text.contains(&line.text));
            self.lines.push(finding);
            self.lines.sort_by_key(|line| (line.stream, line.offset));
        }
    }

    /// Takes a more specific cause, which is then no surer than the step that led to it.
    pub fn narrow(&mut self, cause: Cause, basis: Basis) {
        (self.cause, self.basis) = (cause, self.basis.max(basis));
    }

    /// Whether this came before `other` by more than `margin_us`, whatever the clocks' errors.
    pub fn surely_before(&self, other: &Self, margin_us: i64) -> bool {
        self.moment.zip(other.moment).is_some_and(|(own, other)| own.surely_before(&other, margin_us))
    }

    pub fn rank_memory(&self) -> Option<&RankMemory<'a>> {
        self.notes.iter().find_map(|note| match note {
            Note::Memory(Memory::Ranks(ranks)) => Some(ranks),
            _ => None,
        })
    }

    pub fn cpu(&self) -> Option<&cpu::Comparison<'a>> {
        self.notes.iter().find_map(|note| if let Note::Cpu(cpu) = note { Some(cpu) } else { None })
    }
}

/// Whether a cause says how a process ended and not why.
pub fn is_vague(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::Abort | Cause::MpiAbort | Cause::MissingFinalize | Cause::ApplicationError | Cause::Unknown
    )
}
