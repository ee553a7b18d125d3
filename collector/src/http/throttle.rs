//! Slows down the answers to wrong tokens and keys, for each address that sends them.
//!
//! A right token is never held up. Users share their address with a node's agent and with the admins
//! on a head node, and could otherwise lock those out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// What each wrong try adds to its address's debt, which runs down in real time.
const COST: Duration = Duration::from_secs(1);
/// This much debt causes no delay, so that a slip of the hand is answered at once.
const ALLOWANCE: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 10_000;

/// When each address's debt will have run down.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, Instant>>);

impl Throttle {
    /// Counts a wrong try, and waits until it may be refused.
    pub async fn hold(&self, from: IpAddr) {
        tokio::time::sleep(self.charge(from.to_canonical(), Instant::now())).await;
    }

    fn charge(&self, from: IpAddr, now: Instant) -> Duration {
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if debts.len() >= MAX_ADDRESSES && !debts.contains_key(&from) {
            debts.retain(|_, cleared| *cleared > now);
            if debts.len() >= MAX_ADDRESSES {
                return LONGEST_DELAY;
            }
        }
        let cleared = debts.entry(from).or_insert(now);
        let before = cleared.saturating_duration_since(now);
        let debt = (before + COST).min(ALLOWANCE + LONGEST_DELAY);
        *cleared = now + debt;
        if before < ALLOWANCE / 2 && debt >= ALLOWANCE / 2 {
            tracing::warn!("{from} keeps sending a wrong token or key");
        }
        debt.saturating_sub(ALLOWANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_keeps_failing_waits_and_it_is_forgiven_in_time() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let seconds = |host: u8, at| throttle.charge([127, 0, 0, host].into(), at).as_secs();
        let delays: Vec<u64> = (0..17).map(|_| seconds(1, now)).collect();
        assert_eq!(delays, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 5, 5]);
        assert_eq!([seconds(2, now), seconds(1, now + ALLOWANCE)], [0, 0]);
    }
}
