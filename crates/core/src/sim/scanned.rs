//! The weights that the controller would read from the statuses of a storm's pods, before that storm.

use std::collections::BTreeMap;

use super::{Container, Scenario, dice::Dice, pods};
use crate::{config::Weight, reading::Reading};

/// The share of the pods whose readiness has flapped, or whose kubelet has restarted, since their start.
const SPOILED: f64 = 0.2;
/// That was up to a day later.
const LATEST_FLAP: f64 = 86_400.0;
/// Their nodes slowed their starts by up to this factor.
const SLOWEST: f64 = 1.2;

/// Each of the storm's pods has had one forerunner, and `seed` decides what became of that.
pub fn scanned_weights(scenario: &Scenario, seed: u64) -> Vec<Weight> {
    let (mut weights, dice) = (BTreeMap::new(), &mut Dice::new(seed, u64::MAX));
    for pod in pods(scenario).iter().filter(|pod| !pod.model.task) {
        let times: Vec<f64> = pod.units.iter().map(|unit| seen_after(unit.model, dice)).collect();
        let mains = pod.units.iter().zip(&times).filter(|(unit, _)| unit.model.is_main());
        let flap = if dice.odds(SPOILED) { dice.scale(1.0, LATEST_FLAP) } else { 0.0 };
        let ready = mains.map(|(_, time)| *time).fold(0.0, f64::max) + flap;
        for (unit, own) in pod.units.iter().zip(times) {
            let seconds = (if unit.model.is_main() { ready } else { own } + dice.between(0.0, 1.0)).floor();
            let reading = Reading::new(unit.model, seconds);
            let Some(weight) = reading.and_then(|it| it.weight(&pod.spec.workload, &unit.spec.name, unit.model)) else {
                continue;
            };
            let least = weights.entry((weight.workload.clone(), weight.container.clone())).or_insert(weight.clone());
            least.cpu_seconds = least.cpu_seconds.min(weight.cpu_seconds);
        }
    }
    weights.into_values().collect()
}

/// The seconds from a container's start until its probes have found it up.
fn seen_after(container: &Container, dice: &mut Dice) -> f64 {
    let Container { cpu_seconds: (least, most), cores, cpu_limit, sleep, .. } = *container;
    let working = dice.between(least, most) / cores.min(cpu_limit.unwrap_or(cores)) * dice.between(1.0, SLOWEST);
    let (done, mut seen) = (sleep.as_secs_f64() + working, dice.between(0.0, 1.0));
    for probe in container.awaited_probes() {
        let (due, period) = (probe.initial_delay.as_secs_f64().max(if probe.tcp { 0.0 } else { done }), probe.period);
        seen += ((due - seen).max(0.0) / period.as_secs_f64()).ceil() * period.as_secs_f64();
    }
    if container.init { done } else { seen }
}
