//! The facts that a verdict rests on.

use firstfault_record::{Cause, Evidence, Finding, Observer, Peer, PeerState, hostlist};

use super::phrases::{self, MAX_RANGES_CHARS, signal_from};
use super::{crash, memory};
use crate::facts::{Facts, Watched};
use crate::hypotheses::{Event, Hypothesis, Note, Stop, Tier};
use crate::precedence::{Ranking, Who};
use crate::{escape, hang, signals, units};

const MAX_LOST_NODES: usize = 3;

pub fn all(facts: &Facts, ranking: &Ranking) -> Vec<Evidence> {
    let first = &ranking.first;
    let mut all = of_event(facts, first);
    all.extend(memory::remarks(first).into_iter().map(remark));
    all.extend(first.lines.iter().map(|finding| line(finding)));
    if let Some(Watched { observer, .. }) = first.process {
        all.extend(first.notes.iter().filter_map(|note| of_note(facts, observer, note)));
        all.extend(
            crash::remarks(facts, observer, first).into_iter().map(|text| seen(facts, observer, None, text)),
        );
    }
    all.extend(first.notes.iter().filter_map(waiting).map(remark));
    match &ranking.placement.who {
        Who::FirstOf(ranks) => {
            let ranks = escape::clip(ranks, 2 * MAX_RANGES_CHARS);
            all.push(remark(format!("ranks {ranks} failed alike; this one was first")));
        }
        Who::Tie(_) => all.push(remark("the nodes' clocks cannot tell which of them was first".to_owned())),
        _ => {}
    }
    if first.cause == Cause::TimeLimit {
        all.extend(hang::before_time_limit(facts.record));
    }
    // A worker that was OOM-killed, and that the launch got over.
    let survived =
        ranking.all.iter().find(|other| other.tier == Tier::Stalled && other.cause == Cause::OutOfMemory);
    all.extend(
        survived
            .filter(|_| first.cause != Cause::OutOfMemory)
            .into_iter()
            .flat_map(|kill| of_event(facts, kill)),
    );
    all
}

pub fn line(finding: &Finding) -> Evidence {
    let line = Some(finding.line).filter(|&line| line > 0);
    Evidence {
        text: finding.text.clone(),
        at_us: None,
        host: finding.host.clone(),
        file: finding.file.clone(),
        line,
    }
}

/// A fact that continues the one before it.
fn remark(text: String) -> Evidence {
    Evidence { text, ..Evidence::default() }
}

/// A fact that `observer` saw at one of its own times.
fn seen(facts: &Facts, observer: &Observer, at_us: Option<i64>, text: String) -> Evidence {
    let at_us = at_us.map(|at_us| facts.moment(observer, at_us).at_us);
    Evidence { text, at_us, host: observer.host.clone(), ..Evidence::default() }
}

fn of_event(facts: &Facts, first: &Hypothesis) -> Vec<Evidence> {
    match (&first.event, first.process) {
        (Event::End { .. }, Some(process)) => of_end(first, process),
        (Event::OomKill { observer, kill }, _) => {
            vec![seen(facts, observer, Some(kill.at_us), memory::kill(kill))]
        }
        (Event::Hang(hang), _) => hang.evidence.clone(),
        (Event::Stop(stop), _) => of_stop(facts, stop),
        (Event::LostNode { hosts, gone, stop }, _) => {
            let mut all: Vec<Evidence> =
                gone.iter().take(MAX_LOST_NODES).map(|peer| last_heard(peer)).collect();
            all.extend(stop.iter().flat_map(|(_, stop)| of_stop(facts, stop)));
            all.extend(
                hosts
                    .first()
                    .filter(|_| gone.is_empty())
                    .map(|host| remark(format!("{host} alone has not reported"))),
            );
            all
        }
        (Event::UnheardAbort { code }, _) => {
            vec![remark(format!(
                "the launcher stopped every rank, though none had failed, and exited with code {code}"
            ))]
        }
        _ => Vec::new(),
    }
}

fn of_end(first: &Hypothesis, Watched { observer, rank }: Watched) -> Vec<Evidence> {
    let sender = if let Event::End { sender, .. } = first.event { sender } else { None };
    let end = match (first.crash(), sender.or(rank.killed_by.as_ref())) {
        (Some(crash), _) if rank.signal != Some(crash.signal) => {
            format!("took {}, and then {}", signals::name(crash.signal), phrases::end(rank))
        }
        (None, Some(sent)) if first.cause == Cause::Killed => format!("got {}", signal_from(sent)),
        _ if first.tier == Tier::Fault && rank.told_to_stop.is_some() => {
            "was stopped after it had given up".to_owned()
        }
        _ => phrases::end(rank),
    };
    let text = format!("{} {end}", phrases::process(rank.pid, rank.command.as_deref()));
    let at_us = first.moment.map(|moment| moment.at_us);
    let mut all = vec![Evidence { text, at_us, host: observer.host.clone(), ..Evidence::default() }];
    if first.cause == Cause::MissingFinalize && first.lines.is_empty() {
        let how = match rank.left_early {
            true => "seconds later, its neighbours were still inside MPI",
            false => "it left while the other ranks were still running",
        };
        all.push(remark(how.to_owned()));
    }
    all
}

fn of_stop(facts: &Facts, stop: &Stop) -> Vec<Evidence> {
    let signal = stop.signal.map(|signal| {
        let target = match signal.target {
            None | Some("firstfault") => "the job",
            Some("slurm_script") => "the job's script",
            Some(name) => name,
        };
        seen(
            facts,
            signal.observer,
            Some(signal.sent.at_us),
            format!("{target} got {}", signal_from(signal.sent)),
        )
    });
    let statement = stop.statement.map(|(observer, end)| seen(facts, observer, None, end.text.clone()));
    let limit = stop
        .exceeded_bytes
        .map(|limit| remark(format!("the job was over its limit of {}", units::bytes(limit))));
    [signal, statement, limit].into_iter().flatten().collect()
}

fn last_heard(peer: &Peer) -> Evidence {
    let text = if peer.state == PeerState::Rebooted {
        "the node has rebooted since"
    } else {
        "its agent's last heartbeat"
    };
    Evidence {
        text: text.to_owned(),
        at_us: peer.last_heard_us,
        host: Some(peer.host.clone()),
        ..Evidence::default()
    }
}

fn of_note(facts: &Facts, observer: &Observer, note: &Note) -> Option<Evidence> {
    Some(match note {
        Note::Hardware(event) => seen(facts, observer, Some(event.at_us), event.text.clone()),
        Note::RefusedWrite(limit) => {
            let limit = units::bytes(*limit);
            seen(
                facts,
                observer,
                None,
                format!("the C library wrote to a null pointer, under an address-space limit of {limit}"),
            )
        }
        _ => return None,
    })
}

fn waiting(note: &Note) -> Option<String> {
    let Note::InFinalize(ranks) = note else { return None };
    let numbers = hostlist::ranges(ranks.iter().filter_map(|process| process.rank.rank));
    let who = format!(
        "{} {}",
        if ranks.len() == 1 { "rank" } else { "ranks" },
        escape::clip(&numbers, MAX_RANGES_CHARS)
    );
    Some(format!("{who} then waited in MPI_Finalize, while the others waited in other MPI calls"))
}
