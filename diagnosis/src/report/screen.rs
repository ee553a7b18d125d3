//! The report for a terminal or a job's output file: one screen, the verdict first.

use firstfault_record::{Cause, Record, Verdict};

use super::headline::headline;
use super::names::{frame, words};
use super::parts::{Options, not_seen, source, telling_frames, tie};
use crate::{escape, units};

const WIDTH: usize = 110;
const LABEL_WIDTH: usize = 13;
/// Few facts leave room for a long reason.
const EVIDENCE_LINES: usize = 18;
const MAX_FRAMES: usize = 6;

/// The report, ending in a line break. Every word from the job is escaped.
pub fn text(record: &Record, options: &Options) -> String {
    let verdict = &record.verdict;
    let mut screen = format!("firstfault: {}\n", escape::clip(&escape::terminal(&headline(record)), 400));
    let mut row = |label: &str, limit: usize, items: Vec<Item>| screen += &draw(label, limit, &items);
    let plain = |texts: &[String]| texts.iter().map(|text| Item::new("", text, 4)).collect();
    let joined = |texts: &[String], between: &str| match texts {
        [] => Vec::new(),
        _ => vec![Item::new("", &texts.join(between), 3)],
    };

    let lines = (EVIDENCE_LINES / verdict.evidence.len().max(1)).clamp(3, 6);
    let evidence = verdict.evidence.iter().map(|fact| Item::new(&source(fact, options), &fact.text, lines));
    row(if verdict.cause == Cause::None { "noted" } else { "evidence" }, 6, evidence.collect());
    row("tied", 1, plain(tie(verdict).as_slice()));
    row("stack", usize::MAX, stack(verdict));
    row("then", 1, joined(&verdict.consequences, "; "));
    let others = verdict.alternatives.iter().map(|other| format!("{}: {}", words(&other.cause), other.why));
    row("or", 3, plain(&others.collect::<Vec<String>>()));
    row("ruled out", 1, joined(&verdict.ruled_out, ", "));
    row("not seen", 3, plain(&not_seen(record)));
    row("next", 8, plain(&verdict.advice));
    row("record", 1, options.record.iter().map(|words| Item::unbroken(words)).collect());
    screen
}

/// One entry of a row, already escaped and wrapped.
struct Item(Vec<String>);

impl Item {
    /// `text` on at most `max_lines` lines, with `lead` before the first and the rest indented.
    fn new(lead: &str, text: &str, max_lines: usize) -> Self {
        let lead = match lead {
            "" => String::new(),
            _ => format!("{}  ", escape::clip(&escape::terminal(lead), 44)),
        };
        let hang = lead.chars().count().max(2);
        let mut lines = wrap(&escape::terminal(text), WIDTH - LABEL_WIDTH - hang, max_lines);
        for (place, line) in lines.iter_mut().enumerate() {
            line.insert_str(0, &if place == 0 { lead.clone() } else { " ".repeat(hang) });
        }
        Self(lines)
    }

    /// A line that is to be copied, and so is never wrapped.
    fn unbroken(text: &str) -> Self {
        Self(vec![escape::terminal(text).into_owned()])
    }
}

fn draw(label: &str, limit: usize, items: &[Item]) -> String {
    let more = (items.len() > limit).then(|| format!("… and {} more in the record", items.len() - limit));
    let lines = items.iter().take(limit).flat_map(|item| &item.0).chain(&more);
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(lines).map(|(label, line)| format!("  {label:<0$}{line}\n", LABEL_WIDTH - 2)).collect()
}

fn stack(verdict: &Verdict) -> Vec<Item> {
    let places = telling_frames(&verdict.stack, MAX_FRAMES);
    let mut items: Vec<Item> = places
        .iter()
        .map(|&place| Item::new(&format!("#{place}"), &frame(&verdict.stack[place]), 2))
        .collect();
    let hidden = (verdict.stack.len() - places.len()) as u64;
    let mut notes = Vec::new();
    if hidden > 0 {
        notes.push(format!("{} in the record", units::count(hidden, "more frame")));
    }
    if let Some(ranks) = verdict.stack_ranks.as_ref().filter(|ranks| ranks.contains([',', '-'])) {
        notes.push(format!("the same stack in ranks {ranks}"));
    }
    if !items.is_empty() && !notes.is_empty() {
        items.push(Item::new("", &notes.join("; "), 2));
    }
    items
}

/// Breaks at spaces where it can, and ends with `…` if `max_lines` do not hold it all.
fn wrap(mut text: &str, width: usize, max_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some((edge, _)) = text.char_indices().nth(width).filter(|_| lines.len() + 1 < max_lines) {
        let cut = text[..edge].rfind(' ').filter(|&space| space > edge / 3).unwrap_or(edge);
        lines.push(text[..cut].trim_end().to_owned());
        text = text[cut..].trim_start();
    }
    lines.push(escape::clip(text, width).into_owned());
    lines
}
