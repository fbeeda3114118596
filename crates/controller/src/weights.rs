//! Merges what the nodes have learned, and decides when each part of the result is worth sending to all of them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use cripace_core::{
    config::Weight,
    pacer::{ContainerWeight, Cost, Name},
};

/// The table is sent in this many parts, so that a change costs each node a small part of it.
pub const PARTS: usize = 64;
/// The containers in one part: 25,600 in all. Past that, those that no node has any more go first, and then the cheapest.
const PART_SIZE: usize = 400;
/// A container's weight is the middle one of its latest reports from this many nodes.
const VOTERS: usize = 5;
/// A weight is sent again only if it has changed by this share, and by more than a measurement's noise.
const CHANGE: f64 = 0.25;
const NOISE: Cost = Cost { want: 0.25, work: 0.5, idle: 1.0 };
/// The bytes that each node may be sent in an hour, which is under half of what its own heartbeats send.
pub const BYTES_PER_HOUR: f64 = 120_000.0;

/// A workload and one of its containers. The image is left out, so that a new image begins with the last one's weight.
type Key = (Name, Name);

struct Entry {
    shared: Cost,
    /// The latest is last. The weight that an earlier leader shared counts as the vote of a node with no name.
    votes: Vec<(Name, Cost)>,
}

#[derive(Default)]
pub struct Merger {
    parts: BTreeMap<usize, BTreeMap<Key, Entry>>,
    /// Parts that have changed since they were sent. The first has waited longest.
    unsent: Vec<usize>,
    /// For each node, hashes of what it last reported: of each container's key, and of the key with its weight.
    reports: HashMap<Name, Vec<(u32, u32)>>,
    hasher: RandomState,
    /// When the bytes that have been sent will have been paid for, in Unix seconds.
    paid_until: f64,
}

/// This must give the same result in every version, or a weight would be left behind in its old part.
fn part_of(workload: &str) -> usize {
    workload.bytes().fold(0, |sum, byte| (sum * 31 + usize::from(byte)) % 65_521) % PARTS
}

fn split(weight: Weight) -> (Key, Cost) {
    let ContainerWeight { workload, container, cost, .. } = weight.into();
    ((workload, container), cost)
}

impl Merger {
    /// Takes in what an earlier leader shared. This comes before any report.
    pub fn restore(&mut self, weights: Vec<Weight>) {
        for (key, shared) in weights.into_iter().map(split) {
            let entry = Entry { shared, votes: vec![(Name::default(), shared)] };
            self.parts.entry(part_of(&key.0)).or_default().insert(key, entry);
        }
    }

    /// Takes all that `node` knows. Only what has changed since its last report is a new vote.
    ///
    /// A report that `is_old` was there before this leader was. Its age is unknown, so it moves no restored weight.
    pub fn report(&mut self, node: &str, weights: Vec<Weight>, is_old: bool) {
        let node = Name::from(node);
        let before: HashSet<_> = self.reports.remove(&node).into_iter().flatten().collect();
        let mut hashes = Vec::with_capacity(weights.len());
        for (key, cost) in weights.into_iter().map(split) {
            let values = [cost.want, cost.work, cost.idle].map(f64::to_bits);
            let hash = (self.hasher.hash_one(&key) as u32, self.hasher.hash_one((&key, values)) as u32);
            hashes.push(hash);
            if !before.contains(&hash) {
                self.vote(&node, key, cost, is_old);
            }
        }
        self.reports.insert(node, hashes);
        self.trim();
    }

    /// What a node has taught stays when the node has gone.
    pub fn forget(&mut self, node: &str) {
        self.reports.remove(node);
    }

    fn vote(&mut self, node: &Name, key: Key, cost: Cost, is_old: bool) {
        let part = part_of(&key.0);
        let entry = self.parts.entry(part).or_default().entry(key).or_insert(Entry { shared: cost, votes: Vec::new() });
        if is_old && entry.votes.first().is_some_and(|(voter, _)| voter.is_empty()) {
            return;
        }
        let is_new = entry.votes.is_empty();
        entry.votes.retain(|(voter, _)| voter != node);
        entry.votes.drain(..entry.votes.len().saturating_sub(VOTERS - 1));
        entry.votes.push((node.clone(), cost));
        if (entry.settle() || is_new) && !self.unsent.contains(&part) {
            self.unsent.push(part);
        }
    }

    /// Cuts a part that has outgrown its size to nine tenths of it, so that this is seldom needed.
    fn trim(&mut self) {
        let mut full = self.parts.values_mut().filter(|part| part.len() > PART_SIZE).peekable();
        if full.peek().is_none() {
            return;
        }
        let known: HashSet<u32> = self.reports.values().flatten().map(|(key, _)| *key).collect();
        for part in full {
            let mut entries = Vec::from_iter(std::mem::take(part));
            entries.sort_by(|a, b| b.1.shared.work.total_cmp(&a.1.shared.work));
            // One node that makes up workloads must not push out those that several have seen.
            entries.sort_by_key(|(key, entry)| {
                (!known.contains(&(self.hasher.hash_one(key) as u32)), entry.votes.len() < 2)
            });
            part.extend(entries.into_iter().take(PART_SIZE * 9 / 10));
        }
    }

    /// The next part to send, if one has changed and the last hour's bytes leave room. `now` is in Unix seconds.
    pub fn due(&self, now: i64) -> Option<(usize, Vec<Weight>)> {
        let part = *self.unsent.first().filter(|_| self.paid_until < now as f64 + 3600.0)?;
        let weight = |((workload, container), entry): (&Key, &Entry)| Weight {
            workload: workload.clone(),
            container: container.clone(),
            image: Name::default(),
            cores: entry.shared.want,
            cpu_seconds: entry.shared.work,
            idle_seconds: entry.shared.idle,
        };
        Some((part, self.parts.get(&part)?.iter().map(weight).collect()))
    }

    /// Each node has been sent `part`, in so many `bytes`.
    pub fn sent(&mut self, part: usize, bytes: usize, now: i64) {
        self.unsent.retain(|it| *it != part);
        self.paid_until = self.paid_until.max(now as f64) + bytes as f64 / BYTES_PER_HOUR * 3600.0;
    }

    pub fn containers(&self) -> usize {
        self.parts.values().map(BTreeMap::len).sum()
    }
}

impl Entry {
    /// Moves the shared weight to the middle vote, and says whether it has changed. Of two middle votes, the one that is
    /// nearer to the shared weight counts. So one node can never outvote another.
    fn settle(&mut self) -> bool {
        let middle = |field: fn(&Cost) -> f64| {
            let mut values: Vec<f64> = self.votes.iter().map(|(_, cost)| field(cost)).collect();
            values.sort_by(f64::total_cmp);
            let (shared, at) = (field(&self.shared), |place: usize| values.get(place).copied().unwrap_or_default());
            let middle = shared.clamp(at(values.len().saturating_sub(1) / 2), at(values.len() / 2));
            if (middle - shared).abs() > (CHANGE * shared).max(field(&NOISE)) { middle } else { shared }
        };
        let settled = Cost { want: middle(|it| it.want), work: middle(|it| it.work), idle: middle(|it| it.idle) };
        std::mem::replace(&mut self.shared, settled) != settled
    }
}
