//! Merging the stacks of a large hung launch into its verdict, its listing and its tree.

use std::time::Instant;

use firstfault_diagnosis::{diagnose, hang};
use firstfault_record::{
    Activity, Cause, CodeOwner, Frame, Launch, Observer, ObserverKind, Rank, Record, StackGroup, StackRank,
    Stacks,
};

use crate::pairs::{median, milliseconds};
use crate::simulation::RANKS_PER_NODE;
use crate::table::row;

const ROUNDS: usize = 7;
const DEPTH: u32 = 16;
/// Each node has ranks at this many call sites, out of `SITES` in all.
const SITES_PER_NODE: u32 = 4;
const SITES: u32 = 64;
const BLOCKED_RANK: u32 = 4100;

pub fn of_two_sizes() {
    let [seconds, tenfold] = [512, 5120].map(|nodes| {
        let observers: Vec<Observer> = (0..nodes).map(|index| node(index, nodes)).collect();
        median((0..ROUNDS).map(|_| merge(observers.clone())).collect())
    });
    row("Stacks of 8,192 ranks merge", &milliseconds(seconds), "under 1 s", seconds < 1.0);
    let measured = format!("{:.1}x the time ({})", tenfold / seconds, milliseconds(tenfold));
    row("The same with 81,920 ranks", &measured, "at most 12x", tenfold / seconds <= 12.0);
}

fn merge(observers: Vec<Observer>) -> f64 {
    let began = Instant::now();
    let record = Record::new("hung", observers);
    let (verdict, listing, tree) = (diagnose(&record), hang::listing(&record, 0), hang::tree(&record));
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!((verdict.cause, verdict.origin.rank), (Cause::Hang, Some(BLOCKED_RANK)));
    assert!(listing.is_some() && tree[0].count == record.ranks.len());
    seconds
}

fn node(index: u32, nodes: u32) -> Observer {
    let numbers = || index * RANKS_PER_NODE..(index + 1) * RANKS_PER_NODE;
    let group = |site: u32, activity: Activity, ranks: Vec<u32>| StackGroup {
        ranks: ranks.into_iter().map(|rank| StackRank { rank: Some(rank), pid: rank }).collect(),
        mpi_call: (activity == Activity::Waiting).then(|| "MPI_Waitall".to_owned()),
        activity,
        frames: (0..DEPTH).map(|depth| frame(depth, site)).collect(),
        proven: true,
        ..StackGroup::default()
    };
    let waiting = (0..SITES_PER_NODE).map(|slot| {
        let ranks = numbers().filter(|&rank| rank % SITES_PER_NODE == slot && rank != BLOCKED_RANK);
        group((index * SITES_PER_NODE + slot) % SITES, Activity::Waiting, ranks.collect())
    });
    let blocked =
        numbers().contains(&BLOCKED_RANK).then(|| group(SITES, Activity::Blocked, vec![BLOCKED_RANK]));
    let groups = waiting.chain(blocked).collect();
    Observer {
        id: format!("n{index}"),
        kind: ObserverKind::Agent,
        host: Some(format!("n{index}")),
        launch: Launch { world_size: Some(nodes * RANKS_PER_NODE), ..Launch::default() },
        ranks: numbers().map(|rank| Rank { rank: Some(rank), pid: rank, ..Rank::default() }).collect(),
        stacks: Some(Stacks {
            at_us: 700_000_000,
            quiet_since_us: Some(0),
            stalled: true,
            groups,
            ..Stacks::default()
        }),
        ..Observer::default()
    }
}

/// Call sites differ in their innermost frame.
fn frame(depth: u32, site: u32) -> Frame {
    Frame {
        function: Some(format!("solver_level_{depth}")),
        file: Some("/home/alice/ocean/src/solver.c".to_owned()),
        line: Some(if depth == 0 { 1000 + site } else { depth }),
        owner: CodeOwner::Application,
        ..Frame::default()
    }
}
