//! Merges what the nodes have learned, and decides when each part of the result is worth sending to all of them.
//!
//! A container's weight is the middle one of all that the nodes report now, so the order of the reports does not matter.
//! A container that no node reports any more keeps its last weight. One that has never had a weight gets that of its
//! quickest pod's status.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use cripace_core::{
    config::Weight,
    pacer::{ContainerWeight, Cost, Name},
};

/// The table is sent in this many parts, so that a change costs each node a small part of it.
pub const PARTS: usize = 64;
/// The containers in one part: 25,600 in all. Past that, those that no node has any more go first, and then the cheapest.
const PART_SIZE: usize = 400;
/// A part that has outgrown its size is cut to this, so that it seldom has to be.
const TRIMMED_SIZE: usize = PART_SIZE * 9 / 10;
/// A weight is sent again only if it has changed by this share, and by more than a measurement's noise.
const CHANGE: f64 = 0.25;
const NOISE: Cost = Cost { want: 0.25, work: 0.5, idle: 1.0 };
/// The bytes that each node may be sent in an hour, which is under half of what its own heartbeats send.
pub const BYTES_PER_HOUR: f64 = 120_000.0;

/// A workload and one of its containers. The image is left out, so that a new image begins with the last one's weight.
type Key = Arc<(Name, Name)>;

#[derive(Default)]
struct Entry {
    /// Each node's number, with what it reports. There may be a million of these.
    votes: Vec<(u32, [f32; 3])>,
    /// What a pod's status has said, until a node reports it.
    read: Option<Cost>,
    /// What the nodes were last sent.
    sent: Option<Cost>,
}

#[derive(Default)]
pub struct Merger {
    parts: BTreeMap<usize, BTreeMap<Key, Entry>>,
    /// Parts in which a vote has changed since they were looked at.
    touched: BTreeSet<usize>,
    /// Parts that are worth sending. The first has waited longest.
    unsent: Vec<usize>,
    /// For each node, its number and the containers that it reports.
    reports: HashMap<Name, (u32, Vec<Key>)>,
    reports_made: u32,
    /// When the bytes that have been sent will have been paid for, in Unix seconds.
    paid_until: f64,
}

/// The quickest start of each container, among the pods that have been seen since these were last merged.
#[derive(Default)]
pub struct Readings(HashMap<Key, Cost>);

impl Readings {
    pub fn add(&mut self, weights: impl Iterator<Item = Weight>) {
        for (key, cost) in weights.map(split) {
            let has_room = self.0.len() < PARTS * PART_SIZE;
            if self.0.get(&key).map_or(has_room, |old| cost.work < old.work) {
                self.0.insert(key, cost);
            }
        }
    }
}

/// This must give the same result in every version, or a weight would be left behind in its old part.
fn part_of(workload: &str) -> usize {
    workload.bytes().fold(0, |sum, byte| (sum * 31 + usize::from(byte)) % 65_521) % PARTS
}

fn split(weight: Weight) -> (Key, Cost) {
    let ContainerWeight { workload, container, cost, .. } = weight.into();
    (Arc::new((workload, container)), cost)
}

impl Merger {
    /// Takes in what the cluster has of the table.
    pub fn restore(&mut self, weights: Vec<Weight>) {
        for (key, cost) in weights.into_iter().map(split) {
            let part = part_of(&key.0);
            self.parts.entry(part).or_default().entry(key).or_default().sent = Some(cost);
            self.touched.insert(part);
        }
    }

    /// Takes in what pods' statuses say. That replaces only a longer reading, and not one that an earlier leader has
    /// shared, since that may have been measured.
    pub fn read(&mut self, readings: Readings) {
        for (key, cost) in readings.0 {
            let number = part_of(&key.0);
            let part = self.parts.entry(number).or_default();
            let has_room = part.len() < TRIMMED_SIZE;
            if part.get(&key).map_or(has_room, |entry| entry.read.is_some_and(|old| cost.work < old.work)) {
                part.entry(key).or_default().read = Some(cost);
                self.touched.insert(number);
            }
        }
    }

    /// The cluster does not have `part`, so it is sent again.
    pub fn lost(&mut self, part: usize) {
        if self.parts.contains_key(&part) && !self.unsent.contains(&part) {
            self.unsent.push(part);
        }
    }

    /// Takes all that `node` knows, in place of its last report.
    pub fn report(&mut self, node: &str, weights: Vec<Weight>) {
        let (last, keys) = self.reports.remove(node).unwrap_or_default();
        for key in keys {
            let part = part_of(&key.0);
            let entry = self.parts.get_mut(&part).and_then(|part| part.get_mut(&key));
            entry.into_iter().for_each(|entry| entry.votes.retain(|(voter, _)| *voter != last));
            self.touched.insert(part);
        }
        self.reports_made = self.reports_made.wrapping_add(1);
        let (number, mut keys) = (self.reports_made, Vec::new());
        // A node that has run two images of a container has one vote, for the heavier.
        let mut weights: Vec<_> = weights.into_iter().map(split).collect();
        weights.sort_by(|a, b| a.1.work.total_cmp(&b.1.work));
        for (key, Cost { want, work, idle }) in BTreeMap::from_iter(weights) {
            let part = part_of(&key.0);
            let entry = self.parts.entry(part).or_default().entry(key);
            keys.push(entry.key().clone());
            let entry = entry.or_default();
            entry.votes.push((number, [want, work, idle].map(|it| it as f32)));
            entry.read = None;
            self.touched.insert(part);
        }
        self.reports.extend((!keys.is_empty()).then(|| (node.into(), (number, keys))));
        self.parts.values_mut().filter(|part| part.len() > PART_SIZE).for_each(trim);
    }

    /// Drops the report of each node that no longer `has_report`.
    pub fn keep_reports(&mut self, has_report: impl Fn(&str) -> bool) {
        let gone: Vec<Name> = self.reports.keys().filter(|node| !has_report(node)).cloned().collect();
        gone.iter().for_each(|node| self.report(node, Vec::new()));
    }

    /// The next part to send, if one has changed and the last hour's bytes leave room. `now` is in Unix seconds.
    pub fn due(&mut self, now: i64) -> Option<(usize, Vec<Weight>)> {
        for part in std::mem::take(&mut self.touched) {
            let entries = self.parts.get_mut(&part)?;
            entries.retain(|_, entry| entry.cost().is_some());
            if !self.unsent.contains(&part) && entries.values().any(Entry::has_changed) {
                self.unsent.push(part);
            }
        }
        let part = *self.unsent.first().filter(|_| self.paid_until < now as f64 + 3600.0)?;
        let weight = |(key, entry): (&Key, &Entry)| {
            let ((workload, container), cost) = ((**key).clone(), entry.cost()?);
            let (cores, cpu_seconds, idle_seconds) = (cost.want, cost.work, cost.idle);
            Some(Weight { workload, container, image: Name::default(), cores, cpu_seconds, idle_seconds })
        };
        Some((part, self.parts.get(&part)?.iter().filter_map(weight).collect()))
    }

    /// Each node has been sent the `part` that was due, in so many `bytes`.
    pub fn sent(&mut self, part: usize, bytes: usize, now: i64) {
        self.parts.get_mut(&part).into_iter().flatten().for_each(|(_, entry)| entry.sent = entry.cost());
        self.unsent.retain(|it| *it != part);
        self.paid_until = self.paid_until.max(now as f64) + bytes as f64 / BYTES_PER_HOUR * 3600.0;
    }

    /// The cost of each of a workload's containers, and whether a node reports that it has measured it.
    pub fn costs_of(&self, workload: &Name) -> impl Iterator<Item = (&Name, Cost, bool)> {
        let (first, workload) = ((workload.clone(), Name::default()), workload.clone());
        let entries = self.parts.get(&part_of(&workload)).map(|part| part.range::<(Name, Name), _>(first..));
        let entries = entries.into_iter().flatten().take_while(move |(key, _)| key.0 == workload);
        entries.filter_map(|(key, entry)| Some((&key.1, entry.cost()?, !entry.votes.is_empty())))
    }

    pub fn containers(&self) -> usize {
        self.parts.values().map(BTreeMap::len).sum()
    }
}

fn trim(part: &mut BTreeMap<Key, Entry>) {
    let mut entries = Vec::from_iter(std::mem::take(part));
    // One node that makes up workloads must not push out those that several have seen.
    entries.sort_by_cached_key(|(_, entry)| {
        std::cmp::Reverse((
            entry.votes.len().min(2),
            entry.read.is_none(),
            entry.cost().map(|cost| (cost.work * 100.0) as u64),
        ))
    });
    part.extend(entries.into_iter().take(TRIMMED_SIZE));
}

impl Entry {
    /// Of two middle votes the higher counts, since a weight that is too low does more harm.
    fn cost(&self) -> Option<Cost> {
        let middle = |field: usize| {
            let mut values: Vec<f32> = self.votes.iter().filter_map(|(_, vote)| vote.get(field).copied()).collect();
            values.sort_by(f32::total_cmp);
            values.get(values.len() / 2).map(|value| (f64::from(*value) * 100.0).round() / 100.0)
        };
        let voted = || Some(Cost { want: middle(0)?, work: middle(1)?, idle: middle(2)? });
        voted().or(self.read).or(self.sent)
    }

    fn has_changed(&self) -> bool {
        let Some((now, sent)) = self.cost().zip(self.sent) else { return true };
        let fields: [fn(&Cost) -> f64; 3] = [|it| it.want, |it| it.work, |it| it.idle];
        fields.iter().any(|field| (field(&now) - field(&sent)).abs() > (CHANGE * field(&sent)).max(field(&NOISE)))
    }
}
