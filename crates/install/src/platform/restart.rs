//! Restarts the kubelet, and tells whether it is well. Running containers live through a restart.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use cripace_fleet::settings::SLOWEST_START;
use cripace_node::daemon;

use super::Kubelet;
use crate::node::{Node, SOCKET, probe, wait};

impl Kubelet {
    /// Its process, if that is well. The Node's Ready is no guide: a new node may still wait for its network.
    pub fn health(&self, node: &Node) -> Result<u32> {
        let unit = node.unit(self.name)?;
        let pid = unit.pid().filter(|_| unit.is_active()).context("the kubelet is not running")?;
        // It serves this only once it has called the runtime.
        if let Some(address) = self.healthz() {
            daemon::runtime()?.block_on(probe::get(address, "/healthz"))?;
        }
        Ok(pid)
    }

    /// Succeeds once a new process is well, through cripace or not as asked.
    pub fn restart(&self, node: &Node, through: bool, timeout: Duration) -> Result<()> {
        let old = node.unit(self.name)?.pid();
        // A kubelet that crashed may have used up its starts.
        node.systemctl(&["reset-failed", self.name]).ok();
        node.systemctl(&["restart", "--no-block", self.name])?;
        self.settle(node, old, through, timeout)
    }

    /// Waits until one process other than `old` is well, and still is a while later.
    pub fn settle(&self, node: &Node, old: Option<u32>, through: bool, timeout: Duration) -> Result<()> {
        let timeout = timeout * if self.brings_runtime() { SLOWEST_START } else { 1 };
        let look = || {
            let pid = self.health(node)?;
            ensure!(Some(pid) != old, "the old kubelet has not stopped");
            let wrong = if through { "it has not connected to" } else { "something is still connected to" };
            ensure!(node.is_connected()? == through, "{wrong} {SOCKET}");
            Ok(pid)
        };
        let is_healthy = || {
            let pid = look()?;
            sleep(node.settle);
            ensure!(look()? == pid, "it does not stay up");
            Ok(())
        };
        wait(timeout, is_healthy).with_context(|| format!("the kubelet was not healthy within {timeout:?}"))
    }
}
