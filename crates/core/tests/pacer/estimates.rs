//! Places and estimates, against what then happens on the model node.

use std::collections::{HashMap, HashSet};

use cripace_core::{
    pacer::*,
    sim::{
        self,
        random::{Family, Recipe},
    },
};

use crate::node::*;

/// A shorter wait gets no event, and estimates are rounded up to it.
const LEAST: f64 = 5.0;

/// The estimates that were within a factor of two, and all, over generated storms that the node has had before.
/// Only workloads that it learned then are judged. A pod may wait again after its init container, and both waits count.
fn judge(seed: u64, storms: u64, settings: &Settings) -> (usize, usize) {
    let mut ratios = Vec::new();
    for scenario in (0..storms).map(|number| Recipe::new(Family::Mixed, seed).storm(number).scenario) {
        let pacer = || Pacer::new(settings.clone(), scenario.cores as f64);
        let (mut earlier, mut known) = (pacer(), pacer());
        sim::run(&scenario, Some(&mut earlier), "");
        known.adopt(earlier.learned());
        let clean: HashSet<Name> = earlier.learned().into_iter().filter(|it| it.clean).map(|it| it.workload).collect();
        // For each pod, what it was told and how long it has waited since, until it is up.
        let (mut said, mut second) = (HashMap::<Name, Vec<(f64, f64)>>::new(), 0);
        sim::run_watched(&scenario, Some(&mut known), "", |pacer, now| {
            if std::mem::replace(&mut second, now.as_secs()) == now.as_secs() {
                return;
            }
            let pods = pacer.snapshot(now).pods;
            let listed: HashSet<&Name> = pods.iter().map(|pod| &pod.spec.uid).collect();
            let over = said.extract_if(|uid, _| !listed.contains(uid)).flat_map(|(_, said)| said);
            ratios.extend(over.map(|(estimate, waited)| estimate.max(LEAST) / waited.max(LEAST)));
            for pod in pods.iter().filter(|pod| clean.contains(&pod.workload)) {
                let Some(estimate) = pod.position.and_then(|position| position.estimate) else { continue };
                let said = said.entry(pod.spec.uid.clone()).or_default();
                said.iter_mut().for_each(|(_, waited)| *waited += 1.0);
                // As events do: after five seconds, and then at gaps that double.
                let is_due = pod.age.as_secs() >= 15 * (1 << said.len().min(9)) - 10;
                said.extend(is_due.then_some((estimate.as_secs_f64(), 0.5)));
            }
        });
    }
    let count = |range: std::ops::Range<f64>| ratios.iter().filter(|ratio| range.contains(ratio)).count();
    println!("{} too short, {} good, {} too long", count(0.0..0.5), count(0.5..2.0), count(2.0..f64::MAX));
    (count(0.5..2.0), ratios.len())
}

#[test]
fn four_estimates_in_five_are_within_a_factor_of_two_once_workloads_are_known() {
    let storms = std::env::var("STORMS").map_or(12, |count| count.parse().unwrap());
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (good, all) = judge(seed, storms, &Settings::default());
    assert!(all > 100 && good * 5 >= all * 4, "{good} of {all}");
}

#[test]
fn a_pod_that_was_handed_back_keeps_its_place_and_its_priority() {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("batch-0");
    node.wait(60.0);
    node.show("batch-0", State::Ready);
    (1..6).for_each(|number| _ = node.launch(&format!("batch-{number}")));
    node.tell(PodFacts { priority: 1, ..facts("vital", &[probed("app", State::Running)]) });
    let call = node.create("vital", "app");
    node.send(Event::Closed { call, succeeded: false });
    let order: Vec<_> =
        node.snapshot().pods.iter().filter_map(|it| Some((it.position?.place, it.spec.uid.to_string()))).collect();
    assert_eq!(order[..2], [(1, "vital".to_owned()), (2, "batch-2".to_owned())]);
}

#[test]
fn one_that_will_be_passed_before_the_kubelet_asks_again_is_placed_behind_those_that_pass_it() {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("web-0");
    node.wait(5.0);
    node.show("web-0", State::Ready);
    let calls: Vec<_> = (1..9).map(|number| node.launch(&format!("web-{number}"))).collect();
    node.send(Event::Closed { call: calls[1], succeeded: false });
    let state = node.snapshot();
    assert_eq!(state.pods.iter().find(|pod| &*pod.spec.uid == "web-2").unwrap().position.unwrap().place, 3);
}
