//! Wires the controller together: its watches, its Lease, and the writes that follow from its decisions.

mod follower;
mod leader;
mod lease;
mod metrics;
mod moves;
mod prune;
mod sharing;
mod watches;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use cripace_fleet::resources::{Kind, Resource, unreadable};
use http::Uri;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

pub use self::prune::Retention;
use self::{leader::Leader, lease::Election, metrics::Metrics, watches::Watches};

/// How long a stop may take to remove the taints and to give up the Lease.
const STOPPING: Duration = Duration::from_secs(10);

pub struct Options {
    pub pod_name: String,
    pub api_server: Option<Uri>,
    /// In place of the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub metrics: SocketAddr,
    /// The time between two steps.
    pub period: Duration,
    pub restart_anyway: bool,
    /// `None` if the agents keep no records.
    pub retention: Option<Retention>,
    pub share_weights: bool,
    pub spread: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = connect(&options).await?;
    let (watches, metrics) = (Watches::start(&client, &options), Metrics::default());
    let listener =
        TcpListener::bind(options.metrics).await.with_context(|| format!("cannot listen on {}", options.metrics))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "serving metrics");
    tokio::spawn(metrics.clone().serve(listener, watches.clone()));

    let mut election = Election::new(client.clone(), options.pod_name.clone(), options.period);
    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            () = election.win() => tracing::info!("this controller leads"),
        }
        let mut leader = Leader::new(&client, &watches, &metrics, &options, &mut election);
        tokio::select! {
            _ = terminate.recv() => return timeout(STOPPING, leader.resign()).await.context("the API server does not answer")?,
            () = leader.lead() => tracing::warn!("another controller leads now"),
            never = prune::every_hour(&client, options.retention) => match never {},
            never = sharing::run(&client, &watches, &metrics, options.period), if options.share_weights => match never {},
        }
        metrics.leader.set(0);
        sleep(options.period).await;
    }
}

/// What was `read` of a record. One that cannot be read is named in the log, and counts as empty.
fn or_warn<K: Kind, T>(record: &Resource<K>, read: Result<Vec<T>>) -> Vec<T> {
    read.unwrap_or_else(|error| {
        tracing::warn!("{}", unreadable(record, &error));
        Vec::new()
    })
}

async fn connect(options: &Options) -> Result<Client> {
    let mut config = match &options.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => Config::incluster_env().context("the controller must run in a pod, with its service account")?,
    };
    config.cluster_url = options.api_server.clone().unwrap_or(config.cluster_url);
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}
