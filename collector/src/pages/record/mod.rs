//! One record: the verdict first, then all that it rests on.

mod charts;
mod rank_map;
mod timeline;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use firstfault_diagnosis::{report, signals, units};
use firstfault_record::{CodeOwner, Confidence, Observer, Origin, Owner, Rank, Record, SenderRole, Verdict};
use maud::{Markup, html};

use super::layout::{self, Page};
use super::widgets::{self, clock, date};
use crate::clock::SECOND;
use crate::conclusion::Concluded;
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::listing::{Listing, RecordKind};

pub async fn page(app: Shared, _: Admin, id: Result<Path<String>, PathRejection>) -> Result<Page, Refusal> {
    let found = app.conclusions.current(&app.database, &id?).await?;
    let Concluded { launch, record } = found.ok_or_else(|| Refusal::not_found("record"))?;
    let listing = Listing::new(&record, launch.received_us, launch.reported_us);
    let content = tokio::task::block_in_place(|| {
        let ranks = Seen::all(&record);
        html! {
            (heading(&record, &listing))
            (reasoning(&record.verdict))
            (stack(&record.verdict))
            (charts::section(&record, &ranks))
            (timeline::section(&record, &ranks))
            (rank_map::section(&record, &ranks))
            p.quiet { "Record " code { (record.id) } " · " a href={ "/api/v1/records/" (record.id) } { "JSON" } }
        }
    });
    Ok(layout::page(&app, "/records", &listing.job_name(), content))
}

fn heading(record: &Record, listing: &Listing) -> Markup {
    let (verdict, job, failed) = (&record.verdict, &record.job, listing.kind == RecordKind::Failure);
    let fact = |name: &str, value: Option<Markup>| html! { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } };
    let text = |value: Option<String>| value.map(|value| html! { (value) });
    let ran = record
        .started_us
        .map(|started_us| record.ended_us.unwrap_or(listing.at_us).saturating_sub(started_us));
    let size = format!(
        "{} on {}",
        units::count(listing.rank_count, "rank"),
        units::count(listing.node_count, "node")
    );
    html! {
        section.card.verdict.urgent[failed] {
            div.heading {
                span.quiet { (listing.job_name()) @if let Some(name) = &job.name { " (" (name) ")" } @if failed { " failed" } }
                @if failed {
                    (widgets::cause(&verdict.cause, &verdict.owner))
                    span.badge.good[verdict.confidence == Confidence::Confirmed] { (verdict.confidence) }
                    @if verdict.owner == Owner::Admin { span.badge.bad { "for an admin" } }
                }
                @if listing.kind == RecordKind::Warning { span.badge.warn { "early warning" } }
                @if !record.complete { span.badge.warn { "incomplete" } }
            }
            h1 { @if listing.kind == RecordKind::Healthy { "No failure shows" } @else { (listing.summary()) } }
            dl.facts {
                (fact("When", Some(date(listing.at_us))))
                (fact("User", listing.user().map(|name| widgets::user(&name))))
                (fact("Node", listing.host().map(|host| widgets::node(&host))))
                (fact("Size", text((listing.rank_count > 0).then_some(size))))
                (fact("Ran for", text(ran.map(|ran_us| units::duration((ran_us / SECOND).max(0) as u64)))))
                (fact("MPI", text(record.launch.mpi.clone())))
                (fact("Command", (!record.launch.command.is_empty()).then(|| html! { code { (record.launch.command.join(" ")) } })))
            }
        }
    }
}

fn reasoning(verdict: &Verdict) -> Markup {
    let alternatives =
        verdict.alternatives.iter().map(|other| format!("{}: {}", report::words(&other.cause), other.why));
    let rows = [
        ("Tied for first", &verdict.candidates.iter().map(report::process).collect()),
        ("Then", &verdict.consequences),
        ("Could also be", &alternatives.collect()),
        ("Ruled out", &verdict.ruled_out),
        ("Not seen", &verdict.gaps),
        ("Next", &verdict.advice),
    ];
    let rows: Vec<(&str, &Vec<String>)> = rows.into_iter().filter(|(_, lines)| !lines.is_empty()).collect();
    html! {
        @if !verdict.evidence.is_empty() || !rows.is_empty() {
            dl.card.reasoning {
                @if !verdict.evidence.is_empty() {
                    dt { "Evidence" }
                    dd.evidence {
                        @for evidence in &verdict.evidence {
                            div {
                                @if let Some(at_us) = evidence.at_us { span.quiet { (clock(at_us)) " " } }
                                @if let Some(host) = &evidence.host { span.quiet { (host) " " } }
                                @if let Some(line) = evidence.line { span.quiet { (evidence.file.as_deref().unwrap_or("line")) ":" (line) " " } }
                                (evidence.text)
                            }
                        }
                    }
                }
                @for (label, lines) in rows { dt { (label) } dd { @for line in lines { div { (line) } } } }
            }
        }
    }
}

fn stack(verdict: &Verdict) -> Markup {
    html! {
        @if !verdict.stack.is_empty() {
            section.card {
                h2 { "Stack" @if let Some(ranks) = &verdict.stack_ranks { " " span.quiet { "of rank " (ranks) } } }
                ol.stack start="0" {
                    @for frame in &verdict.stack { li.own[frame.owner == CodeOwner::Application] { (report::frame(frame)) } }
                }
            }
        }
    }
}

/// How a rank ended, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    First,
    Failed,
    Stopped,
    Unseen,
    Finished,
}

impl Fate {
    const ALL: [Self; 5] = [Self::First, Self::Failed, Self::Stopped, Self::Unseen, Self::Finished];

    /// Its class in the style sheet, and its label.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::First => ("first", "first fault"),
            Self::Failed => ("failed", "failed too"),
            Self::Stopped => ("stopped", "stopped by the launcher or scheduler"),
            Self::Unseen => ("unseen", "not seen to end"),
            Self::Finished => ("finished", "exited with 0"),
        }
    }
}

/// A rank, with the observer that saw it.
struct Seen<'a> {
    observer: &'a Observer,
    rank: &'a Rank,
    fate: Fate,
}

impl<'a> Seen<'a> {
    fn all(record: &'a Record) -> Vec<Self> {
        let verdict = &record.verdict;
        let see = |(observer, rank): (&'a Observer, &'a Rank)| {
            let is = |origin: &Origin| match origin.rank {
                Some(number) => rank.rank == Some(number),
                None => origin.pid == Some(rank.pid) && origin.host == observer.host,
            };
            let mut senders = rank.killed_by.iter().chain(&rank.told_to_stop).map(|sent| &sent.role);
            let fate = match (rank.signal, rank.exit_code) {
                _ if is(&verdict.origin) || verdict.candidates.iter().any(is) => Fate::First,
                (None, None) => Fate::Unseen,
                (None, Some(0)) => Fate::Finished,
                _ if senders.any(|role| matches!(role, SenderRole::Launcher | SenderRole::Scheduler)) => {
                    Fate::Stopped
                }
                _ => Fate::Failed,
            };
            Self { observer, rank, fate }
        };
        record.observed_ranks().into_iter().map(see).collect()
    }

    fn name(&self) -> String {
        self.rank.rank.map_or_else(|| format!("pid {}", self.rank.pid), |number| format!("rank {number}"))
    }

    fn ending(&self) -> String {
        ending(self.rank.signal, self.rank.exit_code)
    }
}

fn ending(signal: Option<i32>, exit_code: Option<i32>) -> String {
    match (signal, exit_code) {
        (Some(signal), _) => format!("died of {}", signals::name(signal)),
        (None, Some(code)) => format!("exited with {code}"),
        (None, None) => "not seen to end".into(),
    }
}
