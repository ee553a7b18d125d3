//! Ranks by node. A small job shows every rank. A large one shows a square for each node, and the
//! ranks of only those nodes where something other than the teardown happened.

use std::collections::HashMap;

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::units;
use firstfault_record::{Record, hostlist};
use maud::{Markup, html};

use super::audience::Audience;
use super::fate::{Fate, Seen};
use crate::pages::widgets::node_url;

/// Up to these sizes, every rank is drawn.
const ALL_NODES: usize = 32;
const ALL_RANKS: usize = 1024;
/// The nodes of a large job whose ranks are drawn.
const NOTABLE_NODES: usize = 12;
const RANKS_ON_A_NODE: usize = 512;

struct Node<'a> {
    host: &'a str,
    ranks: Vec<&'a Seen<'a>>,
    /// Of its most telling rank.
    fate: Fate,
}

pub fn section(record: &Record, ranks: &[Seen], audience: Audience) -> Markup {
    let nodes = by_node(ranks);
    if nodes.is_empty() && record.missing_hosts.is_empty() {
        return html! {};
    }
    let large = nodes.len() + record.missing_hosts.len() > ALL_NODES || ranks.len() > ALL_RANKS;
    let mut drawn: Vec<&Node> = nodes.iter().filter(|node| !large || node.fate <= Fate::Failed).collect();
    if large {
        drawn.sort_by_key(|node| node.fate);
        drawn.truncate(NOTABLE_NODES);
    }
    let peers: HashMap<_, _> = record
        .observers
        .iter()
        .flat_map(|observer| &observer.peers)
        .map(|peer| (&peer.host, &peer.state))
        .collect();
    let absence = |host| {
        format!("has not reported{}", peers.get(host).map(|state| format!(" ({state})")).unwrap_or_default())
    };
    html! {
        section #ranks.card.rank-map {
            h2 { "Ranks by node" }
            @if large {
                div.cells.nodes {
                    @for node in &nodes {
                        a class=(node.fate.names().0) href=[audience.link(node_url(node.host))] title={ (node.host) ": " (numbers(node)) ", " (node.fate.names().1) } {}
                    }
                    @for host in &record.missing_hosts { a.missing href=[audience.link(node_url(host))] title={ (host) " " (absence(host)) } {} }
                }
                p.quiet { "Each square is a node, coloured as its most telling rank." }
            }
            div.tiles {
                @for node in drawn { (tile(node, audience)) }
                @for host in record.missing_hosts.iter().take(NOTABLE_NODES) {
                    div.tile.absent { (host_link(host, audience)) div.quiet { (absence(host)) } }
                }
            }
            div.legend {
                @for fate in Fate::ALL {
                    @let count = ranks.iter().filter(|seen| seen.fate == fate).count();
                    @if count > 0 { span { i class=(fate.names().0) {} (fate.names().1) ": " (units::count(count as u64, "rank")) } }
                }
                @if !record.missing_hosts.is_empty() {
                    span { i.missing {} "no report: " (units::count(record.missing_hosts.len() as u64, "node")) }
                }
            }
        }
    }
}

/// In the order of each node's lowest rank.
fn by_node<'a>(ranks: &'a [Seen<'a>]) -> Vec<Node<'a>> {
    let (mut nodes, mut places) = (Vec::new(), HashMap::new());
    for seen in ranks {
        let host = seen.observer.host.as_deref().map_or("an unnamed node", hostlist::short_name);
        let place = *places.entry(host).or_insert_with(|| {
            nodes.push(Node { host, ranks: Vec::new(), fate: seen.fate });
            nodes.len() - 1
        });
        nodes[place].ranks.push(seen);
        nodes[place].fate = nodes[place].fate.min(seen.fate);
    }
    nodes
}

fn numbers(node: &Node) -> String {
    let numbers = hostlist::ranges(node.ranks.iter().filter_map(|seen| seen.rank.rank));
    let noun = if node.ranks.len() == 1 { "rank" } else { "ranks" };
    if (1..=24).contains(&numbers.len()) {
        format!("{noun} {numbers}")
    } else {
        units::count(node.ranks.len() as u64, "rank")
    }
}

fn host_link(host: &str, audience: Audience) -> Markup {
    html! { a href=[audience.link(node_url(host))] { (clip(host, 60)) } }
}

fn tile(node: &Node, audience: Audience) -> Markup {
    let mut ranks = node.ranks.clone();
    if ranks.len() > RANKS_ON_A_NODE {
        ranks.sort_by_key(|seen| seen.fate);
        ranks.truncate(RANKS_ON_A_NODE);
    }
    html! {
        div.tile {
            (host_link(node.host, audience)) " " span.quiet { (numbers(node)) }
            div.cells {
                @for seen in ranks {
                    @let peak = seen.rank.peak_rss_bytes.map(|bytes| format!(", peak {}", units::bytes(bytes)));
                    i class=(seen.fate.names().0) title={ (seen.name()) ": " (seen.ending()) (peak.unwrap_or_default()) } {}
                }
            }
        }
    }
}
