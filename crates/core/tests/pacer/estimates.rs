//! Places and estimates, against what then happens on the model node.

use std::collections::{HashMap, HashSet};

use cripace_core::{
    pacer::*,
    sim::{
        self, Scenario,
        random::{Family, Knowledge, Recipe},
    },
};

use crate::node::*;

/// A shorter wait gets no event, and estimates are rounded up to it.
const LEAST: f64 = 5.0;

/// Each estimate that is given in a storm, over the wait that followed. A pod may wait again after its init container,
/// and both waits count. `None` stands for a moment at which a pod was given no estimate.
fn ratios(scenario: &Scenario, pacer: &mut Pacer) -> Vec<Option<f64>> {
    // For each pod, what it was told and how long it has waited since, until it is up.
    let (mut said, mut second, mut ratios) = (HashMap::<Name, Vec<(Option<f64>, f64)>>::new(), 0, Vec::new());
    sim::run_watched(scenario, Some(pacer), "", |sim::Progress { pacer, now, .. }| {
        if std::mem::replace(&mut second, now.as_secs()) == now.as_secs() {
            return;
        }
        let pods = pacer.unwrap().snapshot(now).pods;
        let listed: HashSet<&Name> = pods.iter().map(|pod| &pod.spec.uid).collect();
        let over = said.extract_if(|uid, _| !listed.contains(uid)).flat_map(|(_, said)| said);
        ratios.extend(over.map(|(estimate, waited)| Some(estimate?.max(LEAST) / waited.max(LEAST))));
        for (pod, position) in pods.iter().filter_map(|pod| Some((pod, pod.position?))) {
            let said = said.entry(pod.spec.uid.clone()).or_default();
            said.iter_mut().for_each(|(_, waited)| *waited += 1.0);
            // As events do: after five seconds, and then at gaps that double.
            let is_due = pod.age.as_secs() >= 15 * (1 << said.len().min(9)) - 10;
            said.extend(is_due.then_some((position.estimate.map(|time| time.as_secs_f64()), 0.5)));
        }
    });
    ratios
}

#[test]
fn four_in_five_of_the_estimates_that_are_given_are_within_a_factor_of_two() {
    let storms = std::env::var("STORMS").map_or(12, |count| count.parse().unwrap());
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let [mixed, evacuations] = [Family::Mixed, Family::Evacuation].map(|family| {
        // Each storm comes twice: to a new node, and to one that has learned from it.
        let mut all = Vec::new();
        for scenario in (0..storms).map(|number| Recipe::new(family, seed).storm(number).scenario) {
            let [mut new, mut known] = [(); 2].map(|()| Pacer::new(Settings::default(), scenario.cores as f64));
            all.extend(ratios(&scenario, &mut new));
            known.adopt(new.learned());
            all.extend(ratios(&scenario, &mut known));
        }
        let count = |range: std::ops::Range<f64>| all.iter().flatten().filter(|ratio| range.contains(ratio)).count();
        let (short, good, given) = (count(0.0..0.5), count(0.5..2.0), count(0.0..f64::MAX));
        println!("{family:?}: {given} given in {} events, {good} good, {short} too short", all.len());
        assert!(5 * given > all.len(), "{given} of {}", all.len());
        (good, given)
    });
    assert!(5 * mixed.0 >= 4 * mixed.1 && 5 * evacuations.0 >= 4 * evacuations.1);
}

#[test]
fn weights_from_statuses_give_most_pods_a_good_estimate_in_their_first_storm() {
    let storms = std::env::var("STORMS").map_or(8, |count| count.parse().unwrap());
    let (seed, mut all) = (std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()), Vec::new());
    for number in 0..storms {
        let scenario = Recipe::new(Family::Evacuation, seed).storm(number).scenario;
        let fresh = || Pacer::new(Settings::default(), scenario.cores as f64);
        let mut pacer = fresh();
        Knowledge::Scanned.teach(&mut pacer, &scenario, fresh, (seed, number));
        all.extend(ratios(&scenario, &mut pacer));
    }
    let (given, good) =
        (all.iter().flatten().count(), all.iter().flatten().filter(|it| (0.5..2.0).contains(*it)).count());
    println!("{given} given in {} events, {good} good", all.len());
    assert!(2 * given > all.len() && 5 * good >= 4 * given);
}

#[test]
fn no_estimate_is_given_behind_a_start_of_unknown_length_or_one_that_has_outlasted_its_like() {
    let estimate = |node: &Node| node.snapshot().pods.last().unwrap().position.unwrap().estimate;
    let mut node = Node::new(slots(1), 4.0);
    (0..3).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.wait(10.0);
    assert_eq!(estimate(&node), None);
    node.show("web-0", State::Ready);
    assert_eq!(estimate(&node).map(|time| time.as_secs()), Some(10));
    node.wait(25.0);
    assert_eq!(estimate(&node), None);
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
