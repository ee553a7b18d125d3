//! What the tracker knows. The other files of this folder are functions on it, by topic.

use std::collections::{BTreeMap, HashMap, VecDeque};

use firstfault_record::{Clock, Node, Scheduler};

use super::effect::{Effect, News, Notice, Question, Read, Task};
use super::launch::Launch;
use super::pace::Pace;
use super::process::{Place, Table};
use super::tree::Tree;
use crate::probes::coverage::Sources;

/// Which processes to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every launch on the node: the agent.
    Node,
    /// This prefix's descendants, where there is no agent.
    Prefix(u32),
    /// The one rank below this per-rank prefix.
    Rank(u32),
}

/// What the tracker is told once.
pub struct Setup {
    pub scope: Scope,
    pub settings: firstfault_config::Agent,
    pub host: String,
    pub node: Node,
    /// The process that runs the tracker.
    pub pid: u32,
    pub sources: Sources,
}

pub(super) struct State {
    pub setup: Setup,
    /// The time of the event in hand.
    pub now: i64,
    /// When the watch began: older launches were picked up late.
    pub began_us: i64,
    pub collector_clock: Option<Clock>,
    pub pace: Pace,
    pub table: Table,
    pub launches: BTreeMap<u64, Launch>,
    /// Healthy launches that have ended here, oldest first, in case they turn out to have failed elsewhere.
    pub kept: VecDeque<(u64, Launch)>,
    /// The ids of the latest failed launches that have ended here.
    pub closed_ids: VecDeque<String>,
    pub user_names: HashMap<u32, String>,
    pub jobs_seen: u64,
    pub scheduler: Option<Scheduler>,
    pub effects: Vec<Effect>,
    /// Numbers launches, trees and processes, none of which is ever used twice.
    serial: u64,
}

impl State {
    pub(super) fn new(setup: Setup, now: i64) -> Self {
        Self {
            pace: Pace::new(setup.node.cpus),
            setup,
            now,
            began_us: now,
            collector_clock: None,
            table: Table::default(),
            launches: BTreeMap::new(),
            kept: VecDeque::new(),
            closed_ids: VecDeque::new(),
            user_names: HashMap::new(),
            jobs_seen: 0,
            scheduler: None,
            effects: Vec::new(),
            serial: 0,
        }
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn watches_one_rank(&self) -> bool {
        matches!(self.setup.scope, Scope::Rank(_))
    }

    pub(super) fn tree(&self, place: Place) -> Option<&Tree> {
        self.launches.get(&place.launch)?.trees.get(&place.tree?)
    }

    pub(super) fn tree_mut(&mut self, place: Place) -> Option<&mut Tree> {
        self.launches.get_mut(&place.launch)?.trees.get_mut(&place.tree?)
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

    /// A launch, and then each script above it.
    pub(super) fn lineage(&self, key: u64) -> impl Iterator<Item = (u64, &Launch)> {
        let find = |key: u64| Some((key, self.launches.get(&key)?));
        std::iter::successors(find(key), move |(_, launch)| find(launch.parent?))
    }

    /// The launches that a script has started, and that are still held.
    pub(super) fn children(&self, key: u64) -> impl Iterator<Item = (u64, &Launch)> {
        self.launches
            .iter()
            .filter(move |(_, launch)| launch.parent == Some(key))
            .map(|(&key, launch)| (key, launch))
    }

    /// The connected prefix that speaks for a launch: its own, or the nearest around its script.
    pub(super) fn prefix_over(&self, key: u64) -> Option<u64> {
        self.lineage(key).find_map(|(_, launch)| launch.connected_prefix())
    }

    pub(super) fn task(&mut self, lane: u64, task: Task) {
        self.effects.push(Effect::Task { lane, task });
    }

    /// Asks a question that the launch waits for, within bounds, before its last snapshot.
    pub(super) fn ask(&mut self, key: u64, question: Question) {
        self.launches.entry(key).and_modify(|launch| launch.questions += 1);
        self.task(key, Task::Ask { launch: key, question });
    }

    pub(super) fn read(&mut self, launch: u64, read: Read) {
        self.effects.push(Effect::Read { launch, read });
    }

    pub(super) fn announce(&mut self, news: News) {
        self.effects.push(Effect::Announce(news));
    }

    pub(super) fn tell(&mut self, prefix: u64, notice: Notice) {
        self.announce(News::Tell { prefix, notice });
    }
}
