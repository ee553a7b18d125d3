//! Tells the collector that the node is alive, measures the clock, and hears of failures elsewhere.

use std::rc::Rc;
use std::time::Duration;

use firstfault_record::{Heartbeat, HeartbeatReply};
use tokio::time::{Instant, sleep, sleep_until};

use super::Agent;
use firstfault_node::clock;
use firstfault_node::endpoint::Failure;
use firstfault_node::sources::node;

/// A new launch interrupts a held heartbeat, but no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
/// How seldom a server that knows no heartbeats is asked again.
const PLAIN_GAP: Duration = Duration::from_secs(300);
/// Two clocks that nobody steers drift apart by less than one part in this many.
const DRIFT: i64 = 20_000;

/// One measurement of the collector's time minus the monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Offset {
    pub base_us: i64,
    pub error_us: i64,
    at_us: i64,
}

impl Offset {
    fn measure(sent_us: i64, reply: &HeartbeatReply, back_us: i64) -> Self {
        let (outward, inward) =
            (reply.received_us.saturating_sub(sent_us), reply.answered_us.saturating_sub(back_us));
        Self {
            base_us: outward.midpoint(inward),
            error_us: (outward.abs_diff(inward) / 2) as i64 + 1,
            at_us: back_us,
        }
    }

    /// The sharper of two, unless they disagree: then a clock has been stepped.
    fn or_earlier(self, earlier: Self) -> Self {
        let aged = Self {
            error_us: earlier.error_us + (self.at_us - earlier.at_us) / DRIFT,
            at_us: self.at_us,
            ..earlier
        };
        let agree = self.base_us.abs_diff(aged.base_us) <= (self.error_us + aged.error_us) as u64;
        if agree && aged.error_us < self.error_us { aged } else { self }
    }
}

pub(super) async fn compose(agent: &Agent, wait: Duration) -> Heartbeat {
    let overview = agent.ask_watcher(|watcher| watcher.overview()).await.unwrap_or_default();
    let (settings, counts) = (agent.settings(), agent.store.counts());
    Heartbeat {
        host: agent.site().host.clone(),
        cluster: settings.cluster.clone(),
        boot_id: node::boot_id(),
        version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        scheduler: overview.scheduler,
        agent_started_us: agent.started_us,
        launches_seen: overview.launches_seen,
        interval_ms: settings.agent.heartbeat_interval.0.as_millis() as u64,
        wait_ms: wait.as_millis() as u64,
        stopping: false,
        launches: overview.launches,
        ended: overview.ended,
        unwarned: agent.unwarned(),
        machine_events: agent.machine_events.borrow().clone(),
        spooled_records: counts.waiting,
        dropped_records: counts.dropped,
        ..Heartbeat::default()
    }
}

pub(super) async fn run(agent: Rc<Agent>) {
    let (mut failures, mut in_touch) = (0, false);
    loop {
        let (endpoint, interval, began) =
            (agent.endpoint(), agent.settings().agent.heartbeat_interval.0, Instant::now());
        // Hardware events leave with an answer, and a held request might never get one.
        let hold = in_touch && agent.machine_events.borrow().is_empty();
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
                agent
                    .watcher
                    .with(move |watcher| watcher.set_collector_clock(offset.base_us, offset.error_us));
                agent.machine_events.borrow_mut().drain(..heartbeat.machine_events.len());
                let has_news = !reply.failed.is_empty() || !reply.warned.is_empty();
                agent.watcher.with(move |watcher| reply.failed.iter().for_each(|id| watcher.fail(id)));
                reply.warned.iter().for_each(|id| agent.relay_warning(id));
                if !in_touch {
                    agent.recovered.notify_waiters();
                }
                (failures, in_touch) = (0, true);
                sleep_until(began + if has_news { SHORTEST_GAP / 10 } else { SHORTEST_GAP }).await;
            }
            Err(failure) => {
                (failures, in_touch) = (failures + 1, false);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(sent_us: i64, there_us: i64, back_us: i64, ahead_us: i64) -> Offset {
        let received_us = sent_us + there_us + ahead_us;
        let reply =
            HeartbeatReply { received_us, answered_us: received_us + 5_000, ..HeartbeatReply::default() };
        Offset::measure(sent_us, &reply, sent_us + there_us + 5_000 + back_us)
    }

    #[test]
    fn the_offset_is_within_its_error_however_long_the_request_was_held() {
        let offset = measured(10, 100, 900, 180_000_000);
        assert!((offset.base_us - 180_000_000).abs() <= offset.error_us && offset.error_us <= 501);
    }

    #[test]
    fn a_slow_answer_does_not_blunt_the_offset_but_a_stepped_clock_moves_it() {
        let sharp = measured(0, 50, 50, 7_000_000);
        assert_eq!(measured(1_000_000, 50, 90_000, 7_000_000).or_earlier(sharp).base_us, 7_000_000);
        assert_eq!(measured(1_000_000, 900, 900, 9_000_000).or_earlier(sharp).base_us, 9_000_000);
    }
}
