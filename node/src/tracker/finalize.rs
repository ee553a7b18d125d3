//! Notices a rank that returned 0 without calling `MPI_Finalize`.

use super::effect::Question;
use super::state::State;
use super::tree::Tree;
use crate::clock::SECOND;

/// How long ranks may stay in MPI after a neighbour has left it, if that one did finalize.
const FINALIZE_US: i64 = 4 * SECOND;

/// `MPI_Finalize` is collective and lets go of the node's shared segments. So if a rank has
/// returned 0 and seconds later a neighbour still holds them, that rank cannot have called it.
pub(super) fn check(state: &mut State, key: u64) -> i64 {
    let now = state.now;
    let Some(launch) = state.launches.get_mut(&key).filter(|launch| !launch.has_failed()) else {
        return i64::MAX;
    };
    let unchecked = launch.trees.iter().filter(|(_, tree)| tree.has_program() && tree.left_early.is_none());
    let ended =
        unchecked.filter_map(|(&key, tree)| Some((tree.end(now).filter(|end| end.succeeded())?.at_us, key)));
    let Some((at_us, first)) = ended.min() else { return i64::MAX };
    if at_us + FINALIZE_US > now {
        return at_us + FINALIZE_US;
    }
    let gone = &launch.trees[&first];
    let world = |tree: &Tree| tree.rank.map(|id| id.world_size);
    let is_neighbour = |tree: &&Tree| {
        tree.is_running() && tree.started_us < at_us && world(tree) == world(gone) && tree.rank != gone.rank
    };
    // Two runs of an unknown launcher side by side repeat rank numbers, and prove nothing about each other.
    let is_twinned = launch.trees.iter().any(|(&key, tree)| key != first && tree.rank == gone.rank);
    let neighbour = launch.ranks().find(is_neighbour).map(Tree::principal).filter(|_| !is_twinned);
    launch.trees.entry(first).and_modify(|tree| tree.left_early = Some(false));
    if let Some(neighbour) = neighbour {
        state.ask(key, Question::StillInMpi { tree: first, neighbour });
    }
    now
}
