//! Pieces that several pages show.

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{report, units};
use firstfault_record::{Cause, Owner};
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::clock::{SECOND, now_us, rfc3339};
use crate::listing::{Listing, RecordKind};
use crate::store::host_key;
use crate::store::incidents::{Incident, IncidentKind, IncidentState};

/// A date and time on the collector's clock.
pub fn date(at_us: i64) -> Markup {
    html! { time datetime=(rfc3339(at_us)) { (units::date_time(at_us, &TimeZone::system())) } }
}

pub fn clock(at_us: i64) -> String {
    units::clock_time(at_us, &TimeZone::system())
}

/// How long ago, with the exact time on hover.
pub fn age(at_us: i64) -> Markup {
    let seconds = (now_us().saturating_sub(at_us) / SECOND).max(0) as u64;
    html! {
        time datetime=(rfc3339(at_us)) title=(units::date_time(at_us, &TimeZone::system())) {
            @if seconds < 60 { "just now" } @else { (units::duration(seconds)) " ago" }
        }
    }
}

/// The address of the records that match one filter.
pub fn records_url(filter: &str, value: &str) -> String {
    format!("/records?{}", serde_urlencoded::to_string([(filter, value)]).unwrap_or_default())
}

pub fn node_url(host: &str) -> String {
    let encoded = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("/nodes/{}", host_key(host).bytes().map(encoded).collect::<String>())
}

pub fn node(host: &str) -> Markup {
    html! { a href=(node_url(host)) { (clip(host, 60)) } }
}

pub fn user(name: &str) -> Markup {
    html! { a href=(records_url("user", name)) { (clip(name, 60)) } }
}

/// A cause, coloured by whose problem it is.
pub fn cause(cause: &Cause, owner: &Owner) -> Markup {
    html! {
        a.badge.bad[*owner == Owner::Admin] href=(records_url("cause", cause.as_str())) {
            (clip(&report::words(cause), 40))
        }
    }
}

/// A bar that is `part` of its full width. It is SVG because the pages' policy allows no inline style.
pub fn bar(from: f64, part: f64, class: &str) -> Markup {
    let width = (part * 100.0).clamp(0.8, 100.0);
    let x = (from * 100.0).clamp(0.0, 100.0 - width);
    html! { svg.bar aria-hidden="true" { rect class=(class) x={ (format!("{x:.2}")) "%" } width={ (format!("{width:.2}")) "%" } height="100%" rx="2" {} } }
}

pub fn record_table(records: &[Listing], none: &str) -> Markup {
    html! {
        @if records.is_empty() { p.none { (none) } } @else {
            table.records {
                thead { tr { th { "When" } th { "Job" } th { "User" } th { "Cause" } th { "What happened" } th { "Node" } } }
                tbody { @for listing in records { (record_row(listing)) } }
            }
        }
    }
}

fn record_row(listing: &Listing) -> Markup {
    html! {
        tr {
            td.quiet.tight { (age(listing.at_us)) }
            td.tight {
                (clip(listing.job_name().trim_start_matches("job "), 24))
                @if let Some(name) = &listing.job.name { " " span.quiet { (clip(name, 24)) } }
            }
            td.tight { @if let Some(name) = listing.user() { (user(&name)) } }
            td.tight {
                @match listing.kind {
                    RecordKind::Failure => (cause(&listing.verdict.cause, &listing.verdict.owner)),
                    RecordKind::Warning => span.badge.warn { "early warning" },
                    RecordKind::Healthy => span.badge.good { "no failure" },
                }
            }
            td { a.subject href={ "/records/" (listing.id) } { (clip(&listing.summary(), 200)) } }
            td.tight { @if let Some(host) = listing.host() { (node(&host)) } }
        }
    }
}

/// An incident with its evidence and what can be done about it. `back` is the page that shows it.
pub fn incident_card(incident: &Incident, back: &str) -> Markup {
    let urgent = incident.state == IncidentState::Open && incident.kind != IncidentKind::Failures;
    let step = |step: &str, label: &str| {
        html! {
            form method="post" action={ "/incidents/" (incident.id) "/" (step) } {
                button name="back" value=(back) { (label) }
            }
        }
    };
    html! {
        article.card.incident.(incident.kind.as_str()).urgent[urgent] {
            div.heading {
                h3 { a.subject href={ "/incidents/" (incident.id) } { (incident.title) } }
                (incident_state(incident))
                div.actions {
                    @if incident.state == IncidentState::Open { (step("acknowledge", "Acknowledge")) }
                    @if incident.state != IncidentState::Resolved { (step("resolve", "Resolve")) }
                }
            }
            p.quiet {
                @if incident.kind == IncidentKind::Failures { (units::count(incident.count, "failure")) " since " } @else { "Since " }
                (date(incident.first_us))
                @if let Some(host) = &incident.node { " · " (node(host)) }
                @for name in &incident.users { " · " (user(name)) }
            }
            @if incident.kind != IncidentKind::Failures {
                ul.clues {
                    @for clue in &incident.evidence {
                        li {
                            span.quiet { (age(clue.at_us)) }
                            @if let Some(id) = &clue.record { a.subject href={ "/records/" (id) } { (clue.text) } } @else { span { (clue.text) } }
                        }
                    }
                }
            }
            @if let Some(command) = incident.drain_command.as_ref().filter(|_| incident.resolved_us.is_none()) {
                p.command { span.quiet { "To drain it" } code { (command) } }
            }
        }
    }
}

pub fn incident_state(incident: &Incident) -> Markup {
    html! {
        @match (incident.state, &incident.acknowledged_by) {
            (IncidentState::Resolved, _) => span.badge.good { "resolved" },
            (IncidentState::Acknowledged, Some(admin)) => span.badge { "acknowledged by " (admin) },
            _ => {},
        }
    }
}
