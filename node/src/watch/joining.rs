//! Puts an identified process into its launch, and decides whether it starts a rank.

use super::launch::{Lapse, Launch};
use super::table::{Place, Process};
use super::tree::{End, Tree};
use super::{News, Scope, Watcher};
use crate::identity::{self, Identity, launchers};
use crate::{tag, unwind};

/// The most launches that one user can have on the node, and the most ranks that one can have.
const MOST_LAUNCHES_PER_USER: usize = 1024;
const MOST_TREES: usize = 4096;

impl Watcher {
    pub(super) fn tree(&self, place: Place) -> Option<&Tree> {
        self.launches.get(&place.launch)?.trees.get(&place.tree?)
    }

    /// Moves one process.
    pub(super) fn place(&mut self, pid: u32, place: Option<Place>) {
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        let old = std::mem::replace(&mut process.place, place);
        if let Some(launch) = old.and_then(|old| self.launches.get_mut(&old.launch)) {
            launch.members.remove(&pid);
        }
        if let Some(launch) = place.and_then(|place| self.launches.get_mut(&place.launch)) {
            launch.members.insert(pid);
        }
    }

    /// Moves a process, and the descendants that inherited its old place while it was being asked.
    fn place_family(&mut self, pid: u32, place: Place) {
        let old = self.table.processes.get(&pid).and_then(|process| process.place);
        let mut family = vec![pid];
        while let Some(member) = family.pop().filter(|_| old != Some(place)) {
            self.place(member, Some(place));
            let inherited = |process: &Process| process.parent == member && process.place == old;
            family.extend(
                self.table.processes.iter().filter(|(_, child)| inherited(child)).map(|(&pid, _)| pid),
            );
        }
    }

    /// The launch that `identity` names, made if it is new.
    pub(super) fn launch_for(&mut self, identity: &Identity) -> Option<u64> {
        let membership = &identity.membership;
        let job_id = tag::job_record_id(identity.uid, &membership.job, &membership.run);
        let id = identity.tag.as_ref().map(|tag| tag::record_id(identity.uid, tag)).or(job_id.clone())?;
        if let Some((&key, launch)) = self.launches.iter_mut().find(|(_, launch)| launch.id == id) {
            launch.learn(identity);
            return Some(key);
        }
        if self.launches.values().filter(|launch| launch.uid == identity.uid).count()
            >= MOST_LAUNCHES_PER_USER
        {
            return None;
        }
        let (key, started_us) = (self.next_serial(), self.clock.now() - identity.age_us);
        let mut launch = Launch::new(id, job_id, identity, started_us, self.feed.losses);
        launch.picked_up = self.scope == Scope::Node && started_us < self.began_us;
        launch.job.user = self.user_names.get(&identity.uid).cloned();
        let (uid, nameless) = (identity.uid, launch.job.user.is_none());
        self.launches.insert(key, launch);
        if nameless && !matches!(self.scope, Scope::Rank(_)) {
            self.errand(
                key,
                move || identity::user_name(uid),
                move |watcher, name| watcher.name_user(uid, name),
            );
        }
        self.overview.scheduler = membership.job.scheduler.clone().or(self.overview.scheduler.take());
        // A job's script and its launches are one piece of the node's work.
        let job_id = self.launches[&key].job_id.as_ref();
        let fellows =
            self.launches.values().filter(|other| job_id.is_some() && other.job_id.as_ref() == job_id);
        self.overview.launches_seen += u64::from(fellows.count() <= 1);
        self.attend(self.clock.now());
        (self.tell)(News::Began);
        Some(key)
    }

    fn name_user(&mut self, uid: u32, name: Option<String>) {
        for launch in self.launches.values_mut().filter(|launch| launch.uid == uid) {
            launch.job.user.clone_from(&name);
        }
        self.user_names.extend(name.map(|name| (uid, name)));
    }

    pub(super) fn join(&mut self, pid: u32, identity: Identity) {
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        process.name = Some(identity.name.clone());
        process.started_us = process.started_us.min(self.clock.now() - identity.age_us + 10_000);
        let inherited = process.place;
        // A prefix has no tag of its own, and must not fall back into its job's launch.
        let is_prefix = self.launches.values().any(|launch| launch.prefix == Some(pid));
        if is_prefix || identity::is_scheduler_daemon(&identity.name) {
            return;
        }
        let in_tagged =
            inherited.is_some_and(|place| self.launches.get(&place.launch).is_some_and(|own| own.tagged));
        // A process that cleared its environment stays where it was born.
        let key = match inherited {
            Some(place) if in_tagged && identity.tag.is_none() => Some(place.launch),
            _ => self.launch_for(&identity).or(inherited.map(|place| place.launch)),
        };
        let Some(key) = key else { return };
        let inherited = inherited.filter(|place| place.launch == key).and_then(|place| place.tree);
        let tree = self.tree_for(key, inherited, pid, &identity);
        self.place_family(pid, Place { launch: key, tree });
        if let Some(tree) = tree.and_then(|tree| self.launches.get_mut(&key)?.trees.get_mut(&tree)) {
            tree.note_process(pid, &identity.name);
            self.notice_mpi(pid);
            self.read_mappings(pid);
        }
    }

    /// The tree that a process of launch `key` belongs to, made if it starts one.
    fn tree_for(&mut self, key: u64, inherited: Option<u64>, pid: u32, identity: &Identity) -> Option<u64> {
        let (new_key, started_us) = (self.next_serial(), self.table.processes.get(&pid)?.started_us);
        let launch = self.launches.get_mut(&key)?;
        let is_launcher = launchers::is_launcher(&identity.name);
        let rank = identity.rank.filter(|_| !is_launcher);
        let around = inherited.and_then(|tree| Some((tree, launch.trees.get(&tree)?)));
        match around.map(|(key, tree)| (key, tree.rank, tree.has_program())) {
            // What looked like a rank has started a launcher, so it was only a script around one.
            Some((outer, Some(own), false))
                if is_launcher || rank.is_some_and(|rank| rank.depth < own.depth) =>
            {
                launch.trees.remove(&outer);
            }
            Some((tree, Some(_), _)) => return Some(tree),
            // The prefix's command can hand over to the program itself.
            Some((tree, None, _)) if rank.is_none() || launch.trees[&tree].root == pid => return Some(tree),
            _ => {}
        }
        let under_prefix =
            launch.tagged && identity.parent_name == "firstfault" && identity.name != "firstfault";
        let is_script = (under_prefix || (!launch.tagged && identity.membership.on_first_host))
            && launch.script().is_none();
        // A per-rank prefix's command is its rank even where no launcher has numbered it.
        if rank.is_none() && !is_script {
            return None;
        }
        launch.make_room(rank.map(|id| id.rank), MOST_TREES)?;
        launch.trees.insert(
            new_key,
            Tree::new(pid, rank, rank.is_none(), identity.membership.step.clone(), started_us),
        );
        // The launch has something to say now, so the next heartbeat must list it.
        (self.tell)(News::Began);
        launch.begin_watching(identity, self.namespaces.1.as_ref(), self.clock.now());
        Some(new_key)
    }

    /// If `pid` has an MPI library loaded, it is its rank's program rather than a script or a helper.
    pub(super) fn notice_mpi(&mut self, pid: u32) {
        let Some(process) = self.table.processes.get_mut(&pid).filter(|process| process.execed) else {
            return;
        };
        process.uses_mpi = process.uses_mpi
            || process
                .mappings
                .iter()
                .any(|mapping| mapping.executable && launchers::is_mpi_library(&mapping.path));
        let Some(Place { launch, tree: Some(tree) }) = process.place.filter(|_| process.uses_mpi) else {
            return;
        };
        let Some(launch) = self.launches.get_mut(&launch) else { return };
        // Until it has been identified, a script's child may yet turn out to be a rank of its own.
        if let Some(tree) = launch.trees.get_mut(&tree).filter(|tree| !tree.is_script || tree.root == pid) {
            tree.set_program(pid);
            launch.mpi = launch.mpi.take().or_else(|| unwind::mpi_library(&process.mappings));
        }
    }

    /// Records the end of a process that has left the table.
    pub(super) fn on_death(&mut self, pid: u32, process: Process) {
        let Some(mut place) = process.place else { return };
        let (now, key) = (self.clock.now(), self.next_serial());
        let parent = self.table.processes.get(&process.parent).and_then(|parent| parent.name.as_deref());
        let in_rank = self.tree(place).is_some_and(|tree| !tree.is_script);
        let Some(launch) = self.launches.get_mut(&place.launch) else { return };
        launch.members.remove(&pid);
        self.pace.count_end(process.started_us, process.end.map_or(now, |(_, at_us)| at_us));
        // A rank that dies at once has no environment left to read, and is kept without a number.
        let unnumbered_rank = !in_rank
            && process.execed
            && parent.is_some_and(launchers::is_parent_of_ranks)
            && process.end.is_some_and(|(status, _)| status != Some(0))
            && process
                .name
                .as_deref()
                .is_none_or(|name| !launchers::is_launcher(name) && !name.ends_with("sh"));
        if unnumbered_rank && launch.make_room(None, MOST_TREES).is_some() {
            launch.trees.insert(key, Tree::new(pid, None, false, None, process.started_us));
            place.tree = Some(key);
        }
        let Some(tree) = place.tree.and_then(|tree| launch.trees.get_mut(&tree)) else { return };
        let helper_went_well =
            process.end.is_some_and(|(status, _)| status.is_some_and(|status| status & 0x7f == 0));
        if tree.is_principal(pid) && process.peak_rss_bytes.is_none() && self.feed.rests_from_peaks() {
            launch.lapses.insert(Lapse::ForkStorm);
        }
        if tree.is_principal(pid) || !helper_went_well {
            let end =
                End::new(pid, process, now, launch.job.limits.stack_bytes, launch.home.directory.as_deref());
            let maybe_oom = end.may_be_oom_kill(self.feed.has_log()).then(|| (end.at_us, end.name.clone()));
            launch.changed |= tree.is_principal(pid);
            tree.on_end(end);
            if let Some((at_us, name)) = maybe_oom {
                self.check_oom_counter(place, pid, name, at_us);
            }
        } else {
            tree.note_peak(process.peak_rss_bytes);
        }
    }
}
