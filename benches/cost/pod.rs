//! Pods as the kubelet starts them and as the API server shows them.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{kubelet::Kubelet, support::pod::Pod};

pub const FULL_NODE: usize = 250;

/// Every five make a Deployment.
pub fn numbered(number: usize) -> Pod {
    let mut pod = Pod::new(&format!("service-{}-6d4b75cb6d-{:05}", number / 5, number % 5));
    pod.0.labels.insert("pod-template-hash".to_owned(), "6d4b75cb6d".to_owned());
    pod
}

pub async fn launch(kubelet: &Kubelet, pod: &Pod) -> Result<()> {
    kubelet.call("RunPodSandbox", pod.sandbox()).await?;
    kubelet.call("CreateContainer", pod.create("app")).await?;
    kubelet.call("StartContainer", pod.start("app")).await.map(drop)
}

/// The pod as it is scheduled. `settings` environment variables, with their managed fields, take 100 bytes each.
pub fn object(pod: &Pod, settings: usize) -> Value {
    let metadata = pod.0.metadata.clone().unwrap_or_default();
    let owner = metadata.name.rsplit_once('-').unwrap_or_default().0;
    let names = || (0..settings).map(|number| format!("SETTING_{number}"));
    let env: Value = names().map(|name| json!({"name": name, "value": "some value"})).collect();
    let managed: Value =
        names().map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({"f:name": {}, "f:value": {}}))).collect();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid, "resourceVersion": "1",
            "labels": pod.0.labels,
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}],
            "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": managed}],
        },
        "spec": {"containers": [{"name": "app", "env": env, "readinessProbe": {}, "livenessProbe": {}}]},
    })
}

pub fn ready(pod: &Pod, settings: usize) -> Value {
    let (mut object, id) = (object(pod, settings), format!("containerd://{}", pod.container_id("app")));
    let app = json!({"name": "app", "containerID": id, "ready": true, "state": {"running": {}}});
    object["status"] = json!({"phase": "Running", "containerStatuses": [app]});
    object
}
