//! Held calls are handed back while the kubelet may be killing pods, and only then.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    support::{api_server::ApiServer, client::*, node::*, pod::Pod, until},
    watch::{object, occupy_and_show, watched},
};

const MIB: u64 = 1 << 20;
/// Longer than it takes to notice any sign of eviction and to act on it.
const NOTICE: Duration = Duration::from_secs(5);

fn condition(kind: &str, status: &str, message: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "message": message}]})
}

fn critical(name: &str) -> Value {
    let mut pod = object(name);
    pod["spec"]["priority"] = 2_000_000_000.into();
    pod
}

/// A watched node whose one slot is taken.
async fn full() -> (Node, Client, ApiServer) {
    let (node, kubelet, server) = watched().await;
    occupy_and_show(&kubelet, &server, &["cart", "first", "second", "pod-0", "pod-1", "pod-2", "pod-3"]).await;
    (node, kubelet, server)
}

async fn hold(node: &Node, kubelet: &Client, name: &str) -> Call {
    let held = kubelet.call(CREATE, Pod::new(name).create("app"));
    node.holds(1, "slots").await;
    held
}

async fn stays_held(node: &Node) {
    sleep(NOTICE).await;
    assert_eq!(node.status().await["held_calls"], 1);
}

/// The pacer's tests bound how soon, in virtual time.
async fn is_handed_back(held: Call) {
    held.gets_unavailable("evict").await;
}

async fn eviction_ends(node: &Node, times: usize) {
    let ends = || node.log().matches("no more sign of eviction").count();
    until("the eviction to end", async || (ends() == times).then_some(())).await;
}

#[tokio::test]
async fn pressure_and_a_shutdown_end_holds_for_as_long_as_they_last() {
    let (node, kubelet, server) = full().await;
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| condition(kind, "True", ""));
    let shutdown = condition("Ready", "False", "[PLEG is not healthy, node is shutting down]");
    for (number, status) in pressures.into_iter().chain([shutdown]).enumerate() {
        let held = hold(&node, &kubelet, &format!("pod-{number}")).await;
        server.set_node_status(status);
        is_handed_back(held).await;
        server.set_node_status(condition("MemoryPressure", "False", ""));
        eviction_ends(&node, number + 1).await;
    }
    assert_eq!(node.metric(r#"refusals_total{call="CreateContainer",reason="eviction"}"#).await, 4.0);
    assert!(server.node_requests().iter().all(|it| it.contains("fieldSelector=metadata.name%3Dnode-7")));

    let _held = hold(&node, &kubelet, "last").await;
    server.set_node_status(condition("Ready", "False", "container runtime network not ready"));
    stays_held(&node).await;
}

#[tokio::test]
async fn a_critical_pod_ends_holds_until_the_kubelet_has_admitted_it() {
    let (node, kubelet, server) = full().await;
    let held = hold(&node, &kubelet, "cart").await;
    server.emit("ADDED", critical("dns"));
    is_handed_back(held).await;
    let mut admitted = critical("dns");
    admitted["status"] = json!({"startTime": "2026-01-01T00:00:00Z"});
    server.emit("MODIFIED", admitted);
    eviction_ends(&node, 1).await;
}

#[tokio::test]
async fn pods_that_preempt_nobody_end_no_hold() {
    let (node, kubelet, server) = full().await;
    let _held = hold(&node, &kubelet, "cart").await;
    let mut admitted = critical("admitted");
    admitted["status"] = json!({"startTime": "2026-01-01T00:00:00Z"});
    let mut mirror = critical("mirror");
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "uid-static"});
    for pod in [object("ordinary"), mirror, critical("admitted"), critical("removed")] {
        server.emit("ADDED", pod);
    }
    server.emit("MODIFIED", admitted);
    server.emit("DELETED", critical("removed"));
    stays_held(&node).await;
}

#[tokio::test]
async fn what_a_lost_watch_showed_counts_again_only_when_it_is_back() {
    let (node, kubelet, server) = full().await;
    server.emit("ADDED", critical("dns"));
    server.set_node_status(condition("DiskPressure", "True", ""));
    node.logs("the kubelet may be evicting").await;
    server.set_away(true);
    eviction_ends(&node, 1).await;
    let held = hold(&node, &kubelet, "cart").await;
    stays_held(&node).await;
    server.emit("DELETED", critical("dns"));
    server.set_away(false);
    held.gets_unavailable("evict").await;
}

#[tokio::test]
async fn a_forbidden_node_watch_does_not_disturb_the_pod_watch() {
    let (mut node, server) = (Node::new(ONE_SLOT), ApiServer::start().await);
    server.forbid_nodes();
    server.write_kubeconfig(&node.path("kubeconfig"));
    let kubelet = node.boot().await;
    until("three tries", async || (server.node_requests().len() >= 3).then_some(())).await;
    node.logs("the node watch is away").await;
    occupy_and_show(&kubelet, &server, &["cart"]).await;
    let held = hold(&node, &kubelet, "cart").await;
    server.emit("ADDED", critical("dns"));
    is_handed_back(held).await;
    assert_eq!(node.metric("watch_failures_total").await, 0.0);
    assert_eq!(node.stop().await.matches("watch is away").count(), 1);
}

/// On a node of 8 GiB with 1 GiB reserved, 512 MiB of huge pages and a threshold of 100 MiB, `set_usage` is given the
/// node's and the pods' working sets in MiB.
async fn short_memory_ends_holds(limit: &str, set_usage: impl Fn(&Node, u64, u64)) {
    let (node, kubelet, server) = full().await;
    node.kernel.cgroup(limit, &format!("{}\n", 7168 * MIB));
    set_usage(&node, 8192 - 110, 7168 - 110);
    let capacity = json!({"memory": "8388608Ki", "hugepages-2Mi": "512Mi", "hugepages-1Gi": "0"});
    server.set_node_status(json!({"capacity": capacity, "allocatable": {"memory": "6556Mi"}}));
    let held = hold(&node, &kubelet, "first").await;
    stays_held(&node).await;
    set_usage(&node, 8192 - 90, 1000);
    is_handed_back(held).await;

    set_usage(&node, 1000, 1000);
    eviction_ends(&node, 1).await;
    // The cgroups are read on the node, so they still count when the API server is away.
    server.set_away(true);
    let held = hold(&node, &kubelet, "second").await;
    set_usage(&node, 7500, 7168 - 90);
    is_handed_back(held).await;
}

#[tokio::test]
async fn short_memory_ends_holds_before_the_node_shows_it_on_cgroup_v2() {
    short_memory_ends_holds("kubepods.slice/memory.max", |node, all, pods| {
        let stat =
            |anon: u64| format!("anon {}\nfile {}\nfile_mapped 7\ninactive_file {}\n", anon * MIB, 80 * MIB, 50 * MIB);
        node.kernel.cgroup("memory.stat", &stat(all - 30));
        node.kernel.cgroup("kubepods.slice/memory.stat", &stat(1));
        node.kernel.cgroup("kubepods.slice/memory.current", &format!("{}\n", (pods + 50) * MIB));
    })
    .await;
}

#[tokio::test]
async fn short_memory_ends_holds_before_the_node_shows_it_on_cgroup_v1() {
    short_memory_ends_holds("memory/kubepods/memory.limit_in_bytes", |node, all, pods| {
        for (group, used) in [("memory", all), ("memory/kubepods", pods)] {
            node.kernel.cgroup(
                &format!("{group}/memory.stat"),
                &format!("inactive_file 0\ntotal_inactive_file {}\n", 50 * MIB),
            );
            node.kernel.cgroup(&format!("{group}/memory.usage_in_bytes"), &format!("{}\n", (used + 50) * MIB));
        }
    })
    .await;
}
