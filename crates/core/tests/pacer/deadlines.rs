//! What happens to a call that cannot be held any longer.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

/// The only slot is taken for good, and two pods wait for it, so that no sandbox is made.
fn full(settings: Settings) -> Node {
    let mut node = Node::new(Settings { slot_timeout: Duration::from_secs(86_400), ..settings }, 4.0);
    node.timeout = Duration::from_secs(86_400);
    for uid in ["holder", "next", "after"] {
        node.launch(uid);
    }
    node.timeout = TIMEOUT;
    node.released.clear();
    node
}

fn start(uid: &str) -> Step {
    Step::Start { container: container(uid, "app"), id: "app".into() }
}

#[test]
fn sandboxes_are_refused_in_good_time_and_not_all_at_once() {
    let mut node = full(slots(1));
    for number in 0..20 {
        node.sandbox(&format!("web-{number}"));
    }
    node.wait(120.0);
    let times: Vec<f64> = node.refused.iter().map(|(at, ..)| at.as_secs_f64()).collect();
    assert_eq!(times.len(), 20);
    assert!(times.iter().all(|at| (60.0..=90.0).contains(at)), "{times:?}");
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] > 0.5), "{times:?}");
    assert!(node.refused[0].3.contains("waited 6") && node.refused[0].3.contains("other pods to finish starting"));
}

#[test]
fn a_start_is_forwarded_and_never_refused() {
    let mut node = full(slots(1));
    node.call(pod("a"), start("a"));
    node.wait(120.0);
    assert_eq!(node.times(Kind::Start), [90.0]);
    assert_eq!(node.released[0].2, Release::Deadline);
    assert_eq!(node.refusals(), []);
}

#[test]
fn the_creates_after_a_refused_one_are_refused_until_the_next_sync() {
    let mut node = full(slots(1));
    node.tell(facts("a", &[]));
    let first = node.create("a", "first");
    while node.refused.is_empty() {
        node.wait(0.2);
    }
    node.send(Event::Configured(slots(10)));
    let second = node.create("a", "second");
    assert_eq!(node.refusals(), [(first, Refusal::Deadline), (second, Refusal::Order)]);
    node.create("a", "first");
    node.create("a", "second");
    assert_eq!(node.started(), ["next", "after", "a", "a"]);
}

#[test]
fn a_refused_pod_keeps_its_rank_and_reserves_nothing() {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("holder");
    node.launch("early");
    node.wait(95.0);
    assert_eq!(node.refused.len(), 1);
    node.launch("late-1");
    node.launch("later-1");
    node.show("holder", State::Ready);
    node.create("early", "app");
    node.let_all_through();
    assert_eq!(node.started(), ["holder", "late-1", "early", "later-1"]);
}

#[test]
fn every_call_of_a_deleted_pod_is_refused_at_once() {
    let mut node = full(slots(1));
    let held = node.sandbox("a");
    node.tell(PodFacts { deleted: true, ..facts("a", &[]) });
    node.send(Event::Removed { uid: "a".into() });
    node.wait(60.0);
    let calls = [held, node.create("a", "app"), node.call(pod("a"), start("a"))];
    assert_eq!(node.refusals(), calls.map(|call| (call, Refusal::Deleted)));
    assert_eq!(node.released, []);
}

#[test]
fn a_cancelled_call_is_never_released() {
    let mut node = full(slots(1));
    let call = node.sandbox("a");
    node.send(Event::Closed { call, succeeded: false });
    node.let_all_through();
    assert_eq!(node.through(Kind::Sandbox), [""; 0]);
}

#[test]
fn calls_stay_held_while_the_runtime_is_away() {
    let mut node = Node::new(slots(5), 4.0);
    node.send(Event::RuntimeUp(false));
    node.sandbox("a");
    node.sandbox("kube-system/dns");
    node.wait(30.0);
    assert_eq!((node.released.len(), node.snapshot().limit), (0, Some(Limit::Runtime)));
    node.send(Event::RuntimeUp(true));
    assert_eq!(node.through(Kind::Sandbox), ["kube-system/dns", "a"]);
}

#[test]
fn max_wait_starts_pods_by_then_and_spreads_them_out() {
    let mut node = full(slots(1));
    node.timeout = Duration::from_secs(600);
    for number in 0..18 {
        node.launch(&format!("web-{number}"));
    }
    node.send(Event::Configured(Settings { max_wait: Some(Duration::from_secs(60)), ..slots(1) }));
    node.wait(61.0);
    let times = node.times(Kind::Start);
    assert_eq!(times.len(), 20);
    assert!(times.iter().all(|at| (30.0..=60.0).contains(at)), "{times:?}");
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] > 0.5), "{times:?}");
}

#[test]
fn a_pod_with_an_active_deadline_keeps_most_of_it() {
    let mut node = full(slots(1));
    node.tell(PodFacts { active_deadline: Some(Duration::from_secs(40)), ..facts("job", &[]) });
    node.sandbox("job");
    node.wait(10.0);
    node.create("job", "app");
    node.wait(0.01);
    assert_eq!(node.started(), ["job"]);
}

#[test]
fn stopping_hands_back_sandboxes_and_creates_and_sees_starts_through() {
    let mut node = full(slots(1));
    node.prompt = false;
    node.sandbox("a");
    let call = node.call(pod("b"), start("b"));
    node.send(Event::Draining);
    assert_eq!(node.refusals().iter().filter(|(_, reason)| *reason == Refusal::Shutdown).count(), 3);
    assert_eq!(node.started(), ["b"]);
    assert_eq!(node.snapshot().in_flight, 1);
    node.finish(call);
    assert_eq!((node.snapshot().in_flight, node.snapshot().held_calls), (0, 0));
}

/// What becomes of a held create of a pod with these `facts`, by its deadline or at `event`.
fn create_is_refused(facts: Option<PodFacts>, event: Event) -> bool {
    let mut node = full(slots(1));
    facts.into_iter().for_each(|facts| node.tell(facts));
    let call = node.create("a", "app");
    node.send(event);
    node.wait(100.0);
    let refused = node.refused.iter().any(|(_, answer, ..)| answer.call == call);
    assert_ne!(refused, node.started().contains(&"a"));
    refused
}

#[test]
fn a_create_is_refused_only_to_a_pod_that_is_known_to_last() {
    for event in [Event::Tick, Event::Draining, Event::Evicting(true)] {
        assert!(create_is_refused(Some(facts("a", &[])), event.clone()), "{event:?}");
        assert!(!create_is_refused(Some(PodFacts { is_task: true, ..facts("a", &[]) }), event.clone()), "{event:?}");
        assert!(!create_is_refused(None, event.clone()), "{event:?}");
    }
}

#[test]
fn no_call_is_held_for_long_while_the_kubelet_may_be_evicting() {
    let mut node = full(slots(1));
    node.sandbox("before");
    node.wait(30.0);
    node.send(Event::Evicting(true));
    node.sandbox("during");
    node.wait(3.0);
    assert_eq!(node.snapshot().held_calls, 0);
    assert!(node.refusals().iter().all(|(_, reason)| *reason == Refusal::Eviction));
    node.send(Event::Evicting(false));
    node.launch("next");
    node.wait(30.0);
    assert_eq!(node.snapshot().held_calls, 1);
}

#[test]
fn an_exempt_pod_is_refused_nothing() {
    for event in [Event::Tick, Event::Draining, Event::Evicting(true), Event::RuntimeUp(false)] {
        let mut node = full(slots(1));
        node.send(event.clone());
        node.tell(PodFacts { deleted: true, ..facts("kube-system/dns", &[]) });
        node.sandbox("kube-system/dns");
        node.wait(100.0);
        assert_eq!(node.through(Kind::Sandbox), ["kube-system/dns"], "{event:?}");
    }
}

/// Twenty sandboxes and twenty creates wait, under the timeout that the kubelet's hook sets.
fn long_queue() -> Node {
    let mut node = full(slots(1));
    for number in 0..20 {
        node.timeout = Duration::from_secs(1800);
        node.sandbox(&format!("web-{number}"));
        node.timeout = Duration::from_secs(900);
        node.launch(&format!("api-{number}"));
    }
    node
}

#[test]
fn under_a_raised_timeout_a_wait_of_ten_minutes_is_no_error() {
    let mut node = long_queue();
    node.wait(600.0);
    assert_eq!((node.refusals(), node.snapshot().held_calls), (vec![], 42));
}

#[test]
fn without_the_watch_a_raised_timeout_holds_no_call_longer_than_the_usual_one() {
    let mut node = long_queue();
    node.wait(300.0);
    node.send(Event::WatchUp(false));
    node.wait(30.0);
    assert_eq!(node.refusals(), [], "a short outage must cost nothing");
    node.wait(150.0);
    assert_eq!(node.snapshot().held_calls, 0);
}

#[test]
fn the_restart_of_a_container_that_is_still_ready_is_handed_back_once_and_keeps_waiting() {
    let mut node = full(slots(1));
    node.tell(facts("a", &[ContainerFacts { id: Some("hung".into()), ..probed("app", State::Ready) }]));
    node.send(Event::ContainerStopped { id: "hung".into() });
    let first = node.create("a", "app");
    node.wait(2.1);
    assert_eq!(node.refusals(), [(first, Refusal::Endpoints)]);
    // The kubelet's next sync can outrun the watch.
    node.create("a", "app");
    node.wait(30.0);
    assert_eq!((node.refusals().len(), node.started()), (1, vec![]));
}

#[test]
fn a_restart_is_not_handed_back_if_the_pod_has_left_its_services_or_only_the_node_has_rebooted() {
    let ready = facts("a", &[ContainerFacts { id: Some("old".into()), ..probed("app", State::Ready) }]);
    for was_stopped in [true, false] {
        let mut node = full(slots(1));
        node.tell(ready.clone());
        if was_stopped {
            node.send(Event::ContainerStopped { id: "old".into() });
            node.show("a", State::Failed);
        }
        node.create("a", "app");
        node.wait(30.0);
        assert_eq!(node.refusals(), [], "{was_stopped}");
    }
}
