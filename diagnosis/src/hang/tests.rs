use firstfault_record::Activity::{Blocked, Computing, Stopped, Waiting};
use firstfault_record::{
    Activity, CodeOwner, Confidence, Detail, Frame, Launch, Observer, ObserverKind, Rank, Record, StackGroup,
    StackRank, Stacks, StacksReason,
};

use super::*;

const SECOND: i64 = 1_000_000;

fn group(activity: Activity, call: &str, function: &str) -> StackGroup {
    let frame = |function: &str| Frame {
        function: Some(function.into()),
        file: Some("/src/solver.c".into()),
        line: Some(function.len() as u32),
        owner: CodeOwner::Application,
        ..Frame::default()
    };
    let (mpi_call, frames) =
        ((!call.is_empty()).then(|| call.to_owned()), vec![frame(function), frame("main")]);
    StackGroup { proven: activity != Computing, activity, mpi_call, frames, ..StackGroup::default() }
}

fn bystander() -> StackGroup {
    group(Waiting, "MPI_Allreduce", "step")
}

/// One node for each rank, all quiet from second 100 to second 700.
fn stalled(ranks: impl IntoIterator<Item = StackGroup>) -> Vec<Observer> {
    let ranks: Vec<StackGroup> = ranks.into_iter().collect();
    let world_size = Some(ranks.len() as u32);
    let node = |(rank, group): (u32, StackGroup)| Observer {
        id: format!("n{rank}"),
        kind: ObserverKind::Agent,
        host: Some(format!("n{rank}")),
        launch: Launch { world_size, ..Launch::default() },
        ranks: vec![Rank { rank: Some(rank), pid: 1, ..Rank::default() }],
        stacks: Some(Stacks {
            at_us: 700 * SECOND,
            quiet_since_us: Some(100 * SECOND),
            stalled: true,
            groups: vec![StackGroup { ranks: vec![StackRank { rank: Some(rank), pid: 1 }], ..group }],
            ..Stacks::default()
        }),
        ..Observer::default()
    };
    (0..).zip(ranks).map(node).collect()
}

/// Rank 2 of five does this.
fn with_odd(odd: StackGroup) -> Vec<Observer> {
    stalled([bystander(), bystander(), odd, bystander(), bystander()])
}

fn deadlock() -> Vec<Observer> {
    with_odd(group(Waiting, "MPI_Recv", "exchange"))
}

fn hang(nodes: Vec<Observer>) -> Option<Hang> {
    find(&Record::new("1-a", nodes))
}

fn kind(nodes: Vec<Observer>) -> Option<(Option<Detail>, Confidence)> {
    hang(nodes).map(|hang| (hang.detail, hang.confidence))
}

fn stacks(node: &mut Observer) -> &mut Stacks {
    node.stacks.as_mut().unwrap()
}

#[test]
fn each_kind_names_the_odd_rank() {
    for (odd, detail, confidence) in [
        (group(Waiting, "MPI_Recv", "exchange"), Detail::Deadlock, Confidence::Likely),
        (group(Waiting, "MPI_Finalize", "quit"), Detail::CollectiveMismatch, Confidence::Likely),
        (group(Blocked, "", "load"), Detail::RankBlocked, Confidence::Likely),
        (
            StackGroup { waits_for: Some("sleeping".into()), ..group(Blocked, "", "nap") },
            Detail::RankBlocked,
            Confidence::Possible,
        ),
        (group(Stopped, "", "load"), Detail::RankStopped, Confidence::Confirmed),
        (group(Computing, "MPI_Iprobe", "poll"), Detail::RankBusy, Confidence::Possible),
    ] {
        let hang = hang(with_odd(odd)).unwrap();
        let ranks: Vec<_> = hang.culprits.iter().map(|origin| origin.rank).collect();
        assert_eq!((hang.detail, hang.confidence, ranks), (Some(detail), confidence, vec![Some(2)]));
    }
}

#[test]
fn the_summary_says_who_waits_for_whom() {
    let odd = StackGroup { waits_for: Some("reading /in.fifo".into()), ..group(Blocked, "", "load_mesh") };
    assert_eq!(
        hang(with_odd(odd)).unwrap().summary,
        "rank 2 on n2 is blocked reading /in.fifo in load_mesh (solver.c:9); \
         4 ranks are waiting in MPI_Allreduce from step (solver.c:4)"
    );
}

#[test]
fn the_summary_counts_the_ranks_that_it_does_not_name() {
    let nodes =
        stalled([bystander(), group(Blocked, "", "load"), bystander(), group(Waiting, "MPI_Recv", "edge")]);
    assert!(hang(nodes).unwrap().summary.ends_with("from step (solver.c:4); 1 more rank elsewhere"));
}

#[test]
fn a_hang_that_was_ended_lasted_until_then() {
    let mut nodes = deadlock();
    (nodes[2].ranks[0].signal, nodes[2].ranks[0].ended_us) = (Some(15), Some(1900 * SECOND));
    assert!(hang(nodes).unwrap().evidence[0].text.starts_with("for 30 min, "));
}

#[test]
fn ranks_in_one_wrapper_are_told_apart_by_its_caller() {
    let through = |caller: &str| {
        let mut group = group(Waiting, "MPI_Allreduce", "mp_sum");
        group.frames.insert(1, Frame { function: Some(caller.into()), ..group.frames[0].clone() });
        group
    };
    assert_eq!(
        hang(stalled([through("energy"), through("forces"), through("energy")])).unwrap().summary,
        "deadlock: rank 1 on n1 is waiting in MPI_Allreduce from mp_sum (solver.c:6), via forces (solver.c:6); \
         ranks 0,2 are waiting in MPI_Allreduce from mp_sum (solver.c:6), via energy (solver.c:6)"
    );
}

#[test]
fn several_calls_from_one_line_are_one_place_in_the_program() {
    let nodes = stalled([
        group(Waiting, "MPI_Recv", "sum"),
        group(Waiting, "MPI_Mprobe", "edge"),
        group(Waiting, "MPI_Bcast", "sum"),
    ]);
    assert_eq!(hang(nodes).unwrap().culprits.iter().map(|origin| origin.rank).collect::<Vec<_>>(), [Some(1)]);
}

#[test]
fn ranks_that_are_all_alike_have_no_culprit() {
    assert_eq!(hang(stalled(vec![group(Waiting, "MPI_Send", "ring"); 4])).unwrap().culprits, []);
}

#[test]
fn healthy_look_alikes_are_no_hang() {
    let worker = group(Computing, "", "work");
    assert_eq!(kind(stalled([bystander(), worker.clone(), worker])), None, "a manager and its workers");
    assert_eq!(kind(stalled(vec![group(Stopped, "", "work"); 3])), None, "a suspended job");
    assert_eq!(kind(stalled(vec![StackGroup { proven: false, ..bystander() }; 3])), None, "a tight loop");
    let mut nodes = deadlock();
    stacks(&mut nodes[4]).stalled = false;
    assert_eq!(kind(nodes), None, "one node moves");
    let mut nodes = deadlock();
    (stacks(&mut nodes[4]).quiet_since_us, stacks(&mut nodes[4]).at_us) = (Some(800 * SECOND), 1400 * SECOND);
    assert_eq!(kind(nodes), None, "the nodes stalled at different times");
}

#[test]
fn threads_gpus_and_files_are_no_deadlock() {
    for odd in [
        StackGroup { other_threads: true, ..bystander() },
        StackGroup { uses_gpu: true, ..bystander() },
        StackGroup { proven: false, ..bystander() },
        group(Waiting, "MPI_File_write_all", "save"),
        StackGroup::default(),
    ] {
        assert_eq!(kind(with_odd(odd)), Some((None, Confidence::Possible)));
    }
}

#[test]
fn a_node_that_does_not_answer_is_waited_for_and_then_named_as_a_gap() {
    let mut nodes = deadlock();
    nodes.pop();
    assert_eq!(kind(nodes.clone()), None);
    stacks(&mut nodes[0]).others_asked = true;
    let found = hang(nodes.clone()).unwrap();
    assert_eq!((found.detail, &found.gaps[0][..]), (None, "1 rank of 5, whose nodes did not answer"));
    nodes.truncate(2);
    assert_eq!(kind(nodes), None);
}

#[test]
fn a_hang_outlasts_its_teardown_and_nothing_else() {
    let after = |moved_s: Option<i64>, signal: Option<i32>| {
        let mut nodes = deadlock();
        stacks(&mut nodes[2]).moved_us = moved_s.map(|seconds| seconds * SECOND);
        nodes[2].ranks[0] = Rank { signal, ended_us: Some(900 * SECOND), ..nodes[2].ranks[0].clone() };
        hang(nodes).is_some()
    };
    assert!(after(None, Some(15)) && after(Some(900), Some(9)));
    assert!(!after(Some(800), Some(15)), "it went on, and was cancelled later");
    assert!(!after(None, None) && !after(None, Some(11)), "it ended by itself");
}

#[test]
fn the_tree_forks_where_the_ranks_part() {
    let tree = tree(&Record::new("1-a", deadlock()));
    let forks: Vec<_> =
        tree[0].branches.iter().map(|fork| (&fork.ranks[..], &fork.branches[0].label[..])).collect();
    assert_eq!((tree.len(), tree[0].count), (1, 5));
    assert_eq!(forks, [("2", "waiting in MPI_Recv"), ("0-1,3-4", "waiting in MPI_Allreduce")]);
}

#[test]
fn stacks_before_the_limit_say_whether_it_still_moved() {
    let mut nodes = stalled([bystander()]);
    let taken = stacks(&mut nodes[0]);
    (taken.reason, taken.stalled) = (StacksReason::TimeLimit, false);
    let first = |nodes: &[Observer]| before_time_limit(&Record::new("1-a", nodes.to_vec())).remove(0).text;
    assert!(first(&nodes).ends_with("no MPI call had been seen to return for 10 min"));
    (stacks(&mut nodes[0]).quiet_since_us, stacks(&mut nodes[0]).progress_us) = (None, Some(699 * SECOND));
    assert!(first(&nodes).ends_with("it was still making progress"));
    assert!(was_moving(&Record::new("1-a", nodes)));
}

#[test]
fn a_listing_escapes_the_jobs_words() {
    let text = listing(&Record::new("1-a", with_odd(group(Computing, "", "\x1b[2Jloop"))), 0).unwrap();
    assert!(text.contains("rank 2 on n2 is computing in") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_rank_is_stuck_in_finalize_only_if_no_other_can_go_on() {
    let leaving = group(Waiting, "MPI_Finalize", "quit");
    let found =
        |other: StackGroup| in_finalize(&Record::new("1-a", stalled([bystander(), leaving.clone(), other])));
    assert_eq!(found(bystander()), [1]);
    assert!(found(group(Computing, "", "work")).is_empty());
    assert!(found(StackGroup { proven: false, ..bystander() }).is_empty());
}
