//! The cripace under test, as a child process.

use std::{
    env,
    fs::{self, File},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::Deserialize;

use super::{http, node, secs, wait_for};

/// The defaults, which on the lab's node belong to nobody else.
pub const SOCKET: &str = "/run/cripace/cri.sock";
const METRICS: &str = "127.0.0.1:9757";
const CONFIG: &str = "/run/lab/cripace.toml";

#[derive(Clone, Debug)]
pub struct Setup {
    /// The body of the configuration's `[pacing]` table.
    pub pacing: String,
    pub watch: bool,
    /// The kubelet's `runtimeRequestTimeout`.
    pub request_timeout: Duration,
}

impl Setup {
    pub fn pacing(pacing: &str) -> Self {
        Self { pacing: pacing.to_owned(), watch: true, request_timeout: node::REQUEST_TIMEOUT }
    }
}

impl Default for Setup {
    fn default() -> Self {
        Self::pacing("")
    }
}

/// Part of `cripace status --json`.
#[derive(Debug, Deserialize)]
pub struct Status {
    watch: String,
    pub rate: f64,
    pub limit: Option<String>,
    pub held_calls: usize,
}

impl Status {
    pub fn watching(&self) -> bool {
        self.watch == "up"
    }
}

pub struct Daemon(Child);

fn cripace() -> Command {
    Command::new(env::var_os("CRIPACE_BIN").unwrap_or(env!("CARGO_BIN_EXE_cripace").into()))
}

impl Daemon {
    pub fn start(setup: &Setup, state: &Path, log: &Path) -> Result<Self> {
        fs::write(CONFIG, format!("[pacing]\n{}\n", setup.pacing))?;
        let kubeconfig = node::folder()?.join(if setup.watch { "node.kubeconfig" } else { "absent.kubeconfig" });
        let child = cripace()
            .args(["run", "--config", CONFIG, "--listen", SOCKET, "--runtime", node::CONTAINERD])
            .args(["--node-name", "lab", "--metrics", METRICS])
            .args([Path::new("--kubeconfig"), &kubeconfig, Path::new("--state-dir"), state])
            // It is the administrator's.
            .env_remove("KUBECONFIG")
            .stdout(Stdio::null())
            .stderr(File::options().append(true).open(log)?)
            .spawn()
            .context("cannot run cripace")?;
        let mut daemon = Self(child);
        wait_for("cripace's /readyz", secs(20), || match daemon.0.try_wait()? {
            Some(status) => bail!("cripace ended as it started, with {status}"),
            None => Ok(http::get(METRICS.parse()?, "/readyz").is_ok()),
        })?;
        Ok(daemon)
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_str(&node::output(cripace().args(["status", "--json"]))?)?)
    }

    pub fn stop(mut self) -> Result<()> {
        ensure!(self.0.try_wait()?.is_none(), "cripace ended by itself, with {}", self.0.wait()?);
        kill(Pid::from_raw(self.0.id().try_into()?), Signal::SIGTERM)?;
        wait_for("cripace to exit on SIGTERM", secs(30), || Ok(self.0.try_wait()?.is_some()))?;
        let status = self.0.wait()?;
        ensure!(status.success(), "on SIGTERM, cripace ended with {status}");
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
