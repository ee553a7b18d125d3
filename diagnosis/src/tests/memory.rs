use firstfault_record::{Detail, FaultMapping, Filesystem, MemoryLimit, MemoryUse, OomKill, Stop};

use super::*;

/// Rank 2 is killed with 900 MiB charged on its node, `shared` of it in tmpfs.
pub fn oom_story(shared: u64) -> Story {
    let mut story = Story::new();
    story.ends(2, T, Some(9), None);
    let charged = MemoryUse {
        anonymous_bytes: Some((900 - shared) * MIB),
        shared_bytes: Some(shared * MIB),
        cache_bytes: Some(0),
    };
    let (pid, rank, limit, limit_bytes) = (Some(102), Some(2), MemoryLimit::Job, Some(900 * MIB));
    story.nodes[1].oom_kills.push(OomKill {
        at_us: T,
        pid,
        rank,
        named: true,
        limit,
        limit_bytes,
        charged,
        ..OomKill::default()
    });
    story
}

pub fn grows(rank: &mut Rank, megabytes: &[u64]) {
    rank.rss.points = megabytes.iter().zip(0..).map(|(size, second)| (second * 1000, size * MIB)).collect();
    rank.peak_rss_bytes = rank.rss.last();
}

#[test]
fn the_hog_is_named_though_its_neighbour_was_the_victim() {
    let mut story = oom_story(0);
    grows(story.rank(3), &[100, 200, 400, 600, 800]);
    let verdict = story.verdict();
    assert_eq!((verdict.origin.rank, verdict.detail), (Some(2), Some(Detail::LeakingRank)));
    assert!(
        verdict.evidence[1].text.starts_with("rank 3 held 800 MiB, 8.0x the median rank, growing 175 MiB/s")
    );
}

#[test]
fn each_kind_of_oom_is_told_from_the_others() {
    assert_eq!(oom_story(0).verdict().detail, Some(Detail::AllRanksLarge));
    assert_eq!(oom_story(700).verdict().detail, Some(Detail::TmpfsFiles));

    let mut burst = oom_story(0);
    grows(burst.rank(2), &[100, 100, 100, 800]);
    assert_eq!(burst.verdict().detail, Some(Detail::LargeRank));

    let mut uneven = oom_story(0);
    let moved = uneven.nodes[0].ranks.pop();
    uneven.nodes[1].ranks.extend(moved);
    assert_eq!(uneven.verdict().detail, Some(Detail::UnevenPlacement));

    let mut crowded = oom_story(0);
    let kill = &mut crowded.nodes[1].oom_kills[0];
    (kill.limit, kill.others_bytes) = (MemoryLimit::Node, Some(5000 * MIB));
    assert_eq!(crowded.verdict().detail, Some(Detail::OtherJob));
}

#[test]
fn a_helpers_oom_kill_long_ago_does_not_explain_a_crash() {
    let mut story = oom_story(0);
    let kill = &mut story.nodes[1].oom_kills[0];
    (kill.pid, kill.at_us) = (Some(999), T - 90 * SECOND);
    story.crashes(2, T, 11);
    assert_eq!(story.verdict().cause, Cause::SegmentationFault);
}

/// Rank 0 faults in a mapping of `path`, with `/dev/shm` full and `used` of `/tmp`'s 64 MiB taken.
fn bus_error(path: &str, used: u64) -> Verdict {
    let mut story = Story::new();
    let rank = story.crashes(0, T, 7);
    rank.crash.as_mut().unwrap().mapping =
        Some(FaultMapping { path: path.into(), shared: true, ..FaultMapping::default() });
    grows(rank, &[100]);
    let filesystem = |(path, used): (&str, u64)| Filesystem {
        path: path.into(),
        size_bytes: 64 * MIB,
        at_fault_bytes: Some(used * MIB),
        ..Filesystem::default()
    };
    story.nodes[0].filesystems = [("/dev/shm", 64), ("/tmp", used)].map(filesystem).into();
    story.verdict()
}

#[test]
fn a_bus_error_is_tied_to_the_filesystem_behind_its_mapping() {
    assert_eq!(bus_error("/tmp/ompi/segment", 64).summary, "rank 0 on n1 took a bus error: /tmp is full");
    assert_eq!(bus_error("/tmp/truncated", 3).cause, Cause::BusError);
    assert_eq!(bus_error("/home/a/data", 3).cause, Cause::BusError);
}

#[test]
fn kill_9_of_the_prefix_is_the_cause_unless_the_ranks_ran_on_to_a_fault_of_their_own() {
    let mut crashing = Story::new();
    crashing.crashes(2, T, 11);
    for (mut story, cause) in [
        (oom_story(0), Cause::OutOfMemory),
        (crashing, Cause::SegmentationFault),
        (Story::new(), Cause::Killed),
    ] {
        let sent = sent(T - 60 * SECOND, 9, SenderRole::Outside).unwrap();
        story.nodes[0].stops.push(Stop { target: "firstfault".into(), head: true, sent });
        assert_eq!(story.verdict().cause, cause);
    }
}

#[test]
fn a_segment_that_vanished_before_it_was_measured_is_known_by_how_far_the_rank_had_got() {
    for (offset, cause) in [(64, Cause::SharedMemoryExhausted), (10, Cause::BusError)] {
        let mut story = Story::new();
        let rank = story.crashes(0, T, 7);
        let (path, offset_bytes) = ("/tmp/segment".into(), offset * MIB);
        rank.crash.as_mut().unwrap().mapping =
            Some(FaultMapping { path, offset_bytes, shared: true, ..FaultMapping::default() });
        grows(rank, &[2, 50, 66]);
        let (path, size_bytes, at_fault_bytes) = ("/tmp".into(), 64 * MIB, Some(0));
        story.nodes[0].filesystems.push(Filesystem {
            path,
            size_bytes,
            at_fault_bytes,
            ..Filesystem::default()
        });
        assert_eq!(story.blames(), (cause, Some(0), Confidence::Likely));
    }
}
