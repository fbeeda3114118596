//! Kubernetes events, against a scripted API server.

use serde_json::json;

use crate::{
    support::{client::*, pod::Pod, until},
    watch::watched,
};

#[tokio::test]
async fn a_pod_that_waits_is_told_why_and_then_for_how_long() {
    let (node, kubelet, server) = watched().await;
    let (occupant, mut pod) = (kubelet.occupy_slot().await, Pod::new("cart"));
    pod.0.annotations.insert("cripace/skip-queue".to_owned(), "true".to_owned());
    let held = kubelet.call(CREATE, pod.create("app"));

    assert_eq!(server.written(0).await.1["reason"], "AnnotationIgnored");
    let (path, queued) = server.written(1).await;
    let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "cart", "uid": "uid-cart"});
    assert_eq!((&*path, &queued["involvedObject"]), ("/api/v1/namespaces/shop/events", &about));
    assert_eq!(queued["source"], json!({"component": "cripace", "host": "node-7"}));
    assert_eq!([&queued["type"], &queued["reason"]], ["Normal", "StartQueued"]);
    for part in ["number 1 of 1", "(limit: slots)", "not in annotation_namespaces"] {
        assert!(queued["message"].as_str().unwrap().contains(part), "{queued}");
    }

    kubelet.stop(&occupant).await;
    held.succeeds().await;
    let (_, released) = server.written(2).await;
    assert_eq!(released["reason"], "StartReleased");
    assert_ne!(released["metadata"]["name"], queued["metadata"]["name"]);
    until("all to count", async || (node.metric(r#"events_total{result="sent"}"#).await == 3.0).then_some(())).await;
}

#[tokio::test]
async fn events_that_are_forbidden_are_counted_and_harm_nothing() {
    let (node, kubelet, server) = watched().await;
    server.forbid_events();
    let occupant = kubelet.occupy_slot().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.logs("Kubernetes events are not being written").await;
    assert_eq!(node.metric(r#"events_total{result="failed"}"#).await, 1.0);
    kubelet.stop(&occupant).await;
    held.succeeds().await;
    assert_eq!(node.status().await["watch"], "up");
}
