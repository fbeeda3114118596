//! The fleet's weights and its moves, on their way through the cluster.

use cripace_core::config::Weight;
use cripace_fleet::resources::NodeWeights;
use serde_json::{Value, json};

use crate::{cluster::Cluster, fleet::*, support::until};

const RECORDS: &str = "/apis/fleet.cripace/v1";

#[tokio::test]
async fn what_one_node_has_learned_reaches_a_node_that_joins_later() {
    let cluster = Cluster::without_controller().await;
    let _controller = cluster.controller("first", "--records --share-weights");
    let weight =
        json!({"workload": "shop/cart", "container": "app", "image": "cart:1", "cores": 2.0, "cpu_seconds": 45.0});
    let weights = NodeWeights::new(vec![serde_json::from_value::<Weight>(weight).unwrap()]).unwrap();
    cluster.patch(&format!("{RECORDS}/nodeweights/gone"), &json!({"spec": weights}));
    let mut agent = Agent::new(&cluster, "a").await;
    agent.start("--share-weights").await;
    let file = async || agent.machine.read("/var/lib/cripace/fleet-weights.json").parse::<Value>().ok();
    let shared =
        json!([{"workload": "shop/cart", "container": "app", "cores": 2.0, "cpu_seconds": 45.0, "idle_seconds": 0.0}]);
    assert_eq!(until("the file", file).await["weights"], shared);

    agent.start("").await;
    until("its removal", async || (!agent.machine.path("/var/lib/cripace/fleet-weights.json").exists()).then_some(()))
        .await;
}

/// The node `busy` has a long queue, whose last pod is `shop/cart-1`, and the node `idle` has none.
fn add_a_queue(cluster: &Cluster) {
    let status =
        json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "4", "pods": "110"}});
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart", "uid": "cart", "controller": true});
    let spec = json!({"nodeName": "busy", "containers": []});
    let pod =
        json!({"metadata": {"uid": "one", "ownerReferences": [owner]}, "spec": spec, "status": {"phase": "Pending"}});
    cluster.patch("/api/v1/namespaces/shop/pods/cart-1", &pod);
    for (node, waiting) in [("busy", 30), ("idle", 0)] {
        cluster.patch(&format!("/api/v1/nodes/{node}"), &json!({"status": status}));
        let record = json!({
            "mode": "enforce", "waiting": waiting, "queue_seconds": 10 * waiting, "back_of_queue": ["one"],
            "updated": format!("{:.0}", jiff::Timestamp::now()),
        });
        cluster.patch(&format!("{RECORDS}/pacednodes/{node}"), &json!({"spec": record}));
    }
}

async fn has_taints(cluster: &Cluster, count: usize) {
    let taints = || cluster.get("/api/v1/nodes/busy")["spec"]["taints"].as_array().map_or(0, Vec::len);
    until(&format!("{count} taints"), async || (taints() == count).then_some(())).await;
}

#[tokio::test]
async fn a_move_is_an_event_and_a_record_and_no_taint_outlasts_a_pause_a_stop_or_a_restart() {
    let cluster = Cluster::without_controller().await;
    add_a_queue(&cluster);
    let mut controller = cluster.controller("first", "--records --spread");
    has_taints(&cluster, 1).await;
    until("the record", async || cluster.history(&format!("{RECORDS}/podmoves")).pop()).await;
    assert!(cluster.get("/api/v1/namespaces/shop/pods/cart-1").is_null());
    let event = cluster.history("/api/v1/namespaces/shop/events").pop().unwrap();
    assert_eq!((&event["reason"], &event["involvedObject"]["uid"]), (&json!("QueuedPodMoved"), &json!("cart")));

    for (switch, on, off) in [("paused", "true", "false"), ("state", "absent", "present")] {
        cluster.set(switch, on);
        has_taints(&cluster, 0).await;
        cluster.set(switch, off);
        has_taints(&cluster, 1).await;
    }
    let pid = nix::unistd::Pid::from_raw(controller.id().unwrap() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    assert!(controller.wait().await.unwrap().success());
    has_taints(&cluster, 0).await;

    let killed = cluster.controller("second", "--records --spread");
    has_taints(&cluster, 1).await;
    drop(killed);
    let _without_spreading = cluster.controller("third", "");
    has_taints(&cluster, 0).await;
}
