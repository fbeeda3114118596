//! The pod watch, against a scripted API server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    explain::complaint,
    support::{api_server::ApiServer, client::*, node::*, pod::Pod, until},
};

/// A pod with one container, `app`, that has a readiness probe.
pub fn object(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "uid": Pod::new(name).uid()},
        "spec": {"containers": [{"name": "app", "readinessProbe": {}}]},
    })
}

pub fn ready(name: &str, id: &str) -> Value {
    let mut pod = object(name);
    let id = format!("containerd://{id}");
    pod["status"] =
        json!({"containerStatuses": [{"name": "app", "containerID": id, "ready": true, "state": {"running": {}}}]});
    pod
}

pub async fn watched() -> (Node, Client, ApiServer) {
    let (mut node, server) = (Node::new(ONE_SLOT), ApiServer::start().await);
    server.write_kubeconfig(&node.path("kubeconfig"));
    let kubelet = node.boot().await;
    server.is_watched().await;
    (node, kubelet, server)
}

/// Adds the pod `shop/cart`, and waits until the daemon has heard of it. The kubelet's calls can outrun the watch.
pub async fn schedule(node: &Node, server: &ApiServer, cart: Value) {
    server.emit("ADDED", cart);
    let known = async || complaint(node, &["explain", "shop/cart"]).await.contains("It is on this node");
    until("the pod to be known", async || known().await.then_some(())).await;
}

/// Takes the only slot. The daemon has heard by then that the pods of `lasting` are always restarted.
pub async fn occupy_and_show(kubelet: &Client, server: &ApiServer, lasting: &[&str]) -> Pod {
    let occupant = kubelet.occupy_slot().await;
    let marker = kubelet.call(CREATE, Pod::new("shown").create("app"));
    lasting.iter().for_each(|name| server.emit("ADDED", object(name)));
    // Events are taken in order, so this refusal shows that those before it have been.
    server.emit("DELETED", object("shown"));
    marker.gets_unavailable("deleted").await;
    occupant
}

fn selectors(server: &ApiServer) -> Vec<String> {
    let selector = |target: &String| {
        let mut pairs = target.strip_prefix("/api/v1/pods?")?.split('&');
        Some(pairs.find_map(|pair| pair.strip_prefix("fieldSelector=")).unwrap_or_default().to_owned())
    };
    server.requests().iter().filter_map(selector).collect()
}

#[tokio::test]
async fn credentials_are_taken_up_when_they_appear_and_name_the_node() {
    let ((node, kubelet), server) = (Node::start("").await, ApiServer::start().await);
    node.logs("the pod watch is away").await;
    kubelet.launch(&Pod::new("cart")).await;
    assert_eq!(node.status().await["watch"], "down");
    server.write_kubeconfig(&node.path("kubeconfig"));
    node.shows("watch", "up").await;
    server.is_watched().await;
    assert_eq!(selectors(&server), ["spec.nodeName%3Dnode-7"; 2]);
}

#[tokio::test]
async fn a_given_node_name_is_used_and_a_proxy_in_the_environment_is_not() {
    let (mut node, server, proxy) = (Node::new(""), ApiServer::start().await, ApiServer::start().await);
    server.write_kubeconfig(&node.path("kubeconfig"));
    let mut command = node.command();
    command.args(["--node-name", "given"]).env("HTTPS_PROXY", format!("http://{}", proxy.address));
    node.spawn(command).await;
    server.is_watched().await;
    assert_eq!(selectors(&server), ["spec.nodeName%3Dgiven"; 2]);
    assert!(proxy.requests().is_empty());
}

#[tokio::test]
async fn a_pod_is_up_when_the_very_container_that_was_started_is_ready() {
    let (node, kubelet, server) = watched().await;
    let pod = Pod::new("cart");
    kubelet.launch(&pod).await;
    let next = kubelet.call(CREATE, Pod::new("next").create("app"));
    let marker = kubelet.call(CREATE, Pod::new("marker").create("app"));
    node.holds(2, "slots").await;
    server.emit("ADDED", ready("cart", "from-before-the-reboot"));
    // Events are taken in order, so this refusal shows that the one before has been.
    server.emit("DELETED", object("marker"));
    marker.gets_unavailable("deleted").await;
    assert_eq!(stages(&node.status().await), ["cart starting", "next waiting"]);

    server.emit("MODIFIED", ready("cart", &pod.container_id("app")));
    next.succeeds().await;
    assert_eq!(node.metric(r#"settled_pods_total{outcome="ready"}"#).await, 1.0);
}

#[tokio::test]
async fn every_call_of_a_pod_that_is_being_deleted_is_refused() {
    let (node, kubelet, server) = watched().await;
    let (_, pod, mut deleted) = (kubelet.occupy_slot().await, Pod::new("cart"), object("cart"));
    let held = kubelet.call(CREATE, pod.create("app"));
    node.holds(1, "slots").await;
    deleted["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    server.emit("MODIFIED", deleted);
    held.gets_unavailable("it has been deleted").await;
    kubelet.call(SANDBOX, pod.sandbox()).gets_unavailable("it has been deleted").await;
    assert_eq!((node.runtime.seen(CREATE).len(), node.runtime.seen(SANDBOX).len()), (1, 0));
}

#[tokio::test]
async fn a_higher_priority_goes_first_and_a_critical_one_at_once() {
    let (node, kubelet, server) = watched().await;
    let occupant = kubelet.occupy_slot().await;
    let [_low, high, critical] = ["low", "high", "critical"].map(|it| kubelet.call(CREATE, Pod::new(it).create("app")));
    node.holds(3, "slots").await;
    let (mut higher, mut vital) = (object("high"), object("critical"));
    higher["spec"]["priority"] = 1000.into();
    vital["spec"]["priorityClassName"] = "system-node-critical".into();
    server.emit("ADDED", higher);
    server.emit("ADDED", vital);
    critical.succeeds().await;
    kubelet.stop(&Pod::new("critical")).await;
    kubelet.stop(&occupant).await;
    high.succeeds().await;
    assert_eq!(stages(&node.status().await), ["high starting", "low waiting"]);
}

#[tokio::test]
async fn a_deletion_while_the_server_was_away_is_seen_when_it_returns() {
    let (node, kubelet, server) = watched().await;
    kubelet.occupy_slot().await;
    schedule(&node, &server, object("cart")).await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    server.set_away(true);
    node.shows("watch", "down").await;
    server.emit("DELETED", object("cart"));
    server.set_away(false);
    held.gets_unavailable("deleted").await;
    node.shows("watch", "up").await;
}

#[tokio::test]
async fn a_watch_that_ends_goes_on_from_its_bookmark_without_a_new_list() {
    let (mut node, _, server) = watched().await;
    let empty = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": {"containers": null}, "status": {}});
    server.emit("BOOKMARK", empty);
    server.end_watches();
    let again = until("another watch", async || server.requests().get(3).cloned()).await;
    assert!(again.contains("watch=true") && again.contains("resourceVersion=1"), "{again}");
    assert!(!node.stop().await.contains("the pod watch is away"));
}

fn lists(server: &ApiServer) -> Vec<String> {
    server.requests().into_iter().filter(|it| it.starts_with("/api/v1/pods?") && !it.contains("watch=true")).collect()
}

#[tokio::test]
async fn a_watch_that_failed_resumes_without_a_list_and_is_up_though_nothing_has_happened() {
    let (node, _, server) = watched().await;
    server.set_away(true);
    node.shows("watch", "down").await;
    server.set_away(false);
    node.shows("watch", "up").await;
    assert_eq!(lists(&server).len(), 1);
}

#[tokio::test]
async fn a_watch_whose_version_has_expired_lists_again_and_is_never_away() {
    let (mut node, _, server) = watched().await;
    node.shows("watch", "up").await;
    server.end_watches();
    server.emit("ADDED", object("missed"));
    server.forget_history();
    schedule(&node, &server, object("cart")).await;
    assert_eq!((lists(&server).len(), node.metric("watch_failures_total").await), (2, 1.0));
    assert!(!node.stop().await.contains("the pod watch is away"));
}

#[tokio::test]
async fn rotated_credentials_are_taken_up_without_a_list() {
    let (node, _, server) = watched().await;
    server.demand_token("rotated");
    server.end_watches();
    node.shows("watch", "down").await;
    server.write_kubeconfig_for(&node.path("kubeconfig"), &json!({"token": "rotated"}));
    node.shows("watch", "up").await;
    assert_eq!(lists(&server).len(), 1);
}

#[tokio::test]
async fn lists_come_from_the_cache_and_never_go_back_in_time() {
    let (node, kubelet, server) = watched().await;
    kubelet.occupy_slot().await;
    schedule(&node, &server, object("cart")).await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    server.set_away(true);
    node.shows("watch", "down").await;
    server.emit("DELETED", object("cart"));
    server.forget_history();
    server.set_away(false);
    held.gets_unavailable("deleted").await;
    node.shows("watch", "up").await;
    let lists = lists(&server);
    assert_eq!(lists.len(), 2, "{lists:?}");
    for (version, list) in lists.iter().enumerate() {
        let cached = format!("resourceVersion={version}&resourceVersionMatch=NotOlderThan");
        assert!(list.contains(&cached) && !list.contains("limit="), "{list}");
    }
}

#[tokio::test]
async fn a_cluster_that_was_restored_to_an_earlier_version_is_listed_afresh() {
    let (node, kubelet, server) = watched().await;
    kubelet.occupy_slot().await;
    schedule(&node, &server, object("cart")).await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    server.restore_empty();
    held.gets_unavailable("deleted").await;
    node.shows("watch", "up").await;
}

#[tokio::test]
async fn nodes_that_fail_together_back_off_and_drift_apart() {
    let waits = async || {
        let (mut node, server) = (Node::new(""), ApiServer::start().await);
        server.set_away(true);
        server.write_kubeconfig(&node.path("kubeconfig"));
        let mut command = node.command();
        command.args(["--node-name", "given"]);
        node.spawn(command).await;
        let tries = until("four tries", async || Some(server.missed()).filter(|tries| tries.len() >= 4)).await;
        (tries[1] - tries[0], tries[3] - tries[2])
    };
    let waits = futures_util::future::join_all((0..6).map(|_| waits())).await;
    // Lower bounds, which a slow machine cannot break.
    let least = (Duration::from_millis(500), Duration::from_secs(2));
    assert!(waits.iter().all(|(first, third)| *first >= least.0 && *third >= least.1), "{waits:?}");
    let thirds = || waits.iter().map(|(_, third)| *third);
    assert!(thirds().max().unwrap() - thirds().min().unwrap() > Duration::from_millis(200), "{waits:?}");
}

#[tokio::test]
async fn a_server_that_is_away_at_first_still_names_the_node() {
    let (mut node, server) = (Node::new(""), ApiServer::start().await);
    server.set_away(true);
    server.write_kubeconfig(&node.path("kubeconfig"));
    node.boot().await;
    node.logs("the pod watch is away").await;
    server.set_away(false);
    server.is_watched().await;
    assert_eq!(selectors(&server), ["spec.nodeName%3Dnode-7"; 2]);
}

#[tokio::test]
async fn a_credential_plugin_is_run_again_for_a_refused_token_and_not_for_an_outage() {
    let (mut node, server) = (Node::new(""), ApiServer::start().await);
    let (runs, token) = (node.path("runs"), node.path("token"));
    let answer = r#"{"kind": "ExecCredential", "status": {"token": "%s"}}"#;
    let script = format!("echo >>{}; printf '{answer}' $(cat {})", runs.display(), token.display());
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
    std::fs::write(&token, "kubelet-token").unwrap();
    server.write_kubeconfig_for(&node.path("kubeconfig"), &json!({"exec": plugin}));
    // The image's PATH does not have the node's programs.
    let mut command = node.command();
    command.env("PATH", "/usr/local/bin");
    node.runtime.start();
    node.spawn(command).await;
    server.is_watched().await;
    until("the Node's watch", async || server.node_requests().get(1).map(drop)).await;
    let before = std::fs::read(&runs).unwrap().len();

    server.set_away(true);
    until("three tries", async || server.missed().get(2).map(drop)).await;
    assert_eq!(std::fs::read(&runs).unwrap().len(), before);
    std::fs::write(&token, "renewed").unwrap();
    server.demand_token("renewed");
    server.set_away(false);
    server.is_watched().await;
}
