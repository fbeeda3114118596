//! The agent's way to the API server. A new node may have no kube-proxy yet, so it does not use the Service.

use std::{fmt::Debug, path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow};
use cripace_fleet::api_error::describe;
use cripace_node::{cluster::Connection, daemon};
use futures_util::StreamExt;
use http::Uri;
use kube::{
    Api, Client, Config, Resource,
    config::{Cluster, KubeConfigOptions, Kubeconfig},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::on_node;
use crate::{install::Survey, node::Node};

const TIMEOUT: Duration = Duration::from_secs(10);

/// With the pod's service account, at the address that the kubelet uses.
pub async fn connect(node: &Node, server: Option<Uri>, kubeconfig: Option<PathBuf>) -> Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => Config::incluster_env().context("the agent must run in a pod, with its service account")?,
    };
    if let Some(server) = server {
        config.cluster_url = server;
    } else if let Ok(Some(Cluster { server: Some(server), tls_server_name, .. })) =
        // On a node that cannot be entered, the agent must still be able to say so.
        on_node(node, |it| Ok(cluster(it))).await
    {
        config.cluster_url = server.parse().context("the kubelet's kubeconfig has no valid server")?;
        config.tls_server_name = tls_server_name;
    }
    config.proxy_url = None;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server = %config.cluster_url, "starting");
    Ok(Client::try_from(config)?)
}

fn cluster(node: &Node) -> Option<Cluster> {
    let file = Kubeconfig::read_from(node.path(Survey::of(node, None).kubeconfig())).ok()?;
    let context = file.contexts.iter().find(|context| Some(&context.name) == file.current_context.as_ref())?;
    let name = &context.context.as_ref()?.cluster;
    file.clusters.iter().find(|cluster| cluster.name == *name)?.cluster.clone()
}

/// For what the agent's own account may not do, and the kubelet's credentials may.
pub async fn as_kubelet<T: Send + 'static>(
    node: &Node,
    request: impl AsyncFnOnce(Client) -> kube::Result<T> + Send + 'static,
) -> Result<T> {
    on_node(node, move |node| {
        let connection = Connection::new(Some(node.path(Survey::of(node, None).kubeconfig())));
        let answer = daemon::runtime()?.block_on(async { call(request(connection.client().await?)).await });
        answer.map_err(|error| anyhow!(describe(&error)))
    })
    .await
}

/// The client itself would wait for ever.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(TIMEOUT, request).await.context("the API server does not answer")??)
}

/// The latest version of an object. Its deletion changes nothing, so a slip of the hand does not move a fleet.
pub fn follow<K>(api: Api<K>, name: &str) -> watch::Receiver<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let ((sender, latest), name) = (watch::channel(None), name.to_owned());
    tokio::spawn(async move {
        let mut changes = pin!(watch_object(api, &name).default_backoff());
        while let Some(change) = changes.next().await {
            match change {
                Ok(Some(object)) => drop(sender.send(Some(object))),
                Ok(None) => tracing::warn!(name, "the object does not exist"),
                Err(error) => tracing::warn!(name, %error, "cannot watch the object"),
            }
        }
    });
    latest
}
