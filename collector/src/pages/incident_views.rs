//! An incident as a card, and incidents as a table.

use firstfault_diagnosis::units;
use maud::{Markup, html};

use super::widgets::{self, copy_button, date, when};
use crate::store::incidents::{Incident, IncidentKind, IncidentState};

/// An incident with its evidence and what can be done about it. `back` is the page that shows it.
pub fn card(incident: &Incident, back: &str) -> Markup {
    let about_node = incident.kind != IncidentKind::Failures;
    html! {
        article.card.incident.(incident.kind.as_str()).urgent[about_node && incident.state == IncidentState::Open] id={ "incident-" (incident.id) } {
            div.heading { h3 { a.subject href={ "/incidents/" (incident.id) } { (incident.title) } } (actions(incident, back)) }
            p.quiet {
                @if about_node { "Since " } @else { (units::count(incident.count, "failure")) " since " }
                (date(incident.first_us))
                @if let Some(host) = &incident.node { " · " (widgets::node(host)) }
                @for name in &incident.users { " · " (widgets::user(name)) }
                " " (state(incident))
            }
            @if about_node {
                ul.clues {
                    @for clue in &incident.evidence {
                        li {
                            span.quiet { (when(clue.at_us)) }
                            a.subject href=[clue.record.as_ref().map(|id| format!("/records/{id}"))] { (clue.text) }
                        }
                    }
                }
            }
            @if incident.kind == IncidentKind::SuspectNode && incident.state != IncidentState::Resolved { (drain(incident)) }
        }
    }
}

/// Both buttons keep their places in every state, so that a second click never takes another step.
fn actions(incident: &Incident, back: &str) -> Markup {
    let button = |step: &str, label: &str, possible: bool| {
        html! {
            form method="post" action={ "/incidents/" (incident.id) "/" (step) } {
                button name="back" value=(back) aria-disabled=[(!possible).then_some("true")] { (label) }
            }
        }
    };
    html! {
        div.actions {
            @if incident.state != IncidentState::Resolved {
                (button("acknowledge", "Acknowledge", incident.state == IncidentState::Open))
                (button("resolve", "Resolve", true))
            } @else if incident.resolved_by.is_some() {
                (button("reopen", "Undo", true))
                (button("resolve", "Resolve", false))
            }
        }
    }
}

fn drain(incident: &Incident) -> Markup {
    let id = format!("drain-{}", incident.id);
    html! {
        p.command {
            span.quiet { "To drain it" }
            @match &incident.drain_command {
                Some(command) => span { code id=(id) { (command) } " " (copy_button(&id, "Copy")) },
                None => span { "Use your scheduler's command: no job or agent has told which scheduler this node has." },
            }
        }
    }
}

fn state(incident: &Incident) -> Markup {
    html! {
        @match (incident.resolved_us, &incident.acknowledged_by) {
            (Some(at_us), _) => span.badge.good {
                "resolved " @if let Some(admin) = &incident.resolved_by { "by " (admin) " " } "at " (date(at_us))
            },
            (None, Some(admin)) => span.badge { "acknowledged by " (admin) },
            (None, None) => {},
        }
    }
}

pub fn table(incidents: &[Incident], none: &str) -> Markup {
    html! {
        div #groups.card.flush {
            @if incidents.is_empty() { p.none { (none) } } @else {
                table.list.groups {
                    thead { tr { th { "Last" } th.number { "Count" } th { "Cause" } th { "What happened" } th { "Users" } th { "Node" } } }
                    tbody { @for incident in incidents { (row(incident)) } }
                }
            }
        }
    }
}

fn row(incident: &Incident) -> Markup {
    html! {
        tr id={ "group-" (incident.id) } {
            td.quiet.tight { (when(incident.last_us)) }
            td.number.count data-label="count" { (incident.count) }
            td.tight { @if let Some(cause) = &incident.cause { (widgets::cause(cause, &incident.owner)) } }
            td.story {
                a.subject href={ "/incidents/" (incident.id) } { strong { (incident.title) } } " " (state(incident))
                @if let Some(clue) = incident.evidence.last() { div.quiet { (clue.text) } }
            }
            td.name { @for name in incident.users.iter().take(3) { (widgets::user(name)) " " } @if incident.users.len() > 3 { "…" } }
            td.name { @if let Some(host) = &incident.node { (widgets::node(host)) } }
        }
    }
}
