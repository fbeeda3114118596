//! The fleet's weights and its moves, on their way through the cluster.

use cripace_core::config::Weight;
use cripace_fleet::resources::{FleetWeights, NodeWeights};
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

#[tokio::test]
async fn the_table_follows_reports_that_changed_unseen_and_outlasts_a_bad_report_and_its_own_deletion() {
    let cluster = Cluster::without_controller().await;
    let report = |node: &str, work: f64| {
        let weight = json!({"workload": "shop/cart", "container": "app", "cores": 2.0, "cpu_seconds": work});
        let weights = NodeWeights::new(vec![serde_json::from_value::<Weight>(weight).unwrap()]).unwrap();
        cluster.patch(&format!("{RECORDS}/nodeweights/{node}"), &json!({"spec": weights}));
    };
    let shares = async |work: f64| {
        let look = || {
            let name = cluster.history(&format!("{RECORDS}/fleetweights")).pop()?["metadata"]["name"].take();
            let path = format!("{RECORDS}/fleetweights/{}", name.as_str()?);
            let part: FleetWeights = serde_json::from_value(cluster.get(&path)["spec"].take()).ok()?;
            (part.weights().ok()?[0].cpu_seconds == work).then_some(path)
        };
        until(&format!("a weight of {work}"), async || look()).await
    };
    cluster.patch(&format!("{RECORDS}/nodeweights/damaged"), &json!({"spec": {"data": "QR=="}}));
    report("a", 10.0);
    let first = cluster.controller("first", "--records --share-weights");
    shares(10.0).await;
    drop(first);
    report("a", 60.0);
    let _second = cluster.controller("second", "--records --share-weights");
    cluster.delete(&shares(60.0).await);
    shares(60.0).await;
    let log = std::fs::read_to_string(cluster.folder.path().join("second")).unwrap();
    assert!(log.contains("the NodeWeights damaged cannot be read"), "{log}");
}

#[tokio::test]
async fn a_watch_that_breaks_resumes_without_a_list_and_costs_no_taint() {
    let cluster = Cluster::without_controller().await;
    add_a_queue(&cluster);
    let _controller = cluster.controller("first", "--records --spread");
    has_taints(&cluster, 1).await;
    let lists = || {
        cluster
            .requests()
            .iter()
            .filter(|it| it.starts_with("GET /api/v1/pods") && !it.contains("watch=") && !it.contains("nodeName"))
            .count()
    };
    let (before, versions) = (lists(), cluster.history("/api/v1/nodes/busy").len());
    cluster.forbid(&format!("GET {RECORDS}/pacednodes"));
    cluster.break_watches();
    Agent::started(&cluster, "a").await.becomes("active").await;
    assert_eq!((lists(), cluster.history("/api/v1/nodes/busy").len()), (before, versions));
}
