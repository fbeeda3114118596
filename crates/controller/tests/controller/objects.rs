//! Builds a `Cluster` from objects as the API server has them.

use cripace_fleet::{
    cluster::{Cluster, ClusterPod, Node, Replica},
    starts::PodStart,
};
use serde_json::{Value, json};

pub fn cluster(settings: &str) -> Cluster {
    let mut cluster = Cluster::default();
    cluster
        .settings
        .insert("cripace/cripace".into(), [("settings.yaml".to_owned(), format!("version: 1\n{settings}"))].into());
    cluster
}

/// `base`, with the fields of `more` merged into it.
pub fn merged(mut base: Value, more: &Value) -> Value {
    match more.as_object().filter(|_| base.is_object()) {
        Some(fields) => fields.iter().for_each(|(key, value)| base[key] = merged(base[key].take(), value)),
        None => base = more.clone(),
    }
    base
}

pub fn add_node(cluster: &mut Cluster, name: &str, more: &Value) {
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True"}],
        "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"},
        "nodeInfo": {"kubeletVersion": "v1.34.3"},
    });
    cluster.nodes.insert(
        name.into(),
        Node::of(serde_json::from_value(merged(json!({"status": status}), more)).unwrap()).unwrap(),
    );
}

/// `name` has its namespace.
pub fn add_pod(cluster: &mut Cluster, name: &str, node: &str, more: &Value) {
    let metadata = json!({"namespace": name.split('/').next(), "uid": name});
    let pod = merged(json!({"metadata": metadata, "spec": {"nodeName": node, "containers": [{"name": "app"}]}}), more);
    let pod = serde_json::from_value(pod).unwrap();
    let replica = PodStart::of(&pod).and_then(|start| Replica::of(&pod, &start)).map(Box::new);
    cluster.pods.insert(name.into(), ClusterPod { replica, ..ClusterPod::of(pod, "cripace").unwrap() });
}

/// The variable of that `name`, with which a model runs at another size than in the tests.
pub fn size(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}
