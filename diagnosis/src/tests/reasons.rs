//! What a program printed about its failure, joined with what was watched.

use firstfault_record::{
    Activity, Detail, EndReason, Finding, Frame, OomKill, Output, Speaker, StackGroup, StackRank, Stacks,
    Voice, Weight, Wording,
};

use super::*;

const UNCAUGHT: &str = "Traceback (most recent call last):\n  File \"run.py\", line 9, in <module>\n    \
    step()\n  File \"run.py\", line 4, in step\n    return settings[key]\nKeyError: 'dt'\n";
const HANDLED: &str = "Traceback (most recent call last):\n  File \"run.py\", line 4, in step\n    \
    return settings[key]\nKeyError: 'dt'\n";

fn line(wording: Wording, text: &str) -> Finding {
    let reason = (wording != Wording::LastLine).then(|| text.to_owned());
    Finding {
        pattern: wording.to_string(),
        cause: Cause::ApplicationError,
        wording,
        reason,
        text: text.into(),
        ..Finding::default()
    }
}

impl Story {
    /// A node reads a file of the job's.
    fn reads(&mut self, findings: Vec<Finding>) {
        let output = Some(Output { findings, stream_bytes: vec![100], ..Output::default() });
        self.others.push(Observer {
            id: format!("log-{}", self.others.len()),
            finished: true,
            output,
            ..Observer::default()
        });
    }

    /// The scheduler's signal ends every rank.
    fn is_stopped(&mut self, reason: EndReason) {
        self.is_signalled(T + SECOND, 15, Some(reason));
    }

    /// The record at a time when no rank had ended.
    fn while_running(&self) -> Record {
        let mut observers = self.observers();
        for observer in &mut observers {
            (observer.finished, observer.launch.exit_code, observer.launch.ended_us) = (false, None, None);
            for rank in &mut observer.ranks {
                *rank = Rank { rank: rank.rank, pid: rank.pid, uses_mpi: true, ..Rank::default() };
            }
        }
        Record::new("test", observers)
    }

    fn waits_in_finalize(&mut self, number: u32) {
        for node in &mut self.nodes {
            let group = |rank: &Rank| StackGroup {
                ranks: vec![StackRank { rank: rank.rank, pid: rank.pid }],
                activity: Activity::Waiting,
                proven: true,
                mpi_call: Some(
                    if rank.rank == Some(number) { "MPI_Finalize" } else { "MPI_Allreduce" }.into(),
                ),
                ..StackGroup::default()
            };
            node.stacks =
                Some(Stacks { groups: node.ranks.iter().map(group).collect(), ..Stacks::default() });
        }
    }
}

#[test]
fn an_unknown_programs_error_is_quoted_and_needs_no_advice() {
    let mut story = Story::new();
    story.exits(3, T, 2);
    story.reads(vec![line(Wording::Shape, "ERROR: the tide table ends in 1999")]);
    let verdict = story.verdict();
    assert_eq!(verdict.summary, "rank 3 on n2 exited with code 2: ERROR: the tide table ends in 1999");
    assert_eq!(verdict.advice, [""; 0]);
}

#[test]
fn a_last_line_is_cited_only_from_the_rank_that_failed_first() {
    let mut story = Story::new();
    story.exits(3, T, 2);
    for (rank, text) in [(3, "the mesh has no cells"), (4, "step 12")] {
        story.reads(vec![Finding { rank: Some(rank), ..line(Wording::LastLine, text) }]);
    }
    let verdict = story.verdict();
    assert_eq!(verdict.summary, "rank 3 on n2 exited with code 2");
    assert_eq!(
        verdict.evidence[1..].iter().map(|fact| &fact.text).collect::<Vec<_>>(),
        ["the mesh has no cells"]
    );
}

#[test]
fn the_kind_of_error_decides_the_advice() {
    for (detail, words) in
        [(Detail::BadInput, "input"), (Detail::Diverged, "smaller step"), (Detail::Environment, "module")]
    {
        let mut story = Story::new();
        story.output = "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 4\n".into();
        story.reads(vec![Finding {
            detail: Some(detail.clone()),
            ..line(Wording::Shape, "ERROR: it went wrong")
        }]);
        let verdict = story.verdict();
        assert_eq!((verdict.origin.rank, verdict.detail), (Some(4), Some(detail)));
        assert!(verdict.summary.ends_with(": ERROR: it went wrong") && verdict.advice[0].contains(words));
    }
}

#[test]
fn a_message_that_several_nodes_read_is_counted_once() {
    let reset = "[n1][[7001,1],0][btl_tcp_frag.c:228] readv failed: Connection reset by peer (104)\n";
    let mut story = Story::new();
    story.crashes(3, T, 11);
    story.output = reset.repeat(20);
    let findings = story.observers().pop().unwrap().output.unwrap().findings;
    (0..3).for_each(|_| story.reads(findings.clone()));
    assert!(story.verdict().consequences.contains(&"20 connection resets follow from this".to_owned()));
}

#[test]
fn a_traceback_fails_a_running_job_once_its_rank_is_seen_waiting_in_finalize() {
    let mut story = Story::new();
    story.output = UNCAUGHT.into();
    assert_eq!(crate::diagnose(&story.while_running()).cause, Cause::None);
    assert!(
        crate::wants_stacks(&story.while_running()) && !crate::wants_stacks(&Story::new().while_running())
    );

    story.waits_in_finalize(3);
    assert_eq!(crate::diagnose(&story.while_running()).summary, "rank 3 on n2 raised KeyError: 'dt'");
    story.is_stopped(EndReason::Cancelled);
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(3), Confidence::Likely));
    assert!(story.verdict().consequences.contains(&"the job was then cancelled".to_owned()));
}

#[test]
fn without_stacks_only_an_uncaught_exception_outranks_a_time_limit() {
    for (output, cause, other) in [
        (UNCAUGHT, Cause::ApplicationError, Cause::TimeLimit),
        (HANDLED, Cause::TimeLimit, Cause::ApplicationError),
    ] {
        let mut story = Story::new();
        story.output = output.into();
        story.is_stopped(EndReason::TimeLimit);
        let verdict = story.verdict();
        assert_eq!(
            (verdict.cause, verdict.confidence, &verdict.alternatives[0].cause),
            (cause, Confidence::Likely, &other)
        );
    }
}

#[test]
fn a_workers_oom_kill_is_the_cause_only_if_the_job_then_got_nowhere() {
    let mut story = Story::new();
    let kill =
        OomKill { at_us: T - 90 * SECOND, pid: Some(999), rank: Some(2), named: true, ..OomKill::default() };
    story.nodes[1].oom_kills.push(kill);
    assert_eq!(crate::diagnose(&story.while_running()).cause, Cause::None);
    story.is_stopped(EndReason::TimeLimit);
    assert_eq!(story.blames(), (Cause::OutOfMemory, Some(2), Confidence::Likely));
    assert_eq!(story.verdict().alternatives[0].cause, Cause::TimeLimit);
}

#[test]
fn a_hang_is_the_cause_while_it_lasts_and_after_the_time_limit_but_yields_to_the_error_before_it() {
    let mut story = Story::new();
    story.waits_in_finalize(3);
    for stacks in story.nodes.iter_mut().filter_map(|node| node.stacks.as_mut()) {
        (stacks.at_us, stacks.quiet_since_us, stacks.stalled) = (T, Some(T - 60 * SECOND), true);
    }
    let mut running = story.while_running();
    crate::conclude(&mut running);
    assert!(crate::report::headline(&running).starts_with("the job is hung: "), "{:?}", running.verdict);
    story.is_stopped(EndReason::TimeLimit);
    assert_eq!(story.blames(), (Cause::Hang, Some(3), Confidence::Likely));
    assert!(story.verdict().consequences.contains(&"the job then hung until its time limit".to_owned()));
    story.output = UNCAUGHT.into();
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(3), Confidence::Likely));
}

#[test]
fn python_frames_stand_beside_a_native_crash() {
    let frame = |function: &str, file: &str| Frame {
        function: Some(function.into()),
        file: Some(file.into()),
        line: Some(7),
        ..Frame::default()
    };
    let mut story = Story::new();
    story.crashes(2, T, 11).crash.as_mut().unwrap().frames = vec![frame("pairwise_sum", "loops.c")];
    let (cause, stack) = (Cause::SegmentationFault, vec![frame("boundary", "run.py")]);
    story.reads(vec![Finding {
        cause,
        signal: Some(11),
        weight: Weight::Fatal,
        stack,
        ..Finding::default()
    }]);
    let verdict = story.verdict();
    assert_eq!((verdict.origin.function.as_deref(), verdict.stack.len()), (Some("pairwise_sum"), 2));
    assert!(verdict.evidence.iter().any(|fact| fact.text == "in Python: boundary at run.py:7"));
}

#[test]
fn an_exit_whose_message_open_mpi_lost_was_an_abort_or_a_fatal_error() {
    for (code, cause, other) in
        [(42, Cause::MpiAbort, Cause::MpiError), (15, Cause::MpiError, Cause::MpiAbort)]
    {
        let mut story = Story::new();
        story.exit_code = code;
        story.exits(1, T, code);
        let (voice, speaker) = (Voice::Launcher, Speaker::Mpirun);
        story.reads(vec![Finding { cause: Cause::MpiAbort, voice, speaker, ..Finding::default() }]);
        assert_eq!(story.blames(), (cause, Some(1), Confidence::Likely));
        assert_eq!(story.verdict().alternatives[0].cause, other);
    }
}

#[test]
fn a_closed_pipe_is_not_taken_for_a_limit() {
    let mut story = Story::new();
    story.exit_code = 141;
    let verdict = story.verdict();
    assert!(verdict.summary.ends_with("the reader of its output went away"), "{}", verdict.summary);
    assert!(verdict.alternatives.is_empty() && !verdict.advice.concat().contains("OOM"));
}
