//! Wires the parts together. Each has a thread, so that none can hold up the data path.

mod heartbeat;
mod images;
mod memory;
mod pacing;
mod reload;
mod saving;
mod sockets;
mod systemd;

use std::{
    future::pending,
    io,
    net::SocketAddr,
    os::unix::net::UnixListener,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use anyhow::Result;
use cripace_core::pacer::Event;
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    sync::oneshot,
    time::{sleep, timeout},
};

use self::{heartbeat::Heartbeat, reload::Reloader, sockets::Sockets};
pub use self::{
    reload::ConfigFile,
    systemd::{inherited_socket, notify_ready, notify_stopping},
};
use crate::shared_record::SharedRecord;
use crate::{
    admin::{self, health::Health, state::AdminState},
    cluster::{NodePause, Watch},
    driver::Handle,
    lender,
    metrics::Metrics,
    proxy::Proxy,
    signals::Roots,
    socket::Claim,
    store::WeightsFile,
};

/// How often a daemon that is stopping looks for a successor.
const SUCCESSOR: Duration = Duration::from_millis(20);
/// How long it waits for its loans to be repaid. Past that, its unit or its successor repays them.
const REPAYING: Duration = Duration::from_secs(2);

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
    cgroups: PathBuf,
    admin: Arc<AdminState>,
    pause: NodePause,
    weights: WeightsFile,
    lender: mpsc::Sender<lender::Request>,
    reload: mpsc::Sender<()>,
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
    pub fn start(options: Options) -> Result<Self> {
        let Options { config, listen, inherited, runtime: upstream, roots, state_dir, metrics: address } = options;
        let (data_path, admin_side) = (runtime()?, runtime()?);
        let Sockets { path: listen, cri: (listener, claim), control: (control, control_claim) } =
            Sockets::open(listen, inherited, &upstream, &data_path, &admin_side)?;

        let (health, metrics, record) = (Health::default(), Metrics::default(), SharedRecord::default());
        let reloader = config.map(|file| Reloader::boot(file, &state_dir, health.clone(), metrics.clone()));
        let config = reloader.as_ref().map(Reloader::config).unwrap_or_default();
        let weights = WeightsFile::new(&state_dir);
        let loans = listen.with_added_extension("loans");
        let pacing::Started { pacer, lender, images, saved } =
            pacing::start(config, &weights, roots.clone(), loans, record.clone(), metrics.clone())?;
        let cgroups = roots.cgroup.clone();
        let admin = Arc::new(AdminState::new(pacer.clone(), record, metrics.clone(), health, roots, &state_dir));
        let pause = NodePause::new(&state_dir, pacer.clone());
        let (reload, hangups) = mpsc::channel();
        reloader.map(|reloader| reloader.spawn(hangups, pacer.clone())).transpose()?;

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
        let (handle, file, shown) = (pacer.clone(), weights.clone(), admin.clone());
        run_on("admin", admin_side, async move {
            let control = admin::control::serve(control, shown.clone());
            tokio::join!(
                control,
                shown.run(),
                serve_http(address, shown.clone()),
                saving::keep_saved(&file, &handle, saved),
                images::find(images, upstream, handle.clone()),
                memory::trim_the_driver(&handle),
            );
        })?;
        Ok(Self {
            pacer,
            listen,
            control: control_claim,
            cgroups,
            admin,
            pause,
            weights,
            lender,
            reload,
            stop,
            proxy: end,
        })
    }

    /// Follows this node's pods from now on, whenever the API server and the credentials allow.
    pub fn watch(&self, kubeconfig: Option<PathBuf>, node: Option<String>) -> io::Result<()> {
        let (record, metrics) = (self.admin.record.clone(), self.admin.metrics.clone());
        let (cgroups, pacer, pause) = (self.cgroups.clone(), self.pacer.clone(), self.pause.clone());
        let watch = Watch::new(kubeconfig, node, cgroups, pacer, record, metrics, pause);
        run_on("watch", runtime()?, watch.run())
    }

    /// Reads the configuration again, changed or not.
    pub fn reload(&self) {
        self.reload.send(()).ok();
    }

    /// Completes only if the data path has failed.
    pub async fn failure(&mut self) -> anyhow::Error {
        (&mut self.proxy).await.ok();
        anyhow::anyhow!("the data path has failed")
    }

    /// Hands waiting pods back to the kubelet and sees begun starts through, since cutting one costs a restart.
    pub async fn stop(self) {
        self.admin.health.set_stopping();
        self.pacer.send(Event::Draining);
        let (closed, repaid) = oneshot::channel();
        self.lender.send(lender::Request::Close(closed)).ok();
        // Before the drain, not after it: from the drain's end until the exit nobody serves the kubelet.
        _ = tokio::join!(
            saving::save_at_exit(&self.weights, &self.pacer),
            self.admin.close(),
            timeout(REPAYING, repaid)
        );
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

/// Metrics are not worth leaving the kubelet without a runtime, so a port that is taken is only tried again.
async fn serve_http(address: Option<SocketAddr>, state: Arc<AdminState>) {
    let Some(address) = address else { return };
    for attempt in 0.. {
        match TcpListener::bind(address).await {
            Ok(listener) => {
                tracing::info!(address = %listener.local_addr().unwrap_or(address), "serving metrics");
                return admin::http::serve(listener, state).await;
            }
            Err(error) if attempt == 0 => tracing::warn!(%address, %error, "cannot serve metrics yet"),
            Err(_) => {}
        }
        sleep(Duration::from_secs(1)).await;
    }
}
