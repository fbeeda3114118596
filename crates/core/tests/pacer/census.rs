//! The pacer's records against what the runtime is running.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

/// A pacer that has just started, on a node that has been up for an hour.
fn restarted(settings: Settings, watch: bool) -> Node {
    let mut node = Node::new(settings, 2.0);
    node.wait(3600.0);
    node.send(Event::WatchUp(watch));
    node
}

#[test]
fn pods_that_are_found_busy_hold_the_next_back_until_they_are_quiet() {
    for settings in [slots(2), Settings::default()] {
        let mut node = restarted(settings, false);
        node.count(&[("jvm-1", 3.0), ("jvm-2", 8.0)]);
        ["jvm-1", "jvm-2"].into_iter().for_each(|uid| node.burn(uid, 1.0));
        node.create("jvm-3", "app");
        node.wait(10.0);
        assert!(node.started().is_empty());
        node.burn("jvm-1", 0.0);
        node.burn("jvm-2", 0.0);
        node.wait(2.0);
        assert_eq!(node.started(), ["jvm-3"]);
    }
}

#[test]
fn young_pods_that_are_up_cost_under_two_seconds_and_teach_nothing() {
    let mut node = restarted(slots(1), false);
    let cost = Cost { want: 2.0, work: 30.0, idle: 0.0 };
    let weight = ContainerWeight {
        workload: "default/jvm".into(),
        container: "app".into(),
        image: "v1".into(),
        cost,
        clean: true,
        works_after_ready: false,
    };
    node.pacer.adopt([weight.clone()]);
    node.count(&[("jvm-1", 40.0), ("jvm-2", 20.0), ("new-1", 10.0)]);
    node.create("jvm-3", "app");
    node.wait(1.9);
    assert_eq!(node.started(), ["jvm-3"]);
    assert_eq!((node.pacer.weights(), node.settled.len()), (vec![weight], 0));
}

#[test]
fn an_old_pod_is_starting_only_if_the_watch_says_so_and_only_until_its_slot_expires() {
    let mut node = restarted(slots(1), false);
    node.timeout = Duration::from_secs(3600);
    node.count(&[("slow", 200.0), ("serving", 200.0), ("hopeless", 400.0)]);
    assert!(node.snapshot().pods.is_empty());
    for (uid, state) in [("slow", State::Running), ("serving", State::Ready), ("hopeless", State::Running)] {
        node.show(uid, state);
    }
    node.wait(10.0);
    node.send(Event::WatchUp(true));
    node.launch("next");
    node.wait(85.0);
    assert!(node.started().is_empty());
    node.wait(10.0);
    assert_eq!(node.started(), ["next"]);
}

#[test]
fn only_the_first_census_gives_slots() {
    let mut node = restarted(slots(1), true);
    node.count(&[]);
    node.count(&[("settled", 5.0)]);
    assert!(node.snapshot().pods.is_empty());
}

#[test]
fn a_slot_is_freed_when_the_sandbox_or_the_container_has_gone_unseen() {
    let emptied = RuntimePod { pod: pod("lost").into(), sandbox: "lost".into(), containers: Vec::new() };
    for found in [vec![], vec![emptied]] {
        let mut node = restarted(slots(1), true);
        node.launch("lost");
        node.launch("next");
        node.wait(1.0);
        node.count(&[("lost", 1.0)]);
        assert_eq!(node.started(), ["lost"]);
        node.send(Event::Counting);
        node.send(Event::Counted(found));
        assert_eq!(node.started(), ["lost", "next"]);
    }
}

#[test]
fn a_pod_that_started_during_the_count_keeps_its_slot() {
    let mut node = restarted(slots(1), true);
    node.send(Event::Counting);
    node.launch("new");
    node.launch("next");
    node.wait(5.0);
    node.send(Event::Counted(Vec::new()));
    assert_eq!(node.started(), ["new"]);
}

#[test]
fn a_refused_pod_keeps_its_rank_although_it_has_no_sandbox() {
    let mut node = restarted(Settings { rate: Some(0.001), ..slots(1) }, true);
    node.timeout = Duration::from_secs(4);
    node.sandbox("first");
    node.sandbox("refused");
    node.wait(5.0);
    node.count(&[]);
    let pods = node.snapshot().pods;
    assert_eq!(pods.iter().map(|pod| (&*pod.spec.uid, pod.stage)).collect::<Vec<_>>(), [("refused", Stage::Queued)]);
}

#[test]
fn a_busy_pod_whose_cgroup_vanishes_gives_its_slot_up() {
    let mut node = restarted(slots(1), false);
    node.create("vanishing", "app");
    node.burn("vanishing", 1.0);
    node.create("next", "app");
    node.wait(3.0);
    assert_eq!(node.started(), ["vanishing"]);
    node.measurable = false;
    node.wait(2.0);
    assert_eq!(node.started(), ["vanishing", "next"]);
}
