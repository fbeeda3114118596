//! The cripace under test, as a child process.

use std::{
    env,
    fs::{self, File, Permissions},
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt, net::UnixListener},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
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
/// Hands standard input on as systemd hands on a socket.
const ACTIVATE: &str = r#"exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@""#;

#[derive(Clone, Debug)]
pub struct Setup {
    /// The body of the configuration's `[pacing]` table.
    pub pacing: String,
    /// That of its `[boost]` table.
    pub boost: String,
    pub defer_compiler: bool,
    pub observe: bool,
    pub watch: bool,
    /// The kubelet's `runtimeRequestTimeout`.
    pub request_timeout: Duration,
    /// The driver keeps the socket open from one daemon to the next, as systemd does.
    pub activated: bool,
    /// In place of the kubelet's credentials.
    pub kubeconfig: Option<PathBuf>,
    /// Arguments of `env` before the daemon's own: variables, or a command that executes the rest.
    pub launcher: Vec<String>,
}

impl Setup {
    /// It lends CPU, on these further terms.
    pub fn boost(terms: &str) -> Self {
        Self { boost: format!("enabled = true\n{terms}"), ..Self::default() }
    }

    pub fn pacing(pacing: &str) -> Self {
        Self {
            pacing: pacing.to_owned(),
            boost: String::new(),
            defer_compiler: false,
            observe: false,
            watch: true,
            request_timeout: node::REQUEST_TIMEOUT,
            activated: false,
            kubeconfig: None,
            launcher: Vec::new(),
        }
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
    pub in_flight: usize,
    runtime: String,
    /// Those that are not up.
    pub pods: Vec<PacedPod>,
}

#[derive(Debug, Deserialize)]
pub struct PacedPod {
    pub name: String,
    pub stage: String,
}

impl Status {
    pub fn watching(&self) -> bool {
        self.watch == "up"
    }

    pub fn has_runtime(&self) -> bool {
        self.runtime == "up"
    }

    pub fn starting(&self) -> usize {
        self.pods.iter().filter(|pod| pod.stage == "starting").count()
    }

    pub fn queued(&self) -> impl Iterator<Item = &PacedPod> {
        self.pods.iter().filter(|pod| pod.stage == "queued")
    }
}

pub struct Daemon(Child);

fn program() -> PathBuf {
    env::var_os("CRIPACE_BIN").unwrap_or(env!("CARGO_BIN_EXE_cripace").into()).into()
}

pub fn cripace() -> Command {
    Command::new(program())
}

/// What cripace.socket does.
pub fn listen() -> Result<UnixListener> {
    fs::create_dir_all(Path::new(SOCKET).with_file_name(""))?;
    fs::remove_file(SOCKET).ok();
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Daemon {
    pub fn spawn(setup: &Setup, socket: Option<&UnixListener>, state: &Path, log: &Path) -> Result<Self> {
        let mode = if setup.observe { "mode = 'observe'\n" } else { "" };
        let jvm = if setup.defer_compiler { "[jvm]\ndefer_compiler = true\n" } else { "" };
        fs::write(CONFIG, format!("{mode}[pacing]\n{}\n[boost]\n{}\n{jvm}", setup.pacing, setup.boost))?;
        let usual = node::folder()?.join(if setup.watch { "node.kubeconfig" } else { "absent.kubeconfig" });
        let mut command = Command::new("env");
        command.args(&setup.launcher).stdin(Stdio::null());
        if let Some(socket) = socket {
            command.args(["sh", "-c", ACTIVATE, "sh"]).stdin(OwnedFd::from(socket.try_clone()?));
        }
        command
            .arg(program())
            .args(["run", "--config", CONFIG, "--listen", SOCKET, "--runtime", node::CONTAINERD])
            .args(["--node-name", "lab", "--metrics", METRICS])
            .args([Path::new("--kubeconfig"), setup.kubeconfig.as_ref().unwrap_or(&usual)])
            .args([Path::new("--state-dir"), state])
            // It is the administrator's.
            .env_remove("KUBECONFIG")
            .stdout(Stdio::null())
            .stderr(File::options().append(true).open(log)?);
        Ok(Self(command.spawn().context("cannot run cripace")?))
    }

    pub fn wait_until_ready(&mut self) -> Result<()> {
        wait_for("cripace's /readyz", secs(20), || match self.0.try_wait()? {
            Some(status) => bail!("cripace ended as it started, with {status}"),
            None => Ok(http::get(METRICS.parse()?, "/readyz").is_ok()),
        })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_str(&node::output(cripace().args(["status", "--json"]))?)?)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        ensure!(self.0.try_wait()?.is_none(), "cripace ended by itself, with {}", self.0.wait()?);
        Ok(kill(self.pid(), signal)?)
    }

    /// Waits for the exit that `signal` asked for. It looks often, since a successor waits for this.
    pub fn reap(mut self, signal: Signal) -> Result<()> {
        let began = Instant::now();
        while self.0.try_wait()?.is_none() {
            ensure!(began.elapsed() < secs(30), "cripace did not exit on {signal}");
            thread::sleep(Duration::from_millis(5));
        }
        let status = self.0.wait()?;
        ensure!(status.success() || signal == Signal::SIGKILL, "on {signal}, cripace ended with {status}");
        Ok(())
    }

    pub fn stop(mut self) -> Result<()> {
        self.signal(Signal::SIGTERM)?;
        self.reap(Signal::SIGTERM)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
