//! Which nodes a rollout would switch, and what would keep each of the others waiting.

use std::collections::BTreeSet;

use anyhow::Result;
use cripace_core::{
    annotations::RESTART_ANYWAY,
    text::{count, plain},
};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use crate::{
    cluster::{Budget, Cluster, Service, Slice, accepting, list},
    if_available,
    nodes::lease,
    restart::{Judge, Obstacle, Verdict},
    rollout::Turns,
};

/// In these states a kubelet is switched already.
const SWITCHED: [&str; 3] = ["active", "fallback", "down"];
/// In these it will not be, whatever its pods are.
const LEFT_OUT: [&str; 3] = ["absent", "removing", "unsupported"];

/// Programs depend on these fields.
#[derive(Default, Serialize)]
pub struct Outlook {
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

impl Outlook {
    /// Reads the rest of a `cluster` that has its nodes and its pods. `controller` is the chart's, if that is installed.
    pub async fn read(client: &Client, mut cluster: Cluster, controller: Option<Deployment>) -> Result<Self> {
        cluster.services = list(Api::all(client.clone()), Service::of).await?;
        cluster.slices = list(Api::all(client.clone()), Slice::of).await?;
        cluster.budgets = list(Api::all(client.clone()), Budget::of).await?;
        cluster.accepting_namespaces = list(Api::all(client.clone()), accepting).await?;
        let namespace = controller.as_ref().and_then(ResourceExt::namespace);
        let busy = match &namespace {
            Some(namespace) => Turns::read(&if_available(lease(client, namespace).await)?.unwrap_or_default())?.busy(),
            None => BTreeSet::new(),
        };
        let containers = controller.into_iter().filter_map(|it| it.spec?.template.spec).flat_map(|it| it.containers);
        let restart_anyway = containers.flat_map(|it| it.args).flatten().any(|flag| flag == "--restart-anyway");
        let judge = Judge::new(&cluster, restart_anyway, Timestamp::now().as_second());
        Ok(Self::of(&cluster, &judge, &busy, namespace.is_some()))
    }

    /// Where the chart `is_installed`, only the nodes that have an agent count.
    fn of(cluster: &Cluster, judge: &Judge<'_>, busy: &BTreeSet<String>, is_installed: bool) -> Self {
        let mut this = Self::default();
        for (name, node) in &cluster.nodes {
            let state = judge.pods_on(name).find_map(|(_, pod)| Some(pod.agent.as_ref()?.state.as_str()));
            let list = match state {
                None if is_installed || !node.would_have_agent() => continue,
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

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn totals(&self) -> String {
        let [switched, unblocked, left_out] = [&self.switched, &self.unblocked, &self.left_out].map(Vec::len);
        let (waiting, all) = (self.waiting.len(), self.waiting.len() + switched + unblocked + left_out);
        let parts = [(switched, "switched"), (unblocked, "free to switch"), (left_out, "absent or unsupported")];
        let parts: String = parts.iter().filter(|it| it.0 > 0).map(|(nodes, how)| format!(", {nodes} {how}")).collect();
        format!("Of {}: {waiting} would wait{parts}.", count(all, "node"))
    }

    pub fn describe(&self) -> String {
        let mut lines = Vec::new();
        for Waiting { node, obstacles } in &self.waiting {
            lines.push(format!("{node} would wait:"));
            lines.extend(obstacles.iter().flat_map(|it| [format!("  - {}", it.message), format!("    {}", it.remedy)]));
            lines.push(String::new());
        }
        lines.push(self.totals());
        if self.has_waiting() {
            lines.push(
                "A node that waits is only observed, until a restart is safe or its kubelet next starts.".to_owned(),
            );
        }
        if self.waiting.iter().flat_map(|it| &it.obstacles).any(|it| it.obstacle.is_interruption()) {
            lines.push("To accept every interruption in one namespace, or on one node:".to_owned());
            lines.extend(
                ["namespace", "node"].map(|kind| format!("  kubectl annotate {kind} NAME {RESTART_ANYWAY}=true")),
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
