use firstfault_record::EndReason;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Launches in which any ranks end in any way, at times that often tie.
fn stories(time: impl Strategy<Value = i64>) -> impl Strategy<Value = Story> {
    prop::collection::vec((0..6_usize, 0..6, time), 0..6).prop_map(|ends| {
        let mut story = Story::new();
        for (rank, how, at_us) in ends {
            match how {
                0..3 => _ = story.crashes(rank, at_us.min(i64::MAX - SECOND), [11, 8, 6][how as usize]),
                3 => _ = story.ends(rank, at_us, Some(9), None),
                _ => story.exits(rank, at_us, how - 4),
            }
        }
        story
    })
}

/// The same, with the launcher's report of one death and perhaps the scheduler's stop.
fn told_stories() -> impl Strategy<Value = Story> {
    let stop = prop::option::weighted(0.3, T..T + 20 * MILLISECOND);
    (stories(T..T + 20 * MILLISECOND), 0..6_usize, stop).prop_map(|(mut story, named, stop)| {
        let Rank { signal, pid, told_to_stop, .. } = story.rank(named).clone();
        if let Some(signal) = signal.filter(|_| told_to_stop.is_none()) {
            let host = named / 2 + 1;
            story.output = format!(
                "mpirun noticed that process rank {named} with PID {pid} on node n{host} exited on signal {signal} (x).\n"
            );
        }
        stop.into_iter().for_each(|at_us| story.is_signalled(at_us, 15, Some(EndReason::Cancelled)));
        story
    })
}

/// What survivors and launchers print once a rank has died, with `#` for a survivor's rank.
const TEARDOWN: [&str; 5] = [
    "[n1][[7001,1],#][btl_tcp_frag.c:228] readv failed: Connection reset by peer (104)\n",
    "srun: error: n1: task #: Terminated\n",
    "forrtl: error (78): process killed (SIGTERM)\n",
    "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-03-01T14:02:11 ***\n",
    "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.\n",
];

/// Words that messages are known by, and sentences in which people and programs use them.
const PHRASES: [&str; 12] = [
    "due to time limit",
    "due to preemption",
    "due to node failure",
    "killed process 4411 (monitor)",
    "out of memory",
    "oom-kill",
    "segmentation fault",
    "illegal instruction",
    "bus error",
    "floating point exception",
    "no space left on device",
    "MPI_Abort",
];
const SENTENCES: [&str; 5] = [
    "Subproblem 3 stopped early {}",
    "cleanup: {}",
    "note: we saw {} last week, so state is saved often",
    "the test '{}' passed",
    "checking whether {} is handled... yes",
];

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

    #[test]
    fn taking_a_nodes_evidence_away_never_makes_a_verdict_confirmed(mut story in told_stories(), node in 0..3_usize) {
        story.nodes.remove(node);
        prop_assert_ne!(story.verdict().confidence, Confidence::Confirmed);
    }

    #[test]
    fn taking_a_nodes_evidence_away_never_raises_confidence(mut story in told_stories(), node in 0..3_usize) {
        let whole = story.verdict();
        story.nodes.remove(node);
        let part = story.verdict();
        prop_assert!(part.confidence <= whole.confidence || part.cause == Cause::None, "{whole:?} {part:?}");
    }

    #[test]
    fn a_confirmed_verdict_offers_no_alternative(story in told_stories()) {
        let verdict = story.verdict();
        prop_assert!(verdict.confidence < Confidence::Confirmed || verdict.alternatives.is_empty(), "{verdict:?}");
    }

    #[test]
    fn teardown_noise_never_changes_the_origin(
        crashed in 2..6_usize,
        noise in prop::collection::vec((prop::sample::select(&TEARDOWN[..]), 0..2_u32), 0..6),
        place: prop::sample::Index,
        watched: bool,
    ) {
        let mut story = Story::new();
        story.crashes(crashed, T, 11);
        story.nodes.retain(|_| watched);
        let mut lines: Vec<String> = noise.iter().map(|(line, rank)| line.replace('#', &rank.to_string())).collect();
        let report = format!("srun: error: n{}: task {crashed}: Segmentation fault\n", crashed / 2 + 1);
        lines.insert(place.index(lines.len() + 1), report);
        story.output = lines.concat();
        let verdict = story.verdict();
        prop_assert_eq!((verdict.cause, verdict.origin.rank), (Cause::SegmentationFault, Some(crashed as u32)));
    }

    #[test]
    fn prose_that_mentions_a_patterns_words_confirms_nothing_and_hides_no_crash(
        prose in prop::collection::vec((prop::sample::select(&SENTENCES[..]), prop::sample::select(&PHRASES[..])), 1..3),
    ) {
        let mut story = Story::new();
        story.nodes.clear();
        story.output = prose.iter().map(|(sentence, phrase)| sentence.replace("{}", phrase) + "\n").collect();
        prop_assert_ne!(story.verdict().confidence, Confidence::Confirmed);
        story.output += "step 12\nsrun: error: n2: task 5: Segmentation fault\n";
        let (cause, _, confidence) = story.blames();
        prop_assert!(cause == Cause::SegmentationFault || confidence < Confidence::Confirmed);
    }

    #[test]
    fn every_crash_and_stop_is_the_cause_a_consequence_or_an_alternative(mut story in told_stories()) {
        let verdict = story.verdict();
        let crashes: Vec<i32> = (0..6).filter_map(|rank| Some(story.rank(rank).crash.as_ref()?.signal)).collect();
        let stop = story.nodes[0].scheduler_end.as_ref().map(|_| Cause::Cancelled);
        for cause in crashes.into_iter().map(crate::signals::cause).chain(stop) {
            let follows = verdict.consequences.iter().any(|line| line.contains(&crate::report::words(&cause)));
            let is_offered = verdict.alternatives.iter().any(|other| other.cause == cause);
            prop_assert!(verdict.cause == cause || follows || is_offered, "{cause}: {verdict:?}");
        }
    }
}
