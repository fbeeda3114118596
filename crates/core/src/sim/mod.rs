//! A model node that drives the real pacer in virtual time. `docs/simulator.md` says what it leaves out.

mod dice;
mod kubelet;
mod machine;
mod node;
mod pod;
mod process;
pub mod random;
mod replay;
mod scanned;
mod scenario;

use std::time::Duration;

use self::{
    node::Node,
    pod::{SimulatedPod, Unit},
};
pub use self::{
    pod::{PodResult, container_name},
    replay::{measure, replay},
    scanned::scanned_weights,
    scenario::{Container, Probe, Scenario, Workload},
};
use crate::{
    config::Weight,
    pacer::{Name, Pacer, Time},
    storm::Storm,
};

/// One storm under one policy.
pub struct Run {
    pub storm: Storm,
    /// In the order of the storm's pods.
    pub results: Vec<PodResult>,
    /// How long one more thread would have waited for a CPU for each second that it ran, summed over the storm's seconds.
    pub crowding: f64,
}

/// A run after one of its steps.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub pacer: Option<&'a Pacer>,
    /// By the pacer's clock.
    pub now: Time,
    pub ready: usize,
    pub pods: usize,
}

impl Run {
    pub fn kills(&self) -> usize {
        self.results.iter().map(|result| result.kills).sum()
    }
}

fn pods(scenario: &Scenario) -> Vec<SimulatedPod<'_>> {
    let pods = scenario.workloads.iter().enumerate().flat_map(|(place, model)| {
        (0..model.copies).flat_map(move |copy| (0..model.replicas).map(move |replica| (model, place, copy, replica)))
    });
    pods.enumerate()
        .map(|(number, (model, place, copy, replica))| SimulatedPod::new(model, place, copy, replica, number))
        .collect()
}

/// The storm's CPU work divided by the cores that other work leaves free in the end, or one solo start if that is longer.
pub fn floor(scenario: &Scenario) -> Duration {
    let cores = scenario.shared_cores();
    let taken: f64 = scenario.loads.iter().map(|load| load.eases_to.unwrap_or(load.cores)).sum();
    let costs = pods(scenario).into_iter().map(|pod| (pod.result.work, pod.solo(cores)));
    let (work, solo) = costs.fold((0.0, 0.0_f64), |(sum, most), (work, solo)| (sum + work, most.max(solo)));
    Duration::try_from_secs_f64((work / (cores - taken).max(0.0)).max(solo)).unwrap_or(Duration::MAX)
}

/// What each container of the storm costs on average, as a configuration would give it.
pub fn true_weights(scenario: &Scenario) -> Vec<Weight> {
    let mut pods = pods(scenario);
    pods.dedup_by(|a, b| a.spec.workload == b.spec.workload);
    let units = pods.iter().flat_map(|pod| pod.units.iter().map(move |unit| (pod, unit)));
    let weight = |(pod, Unit { model, spec, .. }): (&SimulatedPod<'_>, &Unit<'_>)| Weight {
        workload: pod.spec.workload.clone(),
        container: spec.name.clone(),
        image: Name::default(),
        cores: model.cores.min(model.cpu_limit.unwrap_or(model.cores)),
        cpu_seconds: model.cpu_seconds.0.midpoint(model.cpu_seconds.1),
        idle_seconds: model.sleep.as_secs_f64(),
    };
    units.map(weight).collect()
}

/// Runs the storm through `pacer`, which must be new, or unpaced without one.
pub fn run<'a>(scenario: &'a Scenario, pacer: Option<&'a mut Pacer>, title: &str) -> Run {
    run_watched(scenario, pacer, title, |_| ())
}

/// The same, with a look after every step.
pub fn run_watched<'a>(
    scenario: &'a Scenario,
    pacer: Option<&'a mut Pacer>,
    title: &str,
    look: impl FnMut(Progress<'_>),
) -> Run {
    Node::new(scenario, pods(scenario), pacer).run(title, look)
}
