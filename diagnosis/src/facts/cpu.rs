//! Holds an illegal instruction against the CPUs of the job's nodes.

use std::collections::BTreeMap;

use firstfault_record::{Instruction, Observer, Record, hostlist};

/// The x86-64 psABI's levels: the flags that each adds, its `-march`, and the nearest one for
/// compilers older than GCC 11.
const LEVELS: [(&str, &str, Option<&str>); 4] = [
    ("sse2", "x86-64", None),
    ("cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3", "x86-64-v2", Some("nehalem")),
    ("avx avx2 bmi1 bmi2 f16c fma abm movbe xsave", "x86-64-v3", Some("haswell")),
    ("avx512f avx512bw avx512cd avx512dq avx512vl", "x86-64-v4", Some("skylake-avx512")),
];

#[derive(Clone)]
pub struct Comparison<'a> {
    pub instruction: &'a Instruction,
    /// The node's CPU is known to have every extension that the instruction needs.
    pub has_all: bool,
    /// The extensions that it is known to lack.
    pub missing: Vec<&'a str>,
    /// The nodes that reported: those that have the missing extensions, and the rest.
    pub able: Vec<&'a str>,
    pub unable: Vec<&'a str>,
    pub all_reported: bool,
    /// The `-march` that runs on all of them, and its name for old compilers.
    pub common_level: Option<(&'static str, Option<&'static str>)>,
}

pub fn compare<'a>(
    record: &'a Record,
    observer: &'a Observer,
    instruction: &'a Instruction,
) -> Comparison<'a> {
    let own = flags(observer);
    let named = instruction.needs.iter().zip(&instruction.flags);
    let (missing, wanted): (Vec<&str>, Vec<&str>) = named
        .filter(|(_, flag)| own.is_some_and(|flags| !has(flags, flag)))
        .map(|(name, flag)| (name.as_str(), flag.as_str()))
        .unzip();
    let nodes: BTreeMap<&str, &str> = (record.observers.iter())
        .filter_map(|other| Some((hostlist::short_name(other.host.as_deref()?), flags(other)?)))
        .collect();
    let is_able = |host: &&str| !wanted.is_empty() && wanted.iter().all(|flag| has(nodes[host], flag));
    let (able, unable) = nodes.keys().copied().partition(is_able);
    Comparison {
        instruction,
        has_all: own.is_some() && instruction.flags.len() == instruction.needs.len() && missing.is_empty(),
        missing,
        able,
        unable,
        all_reported: record.job.hosts.iter().all(|host| nodes.contains_key(hostlist::short_name(host))),
        common_level: common_level(nodes.values().copied()),
    }
}

fn flags(observer: &Observer) -> Option<&str> {
    observer.node.as_ref()?.cpu_flags.as_deref().filter(|flags| !flags.is_empty())
}

fn has(flags: &str, wanted: &str) -> bool {
    flags.split(' ').any(|flag| flag == wanted)
}

/// The highest level that all of these CPUs reach.
fn common_level<'a>(nodes: impl Iterator<Item = &'a str>) -> Option<(&'static str, Option<&'static str>)> {
    let reached =
        |flags| LEVELS.iter().take_while(|(adds, ..)| adds.split(' ').all(|flag| has(flags, flag))).count();
    let (_, march, older) = LEVELS[nodes.map(reached).min()?.checked_sub(1)?];
    Some((march, older))
}
