//! Keeps a flood of one message from slowing the job, without losing a different message within it.
//!
//! A line with a key is reduced to a template, by leaving its numbers out. A block is counted instead of
//! read if each of its templates is settled, or has been read before and its key has spent its allowance of
//! blocks. A template is settled once it has often meant the same, with its rank in the same place.

use std::collections::BTreeMap;

use super::nearby_numbers::{self, Places};
use super::reader::{Block, Found};
use super::search::Hit;
use super::tally::{Kind, Tally};

/// A key's allowance of blocks. It earns one more for every [`BYTES_PER_BLOCK`] that pass.
const BLOCKS: u64 = 96;
const BYTES_PER_BLOCK: u64 = 32 << 20;
/// A key that brings only warnings, or nothing, also spends a block for every so many hits.
const HITS_PER_BLOCK: u64 = 4;
/// Past this many templates, a key's new lines are skipped. Only text that is all different gets there.
const MAX_TEMPLATES: usize = 256;
/// How many lines settle a template.
const SETTLING_LINES: u64 = 128;
/// From so many counted lines of one template the ranks are taken.
const MAX_RANKS: u64 = 1 << 16;

#[derive(Default)]
pub struct Flood {
    /// By the key's number.
    keys: Vec<KeyUse>,
}

#[derive(Default)]
struct KeyUse {
    spent: u64,
    templates: BTreeMap<u64, Meaning>,
}

/// What the lines of one template turned out to be.
struct Meaning {
    /// Each with the places in which its rank has always stood, if it has one.
    kinds: Vec<(Kind, Option<Places>)>,
    /// They differed, for the lines around them, so they cannot be counted unread.
    varies: bool,
    /// Other lines give its reason or its ranks, and may differ from now on.
    is_open: bool,
    shows_failure: bool,
    read: u64,
    counted: u64,
}

impl Meaning {
    fn is_settled(&self) -> bool {
        let has_ranks_placed =
            self.kinds.iter().all(|(_, places)| places.is_none_or(|places| places.are_known()));
        self.read >= SETTLING_LINES && !self.varies && !self.is_open && has_ranks_placed
    }
}

/// The hits of one key on lines of one template.
pub struct Group {
    key: u32,
    template: u64,
    count: u64,
    pub last_offset: u64,
}

pub fn groups(hits: &[Hit]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for &Hit { offset, key, template } in hits {
        match groups.iter_mut().rev().take(32).find(|group| group.template == template && group.key == key) {
            Some(group) => (group.count, group.last_offset) = (group.count + 1, offset),
            None => groups.push(Group { key, template, count: 1, last_offset: offset }),
        }
    }
    groups
}

impl Flood {
    pub fn has_allowance(&self, key: u32, offset: u64) -> bool {
        self.keys.get(key as usize).is_none_or(|used| used.spent < allowance(offset))
    }

    /// Whether these lines should be read, though lines like them may have been.
    pub fn wants(&self, group: &Group, offset: u64) -> bool {
        self.has_allowance(group.key, offset) && !self.meaning(group).is_some_and(Meaning::is_settled)
    }

    fn meaning(&self, group: &Group) -> Option<&Meaning> {
        self.keys.get(group.key as usize)?.templates.get(&group.template)
    }

    pub fn is_new(&self, group: &Group) -> bool {
        let has_room =
            self.keys.get(group.key as usize).is_none_or(|used| used.templates.len() < MAX_TEMPLATES);
        has_room && self.meaning(group).is_none()
    }

    /// Counts the messages of a block that is not read. None of its groups is new. Gives the offset of the last
    /// that shows a failure.
    pub fn count(&mut self, block: &Block, hits: &[Hit], groups: &[Group], tally: &mut Tally) -> Option<u64> {
        let (mut skipped, mut last_failure) = (Vec::new(), None);
        for group in groups {
            let Some(meaning) = self.keys[group.key as usize].templates.get_mut(&group.template) else {
                skipped.push(group.key);
                continue;
            };
            let gives_ranks = meaning.is_settled() && meaning.counted < MAX_RANKS;
            meaning.counted += group.count;
            for (kind, places) in &meaning.kinds {
                match places.filter(|_| gives_ranks) {
                    _ if meaning.varies => tally.lose_count(kind),
                    None => tally.count(kind, group.count),
                    Some(places) => {
                        // A block can have several groups of one template, each with the hits up to its last.
                        let own = hits.iter().rev().filter(|hit| {
                            hit.offset <= group.last_offset
                                && hit.template == group.template
                                && hit.key == group.key
                        });
                        let ranks = own.map(|hit| places.read(block.text, block.place(hit.offset)));
                        tally.count_ranks(kind, ranks.take(group.count as usize));
                    }
                }
            }
            let shows_failure = meaning.shows_failure;
            last_failure = last_failure.max(shows_failure.then_some(group.last_offset));
            self.charge(block, group.key, group.count, shows_failure);
        }
        skipped.sort_unstable();
        skipped.dedup();
        let meanings = skipped.into_iter().flat_map(|key| self.keys[key as usize].templates.values());
        meanings.flat_map(|meaning| &meaning.kinds).for_each(|(kind, _)| tally.lose_count(kind));
        last_failure
    }

    /// Notes what the keys of a block that was read turned out to be, and charges them for it.
    pub fn learn(&mut self, block: &Block, hits: &[Hit], found: &[Found]) {
        // For each key, its hits, and whether one showed a failure.
        let mut uses: BTreeMap<u32, (u64, bool)> = BTreeMap::new();
        for hit in hits {
            // Both places are those of the key's second byte, since its first can be a line break.
            let first = found.partition_point(|found| found.offset <= hit.offset);
            let here = found[first..].iter().take_while(|found| found.offset == hit.offset + 1);
            let own: Vec<&Found> = here.filter(|found| found.key == hit.key as usize).collect();
            let (count, shows_failure) = uses.entry(hit.key).or_default();
            *count += 1;
            *shows_failure |= own.iter().any(|found| found.shows_failure);

            if self.keys.len() <= hit.key as usize {
                self.keys.resize_with(hit.key as usize + 1, KeyUse::default);
            }
            let known = &mut self.keys[hit.key as usize].templates;
            if known.len() < MAX_TEMPLATES || known.contains_key(&hit.template) {
                let meaning = known.entry(hit.template).or_insert_with(|| Meaning::of(&own));
                meaning.add(&own, block.text, block.place(hit.offset));
            }
        }
        uses.into_iter()
            .for_each(|(key, (count, shows_failure))| self.charge(block, key, count, shows_failure));
    }

    fn charge(&mut self, block: &Block, key: u32, hits: u64, shows_failure: bool) {
        let cost = if shows_failure { 1 } else { 1 + hits / HITS_PER_BLOCK };
        let spent = &mut self.keys[key as usize].spent;
        *spent = allowance(block.base + block.own.end as u64).min(*spent + cost);
    }
}

fn allowance(offset: u64) -> u64 {
    BLOCKS + offset / BYTES_PER_BLOCK
}

impl Meaning {
    fn of(found: &[&Found]) -> Self {
        Self {
            kinds: found.iter().map(|found| (found.kind.clone(), found.rank.map(|_| Places::ANY))).collect(),
            varies: false,
            is_open: false,
            shows_failure: found.iter().any(|found| found.shows_failure),
            read: 0,
            counted: 0,
        }
    }

    /// Takes in one more line, whose key is at `text[at]`.
    fn add(&mut self, found: &[&Found], text: &[u8], at: usize) {
        self.read += 1;
        if !self.kinds.iter().map(|(kind, _)| kind).eq(found.iter().map(|found| &found.kind)) {
            if self.kinds.is_empty() {
                *self = Self::of(found);
            }
            self.varies = true;
            return;
        }
        for ((_, places), found) in self.kinds.iter_mut().zip(found) {
            self.is_open |= found.is_open || places.is_some() != found.rank.is_some();
            if let (Some(places), Some(rank)) =
                (places.as_mut().filter(|places| places.are_known()), found.rank)
            {
                *places &= nearby_numbers::places_of(rank, text, at);
            }
        }
    }
}
