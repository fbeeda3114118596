//! A copy of the pacer's state, for people and metrics.

use std::{sync::Arc, time::Duration};

use strum::VariantArray;

use super::{
    Annotations, Kind, Limit, Loan, Name, Pacer, PodSpec, Position, Settings, Signal, Stage, Time,
    load::Standing,
    pods::{PacedPod, PodStage},
    policy,
};

/// A pod that has been silent for this long since its sandbox is stuck on something of its own.
const STUCK: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub settings: Settings,
    /// By any switch, and by the Node's annotation.
    pub paused: bool,
    pub node_paused: bool,
    pub watch_up: bool,
    pub runtime_up: bool,
    pub cores: f64,
    pub busy_cores: f64,
    /// The part of them that all but the `measured` pods use.
    pub other_cores: f64,
    /// The seconds for which the other pods wait for a CPU in each second, together.
    pub serving_wait: f64,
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
    /// It is `None` where the kernel does not give the signal.
    pub pressure: Vec<(Signal, Option<f64>)>,
    /// What holds the foremost held call.
    pub limit: Option<Limit>,
    pub held_calls: usize,
    /// Pods that are not up, the next to be first.
    pub pods: Vec<PodView>,
    /// Those that are for any cores now, each with its age.
    pub loans: Vec<(Loan, Duration)>,
    /// How many entries the pacer's tables have, apart from the weights. It must be zero once every pod is gone.
    pub records: usize,
}

#[derive(Clone, Debug)]
pub struct PodView {
    pub spec: Arc<PodSpec>,
    pub workload: Name,
    pub stage: Stage,
    /// `None` if it does not wait.
    pub position: Option<Position>,
    /// It waits for its sandbox, so nothing of it exists on the node yet.
    pub awaits_sandbox: bool,
    /// It waits, is starting, or is getting somewhere with its sandbox or its image.
    pub active: bool,
    pub exempt: bool,
    /// Whether or not they are honoured.
    pub annotations: Annotations,
    /// Time in its slot if it has one, and otherwise since it arrived.
    pub age: Duration,
    pub weight: f64,
    /// `None` if no call of the pod is held.
    pub limit: Option<Limit>,
    /// One of its calls is in the runtime.
    pub in_flight: bool,
}

impl Snapshot {
    /// `enforce`, `observe` or `paused`.
    pub fn mode(&self) -> &'static str {
        match (self.settings.observe, self.paused) {
            (true, _) => "observe",
            (false, true) => "paused",
            (false, false) => "enforce",
        }
    }
}

impl Pacer {
    pub fn snapshot(&self, now: Time) -> Snapshot {
        let (pressure, flight) = (self.pods.pressure(), &self.gate.rate.flight);
        let load = self.load(now);
        let positions = self.positions(&load, now);
        let mut pods: Vec<&PacedPod> = self.pods.table().iter().filter(|pod| pod.stage() != Stage::Settled).collect();
        pods.sort_by_cached_key(|pod| {
            let ahead = [Stage::Starting, Stage::Preparing].map(|stage| pod.stage() != stage);
            (ahead, positions.get(&pod.spec.uid).map_or(usize::MAX, |position| position.place), pod.rank)
        });
        let counted = load.starters.iter().filter(|it| !matches!(it.standing, Standing::Stuck | Standing::Expired));
        let (rate, tokens) = self.gate.rate.starts();
        let lent = self.pods.loans().filter(|loan| loan.cores > 0.0);
        Snapshot {
            settings: self.settings.clone(),
            paused: self.gate.mode.is_paused(),
            node_paused: self.gate.mode.node_paused,
            watch_up: self.pods.facts().watch_up,
            runtime_up: self.is_runtime_up(),
            cores: pressure.cores,
            busy_cores: pressure.busy,
            other_cores: pressure.others,
            serving_wait: self.pods.serving_wait(),
            measured: self.pods.measured().map(|pod| pod.spec.uid.clone()).collect(),
            rate,
            ceiling: self.settings.ceiling(pressure.cores),
            tokens,
            in_flight: flight.len(),
            max_in_flight: self.settings.in_flight(pressure.cores),
            weight: counted
                .fold(0.0, |sum, it| sum + it.demand.likely.want * it.demand.likelihood(0.0, self.tuning.fade)),
            capacity: policy::capacity(pressure.cores, pressure.free(), &self.tuning),
            pressure: Signal::VARIANTS.iter().map(|signal| (*signal, pressure.measured(*signal))).collect(),
            limit: self.standstill.foremost(),
            held_calls: self.gate.calls.len(),
            pods: pods.into_iter().map(|pod| self.view(pod, positions.get(&pod.spec.uid).copied(), now)).collect(),
            loans: lent.map(|loan| (loan.clone(), now.saturating_sub(loan.since))).collect(),
            records: self.pods.records() + self.gate.records(now) + self.queue.len(),
        }
    }

    fn view(&self, pod: &PacedPod, position: Option<Position>, now: Time) -> PodView {
        let uid = &pod.spec.uid;
        let (since, demand) = match (pod.pod_stage(), self.pods.started_demand(pod, now)) {
            (PodStage::Starting { since }, Some(demand)) => (since, demand),
            _ => (pod.rank.arrived, self.pods.demand(pod, None)),
        };
        let progresses = pod.pulls > 0 || pod.forwarded > 0 || now < pod.heard.saturating_add(STUCK);
        PodView {
            spec: pod.spec.clone(),
            workload: pod.workload.clone(),
            stage: pod.stage(),
            position,
            awaits_sandbox: pod.waits_at == Some(Kind::Sandbox),
            active: position.is_some()
                || pod.stage() == Stage::Starting
                || (pod.stage() == Stage::Preparing && progresses),
            annotations: Annotations::of(&pod.spec, self.pods.facts().get(uid)),
            exempt: self.pods.is_exempt(&pod.spec),
            age: now.saturating_sub(since),
            weight: demand.likely.want,
            limit: self.gate.calls.of(uid).first().and_then(|call| self.limit_of(*call, now)),
            in_flight: pod.forwarded > 0,
        }
    }
}
