//! Weights that are wrong, as they are after a new image, a crash or a typing error.

use crate::{
    pacer::{ContainerWeight, Cost, Pacer},
    sim::{self, Scenario, dice::Dice},
};

/// A weight is too high or too low by up to this factor.
const ERROR: f64 = 10.0;

/// Has `pacer` believe a wrong weight of each workload, which it has learned, been given or had from the fleet. In half
/// of the storms all weights err alike, and in half of them the cores are wrong as well as the work.
pub(super) fn mislead(pacer: &mut Pacer, scenario: &Scenario, dice: &mut Dice) {
    let common = dice.odds(0.5).then(|| dice.scale(1.0 / ERROR, ERROR));
    let are_cores_wrong = dice.odds(0.5);
    let spoil = |weight: ContainerWeight| {
        let factor = common.unwrap_or_else(|| dice.scale(1.0 / ERROR, ERROR));
        let Cost { want, work, idle } = weight.cost;
        let (want, idle) = if are_cores_wrong { (want * factor, idle) } else { (want, idle * factor) };
        ContainerWeight { cost: Cost { want, work: work * factor, idle }, ..weight }
    };
    let weights = sim::true_weights(scenario).into_iter().map(ContainerWeight::from).map(spoil).collect();
    dice.pick([Pacer::give, Pacer::share, |pacer: &mut Pacer, weights: Vec<_>| pacer.adopt(weights)])(pacer, weights);
}
