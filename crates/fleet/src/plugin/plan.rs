//! `kubectl cripace rollout plan`

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::{Context, Result};
use clap::Args;
use cripace_core::text::{count, plain};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::{Serialize, de::DeserializeOwned};

use super::rollout::lease;
use crate::{
    cluster::{Budget, Cluster, ClusterPod, Node, Objects, Service, Slice, accepting, key},
    each, if_available,
    restart::{Judge, Obstacle, Verdict},
    rollout::Turns,
};

/// By default, the chart leaves out the nodes that have one of these labels.
const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/etcd"];
/// In these states a kubelet is switched already.
const SWITCHED: [&str; 3] = ["active", "fallback", "down"];
/// In these it will not be, whatever its pods are.
const LEFT_OUT: [&str; 3] = ["absent", "removing", "unsupported"];

#[derive(Args)]
pub struct Plan {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Programs depend on these fields.
#[derive(Default, Serialize)]
struct Outlook {
    /// The names of the nodes that are switched, of those that would be, and of those that are absent or unsupported.
    switched: Vec<String>,
    unblocked: Vec<String>,
    left_out: Vec<String>,
    waiting: Vec<Waiting>,
}

#[derive(Serialize)]
struct Waiting {
    node: String,
    obstacles: Vec<Explained>,
}

#[derive(Serialize)]
struct Explained {
    #[serde(flatten)]
    obstacle: Obstacle,
    message: String,
    remedy: String,
}

impl Plan {
    pub async fn run(self, client: &Client, controller: Option<Deployment>) -> Result<String> {
        let namespace = controller.as_ref().and_then(ResourceExt::namespace);
        let cluster = read(client, namespace.as_deref().unwrap_or_default()).await?;
        let busy = match &namespace {
            Some(namespace) => Turns::read(&if_available(lease(client, namespace).await)?.unwrap_or_default())?.busy(),
            None => BTreeSet::new(),
        };
        let containers = controller.into_iter().filter_map(|it| it.spec?.template.spec).flat_map(|it| it.containers);
        let restart_anyway = containers.flat_map(|it| it.args).flatten().any(|flag| flag == "--restart-anyway");
        let judge = Judge::new(&cluster, restart_anyway, Timestamp::now().as_second());
        let outlook = Outlook::of(&cluster, &judge, &busy, namespace.is_some());
        Ok(if self.json { serde_json::to_string_pretty(&outlook)? } else { outlook.describe() })
    }
}

async fn read(client: &Client, own_namespace: &str) -> Result<Cluster> {
    Ok(Cluster {
        nodes: list(client, Node::of).await?,
        pods: list(client, |pod| ClusterPod::of(pod, own_namespace)).await?,
        services: list(client, Service::of).await?,
        slices: list(client, Slice::of).await?,
        budgets: list(client, Budget::of).await?,
        accepting_namespaces: list(client, accepting).await?,
        ..Cluster::default()
    })
}

/// What `cut` leaves of every object of one kind.
async fn list<K, T>(client: &Client, cut: impl Fn(K) -> Option<T>) -> Result<Objects<T>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let mut objects = Objects::new();
    let keep = |object: K| {
        let name = key(object.meta().namespace.as_deref(), &object.name_any());
        objects.extend(cut(object).map(|kept| (name, kept)));
    };
    let listed = each(&Api::all(client.clone()), ListParams::default(), keep).await;
    listed.with_context(|| format!("the plan needs a list of all {}", K::plural(&())))?;
    Ok(objects)
}

impl Outlook {
    /// Where the chart `is_installed`, only the nodes that have an agent count.
    fn of(cluster: &Cluster, judge: &Judge<'_>, busy: &BTreeSet<String>, is_installed: bool) -> Self {
        let mut this = Self::default();
        for (name, node) in &cluster.nodes {
            let state = judge.pods_on(name).find_map(|(_, pod)| Some(pod.agent.as_ref()?.state.as_str()));
            let list = match state {
                None if is_installed || !would_have_agent(node) => continue,
                Some(state) if SWITCHED.contains(&state) => &mut this.switched,
                Some(state) if LEFT_OUT.contains(&state) => &mut this.left_out,
                _ if busy.contains(&**name) => &mut this.unblocked,
                _ => {
                    let Verdict { mut obstacles, .. } = judge.judge(name, busy);
                    obstacles.extend((node.is_paused || state == Some("paused")).then_some(Obstacle::Paused));
                    if !obstacles.is_empty() {
                        this.waiting.push(Waiting::new(name, obstacles));
                        continue;
                    }
                    &mut this.unblocked
                }
            };
            list.push(name.to_string());
        }
        this
    }

    fn describe(&self) -> String {
        let mut lines = Vec::new();
        for Waiting { node, obstacles } in &self.waiting {
            lines.push(format!("{node} would wait:"));
            lines.extend(obstacles.iter().flat_map(|it| [format!("  - {}", it.message), format!("    {}", it.remedy)]));
            lines.push(String::new());
        }
        let [switched, unblocked, left_out] = [&self.switched, &self.unblocked, &self.left_out].map(Vec::len);
        let (waiting, all) = (self.waiting.len(), self.waiting.len() + switched + unblocked + left_out);
        let parts = [(switched, "switched"), (unblocked, "free to switch"), (left_out, "absent or unsupported")];
        let parts: String = parts.iter().filter(|it| it.0 > 0).map(|(nodes, how)| format!(", {nodes} {how}")).collect();
        lines.push(format!("Of {}: {waiting} would wait{parts}.", count(all, "node")));
        if waiting > 0 {
            lines.push(
                "A node that waits is only observed, until a restart is safe or its kubelet next starts.".to_owned(),
            );
        }
        if self.waiting.iter().flat_map(|it| &it.obstacles).any(|it| it.obstacle.is_interruption()) {
            lines.push("To accept every interruption in one namespace, or on one node:".to_owned());
            lines.extend(
                ["namespace", "node"].map(|kind| format!("  kubectl annotate {kind} NAME cripace/restart-anyway=true")),
            );
        }
        lines.iter().map(|line| plain(line) + "\n").collect()
    }
}

impl Waiting {
    fn new(node: &str, obstacles: Vec<Obstacle>) -> Self {
        let explain =
            |obstacle: Obstacle| Explained { message: obstacle.to_string(), remedy: obstacle.remedy(node), obstacle };
        Self { node: node.to_owned(), obstacles: obstacles.into_iter().map(explain).collect() }
    }
}

/// With the chart's default values.
fn would_have_agent(node: &Node) -> bool {
    node.labels.get("kubernetes.io/os").is_none_or(|system| system == "linux")
        && !CONTROL_PLANE.iter().any(|role| node.labels.contains_key(*role))
}
