//! One job or array: the records of its tasks, attempts and launches.

use std::collections::BTreeMap;

use axum::response::Redirect;
use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{report, units};
use firstfault_record::{JobName, hostlist};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{self, Page};
use super::paging::Paged;
use super::records::{total_in_words, verdict_cells};
use super::widgets::{self, fact, url, when};
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::listing::{Listing, RecordKind};
use crate::store::Cursor;
use crate::store::search::{self, Filter};

const PAGE_SIZE: u32 = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// As it was pasted.
    id: String,
    cursor: Option<Cursor>,
}

impl Wanted {
    fn filter(&self) -> Filter {
        Filter {
            job: Some(self.id.trim().into()),
            cursor: self.cursor,
            limit: Some(PAGE_SIZE),
            ..Filter::default()
        }
    }
}

/// Goes to the one record that an id names, or else to its job's page.
pub async fn find(app: Shared, _: Admin, Paged(wanted, _): Paged<Wanted>) -> Result<Redirect, Refusal> {
    let (filter, step) = (wanted.filter(), JobName::parse(&wanted.id).step);
    let found = app.database.read(move |sql| search::list(sql, &filter)).await?.records;
    let of_step: Vec<_> =
        found.iter().filter(|listing| step.is_some() && listing.step() == step.as_deref()).collect();
    Ok(Redirect::to(&match (&found[..], &of_step[..]) {
        ([only], _) | (_, &[only]) => format!("/records/{}", only.id),
        _ => url("/jobs", [("id", &*wanted.id)]),
    }))
}

pub async fn page(app: Shared, _: Admin, Paged(wanted, pager): Paged<Wanted>) -> Result<Page, Refusal> {
    let filter = wanted.filter();
    let (found, total) = app.database.read(move |sql| search::list_and_count(sql, &filter)).await?;
    // Two clusters can each have a job of this id.
    let mut jobs: BTreeMap<_, Vec<&Listing>> = BTreeMap::new();
    for listing in &found.records {
        let job = &listing.job;
        jobs.entry((&job.cluster, job.array_job.as_ref().or(job.id.as_ref()), listing.user()))
            .or_default()
            .push(listing);
    }
    let whole = wanted.cursor.is_none() && found.next.is_none();
    let content = html! {
        div #live {
            @if jobs.is_empty() {
                section.card {
                    h1 { "No record of " (clip(&wanted.id, 80)) }
                    p {
                        "Only a launch that failed or was warned about has a record, and it is kept for "
                        (app.setup().settings.collector.keep_records) ". A failure on a node with no agent may not have been reported."
                    }
                }
            } @else {
                @for records in jobs.into_values() { (job(records, whole)) }
                (pager.links(&total_in_words(&total), found.next))
            }
        }
    };
    Ok(layout::page(&app, "/records", &format!("Job {}", clip(&wanted.id, 80)), content))
}

/// `whole` is false when some of the job's records are on other pages.
fn job(mut records: Vec<&Listing>, whole: bool) -> Markup {
    records.sort_by_key(|listing| {
        (listing.job.array_task, listing.job.attempt, listing.started_us, listing.at_us)
    });
    let (first, job) = (records[0], &records[0].job);
    let is_array = job.array_task.is_some();
    let id = job.array_job.as_ref().or(job.id.as_ref());
    html! {
        section.job {
            div.card {
                h1 {
                    @if let Some(id) = id { @if is_array { "Array " } @else { "Job " } (clip(id, 80)) } @else { "No scheduler's job" }
                    @if let Some(name) = &job.name { " " span.quiet { (clip(name, 80)) } }
                }
                dl.facts {
                    (fact("User", first.user().map(|name| widgets::user(&name))))
                    (fact("Cluster", job.cluster.as_ref()))
                    (fact("Scheduler", job.scheduler.as_ref().map(ToString::to_string)))
                    (fact("Account", job.account.as_ref()))
                    (fact("Partition", job.partition.as_ref()))
                }
                @if is_array && whole { (tasks_by_cause(&records)) }
            }
            div.card.flush {
                table.list.records {
                    thead { tr {
                        @if is_array { th { "Task" } }
                        th { "Attempt" } th { "Launch" } th { "When" } th { "Cause" } th { "What happened" } th { "Node" }
                    } }
                    tbody { @for listing in records { (row(listing, is_array)) } }
                }
            }
        }
    }
}

fn row(listing: &Listing, is_array: bool) -> Markup {
    html! {
        tr id={ "record-" (listing.id) } {
            @if is_array { td.tight data-label="task" { @if let Some(task) = listing.job.array_task { (task) } } }
            td.tight data-label="attempt" { (listing.attempt()) }
            td.name {
                @if let Some(step) = listing.step() { "step " (clip(step, 24)) " " }
                @if let Some(program) = &listing.program { small { (clip(program, 40)) } }
            }
            td.quiet.tight { (when(listing.at_us)) }
            (verdict_cells(listing))
        }
    }
}

fn tasks_by_cause(records: &[&Listing]) -> Markup {
    let mut causes: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for listing in records.iter().filter(|listing| listing.kind == RecordKind::Failure) {
        causes.entry(&listing.verdict.cause).or_default().extend(listing.job.array_task);
    }
    causes.values_mut().for_each(Vec::dedup);
    html! {
        @for (cause, tasks) in causes {
            p.tasks { strong { (report::words(cause)) } " in " (units::count(tasks.len() as u64, "task")) ": " code { (hostlist::ranges(tasks)) } }
        }
    }
}
