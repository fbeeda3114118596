//! What the cluster's own objects say of the nodes. Unlike the records, this needs no working agent.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use cripace_core::{annotations::PAUSE_CONFIRMED, text::names};
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PartialObjectMeta},
};

use crate::{ask, each, rollout::LEASE};

pub const AGENTS: &str = "app.kubernetes.io/name=cripace,app.kubernetes.io/component=agent";
pub const CONTROLLER: &str = "app.kubernetes.io/name=cripace,app.kubernetes.io/component=controller";
/// The Service of the webhook for evictions.
pub const EVICTIONS: &str = "cripace-evictions";
/// The label of the controller that answers evictions, by which the webhook's Service finds it.
pub const LEADER: &str = "cripace/leader";
/// The label of an agent's pod that has its node's state.
pub const STATE_LABEL: &str = "cripace/state";
/// The key of the taint that keeps new pods away from a node with a long queue.
pub const LONG_QUEUE: &str = "cripace/long-queue";
/// The label of a Node that a removal has left on systemd's forwarder. Its value is the ID of that boot.
pub const FORWARDED: &str = "cripace/forwarded";

/// A sentence about the nodes that a removal has left on the forwarder, unless each has been booted since.
pub async fn forwarded(client: &Client) -> Result<Option<String>> {
    let mut all = Vec::new();
    let note = |node: Node| {
        let boot = node.status.as_ref().and_then(|it| it.node_info.as_ref()).map(|it| &it.boot_id);
        all.extend(boot.is_none_or(|boot| node.labels().get(FORWARDED) == Some(boot)).then(|| node.name_any()));
    };
    each(&Api::all(client.clone()), ListParams::default().labels(FORWARDED), note).await?;
    Ok((!all.is_empty()).then(|| {
        format!(
            "The removal could not restart the kubelet of {}. Each uses systemd's forwarder until its next start. \
             `kubectl get nodes -l {FORWARDED}` lists them.",
            names(all)
        )
    }))
}

/// For each Node, whether its daemon confirms that it is paused by its annotation.
pub async fn confirmations(client: &Client) -> Result<BTreeMap<String, bool>> {
    let (api, mut all) = (Api::<PartialObjectMeta<Node>>::all(client.clone()), BTreeMap::new());
    let note = |node: PartialObjectMeta<Node>| {
        all.insert(node.name_any(), node.annotations().contains_key(PAUSE_CONFIRMED));
    };
    each(&api, ListParams::default(), note).await?;
    Ok(all)
}

/// For each node that has an agent's pod: `Ok` if the agent runs, and otherwise what the kubelet says of it.
pub async fn agents(client: &Client) -> Result<BTreeMap<String, Result<(), String>>> {
    let mut all = BTreeMap::new();
    let note = |pod: Pod| {
        let Some(node) = pod.spec.and_then(|spec| spec.node_name) else { return };
        let state = pod.status.and_then(|status| status.container_statuses?.into_iter().next()?.state);
        let state = state.unwrap_or_default();
        let reason = state.waiting.and_then(|it| it.reason).or(state.terminated.and_then(|it| it.reason));
        let runs = state.running.map(drop).ok_or(reason.unwrap_or("Pending".to_owned()));
        if all.get(&node) != Some(&Ok(())) {
            all.insert(node, runs);
        }
    };
    each(&Api::all(client.clone()), ListParams::default().labels(AGENTS), note).await?;
    Ok(all)
}

/// The chart's Deployment, if it is installed in any namespace.
pub async fn controller(client: &Client) -> Result<Option<Deployment>> {
    let (deployments, mut found) = (Api::all(client.clone()), None);
    let listed = each(&deployments, ListParams::default().labels(CONTROLLER), |it| found = Some(it)).await;
    listed.context("cannot list deployments").map(|()| found)
}

/// The controller's Lease, which is empty if there is none.
pub async fn lease(client: &Client, namespace: &str) -> Result<Lease> {
    Ok(ask(Api::<Lease>::namespaced(client.clone(), namespace).get_opt(LEASE)).await?.unwrap_or_default())
}
