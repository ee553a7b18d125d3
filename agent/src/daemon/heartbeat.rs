//! Tells the collector that the node is alive, measures the clock, and hears of failures elsewhere
//! and of questions about its launches.

use std::rc::Rc;
use std::time::Duration;

use firstfault_record::{Heartbeat, RunningLaunch};
use tokio::time::{Instant, sleep, sleep_until};

use firstfault_node::clock;
use firstfault_node::endpoint::Failure;
use firstfault_node::sources::node;
use firstfault_node::tracker::{Event, Tracker};

use super::agent::Agent;
use super::offset::Offset;
use super::{gathering, hangs};

/// A new launch interrupts a held heartbeat, but no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
/// How seldom a server that knows no heartbeats is asked again.
const PLAIN_GAP: Duration = Duration::from_secs(300);

pub(super) async fn compose(agent: &Agent, wait: Duration) -> Heartbeat {
    let ask = |tracker: &Tracker| (tracker.overview(), tracker.running());
    let (overview, running) = agent.ask_tracker(ask).await.unwrap_or_default();
    let is_running = |id: &String| running.iter().any(|launch| launch.id == *id);
    agent.monitors.asking.borrow_mut().retain(|question| is_running(&question.launch));
    let (settings, counts) = (agent.settings(), agent.store.counts());
    Heartbeat {
        host: agent.site().host.clone(),
        cluster: settings.cluster.clone(),
        boot_id: node::boot_id(),
        version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        scheduler: overview.scheduler,
        agent_started_us: agent.started_us,
        launches_seen: overview.jobs_seen,
        interval_ms: settings.agent.heartbeat_interval.0.as_millis() as u64,
        wait_ms: wait.as_millis() as u64,
        stopping: false,
        launches: overview.launches,
        ended: overview.ended,
        unwarned: overview.unwarned,
        jobs: running.iter().map(|launch| RunningLaunch::new(&launch.id, &launch.job)).collect(),
        last_question: agent.monitors.last_question.get(),
        asking: agent.monitors.asking.borrow().clone(),
        machine_events: agent.machine_events.borrow().clone(),
        spooled_records: counts.waiting,
        dropped_records: counts.dropped,
    }
}

pub(super) async fn run(agent: Rc<Agent>) {
    let (mut failures, mut in_touch) = (0, false);
    loop {
        let (endpoint, interval, began) =
            (agent.endpoint(), agent.settings().agent.heartbeat_interval.0, Instant::now());
        // Hardware events and questions leave with an answer, and a held request might never get one.
        let hold =
            in_touch && agent.machine_events.borrow().is_empty() && agent.monitors.asking.borrow().is_empty();
        let heartbeat = compose(&agent, if hold { interval } else { Duration::ZERO }).await;
        let interrupted = async {
            sleep(SHORTEST_GAP).await;
            agent.changed.notified().await;
        };
        let sent_us = clock::monotonic_us();
        let answer = tokio::select! {
            answer = endpoint.beat(&heartbeat) => answer,
            () = interrupted, if hold => continue,
        };
        match answer {
            Ok(reply) => {
                let fresh = Offset::measure(sent_us, &reply, clock::monotonic_us());
                let offset = agent.offset.get().map_or(fresh, |earlier| fresh.or_earlier(earlier));
                agent.offset.set(Some(offset));
                agent.watcher.set_collector_clock(offset.base_us, offset.error_us);
                agent.machine_events.borrow_mut().drain(..heartbeat.machine_events.len());
                agent.monitors.asking.borrow_mut().retain(|question| !heartbeat.asking.contains(question));
                let has_news =
                    !reply.failed.is_empty() || !reply.warned.is_empty() || !reply.questions.is_empty();
                hangs::take_questions(&agent, reply.questions).await;
                reply.failed.into_iter().for_each(|id| agent.watcher.send(Event::FailedElsewhere(id)));
                reply.warned.into_iter().for_each(|id| gathering::relay_warning(&agent, id));
                if !in_touch {
                    agent.recovered.notify_waiters();
                }
                (failures, in_touch) = (0, true);
                sleep_until(began + if has_news { SHORTEST_GAP / 10 } else { SHORTEST_GAP }).await;
            }
            Err(failure) => {
                (failures, in_touch) = (failures + 1, false);
                // A collector that comes back with a new database numbers its questions afresh.
                agent.monitors.last_question.set(0);
                let pause = match failure {
                    Failure::NotFound => PLAIN_GAP,
                    _ if endpoint.has_untried(failures) => Duration::ZERO,
                    // A collector that is starting or restarting is back within moments.
                    _ => interval
                        .min(SHORTEST_GAP * 2_u32.pow(failures.min(12)))
                        .mul_f64(0.7 + 0.3 * fastrand::f64()),
                };
                let _ = tokio::time::timeout(pause, agent.reloaded.notified()).await;
            }
        }
    }
}
