//! Launches of 8,192 ranks: counts are exact, and the report stays small.

use firstfault_record::{Finding, Output, Weight};

use super::*;

const RANKS: u32 = 8192;

/// Sixteen ranks on each node, whose clocks are all alike.
fn nodes(rank: impl Fn(u32) -> Rank) -> Vec<Observer> {
    let template = Story::new().nodes.remove(0);
    let node = |index: u32| Observer {
        id: format!("n{index}"),
        host: Some(format!("n{index}")),
        launch: Launch { world_size: Some(RANKS), ..Launch::default() },
        ranks: (16 * index..16 * (index + 1))
            .map(|number| Rank { rank: Some(number), pid: number, ..rank(number) })
            .collect(),
        ..template.clone()
    };
    (0..RANKS / 16).map(node).collect()
}

#[test]
fn a_tie_of_thousands_is_counted_and_not_listed() {
    let mut story = Story::new();
    let (crashed, stopped) = (story.crashes(0, T, 11).clone(), story.rank(1).clone());
    let mut record =
        Record::new("test", nodes(|number| if number % 2 == 0 { crashed.clone() } else { stopped.clone() }));
    crate::conclude(&mut record);
    let verdict = &record.verdict;
    assert_eq!(verdict.summary, "4096 ranks crashed: segmentation fault");
    assert_eq!(
        (verdict.candidates.len(), verdict.tied_ranks.as_ref().unwrap().split(',').count()),
        (16, 4096)
    );
    assert!(crate::report::text(&record, &Default::default()).len() < 2000);
}

fn one_file_for_each_rank(text: impl Fn(u32) -> String) -> Verdict {
    let file = |rank: u32| {
        let (cause, weight) = (Cause::ApplicationError, Weight::Fatal);
        let findings =
            vec![Finding { cause, weight, rank: Some(rank), text: text(rank), ..Finding::default() }];
        let output = Some(Output { findings, stream_bytes: vec![100], ..Output::default() });
        Observer { id: format!("log-{rank:04}"), finished: true, output, ..Observer::default() }
    };
    crate::diagnose(&Record::new("test", (0..RANKS).map(file)))
}

#[test]
fn equal_words_in_every_ranks_file_are_cited_once_and_counted() {
    let verdict = one_file_for_each_rank(|_| "the grid is too coarse".into());
    assert_eq!(
        (verdict.summary.as_str(), verdict.evidence.len()),
        ("rank 0 and 8191 others ended with an error", 1)
    );
}

#[test]
fn past_the_limit_of_findings_a_count_is_a_lower_bound_and_the_limit_is_named() {
    let verdict = one_file_for_each_rank(|rank| format!("cell {rank} is too coarse"));
    assert_eq!(verdict.summary, "rank 0 and at least 999 others ended with an error");
    assert!(verdict.gaps[0].starts_with("7192 messages") && verdict.gaps[0].contains("limit of 1000"));
}
