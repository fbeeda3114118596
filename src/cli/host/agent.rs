//! `cripace agent`

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use cripace_install::agent::{self, Options, api, removal};
use cripace_node::daemon;
use http::Uri;

use super::{Target, log_to_stderr, time};

#[derive(Args)]
pub struct Agent {
    /// This node's name
    #[arg(long, value_name = "NAME", required_unless_present = "remove_all")]
    node_name: Option<String>,
    /// This pod's name
    #[arg(long, value_name = "NAME", required_unless_present = "remove_all")]
    pod_name: Option<String>,
    /// The API server [default: the one that the kubelet uses]
    #[arg(long, value_name = "URL")]
    api_server: Option<Uri>,
    /// The address on which to serve /metrics and /readyz
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    address: IpAddr,
    /// Their port
    #[arg(long, default_value = "9758")]
    port: u16,
    /// A taint to take off the node once the install has ended, well or not
    #[arg(long, value_name = "KEY")]
    startup_taint: Option<String>,
    /// When to take the taint off even though the install has not ended
    #[arg(long, value_name = "TIME", default_value = "3m", value_parser = time)]
    taint_timeout: Duration,
    /// Have every agent uninstall, and wait until those on reachable nodes have
    #[arg(long)]
    remove_all: bool,
    /// Keep this node's state, storms and weights in the cluster, as custom resources
    #[arg(long)]
    records: bool,
    /// Give this node the weights that the controller has merged
    #[arg(long)]
    share_weights: bool,
    #[command(flatten)]
    target: Target,
    /// In place of the pod's service account.
    #[arg(long, hide = true)]
    kubeconfig: Option<PathBuf>,
    #[arg(long, hide = true, default_value = "/proc/self/exe")]
    binary: PathBuf,
    #[arg(long, hide = true, default_value = "127.0.0.1:9757")]
    daemon_metrics: SocketAddr,
    #[arg(long, hide = true, default_value = "/run/cripace/cri.sock")]
    daemon_socket: PathBuf,
}

impl Agent {
    pub fn run(self) -> Result<()> {
        log_to_stderr();
        let node = self.target.node();
        let runtime = daemon::runtime()?;
        let result = runtime.block_on(async {
            let client = api::connect(&node, self.api_server, self.kubeconfig).await?;
            if self.remove_all {
                return removal::remove_all(client, node.settle).await;
            }
            let options = Options {
                name: self.node_name.context("--node-name is missing")?,
                pod: self.pod_name.context("--pod-name is missing")?,
                binary: self.binary,
                address: SocketAddr::new(self.address, self.port),
                daemon_metrics: self.daemon_metrics,
                records: self.records.then_some(self.daemon_socket),
                shares_weights: self.share_weights,
                taint: self.startup_taint.map(|key| (key, self.taint_timeout)),
            };
            agent::run(node, client, options).await
        });
        runtime.shutdown_background();
        result
    }
}
