//! `kubectl cripace release`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use cripace_core::{
    annotations::{NOT_WAITING, RELEASE, RELEASED},
    text::plain,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PartialObjectMeta, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{named_pod::NamedPod, pause::time};
use crate::{ask, each_record, if_available, resources::PacedNode};

const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    pod: NamedPod,
    /// Its node, if you may read neither the pod nor cripace's records
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// How long to wait for the node's daemon to answer
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = time)]
    timeout: Duration,
}

impl Release {
    pub async fn run(self, client: &Client) -> Result<String> {
        let (namespace, name) = self.pod.resolve(client)?;
        let node = match &self.node {
            Some(node) => node.clone(),
            None => node_of(client, namespace, name).await?,
        };
        let (pod, key) = (format!("{namespace}/{name}"), format!("{RELEASE}{}", Timestamp::now().as_nanosecond()));
        let nodes = Api::<PartialObjectMeta<Node>>::all(client.clone());
        let set = async |value: Option<&str>| {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {&key: value}}}));
            let patched = ask(nodes.patch(&node, &PatchParams::default(), &patch)).await;
            patched.with_context(|| format!("cannot annotate {node}, for which you need the right to patch Nodes"))
        };
        set(Some(&pod)).await?;
        let answer = async {
            loop {
                sleep(POLL).await;
                let listed = ask(nodes.list(&ListParams::default().fields(&format!("metadata.name={node}")))).await?;
                if let Some(answer) = listed.iter().find_map(|it| it.annotations().get(&key).filter(|it| **it != pod)) {
                    return anyhow::Ok(answer.clone());
                }
            }
        };
        let answer = timeout(self.timeout, answer).await;
        // A request that stayed could let a later pod of that name go.
        set(None).await?;
        let node = plain(&node);
        match answer.ok().transpose()?.as_deref() {
            Some(RELEASED) => Ok(format!("Released {pod} on {node}.")),
            Some(NOT_WAITING) => {
                Ok(format!("cripace is not holding {pod}. `kubectl describe pod` says what it is doing."))
            }
            Some(_) => bail!("the daemon on {node} knows no pod {pod}"),
            None => bail!(
                "no daemon on {node} has answered. The node may have none, one before 0.2.0, or one that cannot reach the API server"
            ),
        }
    }
}

async fn node_of(client: &Client, namespace: &str, name: &str) -> Result<String> {
    let pod = if_available(ask(Api::<Pod>::namespaced(client.clone(), namespace).get_opt(name)).await)?;
    if let Some(pod) = pod {
        let node = pod.with_context(|| format!("there is no pod {namespace}/{name}"))?.spec.and_then(|it| it.node_name);
        return node.context("the pod has no node yet, so it waits for the scheduler and not for cripace");
    }
    let (pod, mut found) = (format!("{namespace}/{name}"), None);
    let has_it = |it: &PacedNode| it.queue().is_ok_and(|queue| queue.iter().any(|it| it.pod == pod));
    let search =
        each_record::<PacedNode>(client, |it| found = found.take().or(has_it(&it.spec).then_some(it.spec.node)));
    if_available(search.await)?;
    found.context("you may not read the pod, and no record that you may read has it in a queue; give its --node")
}
