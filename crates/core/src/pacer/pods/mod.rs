//! What is starting on the node, and what each start has cost. It goes by facts alone: the kubelet's requests, the
//! runtime's answers, the pod watch and the samples. It does not know that a request can be held.
//!
//! | Module | Job |
//! |---|---|
//! | `table`, `rank`, `facts` | Each pod's stage, its place among the arrivals, and what the API server says of it |
//! | `requests`, `follow`, `review`, `census` | Move pods through their stages |
//! | `starts`, `pressure` | What each start wants and has done, and what the rest of the node uses |
//! | `weights`, `fleet`, `slot_times`, `trust` | What workloads cost |
//! | `demand` | Describes all of that to a policy |
//! | `lend`, `loans` | The CPU that starting containers borrow |
//! | `deferral` | The starts whose compilers give way |
//! | `stops` | Tells a probe's kill from any other stop |

mod census;
mod deferral;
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
mod trust;
mod weights;

use std::collections::VecDeque;

use self::{
    census::Census, facts::Facts, fleet::FleetWeights, loans::Loans, slot_times::SlotTimes, starts::Starts,
    table::Table, trust::Trust, weights::WeightTable,
};
pub use self::{
    loans::{Boost, Loan},
    pressure::{Pressure, RuntimeLoad},
    table::{MAX_PODS, PacedPod, PodStage},
    weights::{ContainerWeight, Cost, MAX_WEIGHTS},
};
use super::{Annotations, Effect, Event, Name, PodSpec, Run, Settings, Time, Tuning, load::Claim};

/// What the policy and the daemon's state mean for the pods.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Without this, every loan and every deferral ends, and none begins.
    pub changes_pods: bool,
    /// The number of slots follows what starts use, so their use is not pressure that the rate must answer.
    pub slots_adapt: bool,
    /// A task with no probe gives up its slot early.
    pub tasks_yield: bool,
}

#[derive(Debug)]
pub struct Pods {
    settings: Settings,
    terms: Terms,
    tuning: Tuning,
    table: Table,
    facts: Facts,
    starts: Starts,
    pressure: Pressure,
    /// The pods that use CPU and are not starting.
    neighbours: Vec<Claim>,
    serving_wait: f64,
    loans: Loans,
    weights: WeightTable,
    trust: Trust,
    slot_times: SlotTimes,
    census: Census,
    /// Containers that were stopped when a probe was due to kill them, with the time, until that is judged.
    stops: VecDeque<(Time, Run)>,
    effects: Vec<Effect>,
    changed: Vec<Name>,
}

impl Pods {
    pub fn new(settings: Settings, terms: Terms, cores: f64, tuning: Tuning) -> Self {
        Self {
            settings,
            terms,
            tuning,
            table: Table::default(),
            facts: Facts::default(),
            starts: Starts::default(),
            pressure: Pressure::new(cores),
            neighbours: Vec::new(),
            serving_wait: 0.0,
            loans: Loans::default(),
            trust: Trust::default(),
            weights: WeightTable::default(),
            slot_times: SlotTimes::default(),
            census: Census::default(),
            stops: VecDeque::new(),
            effects: Vec::new(),
            changed: Vec::new(),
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

    /// What has happened since this was last asked.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// The pods that have entered another stage, ended their starts or been forgotten since this was last asked.
    pub fn take_changed(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.changed)
    }

    pub fn configure(&mut self, settings: &Settings, terms: Terms, now: Time) {
        if settings.rules != self.settings.rules {
            self.table.iter_mut().for_each(|pod| pod.rule = settings.rule_for(&pod.spec.namespace));
        }
        (self.settings, self.terms) = (settings.clone(), terms);
        self.review_loans(now);
        self.review_deferrals();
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

    pub fn get(&self, uid: &Name) -> Option<&PacedPod> {
        self.table.get(uid)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn pressure(&self) -> &Pressure {
        &self.pressure
    }

    pub fn weights(&self) -> &WeightTable {
        &self.weights
    }

    pub fn loans(&self) -> impl Iterator<Item = &Loan> {
        self.loans.iter()
    }

    /// The pods that are starting or warming up.
    pub fn measured(&self) -> impl Iterator<Item = &PacedPod> {
        self.starts.keys().filter_map(|uid| self.table.get(uid))
    }

    /// The total time for which the other pods wait for a CPU, in seconds for each second.
    pub fn serving_wait(&self) -> f64 {
        self.serving_wait
    }

    /// The kubelet's sync of the pod has ended, so its status will follow.
    pub fn expect_status(&mut self, uid: &Name) {
        self.facts.expect_status(uid);
    }

    pub fn adopt(&mut self, weights: impl IntoIterator<Item = ContainerWeight>) {
        self.weights.adopt(weights);
    }

    pub fn give(&mut self, weights: Vec<ContainerWeight>) {
        self.weights.give(weights);
    }

    pub fn share(&mut self, weights: Vec<ContainerWeight>) {
        self.weights.fleet = FleetWeights::new(weights);
    }

    /// What a pod's annotations ask for, where they are honoured.
    fn granted(&self, pod: &PodSpec) -> Annotations {
        let honoured = self.settings.honours_annotations(&pod.namespace);
        if honoured { Annotations::of(pod, self.facts.get(&pod.uid)) } else { Annotations::default() }
    }

    /// Whether a pod never waits. Anybody can give a pod a DaemonSet's label, so that label is believed only until the
    /// watch has shown the pod's real owner.
    pub fn is_exempt(&self, pod: &PodSpec) -> bool {
        self.facts.get(&pod.uid).map_or(pod.infrastructure, |facts| facts.critical || facts.annotations.released)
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
