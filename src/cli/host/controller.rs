//! `cripace controller`

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use cripace_controller::{Options, Retention, Webhook, drain::Marks};
use cripace_node::daemon;
use http::Uri;

use super::{log_to_stderr, time};

#[derive(Args)]
pub struct Controller {
    /// This pod's name
    #[arg(long, value_name = "NAME")]
    pod_name: String,
    /// The API server [default: its Service]
    #[arg(long, value_name = "URL")]
    api_server: Option<Uri>,
    /// The address on which to serve /metrics and /readyz
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    address: IpAddr,
    /// Their port
    #[arg(long, default_value = "9759")]
    port: u16,
    /// Restart a kubelet even if that interrupts a Service
    #[arg(long)]
    restart_anyway: bool,
    /// The agents keep records in the cluster, so delete old storms
    #[arg(long)]
    records: bool,
    /// Keep the storms that ended within this many days
    #[arg(long, value_name = "N", default_value_t = 7)]
    keep_days: u16,
    /// Keep this many storms at most
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    max_storms: usize,
    /// Merge the nodes' weights for all nodes
    #[arg(long, requires = "records")]
    share_weights: bool,
    /// Taint nodes whose queues are long, and move queued pods off them
    #[arg(long, requires = "records")]
    spread: bool,
    /// Answer evictions on this port, and hold those whose replacements would have no room
    #[arg(long, value_name = "PORT", requires = "share_weights")]
    drain_port: Option<u16>,
    /// Hold one node's drain for this long at most
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time)]
    max_hold: Duration,
    /// The key of a taint that marks a drain. In this and the next three, * stands for any letters
    #[arg(long, value_name = "KEY")]
    drain_taint: Vec<String>,
    /// Hold nothing on a node with this label
    #[arg(long, value_name = "KEY=VALUE")]
    urgent_label: Vec<String>,
    /// Hold nothing on a node with this taint
    #[arg(long, value_name = "KEY")]
    urgent_taint: Vec<String>,
    /// Hold no eviction by this user
    #[arg(long, value_name = "NAME")]
    urgent_user: Vec<String>,
    /// In place of the pod's service account.
    #[arg(long, hide = true)]
    kubeconfig: Option<PathBuf>,
    #[arg(long, hide = true, default_value = "2s", value_parser = time)]
    period: Duration,
}

impl Controller {
    pub fn run(self) -> Result<()> {
        log_to_stderr();
        let Self { pod_name, api_server, restart_anyway, share_weights, spread, kubeconfig, period, .. } = self;
        let metrics = SocketAddr::new(self.address, self.port);
        let retention = self.records.then_some(Retention { days: self.keep_days, storms: self.max_storms });
        let marks = Marks {
            draining: self.drain_taint,
            urgent_labels: self.urgent_label,
            urgent_taints: self.urgent_taint,
            urgent_users: self.urgent_user,
        };
        let address = self.drain_port.map(|port| SocketAddr::new(self.address, port));
        let webhook = address.map(|address| Webhook { address, max_hold: self.max_hold, marks });
        let options = Options {
            pod_name,
            api_server,
            kubeconfig,
            metrics,
            period,
            restart_anyway,
            retention,
            share_weights,
            spread,
            webhook,
        };
        daemon::runtime()?.block_on(cripace_controller::run(options))
    }
}
