//! Sums of the charges, by each dimension.
//!
//! They are kept for each day and for each 16 days, counted from 1970 in UTC. A period is added up
//! from the longest spans that lie inside it, and from single charges at its two ends. So any period
//! in any time zone is exact, and a year reads few rows.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::clock::DAY;
use crate::database::{Param, Sql};

/// Longest first. Stored sums depend on these.
const SPANS_US: [i64; 2] = [16 * DAY, DAY];

/// What failures are totalled by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    #[default]
    Cause,
    User,
    Account,
    Program,
    /// The partition or queue.
    Partition,
    /// The node of the first fault.
    Node,
    Cluster,
}

/// What some failed launches cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub failures: i64,
    pub node_seconds: i64,
    pub core_seconds: i64,
    pub gpu_seconds: i64,
}

impl Dimension {
    pub const ALL: [Self; 7] =
        [Self::Cause, Self::User, Self::Account, Self::Program, Self::Partition, Self::Node, Self::Cluster];

    /// Also the name of the filter that lists its records.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cause => "cause",
            Self::User => "user",
            Self::Account => "account",
            Self::Program => "program",
            Self::Partition => "partition",
            Self::Node => "node",
            Self::Cluster => "cluster",
        }
    }

    /// Its column in `charges`.
    fn column(self) -> &'static str {
        match self {
            Self::User => "user_name",
            Self::Partition => "partition_name",
            Self::Node => "host",
            other => other.as_str(),
        }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            failures: sum.failures + cost.failures,
            node_seconds: sum.node_seconds.saturating_add(cost.node_seconds),
            core_seconds: sum.core_seconds.saturating_add(cost.core_seconds),
            gpu_seconds: sum.gpu_seconds.saturating_add(cost.gpu_seconds),
        })
    }
}

/// Adds `cost` to every sum that holds `at_us`. `names` are in the order of `Dimension::ALL`.
pub(super) fn add(
    sql: &mut Sql,
    at_us: i64,
    names: [&String; Dimension::ALL.len()],
    cost: Cost,
) -> Result<()> {
    // One statement, because each is a round trip to PostgreSQL.
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        let rows = (6..).zip(Dimension::ALL).flat_map(|(name, dimension)| {
            let column = dimension.column();
            SPANS_US
                .map(|span| format!("('{column}', {span}, ?1 / {span} * {span}, ?{name}, ?2, ?3, ?4, ?5)"))
        });
        format!(
            "INSERT INTO usage VALUES {} ON CONFLICT (dimension, span_us, start_us, name) DO UPDATE
             SET failures = usage.failures + ?2, node_seconds = usage.node_seconds + ?3,
                core_seconds = usage.core_seconds + ?4, gpu_seconds = usage.gpu_seconds + ?5",
            rows.collect::<Vec<_>>().join(", ")
        )
    });
    let mut params: Vec<&dyn Param> =
        vec![&at_us, &cost.failures, &cost.node_seconds, &cost.core_seconds, &cost.gpu_seconds];
    params.extend(names.map(|name| name as &dyn Param));
    sql.execute(&STATEMENT, &params).map(drop)
}

/// Cuts `period` into runs of whole spans, each with its span, and the ends that fill none.
fn pieces(period: Range<i64>, spans_us: &[i64]) -> Vec<(Option<i64>, Range<i64>)> {
    let Some((&span, shorter)) = spans_us.split_first() else { return vec![(None, period)] };
    let end = period.end / span * span;
    let start = (period.start.saturating_add(span - 1) / span * span).min(end).max(period.start);
    let end = end.max(start);
    [pieces(period.start..start, shorter), vec![(Some(span), start..end)], pieces(end..period.end, shorter)]
        .concat()
}

/// What the failures in `period` cost, by name, the most core time first.
pub fn totals(sql: &mut Sql, by: Dimension, period: Range<i64>) -> Result<Vec<(String, Cost)>> {
    let (column, start) = (by.column(), period.start.max(0));
    let pieces = pieces(start..period.end.max(start), &SPANS_US);
    let select = |(from, (span, _)): (usize, &(Option<i64>, _))| match span {
        Some(span) => format!(
            "SELECT name, failures, node_seconds, core_seconds, gpu_seconds FROM usage
             WHERE dimension = '{column}' AND span_us = {span} AND start_us >= ?{from} AND start_us < ?{}",
            from + 1
        ),
        None => format!(
            "SELECT {column} AS name, 1 AS failures, node_seconds, core_seconds, gpu_seconds FROM charges
             WHERE at_us >= ?{from} AND at_us < ?{}",
            from + 1
        ),
    };
    // One statement sees one state of the database.
    let statement = format!(
        "SELECT name, CAST(SUM(failures) AS BIGINT), CAST(SUM(node_seconds) AS BIGINT),
            CAST(SUM(core_seconds) AS BIGINT), CAST(SUM(gpu_seconds) AS BIGINT)
         FROM ({}) AS pieces GROUP BY name HAVING SUM(failures) > 0 ORDER BY 4 DESC, 2 DESC, 1",
        (1..).step_by(2).zip(&pieces).map(select).collect::<Vec<_>>().join(" UNION ALL ")
    );
    let params: Vec<&dyn Param> =
        pieces.iter().flat_map(|(_, piece)| [&piece.start as &dyn Param, &piece.end]).collect();
    let total = |(name, failures, node_seconds, core_seconds, gpu_seconds)| {
        (name, Cost { failures, node_seconds, core_seconds, gpu_seconds })
    };
    Ok(sql.all(&statement, &params)?.into_iter().map(total).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_of_a_period_cover_it_once_and_sums_hold_only_whole_spans() {
        let periods = (0..40).flat_map(|start| (start..40).map(move |end| start..end));
        for period in periods.chain([0..i64::MAX, i64::MAX..i64::MAX]) {
            let mut reached = period.start;
            for (span, piece) in pieces(period.clone(), &[12, 3]) {
                assert!(piece.start == reached && piece.start <= piece.end, "{period:?}");
                let fits = match span {
                    Some(span) => piece.is_empty() || (piece.start % span == 0 && piece.end % span == 0),
                    None => piece.end - piece.start < 3,
                };
                assert!(fits, "{piece:?} of {period:?}");
                reached = piece.end;
            }
            assert_eq!(reached, period.end);
        }
    }
}
