//! The live feed: nodes that need attention, and failures in groups.

use std::cmp::Reverse;

use firstfault_diagnosis::units;
use maud::{Markup, html};

use super::incident_views::{card, table};
use super::layout::{self, Page};
use super::paging::{Paged, Position};
use super::records::filters;
use super::widgets::date;
use crate::clock::{MINUTE, now_us};
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::keys::feed_key;
use crate::http::{Refusal, Shared};
use crate::search::Search;
use crate::store::incidents::{self, Incident, IncidentFilter, IncidentKind, IncidentState};
use crate::store::nodes::{self, Census};

/// When a rack goes dark, the rest are on the page of nodes.
const MAX_CARDS: usize = 12;
/// How long a resolved card keeps its place. It can be undone there, and no other card moves under
/// the pointer that has just clicked it.
const LINGER_US: i64 = 2 * MINUTE;

pub async fn page(app: Shared, _: Admin, Paged(position, pager): Paged<Position>) -> Result<Page, Refusal> {
    let filter = IncidentFilter {
        kind: Some(IncidentKind::Failures),
        cursor: position.cursor,
        ..IncidentFilter::default()
    };
    let read = move |sql: &mut Sql| {
        let mut on_nodes = incidents::on_nodes(sql)?;
        on_nodes.extend(incidents::lately_resolved(sql, now_us() - LINGER_US)?);
        on_nodes.sort_by_key(|incident| (incident.kind != IncidentKind::SuspectNode, Reverse(incident.id)));
        on_nodes.dedup_by_key(|incident| incident.id);
        Ok((
            on_nodes,
            nodes::census(sql, now_us())?,
            incidents::list(sql, &filter)?,
            incidents::count(sql, &filter)?,
        ))
    };
    let (on_nodes, census, failures, total) = app.database.read(read).await?;
    let content = html! {
        div.wide-only { (filters(&Search::default())) }
        div #live {
            h2 { "Nodes that need attention" }
            (nodes_section(&on_nodes, &census, &pager.here()))
            h2 { "Failures, grouped" }
            (table(&failures.incidents, "No failure is unresolved."))
            (pager.links(&units::count(total as u64, "group"), failures.next))
        }
        p.quiet {
            a href="/incidents?state=resolved" { "Resolved incidents" } " · "
            a href="/records?kind=warning" { "Early warnings" } " · "
            a href={ "/feed.atom?key=" (feed_key(&app.setup())) } { "Atom feed" }
        }
    };
    Ok(layout::page(&app, "/", "Feed", content))
}

fn nodes_section(on_nodes: &[Incident], census: &Census, here: &str) -> Markup {
    let unresolved =
        || on_nodes.iter().enumerate().filter(|(_, incident)| incident.state != IncidentState::Resolved);
    let shown = unresolved().nth(MAX_CARDS).map_or(on_nodes.len(), |(place, _)| place);
    let suspects = unresolved().any(|(_, incident)| incident.kind == IncidentKind::SuspectNode);
    let agents = |count: i64| units::count(count as u64, "agent");
    html! {
        @if census.heard == 0 {
            p #deaf.card.urgent role="alert" {
                @match census.heard_us {
                    Some(heard_us) => { strong { "No agent is being heard." } " The last heartbeat came at " (date(heard_us)) ". " },
                    None => { strong { "No agent has sent a heartbeat yet." } " " },
                }
                "Failures may be going unreported: run " code { "firstfault doctor" } " on a node."
            }
        }
        @for incident in &on_nodes[..shown] { (card(incident, here)) }
        @if shown < on_nodes.len() { p #more { a href="/nodes" { "and " (unresolved().count() - MAX_CARDS) " more" } } }
        @if census.heard_us.is_some() {
            p #census.card.none {
                @if !suspects { "No node is suspect. " }
                a href="/nodes" {
                    (agents(census.heard)) " heard on time, " (census.unheard) " silent"
                    @if census.stopped > 0 { ", " (census.stopped) " stopped" }
                }
                "."
            }
        }
    }
}
