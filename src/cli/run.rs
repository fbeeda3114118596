//! `cripace run`

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::Listen;
use crate::{
    config::{Config, DEFAULT_PATH},
    daemon::{self, Daemon, Options},
    signals::Roots,
    socket,
};

/// Lines that wait for a slow log before further ones are dropped: logging never holds up a call.
const LOG_BUFFER: usize = 4096;

#[derive(Args)]
pub struct Run {
    /// The configuration [default: /etc/cripace/config.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    socket: Listen,
    /// The container runtime's socket
    #[arg(long, value_name = "SOCKET", default_value = "/run/containerd/containerd.sock", value_parser = socket::parse)]
    runtime: PathBuf,
    /// Credentials for watching this node's pods; they may appear later [default: the kubelet's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// This node's name [default: the one in the credentials, or else the host's]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9757")]
    metrics: SocketAddr,
    /// Where to keep learned weights
    #[arg(long, value_name = "DIR", default_value = "/var/lib/cripace")]
    state_dir: PathBuf,
    #[arg(long, hide = true, default_value = "/proc")]
    proc_root: PathBuf,
    #[arg(long, hide = true, default_value = "/sys/fs/cgroup")]
    cgroup_root: PathBuf,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let (writer, _flush) = NonBlockingBuilder::default().buffered_lines_limit(LOG_BUFFER).finish(std::io::stderr());
        // Libraries are kept out of the log: what they print of a request is not ours to vouch for.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        tracing_subscriber::fmt().with_writer(writer).with_target(false).finish().with(ours).init();

        let path = self.config.as_deref().or(Some(Path::new(DEFAULT_PATH)).filter(|path| path.exists()));
        let config = path.map(Config::load).transpose()?.unwrap_or_default();
        let runtime = daemon::runtime()?;
        let (mut terminate, mut interrupt) = runtime
            .block_on(async { anyhow::Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)) })?;
        let listen = self.socket.listen;
        let mut daemon = Daemon::start(Options {
            config,
            listen: listen.clone(),
            runtime: self.runtime,
            roots: Roots { proc: self.proc_root, cgroup: self.cgroup_root },
            state_dir: self.state_dir,
            metrics: Some(self.metrics),
        })?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), socket = ?listen, "serving CRI");
        daemon.watch(self.kubeconfig, self.node_name)?;
        let result = runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                failure = daemon.failure() => return failure,
            }
            tracing::info!("stopping");
            daemon.stop().await;
            Ok(())
        });
        // A save that hangs on a sick disk must not hold up the exit.
        runtime.shutdown_background();
        result
    }
}
