//! Rules by namespace.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

fn ruled(rule: Rule, settings: Settings) -> Node {
    Node::new(Settings { rules: vec![Rule { names: vec!["ci-*".to_owned()], ..rule }], ..settings }, 64.0)
}

#[test]
fn a_rules_slots_are_shared_by_its_namespaces_and_keep_no_other_pod_waiting() {
    let mut node = ruled(Rule { max_starting: Some(2), ..Rule::default() }, slots(100));
    (0..100).for_each(|number| _ = node.launch(&format!("ci-{number}/build")));
    (0..3).for_each(|number| _ = node.launch(&format!("shop/cart-{number}")));
    assert_eq!(node.started(), ["ci-0/build", "ci-1/build", "shop/cart-0", "shop/cart-1", "shop/cart-2"]);
    let state = node.snapshot();
    assert_eq!((state.limit, state.pods.last().unwrap().limit), (Some(Limit::Namespace), Some(Limit::Namespace)));
    node.show("ci-0/build", State::Ready);
    assert_eq!(node.started().len(), 6);
}

#[test]
fn a_rules_rate_holds_tasks_too_and_each_pod_pays_once() {
    let mut node = ruled(Rule { rate: Some(0.1), ..Rule::default() }, Settings::default());
    let job = |number| PodSpec { job: true, ..pod(&format!("ci-a/build-{number}")) };
    (0..5).for_each(|number| _ = node.call(job(number), Step::Sandbox));
    node.call(job(0), Step::Create(container("ci-a/build-0", "app")));
    assert_eq!(node.started(), ["ci-a/build-0"]);
    node.wait(45.0);
    let times: Vec<f64> = node.times(Kind::Sandbox).iter().map(|time| time.round()).collect();
    assert_eq!(times, [0.0, 10.0, 20.0, 30.0, 40.0]);
}

#[test]
fn a_rules_longest_wait_takes_the_place_of_the_nodes() {
    let after_a_minute = |own: Option<u64>, general: Option<u64>| {
        let [own, max_wait] = [own, general].map(|wait| wait.map(Duration::from_secs));
        let mut node = ruled(Rule { max_wait: Some(own), ..Rule::default() }, Settings { max_wait, ..slots(1) });
        ["first", "ci-a/build", "shop/cart"].into_iter().for_each(|uid| _ = node.launch(uid));
        node.wait(60.0);
        node.started().join(" ")
    };
    assert_eq!(after_a_minute(Some(30), None), "first ci-a/build");
    assert_eq!(after_a_minute(None, Some(30)), "first shop/cart");
}

#[test]
fn the_first_rule_that_matches_applies_and_a_change_reaches_pods_that_wait() {
    let rule = |name: &str, exempt| Rule { names: vec![name.to_owned()], exempt, ..Rule::default() };
    let mut node = Node::new(slots(1), 4.0);
    ["first", "ci-slow/a", "ci-fast/b", "kube-system/dns"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.send(Event::Configured(Settings { rules: vec![rule("ci-slow", false), rule("ci-*", true)], ..slots(1) }));
    assert_eq!(node.started(), ["first", "kube-system/dns", "ci-fast/b"]);
}
