//! The routes to the runtime, each a process in one temporary folder, and what the kernel says that they cost.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use procfs::process::Process;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{
    kubelet::Kubelet,
    support::{
        node::{cripace, output},
        until,
    },
};

/// Limits that never bind.
pub const UNLIMITED: &str = "max_starting = 1000\nrate = '1000000/s'\nmax_in_flight = 1000\nadaptive = false";

/// One thread is HAProxy's fastest setting for one connection.
const HAPROXY: &str = "
global
    nbthread 1
    maxconn 100
    tune.h2.max-concurrent-streams 10000
defaults
    mode http
    http-reuse always
    timeout connect 5s
    timeout client 1h
    timeout server 1h
listen cri
    bind \"unix@$LISTEN\" proto h2
    server runtime \"unix@$RUNTIME\" proto h2
";

/// The process is killed when this is dropped.
pub struct Route {
    pub name: String,
    pub kubelet: Kubelet,
    socket: PathBuf,
    process: Child,
    _folder: TempDir,
}

impl Route {
    /// `command` is given a folder, and the socket to serve in it.
    async fn start(name: &str, command: impl FnOnce(&Path, &Path) -> Result<Command>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let socket = folder.path().join("cri.sock");
        let process = command(folder.path(), &socket)?.kill_on_drop(true).spawn();
        let process = process.with_context(|| format!("cannot run {name}; is it installed?"))?;
        let kubelet = until(name, async || Kubelet::connect(&socket).await.ok()).await;
        kubelet.ask("Version").await?;
        Ok(Self { name: name.to_owned(), kubelet, socket, process, _folder: folder })
    }

    pub async fn runtime() -> Result<Self> {
        Self::start("direct", |_, socket| {
            let mut command = Command::new(env::current_exe()?);
            command.arg("--serve").arg(socket);
            Ok(command)
        })
        .await
    }

    pub async fn haproxy(runtime: &Self) -> Result<Self> {
        Self::start("HAProxy", |folder, socket| {
            fs::write(folder.join("haproxy.cfg"), HAPROXY)?;
            let mut command = Command::new("haproxy");
            command.args(["-db", "-f"]).arg(folder.join("haproxy.cfg"));
            command.env("PATH", format!("{}:/usr/sbin", env::var("PATH")?));
            command.env("LISTEN", socket).env("RUNTIME", &runtime.socket);
            Ok(command)
        })
        .await
    }

    /// `pacing` is the body of that table. It reads this machine's own /proc and cgroups.
    pub async fn cripace(runtime: &Self, pacing: &str, kubeconfig: Option<&Path>) -> Result<Self> {
        let program = env::var_os("CRIPACE_BIN").unwrap_or(env!("CARGO_BIN_EXE_cripace").into());
        Self::build_of_cripace("cripace", program.as_ref(), runtime, pacing, kubeconfig).await
    }

    pub async fn build_of_cripace(
        name: &str,
        program: &Path,
        runtime: &Self,
        pacing: &str,
        kubeconfig: Option<&Path>,
    ) -> Result<Self> {
        Self::start(name, |folder, socket| {
            let (config, absent) = (folder.join("config.toml"), folder.join("absent"));
            fs::write(&config, format!("[pacing]\n{pacing}"))?;
            let mut command = Command::new(program);
            command.args(["run", "--node-name", "node", "--metrics", "127.0.0.1:0"]).stderr(Stdio::null());
            command.arg("--config").arg(config).arg("--kubeconfig").arg(kubeconfig.unwrap_or(&absent));
            command.arg("--listen").arg(socket).arg("--runtime").arg(&runtime.socket).arg("--state-dir").arg(folder);
            Ok(command)
        })
        .await
    }

    /// Waits until cripace's status is `such`.
    pub async fn shows(&self, what: &str, such: impl Fn(&Value) -> bool) {
        let status = async || {
            let text = output(cripace(&["status", "--json", "--listen"]).arg(&self.socket)).await.ok()?;
            serde_json::from_str(&text).ok().filter(&such)
        };
        until(what, status).await;
    }

    fn proc(&self) -> Result<Process> {
        Ok(Process::new(self.process.id().context("the process has ended")?.cast_signed())?)
    }

    pub fn memory(&self) -> Result<Memory> {
        let status = self.proc()?.status()?;
        let mib = |kib: Option<u64>| kib.map(|kib| kib as f64 / 1024.0).context("the kernel reports no memory");
        Ok(Memory { resident: mib(status.vmrss)?, heap: mib(status.rssanon)?, peak: mib(status.vmhwm)? })
    }

    /// What its threads have used, by the scheduler's clock: the ticks in `stat` are too coarse.
    pub fn cpu_time(&self) -> Result<Duration> {
        let threads = self.proc()?.tasks()?.flatten().filter_map(|thread| thread.schedstat().ok());
        Ok(Duration::from_nanos(threads.map(|times| times.sum_exec_runtime).sum()))
    }
}

/// In MiB. What is resident and not heap is the program's own file.
pub struct Memory {
    pub resident: f64,
    pub heap: f64,
    pub peak: f64,
}
