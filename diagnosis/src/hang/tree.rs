//! The merged stacks as a tree of calls, from `main` inwards.

use std::collections::HashMap;

use firstfault_record::{Record, hostlist};

use super::merge::{Merged, latest, merge};
use super::wording::{brief, doing};

/// A record may come from anywhere, and the tree is walked by recursion.
const DEEPEST: usize = 40;

/// One call, or at a leaf what the ranks are doing there. Its words are not yet escaped.
#[derive(Debug, PartialEq)]
pub struct Branch {
    pub label: String,
    pub count: usize,
    /// As ranges: `0-3,7`.
    pub ranks: String,
    /// The odd ones first.
    pub branches: Vec<Branch>,
}

/// The outermost calls. Empty if the record has no stacks.
pub fn tree(record: &Record) -> Vec<Branch> {
    let merged = merge(&latest(record));
    let path = |group: &Merged| {
        let calls = group.example.frames.iter().take(DEEPEST).rev().map(brief);
        calls.chain([doing(group.example)]).collect()
    };
    let paths: Vec<Vec<String>> = merged.iter().map(path).collect();
    branches(paths.iter().map(Vec::as_slice).zip(&merged).collect())
}

fn branches(groups: Vec<(&[String], &Merged)>) -> Vec<Branch> {
    let (mut forks, mut known) = (Vec::<(&String, Vec<(&[String], &Merged)>)>::new(), HashMap::new());
    for (path, group) in groups {
        let Some((label, rest)) = path.split_first() else { continue };
        let index = *known.entry(label).or_insert_with(|| {
            forks.push((label, Vec::new()));
            forks.len() - 1
        });
        forks[index].1.push((rest, group));
    }
    let branch = |(label, groups): (&String, Vec<(&[String], &Merged)>)| {
        let ranks = || groups.iter().flat_map(|(_, group)| &group.ranks);
        let (count, ranks) = (ranks().count(), hostlist::ranges(ranks().filter_map(|(_, rank)| rank.rank)));
        Branch { label: label.clone(), count, ranks, branches: branches(groups) }
    };
    forks.into_iter().map(branch).collect()
}
