//! Notices a rank that returned 0 without calling `MPI_Finalize`.

use super::Watcher;
use super::tree::Tree;
use crate::clock::SECOND;
use crate::identity::launchers;
use crate::unwind::Mappings;

/// How long ranks may stay in MPI after a neighbour has left it, if that one did finalize.
const FINALIZE_US: i64 = 4 * SECOND;

impl Watcher {
    /// `MPI_Finalize` is collective and lets go of the node's shared segments. So if a rank has
    /// returned 0 and seconds later a neighbour still holds them, that rank cannot have called it.
    pub(super) fn check_finalize(&mut self, key: u64, now: i64) -> i64 {
        let Some(launch) = self.launches.get_mut(&key).filter(|launch| !launch.failed) else {
            return i64::MAX;
        };
        let unchecked =
            launch.trees.iter().filter(|(_, tree)| tree.has_program() && tree.left_early.is_none());
        let ended = unchecked
            .filter_map(|(&key, tree)| Some((tree.end(now).filter(|end| end.succeeded())?.at_us, key)));
        let Some((at_us, first)) = ended.min() else { return i64::MAX };
        if at_us + FINALIZE_US > now {
            return at_us + FINALIZE_US;
        }
        let gone = &launch.trees[&first];
        let world = |tree: &Tree| (tree.step.clone(), tree.rank.map(|id| id.world_size));
        let is_neighbour = |tree: &&Tree| {
            tree.is_running()
                && tree.started_us < at_us
                && world(tree) == world(gone)
                && tree.rank != gone.rank
        };
        // Two launches side by side in one job repeat rank numbers, and prove nothing about each other.
        let twinned = launch.trees.iter().any(|(&key, tree)| key != first && tree.rank == gone.rank);
        let neighbour = launch.ranks().find(is_neighbour).map(Tree::principal).filter(|_| !twinned);
        launch.trees.entry(first).and_modify(|tree| tree.left_early = Some(false));
        if let Some(pid) = neighbour {
            let in_mpi = move || {
                Mappings::from_proc(pid)
                    .is_ok_and(|all| all.iter().any(|one| launchers::is_mpi_segment(&one.path)))
            };
            self.launch_errand(key, in_mpi, move |launch, in_mpi| {
                launch.trees.entry(first).and_modify(|tree| tree.left_early = Some(in_mpi));
            });
        }
        now
    }
}
