//! Wires the parts together. Each has a thread, so that none can hold up the data path.

use std::{
    fs, io,
    net::SocketAddr,
    path::PathBuf,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use tokio::{net::TcpListener, runtime::Runtime, sync::oneshot, time::sleep};

use crate::{
    admin::{self, metrics::Metrics},
    cluster::Watch,
    config::Config,
    driver::{self, Handle},
    pacer::{Effect, Event, Pacer},
    proxy,
    signals::{Request, Roots, Sampler},
    socket,
    store::WeightsFile,
};

/// How long a stop waits for the runtime to finish the pods that it is starting.
const DRAIN: Duration = Duration::from_secs(30);
/// How often weights are saved, if they changed.
const SAVE: Duration = Duration::from_secs(5);

pub struct Options {
    pub config: Config,
    pub listen: PathBuf,
    pub runtime: PathBuf,
    pub roots: Roots,
    pub state_dir: PathBuf,
    pub metrics: Option<SocketAddr>,
}

/// A daemon that is serving. Its threads last as long as the process.
pub struct Daemon {
    pub pacer: Handle,
    listen: PathBuf,
    weights: WeightsFile,
    /// Closed if the data path ends.
    proxy: oneshot::Receiver<Result<()>>,
}

pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn run_on(name: &str, runtime: Runtime, task: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(move || runtime.block_on(task)).map(drop)
}

impl Daemon {
    /// Not to be called from async code.
    pub fn start(options: Options) -> Result<Self> {
        let Options { config, listen, runtime: upstream, roots, state_dir, metrics: address } = options;
        let (data_path, admin_side) = (runtime()?, runtime()?);
        let listener = data_path.block_on(async { socket::listen(&listen) })?;
        if socket::is_same(&listen, &upstream) {
            fs::remove_file(&listen)?;
            bail!("--runtime is cripace's own socket; give the container runtime's");
        }
        let control = admin_side.block_on(async { socket::listen(&socket::control(&listen)) })?;

        let (sampler, weights, metrics) = (Sampler::new(roots), WeightsFile::new(&state_dir), Metrics::default());
        let cores =
            sampler.cores().unwrap_or_else(|| thread::available_parallelism().map_or(1.0, |it| it.get() as f64));
        let mut pacer = Pacer::new(config.settings, cores);
        pacer.adopt(weights.load());
        pacer.give(config.weights);
        let saved = pacer.profiles_revision();
        let (requests, requested) = mpsc::channel();
        let recorder = metrics.clone();
        let pacer = driver::spawn(pacer, move |effect| {
            recorder.record(effect);
            admin::log::effect(effect);
            match effect {
                Effect::Measure(pod) => drop(requests.send(Request::Measure(pod.clone()))),
                Effect::Unmeasure(uid) => drop(requests.send(Request::Unmeasure(uid.clone()))),
                _ => {}
            }
        })?;
        // Until the proxy has reached it.
        pacer.send(Event::RuntimeUp(false));
        sampler.spawn(requested, pacer.clone())?;

        let (ended, proxy) = oneshot::channel();
        let handle = pacer.clone();
        run_on("proxy", data_path, async move { drop(ended.send(proxy::serve(listener, &upstream, handle).await)) })?;
        let (handle, file) = (pacer.clone(), weights.clone());
        run_on("admin", admin_side, async move {
            let control = admin::control::serve(control, handle.clone());
            tokio::join!(control, serve_http(address, &handle, metrics), keep_saved(&file, &handle, saved));
        })?;
        Ok(Self { pacer, listen, weights, proxy })
    }

    /// Follows this node's pods from now on, whenever the API server and the credentials allow.
    pub fn watch(&self, kubeconfig: Option<PathBuf>, node: Option<String>) -> io::Result<()> {
        run_on("watch", runtime()?, Watch::new(kubeconfig, node, self.pacer.clone()).run())
    }

    /// Completes only if the data path has failed.
    pub async fn failure(&mut self) -> Result<()> {
        (&mut self.proxy).await?
    }

    /// Hands waiting pods back to the kubelet and sees begun starts through, since cutting one costs a restart.
    pub async fn stop(self) {
        self.pacer.send(Event::Draining);
        let began = Instant::now();
        while began.elapsed() < DRAIN && self.pacer.ask(|pacer, _| pacer.has_open_calls()).await == Some(true) {
            sleep(Duration::from_millis(20)).await;
        }
        save(&self.weights, &self.pacer).await.unwrap_or_else(|error| warn_unsaved(&error));
        // The last answers are still on their way out.
        sleep(Duration::from_millis(50)).await;
        for path in [socket::control(&self.listen), self.listen] {
            fs::remove_file(path).ok();
        }
    }
}

/// Metrics are not worth leaving the kubelet without a runtime, so a port that is taken is only tried again.
async fn serve_http(address: Option<SocketAddr>, pacer: &Handle, metrics: Metrics) {
    let Some(address) = address else { return };
    for attempt in 0.. {
        match TcpListener::bind(address).await {
            Ok(listener) => {
                tracing::info!(address = %listener.local_addr().unwrap_or(address), "serving metrics");
                return admin::http::serve(listener, pacer.clone(), metrics).await;
            }
            Err(error) if attempt == 0 => tracing::warn!(%address, %error, "cannot serve metrics yet"),
            Err(_) => {}
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn keep_saved(file: &WeightsFile, pacer: &Handle, mut saved: u64) {
    let mut failing = false;
    loop {
        sleep(SAVE).await;
        let Some(revision) = pacer.ask(|pacer, _| pacer.profiles_revision()).await.filter(|it| *it != saved) else {
            continue;
        };
        match save(file, pacer).await {
            Ok(()) => (saved, failing) = (revision, false),
            Err(error) if !std::mem::replace(&mut failing, true) => warn_unsaved(&error),
            Err(_) => {}
        }
    }
}

async fn save(file: &WeightsFile, pacer: &Handle) -> Result<()> {
    let Some(profiles) = pacer.ask(|pacer, _| pacer.learned()).await else {
        return Ok(());
    };
    let file = file.clone();
    tokio::time::timeout(SAVE, tokio::task::spawn_blocking(move || file.save(profiles))).await??
}

fn warn_unsaved(error: &anyhow::Error) {
    tracing::warn!(problem = format!("{error:#}"), "the learned weights are not being saved");
}
