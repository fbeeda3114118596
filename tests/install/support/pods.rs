//! Storms, and the pods that must not notice them.

use std::{
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{eventually, note, worker::Worker};
use crate::driver::{
    History, http, node,
    watch::Watch,
    workload::{PORT, Workload},
};

/// A pod that takes a few seconds to be Ready, and no CPU.
pub fn slow(name: &str) -> Workload {
    Workload::serving_after(name, "sleep 2")
}

pub struct Pods(Watch);

impl Pods {
    pub fn watch() -> Result<Self> {
        Watch::start().map(Self)
    }

    pub fn create(&self, manifests: &[Value]) -> Result<()> {
        node::create(manifests)
    }

    pub fn named(&self, prefix: &str) -> Vec<History> {
        self.0.pods(prefix)
    }

    pub fn wait_until_ready(&self, prefix: &str, count: usize) -> Result<Vec<History>> {
        let ready = || self.named(prefix).iter().filter(|pod| pod.ready().is_some() && pod.now().ready).count();
        eventually(&format!("{count} of {prefix} Ready"), || {
            ensure!(ready() >= count, "{} are", ready());
            Ok(true)
        })?;
        Ok(self.named(prefix))
    }

    /// Runs a storm to its end, and returns the most pods that were starting at once.
    pub fn storm(&self, name: &str, count: usize) -> Result<usize> {
        self.create(&[slow(name).deployment(count)])?;
        Ok(most_starting(&self.wait_until_ready(name, count)?))
    }

    /// Requires that the worker can start a pod, and that the pod serves.
    pub fn ensure_works(&self, worker: &Worker) -> Result<SocketAddr> {
        let name = format!("check-{}-", self.named("check-").len());
        self.create(&[Workload::light(&format!("{name}pod")).with("nodeName", json!(worker.name)).pod()])?;
        let pod = self.wait_until_ready(&name, 1)?.remove(0);
        let address = SocketAddr::new(pod.now().ip.context("the pod has no address")?, PORT);
        http::get(address, "/")?;
        Ok(address)
    }

    /// Starts a pod, and keeps asking it for its page.
    pub fn bystander(&self, worker: &Worker) -> Result<Bystander> {
        let address = self.ensure_works(worker)?;
        let (stop, stopped) = mpsc::channel();
        let asking = thread::spawn(move || {
            let mut answers = 0;
            while stopped.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                http::get(address, "/").with_context(|| format!("the serving pod failed after {answers} answers"))?;
                answers += 1;
            }
            Ok(answers)
        });
        Ok(Bystander { stop, asking })
    }

    pub fn ensure_no_restarts(&self) -> Result<()> {
        let hit = self.named("").into_iter().filter(|pod| pod.now().restarts + pod.kills() > 0 || pod.gone.is_some());
        let hit: Vec<_> = hit.map(|pod| pod.name).collect();
        ensure!(hit.is_empty(), "these pods restarted or were replaced: {hit:?}");
        Ok(())
    }
}

pub struct Bystander {
    stop: mpsc::Sender<()>,
    asking: JoinHandle<Result<usize>>,
}

impl Bystander {
    pub fn ensure_always_answered(self) -> Result<()> {
        drop(self.stop);
        let answers = self.asking.join().map_err(|_| anyhow!("the asking thread panicked"))??;
        note(&format!("the serving pod answered all {answers} requests"));
        ensure!(answers > 0, "nothing was asked");
        Ok(())
    }
}

/// The most pods that had started and were yet to be Ready at one time.
pub fn most_starting(pods: &[History]) -> usize {
    let is_starting = |pod: &&History, at: Instant| {
        let mut so_far = pod.states.iter().take_while(|state| state.at <= at);
        so_far.clone().any(|state| state.running.is_some()) && !so_far.any(|state| state.ready)
    };
    let moments = pods.iter().flat_map(|pod| &pod.states);
    let most = moments.map(|state| pods.iter().filter(|pod| is_starting(pod, state.at)).count()).max().unwrap_or(0);
    note(&format!("at most {most} of {} were starting at once", pods.len()));
    most
}
