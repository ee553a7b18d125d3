//! Empties the spool into the endpoint, backing off while that fails.

use std::rc::Rc;
use std::time::Duration;

use super::Agent;
use firstfault_node::endpoint::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Doubles with each failure. The jitter keeps a cluster's agents from coming back in step.
fn pause(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(1 << failures.min(16)).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub(super) async fn run(agent: Rc<Agent>) {
    let mut failures = 0;
    loop {
        let Some(parcel) = agent.store.with(|disk| disk.spool.next()).await else {
            agent.spooled.notified().await;
            continue;
        };
        let endpoint = agent.endpoint();
        match endpoint.post(parcel.body.clone()).await {
            Ok(()) => agent.store.with(move |disk| disk.spool.delivered(&parcel)).await,
            Err(Failure::Refused(why)) => {
                agent.store.with(move |disk| disk.spool.refuse(&parcel, &why)).await
            }
            Err(failure) => {
                failures += 1;
                match failure {
                    Failure::Later(Some(asked)) => tokio::time::sleep(asked + pause(0)).await,
                    _ if endpoint.has_untried(failures) => {}
                    _ => drop(tokio::time::timeout(pause(failures), agent.recovered.notified()).await),
                }
                continue;
            }
        }
        failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_differ() {
        assert!(
            pause(1) <= 2 * FIRST_PAUSE && pause(5) > 8 * FIRST_PAUSE && pause(u32::MAX) <= LONGEST_PAUSE
        );
        assert!((0..8).any(|_| pause(9) != pause(9)));
    }
}
