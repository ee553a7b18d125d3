//! The table of what failures cost, which the API and the overview share.

use anyhow::Result;
use axum::http::StatusCode;
use firstfault_config::period;
use firstfault_diagnosis::{escape, units};
use jiff::Zoned;
use schemars::JsonSchema;
use serde::Serialize;

use crate::App;
use crate::database::Sql;
use crate::http::Refusal;
use crate::store::entries;
use crate::store::usage::{self, Cost, Dimension};

/// Failed launches and the time that they had taken.
#[derive(Serialize, JsonSchema)]
pub struct UsageTable {
    pub by: Dimension,
    /// The period holds faults from this time on; null for no bound.
    pub since_us: Option<i64>,
    /// It holds faults before this time; null for no bound.
    pub until_us: Option<i64>,
    /// The sum of the rows. It has no name.
    pub total: UsageRow,
    /// The most core-hours first.
    pub rows: Vec<UsageRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct UsageRow {
    /// Null for the launches whose records do not say.
    pub name: Option<String>,
    pub failures: i64,
    pub core_hours: f64,
    pub node_hours: f64,
    pub gpu_hours: f64,
}

impl UsageTable {
    /// The `since` and `until` of a period that may be given as a calendar `month` instead.
    pub fn bounds(month: &str, since: &str, until: &str) -> Result<(String, String), Refusal> {
        match month.trim() {
            "" => Ok((since.into(), until.into())),
            _ if !(since.is_empty() && until.is_empty()) => {
                Err(Refusal::bad("month: give either a month, or since and until"))
            }
            month if period::month(month).is_some() => Ok((month.into(), month.into())),
            _ => Err(Refusal::bad("month: write it as 2026-03")),
        }
    }

    pub async fn read(app: &App, by: Dimension, since: &str, until: &str) -> Result<Self, Refusal> {
        let (since_us, until_us) = period::between(since, until, &Zoned::now()).map_err(Refusal::bad)?;
        let read = move |sql: &mut Sql| {
            Ok((
                entries::outdated(sql)?,
                usage::totals(sql, by, since_us.unwrap_or(0)..until_us.unwrap_or(i64::MAX))?,
            ))
        };
        let (outdated, totals) = app.database.read(read).await?;
        if outdated > 0 {
            let left = units::count(outdated as u64, "record");
            let why = format!("the totals are still being worked out after an upgrade: {left} to go");
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let total = UsageRow::new((String::new(), totals.iter().map(|(_, cost)| *cost).sum()));
        Ok(Self { by, since_us, until_us, total, rows: totals.into_iter().map(UsageRow::new).collect() })
    }

    /// A heading and the rows, with no total, so that a spreadsheet can add up a column.
    pub fn csv(&self) -> Result<Vec<u8>> {
        // Quotes keep a name in one cell in a spreadsheet that also splits at semicolons.
        let mut out =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        out.write_record([self.by.as_str(), "failures", "core_hours", "node_hours", "gpu_hours"])?;
        for row in &self.rows {
            let hours = [row.core_hours, row.node_hours, row.gpu_hours].map(|hours| format!("{hours:.4}"));
            let name = never_a_formula(row.name.as_deref().unwrap_or_default());
            out.write_record([name, row.failures.to_string()].into_iter().chain(hours))?;
        }
        Ok(out.into_inner()?)
    }
}

impl UsageRow {
    fn new((name, cost): (String, Cost)) -> Self {
        let hours = |seconds: i64| seconds as f64 / 3600.0;
        Self {
            name: Some(name).filter(|name| !name.is_empty()),
            failures: cost.failures,
            core_hours: hours(cost.core_seconds),
            node_hours: hours(cost.node_seconds),
            gpu_hours: hours(cost.gpu_seconds),
        }
    }
}

/// A spreadsheet takes a cell as text if it begins with an apostrophe.
fn never_a_formula(name: &str) -> String {
    let name = escape::terminal(name);
    let risky = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if risky { format!("'{name}") } else { name.into_owned() }
}
