//! The order in which pods get their turn.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{CallId, Name};

/// Lower goes first. A pod keeps its rank across the kubelet's retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: Reverse<i32>,
    /// Which of its workload's pods this is: every workload's first comes before any workload's second.
    round: usize,
    /// Which of its namespace's pods in that round: namespaces alternate.
    seat: usize,
    pub arrival: u64,
}

impl Rank {
    /// Ahead of every ordinary rank.
    pub fn first(self) -> Self {
        Self { priority: Reverse(i32::MAX), ..self }
    }
}

/// Numbers handed out in order, which begin again when all have been given back.
#[derive(Debug, Default)]
struct Tickets {
    next: usize,
    out: usize,
}

#[derive(Debug, Default)]
pub(super) struct Ranks {
    rounds: HashMap<Name, Tickets>,
    seats: HashMap<(Name, usize), Tickets>,
    arrivals: u64,
}

impl Ranks {
    pub fn take(&mut self, priority: i32, namespace: &Name, workload: &Name) -> Rank {
        let round = take_ticket(&mut self.rounds, workload.clone());
        let seat = take_ticket(&mut self.seats, (namespace.clone(), round));
        self.arrivals += 1;
        Rank { priority: Reverse(priority), round, seat, arrival: self.arrivals }
    }

    pub fn give_back(&mut self, rank: Rank, namespace: &Name, workload: &Name) {
        return_ticket(&mut self.rounds, workload);
        return_ticket(&mut self.seats, &(namespace.clone(), rank.round));
    }

    pub fn len(&self) -> usize {
        self.rounds.len() + self.seats.len()
    }
}

fn take_ticket<K: Eq + std::hash::Hash>(all: &mut HashMap<K, Tickets>, key: K) -> usize {
    let tickets = all.entry(key).or_default();
    tickets.out += 1;
    tickets.next += 1;
    tickets.next - 1
}

fn return_ticket<K: Eq + std::hash::Hash>(all: &mut HashMap<K, Tickets>, key: &K) {
    match all.get_mut(key) {
        Some(tickets) if tickets.out > 1 => tickets.out -= 1,
        _ => drop(all.remove(key)),
    }
}

type Entry = (Rank, CallId);

/// Held calls by rank, in a lane for each workload, so that a workload that cannot go is skipped in one step.
#[derive(Debug, Default)]
pub(super) struct Queue {
    lanes: HashMap<Name, BTreeSet<Entry>>,
    heads: BTreeSet<Entry>,
    places: HashMap<CallId, (Rank, Name)>,
    by_arrival: BTreeMap<(u64, CallId), Rank>,
}

impl Queue {
    pub fn insert(&mut self, call: CallId, rank: Rank, workload: &Name) {
        self.change_lane(workload, |lane| lane.insert((rank, call)));
        self.places.insert(call, (rank, workload.clone()));
        self.by_arrival.insert((rank.arrival, call), rank);
    }

    pub fn remove(&mut self, call: CallId) {
        if let Some((rank, workload)) = self.places.remove(&call) {
            self.change_lane(&workload, |lane| lane.remove(&(rank, call)));
            self.by_arrival.remove(&(rank.arrival, call));
        }
    }

    fn change_lane(&mut self, workload: &Name, change: impl FnOnce(&mut BTreeSet<Entry>) -> bool) {
        let lane = self.lanes.entry(workload.clone()).or_default();
        if let Some(head) = lane.first() {
            self.heads.remove(head);
        }
        change(lane);
        match lane.first() {
            Some(head) => drop(self.heads.insert(*head)),
            None => drop(self.lanes.remove(workload)),
        }
    }

    /// Each workload's best call, best first.
    pub fn heads(&self) -> impl Iterator<Item = Entry> {
        self.heads.iter().copied()
    }

    /// Every call, the longest-waiting pod's first.
    pub fn by_arrival(&self) -> impl Iterator<Item = Entry> {
        self.by_arrival.iter().map(|((_, call), rank)| (*rank, *call))
    }

    pub fn lane_len(&self, workload: &Name) -> usize {
        self.lanes.get(workload).map_or(0, BTreeSet::len)
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }
}
