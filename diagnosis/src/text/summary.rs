//! A claim in one clause.

use firstfault_record::{Cause, Origin, Voice, Weight, hostlist};

use super::claim::Claim;
use super::culprit::Culprit;
use super::standing::Standing;
use crate::{report, signals, units};

pub fn summary(standing: Standing, claim: &Claim, culprit: &Culprit) -> String {
    let origin = &culprit.origin;
    let spokesman = claim.spokesman();
    // A clue that is only ever a peer's says what to call it in a count, not a whole clause.
    let says =
        spokesman.says.clone().filter(|_| spokesman.cause == claim.cause && claim.cause != Cause::Unknown);
    let says = says.filter(|_| spokesman.voice != Voice::Peer || spokesman.weight != Weight::Clue);
    let clause = says.unwrap_or_else(|| by_cause(standing, &claim.cause, origin));
    let who = match (culprit.count, origin.rank.is_some() || origin.pid.is_some()) {
        (0 | 1, _) => report::process(origin),
        (count, true) => format!("{} and {}", report::process(origin), units::count(count - 1, "other")),
        (count, false) => report::process(origin).replacen(
            "a process",
            &units::count(count, if culprit.ranks.is_empty() { "process" } else { "rank" }),
            1,
        ),
    };
    let clause = if culprit.count > 1 {
        clause
            .replace("{who} was", "{who} were")
            .replace("{who} needs", "{who} need")
            .replace("{who} has", "{who} have")
    } else {
        clause
    };
    clause
        .replace("{host}", origin.host.as_deref().map_or("a node", hostlist::short_name))
        .replace("{who}", &who)
}

fn by_cause(standing: Standing, cause: &Cause, origin: &Origin) -> String {
    let within =
        origin.function.as_ref().map(|name| format!(" in {}", report::short_name(name))).unwrap_or_default();
    let signal = origin.signal.map_or_else(|| "a signal".to_owned(), signals::name);
    let code = |words: &str| origin.exit_code.map(|code| format!("{words} {code}"));
    let is_job = matches!(standing, Standing::Account | Standing::Teardown);
    let who = if is_job && origin.rank.is_none() { "the job" } else { "{who}" };
    match cause {
        Cause::OutOfMemory => "{who} was killed by the kernel: out of memory".into(),
        Cause::AllocationFailed => format!("{who} was refused memory{within}"),
        Cause::SharedMemoryExhausted if origin.signal == Some(signals::SIGBUS) => {
            format!("{who} took a bus error{within}: the filesystem behind shared memory was full")
        }
        Cause::SharedMemoryExhausted => format!("{who} ran out of shared memory"),
        Cause::IllegalInstruction => format!("{who} ran an illegal instruction{within}"),
        Cause::SegmentationFault => format!("{who} crashed with a segmentation fault{within}"),
        Cause::BusError => format!("{who} crashed with a bus error{within}"),
        Cause::ArithmeticError => format!("{who} hit an arithmetic trap{within}"),
        Cause::Abort => format!("{who} aborted{within}"),
        Cause::MpiError => format!("{who} met a fatal MPI error"),
        Cause::MpiAbort => format!("{who} called MPI_Abort{}", code(" with code").unwrap_or_default()),
        Cause::MissingFinalize => format!("{who} left without MPI_Finalize"),
        Cause::ApplicationError => {
            format!("{who} {}", code("exited with code").unwrap_or_else(|| "ended with an error".into()))
        }
        Cause::TimeLimit => "the job reached its time limit".into(),
        Cause::Cancelled if origin.signal.is_some() => format!("{who} was interrupted by {signal}"),
        Cause::Cancelled => "the job was cancelled".into(),
        Cause::Preempted => "the job was preempted".into(),
        Cause::Killed if standing == Standing::Teardown => {
            "the job was told to stop, and the output does not say by whom".into()
        }
        Cause::Killed => format!("{who} was killed by {signal}"),
        Cause::NodeFailure => "{host} failed".into(),
        Cause::NetworkError => format!("{who} met a network error"),
        Cause::LaunchFailure => {
            format!("{who} could not be started{}", code(": exit code").unwrap_or_default())
        }
        Cause::ResourceLimit => format!("{who} reached a resource limit"),
        Cause::StorageError => format!("{who} met a storage error"),
        Cause::GpuError => format!("{who} met a GPU error"),
        Cause::HardwareError => "the hardware of {host} failed".into(),
        Cause::Unknown if standing == Standing::PeerGone => {
            "{who} died or hung without a word: only its peers' errors show".into()
        }
        Cause::Hang => "the ranks stopped making progress".into(),
        Cause::Unknown | Cause::None => "the output shows the job's teardown, but not what began it".into(),
        Cause::Other(word) => format!("{who} failed: {word}"),
    }
}
