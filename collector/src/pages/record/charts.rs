//! Memory and shared memory over time, against their limits.

use firstfault_diagnosis::units;
use firstfault_record::{JobMemory, MemoryLimit, MemoryUse, Observer, Record, Series, hostlist};
use maud::{Markup, html};

use super::fate::{Fate, Seen};

/// The most lines behind the one that matters.
const OTHERS: usize = 15;
const WIDTH: f64 = 380.0;
const HEIGHT: f64 = 190.0;
/// The edges of the plot. The labels are outside them.
const LEFT: f64 = 58.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = HEIGHT - 20.0;

/// A peak is marked when it is this far above the highest sample. Less may be the files that a rank has
/// mapped, which count as resident but not as the job's.
const NOTABLE_BYTES: u64 = 16 << 20;

struct Line<'a> {
    name: String,
    /// It belongs to the first fault.
    first: bool,
    observer: &'a Observer,
    series: &'a Series,
    limit_bytes: Option<u64>,
    /// The most that is known from elsewhere than the samples, which miss a burst, and who reached it.
    reached: Option<(u64, String)>,
    /// When the OOM killer struck, which is when it had that much.
    killed_us: Option<i64>,
}

pub fn section(record: &Record, ranks: &[Seen]) -> Markup {
    let (mut memory, mut shared) = (Vec::new(), Vec::new());
    for observer in &record.observers {
        if let Some(job) = &observer.memory {
            let limit_bytes = job.limit_bytes.or(record.job.limits.memory_bytes);
            let (reached, killed_us) =
                (most_held(observer, job), observer.oom_kills.first().map(|kill| kill.at_us));
            memory.push(Line {
                reached,
                killed_us,
                ..Line::of_node(record, observer, &job.usage, limit_bytes)
            });
        }
        for filesystem in observer.filesystems.iter().filter(|filesystem| filesystem.path == "/dev/shm") {
            let reached =
                Some((filesystem.peak_bytes.max(filesystem.at_fault_bytes.unwrap_or(0)), "it".into()));
            shared.push(Line {
                reached,
                ..Line::of_node(record, observer, &filesystem.usage, Some(filesystem.size_bytes))
            });
        }
    }
    let of_rank = ranks.iter().map(|seen| Line {
        name: seen.name(),
        first: seen.fate == Fate::First,
        observer: seen.observer,
        series: &seen.rank.rss,
        limit_bytes: None,
        reached: seen.rank.peak_rss_bytes.map(|bytes| (bytes, "it".into())),
        killed_us: seen
            .observer
            .oom_kills
            .iter()
            .find(|kill| kill.pid == Some(seen.rank.pid))
            .map(|kill| kill.at_us),
    });
    let charts = [
        ("Job memory", "node", memory),
        ("Resident memory", "rank", of_rank.collect()),
        ("/dev/shm", "node", shared),
    ];
    let charts: Vec<_> =
        charts.into_iter().filter_map(|(title, noun, lines)| chart(record, title, noun, lines)).collect();
    html! { @if !charts.is_empty() { div #charts.charts { @for chart in charts { (chart) } } } }
}

/// The job's peak on one node, as the OOM killer and the ranks' own peaks tell it.
fn most_held(observer: &Observer, job: &JobMemory) -> Option<(u64, String)> {
    let held = |usage: &MemoryUse| {
        usage.anonymous_bytes.unwrap_or(0).saturating_add(usage.shared_bytes.unwrap_or(0))
    };
    // What is charged against any other limit includes other jobs' memory.
    let at_kills = observer.oom_kills.iter().map(|kill| match kill.limit {
        MemoryLimit::Step | MemoryLimit::Job => held(&kill.charged).max(held(&kill.victim)),
        _ => held(&kill.victim),
    });
    let of_ranks = observer.ranks.iter().chain(&observer.script).filter_map(|rank| {
        Some((
            rank.peak_rss_bytes?,
            rank.rank.map_or_else(|| "one process".into(), |number| format!("rank {number}")),
        ))
    });
    of_ranks
        .chain(at_kills.chain(job.peak_bytes).map(|bytes| (bytes, "it".into())))
        .max_by_key(|(bytes, _)| *bytes)
}

impl<'a> Line<'a> {
    fn of_node(
        record: &Record,
        observer: &'a Observer,
        series: &'a Series,
        limit_bytes: Option<u64>,
    ) -> Self {
        let host = observer.host.as_deref().unwrap_or("a node");
        let first =
            record.verdict.origin.host.as_deref().is_some_and(|origin| hostlist::same_host(host, origin));
        Self {
            name: hostlist::short_name(host).to_owned(),
            first,
            observer,
            series,
            limit_bytes,
            reached: None,
            killed_us: None,
        }
    }

    fn highest_sample(&self) -> u64 {
        self.series.points.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }

    /// The peak that the samples missed, if they did.
    fn missed(&self) -> Option<&(u64, String)> {
        let sampled = self.highest_sample();
        self.reached.as_ref().filter(|(bytes, _)| bytes.saturating_sub(sampled) > NOTABLE_BYTES.min(sampled))
    }

    fn peak(&self) -> u64 {
        self.missed().map_or_else(|| self.highest_sample(), |(bytes, _)| *bytes)
    }

    /// Seconds since the launch began, and bytes.
    fn points(&self, record: &Record) -> impl Iterator<Item = (f64, f64)> {
        let starts = self.observer.started_us.zip(record.started_us);
        let late = starts.map_or(0.0, |(own_us, all_us)| {
            self.observer.common_time(own_us).saturating_sub(all_us) as f64 / 1e6
        });
        let killed_ms = self
            .killed_us
            .zip(self.observer.started_us)
            .map(|(at_us, own_us)| at_us.saturating_sub(own_us) / 1000);
        let last_ms = self.series.points.last().map_or(0, |&(ms, _)| ms);
        let at_kill =
            killed_ms.zip(self.missed()).map(|(ms, (bytes, _))| (last_ms.max(ms.max(0) as u64), *bytes));
        self.series
            .points
            .iter()
            .copied()
            .chain(at_kill)
            .map(move |(ms, bytes)| (late.max(0.0) + ms as f64 / 1e3, bytes as f64))
    }
}

/// Draws the first fault's line, or else the highest, in front of the next highest.
fn chart(record: &Record, title: &str, noun: &str, mut lines: Vec<Line>) -> Option<Markup> {
    lines.retain(|line| !line.series.points.is_empty());
    lines.sort_by_cached_key(|line| std::cmp::Reverse((line.first, line.peak())));
    let others = lines.len().checked_sub(1)?;
    lines.truncate(OTHERS + 1);
    let main = &lines[0];
    let top = lines.iter().map(Line::peak).chain(main.limit_bytes).max().unwrap_or(0).max(1);
    let seconds =
        lines.iter().flat_map(|line| line.points(record)).fold(1.0, |last: f64, (at, _)| last.max(at));
    let x = |at: f64| format!("{:.1}", LEFT + at / seconds * (WIDTH - LEFT - 6.0));
    let y = |bytes: f64| format!("{:.1}", BOTTOM - bytes / top as f64 * (BOTTOM - TOP));
    let path = |line: &Line| {
        line.points(record).map(|(at, bytes)| format!("{},{} ", x(at), y(bytes))).collect::<String>()
    };
    let (last_at, last_bytes) = main.points(record).last()?;
    let class = if main.first { "first" } else { "highest" };
    let missed = main.missed().map(|(bytes, who)| format!("{who} reached {}, ", units::bytes(*bytes)));
    let caption = format!(
        "{}: {}highest sample {}",
        main.name,
        missed.unwrap_or_default(),
        units::bytes(main.highest_sample())
    );
    Some(html! {
        figure.card.chart {
            h2 { (title) " " span.quiet { "by " (noun) } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ (title) ", " (caption) } {
                @for bytes in [0, top / 2, top] {
                    line.grid x1=(LEFT) x2=(WIDTH) y1=(y(bytes as f64)) y2=(y(bytes as f64)) {}
                    text x=(LEFT - 6.0) y=(y(bytes as f64)) dy="4" text-anchor="end" { (units::bytes(bytes)) }
                }
                text x=(LEFT) y=(HEIGHT - 4.0) { "start" }
                text x=(WIDTH) y=(HEIGHT - 4.0) text-anchor="end" { (units::duration(seconds.round() as u64)) }
                @if let Some(limit) = main.limit_bytes {
                    line.limit x1=(LEFT) x2=(WIDTH) y1=(y(limit as f64)) y2=(y(limit as f64)) {}
                    text x=(LEFT) y=(y(limit as f64)) dy="-5" { "limit " (units::bytes(limit)) }
                }
                @for line in &lines[1..] { polyline points=(path(line)) { title { (line.name) } } }
                @if let Some(line) = lines.iter().filter(|line| line.missed().is_some()).rev().max_by_key(|line| line.peak()) {
                    line.peak.first[line.first].highest[!line.first] x1=(LEFT) x2=(WIDTH) y1=(y(line.peak() as f64)) y2=(y(line.peak() as f64)) {}
                    text x=(WIDTH) y=(y(line.peak() as f64)) dy="-5" text-anchor="end" { "peak " (units::bytes(line.peak())) " (" (line.name) ")" }
                }
                polyline class=(class) points=(path(main)) {}
                circle class=(class) cx=(x(last_at)) cy=(y(last_bytes)) r="3" {}
            }
            figcaption.legend {
                span { i class=(class) {} (caption) }
                @if others > 0 {
                    span { i.stopped {} @if others > OTHERS { "the highest " (OTHERS) " of " } (units::count(others as u64, &format!("other {noun}"))) }
                }
            }
        }
    })
}
