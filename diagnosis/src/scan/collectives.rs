//! Compares what PyTorch's ranks were doing when their collective timed out.

use std::collections::BTreeMap;

use firstfault_record::{Cause, Confidence, Detail, Finding, Voice};

/// If ranks were in different operations at one sequence number, a finding that says so.
pub fn mismatch(findings: &[Finding]) -> Option<Finding> {
    let mut by_number: BTreeMap<u64, BTreeMap<&str, Vec<&Finding>>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.voice == Voice::Peer && finding.rank.is_some()) {
        // A send and its receive differ by nature.
        if let Some((number, name)) = operation(finding).filter(|(_, name)| !["SEND", "RECV"].contains(name))
        {
            by_number.entry(number).or_default().entry(name).or_default().push(finding);
        }
    }
    let (number, operations) = by_number.iter().find(|(_, operations)| operations.len() > 1)?;
    let count = |alike: &[&Finding]| alike.iter().map(|finding| 1 + finding.repeats).sum::<u64>();
    let mut operations: Vec<_> = operations.iter().collect();
    operations.sort_by_key(|(_, alike)| count(alike));
    let [(odd_name, odd), .., (usual_name, usual)] = operations[..] else { return None };
    let stands_out = count(odd) < count(usual);
    let says = if stands_out {
        format!("{{who}} called {odd_name} where the others called {usual_name} (collective {number})")
    } else {
        format!("some ranks called {odd_name} where others called {usual_name} (collective {number})")
    };
    Some(Finding {
        pattern: "torch.collective_mismatch".into(),
        cause: Cause::Hang,
        detail: Some(Detail::CollectiveMismatch),
        voice: Voice::Process,
        confidence: Confidence::Likely,
        says: Some(says),
        advice: Some(
            "every rank must make the same collective calls in the same order: look for a branch that \
             depends on the rank or on its data"
                .into(),
        ),
        rank: odd[0].rank.filter(|_| stands_out),
        ..odd[0].clone()
    })
}

fn operation(finding: &Finding) -> Option<(u64, &str)> {
    let (number, rest) = finding.text.split_once("WorkNCCL(SeqNum=")?.1.split_once(", OpType=")?;
    Some((number.parse().ok()?, rest.split_once(',')?.0))
}
