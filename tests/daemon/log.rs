//! The log's formats, and its silence.

use std::time::Duration;

use serde_json::Value;

use crate::{
    support::{node::*, pod::Pod},
    watch::watched,
};

#[tokio::test]
async fn a_json_log_has_one_object_a_line_whatever_a_pod_is_named() {
    let mut node = Node::new("");
    node.runtime.start();
    let mut command = node.command();
    command.args(["--log-format", "json"]);
    let (kubelet, pod) = (node.spawn(command).await, Pod::new("a\"\n{b"));
    kubelet.launch(&pod).await;
    kubelet.stop(&pod).await;
    node.logs("settled").await;
    let lines: Vec<Value> = node.stop().await.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["message"] == "settled").unwrap();
    assert_eq!([&line["level"], &line["pod"], &line["outcome"]], ["INFO", "shop/a\"\n{b", "ended"]);
    assert!(line["timestamp"].is_string() && line["seconds"].is_number());
}

#[tokio::test]
async fn an_idle_daemon_logs_nothing_whoever_asks_about_it() {
    let (node, kubelet, _server) = watched().await;
    node.logs("the pod watch is up").await;
    node.logs("serving metrics").await;
    let before = node.log();
    for _ in 0..3 {
        kubelet.round_trip().await;
        node.status().await;
        node.get("/metrics").await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(node.log(), before);
}
