//! The order in which held calls get their turn.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use crate::pacer::{
    CallId, Kind, Name,
    pods::{PodStage, Rank},
};

/// Within a priority, earlier classes go first.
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

impl Class {
    pub fn of(call: Kind, stage: PodStage) -> Self {
        match (call, stage) {
            (Kind::Sandbox, _) => Self::Sandbox,
            (Kind::Start, _) => Self::Start,
            (Kind::Create, PodStage::Starting { .. }) => Self::Admitted,
            (Kind::Create, PodStage::Waiting { restart: true }) => Self::Restart,
            (Kind::Create, _) => Self::Create,
        }
    }
}

/// The classes that wait for room.
const WAITING_FOR_ROOM: [Class; 3] = [Class::Sandbox, Class::Restart, Class::Create];

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    tier: Reverse<i64>,
    pub class: Class,
    /// The total length of its own start and of its workload's earlier pods' starts. Ordering by this lets short starts
    /// go first, and gives each waiting workload the same time in the slots.
    finish: u64,
    length: u64,
    pub rank: Rank,
    pub call: CallId,
}

impl Place {
    /// `length` is that of its start, in seconds.
    pub fn new(call: CallId, rank: Rank, class: Class, length: f64) -> Self {
        let tier = Reverse(if class <= Class::Admitted { i64::MAX } else { rank.priority.0.into() });
        let length = ((length * 10.0) as u64).saturating_add(1);
        Self { tier, class, finish: length.saturating_mul(rank.round as u64 + 1), length, rank, call }
    }
}

#[derive(Debug, Default)]
struct Lane {
    calls: BTreeSet<(Rank, CallId)>,
    /// The place of the first of them.
    head: Option<Place>,
    length: f64,
}

/// The held calls. Each revision of a workload has a lane for each class, so that a search can skip all the calls of a
/// lane in one step.
#[derive(Debug, Default)]
pub struct Queue {
    lanes: HashMap<(Name, Class), Lane>,
    /// The first call of each lane, with the number of calls in that lane.
    heads: BTreeMap<Place, usize>,
    calls: HashMap<CallId, (Rank, Name, Class)>,
    by_arrival: BTreeSet<(u64, CallId)>,
}

impl Queue {
    pub fn insert(&mut self, call: CallId, rank: Rank, revision: &Name, class: Class, length: f64) {
        self.remove(call);
        self.change_lane((revision.clone(), class), |lane| {
            lane.calls.insert((rank, call));
            lane.length = length;
        });
        self.calls.insert(call, (rank, revision.clone(), class));
        self.by_arrival.insert((rank.arrival, call));
    }

    pub fn remove(&mut self, call: CallId) {
        if let Some((rank, revision, class)) = self.calls.remove(&call) {
            self.change_lane((revision, class), |lane| _ = lane.calls.remove(&(rank, call)));
            self.by_arrival.remove(&(rank.arrival, call));
        }
    }

    /// One of the calls of `revision` that wait for room.
    pub fn first_of(&self, revision: &Name) -> Option<CallId> {
        WAITING_FOR_ROOM.iter().find_map(|class| Some(self.lanes.get(&(revision.clone(), *class))?.head?.call))
    }

    /// Changes what each pod of `revision` is taken to cost.
    pub fn update_lengths(&mut self, revision: &Name, length: f64) {
        for class in WAITING_FOR_ROOM {
            self.change_lane((revision.clone(), class), |lane| lane.length = length);
        }
    }

    fn change_lane(&mut self, key: (Name, Class), change: impl FnOnce(&mut Lane)) {
        let mut lane = self.lanes.remove(&key).unwrap_or_default();
        lane.head.and_then(|head| self.heads.remove(&head));
        change(&mut lane);
        lane.head = lane.calls.first().map(|(rank, call)| Place::new(*call, *rank, key.1, lane.length));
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
        Some(Place::new(call, *rank, *class, self.lanes.get(&(revision.clone(), *class))?.length))
    }

    /// Every call, beginning with that of the pod that has waited longest.
    pub fn by_age(&self) -> impl Iterator<Item = Place> {
        self.by_arrival.iter().filter_map(|(_, call)| self.place(*call))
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
