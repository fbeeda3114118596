//! Naming the pods and services that eat the node.

use std::time::Duration;

use serde_json::json;

use crate::watch::{object, watched};

const UID: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";

#[tokio::test]
async fn status_names_a_static_pod_and_a_service_once_the_node_is_busy() {
    let (node, _, server) = watched().await;
    let (kernel, hash) = (node.kernel.clone(), UID.replace('-', ""));
    let mut mirror = object("etcd");
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": hash});
    server.emit("ADDED", mirror);
    kernel.cgroup("cgroup.controllers", "cpu");
    kernel.usage("system.slice/idle.service", 5);
    assert_eq!(node.status().await["other_work"], json!([]));
    let _load = tokio::spawn(async move {
        for tick in 1.. {
            kernel.cpus(&[(tick * 10, 0); 2], 1);
            kernel.usage(&format!("kubepods/pod{hash}"), tick * 150_000);
            kernel.usage("system.slice/backup.service", tick * 50_000);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });
    let named = |status: &serde_json::Value| {
        let names = status["other_work"].as_array().unwrap().iter().map(|it| [it["kind"].clone(), it["name"].clone()]);
        json!(names.collect::<Vec<_>>()) == json!([["pod", "shop/etcd"], ["service", "backup.service"]])
    };
    node.status_when("both to be named", named).await;
    assert!(node.ask(&["status"]).await.contains("OTHER WORK"));
}
