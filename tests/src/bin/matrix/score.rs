//! Holds each verdict against the injected truth, and adds up the scoreboard.

use std::collections::BTreeMap;

use firstfault_record::{Cause, Confidence, Record};

/// The right verdict. A rank or host of `None` means that blaming one is wrong.
#[derive(serde::Serialize)]
pub struct Expected {
    pub cause: Cause,
    /// Not scored where several ranks fail together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Option<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Right,
    Unknown,
    Wrong,
}

fn mark<T: PartialEq>(expected: Option<T>, got: Option<T>) -> Mark {
    match got {
        _ if got == expected => Mark::Right,
        None => Mark::Unknown,
        Some(_) => Mark::Wrong,
    }
}

/// How one job was judged.
#[derive(Default)]
pub struct Score {
    healthy: bool,
    /// Cause, rank and host.
    marks: [Option<Mark>; 3],
    confirmed: bool,
    records: usize,
    /// What was expected and what came, if they differ.
    pub miss: Option<String>,
}

impl Score {
    pub fn new(expected: &Expected, records: &[Record]) -> Self {
        let verdict = records.first().map(|record| record.verdict.clone()).unwrap_or_default();
        let got = match records.len() {
            0 => "no record".to_owned(),
            1 => format!("{} ({}): {}", verdict.cause, verdict.confidence, verdict.summary),
            count => format!("{count} records, the first {}: {}", verdict.cause, verdict.summary),
        };
        if expected.cause == Cause::None {
            let miss = (!records.is_empty()).then(|| format!("expected no record, got {got}"));
            return Self { healthy: true, records: records.len(), miss, ..Self::default() };
        }
        let cause = Some(&verdict.cause).filter(|cause| **cause != Cause::Unknown);
        let marks = [
            Some(mark(Some(&expected.cause), cause)),
            expected.rank.map(|rank| mark(rank, verdict.origin.rank)),
            expected.host.as_ref().map(|host| mark(host.as_ref(), verdict.origin.host.as_ref())),
        ];
        let right = records.len() == 1 && marks.iter().flatten().all(|mark| *mark == Mark::Right);
        let miss = (!right).then(|| {
            let place = |rank: Option<u32>, host: Option<String>| {
                format!(
                    "rank {} on {}",
                    rank.map_or("-".into(), |rank| rank.to_string()),
                    host.unwrap_or("-".into())
                )
            };
            let wanted = place(expected.rank.flatten(), expected.host.clone().flatten());
            format!(
                "expected {}, {wanted}; got {}, {got}",
                expected.cause,
                place(verdict.origin.rank, verdict.origin.host)
            )
        });
        let confirmed = verdict.confidence == Confidence::Confirmed;
        Self { healthy: false, marks, confirmed, records: records.len(), miss }
    }

    fn is_wrong_and_confirmed(&self) -> bool {
        self.confirmed && self.marks.contains(&Some(Mark::Wrong))
    }
}

/// The scores of a run, by scheduler and launcher.
#[derive(Default)]
pub struct Scoreboard {
    scores: BTreeMap<String, Vec<Score>>,
    /// Scenarios whose fault could not be injected. They are not scored, and they fail the run.
    pub not_run: usize,
}

impl Scoreboard {
    pub fn add(&mut self, row: String, score: Score) {
        self.scores.entry(row).or_default().push(score);
    }

    /// Prints a Markdown table, and returns whether the run meets the bar: 99% of the failures
    /// wholly right, no wrong `confirmed`, and no record of a healthy job.
    pub fn print(&self) -> bool {
        println!("\nEach cell is right / unknown / wrong.\n");
        println!("| Scheduler and launcher | Failures | Cause | Rank | Host | Wrong and `confirmed` |");
        println!("|---|--:|--:|--:|--:|--:|");
        for (name, scores) in &self.scores {
            print_row(name, &scores.iter().filter(|score| !score.healthy).collect::<Vec<_>>());
        }
        let (healthy, failures): (Vec<_>, Vec<_>) =
            self.scores.values().flatten().partition(|score| score.healthy);
        print_row("all", &failures);
        let right = failures.iter().filter(|score| score.miss.is_none()).count();
        let false_records: usize = healthy.iter().map(|score| score.records).sum();
        println!("\n{right} of {} failures have exactly one record, right in every column.", failures.len());
        println!("{false_records} records from {} healthy jobs.", healthy.len());
        if self.not_run > 0 {
            println!("{} scenarios could not be run.", self.not_run);
        }
        let wrong_confirmed = failures.iter().any(|score| score.is_wrong_and_confirmed());
        right * 100 >= failures.len() * 99 && !wrong_confirmed && false_records == 0 && self.not_run == 0
    }
}

fn print_row(name: &str, scores: &[&Score]) {
    let cell = |column: usize| {
        let count = |mark| scores.iter().filter(|score| score.marks[column] == Some(mark)).count();
        format!("{} / {} / {}", count(Mark::Right), count(Mark::Unknown), count(Mark::Wrong))
    };
    let wrong_confirmed = scores.iter().filter(|score| score.is_wrong_and_confirmed()).count();
    println!("| {name} | {} | {} | {} | {} | {wrong_confirmed} |", scores.len(), cell(0), cell(1), cell(2));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(cause: Cause, rank: Option<u32>, copies: usize) -> Score {
        let mut record = Record::default();
        (record.verdict.cause, record.verdict.origin.rank) = (cause, rank);
        record.verdict.confidence = Confidence::Confirmed;
        Score::new(&Expected { cause: Cause::Abort, rank: Some(Some(3)), host: None }, &vec![record; copies])
    }

    #[test]
    fn only_one_record_that_is_right_in_every_column_is_no_miss() {
        assert!(score(Cause::Abort, Some(3), 1).miss.is_none());
        for (cause, rank, copies) in [
            (Cause::Abort, Some(3), 0),
            (Cause::Abort, Some(3), 2),
            (Cause::Abort, None, 1),
            (Cause::Unknown, Some(3), 1),
        ] {
            let score = score(cause, rank, copies);
            assert!(score.miss.is_some() && !score.is_wrong_and_confirmed());
        }
    }

    #[test]
    fn a_confirmed_verdict_with_the_wrong_rank_counts_as_wrong_and_confirmed() {
        assert!(score(Cause::Abort, Some(2), 1).is_wrong_and_confirmed());
    }
}
