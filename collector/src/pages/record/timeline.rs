//! From the first fault to the end of the teardown.

use std::collections::BTreeMap;

use firstfault_diagnosis::{signals, units};
use firstfault_record::{Cause, Record, hostlist};
use maud::{Markup, html};

use super::fate::{Fate, Seen, ending};
use crate::clock::SECOND;
use crate::pages::widgets::{bar, clock};

const MAX_ROWS: usize = 40;

/// Things that happened alike, from the first of them to the last.
struct Row {
    from_us: i64,
    to_us: i64,
    class: &'static str,
    text: String,
}

pub fn section(record: &Record, ranks: &[Seen]) -> Markup {
    let mut rows = node_events(record);
    rows.extend(rank_ends(ranks));
    let moment = |at_us, text| Row { from_us: at_us, to_us: at_us, class: "stopped", text };
    let launch = &record.launch;
    let first_host = record.observers.iter().find(|observer| observer.launch.ended_us.is_some());
    let ended_us = first_host.zip(launch.ended_us).map(|(observer, at_us)| observer.common_time(at_us));
    rows.extend(
        ended_us
            .map(|at_us| moment(at_us, format!("the launcher {}", ending(launch.signal, launch.exit_code)))),
    );
    // A lost node, or a fault known from the output alone, has no rank's end to show for it.
    let fault_us = record.verdict.at_us.filter(|_| record.verdict.cause != Cause::None);
    if rows.iter().all(|row| row.class != "first") {
        rows.extend(fault_us.map(|at_us| Row { class: "first", ..moment(at_us, "the first fault".into()) }));
    }
    let Some(zero_us) = fault_us.or(rows.iter().map(|row| row.from_us).min()) else { return html! {} };
    // When there are too many, the first fault and what is nearest to it in time tell the most.
    rows.sort_by_key(|row| (row.class != "first", row.from_us.abs_diff(zero_us)));
    let left_out = rows.split_off(MAX_ROWS.min(rows.len()));
    let earlier = left_out.iter().filter(|row| row.from_us < zero_us).count();
    let length = rows.iter().map(|row| row.to_us.saturating_sub(zero_us)).max().unwrap_or(0).max(1) as f64;
    rows.extend(record.started_us.map(|at_us| moment(at_us, "the launch began".into())));
    rows.sort_by_key(|row| row.from_us);
    let place = |at_us: i64| at_us.saturating_sub(zero_us) as f64 / length;
    html! {
        section #timeline.card {
            h2 { "Timeline" }
            table.timeline {
                @for row in &rows {
                    tr {
                        td.quiet.tight { (clock(row.from_us)) }
                        td.number { (offset(row.from_us.saturating_sub(zero_us))) }
                        td.span { @if row.to_us >= zero_us { (bar(place(row.from_us), place(row.to_us) - place(row.from_us), row.class)) } }
                        td { @if row.class == "first" { strong { (row.text) } } @else { (row.text) } }
                    }
                }
            }
            @if !left_out.is_empty() {
                p.quiet { "Left out: " (earlier) " earlier and " (left_out.len() - earlier) " later events." }
            }
        }
    }
}

fn offset(us: i64) -> String {
    let sign = if us < 0 { "−" } else { "+" };
    match us.saturating_abs() {
        us if us < SECOND => format!("{sign}{} ms", us / 1000),
        us if us < 60 * SECOND => format!("{sign}{:.1} s", us as f64 / 1e6),
        us => format!("{sign}{}", units::duration((us / SECOND) as u64)),
    }
}

/// Ranks that ended in the same way share a row.
fn rank_ends(ranks: &[Seen]) -> Vec<Row> {
    let mut alike: BTreeMap<(Fate, String), Vec<(i64, &Seen)>> = BTreeMap::new();
    for seen in ranks.iter().filter(|seen| seen.fate != Fate::Unseen) {
        let Some(ended_us) = seen.rank.ended_us else { continue };
        alike
            .entry((seen.fate, seen.ending()))
            .or_default()
            .push((seen.observer.common_time(ended_us), seen));
    }
    let row = |((fate, ending), group): ((Fate, String), Vec<(i64, &Seen)>)| {
        let who = match &group[..] {
            [(_, only)] => {
                format!("{} on {}", only.name(), only.observer.host.as_deref().unwrap_or("its node"))
            }
            _ => units::count(group.len() as u64, "rank"),
        };
        let why = if fate == Fate::Stopped { format!(", {}", fate.names().1) } else { String::new() };
        folded(group.iter().map(|&(at_us, _)| at_us), fate.names().0, format!("{who} {ending}{why}"))
    };
    alike.into_iter().map(row).collect()
}

/// What kernels, schedulers and agents said. The same on many nodes shares a row.
fn node_events(record: &Record) -> Vec<Row> {
    let mut alike: BTreeMap<(&str, String), Vec<(i64, &str)>> = BTreeMap::new();
    for observer in &record.observers {
        let host = observer.host.as_deref().map_or("a node", hostlist::short_name);
        let mut note = |at_us, class, text| {
            alike.entry((class, text)).or_default().push((observer.common_time(at_us), host))
        };
        for warning in &observer.warnings {
            note(
                warning.at_us,
                "failed",
                format!("early warning about {}", warning.resource.as_str().replace('_', " ")),
            );
        }
        for kill in &observer.oom_kills {
            note(
                kill.at_us,
                "first",
                format!("the kernel's OOM killer chose {}", kill.command.as_deref().unwrap_or("a process")),
            );
        }
        for event in &observer.machine_events {
            note(event.at_us, "failed", event.text.clone());
        }
        for stop in &observer.stops {
            let sender =
                stop.sent.command.as_ref().map(|command| format!(" from {command}")).unwrap_or_default();
            note(
                stop.sent.at_us,
                "stopped",
                format!("{} got {}{sender}", stop.target, signals::name(stop.sent.signal)),
            );
        }
        for seen in observer.ranks.iter().filter_map(|rank| rank.crash.as_ref()) {
            note(seen.at_us, "failed", format!("a fault raised {}", signals::name(seen.signal)));
        }
    }
    let row = |((class, text), mut group): ((&'static str, String), Vec<(i64, &str)>)| {
        let times: Vec<i64> = group.iter().map(|&(at_us, _)| at_us).collect();
        group.dedup_by_key(|(_, host)| *host);
        let place = if let [(_, host)] = group[..] {
            host.to_owned()
        } else {
            units::count(group.len() as u64, "node")
        };
        folded(times.into_iter(), class, format!("{text} on {place}"))
    };
    alike.into_iter().map(row).collect()
}

fn folded(times: impl Iterator<Item = i64>, class: &'static str, text: String) -> Row {
    let (from_us, to_us) =
        times.fold((i64::MAX, i64::MIN), |(from, to), at_us| (from.min(at_us), to.max(at_us)));
    Row { from_us, to_us, class, text }
}
