//! Keeps a series short however long the job runs: dense near the present, sparse further back.

use firstfault_record::Series;

/// The most points kept in one series.
pub(crate) const MOST_POINTS: usize = 40;

pub(crate) fn push(series: &mut Series, at_ms: u64, bytes: u64) {
    // A flat stretch needs only its two ends.
    if let [.., (_, before), last] = &mut series.points[..]
        && *before == bytes
        && last.1 == bytes
    {
        last.0 = at_ms;
        return;
    }
    thin(series, MOST_POINTS - 1);
    series.points.push((at_ms, bytes));
}

/// Drops the inner points whose loss leaves the smallest gaps for their age, until `most` are left.
pub(crate) fn thin(series: &mut Series, most: usize) {
    let points = &mut series.points;
    while points.len() > most.max(2) {
        let (first, now) = (points[0].0, points[points.len() - 1].0);
        let loss = |&at: &usize| {
            let age = now - points[at].0 + (now - first) / 8 + 1;
            (points[at + 1].0 - points[at - 1].0) * 1024 / age
        };
        points.remove((1..points.len() - 1).min_by_key(loss).unwrap_or(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_keeps_its_ends_and_has_no_large_hole() {
        let (mut series, week) = (Series::default(), 7 * 86_400_000);
        (0..=week).step_by(60_000).for_each(|at| push(&mut series, at, at));
        assert_eq!((series.points.len(), series.points[0].0, series.last()), (MOST_POINTS, 0, Some(week)));
        assert!(series.points.windows(2).all(|pair| pair[1].0 - pair[0].0 < week / 6));
    }
}
