//! A new node that serves nothing yet is switched without a turn, so that it needs no controller.

use anyhow::Result;
use cripace_fleet::rollout::{Job, LEASE, NEW_NODE_SECONDS, Turns};
use cripace_node::{cluster::Connection, daemon};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1 as core};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{api::call, on_node};
use crate::{install::Survey, node::Node};

/// What cannot be found out counts against it.
pub async fn needs_no_turn(client: &Client, node: &Node, object: &core::Node, pool: &str) -> bool {
    let now = Timestamp::now().as_second();
    let is_new = object.creation_timestamp().is_some_and(|created| now - created.0.as_second() < NEW_NODE_SECONDS);
    let look = async {
        let lease = call(Api::<Lease>::default_namespaced(client.clone()).get_opt(LEASE)).await?;
        let refusal = Turns::read(&lease.unwrap_or_default())?.refusal(&object.name_any(), pool, Job::Install);
        anyhow::Ok(refusal.is_none() && !pods_of(node, object.name_any()).await?.iter().any(is_in_service))
    };
    is_new && look.await.inspect_err(|error| tracing::warn!(%error, "this new node takes a turn")).unwrap_or_default()
}

/// The agent's own account may read no pods, so this uses the kubelet's credentials.
async fn pods_of(node: &Node, name: String) -> Result<Vec<core::Pod>> {
    on_node(node, move |node| {
        let connection = Connection::new(Some(node.path(Survey::of(node, None).kubeconfig())));
        let on_it = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let list = async { call(Api::<core::Pod>::all(connection.client().await?).list(&on_it)).await };
        let pods = daemon::runtime()?.block_on(list);
        Ok(pods.map_err(|error| anyhow::anyhow!(cripace_fleet::api_error::describe(&error)))?.items)
    })
    .await
}

/// Every node has its DaemonSets' pods and its static pods from the start, so those do not count. Nor do cripace's own.
fn is_in_service(pod: &core::Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        && !pod.owner_references().iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
        && pod.labels().get("app.kubernetes.io/name").is_none_or(|name| name != "cripace")
}
