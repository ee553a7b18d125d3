//! The first among watched faults: by time where the clocks leave no doubt, else by what each proves.

use crate::hypotheses::{Hypothesis, Tier};
use crate::thresholds::TOGETHER_US;

pub struct Group<'h, 'a> {
    pub first: &'h Hypothesis<'a>,
    /// The faults that may as well have been first, this one included.
    pub tied: Vec<&'h Hypothesis<'a>>,
    /// The faults of the same sort at about that time, this one included.
    pub alike: Vec<&'h Hypothesis<'a>>,
}

impl<'h, 'a> Group<'h, 'a> {
    pub fn of_one(first: &'h Hypothesis<'a>) -> Self {
        Self { first, tied: vec![first], alike: vec![first] }
    }
}

pub fn earliest<'h, 'a>(
    mut faults: Vec<&'h Hypothesis<'a>>,
    messages: &[Hypothesis],
) -> Option<Group<'h, 'a>> {
    // What is only inferred from the others' ends yields to them at any time.
    if faults.iter().any(|fault| fault.tier < Tier::Vanished) {
        faults.retain(|fault| fault.tier < Tier::Vanished);
    }
    let by_clock = |faults: &[&'h Hypothesis<'a>]| {
        faults.iter().copied().min_by_key(|fault| fault.moment.map(|moment| moment.at_us))
    };
    // A stronger fault takes the lead if it may really have come first.
    let mut first = by_clock(&faults)?;
    let mut tied = loop {
        let mut contenders = faults.clone();
        contenders.retain(|fault| !first.surely_before(fault, fault.slack_us));
        let strongest = contenders.iter().map(|fault| fault.tier).min()?;
        contenders.retain(|fault| fault.tier == strongest);
        if strongest >= first.tier {
            break contenders;
        }
        first = by_clock(&contenders)?;
    };
    tied.retain(|other| !first.surely_before(other, 0));

    // The launcher saw the ranks end on one clock, so its word can settle what ours cannot.
    let is_named = |fault: &&Hypothesis| {
        fault.process.is_some_and(|process| messages.iter().any(|message| message.is_about(&process)))
    };
    let named: Vec<&Hypothesis> = tied.iter().copied().filter(is_named).take(2).collect();
    if named.len() == 1 && first.tier > Tier::Fault {
        tied = named;
    }
    let first = by_clock(&tied)?;
    let exit_code = |fault: &Hypothesis| fault.origin.exit_code.filter(|_| fault.tier == Tier::Exit);
    faults.retain(|other| {
        let same = other.cause == first.cause && exit_code(other) == exit_code(first);
        // Only some of the ranks that fail alike get their message printed.
        let unheard = first.tier == Tier::Fault
            && exit_code(other).is_some()
            && exit_code(other) == first.origin.exit_code;
        (same || unheard) && !first.surely_before(other, TOGETHER_US)
    });
    // Without their sender, the SIGKILLs of a teardown look just like the first.
    let alike = if first.tier == Tier::Killed { tied.clone() } else { faults };
    Some(Group { first, tied, alike })
}
