//! How much each of a log's failures proves: causality comes before the order of printing.

use firstfault_record::{Cause, Confidence, Finding, Speaker, Voice, Weight, Wording};

use super::claim::Claim;
use crate::facts::log::{Log, Run, precedes, same_process};
use crate::hypotheses::hypothesis::{Tier, is_vague};
use crate::signals::{self, SIGKILL};

/// The log's claims, strongest first, and whether they prove by themselves that the launch failed.
pub fn claims(log: &Log) -> (Vec<(Tier, Claim<'_>)>, bool) {
    let shows_failure =
        |finding: &&Finding| matches!(finding.weight, Weight::Fatal | Weight::Error | Weight::Teardown);
    let all: Vec<Claim> =
        log.findings.iter().filter(shows_failure).map(|finding| Claim::new(log, finding)).collect();
    let ranker = Ranker {
        log,
        all: &all,
        stop: all.iter().find(|claim| is_stop(claim)).map(|claim| claim.finding),
        first_death: all.iter().find(|claim| claim.weight == Weight::Fatal).map(|claim| claim.finding),
    };
    let mut ranked: Vec<(Tier, Claim)> =
        all.iter().map(|claim| (ranker.tier(claim), claim.clone())).collect();
    ranked.sort_by_key(|(tier, claim)| {
        let weak = match tier {
            Tier::Struck => claim.finding.confidence < Confidence::Confirmed,
            Tier::Stopped | Tier::Account => claim.finding.confidence == Confidence::Possible,
            Tier::Doubtful => claim.cause == Cause::Killed,
            Tier::Teardown => claim.cause == Cause::Unknown || claim.cause == Cause::Killed,
            _ => false,
        };
        let asked_to_stop = matches!(tier, Tier::Doubtful) && weak && claim.finding.signal != Some(SIGKILL);
        (*tier, weak, asked_to_stop, *tier == Tier::Teardown && claim.cause == Cause::Unknown)
    });
    (ranked, all.iter().any(|claim| ranker.proves_failure(claim)))
}

/// A scheduler's decision to end the job, as opposed to its record of how the job ended.
fn is_stop(claim: &Claim) -> bool {
    let finding = claim.finding;
    claim.voice == Voice::Scheduler
        && claim.weight == Weight::Fatal
        && finding.signal.is_none()
        && finding.exit_code.is_none()
}

/// What claims are judged against.
struct Ranker<'a> {
    log: &'a Log,
    all: &'a [Claim<'a>],
    stop: Option<&'a Finding>,
    first_death: Option<&'a Finding>,
}

impl Ranker<'_> {
    /// After exit 0, and while the launch still runs, only a launcher's or a crash handler's report of
    /// a death is a failure. After any other exit, the exit itself is one.
    fn proves_failure(&self, claim: &Claim) -> bool {
        let (finding, fatal) = (claim.finding, claim.weight == Weight::Fatal);
        let successes = || self.log.findings.iter().filter(|finding| finding.weight == Weight::Success);
        let succeeded = || successes().any(|success| success.voice == Voice::Scheduler);
        let recovered = || successes().any(|success| precedes(finding, success));
        let crashed = claim.voice == Voice::Process
            && finding.pid.is_some()
            && finding.signal.is_some_and(signals::is_crash);
        match self.log.run {
            Run::Failed => true,
            // Hydra alone exits 0 after some crashes.
            Run::Succeeded => fatal && (crashed || finding.speaker == Speaker::Hydra),
            // A script may run commands that it expects to fail, or list other jobs.
            Run::Running => {
                fatal
                    && !matches!(finding.speaker, Speaker::Shell | Speaker::Accounting)
                    && (crashed || finding.rank.is_some() || claim.voice != Voice::Process)
            }
            Run::Unknown if succeeded() => fatal,
            Run::Unknown if claim.weight == Weight::Error && recovered() => false,
            Run::Unknown => {
                // Some programs print a backtrace with a warning, and carry on.
                let bare_backtrace = claim.weight == Weight::Teardown
                    && claim.voice == Voice::Process
                    && claim.cause == Cause::Unknown;
                (claim.weight != Weight::Error && !bare_backtrace) || self.log.is_at_end(finding)
            }
        }
    }

    fn tier(&self, claim: &Claim) -> Tier {
        let finding = claim.finding;
        let struck = matches!(claim.cause, Cause::OutOfMemory | Cause::HardwareError);
        match claim.voice {
            _ if claim.weight == Weight::Teardown => Tier::Teardown,
            Voice::Scheduler if struck => Tier::Struck,
            Voice::Scheduler if !is_stop(claim) => Tier::Account,
            Voice::Scheduler if claim.cause == Cause::Cancelled => Tier::Cancelled,
            Voice::Scheduler => Tier::Stopped,
            // The kernel's log covers every job of the node, so it yields to a crash in this one.
            Voice::Kernel if struck && !self.crashed_elsewhere(finding) => Tier::Struck,
            Voice::Kernel if struck => Tier::Overtaken,
            Voice::Kernel if claim.cause == Cause::GpuError && self.is_of_another_job(finding) => {
                Tier::Doubtful
            }
            _ if self.stop.is_some_and(|stop| precedes(stop, finding)) || self.is_victim(claim) => {
                Tier::Teardown
            }
            Voice::Peer if claim.cause == Cause::Unknown => Tier::PeerGone,
            Voice::Peer => Tier::Network,
            Voice::Launcher => self.of_launcher(claim),
            _ => self.of_process(claim),
        }
    }

    fn crashed_elsewhere(&self, kill: &Finding) -> bool {
        self.all.iter().map(|claim| claim.finding).any(|other| {
            other.stream != kill.stream
                && other.voice != Voice::Kernel
                && other.signal.is_some_and(signals::is_crash)
                && other.weight == Weight::Fatal
        })
    }

    /// Whether the kernel's line about a GPU names a process other than those that failed here, or
    /// this job died of something that no GPU causes.
    fn is_of_another_job(&self, xid: &Finding) -> bool {
        let mut failed = self.all.iter().filter(|claim| claim.voice != Voice::Kernel);
        let pids: Vec<u32> = failed.clone().filter_map(|claim| claim.finding.pid).collect();
        match xid.pid {
            Some(pid) if pids.contains(&pid) => false,
            Some(_) if !pids.is_empty() => true,
            _ => {
                !failed.clone().any(|claim| claim.cause == Cause::GpuError)
                    && failed.any(|claim| {
                        is_crash(claim) || (claim.voice == Voice::Process && claim.finding.says.is_some())
                    })
            }
        }
    }

    /// Whether a process had just lost a peer, or gives no reason for its end and had been told to stop.
    fn is_victim(&self, claim: &Claim) -> bool {
        let finding = claim.finding;
        let bare = finding.voice == Voice::Launcher
            || finding.says.is_none()
            || finding.confidence == Confidence::Possible;
        if !(is_vague(&claim.cause) || claim.cause == Cause::MpiError) || claim.voice == Voice::Peer {
            return false;
        } else if !bare {
            return self.all.iter().any(|other| {
                other.voice == Voice::Peer
                    && same_process(finding, other.finding) == Some(true)
                    && precedes(other.finding, finding)
                    && self.log.leads_to(other.finding, finding)
            });
        }
        // A process that complained before any peer was lost has a reason of its own.
        let complaint = self.log.findings.iter().find(|line| {
            line.wording == Wording::LastLine
                && line.confidence > Confidence::Possible
                && self.log.leads_to(line, finding)
        });
        self.all.iter().any(|other| {
            let follows_complaint = complaint.is_some_and(|line| precedes(line, other.finding));
            let lost_peer = other.voice == Voice::Peer;
            let was_stopped = other.weight == Weight::Teardown
                && other.voice == Voice::Process
                && other.finding.signal.is_some();
            match same_process(finding, other.finding) {
                Some(true) => lost_peer || (was_stopped && precedes(other.finding, finding)),
                Some(false) => {
                    lost_peer && claim.cause == Cause::MpiAbort && finding.confidence == Confidence::Possible
                }
                None => {
                    lost_peer
                        && !follows_complaint
                        && claim.cause != Cause::MpiAbort
                        && self.log.leads_to(other.finding, finding)
                }
            }
        })
    }

    fn of_process(&self, claim: &Claim) -> Tier {
        let finding = claim.finding;
        let unsure = claim.reason.unwrap_or(finding).confidence == Confidence::Possible;
        let outlived = claim.weight == Weight::Error
            && match self.first_death {
                Some(death) => !precedes(death, finding) && !self.log.leads_to(finding, death),
                None => !self.log.is_at_end(finding),
            };
        // An error with no reason, next to a launcher's report of another rank's crash, follows from that.
        let another_crashed = || {
            self.all.iter().any(|other| {
                other.voice == Voice::Launcher
                    && is_crash(other)
                    && same_process(finding, other.finding) != Some(true)
            })
        };
        if claim.cause == Cause::Cancelled
            || outlived
            || (unsure && claim.weight == Weight::Error && self.stop.is_some())
        {
            self.ending(false)
        } else if unsure && (is_vague(&claim.cause) || claim.cause == Cause::MpiError) && another_crashed() {
            Tier::Doubtful
        } else {
            Tier::Fault
        }
    }

    fn of_launcher(&self, claim: &Claim) -> Tier {
        let finding = claim.finding;
        let unsure = finding.confidence == Confidence::Possible;
        let tearing_down = || {
            self.all.iter().any(|other| {
                other.voice == Voice::Scheduler
                    && other.weight == Weight::Teardown
                    && precedes(other.finding, finding)
            })
        };
        match claim.cause {
            Cause::Killed if tearing_down() => Tier::Teardown,
            Cause::Killed if unsure || finding.signal != Some(SIGKILL) => Tier::Doubtful,
            Cause::Killed | Cause::NodeFailure | Cause::Cancelled => self.ending(false),
            _ if is_vague(&claim.cause) && unsure => Tier::Doubtful,
            _ if is_vague(&claim.cause)
                || (claim.cause == Cause::LaunchFailure && finding.exit_code.is_some()) =>
            {
                // Ranks can report the scheduler's signal, and exit, before its banner is written.
                let signalled = self.all.iter().any(|other| {
                    other.weight == Weight::Teardown
                        && other.finding.signal.is_some()
                        && other.voice == Voice::Process
                        && precedes(other.finding, finding)
                });
                self.ending(!signalled && self.stop.is_some_and(|stop| precedes(finding, stop)))
            }
            _ => Tier::Fault,
        }
    }

    /// A scheduler's stop kills ranks and daemons, so an ending needs to be known to have come first.
    fn ending(&self, before_stop: bool) -> Tier {
        if self.stop.is_none() || before_stop { Tier::Exit } else { Tier::Overtaken }
    }
}

fn is_crash(claim: &Claim) -> bool {
    claim.finding.signal.is_some_and(signals::is_crash) && claim.cause != Cause::Abort
}
