//! A finding that shows a failure, together with the finding that gives its reason.
//!
//! Many messages say only that something ended: an exit code, `MPI_Abort`, "Other MPI error". Their
//! reason is a more specific message inside them, or shortly before them.

use firstfault_record::{Cause, Confidence, Finding, Frame, Voice, Weight};

use crate::facts::log::{Log, end, holds, precedes, same_process};
use crate::hypotheses::hypothesis::is_vague;
use crate::thresholds::JUST_AFTER_BYTES;

#[derive(Clone)]
pub struct Claim<'a> {
    pub finding: &'a Finding,
    pub reason: Option<&'a Finding>,
    /// The reason's, where that is more specific than the finding's.
    pub cause: Cause,
    pub voice: Voice,
    pub weight: Weight,
}

/// Causes that can be the reason for a vaguer one. An earlier one also explains a later one: a full
/// `/dev/shm` is reported as a full disk and as no memory.
const REASONS: [Cause; 12] = [
    Cause::HardwareError,
    Cause::SharedMemoryExhausted,
    Cause::GpuError,
    Cause::StorageError,
    Cause::ResourceLimit,
    Cause::IllegalInstruction,
    Cause::AllocationFailed,
    Cause::LaunchFailure,
    Cause::MpiError,
    Cause::NetworkError,
    Cause::NodeFailure,
    Cause::Cancelled,
];

pub fn specificity(finding: &Finding) -> Option<usize> {
    REASONS.iter().position(|cause| *cause == finding.cause)
}

impl<'a> Claim<'a> {
    /// The finding, explained by what lies within its own text.
    pub fn new(log: &'a Log, finding: &'a Finding) -> Self {
        let (cause, voice, weight) = (finding.cause.clone(), finding.voice.clone(), finding.weight.clone());
        let mut claim = Self { finding, reason: None, cause, voice, weight };
        // A message's length is a guess, so it can take in what others printed next.
        let is_signed = |line: &Finding| line.rank.is_some() || line.pid.is_some() || line.host.is_some();
        let is_anothers = |inner: &Finding| {
            let follows_the_end = || {
                let mut ends =
                    log.findings.iter().filter(|end| matches!(end.voice, Voice::Scheduler | Voice::Launcher));
                ends.any(|end| end.line > finding.line && precedes(finding, end) && precedes(end, inner))
            };
            let is_later =
                inner.voice == Voice::Peer && finding.reason.is_some() && inner.line > finding.line;
            same_process(finding, inner) == Some(false)
                || (is_later && ((is_signed(inner) && !is_signed(finding)) || follows_the_end()))
        };
        let inside = || log.findings.iter().filter(|inner| holds(finding, inner) && !is_anothers(inner));
        let open = is_vague(&finding.cause) || finding.confidence == Confidence::Possible;
        let reason = inside()
            .filter(|inner| inner.voice == Voice::Process)
            .filter(|inner| !matches!(inner.weight, Weight::Teardown | Weight::Context))
            .filter(|inner| {
                inner.confidence > Confidence::Possible
                    || is_vague(&finding.cause)
                    || inner.cause == Cause::AllocationFailed
            })
            .filter(|inner| {
                open || (finding.voice == Voice::Process
                    && inner.weight == Weight::Error
                    && inner.cause == Cause::LaunchFailure
                    && finding.cause == Cause::MpiError)
            })
            .filter(|inner| specificity(inner).is_some())
            .min_by_key(|inner| (specificity(inner), inner.confidence == Confidence::Possible));
        let peer = inside()
            .filter(|inner| inner.voice == Voice::Peer)
            .min_by_key(|inner| inner.cause == Cause::Unknown);
        match (reason, peer) {
            _ if finding.weight == Weight::Teardown => {}
            (Some(reason), _) if reason.cause != Cause::MpiError || peer.is_none() => claim.explain(reason),
            (_, Some(peer)) if open && finding.cause != Cause::LaunchFailure => {
                claim.explain(peer);
                claim.voice = Voice::Peer;
            }
            // A script's traceback that only passes on the end of a program that it ran.
            _ if finding.weight == Weight::Error
                && inside().any(|inner| inner.voice == Voice::Launcher)
                && open =>
            {
                claim.weight = Weight::Teardown;
            }
            _ => {}
        }
        claim
    }

    fn explain(&mut self, reason: &'a Finding) {
        (self.reason, self.cause) = (Some(reason), reason.cause.clone());
    }

    /// Looks for the reason around the finding too, which is worth doing only for a first fault.
    pub fn with_reason_nearby(mut self, log: &'a Log) -> Self {
        let finding = self.finding;
        let candidates = log.findings.iter().filter(|other| {
            let printed_late = finding.voice != Voice::Process && log.leads_to(finding, other);
            let just_after = other.stream == finding.stream
                && (finding.offset..end(finding) + JUST_AFTER_BYTES).contains(&other.offset);
            let near = log.leads_to(other, finding) || just_after || printed_late;
            // A scheduler's account of the job can stand anywhere, so the output's last words count.
            let last = finding.voice == Voice::Scheduler && log.is_at_end(other);
            (near || last) && !std::ptr::eq(*other, finding) && self.can_follow_from(other)
        });
        let (own_words, reasons): (Vec<&Finding>, Vec<&Finding>) =
            candidates.partition(|other| other.cause == Cause::ApplicationError);
        // A warning that the program outlived does not explain an error that it printed later.
        let outlived = |reason: &Finding| {
            reason.weight == Weight::Clue
                && is_vague(&self.cause)
                && own_words.iter().any(|words| {
                    words.stream == reason.stream && words.line > reason.line && words.offset < finding.offset
                })
        };
        let reason = reasons.into_iter().filter(|reason| !outlived(reason));
        match reason.min_by_key(|reason| {
            (reason.voice == Voice::Peer, specificity(reason), reason.confidence == Confidence::Possible)
        }) {
            Some(reason) => self.explain(reason),
            None if self.reason.is_none() => {
                self.reason = own_words.iter().rfind(|words| log.leads_to(words, finding)).copied();
                if self.reason.is_some() && matches!(self.cause, Cause::MissingFinalize | Cause::Unknown) {
                    self.cause = Cause::ApplicationError;
                }
            }
            None => {}
        }
        if self.cause == Cause::BusError && finding.stack.iter().take(4).any(touches_shared_memory) {
            self.cause = Cause::SharedMemoryExhausted;
        }
        self
    }

    fn can_follow_from(&self, other: &Finding) -> bool {
        let stated = self.reason.unwrap_or(self.finding);
        let unsure = stated.confidence == Confidence::Possible;
        if !matches!(other.weight, Weight::Clue | Weight::Error | Weight::Fatal) {
            return false;
        }
        let from_peer = other.voice == Voice::Peer;
        let sharper = !from_peer
            && specificity(other).is_some_and(|place| Some(place) <= specificity(stated))
            && other.confidence > stated.confidence;
        match &self.cause {
            Cause::BusError => other.cause == Cause::SharedMemoryExhausted,
            Cause::Killed => other.cause == Cause::OutOfMemory,
            Cause::GpuError if other.cause == Cause::HardwareError => true,
            _ if self.voice == Voice::Peer => {
                let fabric = matches!(other.cause, Cause::NetworkError | Cause::NodeFailure)
                    && (!from_peer || self.cause == Cause::Unknown);
                fabric || (other.cause == Cause::SharedMemoryExhausted && other.weight != Weight::Clue)
            }
            // A message in the process's own words has given its reason.
            cause
                if is_vague(cause) && stated.says.is_some() && !unsure && stated.voice == Voice::Process =>
            {
                false
            }
            cause if is_vague(cause) => match other.cause {
                Cause::LaunchFailure => *cause != Cause::MpiAbort && *cause != Cause::Abort,
                Cause::ApplicationError => other.voice == Voice::Process && other.weight == Weight::Clue,
                Cause::OutOfMemory => *cause == Cause::Unknown,
                _ => specificity(other).is_some() && (!from_peer || *cause == Cause::Unknown),
            },
            Cause::MpiError if unsure => {
                !from_peer && specificity(other).is_some() && (other.cause != Cause::MpiError || sharper)
            }
            Cause::LaunchFailure if stated.says.is_none() => other.cause == Cause::LaunchFailure,
            _ => unsure && sharper,
        }
    }

    /// The finding whose words describe the claim best.
    pub fn words(&self) -> &'a Finding {
        self.reason
            .filter(|reason| {
                reason.cause == self.cause && (reason.says.is_some() || self.finding.cause != self.cause)
            })
            .unwrap_or(self.finding)
    }
}

/// A bus error on first touching a page of a shared-memory segment means that its filesystem is full.
fn touches_shared_memory(frame: &Frame) -> bool {
    const WORDS: [&str; 14] = [
        "vader",
        "btl_sm",
        "common_sm",
        "osc_sm",
        "coll_sm",
        "mpool_sm",
        "free_list_grow",
        "shm",
        "uct_mm_",
        "posix_eager",
        "mpidi_posix",
        "mpid_nem_init",
        "dstore",
        "smr_",
    ];
    let names = [&frame.function, &frame.module].map(|name| {
        name.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_ascii_lowercase()
    });
    names.iter().any(|name| WORDS.iter().any(|word| name.contains(word)))
}
