//! `kubectl cripace rollout plan`

use anyhow::Result;
use clap::Args;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, ResourceExt};

use crate::{
    cluster::{Cluster, ClusterPod, Node, list},
    outlook::Outlook,
};

#[derive(Args)]
pub struct Plan {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Plan {
    pub async fn run(self, client: &Client, controller: Option<Deployment>) -> Result<String> {
        let own_namespace = controller.as_ref().and_then(ResourceExt::namespace).unwrap_or_default();
        let nodes = list(Api::all(client.clone()), Node::of).await?;
        let pods = list(Api::all(client.clone()), |pod| ClusterPod::of(pod, &own_namespace)).await?;
        let outlook = Outlook::read(client, Cluster { nodes, pods, ..Cluster::default() }, controller).await?;
        Ok(if self.json { serde_json::to_string_pretty(&outlook)? } else { outlook.describe() })
    }
}
