//! `kubectl cripace scan`

use anyhow::{Result, ensure};
use clap::Args;
use cripace_core::config::values::is_namespace;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};

use crate::{
    Unavailable,
    cluster::{Cluster, ClusterPod, Node, list},
    if_available, nodes,
    outlook::Outlook,
    scan::{Census, Findings, Platforms},
};

#[derive(Args)]
pub struct Scan {
    /// Show only the workloads of this namespace [default: all]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// Show every workload, and not only the worst
    #[arg(long)]
    all: bool,
    /// Print JSON, with every workload
    #[arg(long)]
    json: bool,
}

impl Scan {
    pub async fn run(self, client: &Client) -> Result<String> {
        let shown = self.namespace.as_deref();
        ensure!(shown.is_none_or(is_namespace), "no namespace can be named {:?}", shown.unwrap_or_default());
        let (mut census, mut platforms, mut left_out) = (Census::default(), Platforms::default(), Vec::new());
        let controller = if_available(nodes::controller(client).await)?.flatten();
        let own_namespace = controller.as_ref().and_then(ResourceExt::namespace);

        let nodes = list(Api::all(client.clone()), |node| platforms.add(node)).await;
        let nodes = if_available(nodes)?;
        if nodes.is_none() {
            left_out.push("You may not list nodes, so storms, platforms and the rollout are left out.".to_owned());
        }
        let mut keep = |pod: Pod| {
            census.add(&pod);
            ClusterPod::of(pod, own_namespace.as_deref().unwrap_or_default())
        };
        // Other namespaces' pods are read even if they are not shown, since they are in the same storms.
        let pods = if_available(list(Api::all(client.clone()), &mut keep).await)?;
        if pods.is_none() {
            let namespace = shown.unwrap_or(client.default_namespace());
            list(Api::namespaced(client.clone(), namespace), keep).await?;
            left_out.push(format!(
                "You may not list all pods, so the rollout and all namespaces but {namespace} are left out. Real storms are larger."
            ));
        }
        let cores = |name: &str| nodes.as_ref()?.get(name).map(|it: &Node| f64::from(it.allocatable.cores));
        let (workloads, storms) = census.judge(shown, cores, Timestamp::now().as_second());
        let (is_whole, platforms) = (left_out.is_empty(), nodes.is_some().then_some(platforms));

        let mut rollout = None;
        if let Some((nodes, pods)) = nodes.zip(pods) {
            match Outlook::read(client, Cluster { nodes, pods, ..Cluster::default() }, controller).await {
                Err(error) if error.is::<Unavailable>() => {
                    left_out.push(format!("The rollout is left out, since you {error}."))
                }
                outlook => rollout = Some(outlook?),
            }
        }
        let (namespace, installed) = (self.namespace, own_namespace.is_some());
        let findings = Findings { namespace, installed, workloads, storms, platforms, rollout, left_out, is_whole };
        Ok(if self.json { serde_json::to_string_pretty(&findings)? } else { findings.describe(self.all) })
    }
}
