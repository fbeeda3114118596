//! The order in which pods arrived, among all pods and within their workloads and namespaces.

use std::{cmp::Reverse, collections::HashMap, hash::Hash};

use crate::pacer::{Name, Time, load::Rank};

/// Numbers handed out in order, which begin again when all have been given back.
#[derive(Debug, Default)]
struct Tickets {
    next: usize,
    out: usize,
}

#[derive(Debug, Default)]
pub struct Ranks {
    rounds: HashMap<Name, Tickets>,
    namespace_turns: HashMap<(Name, usize), Tickets>,
    arrivals: u64,
}

impl Ranks {
    pub fn take(&mut self, priority: i32, namespace: &Name, workload: &Name, now: Time) -> Rank {
        let round = take_ticket(&mut self.rounds, workload.clone());
        let namespace_turn = take_ticket(&mut self.namespace_turns, (namespace.clone(), round));
        self.arrivals += 1;
        Rank { priority: Reverse(priority), round, namespace_turn, arrival: self.arrivals, arrived: now }
    }

    pub fn shrink(&mut self) {
        self.rounds.shrink_to_fit();
        self.namespace_turns.shrink_to_fit();
    }

    pub fn give_back(&mut self, rank: Rank, namespace: &Name, workload: &Name) {
        return_ticket(&mut self.rounds, workload);
        return_ticket(&mut self.namespace_turns, &(namespace.clone(), rank.round));
    }

    pub fn len(&self) -> usize {
        self.rounds.len() + self.namespace_turns.len()
    }
}

fn take_ticket<K: Eq + Hash>(all: &mut HashMap<K, Tickets>, key: K) -> usize {
    let tickets = all.entry(key).or_default();
    tickets.out += 1;
    tickets.next += 1;
    tickets.next - 1
}

fn return_ticket<K: Eq + Hash>(all: &mut HashMap<K, Tickets>, key: &K) {
    match all.get_mut(key) {
        Some(tickets) if tickets.out > 1 => tickets.out -= 1,
        _ => drop(all.remove(key)),
    }
}
