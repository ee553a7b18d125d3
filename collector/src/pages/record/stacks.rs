//! The merged stacks of all ranks, as a tree that forks where ranks part.

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::hang::{self, Branch};
use firstfault_diagnosis::units;
use firstfault_record::Record;
use maud::{Markup, html};

/// Thousands of busy ranks can each be somewhere else.
const MOST_FORKS: usize = 12;

pub fn section(record: &Record) -> Markup {
    let tree = hang::tree(record);
    html! {
        @if !tree.is_empty() {
            section #stacks.card { h2 { "Where the ranks were" } div.calls { (forks(&tree)) } }
        }
    }
}

fn forks(branches: &[Branch]) -> Markup {
    let hidden: usize = branches.iter().skip(MOST_FORKS).map(|branch| branch.count).sum();
    html! {
        ul {
            @for branch in branches.iter().take(MOST_FORKS) {
                li {
                    span.quiet { (units::count(branch.count as u64, "rank")) ": " (clip(&branch.ranks, 60)) }
                    (calls(branch))
                }
            }
            @if hidden > 0 { li.quiet { (units::count(hidden as u64, "more rank")) " elsewhere" } }
        }
    }
}

/// Calls that all of a branch's ranks share are not indented, so that a deep stack fits a phone.
fn calls(branch: &Branch) -> Markup {
    html! {
        @match &branch.branches[..] {
            [] => div { strong { (branch.label) } },
            [only] => { div { (branch.label) } (calls(only)) },
            several => { div { (branch.label) } (forks(several)) },
        }
    }
}
