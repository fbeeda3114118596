//! The three limits, and who is exempt from them.

use std::time::{Duration, Instant};

use crate::support::{client::*, node::*, pod::Pod};

#[tokio::test]
async fn max_starting_admits_the_next_pod_only_when_a_sandbox_is_stopped() {
    let (node, kubelet) = Node::start("[pacing]\nmax_starting = 2").await;
    let (occupant, second) = (kubelet.occupy_slot().await, Pod::new("second"));
    kubelet.call(CREATE, second.create("app")).succeeds().await;
    let third = kubelet.call(CREATE, Pod::new("third").create("app"));
    let _fourth = kubelet.call(CREATE, Pod::new("fourth").create("app"));
    node.holds(2, "slots").await;
    // A pod's further containers share its slot.
    kubelet.call(CREATE, second.create("sidecar")).succeeds().await;
    kubelet.stop(&occupant).await;
    third.succeeds().await;
    assert_eq!(stages(&node.status().await), ["second starting", "third starting", "fourth waiting"]);
}

#[tokio::test]
async fn starts_come_no_faster_than_the_rate() {
    let (node, kubelet) = Node::start("[pacing]\nmax_starting = 100\nrate = '4/s'\nburst = 1").await;
    let began = Instant::now();
    for number in 0..5 {
        kubelet.launch(&Pod::new(&format!("pod{number}"))).await;
    }
    // A lower bound, which a slow machine cannot break.
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(node.runtime.seen(START).len(), 5);
}

#[tokio::test]
async fn max_in_flight_caps_the_calls_inside_the_runtime() {
    let (node, kubelet) = Node::start("[pacing]\nmax_starting = 100\nmax_in_flight = 2").await;
    let mut taken = node.runtime.take_over(SANDBOX);
    let _calls = ["a", "b", "c"].map(|name| kubelet.call(SANDBOX, Pod::new(name).sandbox()));
    let (first, _second) = (taken.next().await, taken.next().await);
    assert_eq!(node.holds(1, "in_flight").await["in_flight"], 2);
    first.answer(frame(b""));
    let _third = taken.next().await;
    assert_eq!(node.shows("held_calls", 0).await["in_flight"], 2);
}

#[tokio::test]
async fn infrastructure_is_known_from_the_request_alone_and_never_waits() {
    let (node, kubelet) = Node::start(&format!("{ONE_TOKEN}\nexempt_namespaces = ['monitoring']")).await;
    kubelet.call(SANDBOX, Pod::new("first").sandbox()).succeeds().await;
    let _unlisted = kubelet.call(SANDBOX, Pod::named("kube-system", "unlisted").sandbox());
    node.holds(1, "tokens").await;
    let (mut daemon, mut fixed) = (Pod::new("daemon"), Pod::new("static"));
    daemon.0.labels.insert("pod-template-generation".to_owned(), "1".to_owned());
    fixed.0.annotations.insert("kubernetes.io/config.source".to_owned(), "file".to_owned());
    for pod in [daemon, fixed, Pod::named("monitoring", "agent")] {
        kubelet.call(SANDBOX, pod.sandbox()).succeeds().await;
        kubelet.launch(&pod).await;
    }
    assert_eq!(node.metric(r#"releases_total{call="StartContainer",reason="exempt"}"#).await, 3.0);
    node.holds(1, "tokens").await;
}

#[tokio::test]
async fn a_pod_that_pulls_gives_up_its_slot() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let (occupant, _pulls) = (kubelet.occupy_slot().await, node.runtime.take_over(PULL));
    let next = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    let _pull = kubelet.call(PULL, occupant.pull());
    next.succeeds().await;
    assert_eq!(stages(&node.status().await), ["cart starting", "occupant preparing"]);
}

#[tokio::test]
async fn observe_mode_follows_pods_and_holds_nothing() {
    let (node, kubelet) = Node::start(&format!("mode = 'observe'\n{ONE_TOKEN}")).await;
    for name in ["a", "b", "c"] {
        kubelet.call(SANDBOX, Pod::new(name).sandbox()).succeeds().await;
        kubelet.launch(&Pod::new(name)).await;
    }
    assert_eq!(stages(&node.shows("mode", "observe").await), ["a starting", "b starting", "c starting"]);
    assert_eq!(node.metric(r#"releases_total{call="StartContainer",reason="observed"}"#).await, 3.0);
}
