//! What must never be `confirmed`: evidence with gaps in it, and signals that a process survived.

use firstfault_record::{MachineEvent, MachineEventKind, Owner, Stop};

use super::*;

const MISSING_FILE: &str = "Fortran runtime error: Cannot open file 'mesh.dat': No such file or directory\n";

impl Story {
    /// The rank takes a fault, and exits some time later.
    fn catches(&mut self, number: usize, signal: i32, later_us: i64, code: i32) -> &mut Rank {
        let rank = self.ends(number, T, None, Some(code));
        rank.crash = Some(Crash { at_us: T - later_us, signal, code: 1, ..Crash::default() });
        rank
    }

    fn logs_xid(&mut self, pid: Option<u32>, severe: bool) {
        let (kind, text) = (MachineEventKind::GpuXid, "NVRM: Xid (PCI:0000:3b:00): 79".to_owned());
        self.nodes[0].machine_events.push(MachineEvent { at_us: T - SECOND, kind, pid, severe, text });
    }
}

#[test]
fn a_crash_is_not_confirmed_while_a_rank_that_could_have_been_first_is_unaccounted_for() {
    let mut story = Story::new();
    story.crashes(1, T, 6);
    story.nodes[1].ranks.remove(0);
    assert_eq!(story.blames(), (Cause::Abort, Some(1), Confidence::Likely));
    assert_eq!(story.verdict().gaps, ["nobody saw how 1 of the 6 ranks ended (2)"]);

    story.output = "srun: error: n2: task 2: Segmentation fault\n".into();
    assert_eq!(story.blames(), (Cause::SegmentationFault, Some(2), Confidence::Likely));
    assert_eq!(story.verdict().alternatives[0].cause, Cause::Abort);
}

#[test]
fn a_prefix_on_its_own_needs_the_launcher_to_vouch_for_the_other_nodes() {
    let mut story = Story::new();
    story.crashes(1, T, 11);
    story.nodes.truncate(1);
    story.nodes[0].kind = ObserverKind::Local;
    assert_eq!(story.verdict().confidence, Confidence::Likely);
    story.output = "srun: error: n1: task 1: Segmentation fault\n".into();
    assert_eq!(story.verdict().confidence, Confidence::Confirmed);
}

#[test]
fn a_fault_that_was_survived_is_only_an_alternative() {
    for (later_us, output) in [(6 * SECOND, ""), (SECOND / 10, MISSING_FILE)] {
        let mut story = Story::new();
        story.output = output.into();
        story.catches(1, 11, later_us, 3);
        let verdict = story.verdict();
        assert_ne!(verdict.cause, Cause::SegmentationFault);
        assert_eq!(verdict.alternatives[0].cause, Cause::SegmentationFault);
    }
}

#[test]
fn a_handler_that_exits_at_once_leaves_the_crash_as_the_cause() {
    for (code, confidence) in [(174, Confidence::Confirmed), (1, Confidence::Likely)] {
        let mut story = Story::new();
        story.catches(1, 11, SECOND / 10, code);
        assert_eq!(story.blames(), (Cause::SegmentationFault, Some(1), confidence));
    }
}

#[test]
fn a_jvms_own_faults_are_no_crash() {
    let mut story = Story::new();
    story.catches(1, 11, SECOND / 10, 1).command = Some("java".into());
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(1), Confidence::Likely));
}

#[test]
fn a_probe_in_a_rank_that_was_later_stopped_yields_to_the_rank_that_failed() {
    let mut story = Story::new();
    story.rank(0).crash = Some(Crash { at_us: T - SECOND / 2, signal: 4, code: 2, ..Crash::default() });
    story.exits(1, T, 3);
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(1), Confidence::Likely));
}

#[test]
fn an_outsiders_signal_that_was_handled_long_before_is_not_the_cause() {
    let mut story = Story::new();
    let early = sent(T - 15 * SECOND, 15, SenderRole::Outside);
    story.ends(1, T, None, Some(3)).told_to_stop = early.clone();
    story.nodes[0].script = Some(Rank { exit_code: Some(3), ended_us: Some(T), ..Rank::default() });
    story.nodes[0].stops.push(Stop { target: "bash".into(), head: true, sent: early.clone().unwrap() });
    assert_eq!(story.blames(), (Cause::ApplicationError, Some(1), Confidence::Likely));
    assert_eq!(story.verdict().alternatives[0].cause, Cause::Killed);

    story.crashes(1, T, 11).told_to_stop = early;
    assert_eq!(story.verdict().cause, Cause::SegmentationFault);
}

#[test]
fn an_xid_is_the_cause_only_if_it_is_this_jobs() {
    let mut story = Story::new();
    story.exits(1, T, 1);
    let mut own = story.clone();
    own.logs_xid(Some(101), false);
    assert_eq!((own.verdict().cause, own.verdict().owner), (Cause::GpuError, Owner::User));

    story.logs_xid(None, true);
    assert_eq!(story.verdict().cause, Cause::ApplicationError);
    assert_eq!(story.verdict().alternatives[0].cause, Cause::GpuError);

    let mut without_gpus = story.clone();
    without_gpus.nodes[0].job.gpus = Some(0);
    assert_eq!(without_gpus.verdict().alternatives, []);

    story.output = "RuntimeError: CUDA error: unspecified launch failure\n".into();
    assert_eq!((story.verdict().cause, story.verdict().owner), (Cause::GpuError, Owner::Admin));
}
