//! Fetches from the collector what other nodes have seen of a launch.

use std::rc::Rc;
use std::time::Duration;

use firstfault_diagnosis::conclude;
use firstfault_node::endpoint::Failure;
use firstfault_node::tracker::Event;
use firstfault_record::{LaunchKind, PeerState, Record};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::agent::Agent;

/// How long a report that nobody is waiting for waits for the other nodes.
const LEISURE: Duration = Duration::from_secs(5);
/// How long a node that has ranks may take to post, once they have ended.
const POSTING: Duration = Duration::from_millis(300);

/// Adds what the collector has from other nodes, waiting for them until `deadline`, and concludes.
pub(super) async fn gather(agent: &Agent, mut record: Record, deadline: Instant) -> Record {
    // Once this turn comes, this node's own part is on the disk.
    let _ = timeout_at(deadline, agent.keeping.lock()).await;
    let (endpoint, began) = (agent.endpoint(), Instant::now());
    loop {
        let wait = deadline.saturating_duration_since(Instant::now());
        match timeout_at(deadline + POSTING, endpoint.fetch(&record.id, wait)).await {
            Ok(Ok(merged)) => {
                record.merge(merged);
                // With no rank in sight, nothing says how many nodes are still to report, unless the step names them.
                let is_blind = record.launch.world_size.is_none() && record.job.scheduler.is_some();
                let has_step = record.launch.kind == LaunchKind::Launcher && !record.launch.hosts.is_empty();
                if record.complete
                    && !(is_blind && began.elapsed() < if has_step { 3 * POSTING } else { POSTING })
                {
                    break;
                }
            }
            // This node's own post is still on its way.
            Ok(Err(Failure::NotFound)) => {}
            _ => break,
        }
        if Instant::now() >= deadline {
            break;
        }
        sleep(Duration::from_millis(30)).await;
    }
    conclude(&mut record);
    record
}

/// Nobody is waiting, so there is time to learn whether a missing node has been lost.
pub(super) async fn gather_at_leisure(agent: &Agent, mut record: Record) -> Record {
    let limit = Instant::now() + 3 * agent.settings().agent.heartbeat_interval.0;
    loop {
        record = gather(agent, record, Instant::now() + LEISURE).await;
        let mut peers = record.observers.iter().flat_map(|observer| &observer.peers);
        if !peers.any(|peer| peer.state == PeerState::Alive) || Instant::now() > limit {
            return record;
        }
        sleep(POSTING).await;
    }
}

/// Fetches another node's warning, for the launch's prefix.
pub(super) fn relay_warning(agent: &Rc<Agent>, id: String) {
    // The next heartbeat must not ask again.
    agent.watcher.send(Event::WarnedElsewhere(id.clone(), None));
    let agent = agent.clone();
    spawn_local(async move {
        let observers = agent.endpoint().fetch(&id, Duration::ZERO).await.map(|record| record.observers);
        let warning = observers
            .into_iter()
            .flatten()
            .find_map(|mut observer| observer.host.zip(observer.warnings.pop()));
        agent.watcher.send(Event::WarnedElsewhere(id, warning));
    });
}
