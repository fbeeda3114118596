//! What is starting on the node, and what each start has cost. It goes by facts alone: the kubelet's requests, the
//! runtime's answers, the pod watch and the samples. It does not know that a request can be held.
//!
//! | Module | Job |
//! |---|---|
//! | `table`, `rank`, `facts` | Each pod's stage, its place among the arrivals, and what the API server says of it |
//! | `requests`, `follow`, `review`, `census` | Move pods through their stages |
//! | `starts`, `pressure` | What each start wants and has done, and what the rest of the node uses |
//! | `weights`, `fleet`, `slot_times` | What workloads cost |
//! | `demand` | Describes all of that to a policy |
//! | `lend`, `loans` | The CPU that starting containers borrow |
//! | `stops` | Tells a probe's kill from any other stop |

mod census;
mod demand;
mod facts;
mod fleet;
mod follow;
mod lend;
mod loans;
mod pressure;
mod rank;
mod requests;
mod review;
mod slot_times;
mod starts;
mod stops;
mod table;
mod weights;

use std::collections::VecDeque;

use self::{
    census::Census, facts::Facts, loans::Loans, slot_times::SlotTimes, starts::Starts, table::Table,
    weights::WeightTable,
};
pub use self::{
    fleet::FleetWeights,
    loans::{Boost, Loan},
    pressure::{Pressure, RuntimeLoad},
    rank::Rank,
    table::{MAX_PODS, Pod, PodStage, SAME_SYNC},
    weights::{ContainerWeight, Cost, MAX_WEIGHTS},
};
use super::{Annotations, Effect, Event, Name, PodSpec, Run, Settings, Time, Tuning, policy::Claim};

#[derive(Debug)]
pub struct Pods {
    settings: Settings,
    tuning: Tuning,
    pub table: Table,
    pub facts: Facts,
    pub starts: Starts,
    pub pressure: Pressure,
    /// The pods that use CPU and are not starting.
    neighbours: Vec<Claim>,
    /// The total time for which those pods wait for a CPU, in seconds for each second.
    pub serving_wait: f64,
    pub loans: Loans,
    lends: bool,
    pub weights: WeightTable,
    pub slot_times: SlotTimes,
    census: Census,
    /// Containers that were stopped when a probe was due to kill them, with the time, until that is judged.
    stops: VecDeque<(Time, Run)>,

    // What has happened since its owner last took these.
    pub effects: Vec<Effect>,
    /// The pods that have entered another stage, or have been forgotten.
    pub changed: Vec<Name>,
    /// A start has ended early, so the queue should be looked at again.
    pub made_room: bool,
}

impl Pods {
    pub fn new(settings: Settings, cores: f64, tuning: Tuning) -> Self {
        Self {
            settings,
            tuning,
            table: Table::default(),
            facts: Facts::default(),
            starts: Starts::default(),
            pressure: Pressure::new(cores),
            neighbours: Vec::new(),
            serving_wait: 0.0,
            loans: Loans::default(),
            lends: true,
            weights: WeightTable::default(),
            slot_times: SlotTimes::default(),
            census: Census::default(),
            stops: VecDeque::new(),
            effects: Vec::new(),
            changed: Vec::new(),
            made_room: false,
        }
    }

    /// Takes in an event that says what has become of a pod or a container, and ignores any other.
    pub fn hear(&mut self, event: Event, now: Time) {
        match event {
            Event::PullBegan { uid } => self.pull_began(&uid, now),
            Event::PullEnded { uid } => self.pull_ended(&uid, now),
            Event::SandboxMade { uid, sandbox } => self.table.note_sandbox(&uid, &sandbox),
            Event::SandboxStopped { sandbox } => self.sandbox_stopped(&sandbox, now),
            Event::Watched(facts) => self.watched(facts, now),
            Event::Removed { uid } => self.removed(&uid, now),
            Event::WatchUp(up) => {
                self.facts.watch_up = up;
                self.recover_unready(now);
            }
            Event::Counting => self.census.began = now,
            Event::Counted(pods) => self.counted(pods, now),
            Event::ContainerStopped { id } => self.container_stopped(&id, now),
            Event::LoanVoid { id, reason } => self.end_loans(now, reason, |loan| loan.id == id),
            Event::Jvm { id, runs } => self.loans.note_jvm(&id, runs, now),
            _ => {}
        }
    }

    /// Without `lends`, every loan ends and none is made.
    pub fn configure(&mut self, settings: &Settings, lends: bool, now: Time) {
        if settings.rules != self.settings.rules {
            self.table.iter_mut().for_each(|pod| pod.rule = settings.rule_for(&pod.spec.namespace));
        }
        (self.settings, self.lends) = (settings.clone(), lends);
        self.review_loans(now);
    }

    /// Acts on the timers that have run out.
    pub fn expire(&mut self, now: Time) {
        while let Some(uid) = self.table.pop_absent(now) {
            self.absent(&uid, now);
        }
        self.judge_stops(now);
        self.facts.expire(now);
        self.census.expire(now);
    }

    /// When `expire` will have something to do.
    pub fn next_wake(&self) -> Option<Time> {
        let verdict = self.stops.front().map(|(at, _)| at.saturating_add(stops::VERDICT));
        [self.table.next_wake(), self.facts.next_wake(), self.census.next_wake(), verdict].into_iter().flatten().min()
    }

    /// Whether `review_all` has nothing to look at.
    pub fn is_idle(&self) -> bool {
        self.starts.is_empty() && self.table.preparing().next().is_none() && self.loans.is_empty()
    }

    pub fn get(&self, uid: &Name) -> Option<&Pod> {
        self.table.get(uid)
    }

    /// What a pod's annotations ask for, where they are honoured.
    fn granted(&self, pod: &PodSpec) -> Annotations {
        let honoured = self.settings.honours_annotations(&pod.namespace);
        if honoured { Annotations::of(pod, self.facts.get(&pod.uid)) } else { Annotations::default() }
    }

    /// Whether a pod never waits. Anybody can give a pod a DaemonSet's label, so that label is believed only until the
    /// watch has shown the pod's real owner.
    pub fn is_exempt(&self, pod: &PodSpec) -> bool {
        self.facts.get(&pod.uid).map_or(pod.infrastructure, |facts| facts.critical)
            || self.settings.exempts(&pod.namespace)
            || self.granted(pod).skip_queue
    }

    /// Entries in all of its tables but the weights.
    pub fn records(&self) -> usize {
        let tables = [self.table.len(), self.facts.len(), self.starts.len(), self.census.len(), self.stops.len()];
        tables.iter().sum::<usize>() + self.loans.iter().count()
    }

    pub fn shrink(&mut self) {
        self.table.shrink();
        self.facts.shrink();
    }
}

#[cfg(test)]
mod tests;
