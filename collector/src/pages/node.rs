//! All nodes at a glance, and one node in full.

use std::collections::HashMap;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use firstfault_diagnosis::units;
use firstfault_record::PeerState;
use maud::{Markup, html};

use super::layout::{self, Page};
use super::widgets::{age, date, incident_card, node_url, record_table, records_url};
use crate::clock::now_us;
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::{Refusal, Shared};
use crate::listing::RecordKind;
use crate::store::entries::{self, Filter};
use crate::store::incidents::{self, IncidentKind};
use crate::store::nodes::NodeStatus;
use crate::store::{host_key, nodes};

pub async fn list(app: Shared, _: Admin) -> Result<Page, Refusal> {
    let (mut all, trouble) =
        app.database.read(|sql| Ok((nodes::all(sql)?, incidents::on_nodes(sql)?))).await?;
    // So that n9 comes before n10.
    all.sort_by_cached_key(|node| {
        (node.host.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), node.host.len())
    });
    let suspects = trouble.iter().filter(|incident| incident.kind == IncidentKind::SuspectNode);
    let hosts_in =
        |state| all.iter().filter(|node| node.state == state).map(|node| &node.host).collect::<Vec<_>>();
    let groups = [
        ("Suspect", "bad", suspects.filter_map(|incident| incident.node.as_ref()).collect()),
        ("Silent", "warn", hosts_in(PeerState::Silent)),
        ("Agent stopped", "", hosts_in(PeerState::Stopped)),
        ("Sending heartbeats", "good", hosts_in(PeerState::Alive)),
    ];
    let content = html! {
        div #live {
            @if all.is_empty() { p.card.none { "No agent has sent a heartbeat yet." } }
            @for (name, class, hosts) in groups.iter().filter(|(_, _, hosts)| !hosts.is_empty()) {
                h2 { (name) " " span.quiet { (hosts.len()) } }
                div.card.hosts { @for host in hosts { a.badge.(class) href=(node_url(host)) { (host) } } }
            }
        }
    };
    Ok(layout::page(&app, "/nodes", "Nodes", content))
}

pub async fn page(app: Shared, _: Admin, host: Result<Path<String>, PathRejection>) -> Result<Page, Refusal> {
    let host = host_key(&host?);
    let (name, window) = (host.clone(), app.setup().settings.collector.incident_window);
    let since_us = now_us() - app.setup().incident_window_us();
    let read = move |sql: &mut Sql| {
        let filter =
            Filter { kind: Some(RecordKind::Failure), node: Some(name.clone()), ..Filter::default() };
        let work: HashMap<String, i64> = nodes::work(sql, since_us)?.into_iter().collect();
        Ok((nodes::find(sql, &name)?, incidents::of_node(sql, &name)?, entries::list(sql, &filter)?, work))
    };
    let (status, incidents, faults, work) = app.database.read(read).await?;
    if status.is_none() && incidents.is_empty() && faults.records.is_empty() {
        return Err(Refusal::not_found("node in any heartbeat or first fault"));
    }
    let (launches, all_launches) = (work.get(&host).copied().unwrap_or(0), work.values().sum::<i64>());
    let content = html! {
        div #live {
            section.card {
                h1 { (host) }
                dl.facts {
                    @if let Some(status) = &status { (agent(status)) } @else { div { dt { "Agent" } dd { "never heard" } } }
                    div {
                        dt { "Launches in " (window) }
                        dd { (launches) @if all_launches > 0 { (format!(" ({:.1}% of all)", 100.0 * launches as f64 / all_launches as f64)) } }
                    }
                }
            }
            @if !incidents.is_empty() { h2 { "Incidents" } }
            @for incident in &incidents { (incident_card(incident, &node_url(&host))) }
            h2 { "First faults on this node" }
            div.card.flush { (record_table(&faults.records, "None.")) }
            @if faults.next.is_some() { p { a href=(records_url("node", &host)) { "All of them" } } }
        }
    };
    Ok(layout::page(&app, "/nodes", &host, content))
}

fn agent(status: &NodeStatus) -> Markup {
    let heartbeat = &status.heartbeat;
    html! {
        div { dt { "Agent" } dd { span.badge.good[status.state == PeerState::Alive].warn[status.state == PeerState::Silent] { (status.state) } } }
        div { dt { "Last heard" } dd { (age(status.heard_us)) } }
        @if let Some(version) = &heartbeat.version { div { dt { "Version" } dd { (version) } } }
        @if let Some(scheduler) = &heartbeat.scheduler { div { dt { "Scheduler" } dd { (scheduler) } } }
        @if let Some(reboot) = status.reboot { div { dt { "Back from a reboot" } dd { (date(reboot.back_us)) } } }
        div { dt { "Spool" } dd { (units::count(heartbeat.spooled_records, "record")) " waiting, " (heartbeat.dropped_records) " dropped" } }
    }
}
