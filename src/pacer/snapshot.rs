//! A copy of the pacer's state, for people and metrics.

use std::{sync::Arc, time::Duration};

use super::{Limit, Name, Pacer, PodSpec, Settings, Signal, Stage, Time};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub settings: Settings,
    pub paused: bool,
    pub watch_up: bool,
    pub runtime_up: bool,
    pub cores: f64,
    pub busy_cores: f64,
    /// The part of them that all but the `measured` pods use.
    pub other_cores: f64,
    /// Pods that are starting or warming up.
    pub measured: Vec<Name>,
    /// Starts a second now, and at most.
    pub rate: f64,
    pub ceiling: f64,
    pub tokens: f64,
    pub in_flight: usize,
    pub max_in_flight: usize,
    /// What starting and warming pods weigh, and what `"auto"` admits up to, in cores.
    pub weight: f64,
    pub capacity: f64,
    /// 1 is the threshold.
    pub pressure: Vec<(Signal, f64)>,
    /// What holds the foremost held call.
    pub limit: Option<Limit>,
    pub held_calls: usize,
    /// Pods that are not up, the next to be first.
    pub pods: Vec<PodView>,
    /// Entries in all of the pacer's tables but the weights: none, once every pod is gone.
    pub records: usize,
}

#[derive(Clone, Debug)]
pub struct PodView {
    pub spec: Arc<PodSpec>,
    pub stage: Stage,
    pub exempt: bool,
    /// Time in its slot if it has one, and otherwise since it arrived.
    pub age: Duration,
    pub weight: f64,
    /// `None` if no call of the pod is held.
    pub limit: Option<Limit>,
    /// One of its calls is in the runtime.
    pub in_flight: bool,
}

impl Pacer {
    pub fn snapshot(&self, now: Time) -> Snapshot {
        let cores = self.pressure.cores;
        let mut pods: Vec<_> = self.pods.values().filter(|pod| pod.stage != Stage::Settled).collect();
        let order = [Stage::Starting, Stage::Waiting, Stage::Preparing, Stage::Queued];
        pods.sort_by_key(|pod| (order.iter().position(|stage| *stage == pod.stage), pod.rank));
        let pods = pods.into_iter().map(|pod| PodView {
            spec: pod.spec.clone(),
            stage: pod.stage,
            exempt: self.is_exempt(pod),
            age: now.saturating_sub(pod.start.as_ref().map_or(pod.arrived, |start| start.since)),
            weight: match &pod.start {
                Some(start) => start.weight(self.context(pod)).shared,
                None => self.expected_weight(pod),
            },
            limit: pod.held.first().and_then(|call| self.limit_of(*call)),
            in_flight: pod.forwarded > 0,
        });
        let tables = [
            self.pods.len() + self.facts.len() + self.sandboxes.len() + self.ranks.len() + self.timers.len(),
            self.buried.len() + self.recovery.len(),
            self.held.len() + self.queued.len() + self.waiting.len() + self.admitted.len(),
            self.measured.len()
                + self.preparing.len()
                + self.fresh.len()
                + self.flight.len()
                + self.flight.promised(now),
        ];
        Snapshot {
            settings: self.settings.clone(),
            paused: self.paused,
            watch_up: self.watch_up,
            runtime_up: self.runtime_up,
            cores,
            busy_cores: self.pressure.busy,
            other_cores: self.pressure.others,
            measured: self.measured.iter().cloned().collect(),
            rate: self.start_tokens.rate(),
            ceiling: self.settings.ceiling(cores),
            tokens: self.start_tokens.tokens(),
            in_flight: self.flight.len(),
            max_in_flight: self.settings.in_flight(cores),
            weight: self.load().weight,
            capacity: self.capacity(),
            pressure: Signal::ALL.iter().map(|signal| (*signal, self.pressure.level(*signal))).collect(),
            limit: self.blocked.admitted.or(self.blocked.waiting).or(self.blocked.queued),
            held_calls: self.held.len(),
            pods: pods.collect(),
            records: tables.iter().sum(),
        }
    }
}
