//! Wires the parts together. Each has a thread, so that none can hold up the data path.

mod heartbeat;
mod images;
mod memory;
mod observer;
mod pacing;
mod parts;
mod reload;
mod saving;
mod sharing;
mod sockets;
mod systemd;

use std::{future::pending, io, net::SocketAddr, os::unix::net::UnixListener, path::PathBuf, thread, time::Duration};

use anyhow::Result;
use tokio::{runtime::Runtime, sync::oneshot, time::sleep};

use self::{heartbeat::Heartbeat, parts::Parts, sockets::Sockets};
pub use self::{
    observer::Observer,
    reload::ConfigFile,
    systemd::{inherited_socket, notify_ready, notify_stopping},
};
use crate::{driver::Handle, proxy::Proxy, signals::Roots, socket::Claim};

/// How often a daemon that is stopping looks for a successor.
const SUCCESSOR: Duration = Duration::from_millis(20);

pub struct Options {
    /// `None` runs on the defaults.
    pub config: Option<ConfigFile>,
    pub listen: PathBuf,
    /// A socket from systemd, which takes the place of `listen`.
    pub inherited: Option<UnixListener>,
    pub runtime: PathBuf,
    pub roots: Roots,
    pub state_dir: PathBuf,
    pub metrics: Option<SocketAddr>,
}

/// A daemon that is serving. Its threads last as long as the process.
pub struct Daemon {
    pub pacer: Handle,
    pub listen: PathBuf,
    control: Claim,
    parts: Parts,
    stop: oneshot::Sender<()>,
    /// Closed when the data path ends.
    proxy: oneshot::Receiver<()>,
}

pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn run_on(name: &str, runtime: Runtime, task: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    let task = async {
        tokio::select! {
            () = task => {}
            never = memory::trim_this_thread() => match never {},
        }
    };
    thread::Builder::new().name(name.to_owned()).spawn(move || runtime.block_on(task)).map(drop)
}

impl Daemon {
    /// Not to be called from async code.
    pub fn start(mut options: Options) -> Result<Self> {
        let (data_path, admin_side, upstream) = (runtime()?, runtime()?, options.runtime.clone());
        let Sockets { path: listen, cri: (listener, claim), control: (control, control_claim) } =
            Sockets::open(options.listen.clone(), options.inherited.take(), &upstream, &data_path, &admin_side)?;
        let parts = Parts::start(options, &listen, control, admin_side)?;

        let (pacer, metrics) = (parts.admin.pacer.clone(), parts.admin.metrics.clone());
        let proxy = data_path.block_on(async { Proxy::new(&listen, &upstream, pacer.clone(), metrics) })?;
        let ((stop, stopped), (ended, end)) = (oneshot::channel(), oneshot::channel::<()>());
        run_on("proxy", data_path, async move {
            tokio::select! {
                never = proxy.serve(listener) => match never {},
                never = systemd::feed_watchdog(&proxy) => match never {},
                () = async { stopped.await.ok(); proxy.drain(succeeded(claim.as_ref())).await } => {}
            }
            claim.into_iter().for_each(Claim::give_up);
            drop(ended);
        })?;
        Ok(Self { pacer, listen, control: control_claim, parts, stop, proxy: end })
    }

    /// Follows this node's pods from now on, whenever the API server and the credentials allow.
    pub fn watch(&self, kubeconfig: Option<PathBuf>, node: Option<String>) -> io::Result<()> {
        run_on("watch", runtime()?, self.parts.watch(kubeconfig, node).run())
    }

    /// Reads the configuration again, changed or not.
    pub fn reload(&self) {
        self.parts.reload.send(()).ok();
    }

    /// Completes only if the data path has failed.
    pub async fn failure(&mut self) -> anyhow::Error {
        (&mut self.proxy).await.ok();
        anyhow::anyhow!("the data path has failed")
    }

    /// Hands waiting pods back to the kubelet and sees begun starts through, since cutting one costs a restart.
    pub async fn stop(self) {
        // Before the drain, not after it: from the drain's end until the exit nobody serves the kubelet.
        self.parts.close().await;
        self.stop.send(()).ok();
        self.proxy.await.ok();
        self.control.give_up();
    }
}

/// Completes when another daemon has taken the socket over. One that systemd holds is passed on only after the exit.
async fn succeeded(claim: Option<&Claim>) {
    let Some(claim) = claim else { return pending().await };
    while !claim.is_taken_over() {
        sleep(SUCCESSOR).await;
    }
}
