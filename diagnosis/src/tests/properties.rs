use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Launches in which any ranks end in any way, at times that often tie.
fn stories(time: impl Strategy<Value = i64>) -> impl Strategy<Value = Story> {
    prop::collection::vec((0..6_usize, 0..4, time), 0..6).prop_map(|ends| {
        let mut story = Story::new();
        for (rank, how, at_us) in ends {
            match how {
                0 => _ = story.crashes(rank, at_us.min(i64::MAX - SECOND), 11),
                1 => _ = story.ends(rank, at_us, Some(9), None),
                _ => story.exits(rank, at_us, how - 2),
            }
        }
        story
    })
}

/// Each observer's last snapshot, an earlier one, and a repeat.
fn snapshots(story: Story) -> Vec<Observer> {
    let with_past = |last: Observer| {
        let earlier = Observer { finished: false, ranks: Vec::new(), ..last.clone() };
        let last = Observer { snapshot: 1, ..last };
        [earlier, last.clone(), last]
    };
    story.observers().into_iter().flat_map(with_past).collect()
}

fn merged(snapshots: Vec<Observer>) -> Record {
    let mut record = Record::new("test", []);
    snapshots.into_iter().for_each(|snapshot| record.merge(Record::new("test", [snapshot])));
    crate::conclude(&mut record);
    record
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn record_and_verdict_do_not_depend_on_order_or_repetition(
        (story, shuffled) in stories(T..T + MILLISECOND).prop_flat_map(|story| (Just(story.clone()), Just(snapshots(story)).prop_shuffle()))
    ) {
        let once = story.observers().into_iter().map(|last| Observer { snapshot: 1, ..last });
        prop_assert_eq!(merged(shuffled), merged(once.collect()));
    }

    #[test]
    fn a_blamed_rank_is_never_one_that_was_merely_stopped_whatever_the_times(mut story in stories(any::<i64>())) {
        if let Some(rank) = story.verdict().origin.rank {
            prop_assert!(story.rank(rank as usize).told_to_stop.is_none());
        }
    }
}
