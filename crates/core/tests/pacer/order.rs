//! Who goes first, and who never waits.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

fn blocked() -> Node {
    let mut node = Node::new(slots(1), 4.0);
    node.timeout = Duration::from_secs(86_400);
    node.launch("other/holder");
    node.released.clear();
    node
}

#[test]
fn workloads_and_namespaces_take_turns() {
    let mut node = blocked();
    for uid in ["x/a-1", "x/a-2", "x/a-3", "x/b-1", "x/b-2", "y/c-1", "y/c-2"] {
        node.launch(uid);
    }
    node.let_all_through();
    assert_eq!(node.started(), ["x/a-1", "y/c-1", "x/b-1", "x/a-2", "y/c-2", "x/b-2", "x/a-3"]);
}

#[test]
fn priority_comes_first_even_if_the_watch_tells_of_it_late() {
    let mut node = blocked();
    for uid in ["a", "b", "c"] {
        node.launch(uid);
    }
    node.tell(PodFacts { priority: 10, ..facts("c", &[probed("app", State::Running)]) });
    node.tell(PodFacts { priority: -1, ..facts("a", &[probed("app", State::Running)]) });
    node.let_all_through();
    assert_eq!(node.started(), ["c", "b", "a"]);
}

#[test]
fn a_pod_of_high_priority_gets_its_sandbox_ahead_of_a_mass_restart() {
    let mut node = blocked();
    for number in 0..30 {
        node.launch(&format!("web-{number}"));
    }
    node.sandbox("ordinary");
    node.tell(PodFacts { priority: 10, ..facts("urgent", &[]) });
    node.sandbox("urgent");
    assert_eq!(node.through(Kind::Sandbox), ["urgent"]);
}

#[test]
fn a_stream_of_higher_priority_passes_a_pod_until_that_has_waited_for_max_wait() {
    let mut node = Node::new(Settings { max_wait: Some(Duration::from_secs(150)), ..slots(1) }, 4.0);
    node.timeout = Duration::from_secs(86_400);
    ["holder", "low"].into_iter().for_each(|uid| _ = node.launch(uid));
    for uid in (0..40).map(|number| format!("high-{number}")) {
        node.tell(PodFacts { priority: 10, ..facts(&uid, &[probed("app", State::Running)]) });
        node.create(&uid, "app");
        node.wait(5.0);
        let holder = node.snapshot().pods[0].spec.uid.clone();
        node.show(&holder, State::Ready);
    }
    let place = node.started().iter().position(|uid| *uid == "low").unwrap();
    assert!((75.0..=150.0).contains(&node.times(Kind::Start)[place]) && place >= 15, "{place}");
}

#[test]
fn infrastructure_starts_at_once_behind_a_full_queue() {
    let mut node = Node::new(Settings { rate: Some(0.01), max_in_flight: Some(1), ..slots(1) }, 4.0);
    node.launch("holder");
    node.launch("next");
    node.tell(PodFacts { critical: true, ..facts("critical", &[]) });
    for pod in [pod("kube-system/dns"), pod("critical"), PodSpec { infrastructure: true, ..pod("agent") }] {
        node.call(pod.clone(), Step::Sandbox);
        node.call(pod.clone(), Step::Create(container(&pod.uid, "app")));
    }
    assert_eq!(node.started(), ["holder", "kube-system/dns", "critical", "agent"]);
}

#[test]
fn exempt_namespaces_are_the_configured_ones() {
    let mut node = blocked();
    node.launch("kube-system/dns");
    node.send(Event::Configured(Settings { exempt_namespaces: vec!["mesh".to_owned()], ..slots(1) }));
    node.launch("mesh/gateway");
    node.launch("kube-system/other");
    assert_eq!(node.started(), ["kube-system/dns", "mesh/gateway"]);
}

#[test]
fn an_exempt_pods_load_counts_but_not_for_ever() {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("kube-system/never-ready");
    node.launch("web");
    node.wait(31.0);
    assert_eq!(node.times(Kind::Start), [0.0, 30.0]);
}

#[test]
fn a_debug_container_does_not_wait() {
    let mut node = blocked();
    node.tell(facts("a", &[ContainerFacts { role: Role::Ephemeral, ..probed("debugger", State::Absent) }]));
    node.create("a", "debugger");
    assert_eq!(node.started(), ["a"]);
}

#[test]
fn observing_holds_nothing() {
    let mut node = Node::new(Settings { observe: true, rate: Some(0.01), ..slots(1) }, 4.0);
    for uid in ["a", "b", "c"] {
        node.launch(uid);
    }
    assert_eq!(node.started(), ["a", "b", "c"]);
}

#[test]
fn a_daemon_sets_label_does_not_exempt_a_pod_that_the_watch_knows_better() {
    let mut node = blocked();
    node.tell(facts("impostor", &[]));
    let impostor = PodSpec { infrastructure: true, ..pod("impostor") };
    node.call(impostor, Step::Create(container("impostor", "app")));
    assert!(!node.started().contains(&"impostor"));
}
