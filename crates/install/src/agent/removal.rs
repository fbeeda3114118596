//! `agent --remove-all`, which Helm runs before it deletes the agents: they alone can restore their nodes.

use std::time::Duration;

use anyhow::{Result, bail};
use cripace_fleet::nodes::AGENTS;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use super::{
    NAME,
    api::call,
    phase::{LABEL, Phase},
    settings::STATE,
};
use crate::install::State;

/// Looks in a row that must find every remaining agent stuck. A label can be left from before the removal began.
const PATIENCE: u32 = 6;

pub async fn remove_all(client: Client, period: Duration) -> Result<()> {
    let (maps, absent) = (Api::<ConfigMap>::default_namespaced(client.clone()), Phase::Node(State::Absent).word());
    call(maps.patch(NAME, &PatchParams::default(), &Patch::Merge(json!({"data": {STATE: absent}})))).await?;
    let (pods, selector) = (Api::<Pod>::default_namespaced(client.clone()), format!("{AGENTS},{LABEL}!={absent}"));
    let mut stuck_for = 0;
    loop {
        sleep(period / 2).await;
        let look =
            async { sort(&client, call(pods.list(&ListParams::default().labels(&selector))).await?.items).await };
        match look.await {
            Err(error) => tracing::warn!(problem = format!("{error:#}"), "cannot list the agents"),
            Ok(None) => stuck_for = 0,
            Ok(Some(Left { stuck, unreachable })) if stuck.is_empty() => {
                unreachable.iter().for_each(|node| tracing::warn!(node, "not reached: run `cripace uninstall` there"));
                tracing::info!("every reachable node is restored");
                return Ok(());
            }
            Ok(Some(Left { stuck, .. })) if stuck_for >= PATIENCE => {
                bail!("cripace is still on {}; the nodes' events say why", stuck.join(", "))
            }
            Ok(Some(_)) => stuck_for += 1,
        }
    }
}

/// Nodes, by name.
#[derive(Default)]
struct Left {
    stuck: Vec<String>,
    unreachable: Vec<String>,
}

/// `None` as soon as one agent is found at work, so that a large fleet's Nodes are not read again and again.
async fn sort(client: &Client, mut pods: Vec<Pod>) -> Result<Option<Left>> {
    let is_stuck = |pod: &Pod| {
        [Phase::Halted, Phase::Unsupported]
            .iter()
            .any(|it| pod.labels().get(LABEL).is_some_and(|word| word == it.word()))
    };
    pods.sort_by_key(is_stuck);
    tracing::info!(agents = pods.len(), "waiting");
    let mut left = Left::default();
    for pod in pods {
        let Some(name) = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()) else { continue };
        let node = call(Api::<Node>::all(client.clone()).get_opt(&name)).await?;
        let conditions = node.and_then(|node| node.status?.conditions).unwrap_or_default();
        // A node that is NotReady, as one without a network is, still has a kubelet. `Unknown` means that it is silent.
        let is_heard = conditions.iter().any(|it| it.type_ == "Ready" && it.status != "Unknown");
        let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let reasons = statuses.filter_map(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        let cannot_run = reasons.into_iter().any(|reason| reason != "ContainerCreating");
        match (is_heard && !cannot_run, is_stuck(&pod)) {
            (false, _) => left.unreachable.push(name),
            (true, true) => left.stuck.push(name),
            (true, false) => return Ok(None),
        }
    }
    Ok(Some(left))
}
