//! The verdict: its summary with the job's facts, its reasoning, and its stack.

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{report, units};
use firstfault_record::{CodeOwner, Confidence, Owner, Verdict};
use maud::{Markup, html};

use super::audience::Audience;
use crate::listing::{Listing, RecordKind};
use crate::pages::records::job_url;
use crate::pages::widgets::{clock, date, fact, node_url, records_url};

pub fn heading(listing: &Listing, audience: Audience) -> Markup {
    let (verdict, failed) = (&listing.verdict, listing.kind == RecordKind::Failure);
    html! {
        section #verdict.card.verdict.urgent[failed] {
            div.heading {
                span.quiet {
                    @if listing.failed_alone() { "a launch of " }
                    a href=[audience.link(job_url(listing))] { (listing.job_name()) }
                    @if let Some(name) = &listing.job.name { " (" span { (clip(name, 80)) } ")" }
                    @if failed { " failed" }
                    @if listing.job_went_on() { ", and the job went on" }
                }
                @if failed {
                    a.badge.bad[verdict.owner == Owner::Admin] href=[audience.link(records_url("cause", verdict.cause.as_str()))] {
                        (clip(&report::words(&verdict.cause), 40))
                    }
                    span.badge.good[verdict.confidence == Confidence::Confirmed] { (verdict.confidence) }
                    @if verdict.owner == Owner::Admin { span.badge.bad { "for an admin" } }
                }
                @if listing.kind == RecordKind::Warning { span.badge.warn { "early warning" } }
                @if !listing.complete { span.badge.warn { "incomplete" } }
            }
            h1 { @if listing.kind == RecordKind::Healthy { "No failure shows" } @else { (clip(&listing.summary(), 400)) } }
            (facts(listing, audience))
        }
    }
}

fn facts(listing: &Listing, audience: Audience) -> Markup {
    let (job, launch) = (&listing.job, &listing.launch);
    let link =
        |address: Option<String>, text: &str| html! { a href=[audience.link(address)] { (clip(text, 80)) } };
    let size = format!(
        "{} on {}",
        units::count(listing.rank_count, "rank"),
        units::count(listing.node_count, "node")
    );
    let command = report::command_line(&launch.command);
    html! {
        dl.facts {
            (fact("When", Some(date(listing.at_us))))
            (fact("User", listing.user().map(|name| link(Some(records_url("user", &name)), &name))))
            (fact("Node", listing.host().map(|host| link(node_url(&host), &host))))
            (fact("Cluster", job.cluster.as_ref()))
            (fact("Step", listing.step()))
            (fact("Attempt", (job.attempt > 0).then(|| listing.attempt())))
            (fact("Account", job.account.as_ref()))
            (fact("Partition", job.partition.as_ref()))
            (fact("Size", (listing.rank_count > 0).then_some(size)))
            (fact("Ran for", listing.started_us.map(|_| units::duration(listing.seconds() as u64))))
            (fact("MPI", launch.mpi.as_ref()))
            (fact("Command", (!launch.command.is_empty()).then(|| html! { code { (command) } })))
            (fact("Could not start", launch.start_error.as_ref()))
        }
    }
}

pub fn reasoning(verdict: &Verdict) -> Markup {
    let alternatives =
        verdict.alternatives.iter().map(|other| format!("{}: {}", report::words(&other.cause), other.why));
    let tied = match &verdict.tied_ranks {
        Some(ranks) => vec![format!("ranks {ranks}")],
        None => verdict.candidates.iter().map(report::process).collect(),
    };
    let rows = [
        ("Tied for first", &tied),
        ("Then", &verdict.consequences),
        ("Could also be", &alternatives.collect()),
        ("Ruled out", &verdict.ruled_out),
        ("Not seen", &verdict.gaps),
        ("Next", &verdict.advice),
    ];
    let rows: Vec<(&str, &Vec<String>)> = rows.into_iter().filter(|(_, lines)| !lines.is_empty()).collect();
    html! {
        @if !verdict.evidence.is_empty() || !rows.is_empty() {
            dl #reasoning.card.reasoning {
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

pub fn stack(verdict: &Verdict) -> Markup {
    html! {
        @if !verdict.stack.is_empty() {
            section #stack.card {
                h2 { "Stack" @if let Some(ranks) = &verdict.stack_ranks { " " span.quiet { "of rank " (ranks) } } }
                ol.stack start="0" {
                    @for frame in &verdict.stack { li.own[frame.owner == CodeOwner::Application] { (report::frame(frame)) } }
                }
            }
        }
    }
}
