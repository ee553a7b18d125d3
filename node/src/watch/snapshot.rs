//! Writes down what the watcher has seen of a launch, and how well it could see.

use firstfault_record::{Clock, Coverage, Observer, Source, SourceKind};

use super::feed::Feed;
use super::launch::{Lapse, Launch};
use super::{News, Snapshot, Watcher};
use crate::clock::{MILLISECOND, SECOND};

const BETWEEN_SNAPSHOTS_US: i64 = 400 * MILLISECOND;

impl Watcher {
    pub(super) fn snapshot(&mut self, key: u64, now: i64) -> Option<Snapshot> {
        let kind = self.kind();
        let launch = self.launches.get_mut(&key)?;
        launch.snapshots += 1;
        (launch.changed, launch.next_snapshot_us) = (false, now + BETWEEN_SNAPSHOTS_US);
        let mut observer = launch.observe(now);
        observer.id =
            format!("{kind}:{}:{}.{}.{key}", self.site.host, std::process::id(), self.began_us / SECOND);
        (observer.kind, observer.host, observer.node) =
            (kind, Some(self.site.host.clone()), Some(self.node.clone()));
        let clock = |(base_us, error_us)| Clock { offset_us: self.clock.base_us - base_us, error_us };
        observer.clock = self.collector_clock.map(clock);
        observer.sources = sources(&self.feed, launch, &observer);
        let is_first_host = launch.prefix.is_some() || launch.script().is_some();
        let home = is_first_host.then(|| launch.home.clone());
        Some(Snapshot {
            id: launch.id.clone(),
            uid: launch.uid,
            failed: launch.failed,
            observer,
            attached: launch.prefix.is_some(),
            home,
        })
    }

    pub(super) fn send(&mut self, key: u64, now: i64) {
        if let Some(snapshot) = self.snapshot(key, now) {
            (self.tell)(News::Snapshot(Box::new(snapshot)));
        }
    }
}

fn sources(feed: &Feed, launch: &Launch, observer: &Observer) -> Vec<Source> {
    let mut sources = feed.sources(launch.losses_before);
    let has_cgroup = observer.memory.as_ref().is_some_and(|memory| memory.cgroup.is_some());
    for (kind, had) in
        [(SourceKind::Cgroup, has_cgroup), (SourceKind::SharedMemory, !observer.filesystems.is_empty())]
    {
        let coverage = if had { Coverage::Full } else { Coverage::Missing };
        sources.push(Source { kind, coverage, ..Source::default() });
    }
    for source in sources.iter_mut().filter(|source| source.coverage == Coverage::Full) {
        if let Some(why) = lapse(launch, &source.kind) {
            (source.coverage, source.note) = (Coverage::Partial, Some(why.to_owned()));
        }
    }
    sources
}

/// Why a working source missed a part of the launch, if it did.
fn lapse(launch: &Launch, kind: &SourceKind) -> Option<&'static str> {
    match kind {
        _ if launch.picked_up => Some("the agent started after the launch had begun"),
        SourceKind::Peaks if launch.lapses.contains(&Lapse::ForkStorm) => {
            Some("a rank ended amid a storm of forks, so its peak is that of the last sample")
        }
        SourceKind::Signals if launch.lapses.contains(&Lapse::SignalFlood) => {
            Some("a thread took signals so fast that they were not all watched")
        }
        _ => None,
    }
}
