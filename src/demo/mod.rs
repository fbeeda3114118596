//! A storm of real processes on this machine: once straight at a small runtime, and once through the real daemon.

mod cgroups;
mod kubelet;
pub mod narration;
mod plan;
pub mod process;
mod progress;
mod runtime;

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use anyhow::{Result, bail};
use cripace_core::{
    pacer::{Cost, Event},
    storm::Storm,
};
use cripace_node::{
    daemon::{self, Daemon, Options},
    driver::Handle,
    signals::Roots,
    socket,
};
use futures_util::future::select_all;
use tempfile::TempDir;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::plan::Plan;
use self::{cgroups::Cgroups, kubelet::Kubelet, runtime::Runtime};

const RUNTIME_SOCKET: &str = "runtime.sock";
const CRIPACE_SOCKET: &str = "cripace.sock";
const CGROUPS: &str = "cgroup";

pub struct Outcome {
    pub direct: Storm,
    pub paced: Storm,
    /// What the daemon made of the pods.
    pub learned: Option<Cost>,
}

pub fn run(storm: &Plan) -> Result<Outcome> {
    storm.pin()?;
    let tasks = daemon::runtime()?;
    // Signals are caught so that the folder is removed. The processes end by themselves.
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut stops = tasks.block_on(async { kinds.map(signal).into_iter().collect::<Result<Vec<_>, _>>() })?;

    let node = Node::new(storm)?;
    let direct = tasks.block_on(node.run("Without cripace", None, storm.cut_off, &mut stops))?;

    let node = Node::new(storm)?;
    let daemon = Daemon::start(node.options())?;
    tasks.block_on(async {
        daemon.pacer.send(Event::WatchUp(true));
        let paced = node.run("With cripace", Some(&daemon.pacer), storm.paced_cut_off(), &mut stops).await;
        let learned = daemon.pacer.ask(|pacer, _| pacer.weights().first().map(|it| it.cost)).await.flatten();
        daemon.stop().await;
        Ok(Outcome { direct, paced: paced?, learned })
    })
}

/// The private folder in which one run keeps its sockets and cgroups.
struct Node<'a> {
    storm: &'a Plan,
    folder: TempDir,
    cgroups: Cgroups,
}

impl<'a> Node<'a> {
    fn new(storm: &'a Plan) -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("cripace-demo-").permissions(private).tempdir()?;
        Ok(Self { storm, cgroups: Cgroups::new(folder.path().join(CGROUPS), &storm.cpus)?, folder })
    }

    fn options(&self) -> Options {
        let folder = self.folder.path();
        Options {
            config: None,
            listen: folder.join(CRIPACE_SOCKET),
            inherited: None,
            runtime: folder.join(RUNTIME_SOCKET),
            roots: Roots { proc: Path::new("/proc").into(), cgroup: folder.join(CGROUPS) },
            state_dir: folder.into(),
            metrics: None,
        }
    }

    /// One storm: through the daemon if there is a `pacer`, and otherwise straight at the runtime.
    async fn run(&self, title: &str, pacer: Option<&Handle>, cut_off: Duration, stops: &mut [Signal]) -> Result<Storm> {
        let listener = socket::listen(&self.folder.path().join(RUNTIME_SOCKET))?;
        let runtime = Runtime::new(self.cgroups.clone(), self.storm.work);
        let endpoint = self.folder.path().join(if pacer.is_some() { CRIPACE_SOCKET } else { RUNTIME_SOCKET });
        let kubelet = Kubelet::new(self.storm, &endpoint, &runtime, pacer)?;
        let result = async {
            tokio::select! {
                _ = select_all(stops.iter_mut().map(|stop| Box::pin(stop.recv()))) => bail!("interrupted"),
                result = kubelet.start_all() => result,
                result = runtime.serve(listener) => result,
                () = tokio::time::sleep(cut_off) => Ok(()),
                never = progress::show(|| kubelet.storm(title)) => match never {},
            }
        }
        .await;
        let outcome = kubelet.storm(title);
        runtime.kill_all().await?;
        result?;
        progress::line(&outcome);
        Ok(outcome)
    }
}
