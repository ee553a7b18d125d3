//! Tells a steady climb towards a limit from a job that allocates and levels off.

use firstfault_record::Series;

/// Nothing is said before this much of a climb has been seen.
const SHORTEST_CLIMB_MS: u64 = 3_000;
/// Jobs allocate as they start, so a climb this early must come closer to the limit to count.
const START_UP_MS: u64 = 60_000;
/// A limit that is further off than this is not warned of.
const HORIZON_S: u64 = 1_800;

fn value_at(series: &Series, at_ms: u64) -> Option<u64> {
    let after = series.points.partition_point(|&(at, _)| at < at_ms);
    let (&(t0, v0), &(t1, v1)) = (series.points.get(after.saturating_sub(1))?, series.points.get(after)?);
    let share = at_ms.saturating_sub(t0) as f64 / (t1 - t0).max(1) as f64;
    Some((v0 as f64 + (v1 as f64 - v0 as f64) * share) as u64)
}

/// How much the series rose from `from_ms` to its end.
pub(crate) fn rise_since(series: &Series, from_ms: u64) -> u64 {
    series.last().zip(value_at(series, from_ms)).map_or(0, |(now, then)| now.saturating_sub(then))
}

/// If the newer half of the series climbs steadily and will soon reach `limit`: when that half
/// began, and its bytes a second.
pub(crate) fn climb(series: &Series, limit: u64) -> Option<(u64, u64)> {
    let (&(first, _), &(now, used)) = (series.points.first()?, series.points.last()?);
    let (span, near) = ((now - first) / 2, if now - first < START_UP_MS { 0.85 } else { 0.75 });
    if span < SHORTEST_CLIMB_MS || (used as f64) < near * limit as f64 {
        return None;
    }
    let marks: Vec<u64> =
        (0..=3).map(|n| value_at(series, now - span + span * n / 3)).collect::<Option<_>>()?;
    let rise = used.checked_sub(marks[0])?;
    let steady = marks.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) * 6 > rise);
    let rate = rise * 1000 / span;
    // A trend is believed only about as far ahead as it has been seen.
    let horizon = HORIZON_S.min(2 * span / 1000);
    (steady && limit.saturating_sub(used) < rate * horizon).then_some((now - span, rate))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a warning first comes, with a limit of 1,000,000 bytes.
    fn warned(seconds: u64, bytes: impl Fn(u64) -> u64) -> Option<u64> {
        let mut series = Series::default();
        (0..seconds).find(|&at| {
            crate::probes::series::push(&mut series, at * 1000, bytes(at));
            climb(&series, 1_000_000).is_some()
        })
    }

    #[test]
    fn a_leak_is_announced_while_there_is_time_left() {
        assert_eq!(warned(1000, |at| at * 1000), Some(750));
        assert_eq!(warned(20, |at| at * 50_000), Some(17));
    }

    #[test]
    fn levelling_off_a_step_and_a_sawtooth_are_not() {
        assert_eq!(warned(5000, |at| (at * 400_000).min(950_000) + at), None);
        assert_eq!(warned(5000, |at| (at * 20_000).min(800_000)), None);
        assert_eq!(warned(5000, |at| if at < 900 { 100_000 } else { 900_000 }), None);
        assert_eq!(warned(5000, |at| 800_000 + at % 2 * 50_000), None);
    }
}
