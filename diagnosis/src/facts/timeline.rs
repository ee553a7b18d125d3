//! Puts the nodes' clocks on one line, each with how far it can be trusted.
//!
//! An agent that reaches a collector has measured its offset. For any other node, the ranks' start
//! stands in: a launcher starts them everywhere at about one moment.

use std::collections::HashMap;

use firstfault_record::{Observer, Record};

use crate::thresholds::{START_SPREAD_US, SYNCHRONISED_US};

/// Times in a record are anyone's claim; this keeps sums of them from overflowing.
const FARTHEST_US: i64 = i64::MAX / 16;

/// A time on the common clock.
#[derive(Clone, Copy, Debug)]
pub struct Moment<'a> {
    pub at_us: i64,
    error_us: i64,
    host: Option<&'a str>,
}

impl Moment<'_> {
    /// Whether this came before `other` by more than `margin_us`, whatever the clocks' errors.
    pub fn surely_before(&self, other: &Moment, margin_us: i64) -> bool {
        let error_us = if self.host == other.host { 0 } else { self.error_us + other.error_us };
        self.at_us + error_us + margin_us < other.at_us
    }
}

/// Each host's offset and error.
pub struct Timeline<'a>(HashMap<Option<&'a str>, (i64, i64)>);

fn bounded(us: i64) -> i64 {
    us.clamp(-FARTHEST_US, FARTHEST_US)
}

impl<'a> Timeline<'a> {
    pub fn of(record: &'a Record) -> Self {
        let (mut clocks, mut starts) = (HashMap::new(), HashMap::<Option<&str>, i64>::new());
        for observer in &record.observers {
            let host = observer.host.as_deref();
            if let Some(clock) = &observer.clock {
                clocks.entry(host).or_insert((bounded(clock.offset_us), bounded(clock.error_us).abs()));
            }
            if let Some(start) = observer.ranks.iter().filter_map(|rank| rank.started_us).map(bounded).min() {
                starts.entry(host).and_modify(|known| *known = start.min(*known)).or_insert(start);
            }
        }
        let mut measured: Vec<i64> =
            starts.iter().filter_map(|(host, start)| Some(start - clocks.get(host)?.0)).collect();
        if measured.is_empty() {
            measured.extend(starts.values());
        }
        measured.sort_unstable();
        let reference = measured.get(measured.len() / 2).copied().unwrap_or(0);
        for (host, start) in starts {
            let apart = start - reference;
            let guess = match apart.abs() < START_SPREAD_US {
                true => (0, apart.abs().max(SYNCHRONISED_US)),
                false => (apart, START_SPREAD_US),
            };
            clocks.entry(host).or_insert(guess);
        }
        Self(clocks)
    }

    pub fn moment(&self, observer: &'a Observer, at_us: i64) -> Moment<'a> {
        let host = observer.host.as_deref();
        let (offset_us, error_us) = self.0.get(&host).copied().unwrap_or((0, START_SPREAD_US));
        let own = observer.clock.as_ref().map_or(offset_us, |clock| bounded(clock.offset_us));
        Moment { at_us: bounded(at_us) - own, error_us, host }
    }
}
