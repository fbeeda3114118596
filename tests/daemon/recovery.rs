//! The daemon finds the pods that were starting before it, and lets go of those that the runtime has lost.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::{
    support::{api_server::ApiServer, client::*, node::*, pod::Pod},
    watch::ready,
};

#[tokio::test]
async fn a_pod_that_was_starting_keeps_its_slot_over_a_crash() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let first = Pod::new("first");
    kubelet.launch(&first).await;
    node.runtime.set_running(&Pod::new("old"), Duration::from_secs(3600));
    node.signal(Signal::SIGKILL);
    node.exit().await;

    let kubelet = node.spawn(node.command()).await;
    let next = kubelet.call(CREATE, Pod::new("next").create("app"));
    assert_eq!(stages(&node.holds(1, "slots").await), ["first starting", "next waiting"]);
    kubelet.stop(&first).await;
    next.succeeds().await;
}

#[tokio::test]
async fn a_slow_starter_is_found_through_the_api_server() {
    let (mut node, server) = (Node::new(ONE_SLOT), ApiServer::start().await);
    server.write_kubeconfig(&node.path("kubeconfig"));
    for name in ["slow", "serving"] {
        node.runtime.set_running(&Pod::new(name), Duration::from_secs(120));
        let mut object = ready(name, &Pod::new(name).container_id("app"));
        object["status"]["containerStatuses"][0]["ready"] = (name == "serving").into();
        server.emit("ADDED", object);
    }
    let kubelet = node.boot().await;
    node.status_when("the slow pod to be found", |status| stages(status) == ["slow starting"]).await;
    let next = kubelet.call(CREATE, Pod::new("next").create("app"));
    node.holds(1, "slots").await;
    server.emit("MODIFIED", ready("slow", &Pod::new("slow").container_id("app")));
    next.succeeds().await;
}

#[tokio::test]
async fn a_pod_that_the_runtime_comes_back_without_gives_up_its_slot() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let occupant = kubelet.occupy_slot().await;
    let next = kubelet.call(CREATE, Pod::new("next").create("app"));
    node.holds(1, "slots").await;
    node.runtime.crash().await;
    node.runtime.lose(&occupant);
    node.runtime.start();
    next.succeeds().await;
    assert_eq!(node.metric(r#"settled_pods_total{outcome="ended"}"#).await, 1.0);
}

#[tokio::test]
async fn a_sandbox_that_is_stopped_before_any_container_is_forgotten() {
    let ((node, kubelet), pod) = (Node::start("").await, Pod::new("cart"));
    let mut sandboxes = node.runtime.take_over(SANDBOX);
    let call = kubelet.call(SANDBOX, pod.sandbox());
    sandboxes.next().await.answer(frame(&field(1, pod.uid().as_bytes())));
    call.succeeds().await;
    assert_eq!(stages(&node.shows("in_flight", 0).await), ["cart preparing"]);
    kubelet.stop(&pod).await;
    assert!(stages(&node.status().await).is_empty());
}

#[tokio::test]
async fn pods_start_although_the_runtime_never_answers_a_list() {
    let mut node = Node::new("");
    let _unanswered = node.runtime.take_over("/runtime.v1.RuntimeService/ListPodSandbox");
    node.boot().await.launch(&Pod::new("cart")).await;
    assert_eq!(node.metric(r#"releases_total{call="StartContainer",reason="turn"}"#).await, 1.0);
}
