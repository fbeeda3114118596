//! A new node that serves nothing yet is switched without a turn, so that it needs no controller.

use cripace_fleet::{
    cluster::{self, ClusterPod},
    restart::{Kubelet, Obstacle},
    rollout::{Job, LEASE, NEW_NODE_SECONDS, Turns},
};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1 as core};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::api::{as_kubelet, call};
use crate::node::Node;

/// When a node may be switched.
pub enum When {
    Now,
    /// Once this has passed.
    After(Obstacle),
    InItsTurn,
}

/// What cannot be found out counts against it.
pub async fn when(client: &Client, node: &Node, object: &core::Node, pool: &str) -> When {
    let (name, now) = (object.name_any(), Timestamp::now().as_second());
    if object.creation_timestamp().is_none_or(|created| now - created.0.as_second() >= NEW_NODE_SECONDS) {
        return When::InItsTurn;
    }
    let look = async {
        let lease = call(Api::<Lease>::default_namespaced(client.clone()).get_opt(LEASE)).await?;
        if Turns::read(&lease.unwrap_or_default())?.refusal(&name, pool, Job::Install).is_some() {
            return anyhow::Ok(When::InItsTurn);
        }
        let on_it = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let pods = as_kubelet(node, async move |client| Api::<core::Pod>::all(client).list(&on_it).await).await?;
        let node = cluster::Node::of(object.clone()).unwrap_or_default();
        Ok(judge(&Kubelet { name: &name, node: &node, has_gate: false, now }, pods.items))
    };
    look.await.inspect_err(|error| tracing::warn!(%error, "this new node takes a turn")).unwrap_or(When::InItsTurn)
}

fn judge(kubelet: &Kubelet<'_>, pods: Vec<core::Pod>) -> When {
    if pods.iter().any(is_in_service) {
        return When::InItsTurn;
    }
    let harm = |pod: core::Pod| {
        let name = cluster::key(pod.metadata.namespace.as_deref(), &pod.name_any());
        kubelet.harm(&name, &ClusterPod::of(pod, "")?)
    };
    // One that lasts comes first, since the controller's answer says how to end it.
    match pods.into_iter().filter_map(harm).min_by_key(|it| matches!(it, Obstacle::Starting { .. })) {
        None => When::Now,
        Some(passing @ Obstacle::Starting { .. }) => When::After(passing),
        Some(_) => When::InItsTurn,
    }
}

/// Every node has its DaemonSets' pods and its static pods from the start, so those do not count. Nor do cripace's own.
fn is_in_service(pod: &core::Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        && !pod.owner_references().iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
        && pod.labels().get("app.kubernetes.io/name").is_none_or(|name| name != "cripace")
}
