//! One group of ranks in one sentence.

use firstfault_record::{Activity, CodeOwner, Frame, StackGroup, hostlist};

use super::merge::Merged;
use crate::{escape, report};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tense {
    Present,
    Past,
}

/// `rank 2 on n1 is blocked reading /scratch/in.fifo in load_mesh (mesh.c:88)`. More than a few
/// ranks are only counted, unless they are to be `numbered`.
pub fn sentence(group: &Merged, tense: Tense, numbered: bool) -> String {
    let is_one = group.ranks.len() == 1;
    let verb = match (tense, is_one) {
        (Tense::Present, true) => "is",
        (Tense::Present, false) => "are",
        (Tense::Past, true) => "was",
        (Tense::Past, false) => "were",
    };
    let preposition = if group.example.mpi_call.is_some() || group.example.activity == Activity::Waiting {
        "from"
    } else {
        "in"
    };
    let (frames, own) = (&group.example.frames, own_frame(&group.example.frames));
    let place = own.map(|frame| format!(" {preposition} {}", brief(frame))).unwrap_or_default();
    let is_inside = |depth: &usize| frames.iter().take(*depth).any(|frame| Some(frame) == own);
    let caller = group.parts_at.filter(is_inside).and_then(|depth| frames.get(depth));
    let caller = caller.map(|frame| format!(", via {}", brief(frame))).unwrap_or_default();
    format!("{} {verb} {}{place}{caller}", who(group, numbered), doing(group.example))
}

/// `waiting in MPI_Recv`, `blocked reading /scratch/in.fifo`.
pub fn doing(group: &StackGroup) -> String {
    let words = match (&group.activity, group.waits_for.as_deref(), group.mpi_call.as_deref()) {
        (Activity::Waiting, _, call) => return format!("waiting in {}", call.unwrap_or("an MPI call")),
        (Activity::Computing, None, Some(call)) => return format!("busy calling {call}"),
        (Activity::Computing, what, _) => what.unwrap_or("computing").to_owned(),
        (Activity::Blocked, Some("sleeping"), _) => "sleeping".to_owned(),
        (activity @ (Activity::Blocked | Activity::Stopped), Some(what), _) => format!("{activity} {what}"),
        (activity @ (Activity::Blocked | Activity::Stopped), None, _) => activity.to_string(),
        _ => "in an unknown place".to_owned(),
    };
    group.mpi_call.as_ref().map_or(words.clone(), |call| format!("{words} in {call}"))
}

fn who(group: &Merged, numbered: bool) -> String {
    let (node, first) = group.ranks[0];
    let count = group.ranks.len();
    let numbers = hostlist::ranges(group.ranks.iter().filter_map(|(_, rank)| rank.rank));
    let host = node.host.as_deref().map(|host| format!(" on {}", hostlist::short_name(host)));
    match (count, first.rank) {
        (1, Some(rank)) => format!("rank {rank}{}", host.unwrap_or_default()),
        (1, None) => format!("pid {}{}", first.pid, host.unwrap_or_default()),
        (_, None) => format!("{count} processes"),
        (2..=3, _) => format!("ranks {numbers}"),
        _ if numbered => format!("{count} ranks ({})", escape::clip(&numbers, 60)),
        _ => format!("{count} ranks"),
    }
}

fn is_header(frame: &Frame) -> bool {
    frame
        .file
        .as_ref()
        .is_some_and(|path| path.starts_with("/usr/include/") || path.contains("/include/c++/"))
}

/// A stack from its first frame that is not in a system header, such as those of `std::mutex`.
pub fn without_headers(frames: &[Frame]) -> &[Frame] {
    &frames[frames.iter().position(|frame| !is_header(frame)).unwrap_or(0)..]
}

/// The innermost frame that the user is likely to know: the program's own, unless that is only the
/// `main` of a program that lives in a library.
pub fn own_frame(frames: &[Frame]) -> Option<&Frame> {
    let mut named = frames.iter().filter(|frame| frame.function.is_some() && !is_header(frame));
    let is_own = |frame: &&Frame| {
        frame.owner == CodeOwner::Application
            && (frame.line.is_some() || frame.function.as_deref() != Some("main"))
    };
    named.clone().find(is_own).or(named.next()).or(frames.first())
}

/// `load_mesh (mesh.c:88)`.
pub fn brief(frame: &Frame) -> String {
    let file_name = |path: &String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let Some(function) = frame.function.as_deref().map(report::short_name) else {
        return report::frame(frame);
    };
    match (frame.file.as_ref().map(file_name), frame.line, frame.module.as_ref().map(file_name)) {
        (Some(file), Some(line), _) => format!("{function} ({file}:{line})"),
        (_, _, Some(module)) => format!("{function} ({module})"),
        _ => function,
    }
}
