use firstfault_record::{EndReason, JobMemory, Peer, PeerState, SchedulerEnd, Stop};

use super::*;

impl Story {
    pub fn is_signalled(&mut self, at_us: i64, signal: i32, reason: Option<EndReason>) {
        let sent = sent(at_us, signal, SenderRole::Scheduler).unwrap();
        self.nodes[0].stops.push(Stop { target: "job.sh".into(), head: true, sent });
        self.nodes[0].scheduler_end = reason.map(|reason| SchedulerEnd { reason, text: "banner".into() });
    }

    fn runs_under(&mut self, scheduler: &Scheduler) {
        self.nodes.iter_mut().for_each(|node| node.job.scheduler = Some(scheduler.clone()));
    }

    pub fn loses_touch_with_n3(&mut self, state: PeerState) {
        self.nodes.pop();
        let peers = vec![Peer { host: "n3".into(), state, last_heard_us: Some(T - 30 * SECOND) }];
        self.others.push(Observer {
            id: "collector".into(),
            kind: ObserverKind::Collector,
            peers,
            ..Observer::default()
        });
    }
}

#[test]
fn a_limit_before_any_fault_is_the_cause_and_one_after_is_not() {
    for (crash_us, cause) in [(T + SECOND, Cause::TimeLimit), (T - 60 * SECOND, Cause::SegmentationFault)] {
        let mut story = Story::new();
        story.is_signalled(T, 15, Some(EndReason::TimeLimit));
        story.crashes(3, crash_us, 11);
        story.skew(1, -300 * SECOND, true);
        assert_eq!(story.verdict().cause, cause);
    }
}

#[test]
fn one_rank_gone_long_before_the_limit_skipped_finalize_but_most_gone_did_not() {
    for (gone, cause) in [(1, Cause::MissingFinalize), (5, Cause::TimeLimit)] {
        let mut story = Story::new();
        story.is_signalled(T, 15, Some(EndReason::TimeLimit));
        (0..gone).for_each(|rank| story.exits(rank, T - 60 * SECOND, 0));
        assert_eq!(story.verdict().cause, cause);
    }
}

#[test]
fn lsfs_signals_and_the_jobs_memory_tell_its_three_endings_apart() {
    for (signal, used, cause) in
        [(12, 10, Cause::TimeLimit), (2, 10, Cause::Cancelled), (2, 600, Cause::OutOfMemory)]
    {
        let mut story = Story::new();
        story.runs_under(&Scheduler::Lsf);
        story.is_signalled(T, signal, None);
        story.nodes[1].job.limits.memory_bytes = Some(500 * MIB);
        story.nodes[1].memory = Some(JobMemory::default());
        story.rank(2).rss.points = vec![(0, used * MIB)];
        assert_eq!(story.blames(), (cause, None, Confidence::Likely));
    }
}

#[test]
fn a_silent_node_is_named_and_a_stopped_agent_is_not() {
    for (state, lost) in [
        (PeerState::Silent, true),
        (PeerState::Rebooted, true),
        (PeerState::Stopped, false),
        (PeerState::Unmonitored, false),
    ] {
        let mut story = Story::new();
        story.loses_touch_with_n3(state);
        let verdict = story.verdict();
        assert_eq!((verdict.cause == Cause::NodeFailure, verdict.origin.host.is_some()), (lost, lost));
        assert!(verdict.confidence < Confidence::Confirmed);
    }
}

#[test]
fn a_dead_agent_does_not_outrank_a_crash_or_a_cancel() {
    let mut story = Story::new();
    story.loses_touch_with_n3(PeerState::Silent);
    let mut cancelled = story.clone();
    story.crashes(1, T, 11);
    cancelled.is_signalled(T, 15, Some(EndReason::Cancelled));
    assert_eq!(
        [story.verdict().cause, cancelled.verdict().cause],
        [Cause::SegmentationFault, Cause::Cancelled]
    );
}

#[test]
fn grid_engines_time_limit_may_be_a_hang_on_a_lost_node() {
    let mut story = Story::new();
    story.runs_under(&Scheduler::Sge);
    story.loses_touch_with_n3(PeerState::Silent);
    story.is_signalled(T, 9, Some(EndReason::TimeLimit));
    assert_eq!(story.blames(), (Cause::NodeFailure, None, Confidence::Possible));
    assert_eq!(story.verdict().alternatives[0].cause, Cause::TimeLimit);
}

#[test]
fn a_launcher_that_returns_0_does_not_hide_a_lost_node() {
    let mut story = Story::new();
    story.loses_touch_with_n3(PeerState::Silent);
    story.exit_code = 0;
    assert_eq!(story.verdict().summary, "n3 was lost");
}

#[test]
fn a_step_killed_for_its_polled_memory_is_no_lost_node() {
    let mut story = Story::new();
    story.output =
        "ORTE has lost communication with a remote daemon.\n\n  HNP daemon   : [[1,0],0] on node n1\n  \
        Remote daemon: [[1,0],2] on node n3\n"
            .into();
    story.ends(4, T, Some(9), None).killed_by = sent(T, 9, SenderRole::Scheduler);
    assert_eq!(story.verdict().cause, Cause::Cancelled);
    (story.nodes[2].job.limits.memory_bytes, story.nodes[2].memory) =
        (Some(50 * MIB), Some(JobMemory::default()));
    assert_eq!(story.verdict().cause, Cause::OutOfMemory);
}

#[test]
fn a_launcher_that_returns_0_does_not_hide_a_limit() {
    let mut story = Story::new();
    story.is_signalled(T, 15, Some(EndReason::TimeLimit));
    story.exit_code = 0;
    assert_eq!(story.verdict().cause, Cause::TimeLimit);
}

#[test]
fn a_launcher_that_stops_every_rank_unasked_and_in_silence_may_have_heard_mpi_abort() {
    let mut story = Story::new();
    story.exit_code = 42;
    let launcher = Rank { command: Some("mpiexec".into()), exit_code: Some(42), ..Rank::default() };
    story.nodes[0].script = Some(launcher);
    assert_eq!(story.blames(), (Cause::MpiAbort, None, Confidence::Possible));
    story.exits(4, T, 42);
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(4), Confidence::Likely));
}

#[test]
fn a_killed_step_was_aborted_if_srun_returns_a_code_of_the_programs_and_else_cancelled() {
    for (code, cause) in [(42, Cause::MpiAbort), (15, Cause::MpiError), (137, Cause::Cancelled)] {
        let mut story = Story::new();
        for number in 0..6 {
            let rank = story.ends(number, T + MILLISECOND, Some(9), None);
            rank.killed_by = sent(T, 9, SenderRole::Scheduler);
            rank.told_to_stop = sent(T, 9, SenderRole::Scheduler);
        }
        story.exit_code = code;
        story.output = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-03-01T07:39:30 ***\n".into();
        story.nodes[0].launch.mpi = Some("Open MPI 5.0".into());
        story.nodes[0].script =
            Some(Rank { command: Some("srun".into()), exit_code: Some(code), ..Rank::default() });
        assert_eq!(story.blames(), (cause, None, Confidence::Possible));
    }
}
