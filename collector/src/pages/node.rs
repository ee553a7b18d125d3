//! All nodes at a glance, and one node in full.

use std::collections::HashMap;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use firstfault_diagnosis::units;
use firstfault_record::{PeerState, is_valid_id};
use maud::{Markup, html};

use super::incident_views::card;
use super::layout::{self, Page};
use super::paging::{Paged, Position};
use super::records;
use super::widgets::{date, fact, node_url, when};
use crate::clock::now_us;
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::{NoParameters, Refusal, Shared};
use crate::store::incidents::{self, Incident, IncidentKind, IncidentState};
use crate::store::nodes::NodeStatus;
use crate::store::search::{self, Filter};
use crate::store::{host_key, nodes};

/// What the heartbeats say of a node's agent, and the class that colours it.
type Condition = (&'static str, &'static str);

const SILENT: Condition = ("Silent", "warn");
const OVERDUE: Condition = ("Heartbeat overdue", "warn");
const STOPPED: Condition = ("Agent stopped", "");
const HEARD: Condition = ("Sending heartbeats", "good");

fn condition(node: &NodeStatus) -> Condition {
    match node.state {
        PeerState::Silent => SILENT,
        PeerState::Stopped => STOPPED,
        _ if node.is_overdue(now_us()) => OVERDUE,
        _ => HEARD,
    }
}

fn is_suspicion(incident: &Incident) -> bool {
    incident.kind == IncidentKind::SuspectNode && incident.state != IncidentState::Resolved
}

pub async fn list(app: Shared, _: Admin, _: NoParameters) -> Result<Page, Refusal> {
    let (all, trouble) = app.database.read(|sql| Ok((nodes::all(sql)?, incidents::on_nodes(sql)?))).await?;
    let mut suspects: Vec<_> = trouble
        .iter()
        .filter(|incident| is_suspicion(incident))
        .flat_map(|incident| &incident.node)
        .collect();
    alphanumeric_sort::sort_str_slice(&mut suspects);
    let mut groups = vec![(("Suspect", "bad"), suspects)];
    groups.extend([SILENT, OVERDUE, STOPPED, HEARD].map(|wanted| {
        (wanted, all.iter().filter(|node| condition(node) == wanted).map(|node| &node.host).collect())
    }));
    let content = html! {
        div #live {
            @if all.is_empty() { p.card.none { "No agent has sent a heartbeat yet." } }
            @for (place, ((name, class), hosts)) in groups.iter().enumerate().filter(|(_, (_, hosts))| !hosts.is_empty()) {
                section id={ "nodes-" (place) } {
                    h2 { (name) " " span.quiet { (hosts.len()) } }
                    div.card.hosts { @for host in hosts { a.badge.(class) id={ "node-" (place) "-" (host) } href=[node_url(host)] { (host) } } }
                }
            }
        }
    };
    Ok(layout::page(&app, "/nodes", "Nodes", content))
}

/// A node that nothing is known of has a page too, because a record's ranks link to it.
pub async fn page(
    app: Shared,
    _: Admin,
    host: Result<Path<String>, PathRejection>,
    Paged(position, pager): Paged<Position>,
) -> Result<Page, Refusal> {
    let host =
        Some(host_key(&host?)).filter(|host| is_valid_id(host)).ok_or_else(|| Refusal::not_found("node"))?;
    let (name, window) = (host.clone(), app.setup().settings.collector.incident_window);
    let since_us = now_us() - app.setup().incident_window_us();
    let read = move |sql: &mut Sql| {
        let filter = Filter { node: Some(name.clone()), cursor: position.cursor, ..Filter::failures() };
        let work: HashMap<String, i64> = nodes::work(sql, since_us)?.into_iter().collect();
        Ok((
            nodes::find(sql, &name)?,
            incidents::of_node(sql, &name)?,
            search::list_and_count(sql, &filter)?,
            work,
        ))
    };
    let (status, incidents, faults, work) = app.database.read(read).await?;
    let (launches, all_launches) = (work.get(&host).copied().unwrap_or(0), work.values().sum::<i64>());
    let share = (all_launches > 0)
        .then(|| format!(" ({:.1}% of all)", 100.0 * launches as f64 / all_launches as f64));
    let content = html! {
        div #live {
            section.card {
                h1 { (host) @if incidents.iter().any(is_suspicion) { " " span.badge.bad { "suspect" } } }
                dl.facts {
                    @match &status {
                        Some(status) => {
                            (agent(status))
                            (fact(&format!("Launches in {window}"), Some(format!("{launches}{}", share.unwrap_or_default()))))
                        },
                        None => (fact("Agent", Some("never heard"))),
                    }
                }
            }
            @if !incidents.is_empty() {
                section #incidents { h2 { "Incidents" } @for incident in &incidents { (card(incident, &pager.here())) } }
            }
            section #faults { h2 { "First faults on this node" } (records::list(&faults, &pager)) }
        }
    };
    Ok(layout::page(&app, "/nodes", &host, content))
}

fn agent(status: &NodeStatus) -> Markup {
    let (heartbeat, (name, class)) = (&status.heartbeat, condition(status));
    let spool = format!(
        "{} waiting, {} dropped",
        units::count(heartbeat.spooled_records, "record"),
        heartbeat.dropped_records
    );
    html! {
        (fact("Agent", Some(html! { span.badge.(class) { (name) } })))
        (fact("Last heard", Some(when(status.heard_us))))
        (fact("Cluster", heartbeat.cluster.as_ref()))
        (fact("Version", heartbeat.version.as_ref()))
        (fact("Scheduler", heartbeat.scheduler.as_ref().map(ToString::to_string)))
        (fact("Back from a reboot", status.reboot.map(|reboot| date(reboot.back_us))))
        (fact("Spool", Some(spool)))
    }
}
