//! What the daemon and the observer have in common: the pacer, and all that configures, records and shows it.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::Duration,
};

use anyhow::Result;
use cripace_core::pacer::Event;
use tokio::{
    net::{TcpListener, UnixListener},
    runtime::Runtime,
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{Options, images, memory, pacing, reload::Reloader, run_on, saving, sharing};
use crate::{
    admin::{self, health::Health, state::AdminState},
    cluster::{NodePause, Watch},
    lender,
    metrics::Metrics,
    shared_record::SharedRecord,
    store::{SharedWeights, WeightsFile},
};

/// How long a stop waits for loans to be repaid. Past that, the daemon's unit or its successor repays them.
const REPAYING: Duration = Duration::from_secs(2);

pub struct Parts {
    pub admin: Arc<AdminState>,
    pub reload: mpsc::Sender<()>,
    cgroups: PathBuf,
    pause: NodePause,
    weights: WeightsFile,
    lender: mpsc::Sender<lender::Request>,
}

impl Parts {
    /// Commands are taken on `control`, which belongs to `admin_side`. Loans are recorded beside `listen`.
    pub fn start(options: Options, listen: &Path, control: UnixListener, admin_side: Runtime) -> Result<Self> {
        let Options { config, runtime: upstream, roots, state_dir, metrics: address, .. } = options;
        let has_proxy = config.as_ref().is_none_or(|file| !file.observes);
        let (health, metrics, record) = (Health::default(), Metrics::new(has_proxy), SharedRecord::default());
        let reloader = config.map(|file| Reloader::boot(file, &state_dir, health.clone(), metrics.clone()));
        let config = reloader.as_ref().map(Reloader::config).unwrap_or_default();
        let weights = WeightsFile::new(&state_dir);
        let pacing::Started { pacer, lender, images, saved } =
            pacing::start(config, &weights, roots.clone(), listen, record.clone(), metrics.clone())?;
        let cgroups = roots.cgroup.clone();
        let admin = Arc::new(AdminState::new(pacer.clone(), record, metrics, health, roots, &state_dir));
        let pause = NodePause::new(&state_dir, pacer.clone());
        let (reload, hangups) = mpsc::channel();
        reloader.map(|reloader| reloader.spawn(hangups, pacer.clone())).transpose()?;

        let (file, shown) = (weights.clone(), admin.clone());
        run_on("admin", admin_side, async move {
            tokio::join!(
                admin::control::serve(control, shown.clone()),
                shown.run(),
                serve_http(address, shown.clone()),
                saving::keep_saved(&file, &pacer, saved),
                sharing::follow(state_dir.join(SharedWeights::FILE), &pacer),
                images::find(images, upstream, pacer.clone()),
                memory::trim_the_driver(&pacer),
            );
        })?;
        Ok(Self { admin, reload, cgroups, pause, weights, lender })
    }

    /// A watch on this node's pods, which has yet to be run.
    pub fn watch(&self, kubeconfig: Option<PathBuf>, node: Option<String>) -> Watch {
        let (record, metrics) = (self.admin.record.clone(), self.admin.metrics.clone());
        let (cgroups, pacer, pause) = (self.cgroups.clone(), self.admin.pacer.clone(), self.pause.clone());
        Watch::new(kubeconfig, node, cgroups, pacer, record, metrics, pause)
    }

    /// Admits no more pods, repays the loans, and saves the weights and the storms.
    pub async fn close(&self) {
        self.admin.health.set_stopping();
        self.admin.pacer.send(Event::Draining);
        let (closed, repaid) = oneshot::channel();
        self.lender.send(lender::Request::Close(closed)).ok();
        _ = tokio::join!(
            saving::save_at_exit(&self.weights, &self.admin.pacer),
            self.admin.close(),
            timeout(REPAYING, repaid)
        );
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
