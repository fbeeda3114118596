//! The storm driver, which the lab's tests and the storm benchmark share. It runs on the lab's node.

pub mod case;
pub mod cases;
mod daemon;
pub mod http;
mod kills;
pub mod node;
pub mod ordering;
pub mod outcome;
pub mod reported;
pub mod solo;
pub mod watch;
pub mod workload;

use std::{
    fs,
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cripace_core::storm::Storm;
use cripace_node::store::StormsFile;
use nix::{sys::signal::Signal, unistd::Pid};
use serde_json::Value;
use tempfile::TempDir;

use daemon::Daemon;
#[allow(unused_imports, reason = "the storm benchmark needs only some")]
pub use daemon::{SOCKET, Setup, Status, cripace};
use watch::Watch;
pub use watch::{History, storm_of};
use workload::Workload;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Whether `done` came true within `limit`.
pub fn within(limit: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while !done()? {
        if began.elapsed() > limit {
            return Ok(false);
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(true)
}

pub fn wait_for(what: &str, limit: Duration, done: impl FnMut() -> Result<bool>) -> Result<()> {
    ensure!(within(limit, done)?, "waited {limit:?} for {what}");
    Ok(())
}

pub struct Lab {
    watch: Watch,
    daemon: Option<Daemon>,
    /// The CRI socket, while the daemon is activated.
    socket: Option<UnixListener>,
    log: PathBuf,
    state: TempDir,
}

impl Lab {
    /// Runs `body` on an empty node and leaves the node empty. cripace logs to `log`.
    pub fn run<T>(log: &Path, body: impl FnOnce(&mut Lab) -> Result<T>) -> Result<T> {
        ensure!(node::is_here(), "this runs only on the lab's node: use tests/lab/run");
        fs::write(log, "").with_context(|| format!("cannot write {}", log.display()))?;
        let mut lab =
            Lab { watch: Watch::start()?, daemon: None, socket: None, log: log.to_owned(), state: node::scratch()? };
        let result = body(&mut lab).and_then(|value| {
            lab.clear()?;
            lab.stop_daemon()?;
            Ok(value)
        });
        if result.is_err() {
            lab.describe();
            // cripace may be what failed, so the pods are removed without it.
            lab.daemon = None;
            if let Err(error) = lab.bypass().and_then(|()| lab.clear()) {
                eprintln!("and the node could not be emptied: {error:#}");
            }
        }
        result
    }

    /// Puts a cripace that has learned nothing between the kubelet and containerd.
    pub fn pace(&mut self, setup: &Setup) -> Result<()> {
        self.stop_daemon()?;
        self.state = node::scratch()?;
        self.restart(setup)
    }

    /// Replaces cripace with one that has the same state folder.
    pub fn restart(&mut self, setup: &Setup) -> Result<()> {
        self.stop_daemon()?;
        self.socket = setup.activated.then(daemon::listen).transpose()?;
        let daemon = self.daemon.insert(self.spawn(setup)?);
        daemon.wait_until_ready()?;
        node::point_kubelet(SOCKET, setup.request_timeout)?;
        wait_for("the kubelet to connect to cripace", secs(20), || node::has_client(SOCKET))?;
        wait_for("cripace's pod watch", secs(20), || Ok(daemon.status()?.watching() == setup.watch))
    }

    /// Ends cripace with `signal` and starts its successor, without waiting for that to serve. Returns how long the
    /// old one took to exit.
    pub fn replace(&mut self, signal: Signal, setup: &Setup) -> Result<Duration> {
        let (mut old, began) = (self.daemon.take().context("cripace is not running")?, Instant::now());
        old.signal(signal)?;
        // With no systemd to keep the socket, the successor takes it over while the old daemon drains.
        if signal == Signal::SIGTERM && !setup.activated {
            self.daemon = Some(self.spawn(setup)?);
        }
        old.reap(signal)?;
        let took = began.elapsed();
        if self.daemon.is_none() {
            self.daemon = Some(self.spawn(setup)?);
        }
        Ok(took)
    }

    fn spawn(&self, setup: &Setup) -> Result<Daemon> {
        Daemon::spawn(setup, self.socket.as_ref(), self.state.path(), &self.log)
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(self.daemon.as_ref().context("cripace is not running")?.pid())
    }

    /// What every cripace of this run has logged.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Has the kubelet talk to containerd itself.
    pub fn bypass(&mut self) -> Result<()> {
        node::point_kubelet(node::CONTAINERD, node::REQUEST_TIMEOUT)?;
        self.stop_daemon()
    }

    /// Stops cripace, which then stores even a storm that is not over.
    pub fn last_storm(&mut self) -> Result<Option<Storm>> {
        self.bypass()?;
        Ok(StormsFile::new(self.state.path()).all().storms.pop())
    }

    fn stop_daemon(&mut self) -> Result<()> {
        self.daemon.take().map_or(Ok(()), Daemon::stop)
    }

    pub fn status(&self) -> Result<Status> {
        self.daemon.as_ref().context("cripace is not running")?.status()
    }

    pub fn wait_until_held(&self, calls: usize) -> Result<()> {
        wait_for(&format!("cripace to hold {calls} calls"), secs(30), || Ok(self.status()?.held_calls >= calls))
    }

    pub fn create(&self, manifests: &[Value]) -> Result<()> {
        node::create(manifests)
    }

    /// A Tomcat whose liveness probe suits this machine, which is timed with no proxy.
    pub fn timed_tomcat(&mut self, name: &str) -> Result<Workload> {
        self.bypass()?;
        let tomcat = solo::tomcat(name)?;
        self.clear()?;
        Ok(tomcat)
    }

    /// Every pod whose name begins with `prefix` since the node was last emptied, in order of arrival.
    pub fn pods(&self, prefix: &str) -> Vec<History> {
        self.watch.pods(prefix)
    }

    /// Waits until `count` pods whose names begin with `prefix` are `such`, and returns them.
    pub fn wait_for_pods(
        &self,
        prefix: &str,
        count: usize,
        limit: Duration,
        such: impl Fn(&History) -> bool,
    ) -> Result<Vec<History>> {
        let mut pods = Vec::new();
        let done = within(limit, || {
            pods = self.pods(prefix).into_iter().filter(&such).collect();
            Ok(pods.len() >= count)
        })?;
        ensure!(done, "after {limit:?}, only {} of {count} pods named {prefix}* were as awaited", pods.len());
        Ok(pods)
    }

    pub fn wait_until_ready(&self, prefix: &str, count: usize, limit: Duration) -> Result<Vec<History>> {
        self.wait_for_pods(prefix, count, limit, |pod| pod.ready().is_some())
    }

    /// Removes every pod and its events, and forgets them.
    pub fn clear(&self) -> Result<()> {
        for manifest in fs::read_dir(node::folder()?.join("manifests"))? {
            fs::remove_file(manifest?.path())?;
        }
        // Owned pods are left to the garbage collector, since their owners would replace them.
        let kinds = "deployments,statefulsets,daemonsets,jobs,pods,priorityclasses";
        node::kubectl(&["delete", kinds, "--wait=false", "-l", workload::OWNERLESS])?;
        wait_for("the pods to go", secs(120), || Ok(self.pods("").iter().all(|pod| pod.gone.is_some())))?;
        wait_for("the sandboxes to stop", secs(60), || Ok(node::tasks()?.is_empty()))?;
        node::kubectl(&["delete", "--raw", "/api/v1/namespaces/default/events"])?;
        self.watch.forget();
        Ok(())
    }

    fn describe(&self) {
        let log = self.log().unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        eprintln!("\n--- the end of {}\n{}", self.log.display(), lines[lines.len().saturating_sub(40)..].join("\n"));
        eprintln!("--- cripace status\n{:?}", self.status());
        eprintln!("--- pods\n{}", node::kubectl(&["get", "pods"]).unwrap_or_else(|error| format!("{error:#}")));
    }
}
