//! `agent --remove-all`, which Helm runs before it deletes the agents: they alone can restore their nodes.

use std::time::Duration;

use anyhow::{Result, bail};
use cripace_fleet::{
    each,
    nodes::{AGENTS, STATE_LABEL, forwarded},
    settings::{CONFIG_MAP, STATE},
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Node, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use super::{api::call, phase::Phase};
use crate::install::State;

const JOB: &str = "cripace-uninstall";
/// These programs know nothing of Helm's hooks, and create the Job together with everything else.
const PLAIN_APPLIERS: [&str; 2] = ["kubectl", "kustomize-controller"];
/// Looks in a row that must find every remaining agent stuck. A label can be left from before the removal began.
const PATIENCE: u32 = 6;

pub async fn remove_all(client: Client, period: Duration) -> Result<()> {
    let job = call(Api::<Job>::default_namespaced(client.clone()).get_opt(JOB)).await?.unwrap_or_default();
    let authors =
        job.managed_fields().iter().filter(|it| it.subresource.is_none()).filter_map(|it| it.manager.as_ref());
    if let Some(author) = authors.into_iter().find(|it| PLAIN_APPLIERS.iter().any(|name| it.starts_with(name))) {
        tracing::info!(
            author,
            "this Job was applied with the rest of the chart, and not as a hook, so it removes nothing"
        );
        return Ok(());
    }
    let (maps, absent) = (Api::<ConfigMap>::default_namespaced(client.clone()), Phase::Node(State::Absent).word());
    call(maps.patch(CONFIG_MAP, &PatchParams::default(), &Patch::Merge(json!({"data": {STATE: absent}})))).await?;
    let (pods, selector) =
        (Api::<Pod>::default_namespaced(client.clone()), format!("{AGENTS},{STATE_LABEL}!={absent}"));
    let mut stuck_for = 0;
    loop {
        sleep(period / 2).await;
        let look = async {
            let mut agents = Vec::new();
            each(&pods, ListParams::default().labels(&selector), |pod| agents.extend(Agent::of(pod))).await?;
            sort(&client, agents).await
        };
        match look.await {
            Err(error) => tracing::warn!(problem = format!("{error:#}"), "cannot list the agents"),
            Ok(None) => stuck_for = 0,
            Ok(Some(Left { stuck, unreachable })) if stuck.is_empty() => {
                unreachable.iter().for_each(|node| tracing::warn!(node, "not reached: run `cripace uninstall` there"));
                match forwarded(&client).await {
                    Ok(None) => tracing::info!("every reachable node is restored"),
                    Ok(Some(sentence)) => tracing::warn!("{sentence}"),
                    Err(error) => tracing::warn!(
                        problem = format!("{error:#}"),
                        "cannot list the nodes that are left on the forwarder"
                    ),
                }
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

struct Agent {
    node: String,
    /// It has given up.
    is_stuck: bool,
    can_run: bool,
}

impl Agent {
    fn of(pod: Pod) -> Option<Self> {
        let state = pod.labels().get(STATE_LABEL);
        let is_stuck = [Phase::Halted, Phase::Unsupported].iter().any(|it| state.is_some_and(|word| word == it.word()));
        let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let mut reasons = statuses.filter_map(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        Some(Self {
            can_run: reasons.all(|reason| reason == "ContainerCreating"),
            is_stuck,
            node: pod.spec?.node_name?,
        })
    }
}

/// `None` as soon as one agent is found at work, so that a large fleet's Nodes are not read again and again.
async fn sort(client: &Client, mut agents: Vec<Agent>) -> Result<Option<Left>> {
    agents.sort_by_key(|agent| agent.is_stuck);
    tracing::info!(agents = agents.len(), "waiting");
    let mut left = Left::default();
    for Agent { node: name, is_stuck, can_run } in agents {
        let node = call(Api::<Node>::all(client.clone()).get_opt(&name)).await?;
        let conditions = node.and_then(|node| node.status?.conditions).unwrap_or_default();
        // A node that is NotReady, as one without a network is, still has a kubelet. `Unknown` means that it is silent.
        let is_heard = conditions.iter().any(|it| it.type_ == "Ready" && it.status != "Unknown");
        match (is_heard && can_run, is_stuck) {
            (false, _) => left.unreachable.push(name),
            (true, true) => left.stuck.push(name),
            (true, false) => return Ok(None),
        }
    }
    Ok(Some(left))
}
