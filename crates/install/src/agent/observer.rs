//! Runs `cripace observe` on a node that has no service. It writes only in the state's folder.

use std::{
    fs::DirBuilder,
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::on_node;
use crate::node::{Node, OBSERVER_CONFIG, STATE_DIR};

/// How long it may take to save what it has learned.
const STOPPING: Duration = Duration::from_secs(10);

/// It is a process of its own, since it must see the node's mounts and must have ended before the daemon starts.
pub struct Observer {
    node: Node,
    name: String,
    metrics: SocketAddr,
    process: Option<Child>,
}

fn config_file() -> PathBuf {
    Path::new(STATE_DIR).join(OBSERVER_CONFIG)
}

impl Observer {
    /// `name` is the node's. It serves its metrics on the daemon's address.
    pub fn new(node: Node, name: String, metrics: SocketAddr) -> Self {
        Self { node, name, metrics, process: None }
    }

    /// Whether it has ended without being asked to.
    pub fn has_failed(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.try_wait().is_ok_and(|status| status.is_some()))
    }

    /// Gives it these settings, and starts it unless it is running.
    pub async fn keep_running(&mut self, config: String) -> Result<()> {
        let write = move |node: &Node| {
            // A file with nothing in it would be taken for a write that has failed.
            let text = format!("# Written by the cripace agent from its ConfigMap.\n{config}");
            if node.read(config_file())?.as_ref() == Some(&text) {
                return Ok(());
            }
            DirBuilder::new().recursive(true).mode(0o700).create(node.path(STATE_DIR))?;
            node.write(config_file(), text, 0o600)
        };
        on_node(&self.node, write).await.context("cannot observe this node")?;
        if let Some(process) = &mut self.process {
            let Some(status) = process.try_wait()? else { return Ok(()) };
            tracing::warn!(%status, "the observer has ended, and is started again");
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["observe", "--node-name", &self.name, "--metrics", &self.metrics.to_string()]);
        // It ends when this pipe closes, so it does not outlive an agent that is killed.
        command.arg("--root").arg(&self.node.root).stdin(Stdio::piped());
        self.process = Some(command.spawn().context("cannot start the observer")?);
        Ok(())
    }

    /// What it has learned stays on the node.
    pub async fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        drop(process.stdin.take());
        if timeout(STOPPING, process.wait()).await.is_err() {
            process.kill().await.ok();
        }
    }

    /// Only for a node that has no service.
    pub async fn remove(&mut self) -> Result<()> {
        self.stop().await;
        on_node(&self.node, |node| if node.has(config_file()) { node.remove(STATE_DIR) } else { Ok(()) }).await
    }
}
