//! The list of single records, and its filters.

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{report, units};
use firstfault_record::Cause;
use maud::{Markup, html};

use super::layout::{self, Page};
use super::paging::{Paged, Pager};
use super::widgets::{self, url, when};
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::listing::{Listing, RecordKind};
use crate::search::Search;
use crate::store::search::{self, RecordPage, Total};

pub async fn page(app: Shared, _: Admin, Paged(search, pager): Paged<Search>) -> Result<Page, Refusal> {
    let filter = search.filter()?;
    let found = app.database.read(move |sql| search::list_and_count(sql, &filter)).await?;
    let content = html! { (filters(&search)) div #live { (list(&found, &pager)) } };
    Ok(layout::page(&app, "/records", "Records", content))
}

/// One page of records, and the way to the others.
pub fn list((page, total): &(RecordPage, Total), pager: &Pager) -> Markup {
    let none = if page.next.is_some() {
        "No match among these records. There are older ones."
    } else {
        "No record."
    };
    html! {
        div.card.flush {
            @if page.records.is_empty() { p.none { (none) } } @else {
                table.list.records {
                    thead { tr { th { "When" } th { "Job" } th { "User" } th { "Cause" } th { "What happened" } th { "Node" } } }
                    tbody { @for listing in &page.records { (row(listing)) } }
                }
            }
        }
        (pager.links(&total_in_words(total), page.next))
    }
}

pub fn total_in_words(total: &Total) -> String {
    let count = units::count(total.count as u64, "record");
    if total.partial { format!("{count} among the newest {}", search::SCAN_LIMIT) } else { count }
}

fn row(listing: &Listing) -> Markup {
    let job = &listing.job;
    html! {
        tr id={ "record-" (listing.id) } {
            td.quiet.tight { (when(listing.at_us)) }
            td.name {
                a href=[job_url(listing)] { (clip(listing.job_name().trim_start_matches("job "), 24)) } " "
                small { @for (place, name) in job.name.iter().chain(&job.cluster).enumerate() { @if place > 0 { " · " } span { (clip(name, 24)) } } }
            }
            td.name { @if let Some(name) = listing.user() { (widgets::user(&name)) } }
            (verdict_cells(listing))
        }
    }
}

/// The cause, what happened, and the node.
pub fn verdict_cells(listing: &Listing) -> Markup {
    html! {
        td.tight {
            @match listing.kind {
                RecordKind::Failure => (widgets::cause(&listing.verdict.cause, &listing.verdict.owner)),
                RecordKind::Warning => span.badge.warn { "early warning" },
                RecordKind::Healthy => span.badge.good { "no failure" },
            }
        }
        td.story {
            a.subject href={ "/records/" (listing.id) } { (clip(&listing.summary(), 200)) }
            @if listing.job_went_on() { " " span.badge { "the job went on" } }
        }
        td.name { @if let Some(host) = listing.host() { (widgets::node(&host)) } }
    }
}

/// The page of a record's job, or of its whole array.
pub fn job_url(listing: &Listing) -> Option<String> {
    Some(url("/jobs", [("id", &**listing.job.array_job.as_ref().or(listing.job.id.as_ref())?)]))
}

pub fn filters(search: &Search) -> Markup {
    let field = |name: &str, label: &str, value: &str, hint: &str| {
        html! { label class=(name) { (label) input name=(name) value=(value) placeholder=(hint) autocapitalize="off"; } }
    };
    let kinds = [
        ("failure", "failures"),
        ("warning", "early warnings"),
        ("healthy", "no failure"),
        ("all", "everything"),
    ];
    let mut causes: Vec<Cause> = Cause::ALL.iter().filter(|cause| **cause != Cause::None).cloned().collect();
    causes.extend(
        Some(search.cause.as_str().into())
            .filter(|asked| !search.cause.is_empty() && !causes.contains(asked)),
    );
    // These come from links on other pages.
    let rarer = [
        ("cluster", "Cluster", &search.cluster),
        ("account", "Account", &search.account),
        ("partition", "Partition", &search.partition),
        ("program", "Program", &search.program),
        ("incident", "Incident", &search.incident),
    ];
    html! {
        form.filters action="/records" role="search" {
            (field("text", "Text", &search.text, "program, error message"))
            label { "Cause" select name="cause" {
                option value="" { "any" }
                @for cause in causes { option value=(cause) selected[cause.as_str() == search.cause] { (report::words(&cause)) } }
            } }
            (field("user", "User", &search.user, ""))
            (field("node", "Node", &search.node, ""))
            (field("job", "Job", &search.job, ""))
            (field("since", "Since", &search.since, "24h"))
            (field("until", "Until", &search.until, "now"))
            @for (name, label, value) in rarer { @if !value.is_empty() { (field(name, label, value, "")) } }
            label { "Show" select name="kind" {
                @for (kind, label) in kinds { option value=(kind) selected[kind == search.kind] { (label) } }
            } }
            button.primary { "Filter" }
        }
    }
}
