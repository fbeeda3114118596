//! The runtime goes away and comes back.

use tonic::Code;

use crate::support::{client::*, node::*, pod::Pod, within};

const AWAY: &str = "cannot reach the container runtime";

#[tokio::test]
async fn held_calls_outlast_the_runtime_and_others_get_unavailable() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let occupant = kubelet.occupy_slot().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;

    node.runtime.crash().await;
    node.holds(1, "runtime").await;
    kubelet.call(UNKNOWN, frame(b"")).gets_unavailable(AWAY).await;
    let exempt = kubelet.call(SANDBOX, Pod::named("kube-system", "dns").sandbox());
    node.holds(2, "runtime").await;

    node.runtime.start();
    kubelet.round_trip().await;
    exempt.succeeds().await;
    kubelet.stop(&occupant).await;
    held.succeeds().await;
}

#[tokio::test]
async fn calls_that_are_cut_inside_the_runtime_get_unavailable() {
    let (mut node, kubelet) = Node::start("").await;
    let mut taken = node.runtime.take_over(UNKNOWN);
    let unanswered = kubelet.call(UNKNOWN, frame(b""));
    let _first = taken.next().await;
    let streaming = kubelet.call(UNKNOWN, frame(b""));
    let mut second = taken.next().await;
    let mut stream = second.begin();
    stream.send_data(frame(b"event"), false).unwrap();
    let mut body = within("headers", streaming.response).await.unwrap().into_body();
    assert_eq!(within("an event", body.data()).await.unwrap().unwrap(), frame(b"event"));

    node.runtime.crash().await;
    unanswered.gets_unavailable(AWAY).await;
    let trailers = within("trailers", body.trailers()).await.unwrap().unwrap();
    assert_eq!(tonic::Status::from_header_map(&trailers).unwrap().code(), Code::Unavailable);
}

#[tokio::test]
async fn pods_wait_for_a_runtime_that_is_not_there_and_then_not_initialized() {
    let mut node = Node::new("");
    let kubelet = node.spawn(node.command()).await;
    kubelet.call(UNKNOWN, frame(b"")).gets_unavailable(&node.upstream).await;
    let held = kubelet.call(SANDBOX, Pod::new("cart").sandbox());
    assert_eq!(node.holds(1, "runtime").await["runtime"], "down");
    assert_eq!((node.get("/healthz").await.0, node.get("/readyz").await.0), (200, 503));

    node.runtime.set_recovering(true);
    node.runtime.start();
    let probes = async || node.runtime.seen("/runtime.v1.RuntimeService/Version").get(1).map(drop);
    crate::support::until("a second probe", probes).await;
    node.holds(1, "runtime").await;
    assert!(node.runtime.seen(SANDBOX).is_empty());

    node.runtime.set_recovering(false);
    held.succeeds().await;
    assert_eq!(node.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn a_start_whose_owner_only_the_runtime_knows_waits_for_the_runtime() {
    let (mut node, pod) = (Node::new(""), Pod::new("cart"));
    let kubelet = node.spawn(node.command()).await;
    let start = kubelet.call(START, pod.start("app"));
    kubelet.call(UNKNOWN, frame(b"")).gets_unavailable(AWAY).await;
    node.runtime.set_existing(&pod);
    node.runtime.start();
    start.succeeds().await;
}
