//! The order in which held calls get their turn.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use crate::pacer::{CallId, Name, load::Rank};

/// Of pods that are otherwise equal, those of earlier classes go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// A `StartContainer` goes ahead of every priority, since it is the one held call that a crash of the proxy turns
    /// into a restart.
    Start,
    /// A create that needs no further slot. It too goes ahead of every priority.
    Admitted,
    /// A create that needs a slot.
    Create,
    Sandbox,
    /// A create for a container that has run before.
    Restart,
}

/// The classes that wait for room.
const WAITING_FOR_ROOM: [Class; 3] = [Class::Sandbox, Class::Restart, Class::Create];

/// How a policy orders one workload's pods against the others of their priority. The default is by rounds alone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Order {
    /// So many of its pods go before any workload's later ones.
    pub firsts: usize,
    /// The seconds that one of its starts takes.
    pub length: f64,
    /// For each second that a pod has waited, its start counts as this much shorter.
    pub aging: f64,
}

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    tier: Reverse<i64>,
    is_later: bool,
    pub class: Class,
    /// The total length of its own start and of its workload's earlier pods' starts. Ordering by this lets short starts
    /// go first, and gives each waiting workload the same time in the slots.
    finish: u64,
    length: u64,
    pub rank: Rank,
    pub call: CallId,
}

impl Place {
    pub fn new(call: CallId, rank: Rank, class: Class, order: Order) -> Self {
        let has_room = class <= Class::Admitted;
        let tier = Reverse(if has_room { i64::MAX } else { rank.priority.0.into() });
        let length = ((order.length * 10.0) as u64).saturating_add(1);
        let age = (rank.arrived.as_secs_f64() * order.aging * 10.0) as u64;
        let finish = length.saturating_mul(rank.round as u64 + 1).saturating_add(age);
        Self { tier, is_later: !has_room && rank.round >= order.firsts, class, finish, length, rank, call }
    }

    /// Whether it has a higher priority, or is a workload's first pod and `other` is not.
    pub fn outranks(&self, other: &Self) -> bool {
        (self.tier, self.is_later) < (other.tier, other.is_later)
    }
}

#[derive(Debug, Default)]
struct Lane {
    calls: BTreeSet<(Rank, CallId)>,
    /// The place of the first of them.
    head: Option<Place>,
    order: Order,
}

/// The held calls. Each revision of a workload has a lane for each class, so that a search can skip all the calls of a
/// lane in one step.
#[derive(Debug, Default)]
pub struct Queue {
    lanes: HashMap<(Name, Class), Lane>,
    /// The first call of each lane, with the number of calls in that lane.
    heads: BTreeMap<Place, usize>,
    calls: HashMap<CallId, (Rank, Name, Class)>,
}

impl Queue {
    pub fn insert(&mut self, call: CallId, rank: Rank, revision: &Name, class: Class, order: Order) {
        self.remove(call);
        self.change_lane((revision.clone(), class), |lane| {
            lane.calls.insert((rank, call));
            lane.order = order;
        });
        self.calls.insert(call, (rank, revision.clone(), class));
    }

    pub fn remove(&mut self, call: CallId) {
        if let Some((rank, revision, class)) = self.calls.remove(&call) {
            self.change_lane((revision, class), |lane| _ = lane.calls.remove(&(rank, call)));
        }
    }

    /// One of the calls of `revision` that wait for room.
    pub fn first_of(&self, revision: &Name) -> Option<CallId> {
        WAITING_FOR_ROOM.iter().find_map(|class| Some(self.lanes.get(&(revision.clone(), *class))?.head?.call))
    }

    /// Changes how the pods of `revision` are ordered.
    pub fn reorder(&mut self, revision: &Name, order: Order) {
        for class in WAITING_FOR_ROOM {
            self.change_lane((revision.clone(), class), |lane| lane.order = order);
        }
    }

    fn change_lane(&mut self, key: (Name, Class), change: impl FnOnce(&mut Lane)) {
        let mut lane = self.lanes.remove(&key).unwrap_or_default();
        lane.head.and_then(|head| self.heads.remove(&head));
        change(&mut lane);
        lane.head = lane.calls.first().map(|(rank, call)| Place::new(*call, *rank, key.1, lane.order));
        if let Some(head) = lane.head {
            self.heads.insert(head, lane.calls.len());
            self.lanes.insert(key, lane);
        }
    }

    /// Each lane's first call and its length, best first.
    pub fn heads(&self) -> impl Iterator<Item = (Place, usize)> {
        self.heads.iter().map(|(place, len)| (*place, *len))
    }

    pub fn place(&self, call: CallId) -> Option<Place> {
        let (rank, revision, class) = self.calls.get(&call)?;
        Some(Place::new(call, *rank, *class, self.lanes.get(&(revision.clone(), *class))?.order))
    }

    pub fn shrink(&mut self) {
        self.lanes.shrink_to_fit();
        self.calls.shrink_to_fit();
    }

    pub fn lane_len(&self, revision: &Name, class: Class) -> usize {
        self.lanes.get(&(revision.clone(), class)).map_or(0, |lane| lane.calls.len())
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }
}
