//! Tells the kinds of hang apart, and claims no more than the stacks show.

use firstfault_record::{
    Activity, Confidence, Detail, Evidence, Frame, Origin, Record, Scope, StackGroup, hostlist,
};

use super::merge::{Merged, is_collective, latest, merge};
use super::stall::Stall;
use super::wording::{Tense, own_frame, sentence, without_headers};
use crate::units;

/// Calls that may wait for something outside the launch, by how their names begin.
const OUTWARD_CALLS: [&str; 6] =
    ["MPI_File_", "MPI_Init", "MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_spawn", "MPI_Comm_join"];
const MOST_GROUPS_CITED: usize = 4;
const MOST_CANDIDATES: usize = 64;

/// A launch that makes no progress.
#[derive(Clone, Debug, PartialEq)]
pub struct Hang {
    /// `None` if every rank waits, and something that was not seen might yet end the wait.
    pub detail: Option<Detail>,
    /// The most that the stacks allow.
    pub confidence: Confidence,
    /// On the collector's clock.
    pub since_us: i64,
    /// The launch is being ended.
    pub is_over: bool,
    pub summary: String,
    /// The ranks that the others wait for. Empty if all are alike.
    pub culprits: Vec<Origin>,
    pub scope: Scope,
    pub evidence: Vec<Evidence>,
    pub stack: Vec<Frame>,
    pub stack_ranks: Option<String>,
    pub gaps: Vec<String>,
    pub advice: Vec<String>,
}

/// How many ranks are doing what.
struct Census<'a> {
    groups: Vec<&'a StackGroup>,
    /// Running ranks that no node has described.
    unheard: usize,
}

impl Census<'_> {
    fn count(&self, is_counted: impl Fn(&StackGroup) -> bool) -> usize {
        self.groups.iter().filter(|group| is_counted(group)).map(|group| group.ranks.len()).sum()
    }

    fn doing(&self, activity: &Activity) -> usize {
        self.count(|group| group.activity == *activity)
    }

    fn unseen(&self) -> usize {
        self.unheard + self.count(|group| matches!(group.activity, Activity::Unknown | Activity::Other(_)))
    }

    fn unproven(&self) -> usize {
        self.count(|group| group.activity == Activity::Waiting && !group.proven)
    }

    /// What might end the wait although every rank that was seen is in MPI.
    fn doubts(&self) -> Vec<String> {
        let is_outward = |group: &StackGroup| {
            group
                .mpi_call
                .as_ref()
                .is_some_and(|call| OUTWARD_CALLS.iter().any(|start| call.starts_with(start)))
        };
        let doubts = [
            (self.count(|group| group.other_threads), "other threads of", "which may yet end the wait"),
            (self.count(|group| group.uses_gpu), "the GPU work of", "which may yet end the wait"),
            (
                self.count(is_outward),
                "what is outside the job for",
                "in a call that may wait for files or other programs",
            ),
        ];
        let present = doubts.into_iter().filter(|(count, ..)| *count > 0);
        present
            .map(|(count, what, why)| format!("{what} {}, {why}", units::count(count as u64, "rank")))
            .collect()
    }
}

/// Whether the launch is in a hang that no amount of waiting would end.
pub fn cannot_go_on(record: &Record) -> bool {
    find(record)
        .is_some_and(|hang| matches!(hang.detail, Some(Detail::Deadlock | Detail::CollectiveMismatch)))
}

/// Whether some node has seen the ranks go on after a stall.
pub fn has_moved(record: &Record) -> bool {
    let mut nodes = latest(record).into_iter().filter(|(node, _)| !node.ranks.is_empty());
    nodes.any(|(_, stacks)| stacks.moved_us.is_some() || !stacks.stalled)
}

/// The hang that the launch is in, or was in when it was told to end.
pub fn find(record: &Record) -> Option<Hang> {
    let stall = Stall::of(record)?;
    let groups: Vec<&StackGroup> = stall.nodes.iter().flat_map(|(_, stacks)| &stacks.groups).collect();
    let described: usize = groups.iter().map(|group| group.ranks.len()).sum();
    let unheard = (record.launch.world_size.unwrap_or(0) as usize).saturating_sub(described + stall.ended);
    if unheard > 0 && !stall.nodes.iter().any(|(_, stacks)| stacks.others_asked) {
        return None;
    }
    let (census, merged) = (Census { groups, unheard }, merge(&stall.nodes));
    let (detail, confidence) = kind(&census, &merged)?;
    let odd = odd_ones(&merged);
    let shown = odd.first().or(merged.first())?;
    let culprits: Vec<Origin> = odd.iter().flat_map(origins).take(MOST_CANDIDATES).collect();
    let tense = if stall.is_over { Tense::Past } else { Tense::Present };
    let waited = units::duration(stall.seen_us.saturating_sub(stall.since_us) as u64 / 1_000_000);
    Some(Hang {
        summary: summary(detail.as_ref(), &merged, tense),
        scope: match culprits.len() {
            0 => Scope::AllRanks,
            1 => Scope::OneRank,
            _ => Scope::SomeRanks,
        },
        evidence: evidence(&census, &merged, &stall, &waited, tense),
        stack: without_headers(&shown.example.frames).to_vec(),
        stack_ranks: Some(hostlist::ranges(shown.ranks.iter().filter_map(|(_, rank)| rank.rank))),
        gaps: gaps(record, &census, &stall, detail.is_none()),
        advice: vec![advice(detail.as_ref(), shown.example).to_owned()],
        since_us: stall.since_us,
        is_over: stall.is_over,
        detail,
        confidence,
        culprits,
    })
}

fn kind(census: &Census, merged: &[Merged]) -> Option<(Option<Detail>, Confidence)> {
    let [stopped, blocked, computing, waiting] =
        [Activity::Stopped, Activity::Blocked, Activity::Computing, Activity::Waiting]
            .map(|one| census.doing(&one));
    let (unseen, unproven) = (census.unseen(), census.unproven());
    let at_most = |confidence| if unseen + unproven == 0 { confidence } else { Confidence::Possible };
    let never_woke = census.count(|group| group.activity == Activity::Blocked && group.proven);
    // With every rank stopped the job is suspended. With most at work, a few may well wait for them.
    if waiting == 0 || unseen >= waiting + stopped + blocked + computing {
        return None;
    } else if stopped > 0 {
        return Some((Some(Detail::RankStopped), at_most(Confidence::Confirmed)));
    } else if blocked + computing + unseen > waiting {
        return None;
    }
    // A healthy loop around one call looks the same in every sample.
    if 2 * unproven >= waiting && never_woke == 0 {
        return None;
    }
    Some(if computing > 0 {
        (Some(Detail::RankBusy), Confidence::Possible)
    } else if blocked > 0 {
        let is_stuck = census
            .count(|group| group.activity == Activity::Blocked && group.proven && !is_passing(group))
            > 0;
        (Some(Detail::RankBlocked), at_most(if is_stuck { Confidence::Likely } else { Confidence::Possible }))
    } else if unseen + unproven > 0 || !census.doubts().is_empty() {
        (None, Confidence::Possible)
    } else if is_mismatch(merged) {
        (Some(Detail::CollectiveMismatch), Confidence::Likely)
    } else {
        (Some(Detail::Deadlock), Confidence::Likely)
    })
}

/// A sleep runs out, and a child process may be hard at work.
fn is_passing(group: &StackGroup) -> bool {
    matches!(group.waits_for.as_deref(), Some("sleeping" | "waiting for a child process"))
}

fn is_mismatch(merged: &[Merged]) -> bool {
    merged.iter().all(|group| is_collective(group.example))
        && merged.iter().any(|group| group.example.mpi_call != merged[0].example.mpi_call)
}

/// The groups that the others wait for: none, if nothing sets any apart.
fn odd_ones<'a, 'b>(merged: &'a [Merged<'b>]) -> &'a [Merged<'b>] {
    let seen = &merged[..merged.partition_point(|group| group.example.activity <= Activity::Waiting)];
    let odd = seen.partition_point(|group| group.oddness() == seen[0].oddness());
    if odd == seen.len() && odd == 1 { &[] } else { &seen[..odd] }
}

fn origins(group: &Merged) -> Vec<Origin> {
    let frame = own_frame(&group.example.frames).cloned().unwrap_or_default();
    let (function, file, line) = (frame.function, frame.file, frame.line);
    let place = Origin { function, file, line, ..Origin::default() };
    let ranks = group.ranks.iter().take(MOST_CANDIDATES);
    ranks
        .map(|(node, rank)| Origin {
            rank: rank.rank,
            pid: Some(rank.pid),
            host: node.host.clone(),
            ..place.clone()
        })
        .collect()
}

fn summary(detail: Option<&Detail>, merged: &[Merged], tense: Tense) -> String {
    let waiting = merged.iter().skip(1).filter(|group| group.example.activity == Activity::Waiting);
    let largest = waiting.max_by_key(|group| group.ranks.len());
    let mut told: Vec<String> =
        merged.first().into_iter().chain(largest).map(|group| sentence(group, tense, false)).collect();
    let all: usize = merged.iter().skip(1).map(|group| group.ranks.len()).sum();
    let rest = all - largest.map_or(0, |group| group.ranks.len());
    told.extend((rest > 0).then(|| format!("{} elsewhere", units::count(rest as u64, "more rank"))));
    let told = told.join("; ");
    match detail {
        Some(Detail::Deadlock) => format!("deadlock: {told}"),
        Some(Detail::CollectiveMismatch) => format!("mismatched collective calls: {told}"),
        _ => told,
    }
}

fn evidence(census: &Census, merged: &[Merged], stall: &Stall, waited: &str, tense: Tense) -> Vec<Evidence> {
    let proven = census.doing(&Activity::Waiting) - census.unproven();
    let text = match units::count(proven as u64, "rank") {
        _ if proven == 0 => format!("no progress was seen for {waited}"),
        ranks => format!("for {waited}, no MPI call returned in {ranks}, and no data was seen to move"),
    };
    let mut evidence = vec![Evidence { text, at_us: Some(stall.since_us), ..Evidence::default() }];
    let cite = |text| Evidence { text, ..Evidence::default() };
    evidence.extend(merged.iter().take(MOST_GROUPS_CITED).map(|group| cite(sentence(group, tense, true))));
    let rest: usize = merged.iter().skip(MOST_GROUPS_CITED).map(|group| group.ranks.len()).sum();
    evidence
        .extend((rest > 0).then(|| cite(format!("{} elsewhere", units::count(rest as u64, "more rank")))));
    evidence
}

fn gaps(record: &Record, census: &Census, stall: &Stall, only_waits: bool) -> Vec<String> {
    let mut gaps = Vec::new();
    if census.unheard > 0 {
        let ranks = units::count(census.unheard as u64, "rank");
        gaps.push(format!(
            "{ranks} of {}, whose nodes did not answer",
            record.launch.world_size.unwrap_or(0)
        ));
    }
    if census.unproven() > 0 {
        let ranks = units::count(census.unproven() as u64, "rank");
        gaps.push(format!("whether the call returned in {ranks}: no hardware breakpoint could be set"));
    }
    if only_waits {
        gaps.extend(census.doubts());
    }
    gaps.extend(stall.nodes.iter().flat_map(|(_, stacks)| &stacks.notes).take(2).cloned());
    gaps
}

fn advice(detail: Option<&Detail>, culprit: &StackGroup) -> &'static str {
    match detail {
        Some(Detail::Deadlock) => {
            "check that each of these calls has a partner with the same communicator and tag; ranks that all \
             receive first, or all send first, need MPI_Sendrecv or non-blocking calls"
        }
        Some(Detail::CollectiveMismatch) => {
            "every rank of a communicator must make the same collective calls in the same order: look for a \
             branch, a return or a loop count that differs between ranks"
        }
        Some(Detail::RankStopped) => {
            "continue the rank with `kill -CONT` on its node, and find out what stopped it"
        }
        Some(Detail::RankBlocked) if culprit.other_threads => {
            "all of the blocked rank's threads are asleep: check what each waits for, and that they take their \
             locks in one order"
        }
        Some(Detail::RankBlocked) => {
            "check what the blocked rank waits for: a slow file server, pipe or lock looks the same as a dead one"
        }
        Some(Detail::RankBusy) => {
            "this is a long serial phase or an endless loop; if such waits are usual here, raise --hang-after"
        }
        _ => "if such waits are usual here, raise --hang-after; otherwise check that each call has a partner",
    }
}

/// The ranks that wait in `MPI_Finalize`, if all others wait too, some in another call. A job that
/// is finishing looks like that for a moment, so every call must be proven not to have returned.
pub fn in_finalize(record: &Record) -> Vec<u32> {
    let groups = latest(record).into_iter().flat_map(|(_, stacks)| &stacks.groups).collect();
    let census = Census { groups, unheard: 0 };
    let is_leaving = |group: &StackGroup| group.mpi_call.as_deref() == Some("MPI_Finalize");
    let stuck = census.count(|group| group.activity == Activity::Waiting && group.proven);
    let all = census.count(|_| true).max(record.launch.world_size.unwrap_or(0) as usize);
    if stuck < all || census.count(is_leaving) == all {
        return Vec::new();
    }
    let leaving = census.groups.into_iter().filter(|group| is_leaving(group));
    leaving.flat_map(|group| &group.ranks).filter_map(|rank| rank.rank).collect()
}
