//! How this node's clock stands to the collector's, from the times in a heartbeat's answer.

use firstfault_record::HeartbeatReply;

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
    pub(super) fn measure(sent_us: i64, reply: &HeartbeatReply, back_us: i64) -> Self {
        let (outward, inward) =
            (reply.received_us.saturating_sub(sent_us), reply.answered_us.saturating_sub(back_us));
        Self {
            base_us: outward.midpoint(inward),
            error_us: (outward.abs_diff(inward) / 2) as i64 + 1,
            at_us: back_us,
        }
    }

    /// The sharper of two, unless they disagree: then a clock has been stepped.
    pub(super) fn or_earlier(self, earlier: Self) -> Self {
        let aged = Self {
            error_us: earlier.error_us + (self.at_us - earlier.at_us) / DRIFT,
            at_us: self.at_us,
            ..earlier
        };
        let agree = self.base_us.abs_diff(aged.base_us) <= (self.error_us + aged.error_us) as u64;
        if agree && aged.error_us < self.error_us { aged } else { self }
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
