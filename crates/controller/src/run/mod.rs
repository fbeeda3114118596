//! Wires the controller together: its watches, its Lease, and the writes that follow from its decisions.

mod certificate;
mod evictions;
mod follower;
mod leader;
mod lease;
mod metrics;
mod moves;
mod outage_log;
mod prune;
mod sharing;
mod watches;
mod webhook;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use cripace_fleet::resources::{Kind, Resource, unreadable};
use http::Uri;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
    time::{sleep, timeout},
};

pub use self::prune::Retention;
use self::{
    evictions::{Evictions, Keeper},
    leader::Leader,
    lease::Election,
    metrics::Metrics,
    watches::Watches,
};
use crate::drain::Marks;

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
    /// `None` if no eviction is held.
    pub webhook: Option<Webhook>,
}

pub struct Webhook {
    pub address: SocketAddr,
    pub max_hold: Duration,
    pub marks: Marks,
}

pub async fn run(options: Options) -> Result<()> {
    let terminate = signal(SignalKind::terminate())?;
    let client = connect(&options).await?;
    let (watches, metrics) = (Watches::start(&client, &options), Metrics::new());
    let listener = listen(options.metrics).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "serving metrics");
    tokio::spawn(metrics.clone().serve(listener, watches.clone()));
    let mut evictions = None;
    if let Some(it) = &options.webhook {
        let (listener, shared) =
            (listen(it.address).await?, Evictions::new(&client, &watches, &metrics, &options, it)?);
        tracing::info!(port = listener.local_addr()?.port(), "answering evictions");
        tokio::spawn(webhook::serve(listener, evictions.insert(Arc::new(shared)).clone()));
    }

    let result = take_part(&client, &watches, &metrics, &options, evictions.as_ref(), terminate).await;
    if let Some(evictions) = evictions {
        evictions.stop().await;
    }
    result
}

/// Leads whenever it can, until it is told to `terminate`.
async fn take_part(
    client: &Client,
    watches: &Watches,
    metrics: &Metrics,
    options: &Options,
    evictions: Option<&Arc<Evictions>>,
    mut terminate: Signal,
) -> Result<()> {
    let mut election = Election::new(client.clone(), options.pod_name.clone(), options.period);
    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            () = election.win() => tracing::info!("this controller leads"),
        }
        let keeper = evictions.cloned().map(Keeper::new);
        let mut leader = Leader::new(client, watches, metrics, options, &mut election, keeper);
        tokio::select! {
            _ = terminate.recv() => return timeout(STOPPING, leader.resign()).await.context("the API server does not answer")?,
            () = leader.lead() => tracing::warn!("another controller leads now"),
            never = prune::every_hour(client, options.retention) => match never {},
            never = sharing::run(client, watches, metrics, options.period), if options.share_weights => match never {},
        }
        metrics.leader.set(0);
        sleep(options.period).await;
    }
}

/// In Unix seconds.
fn now() -> f64 {
    jiff::Timestamp::now().as_millisecond() as f64 / 1000.0
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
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
