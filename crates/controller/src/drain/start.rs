//! What a pod's start asks of a node, as far as the fleet's weights and the pod's probes tell. Times are in seconds, and
//! work is in core-seconds.

use cripace_core::pacer::{Cost, Tuning};
use cripace_fleet::cluster::{ClusterPod, Replica};

use crate::weights::Merger;

/// A new pod uses no CPU for about this long, while it is scheduled, gets its sandbox and has its status written.
const SET_UP: f64 = 2.0;
/// A start with less work than this fits on any node, since it costs no more than its own sandbox does.
const LIGHT: f64 = 1.0;
/// A probe that allows more than this says nothing of how long a start takes.
const GENEROUS: f64 = 60.0;
/// A pod that is not Ready after this many times its expected time is taken to be broken, but never before `LEAST_PATIENCE`.
const PATIENCE: f64 = 2.0;
const LEAST_PATIENCE: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub want: f64,
    pub request: f64,
    pub work: f64,
    /// The work by which its safety is judged.
    pub most_work: f64,
    /// The time in which it is not Ready and uses no CPU.
    idle: f64,
    /// The time that its work may take before its probe is close to killing it.
    pub allowed: Option<f64>,
}

impl Start {
    pub fn of(pod: &ClusterPod, replica: &Replica, weights: &Merger) -> Self {
        let (tuning, costs) = (Tuning::default(), Vec::from_iter(weights.costs_of(&replica.workload)));
        let is_measured = costs.iter().find(|(name, ..)| **name == replica.main).map(|(.., is_measured)| *is_measured);
        let add = |sum: Cost, (_, it, _): &(_, Cost, _)| Cost {
            want: sum.want.max(it.want),
            work: sum.work + it.work,
            idle: sum.idle.max(it.idle),
        };
        let unknown = if is_measured.is_none() { guess(replica, &tuning) } else { Cost::default() };
        let Cost { want, work, idle } = costs.iter().fold(unknown, add);
        Self {
            want: want.max(tuning.quiet),
            request: pod.requests.cores.into(),
            work,
            // A status counts whole seconds, so it cannot tell a JVM that starts in one from a pod with no work.
            most_work: if is_measured == Some(true) { work } else { work.max(tuning.light_work) },
            // On average, the probe that finds it up comes half of its period late.
            idle: idle + SET_UP + f64::from(pod.probes.recovery_seconds) / 2.0,
            allowed: replica.budget.map(|budget| tuning.need * f64::from(budget) - idle),
        }
    }

    pub fn is_light(&self) -> bool {
        self.work < LIGHT
    }

    /// Until it is Ready, if it has so many `free` cores to itself.
    pub fn seconds(&self, free: f64) -> f64 {
        self.work / self.want.min(free) + self.idle
    }

    /// The cores that it uses on average over that time. So quick starts overlap more than slow ones do.
    pub fn load(&self, free: f64) -> f64 {
        self.work / self.seconds(free)
    }

    pub fn patience(&self, free: f64) -> f64 {
        (PATIENCE * self.seconds(free)).max(LEAST_PATIENCE)
    }
}

/// A container with no weight is light if no probe waits for it, or if its probes make no allowance for a start.
fn guess(replica: &Replica, tuning: &Tuning) -> Cost {
    let is_light = replica.seems_light || (replica.budget.is_none() && !replica.shows_its_start);
    let (want, budget) = (f64::from(replica.cores), replica.budget.map_or(tuning.blind_budget, f64::from));
    Cost { want, work: if is_light { 0.0 } else { want * tuning.usual_need * budget.min(GENEROUS) }, idle: 0.0 }
}
