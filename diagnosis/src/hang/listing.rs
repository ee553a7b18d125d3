//! The merged stacks of a launch that need not be hung: on request, and before the time limit.

use firstfault_record::{Evidence, Observer, Record, Stacks};

use super::merge::{latest, merge};
use super::wording::{Tense, sentence, without_headers};
use crate::{escape, report, units};

const MOST_GROUPS: usize = 20;
const MOST_FRAMES: usize = 10;
const MOST_GROUPS_CITED: usize = 3;
/// Looks are some seconds apart, so progress this recent counts as current.
const RECENT_US: i64 = 30_000_000;
/// Schedulers enforce a limit up to a minute late, and then give the job a minute to end.
const SHORTLY_US: i64 = 180_000_000;

/// What `firstfault show --stacks` prints for one launch, from the answers to `question` or a later
/// one. Every word from the job is escaped. `None` if no rank has been described.
pub fn listing(record: &Record, question: i64) -> Option<String> {
    let mut nodes = latest(record);
    nodes.retain(|(_, stacks)| stacks.question >= question && !stacks.groups.is_empty());
    let merged = merge(&nodes);
    let seen: usize = merged.iter().map(|group| group.ranks.len()).sum();
    let name = record.launch.step.as_ref().map(|step| format!("step {step}"));
    let name =
        name.or(record.job.id.as_ref().map(|id| format!("job {id}"))).unwrap_or_else(|| record.id.clone());
    let of = record.launch.world_size.filter(|&size| size as usize > seen).map(|size| format!(" of {size}"));
    let mut lines = vec![format!(
        "{name}: {}{} on {}{}",
        units::count(
            seen as u64,
            if record.ranks.iter().any(|row| row.rank.is_some()) { "rank" } else { "process" }
        ),
        of.unwrap_or_default(),
        units::count(nodes.len() as u64, "node"),
        movement(&nodes, Tense::Present).map(|words| format!("; {words}")).unwrap_or_default()
    )];
    for group in merged.iter().take(MOST_GROUPS) {
        lines.push(format!("  {}", sentence(group, Tense::Present, true)));
        let frames = without_headers(&group.example.frames).iter().take(MOST_FRAMES).enumerate();
        lines.extend(
            frames.map(|(depth, frame)| {
                format!("      #{depth}  {}", escape::clip(&report::frame(frame), 200))
            }),
        );
    }
    let rest: usize = merged.iter().skip(MOST_GROUPS).map(|group| group.ranks.len()).sum();
    lines.extend((rest > 0).then(|| format!("  {} elsewhere", units::count(rest as u64, "more rank"))));
    lines.extend(
        nodes.iter().flat_map(|(_, stacks)| &stacks.notes).take(4).map(|note| format!("  not seen: {note}")),
    );
    (seen > 0).then(|| lines.iter().map(|line| format!("{}\n", escape::terminal(line))).collect())
}

/// Where the ranks were shortly before the time limit, and whether they were still moving.
pub fn before_time_limit(record: &Record) -> Vec<Evidence> {
    let nodes = last_seen(record);
    let at_us = nodes.iter().map(|(node, stacks)| node.common_time(stacks.at_us)).min();
    let merged = merge(&nodes);
    let largest = merged.iter().skip(MOST_GROUPS_CITED - 1).max_by_key(|group| group.ranks.len());
    let places = merged
        .iter()
        .take(MOST_GROUPS_CITED - 1)
        .chain(largest)
        .map(|group| sentence(group, Tense::Past, true));
    let texts = movement(&nodes, Tense::Past).into_iter().chain(places);
    texts
        .map(|text| Evidence {
            text: format!("shortly before the limit, {text}"),
            at_us,
            ..Evidence::default()
        })
        .collect()
}

/// Whether the launch was seen to make progress shortly before its end.
pub fn was_moving(record: &Record) -> bool {
    is_moving(&last_seen(record))
}

/// The stacks from shortly before the launch's end.
fn last_seen(record: &Record) -> Vec<(&Observer, &Stacks)> {
    let mut nodes = latest(record);
    // The limit may have been raised after they were taken.
    let is_recent =
        |node: &Observer, at_us: i64| node.at_us.is_none_or(|end| end.saturating_sub(at_us) < SHORTLY_US);
    nodes.retain(|(node, stacks)| !stacks.groups.is_empty() && is_recent(node, stacks.at_us));
    nodes
}

fn is_moving(nodes: &[(&Observer, &Stacks)]) -> bool {
    nodes.iter().any(|(_, stacks)| {
        let is_recent = |at_us: i64| stacks.at_us.saturating_sub(at_us) < RECENT_US;
        !stacks.stalled && stacks.quiet_since_us.is_none() && stacks.progress_us.is_some_and(is_recent)
    })
}

/// `None` where progress was not watched.
fn movement(nodes: &[(&Observer, &Stacks)], tense: Tense) -> Option<String> {
    if is_moving(nodes) {
        return Some(
            if tense == Tense::Past { "it was still making progress" } else { "it is making progress" }
                .to_owned(),
        );
    }
    let quiet = nodes.iter().map(|(_, stacks)| Some(stacks.at_us.saturating_sub(stacks.quiet_since_us?)));
    let seconds = u64::try_from(quiet.min()?? / 1_000_000).ok().filter(|seconds| *seconds > 0)?;
    let verb = if tense == Tense::Past { "had" } else { "has" };
    Some(format!("no MPI call {verb} been seen to return for {}", units::duration(seconds)))
}
