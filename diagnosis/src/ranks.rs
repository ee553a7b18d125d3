//! A set of ranks in bounded memory.

use std::fmt;

use firstfault_record::Finding;

/// Ranks that would need a further range are left out.
const MAX_RANGES: usize = 64;

/// Sorted ranges that do not touch. It prints as `0-3,7`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RankSet(Vec<(u32, u32)>);

impl RankSet {
    /// All the ranks that a finding names.
    pub fn of(finding: &Finding) -> Self {
        let mut set = Self::default();
        finding.rank.into_iter().for_each(|rank| set.add(rank, rank));
        for range in finding.ranks.iter().flat_map(|ranks| ranks.split(',')) {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            if let (Ok(low), Ok(high)) = (low.trim().parse(), high.trim().parse()) {
                set.add(low, high);
            }
        }
        set
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|&(low, high)| self.add(low, high));
    }

    fn add(&mut self, low: u32, high: u32) {
        let start = self.0.partition_point(|range| range.1.saturating_add(1) < low);
        let end = self.0.partition_point(|range| range.0 <= high.saturating_add(1));
        if low > high || (start == end && self.0.len() >= MAX_RANGES) {
            return;
        }
        let joined = self.0[start..end]
            .iter()
            .fold((low, high), |all, range| (all.0.min(range.0), all.1.max(range.1)));
        self.0.splice(start..end, [joined]);
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|&(low, high)| (low..=high).contains(&rank))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether ranks may have been left out.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_RANGES
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|&(low, high)| u64::from(high - low) + 1).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(low, high)| low..=high)
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range =
            |&(low, high): &(u32, u32)| if low == high { low.to_string() } else { format!("{low}-{high}") };
        out.write_str(&self.0.iter().map(range).collect::<Vec<String>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_or_overlap_are_joined_and_backward_ones_ignored() {
        let finding = Finding {
            rank: Some(4),
            ranks: Some("9,0-3,5-6,2,20-10,4294967295".into()),
            ..Finding::default()
        };
        assert_eq!(RankSet::of(&finding).to_string(), "0-6,9,4294967295");
    }
}
