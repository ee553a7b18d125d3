use firstfault_record::Scope;

use super::*;

const MINUTES: i64 = 180 * SECOND;

#[test]
fn a_crash_is_the_fault_and_the_teardown_follows() {
    let mut story = Story::new();
    story.crashes(3, T, 11);
    let verdict = story.verdict();
    assert_eq!(verdict.summary, "rank 3 on n2 crashed: segmentation fault");
    assert_eq!(verdict.consequences, ["5 ranks were stopped by the launcher"]);
    assert_eq!((verdict.scope, verdict.witnessed), (Scope::OneRank, true));
}

#[test]
fn a_crash_in_a_sigterm_handler_is_a_consequence() {
    let mut story = Story::new();
    story.exits(1, T, 3);
    story.crashes(4, T + 2 * SECOND, 11).told_to_stop = sent(T + SECOND, 15, SenderRole::Launcher);
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(1), Confidence::Likely));
}

#[test]
fn a_measured_skew_of_minutes_does_not_change_who_was_first() {
    for by_us in [MINUTES, -MINUTES] {
        let mut story = Story::new();
        story.crashes(4, T, 8);
        story.crashes(0, T + 10 * MILLISECOND, 11);
        story.skew(2, by_us, true);
        assert_eq!(story.blames(), (Cause::ArithmeticError, Some(4), Confidence::Confirmed));
    }
}

#[test]
fn an_unmeasured_skew_of_minutes_leaves_causality_to_decide() {
    for by_us in [MINUTES, -MINUTES] {
        let mut story = Story::new();
        story.crashes(4, T, 11);
        story.exits(0, T + 10 * MILLISECOND, 1);
        story.skew(2, by_us, false);
        assert_eq!(story.blames(), (Cause::SegmentationFault, Some(4), Confidence::Confirmed));
    }
}

#[test]
fn what_the_clocks_cannot_order_is_a_tie() {
    let mut story = Story::new();
    story.crashes(4, T, 11);
    story.crashes(0, T + 10 * MILLISECOND, 11);
    story.skew(2, MINUTES, false);
    let verdict = story.verdict();
    assert_eq!((verdict.origin.rank, verdict.origin.host, verdict.scope), (None, None, Scope::SomeRanks));
    assert_eq!(verdict.candidates.iter().map(|origin| origin.rank).collect::<Vec<_>>(), [Some(0), Some(4)]);
}

#[test]
fn when_all_ranks_fail_alike_none_is_blamed() {
    let mut story = Story::new();
    (0..6).for_each(|rank| _ = story.crashes(rank, T + rank as i64 * 3 * MILLISECOND, 4));
    let verdict = story.verdict();
    assert_eq!(
        (verdict.summary.as_str(), verdict.origin.rank),
        ("all 6 ranks crashed: illegal instruction", None)
    );
}

#[test]
fn a_rank_that_announced_an_abort_is_first_though_the_launcher_killed_it() {
    let mut story = Story::new();
    story.output = "application called MPI_Abort(MPI_COMM_WORLD, 42) - process 4\n".into();
    assert_eq!(story.verdict().cause, Cause::MpiAbort);
    assert_eq!(story.verdict().origin.host.as_deref(), Some("n3"));
}

#[test]
fn a_rank_that_only_noticed_a_death_yields_even_if_it_ended_sooner() {
    let mut story = Story::new();
    story.nodes[0].launch.mpi = Some("Open MPI 5.0".into());
    story.exits(0, T, 14);
    story.exits(5, T + 300 * MILLISECOND, 0);
    assert_eq!(story.blames(), (Cause::MissingFinalize, Some(5), Confidence::Likely));
}

#[test]
fn an_unsigned_message_belongs_to_the_first_rank_to_fail_not_to_the_one_that_the_launcher_blames() {
    let mut story = Story::new();
    story.output = "malloc of 64 bytes: Cannot allocate memory\n\
        prterun has exited due to process rank 5 with PID 105 on node n3 calling\n\"abort\".\n"
        .into();
    story.exits(3, T, 1);
    story.exits(5, T + 100 * MILLISECOND, 1);
    assert_eq!(story.blames(), (Cause::AllocationFailed, Some(3), Confidence::Likely));
}

#[test]
fn ranks_that_finished_before_one_failed_did_nothing_wrong() {
    let mut story = Story::new();
    story.exits(0, T, 0);
    story.exits(3, T + 100 * MILLISECOND, 2);
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(3), Confidence::Likely));
}

#[test]
fn an_outsiders_signal_names_its_sender() {
    let mut story = Story::new();
    let (pid, command, user) = (Some(812), Some("earlyoom".into()), Some("root".into()));
    story.ends(2, T, Some(9), None).killed_by =
        Some(Sent { at_us: T, signal: 9, role: SenderRole::Outside, pid, command, user });
    assert_eq!(story.verdict().summary, "rank 2 on n2 was killed by SIGKILL from pid 812, earlyoom, root");
}

#[test]
fn a_bare_sigkill_leaves_out_of_memory_open_unless_the_log_was_watched() {
    let mut story = Story::new();
    story.ends(2, T, Some(9), None);
    assert!(story.verdict().ruled_out[0].contains("OOM"));
    story.nodes[1].sources.clear();
    let verdict = story.verdict();
    assert_eq!((verdict.cause, verdict.confidence), (Cause::Killed, Confidence::Likely));
    assert_eq!((&verdict.alternatives[0].cause, verdict.ruled_out.len()), (&Cause::OutOfMemory, 0));
}

#[test]
fn one_nodes_share_of_a_failure_elsewhere_blames_nobody() {
    let verdict = crate::diagnose(&Record::new("test", Story::new().nodes.drain(..1)));
    assert_eq!((verdict.cause, verdict.origin.rank, verdict.ruled_out.len()), (Cause::Unknown, None, 0));
}

#[test]
fn success_is_no_failure_whatever_was_printed_but_exit_0_does_not_hide_a_crash() {
    let mut story = Story::new();
    (story.exit_code, story.output) = (0, "helper.sh: line 3: 77 Segmentation fault ./probe\n".into());
    (0..6).for_each(|rank| story.exits(rank, T, 0));
    assert_eq!(story.verdict().cause, Cause::None);
    story.crashes(1, T, 11);
    assert_eq!(story.verdict().cause, Cause::SegmentationFault);
}
