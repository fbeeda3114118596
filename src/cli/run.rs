//! `cripace run`

use std::{net::SocketAddr, os::unix::net::UnixListener, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use clap::Args;
use cripace_core::config::DEFAULT_PATH;
use cripace_node::{
    admin,
    daemon::{self, ConfigFile, Daemon, Options},
    signals::Roots,
    socket,
};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

use super::Listen;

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
    /// Where to keep what must outlast a restart
    #[arg(long, value_name = "DIR", default_value = "/var/lib/cripace")]
    state_dir: PathBuf,
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: admin::sink::Format,
    #[arg(long, hide = true, default_value = "/proc")]
    proc_root: PathBuf,
    #[arg(long, hide = true, default_value = "/sys/fs/cgroup")]
    cgroup_root: PathBuf,
    #[arg(long, hide = true, default_value_t = 3600)]
    heartbeat_seconds: u64,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let inherited = daemon::inherited_socket()?;
        let _log = admin::sink::open(self.log_format);
        let runtime = daemon::runtime()?;
        let result = self.serve(inherited, &runtime);
        // A save that hangs on a sick disk must not hold up the exit.
        runtime.shutdown_background();
        result
    }

    fn serve(self, inherited: Option<UnixListener>, runtime: &Runtime) -> Result<()> {
        let catch = |kind: SignalKind| runtime.block_on(async { signal(kind) });
        let (mut terminate, mut interrupt, mut hangup) =
            (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?, catch(SignalKind::hangup())?);
        let config = ConfigFile {
            optional: self.config.is_none(),
            path: self.config.unwrap_or(DEFAULT_PATH.into()),
            heartbeat: Duration::from_secs(self.heartbeat_seconds),
            observes: false,
        };
        let mut daemon = Daemon::start(Options {
            config: Some(config),
            listen: self.socket.listen,
            inherited,
            runtime: self.runtime,
            roots: Roots { proc: self.proc_root, cgroup: self.cgroup_root },
            state_dir: self.state_dir,
            metrics: Some(self.metrics),
        })?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), socket = ?daemon.listen, "serving CRI");
        daemon.watch(self.kubeconfig, self.node_name)?;
        daemon::notify_ready();
        runtime.block_on(async {
            loop {
                tokio::select! {
                    _ = terminate.recv() => break,
                    _ = interrupt.recv() => break,
                    _ = hangup.recv() => daemon.reload(),
                    failure = daemon.failure() => return Err(failure),
                }
            }
            tracing::info!("stopping");
            daemon::notify_stopping();
            tokio::select! {
                () = daemon.stop() => Ok(()),
                _ = interrupt.recv() => Err(anyhow!("interrupted while starts were being seen through")),
            }
        })
    }
}
