//! The live feed of incidents, and the list of single records that its filters lead to.

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use firstfault_diagnosis::report;
use firstfault_record::Cause;
use maud::{Markup, html};

use super::layout::{Page, page};
use super::widgets::{self, age, incident_card, incident_state, record_table};
use crate::api::records::Search;
use crate::database::Sql;
use crate::http::access::Admin;
use crate::http::keys::feed_key;
use crate::http::{Refusal, Shared};
use crate::store::entries;
use crate::store::incidents::{self, Incident, IncidentFilter, IncidentKind};

/// When a rack goes dark, the rest are on the page of nodes.
const MAX_CARDS: usize = 12;

pub async fn incidents(
    app: Shared,
    _: Admin,
    filter: Result<Query<IncidentFilter>, QueryRejection>,
) -> Result<Page, Refusal> {
    let filter = IncidentFilter { kind: Some(IncidentKind::Failures), state: None, ..filter?.0 };
    let read = move |sql: &mut Sql| Ok((incidents::on_nodes(sql)?, incidents::list(sql, &filter)?));
    let (on_nodes, failures) = app.database.read(read).await?;
    let key = format!("?key={}", feed_key(&app.setup()));
    let content = html! {
        (filters(&Search::default()))
        div #live {
            h2 { "Nodes that need attention" }
            @if on_nodes.is_empty() { p.card.none { "No node is suspect, and no agent is silent." } }
            @for incident in on_nodes.iter().take(MAX_CARDS) { (incident_card(incident, "/")) }
            @if on_nodes.len() > MAX_CARDS { p { a href="/nodes" { "and " (on_nodes.len() - MAX_CARDS) " more" } } }
            h2 { "Failures, grouped" }
            div.card.flush { (groups(&failures.incidents)) }
            @if let Some(next) = failures.next { p { a href={ "/?cursor=" (String::from(next)) } { "Older" } } }
        }
        p.quiet { a href="/records?kind=warning" { "Early warnings" } " · " a href={ "/feed.atom" (key) } { "Atom feed" } }
    };
    Ok(page(&app, "/", "Feed", content))
}

fn groups(incidents: &[Incident]) -> Markup {
    html! {
        @if incidents.is_empty() { p.none { "No job has failed lately." } } @else {
            table.groups {
                thead { tr { th { "Last" } th.number { "Count" } th { "Cause" } th { "What happened" } th { "Users" } th { "Node" } } }
                tbody {
                    @for incident in incidents {
                        tr {
                            td.quiet.tight { (age(incident.last_us)) }
                            td.number.count { (incident.count) }
                            td.tight { @if let Some(cause) = &incident.cause { (widgets::cause(cause, &incident.owner)) } }
                            td {
                                a.subject href={ "/incidents/" (incident.id) } { strong { (incident.title) } } " " (incident_state(incident))
                                @if let Some(clue) = incident.evidence.last() { div.quiet { (clue.text) } }
                            }
                            td.tight { @for name in incident.users.iter().take(3) { (widgets::user(name)) " " } @if incident.users.len() > 3 { "…" } }
                            td.tight { @if let Some(host) = &incident.node { (widgets::node(host)) } }
                        }
                    }
                }
            }
        }
    }
}

pub async fn records(
    app: Shared,
    _: Admin,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Page, Refusal> {
    let Query(search) = search?;
    let filter = search.filter()?;
    let found = app.database.read(move |sql| entries::list(sql, &filter)).await?;
    let older = found
        .next
        .and_then(|next| serde_urlencoded::to_string(Search { cursor: Some(next), ..search.clone() }).ok());
    let none = if older.is_some() {
        "No match among these records. There are older ones."
    } else {
        "No record matches."
    };
    let content = html! {
        (filters(&search))
        div #live {
            div.card.flush { (record_table(&found.records, none)) }
            @if let Some(query) = older { p { a href={ "/records?" (query) } { "Older" } } }
        }
    };
    Ok(page(&app, "/records", "Records", content))
}

fn filters(search: &Search) -> Markup {
    let field = |name: &str, label: &str, value: &str, hint: &str| {
        html! {
            label class=(name) { (label) input name=(name) value=(value) placeholder=(hint); }
        }
    };
    let kinds = [("failure", "failures"), ("warning", "early warnings"), ("all", "everything")];
    html! {
        form.filters action="/records" role="search" {
            (field("text", "Text", &search.text, "summary, program, function"))
            label { "Cause" select name="cause" {
                option value="" { "any" }
                @for cause in Cause::ALL.iter().filter(|cause| **cause != Cause::None) {
                    option value=(cause) selected[cause.as_str() == search.cause] { (report::words(cause)) }
                }
            } }
            (field("user", "User", &search.user, ""))
            (field("node", "Node", &search.node, ""))
            (field("job", "Job", &search.job, ""))
            (field("since", "Since", &search.since, "24h"))
            (field("until", "Until", &search.until, "now"))
            label { "Show" select name="kind" {
                @for (kind, label) in kinds { option value=(kind) selected[kind == search.kind] { (label) } }
            } }
            @if !search.incident.is_empty() { input type="hidden" name="incident" value=(search.incident); }
            button.primary { "Filter" }
        }
    }
}
