//! How well each kernel source has been watched. Only a source that missed nothing rules a cause out.

use firstfault_record::{Coverage, Source, SourceKind};

/// Events that the kernel has dropped since the watch began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub exits: u64,
    pub peaks: u64,
    pub signals: u64,
    pub log: u64,
    pub mappings: u64,
}

/// What changes about the sources while they are open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reception {
    pub losses: Losses,
    /// Taskstats could be had, but is closed for now.
    pub peaks_are_off: bool,
    pub follows_mappings: bool,
}

/// The node's sources, each with the reason why it is missing, if it is.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub no_exits: Option<String>,
    pub no_peaks: Option<String>,
    pub no_signals: Option<String>,
    pub no_log: Option<String>,
    pub reception: Reception,
}

/// Why a working source missed a part of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lapse {
    PickedUpLate,
    TooManyRanks,
    ForkStorm,
    SignalFlood,
}

impl Lapse {
    pub fn explains(self, kind: &SourceKind) -> Option<&'static str> {
        match (self, kind) {
            (Self::PickedUpLate, _) => Some("the agent started after the launch had begun"),
            (Self::TooManyRanks, SourceKind::Exits) => {
                Some("the launch had more ranks on this node than the limit of 4,096")
            }
            (Self::ForkStorm, SourceKind::Peaks) => {
                Some("a rank ended amid a storm of forks, so its peak is that of the last sample")
            }
            (Self::SignalFlood, SourceKind::Signals) => {
                Some("a thread took signals so fast that they were not all watched")
            }
            _ => None,
        }
    }
}

impl Sources {
    /// Without the process connector, processes are found by looking at `/proc`.
    pub fn polls(&self) -> bool {
        self.no_exits.is_some()
    }

    /// How well each source has been watched since the losses stood at `before`.
    pub fn since(&self, before: Losses) -> Vec<Source> {
        let source = |kind, missing: &Option<String>, lost_events: u64| {
            let (coverage, note) = match missing {
                Some(why) if kind == SourceKind::Exits => {
                    (Coverage::Partial, Some(format!("processes were polled ({why})")))
                }
                Some(why) => (Coverage::Missing, Some(why.clone())),
                None if lost_events > 0 => {
                    (Coverage::Partial, Some(format!("the kernel dropped {lost_events} events")))
                }
                None => (Coverage::Full, None),
            };
            Source { kind, coverage, lost_events, note }
        };
        let losses = self.reception.losses;
        vec![
            source(SourceKind::Exits, &self.no_exits, losses.exits - before.exits),
            source(SourceKind::Peaks, &self.no_peaks, losses.peaks - before.peaks),
            source(SourceKind::Signals, &self.no_signals, losses.signals - before.signals),
            source(SourceKind::KernelLog, &self.no_log, losses.log - before.log),
        ]
    }
}
