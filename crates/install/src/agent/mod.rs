//! The DaemonSet's process. The kubelet never depends on it: it can be evicted, and pacing goes on.

pub mod api;
mod desired;
mod http;
mod job;
mod new_node;
mod observer;
mod phase;
mod publish;
pub mod removal;
mod report;
mod turn;
mod weights;
mod work;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use cripace_fleet::settings::CONFIG_MAP;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::{oneshot, watch},
    time::sleep,
};

use self::{
    observer::Observer, phase::Report, publish::Publisher, report::Reporter, turn::Turn, weights::Weights, work::Worker,
};
use super::node::Node;

pub struct Options {
    /// The node's.
    pub name: String,
    pub pod: String,
    pub binary: PathBuf,
    pub address: SocketAddr,
    pub daemon_metrics: SocketAddr,
    /// Its key, and when to take it off at the latest.
    pub taint: Option<(String, Duration)>,
    /// The daemon's socket, if this node's records are to be kept in the cluster.
    pub records: Option<PathBuf>,
    /// Whether the node gets the fleet's weights.
    pub shares_weights: bool,
}

pub async fn run(node: Node, client: Client, options: Options) -> Result<()> {
    let Options { name, pod, binary, address, daemon_metrics, taint, records, shares_weights } = options;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut map = api::follow(Api::<core::ConfigMap>::default_namespaced(client.clone()), CONFIG_MAP);
    let mut object = api::follow(Api::<core::Node>::all(client.clone()), &name);
    let (report, reports) = watch::channel(Report::default());
    let period = node.settle;
    // Without it the pod would never be ready, and a rolling update would stall with no word of why.
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    tokio::spawn(http::serve(listener, daemon_metrics, reports.clone()));
    if let Some(socket) = records {
        let (client, node, object, reports) = (client.clone(), node.clone(), object.clone(), reports.clone());
        tokio::spawn(Publisher { client, node, socket, object, reports }.run(name.clone(), period));
    }
    tokio::spawn(
        Reporter { client: client.clone(), pod: pod.clone(), node: object.clone(), taint }.run(report.clone(), period),
    );

    let observer = Observer::new(node.clone(), name, daemon_metrics);
    let weights = Weights::follow(shares_weights.then(|| client.clone()));
    let mut worker = Worker::new(node, binary, Turn::new(client, pod), observer, weights, report);
    loop {
        // A signal waits for the round: the kubelet may be half switched.
        let inputs = map.borrow_and_update().clone().zip(object.borrow_and_update().clone());
        if let Err(error) = worker.round(inputs).await {
            tracing::warn!(problem = format!("{error:#}"), "this will be tried again");
        }
        tokio::select! {
            biased;
            _ = terminate.recv() => return worker.stop().await,
            Ok(()) = map.changed() => worker.hurry(),
            Ok(()) = object.changed() => {}
            () = sleep(period) => {}
        }
    }
}

/// Runs `job` on a thread of its own that sees the node's files, while this one keeps the service account's.
async fn on_node<T: Send + 'static>(node: &Node, job: impl FnOnce(&Node) -> Result<T> + Send + 'static) -> Result<T> {
    let (node, (sender, result)) = (node.clone(), oneshot::channel());
    std::thread::Builder::new().spawn(move || drop(sender.send(node.enter().and_then(|()| job(&node)))))?;
    result.await.context("the work on the node ended without a result")?
}
