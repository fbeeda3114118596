//! Held calls cost other calls nothing, and are forwarded only while their caller waits.

use crate::support::{client::*, node::*, pod::Pod};

#[tokio::test]
async fn a_thousand_held_calls_delay_no_other_and_can_be_cancelled_at_once() {
    let (node, kubelet) = Node::start(ONE_TOKEN).await;
    kubelet.call(SANDBOX, Pod::new("first").sandbox()).succeeds().await;
    let request = |number| with_field(&Pod::new(&format!("pod{number}")).sandbox(), 999, &[7; 4096]);
    let calls: Vec<Call> = (0..1000).map(|number| kubelet.call(SANDBOX, request(number))).collect();
    node.holds(1000, "tokens").await;
    kubelet.round_trip().await;
    drop(calls);
    node.shows("held_calls", 0).await;
    kubelet.round_trip().await;
    assert_eq!(node.runtime.seen(SANDBOX).len(), 1);
}

#[tokio::test]
async fn a_held_call_whose_caller_has_gone_never_reaches_the_runtime() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let (occupant, other, last) = (kubelet.occupy_slot().await, node.connect().await, Pod::new("last"));
    let cancelled = kubelet.call(CREATE, Pod::new("cancelled").create("app"));
    let _cut = other.call(CREATE, Pod::new("cut").create("app"));
    node.holds(2, "slots").await;
    drop((cancelled, other));
    node.shows("held_calls", 0).await;
    kubelet.stop(&occupant).await;
    kubelet.launch(&last).await;
    assert_eq!(node.runtime.bodies(CREATE), [occupant.create("app"), last.create("app")]);
}

#[tokio::test]
async fn a_request_for_which_held_ones_leave_no_memory_is_forwarded() {
    let (node, kubelet) = Node::start(ONE_TOKEN).await;
    kubelet.call(SANDBOX, Pod::new("first").sandbox()).succeeds().await;
    let request = |name: &str| with_field(&Pod::new(name).sandbox(), 999, &vec![7; 15 << 20]);
    let calls: Vec<Call> = (0..8).map(|number| kubelet.call(SANDBOX, request(&format!("pod{number}")))).collect();
    node.holds(8, "tokens").await;
    kubelet.call(SANDBOX, request("ninth")).succeeds().await;
    assert_eq!(node.metric(r#"unpaced_calls_total{reason="memory"}"#).await, 1.0);
    drop(calls);
    node.shows("held_calls", 0).await;
    let _held = kubelet.call(SANDBOX, request("tenth"));
    node.holds(1, "tokens").await;
}
