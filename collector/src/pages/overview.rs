//! Failures and the time that they cost, for a period and by a dimension.

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::report;
use jiff::Zoned;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{self, Page};
use super::widgets::{bar, date, fact, tabs, url};
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::store::usage::Dimension;
use crate::usage::{UsageRow, UsageTable};

/// The CSV has them all.
const MAX_ROWS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    by: Dimension,
    /// Short for `since`, as an age in days.
    days: Option<u16>,
    month: String,
    since: String,
    until: String,
}

impl Choice {
    /// The same with the period in `since` and `until` alone: the last week if none was given.
    fn resolved(self) -> Result<Self, Refusal> {
        let (since, until) =
            match (self.days, self.month.is_empty() && self.since.is_empty() && self.until.is_empty()) {
                (days, true) => (format!("{}d", days.unwrap_or(7)), String::new()),
                (None, false) => UsageTable::bounds(&self.month, &self.since, &self.until)?,
                (Some(_), false) => return Err(Refusal::bad("days: give either days or another period")),
            };
        Ok(Self { by: self.by, since, until, ..Self::default() })
    }

    fn period(&self) -> [(&str, &str); 2] {
        [("since", &self.since), ("until", &self.until)]
    }

    /// An address for this period, with `more` parameters.
    fn url(&self, path: &str, more: &[(&str, &str)]) -> String {
        url(path, more.iter().copied().chain(self.period()))
    }
}

pub async fn page(
    app: Shared,
    _: Admin,
    choice: Result<Query<Choice>, QueryRejection>,
) -> Result<Page, Refusal> {
    let choice = choice?.0.resolved()?;
    let table = UsageTable::read(&app, choice.by, &choice.since, &choice.until).await?;
    let (total, by) = (&table.total, ("by", choice.by.as_str()));
    let content = html! {
        (controls(&choice))
        div #live {
            dl.card.facts.large {
                (fact("Failed launches", Some(total.failures)))
                (fact("Node-hours lost", Some(hours(total.node_hours))))
                (fact("Core-hours lost", Some(hours(total.core_hours))))
                (fact("GPU-hours lost", (total.gpu_hours > 0.0).then(|| hours(total.gpu_hours))))
            }
            div.card.flush { @if table.rows.is_empty() { p.none { "No launch failed in this time." } } @else { (rows(&table, &choice)) } }
            p.pager {
                span.total {
                    "Faults" @if let Some(since_us) = table.since_us { " from " (date(since_us)) }
                    @if let Some(until_us) = table.until_us { " and before " (date(until_us)) }
                    @if table.rows.len() > MAX_ROWS { ". These are the costliest " (MAX_ROWS) " of " (table.rows.len()) " rows" }
                }
                a #csv href=(choice.url("/api/v1/usage", &[by, ("format", "csv")])) { "CSV" }
            }
        }
        p.quiet { "A failed launch loses its own nodes and cores for the time that it ran, whatever it had saved in checkpoints." }
    };
    Ok(layout::page(&app, "/overview", "Overview", content))
}

fn controls(choice: &Choice) -> Markup {
    let first = Zoned::now().date().first_of_month();
    let [this, last] =
        [first, first.yesterday().unwrap_or(first)].map(|day| day.strftime("%Y-%m").to_string());
    let periods = [
        ("Last day", "1d", ""),
        ("Last week", "7d", ""),
        ("Last 30 days", "30d", ""),
        ("Last 90 days", "90d", ""),
        ("This month", &this, &this),
        ("Last month", &last, &last),
    ];
    let period = |(label, since, until)| {
        let period = [("since", since), ("until", until)];
        (
            label,
            url("/overview", period.into_iter().chain([("by", choice.by.as_str())])),
            period == choice.period(),
        )
    };
    html! {
        (tabs(periods.map(period)))
        form.filters action="/overview" {
            label { "By" select name="by" {
                @for by in Dimension::ALL { option selected[by == choice.by] { (by.as_str()) } }
            } }
            label { "Since" input name="since" value=(choice.since) placeholder="2026-03"; }
            label { "Until" input name="until" value=(choice.until) placeholder="now"; }
            button.primary { "Show" }
        }
    }
}

fn rows(table: &UsageTable, choice: &Choice) -> Markup {
    let (most, gpus) = (table.rows[0].core_hours.max(f64::MIN_POSITIVE), table.total.gpu_hours > 0.0);
    html! {
        table.losses {
            thead { tr {
                th.dimension { (table.by.as_str()) } th.number { "Failures" } th.number { "Node-hours" } th.number { "Core-hours" }
                @if gpus { th.number { "GPU-hours" } }
                th.span {}
            } }
            tbody {
                @for row in table.rows.iter().take(MAX_ROWS) {
                    tr {
                        td { (name(row, choice)) }
                        td.number { (row.failures) }
                        td.number { (hours(row.node_hours)) }
                        td.number { (hours(row.core_hours)) }
                        @if gpus { td.number { (hours(row.gpu_hours)) } }
                        td.span { (bar(0.0, row.core_hours / most, "amount")) }
                    }
                }
            }
        }
    }
}

fn name(row: &UsageRow, choice: &Choice) -> Markup {
    let Some(name) = &row.name else { return html! { span.quiet { "not known" } } };
    let words =
        if choice.by == Dimension::Cause { report::words(&name.as_str().into()) } else { name.clone() };
    html! { a href=(choice.url("/records", &[(choice.by.as_str(), name)])) { (clip(&words, 80)) } }
}

/// A short launch still shows as more than nothing.
fn hours(hours: f64) -> String {
    format!("{hours:.*}", if hours > 0.0 && hours < 1.0 { 3 } else { 1 })
}
