//! Groups all nodes' ranks by what they are doing and where, with the odd ones first.

use std::collections::{BTreeMap, HashMap};

use firstfault_record::{Activity, Observer, Record, StackGroup, StackRank, Stacks};

/// The starts of the names of calls that every rank of a communicator must make.
const COLLECTIVES: &str = "Barrier Bcast Allreduce Reduce Allgather Gather Scatter Alltoall Scan Exscan Neighbor_ \
    Finalize Comm_dup Comm_split Comm_create Comm_free Cart_create Cart_sub Win_fence Win_create Win_allocate Win_free";

/// The calls on a stack: each one's function, and its line or else its address.
type Site<'a> = Vec<(Option<&'a str>, Option<u32>, Option<&'a str>)>;

/// What ranks must have in common to be told of together.
#[derive(PartialEq, Eq, Hash)]
pub struct Place<'a>(&'a Activity, Option<&'a str>, Option<&'a str>, Site<'a>);

/// The ranks in one place.
pub struct Merged<'a> {
    /// One of the nodes' groups, which stands for the place.
    pub example: &'a StackGroup,
    /// In order of rank.
    pub ranks: Vec<(&'a Observer, &'a StackRank)>,
    /// How many ranks are at this line of the program, in whichever MPI call. A library such as
    /// mpi4py makes one operation of several calls.
    pub at_site: usize,
    /// The depth of the frame that tells it from other groups that wait in the same call on the same
    /// line, as in a program's own wrapper around `MPI_Allreduce`.
    pub parts_at: Option<usize>,
}

pub fn place(group: &StackGroup) -> Place<'_> {
    Place(&group.activity, group.mpi_call.as_deref(), group.waits_for.as_deref(), site(group))
}

fn site(group: &StackGroup) -> Site<'_> {
    let calls = group.frames.iter().enumerate().map(|(depth, frame)| {
        let function = frame.function.as_deref().or(frame.module.as_deref());
        match frame.line {
            // Where in its innermost function a running rank was caught is chance.
            _ if depth == 0 && group.activity == Activity::Computing => (function, None, None),
            Some(line) => (function, Some(line), None),
            None => (function, None, frame.offset.as_deref()),
        }
    });
    calls.collect()
}

pub fn is_collective(group: &StackGroup) -> bool {
    let call = group.mpi_call.as_deref().and_then(|call| call.strip_prefix("MPI_"));
    call.is_some_and(|call| COLLECTIVES.split(' ').any(|start| call.starts_with(start)))
}

/// Each host's latest stacks. An agent that was restarted leaves an older observer behind.
pub fn latest(record: &Record) -> Vec<(&Observer, &Stacks)> {
    let mut hosts: BTreeMap<Option<&str>, (&Observer, &Stacks)> = BTreeMap::new();
    for observer in &record.observers {
        let Some(stacks) = &observer.stacks else { continue };
        let kept = hosts.entry(observer.host.as_deref()).or_insert((observer, stacks));
        if stacks.at_us > kept.1.at_us {
            *kept = (observer, stacks);
        }
    }
    hosts.into_values().collect()
}

/// Stopped, blocked and computing ranks come before those that wait for them, and few before many.
pub fn merge<'a>(nodes: &[(&'a Observer, &'a Stacks)]) -> Vec<Merged<'a>> {
    let (mut merged, mut known, mut sites) = (Vec::<Merged>::new(), HashMap::new(), HashMap::new());
    for &(observer, stacks) in nodes {
        for group in stacks.groups.iter().filter(|group| !group.ranks.is_empty()) {
            let index = *known.entry(place(group)).or_insert_with(|| {
                merged.push(Merged { example: group, ranks: Vec::new(), at_site: 0, parts_at: None });
                merged.len() - 1
            });
            merged[index].ranks.extend(group.ranks.iter().map(|rank| (observer, rank)));
            *sites.entry(site(group)).or_insert(0) += group.ranks.len();
        }
    }
    for group in &mut merged {
        group.at_site = sites[&site(group.example)];
        group.ranks.sort_by_key(|(_, rank)| (rank.rank.is_none(), rank.rank));
    }
    tell_apart(&mut merged);
    merged.sort_by_cached_key(|group| (group.oddness(), group.ranks[0].1.rank));
    merged
}

fn tell_apart(merged: &mut [Merged]) {
    let mut alike = HashMap::<_, Vec<(Site, &mut Merged)>>::new();
    for group in merged.iter_mut().filter(|group| group.example.activity == Activity::Waiting) {
        let (example, site) = (group.example, site(group.example));
        alike.entry((&example.mpi_call, site.first().copied())).or_default().push((site, group));
    }
    for groups in alike.into_values().filter(|groups| groups.len() > 1) {
        let shared =
            |site: &Site| site.iter().zip(&groups[0].0).take_while(|(own, first)| own == first).count();
        let depth = groups.iter().map(|(site, _)| shared(site)).min();
        groups.into_iter().for_each(|(_, group)| group.parts_at = depth);
    }
}

impl<'a> Merged<'a> {
    /// Lowest for the ranks that the others most likely wait for. Between groups of one size, those
    /// in a collective wait for those that are not.
    pub fn oddness(&self) -> (&'a Activity, usize, bool, usize) {
        (&self.example.activity, self.at_site, is_collective(self.example), self.ranks.len())
    }
}
