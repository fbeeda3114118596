//! Weights from the fleet: what they gain when they are right, and how little they can harm when they are not.

use cripace_core::{
    pacer::{ContainerWeight, Cost, Pacer, Settings},
    sim::{
        self,
        random::{Family, Recipe},
    },
};

/// The kills and the sum of the last pods' times, over some generated evacuations. `change` makes each fleet's weight
/// from its number and the true cost, and `keep` says how the node gets them.
fn evacuate(change: impl Fn(usize, Cost) -> Cost, keep: fn(&mut Pacer, Vec<ContainerWeight>)) -> (usize, f32) {
    let recipe = Recipe { cores: Some(8), ..Recipe::new(Family::Evacuation, 3) };
    (0..8).fold((0, 0.0), |(kills, seconds), number| {
        let scenario = recipe.storm(number).scenario;
        let truth = sim::true_weights(&scenario).into_iter().map(ContainerWeight::from);
        let mut pacer = Pacer::new(Settings::default(), 8.0);
        keep(
            &mut pacer,
            truth.enumerate().map(|(place, it)| ContainerWeight { cost: change(place, it.cost), ..it }).collect(),
        );
        let run = sim::run(&scenario, Some(&mut pacer), "");
        (kills + run.kills(), seconds + run.storm.seconds)
    })
}

#[test]
fn true_weights_from_the_fleet_serve_as_well_as_the_nodes_own() {
    let (own, shared) = (evacuate(|_, cost| cost, Pacer::give), evacuate(|_, cost| cost, Pacer::share));
    assert!(shared.0 <= own.0 && shared.1 <= 1.05 * own.1, "{shared:?} against {own:?}");
}

#[test]
fn the_nodes_own_weights_win_and_the_fleets_are_never_stored_as_its_own() {
    let both = |pacer: &mut Pacer, truth: Vec<ContainerWeight>| {
        pacer.share(truth.iter().map(|it| ContainerWeight { cost: Cost::default(), ..it.clone() }).collect());
        assert!(pacer.weights().is_empty());
        pacer.adopt(truth);
    };
    assert_eq!(evacuate(|_, cost| cost, both), evacuate(|_, cost| cost, |pacer, truth| pacer.adopt(truth)));
}

#[test]
fn no_weight_from_the_fleet_stalls_a_node_or_turns_its_pacing_off() {
    let unknown = evacuate(|_, cost| cost, |_, _| ());
    let observe = |pacer: &mut Pacer, _| *pacer = Pacer::new(Settings { observe: true, ..Settings::default() }, 8.0);
    let unpaced = evacuate(|_, cost| cost, observe);
    for corner in 0..24 {
        let lie = |place: usize, truth: Cost| Cost {
            want: [0.0, 1e6][corner % 2],
            work: truth.work * [0.0, 0.6, 2.0, 1e6][corner / 2 % 4],
            idle: [0.0, 1e6, 3.0 * place as f64][corner / 8],
        };
        let (kills, seconds) = evacuate(lie, Pacer::share);
        assert!(4 * kills <= unpaced.0 && seconds <= 2.0 * unknown.1, "{corner}: {kills} kills, {seconds} s");
    }
}

#[test]
fn the_last_images_weight_gets_no_pod_of_a_new_image_killed() {
    let text = "cores = 2\n[[workload]]\nname = 'web'\nreplicas = 10\n[[workload.container]]\ncpu_seconds = 4\ncores = 2\n\
                readiness = { period = '1s' }\nliveness = { initial_delay = '4s', period = '2s' }";
    let scenario: sim::Scenario = toml::from_str(text).unwrap();
    for (work, ran_here) in [2.2, 1.5, 0.6].into_iter().flat_map(|work| [(work, false), (work, true)]) {
        let weight = ContainerWeight::from(sim::true_weights(&scenario).remove(0));
        let old = ContainerWeight { image: "old".into(), cost: Cost { want: 1.0, work, idle: 0.0 }, ..weight };
        let mut pacer = Pacer::new(Settings::default(), 2.0);
        pacer.adopt(ran_here.then(|| old.clone()));
        pacer.share(vec![old]);
        assert_eq!(sim::run(&scenario, Some(&mut pacer), "").kills(), 0, "{work} core-seconds, {ran_here}");
    }
}
